// The engine's kernels for messages that have flags inside.
#include "exchange.cuh"

#define ROUND_KERNEL(name, body) HALOEX_KERNEL(flagged_##name, Round) { body(args); }
HALOEX_ROUND_KERNELS(ROUND_KERNEL, Flags)
