/* gslib's C entry points, for the handles that serve a time step. A caller that passes gs_auto leaves the method to
   the library, and gets haloex: Nek5000's AMG coarse solver does. A caller that names a method keeps gslib, since it
   may rely on that method: the partitioners read the pairwise method's lists, and the XXT solver's set-up sends
   one operation that haloex lacks through the crystal router.

   This file is linked only into programs that make these calls, and those link gslib too. */
#include "handle.h"

enum { GS_AUTO = 0 };

/* gslib's wait handles are never negative, so ours count down from here. */
enum { FIRST_WAIT = -2 };

/* The arguments that end each call for a round. `buffer` is scratch memory, which haloex does not need. */
#define CODES int type, int op, unsigned transposed, void *data, void *buffer
#define THE_CODES type, op, transposed, data, buffer

/* Defines the function that the link's --wrap flag puts in the place of gslib's `name`, and declares gslib's own. */
#define WRAPPER(result, name, ...) \
    result __real_gslib_##name(__VA_ARGS__); \
    result __wrap_gslib_##name(__VA_ARGS__); \
    result __wrap_gslib_##name(__VA_ARGS__)

/* Our live handle at `data`, or null if `data` is gslib's. */
static struct handle *ours(const char *call, void *data) {
    if (!data) haloex_gslib_fail(call, "handle is a null pointer; call gs_setup first");
    return haloex_gslib_is_handle(data) ? haloex_gslib_find(call, "handle", ((struct handle *)data)->number) : NULL;
}

/* Runs the round if the handle is ours, and returns whether it is. A null `wait` makes the round a blocking one. */
static bool run(const char *call, void *const *arrays, unsigned components, bool is_adjacent, CODES, int *wait) {
    static const int32_t elements[] = {HALOEX_F64, HALOEX_F32, HALOEX_I32, HALOEX_I64, HALOEX_I64};
    static const int32_t ops[] = {HALOEX_OP_ADD, HALOEX_OP_MUL, HALOEX_OP_MIN, HALOEX_OP_MAX};
    _Static_assert(sizeof(long) == 8, "gs_long is taken for 64 bits");
    (void)buffer;
    struct handle *handle = ours(call, data);
    if (!handle) return false;
    if (type < 0 || type > 4) haloex_gslib_fail(call, "dom is %d; pass one of gs_double to gs_long_long", type);
    if (op < 0 || op > 3)
        haloex_gslib_fail(call, "op is %d; pass gs_add, gs_mul, gs_min or gs_max, or name a method in gs_setup", op);
    if (components > INT32_MAX) haloex_gslib_fail(call, "vn is %u; pass the number of components", components);
    const int32_t direction = transposed ? HALOEX_TRANSPOSED : HALOEX_FORWARD;
    const struct round round = {elements[type], ops[op], direction, (int32_t)components, is_adjacent, arrays};
    haloex_gslib_run(call, handle, round, wait == NULL);
    if (wait) *wait = FIRST_WAIT - handle->number;
    return true;
}

WRAPPER(void *, gs_setup, const int64_t *ids, uint32_t count, const struct gslib_comm *comm, int unique, int method,
        int verbose) {
    if (method != GS_AUTO) return __real_gslib_gs_setup(ids, count, comm, unique, method, verbose);
    return haloex_gslib_setup("gs_setup", ids, count, comm->comm, unique != 0);
}

WRAPPER(void *, gs_hf2c, int32_t handle) {
    return haloex_gslib_find("gs_hf2c", "handle", handle);
}

WRAPPER(void, gs, void *u, CODES) {
    if (!run("gs", &u, 1, true, THE_CODES, NULL)) __real_gslib_gs(u, THE_CODES);
}

WRAPPER(void, igs, void *u, CODES, int *wait) {
    if (!run("igs", &u, 1, true, THE_CODES, wait)) __real_gslib_igs(u, THE_CODES, wait);
}

WRAPPER(void, gs_vec, void *u, unsigned components, CODES) {
    if (!run("gs_vec", &u, components, true, THE_CODES, NULL)) __real_gslib_gs_vec(u, components, THE_CODES);
}

WRAPPER(void, igs_vec, void *u, unsigned components, CODES, int *wait) {
    if (!run("igs_vec", &u, components, true, THE_CODES, wait)) __real_gslib_igs_vec(u, components, THE_CODES, wait);
}

WRAPPER(void, gs_many, void *const *arrays, unsigned count, CODES) {
    if (!run("gs_many", arrays, count, false, THE_CODES, NULL)) __real_gslib_gs_many(arrays, count, THE_CODES);
}

WRAPPER(void, igs_many, void *const *arrays, unsigned count, CODES, int *wait) {
    if (!run("igs_many", arrays, count, false, THE_CODES, wait)) __real_gslib_igs_many(arrays, count, THE_CODES, wait);
}

WRAPPER(void, gs_wait, int wait) {
    if (wait > FIRST_WAIT)
        __real_gslib_gs_wait(wait);
    else
        haloex_gslib_wait("gs_wait", haloex_gslib_find("gs_wait", "the wait handle", FIRST_WAIT - wait));
}

WRAPPER(void, gs_free, void *data) {
    struct handle *handle = ours("gs_free", data);
    if (handle)
        haloex_gslib_free("gs_free", handle);
    else
        __real_gslib_gs_free(data);
}
