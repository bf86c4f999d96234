// The engine's kernels. Each takes one struct, and works with any grid and block size.
#include "exchange.cuh"
#include "ring.cuh"

#define ROUND_KERNEL(name, body) HALOEX_KERNEL(name, Round) { body(args); }
HALOEX_ROUND_KERNELS(ROUND_KERNEL, Stores)
HALOEX_KERNEL(list_arrays, List) { write_list(args); }
HALOEX_KERNEL(ring_step, Step) { ring(args); }
