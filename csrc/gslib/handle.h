/* A gslib handle over a haloex gather-scatter. gslib's Fortran and C entry points both translate into these calls,
   in which `call` is the name that the solver used. */
#ifndef HALOEX_GSLIB_HANDLE_H
#define HALOEX_GSLIB_HANDLE_H

#include "job.h"

/* The most separate arrays that one round is given. Calls with more take several rounds. */
enum { MOST_ARRAYS = 16 };

/* gslib's `struct comm`. */
struct gslib_comm {
    uint32_t rank, size;
    MPI_Comm comm;
};

/* The arguments of a round, in haloex's codes. */
struct round {
    int32_t element, op, direction;
    int32_t components;
    /* Whether all components of a point lie together in `arrays[0]`. Otherwise each has an array of its own. */
    bool is_adjacent;
    void *const *arrays;
};

struct handle {
    /* This comes first, because Nek5000's FEM preconditioner reads it from there. */
    struct gslib_comm comm;
    /* This tells one of our handles from one of gslib's, which holds an address from the heap here. */
    const void *mark;
    /* Null once the handle has been freed. The rest stays, so that a later use can be refused by name. */
    haloex_gather *gather;
    int32_t number;
    /* The non-blocking calls that have not been waited for. Only the last of them can still be in flight. */
    int32_t open_waits;
    /* The round in flight, if it has any components. */
    struct round in_flight;
    void *in_flight_arrays[MOST_ARRAYS];
};

/* Makes a handle, whose number counts from 0. Collective. */
struct handle *haloex_gslib_setup(const char *call, const int64_t *ids, int64_t count, MPI_Comm comm, bool unique);

/* The live handle with that number. `argument` names it in the refusal. */
struct handle *haloex_gslib_find(const char *call, const char *argument, int32_t number);

/* Whether `data`, which is either a handle or gslib's `struct gs_data`, is a handle. */
bool haloex_gslib_is_handle(const void *data);

/* Runs a round. Unless `is_blocking`, it returns once the messages are sent, and haloex_gslib_wait does the rest. */
void haloex_gslib_run(const char *call, struct handle *handle, struct round round, bool is_blocking);

void haloex_gslib_wait(const char *call, struct handle *handle);

void haloex_gslib_free(const char *call, struct handle *handle);

#endif
