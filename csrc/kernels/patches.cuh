// Folds the local groups that lie in patches, which src/pattern/gather/patches.rs explains.
#pragma once
#include "link.cuh"
#include "ops.cuh"

constexpr u32 PATCH_POINTS = 1024;

// `PatchArguments` in src/front/gather_scatter/device.rs.
struct Patches {
    const u32 *points;
    const u16 *codes;
    u32 count;
    u32 blocks; // This many blocks at the end of the grid take the patches.
};

// Where a point meets its group in shared memory. A code of 0 stands for no point.
struct Code {
    u32 bits;

    __device__ u32 first_couple() const { return bits >> 6; }
    __device__ u32 member() const { return bits >> 3 & 7; }
    __device__ u32 last_member() const { return bits & 7; }
};

template <class Bits> struct alignas(2 * sizeof(Bits)) Couple {
    Bits values[2];
};

// The kernels of all element types name the same array, since the simulator copies every one when it switches blocks.
template <u32 PATCHES> __device__ inline void *room_for_patches() {
    __shared__ Couple<u64> room[PATCHES * PATCH_POINTS / 2];
    return room;
}

template <class Type>
__device__ __forceinline__ typename Type::Bits fold_group(const Couple<typename Type::Bits> *couples, Code code, typename Type::Bits result, u32 op) {
    couples += code.first_couple();
#pragma unroll 1
    for (u32 member = 0; member <= code.last_member(); member += 2) {
        const auto couple = couples[member / 2];
        result = Type::fold(result, couple.values[0], op);
        if (member < code.last_member()) result = Type::fold(result, couple.values[1], op);
    }
    return result;
}

// Each of a block's up to TEAMS teams takes one component of AT_ONCE patches. Every thread folds the whole group of
// each of its points, which costs less than a second barrier and a way back through shared memory.
template <class Type, u32 AT_ONCE, u32 TEAMS>
__device__ __forceinline__ void fold_patches(const Patches &patches, const Arrays &arrays, u32 op, typename Type::Bits identity) {
    typedef typename Type::Bits Bits;
    constexpr u32 POINTS = AT_ONCE * PATCH_POINTS, MOST = POINTS / FEWEST_THREADS;
    const u32 lanes = FEWEST_THREADS == 256 ? 256 : Team::size(), team = threadIdx.x / 256, teams = (blockDim.x + 255) / 256;
    const u32 items = patches.count / AT_ONCE * arrays.components;
    Couple<Bits> *room = static_cast<Couple<Bits> *>(room_for_patches<AT_ONCE * TEAMS>()) + team * (POINTS / 2);
    for (u32 first = (blockIdx.x - (gridDim.x - patches.blocks)) * teams; first < items;) {
        // The array's end goes first, since the solver wrote it last and it may still be in the cache.
        const bool has_item = first + team < items;
        const u32 item = has_item ? items - 1 - (first + team) : 0;
        const u64 start = u64(item / arrays.components) * POINTS + Team::lane();
        const auto u = arrays.template component<Bits>(item % arrays.components);
        const auto couples = [&](u32 i) { return room + (i * lanes + (lanes == 256 ? 0 : Team::lane())) / PATCH_POINTS * (PATCH_POINTS / 2); };
        const u32 own = lanes == 256 ? POINTS / 256 : (POINTS - Team::lane() + lanes - 1) / lanes;
        u32 points[MOST];
        Code codes[MOST];
        Bits values[MOST];
#pragma unroll
        for (u32 i = 0; i < own; ++i) {
            points[i] = __ldg(patches.points + start + i * lanes);
            codes[i] = {has_item ? __ldg(patches.codes + start + i * lanes) : 0u};
        }
#pragma unroll
        for (u32 i = 0; i < own; ++i) values[i] = codes[i].bits ? load_with_line(u[points[i]]) : 0;
#pragma unroll
        for (u32 i = 0; i < own; ++i) {
            if (codes[i].bits) couples(i)[codes[i].first_couple() + codes[i].member() / 2].values[codes[i].member() % 2] = values[i];
        }
        __syncthreads();
#pragma unroll
        for (u32 i = 0; i < own; ++i) {
            if (!codes[i].bits) continue;
            // Nearly all rounds are sums, so those get code that tests for no other operation.
            u[points[i]] = op == ADD ? fold_group<Type>(couples(i), codes[i], identity, ADD) : fold_group<Type>(couples(i), codes[i], identity, op);
        }
        first += patches.blocks * teams;
        if (first < items) __syncthreads();
    }
}
