// The engine's kernels for a grid of several fields.
#include "exchange.cuh"

struct Fields : Stores {
    static constexpr bool FIELDS = true;
};

#define ROUND_KERNEL(name, body) HALOEX_KERNEL(fields_##name, Round) { body(args); }
HALOEX_ROUND_KERNELS(ROUND_KERNEL, Fields)
