#include "job.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void haloex_gslib_fail(const char *call, const char *format, ...) {
    char message[4096];
    va_list values;
    va_start(values, format);
    vsnprintf(message, sizeof message, format, values);
    va_end(values);

    int started, finalized, rank = 0;
    MPI_Initialized(&started);
    MPI_Finalized(&finalized);
    if (started && !finalized) MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    fflush(stdout);
    fprintf(stderr, "haloex: %s on rank %d: %s\n", call, rank, message);
    if (started && !finalized) MPI_Abort(MPI_COMM_WORLD, 1);
    exit(1);
}

MPI_Comm haloex_gslib_comm(const char *call, MPI_Fint fortran_comm) {
    const MPI_Comm comm = MPI_Comm_f2c(fortran_comm);
    /* Open MPI gives a zero for a handle that it does not know. */
    if (comm == MPI_COMM_NULL || !comm)
        haloex_gslib_fail(call, "comm is %d, which is not a live communicator; pass its Fortran handle", fortran_comm);
    return comm;
}

/* The attribute of a communicator. gslib's callers duplicate theirs freely, and a duplicate has the same ranks, so
   it inherits the context. An attribute also ends with its communicator, whose handle MPI may give out again. */
struct attribute {
    haloex_context *context;
    int communicators;
};

static int inherit(MPI_Comm comm, int key, void *state, void *value, void *copy, int *is_copied) {
    (void)comm, (void)key, (void)state;
    ((struct attribute *)value)->communicators++;
    *(void **)copy = value;
    *is_copied = 1;
    return MPI_SUCCESS;
}

static int release(MPI_Comm comm, int key, void *value, void *state) {
    (void)comm, (void)key, (void)state;
    struct attribute *attribute = value;
    if (--attribute->communicators == 0) {
        haloex_context_free(&attribute->context);
        free(attribute);
    }
    return MPI_SUCCESS;
}

haloex_context *haloex_gslib_context(const char *call, MPI_Comm comm) {
    static int key = MPI_KEYVAL_INVALID;
    if (key == MPI_KEYVAL_INVALID) MPI_Comm_create_keyval(inherit, release, &key, NULL);
    struct attribute *attribute;
    int is_found;
    MPI_Comm_get_attr(comm, key, &attribute, &is_found);
    if (!is_found) {
        attribute = malloc(sizeof *attribute);
        if (!attribute) haloex_gslib_fail(call, "memory has run out");
        attribute->communicators = 1;
        check(call, haloex_context_create(MPI_Comm_c2f(comm), &attribute->context));
        MPI_Comm_set_attr(comm, key, attribute);
    }
    return attribute->context;
}

void haloex_gslib_announce(MPI_Comm comm, const char *what, bool *said) {
    if (*said) return;
    *said = true;
    int rank;
    MPI_Comm_rank(comm, &rank);
    if (rank != 0) return;
    printf("haloex %s serves %s\n", haloex_version(), what);
    fflush(stdout);
}
