// The kernels of a gather-scatter.
#include "gather_round.cuh"

HALOEX_KERNEL(gather_f32, Pass) { gather<F32>(args); }
HALOEX_KERNEL(gather_f64, Pass) { gather<F64>(args); }
HALOEX_KERNEL(gather_i32, Pass) { gather<I32>(args); }
HALOEX_KERNEL(gather_i64, Pass) { gather<I64>(args); }
HALOEX_KERNEL(gather_round_f32, GatherRound) { gather_round<F32>(args); }
HALOEX_KERNEL(gather_round_f64, GatherRound) { gather_round<F64>(args); }
HALOEX_KERNEL(gather_round_i32, GatherRound) { gather_round<I32>(args); }
HALOEX_KERNEL(gather_round_i64, GatherRound) { gather_round<I64>(args); }
