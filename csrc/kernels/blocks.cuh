// Pack and unpack for solvers that drive MPI themselves. The buffer holds an entry's components side by side.
#pragma once
#include "ops.cuh"

// This is `Arguments` in src/front/blocks.rs.
struct Transfer {
    void *u, *buffer;
    const i32 *indices; // They count from 1, and are negated where a position occurs more than once.
    u64 count, stride, length;
    u32 components, op;
};

// Calls `visit(entry of u, entry of the buffer, repeated)`. An index outside `u` is passed over.
template <class Bits, class Visit> __device__ inline void for_each_value(const Transfer &args, Visit visit) {
    const u64 step = u64(gridDim.x) * blockDim.x;
    for (u64 entry = u64(blockIdx.x) * blockDim.x + threadIdx.x; entry < args.count; entry += step) {
        const i64 index = args.indices[entry];
        const u64 position = u64(index < 0 ? -index : index) - 1;
        for (u32 component = 0; position < args.length && component < args.components; ++component) {
            visit(static_cast<Bits *>(args.u)[component * args.stride + position],
                  static_cast<Bits *>(args.buffer)[entry * args.components + component], index < 0);
        }
    }
}

template <class Bits> __device__ inline void pack(const Transfer &args) {
    for_each_value<Bits>(args, [](Bits &own, Bits &value, bool) { value = own; });
}

template <class Type> __device__ inline void unpack(const Transfer &args) {
    typedef typename Type::Bits Bits;
    const u32 op = args.op;
    for_each_value<Bits>(args, [op](Bits &own, Bits &value, bool repeated) {
        Bits before = own;
        if (!repeated) own = Type::fold(before, value, op);
        while (repeated) {
            const Bits found = atomicCAS(&own, before, Type::fold(before, value, op));
            repeated = found != before;
            before = found;
        }
    });
}
