/* gslib's twelve Fortran entry points. Fortran 77 calls them with no interface, so every argument is an address, and
   no array's size is known. */
#include "handle.h"

/* The arguments that say what a round does. */
#define CODES const int32_t *type, const int32_t *op, const int32_t *transposed
#define SIX_ARRAYS void *u1, void *u2, void *u3, void *u4, void *u5, void *u6

static struct round round_of(const char *call, void *const *arrays, int32_t components, bool is_adjacent, CODES) {
    static const int32_t elements[] = {HALOEX_F64, HALOEX_I32, HALOEX_I64};
    static const int32_t ops[] = {HALOEX_OP_ADD, HALOEX_OP_MUL, HALOEX_OP_MIN, HALOEX_OP_MAX};
    if (*type < 1 || *type > 3)
        haloex_gslib_fail(call, "type is %d; pass 1 (double), 2 (32-bit integer) or 3 (64-bit integer)", *type);
    if (*op < 1 || *op > 4) haloex_gslib_fail(call, "op is %d; pass 1 (add), 2 (mul), 3 (min) or 4 (max)", *op);
    if (components < 0) haloex_gslib_fail(call, "the number of components is %d; pass at least 0", components);
    const int32_t direction = *transposed ? HALOEX_TRANSPOSED : HALOEX_FORWARD;
    return (struct round){elements[*type - 1], ops[*op - 1], direction, components, is_adjacent, arrays};
}

/* A null `wait` makes the round a blocking one. A handle's number serves as its wait handle too. */
static void run(const char *call, const int32_t *handle, struct round round, int32_t *wait) {
    haloex_gslib_run(call, haloex_gslib_find(call, "handle", *handle), round, wait == NULL);
    if (wait) *wait = *handle;
}

static void run_vec(const char *call, const int32_t *handle, void *u, int32_t components, CODES, int32_t *wait) {
    run(call, handle, round_of(call, &u, components, true, type, op, transposed), wait);
}

static void run_many(const char *call, const int32_t *handle, SIX_ARRAYS, int32_t count, CODES, int32_t *wait) {
    void *const arrays[] = {u1, u2, u3, u4, u5, u6};
    if (count > 6) haloex_gslib_fail(call, "the number of arrays is %d; pass at most 6, or call gs_op_fields", count);
    run(call, handle, round_of(call, arrays, count, false, type, op, transposed), wait);
}

static MPI_Comm communicator(const char *call, const MPI_Fint *fortran_comm, const int32_t *given_size) {
    const MPI_Comm comm = haloex_gslib_comm(call, *fortran_comm);
    int size;
    MPI_Comm_size(comm, &size);
    if (size != *given_size)
        haloex_gslib_fail(call, "np is %d but the communicator has %d ranks; pass its size", *given_size, size);
    return comm;
}

ENTRY_POINT(fgslib_gs_setup_, int32_t *handle, const int64_t *ids, const int32_t *count, const MPI_Fint *comm,
            const int32_t *size) {
    *handle = haloex_gslib_setup("gs_setup", ids, *count, communicator("gs_setup", comm, size), false)->number;
}

/* The method (pairwise, crystal router or all-reduce) changes only gslib's speed, so it is ignored. */
ENTRY_POINT(fgslib_gs_setup_pick_, int32_t *handle, const int64_t *ids, const int32_t *count, const MPI_Fint *comm,
            const int32_t *size, const int32_t *method) {
    (void)method;
    const char *call = "gs_setup_pick";
    *handle = haloex_gslib_setup(call, ids, *count, communicator(call, comm, size), false)->number;
}

ENTRY_POINT(fgslib_gs_op_, const int32_t *handle, void *u, CODES) {
    run_vec("gs_op", handle, u, 1, type, op, transposed, NULL);
}

ENTRY_POINT(fgslib_igs_op_, const int32_t *handle, void *u, CODES, int32_t *wait) {
    run_vec("igs_op", handle, u, 1, type, op, transposed, wait);
}

ENTRY_POINT(fgslib_gs_op_vec_, const int32_t *handle, void *u, const int32_t *components, CODES) {
    run_vec("gs_op_vec", handle, u, *components, type, op, transposed, NULL);
}

ENTRY_POINT(fgslib_igs_op_vec_, const int32_t *handle, void *u, const int32_t *components, CODES, int32_t *wait) {
    run_vec("igs_op_vec", handle, u, *components, type, op, transposed, wait);
}

ENTRY_POINT(fgslib_gs_op_many_, const int32_t *handle, SIX_ARRAYS, const int32_t *count, CODES) {
    run_many("gs_op_many", handle, u1, u2, u3, u4, u5, u6, *count, type, op, transposed, NULL);
}

ENTRY_POINT(fgslib_igs_op_many_, const int32_t *handle, SIX_ARRAYS, const int32_t *count, CODES, int32_t *wait) {
    run_many("igs_op_many", handle, u1, u2, u3, u4, u5, u6, *count, type, op, transposed, wait);
}

/* The fields are passed as separate arrays, since gslib allows a stride that is shorter than the list of ids. */
ENTRY_POINT(fgslib_gs_op_fields_, const int32_t *handle, void *u, const int32_t *stride, const int32_t *count, CODES) {
    const char *call = "gs_op_fields";
    void *arrays[MOST_ARRAYS];
    struct handle *found = haloex_gslib_find(call, "handle", *handle);
    struct round round = round_of(call, arrays, *count, false, type, op, transposed);
    const ptrdiff_t stride_bytes = (ptrdiff_t)*stride * (round.element == HALOEX_I32 ? 4 : 8);
    for (int32_t first = 0; first < *count; first += round.components) {
        round.components = *count - first < MOST_ARRAYS ? *count - first : MOST_ARRAYS;
        for (int32_t i = 0; i < round.components; i++) arrays[i] = (char *)u + (first + i) * stride_bytes;
        haloex_gslib_run(call, found, round, true);
    }
}

ENTRY_POINT(fgslib_gs_op_wait_, const int32_t *wait) {
    haloex_gslib_wait("gs_op_wait", haloex_gslib_find("gs_op_wait", "the wait handle", *wait));
}

ENTRY_POINT(fgslib_gs_free_, const int32_t *handle) {
    haloex_gslib_free("gs_free", haloex_gslib_find("gs_free", "handle", *handle));
}

ENTRY_POINT(fgslib_gs_unique_, int64_t *ids, const int32_t *count, const MPI_Fint *comm, const int32_t *size) {
    const char *call = "gs_unique";
    check(call, haloex_gather_make_unique(haloex_gslib_context(call, communicator(call, comm, size)), ids, *count));
}
