#include "handle.h"

#include <stdlib.h>
#include <string.h>

/* Every handle ever made, by its number. */
static struct handle **handles;
static int32_t handle_count;

struct handle *haloex_gslib_setup(const char *call, const int64_t *ids, int64_t count, MPI_Comm comm, bool unique) {
    static bool is_announced;
    struct handle *handle = calloc(1, sizeof *handle);
    handles = realloc(handles, ((size_t)handle_count + 1) * sizeof *handles);
    if (!handle || !handles) haloex_gslib_fail(call, "memory has run out");

    haloex_plan_options options;
    check(call, haloex_plan_options_default(&options, sizeof options));
    options.element = HALOEX_ELEMENT_ANY;
    /* A velocity travels in one message. Wider rounds are rare, and take several. */
    options.max_components = 3;
    check(call, haloex_gather_create(haloex_gslib_context(call, comm), ids, count, unique, &options, &handle->gather));
    haloex_gslib_announce(comm, "gslib's gather-scatter", &is_announced);

    int rank, size;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    handle->comm = (struct gslib_comm){(uint32_t)rank, (uint32_t)size, comm};
    handle->mark = &handles;
    handle->number = handle_count;
    return handles[handle_count++] = handle;
}

struct handle *haloex_gslib_find(const char *call, const char *argument, int32_t number) {
    if (number < 0 || number >= handle_count)
        haloex_gslib_fail(call, "%s is %d, which no call has returned; call gs_setup first", argument, number);
    if (!handles[number]->gather)
        haloex_gslib_fail(call, "%s is %d, which gs_free has freed; call gs_setup again", argument, number);
    return handles[number];
}

bool haloex_gslib_is_handle(const void *data) {
    const void *mark;
    memcpy(&mark, (const char *)data + offsetof(struct handle, mark), sizeof mark);
    return mark == &handles;
}

enum phase { EXCHANGE, BEGIN, END };

/* Makes one call of haloex. The round has at most MOST_ARRAYS arrays. */
static void translate(const char *call, haloex_gather *gather, const struct round *round, enum phase phase) {
    const int32_t components = round->components, op = round->op, direction = round->direction;
    haloex_array u[MOST_ARRAYS];
    u[0] = (haloex_array){round->arrays[0], HALOEX_SIZE_UNKNOWN, round->element};
    if (round->is_adjacent) {
        const int64_t stride = components > 1 ? HALOEX_STRIDE_ADJACENT : 0;
        check(call, phase == EXCHANGE ? haloex_gather_exchange(gather, u, components, stride, op, direction, NULL)
                    : phase == BEGIN  ? haloex_gather_begin(gather, u, components, stride, op, direction, NULL, NULL)
                                      : haloex_gather_end(gather, u, components, stride, NULL));
        return;
    }
    for (int32_t i = 1; i < components; i++)
        u[i] = (haloex_array){round->arrays[i], HALOEX_SIZE_UNKNOWN, round->element};
    check(call, phase == EXCHANGE ? haloex_gather_exchange_separate(gather, u, components, op, direction, NULL)
                : phase == BEGIN  ? haloex_gather_begin_separate(gather, u, components, op, direction, NULL, NULL)
                                  : haloex_gather_end_separate(gather, u, components, NULL));
}

static void end_round_in_flight(const char *call, struct handle *handle) {
    if (handle->in_flight.components == 0) return;
    translate(call, handle->gather, &handle->in_flight, END);
    handle->in_flight.components = 0;
}

void haloex_gslib_run(const char *call, struct handle *handle, struct round round, bool is_blocking) {
    /* A gather-scatter carries one round at a time. Ending the last one early is safe, since the solver may not
       touch its array before the wait. */
    end_round_in_flight(call, handle);
    if (!is_blocking) handle->open_waits++;
    while (!round.is_adjacent && round.components > MOST_ARRAYS) {
        struct round first = round;
        first.components = MOST_ARRAYS;
        translate(call, handle->gather, &first, EXCHANGE);
        round.components -= MOST_ARRAYS;
        round.arrays += MOST_ARRAYS;
    }
    if (round.components == 0) return;
    translate(call, handle->gather, &round, is_blocking ? EXCHANGE : BEGIN);
    if (is_blocking) return;
    memcpy(handle->in_flight_arrays, round.arrays, (round.is_adjacent ? 1 : (size_t)round.components) * sizeof(void *));
    handle->in_flight = round;
    handle->in_flight.arrays = handle->in_flight_arrays;
}

void haloex_gslib_wait(const char *call, struct handle *handle) {
    if (handle->open_waits == 0)
        haloex_gslib_fail(call, "the wait handle is %d, for which no round is open; wait once for each igs_op",
                          handle->number);
    handle->open_waits--;
    end_round_in_flight(call, handle);
}

void haloex_gslib_free(const char *call, struct handle *handle) {
    end_round_in_flight(call, handle);
    check(call, haloex_gather_free(&handle->gather));
}
