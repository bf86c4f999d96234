/* Nek5000's global reductions, through haloex's all-reduce. Every dot product of its solvers ends in `gop`. */
#include <ctype.h>
#include <string.h>

#include "job.h"

/* The start of Nek5000's common block `nekmpi`. The communicator is read in each call, because coupled sessions
   change it as they run. */
extern struct {
    int32_t rank, size;
    MPI_Fint comm;
} nekmpi_;

static int32_t op_of(const char *call, const char *op) {
    /* A word such as 'max' must not be taken for 'm'. */
    switch (isalpha((unsigned char)op[1]) ? 0 : op[0]) {
    case '+': return HALOEX_OP_ADD;
    case '*': return HALOEX_OP_MUL;
    case 'm': return HALOEX_OP_MIN;
    case 'M': return HALOEX_OP_MAX;
    default: haloex_gslib_fail(call, "op is '%.3s'; pass '+  ', '*  ', 'm  ' (min) or 'M  ' (max)", op);
    }
}

static void reduce(const char *call, int32_t element, void *values, void *scratch, const char *op, int32_t count) {
    static bool is_announced;
    const int32_t code = op_of(call, op);
    if (count < 0) haloex_gslib_fail(call, "n is %d; pass the number of values", count);
    if (count == 0) return;
    const MPI_Comm comm = haloex_gslib_comm(call, nekmpi_.comm);
    const haloex_array array = {values, count, element};
    check(call, haloex_allreduce(haloex_gslib_context(call, comm), &array, code));
    haloex_gslib_announce(comm, "Nek5000's gop", &is_announced);
    /* Nek5000's own routines leave the result in the scratch array too, and a user's code may read it there. */
    memmove(scratch, values, (size_t)count * (element == HALOEX_I32 ? 4 : 8));
}

ENTRY_POINT(gop_, double *values, double *scratch, const char *op, const int32_t *count) {
    reduce("gop", HALOEX_F64, values, scratch, op, *count);
}

ENTRY_POINT(igop_, int32_t *values, int32_t *scratch, const char *op, const int32_t *count) {
    reduce("igop", HALOEX_I32, values, scratch, op, *count);
}

ENTRY_POINT(i8gop_, int64_t *values, int64_t *scratch, const char *op, const int32_t *count) {
    reduce("i8gop", HALOEX_I64, values, scratch, op, *count);
}
