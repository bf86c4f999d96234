// The local passes of the gather-scatter baselines. A group is the points of this rank that have one id.
#pragma once
#include "../kernels/sync.cuh"

// `GroupPass` in src/bin/haloex/bench/kernels.rs.
struct GroupPass {
    double *u;
    double *sums;             // one for each group, a whole component after another
    const u32 *starts;        // group g has the points from starts[g] up to starts[g + 1]
    const u32 *points;        // positions in one component of u
    const u32 *tiles;         // the first group and the first point of each tile, and then of the end
    u64 groups, pairs;        // the first `pairs` groups have two points each, so their starts need not be read
    u64 components, stride;
};

// The two-pass form, which is Neko's: a thread for each group gathers into `sums`, and a second kernel scatters.
__device__ inline void gather_groups(const GroupPass &pass) {
    const u32 groups = u32(pass.groups), components = u32(pass.components);
    const double *__restrict__ u = pass.u;
    double *__restrict__ sums = pass.sums;
    for (u32 group = blockIdx.x * blockDim.x + threadIdx.x; group < groups; group += gridDim.x * blockDim.x) {
        const bool is_pair = group < pass.pairs;
        const u32 first = is_pair ? 2 * group : pass.starts[group], end = is_pair ? first + 2 : pass.starts[group + 1];
        // Nearly all groups have two points or more, so those two are read together and not one after the other.
        const u32 one = pass.points[first], two = pass.points[first + 1 < end ? first + 1 : first];
#pragma unroll 1
        for (u32 c = 0; c < components; ++c) {
            const double *own = u + c * pass.stride;
            const double a = __ldg(own + one), b = __ldg(own + two);
            double sum = first + 1 < end ? a + b : a;
#pragma unroll 2
            for (u32 point = first + 2; point < end; ++point) sum += __ldg(own + pass.points[point]);
            sums[c * pass.groups + group] = sum;
        }
    }
}

__device__ inline void scatter_groups(const GroupPass &pass) {
    const u32 groups = u32(pass.groups), components = u32(pass.components);
    for (u32 group = blockIdx.x * blockDim.x + threadIdx.x; group < groups; group += gridDim.x * blockDim.x) {
        const bool is_pair = group < pass.pairs;
        const u32 first = is_pair ? 2 * group : pass.starts[group], end = is_pair ? first + 2 : pass.starts[group + 1];
        const u32 one = pass.points[first], two = pass.points[first + 1 < end ? first + 1 : first];
#pragma unroll 1
        for (u32 c = 0; c < components; ++c) {
            double *own = pass.u + c * pass.stride;
            const double sum = __ldg(pass.sums + c * pass.groups + group);
            own[one] = sum;
            own[two] = sum;
#pragma unroll 2
            for (u32 point = first + 2; point < end; ++point) own[__ldg(pass.points + point)] = sum;
        }
    }
}

// The fused form, which is libParanumal's. A block copies a tile of whole groups into shared memory, sums each group
// there, and copies the tile back, so the array is passed over once and no thread idles through a long group.
// Neighbouring blocks take the components of one tile, and so find its indices in the cache.
template <u32 TILE_POINTS> __device__ inline void fold_tile(const GroupPass &pass) {
    // Blocks have 256 threads. Each issues all its loads before it uses any, which hides their latency.
    constexpr u32 LOADS = TILE_POINTS / 256;
    __shared__ double staged[TILE_POINTS];
    const u32 *tile = pass.tiles + 2 * (blockIdx.x / u32(pass.components));
    const u32 first_group = tile[0], first_point = tile[1], end_group = tile[2], count = tile[3] - first_point;
    const u32 *points = pass.points + first_point;
    double *own = pass.u + blockIdx.x % u32(pass.components) * pass.stride;

    for (u32 base = threadIdx.x; base < count; base += LOADS * blockDim.x) {
        double values[LOADS];
#pragma unroll
        for (u32 k = 0; k < LOADS; ++k) {
            const u32 slot = base + k * blockDim.x;
            values[k] = own[__ldg(points + (slot < count ? slot : base))];
        }
#pragma unroll
        for (u32 k = 0; k < LOADS; ++k) {
            if (base + k * blockDim.x < count) staged[base + k * blockDim.x] = values[k];
        }
    }
    __syncthreads();
#pragma unroll 1
    for (u32 group = first_group + threadIdx.x; group < end_group; group += blockDim.x) {
        const u32 first = __ldg(pass.starts + group) - first_point, end = __ldg(pass.starts + group + 1) - first_point;
        double sum = staged[first] + staged[first + 1];
#pragma unroll 1
        for (u32 slot = first + 2; slot < end; ++slot) sum += staged[slot];
#pragma unroll 1
        for (u32 slot = first; slot < end; ++slot) staged[slot] = sum;
    }
    __syncthreads();
    for (u32 base = threadIdx.x; base < count; base += LOADS * blockDim.x) {
#pragma unroll
        for (u32 k = 0; k < LOADS; ++k) {
            const u32 slot = base + k * blockDim.x;
            if (slot < count) own[__ldg(points + slot)] = staged[slot];
        }
    }
}
