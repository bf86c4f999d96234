// The kernels of an all-reduce.
#include "reduce.cuh"

HALOEX_KERNEL(reduce_f32, Reduction) { reduce<F32>(args); }
HALOEX_KERNEL(reduce_f64, Reduction) { reduce<F64>(args); }
HALOEX_KERNEL(reduce_i32, Reduction) { reduce<I32>(args); }
HALOEX_KERNEL(reduce_i64, Reduction) { reduce<I64>(args); }
