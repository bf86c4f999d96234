// The passes of a gather-scatter, as in src/front/gather_scatter/host.rs, over src/pattern/gather/table.rs.
// A team takes one component of a batch, and a thread takes whole groups, so there are no atomics.
#pragma once
#include "patches.cuh"

enum Stage : u32 { COLLECT = 0, LOCAL = 1, SPREAD = 2 };

constexpr u32 IN_FLIGHT = 8; // A thread has this many loads in flight.
constexpr u32 PATCHES_AT_ONCE = IN_FLIGHT * 256 / PATCH_POINTS;

struct Batch {
    u32 first, count, size, owners, slot;
};

// `PassArguments` in src/front/gather_scatter/device.rs.
struct Pass {
    const Batch *batches;
    const u32 *points;
    void *partials;
    const u64 *failed; // A pass writes nothing once this word is set.
    u64 slots;
    u64 identity; // These are the bits that a fold starts from,
    u64 unowned;  // and those of an id that has no owner.
    u32 batch_count;
    u32 shared_count; // This many batches at the start take `stage`, and the others are local.
    u32 stage, op, transposed, padding;
    Patches patches;
    Arrays u;
};

// One component of a batch, as one pass sees it.
template <class Type> struct Walk {
    typedef typename Type::Bits Bits;
    const Pass &args;
    const Batch batch;
    const u32 component, size, stage, op, reads, writes;

    __device__ static Walk of(const Pass &args, u32 item, u32 stage) {
        const Batch batch = args.batches[item / args.u.components];
        const u32 reads = stage == SPREAD ? 0 : args.transposed ? batch.size : batch.owners;
        const u32 writes = stage == COLLECT ? 0 : args.transposed ? batch.owners : batch.size;
        return {args, batch, item % args.u.components, batch.size, stage, args.op, reads, writes};
    }

    __device__ u32 point(u32 group, u32 member) const { return __ldg(args.points + batch.first + member * batch.count + group); }

    __device__ Bits &partial(u32 group) const {
        return static_cast<Bits *>(args.partials)[component * args.slots + batch.slot + group];
    }

    __device__ Bits start(u32 group) const {
        return stage == SPREAD ? partial(group) : Bits(stage == LOCAL && reads == 0 ? args.unowned : args.identity);
    }

    // Folds the points of one group into `result`.
    __device__ Bits read(u32 group, Bits result) const {
        const auto u = args.u.template component<Bits>(component);
        for (u32 first = 0; first < reads; first += 4) {
            Bits values[4];
#pragma unroll
            for (u32 i = 0; i < 4; ++i) values[i] = first + i < reads ? u[point(group, first + i)] : 0;
#pragma unroll
            for (u32 i = 0; i < 4; ++i) result = first + i < reads ? Type::fold(result, values[i], op) : result;
        }
        return result;
    }

    __device__ void write(u32 group, Bits result) const {
        const auto u = args.u.template component<Bits>(component);
#pragma unroll 4
        for (u32 member = 0; member < writes; ++member) u[point(group, member)] = result;
    }

    // Groups of up to WIDTH points, several to a thread.
    template <u32 WIDTH> __device__ __forceinline__ void small_groups() const {
        const auto u = args.u.template component<Bits>(component);
        for (u32 base = Team::lane(); base < batch.count; base += IN_FLIGHT / WIDTH * Team::size()) {
            const auto group = [&](u32 i) { return base + i / WIDTH * Team::size(); };
            const auto among = [&](u32 i, u32 members) { return i % WIDTH < members && group(i) < batch.count; };
            u32 points[IN_FLIGHT];
            Bits values[IN_FLIGHT];
#pragma unroll
            for (u32 i = 0; i < IN_FLIGHT; ++i) points[i] = among(i, size) ? point(group(i), i % WIDTH) : 0;
#pragma unroll
            for (u32 i = 0; i < IN_FLIGHT; ++i) values[i] = among(i, reads) ? load_with_line(u[points[i]]) : 0;
#pragma unroll
            for (u32 first = 0; first < IN_FLIGHT; first += WIDTH) {
                if (group(first) >= batch.count) break;
                Bits result = start(group(first));
#pragma unroll
                for (u32 member = 0; member < WIDTH; ++member) {
                    if (member < reads) result = Type::fold(result, values[first + member], op);
                }
#pragma unroll
                for (u32 member = 0; member < WIDTH; ++member) {
                    if (member < writes) u[points[first + member]] = result;
                }
                if (stage == COLLECT) partial(group(first)) = result;
            }
        }
    }

    __device__ void large_groups() const {
        for (u32 group = Team::lane(); group < batch.count; group += Team::size()) {
            const Bits result = read(group, start(group));
            write(group, result);
            if (stage == COLLECT) partial(group) = result;
        }
    }

    __device__ __forceinline__ void all_groups() const {
        if (size <= 2) {
            small_groups<2>();
        } else if (size <= 4) {
            small_groups<4>();
        } else if (size <= 8) {
            small_groups<8>();
        } else {
            large_groups();
        }
    }
};

// Each block is one team.
template <class Type> __device__ inline void gather(const Pass &args) {
    if (args.failed && *args.failed) return;
    const u32 blocks = gridDim.x - args.patches.blocks;
    if (blockIdx.x >= blocks) return fold_patches<Type, PATCHES_AT_ONCE, 1>(args.patches, args.u, args.op, args.identity);
    for (u32 item = blockIdx.x; item / args.u.components < args.batch_count; item += blocks) {
        Walk<Type>::of(args, item, item / args.u.components < args.shared_count ? args.stage : LOCAL).all_groups();
    }
}
