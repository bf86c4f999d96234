// Stands between the adapter and the library, so that a test can tell which reductions went to haloex.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <haloex.h>

static int calls;

int haloex_allreduces(void) { return calls; }

haloex_status haloex_allreduce(haloex_context *context, const haloex_array *values, int32_t op) {
    void *in_the_library = dlsym(RTLD_NEXT, "haloex_allreduce");
    calls++;
    return (__extension__(int32_t(*)(haloex_context *, const haloex_array *, int32_t)) in_the_library)(context, values, op);
}
