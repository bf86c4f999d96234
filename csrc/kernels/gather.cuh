// The passes of a gather-scatter, as in src/front/gather_scatter/host.rs, over src/pattern/gather/table.rs.
// A block takes a batch, and a thread takes whole groups, so there are no atomics.
#pragma once
#include "ops.cuh"

enum Stage : u32 { COLLECT = 0, LOCAL = 1, SPREAD = 2 };

constexpr u32 IN_FLIGHT = 8; // loads that a thread has in flight

struct Batch {
    u32 first, count, size, owners, slot;
};

// `Arguments` in src/front/gather_scatter/device.rs.
struct Pass {
    const Batch *batches;
    const u32 *points;
    void *partials;
    const u64 *failed; // A pass writes nothing once this word is set.
    u64 slots;
    u64 identity; // the bits that a fold starts from
    u64 unowned;  // and those of an id that has no owner
    u32 batch_count;
    u32 shared_count; // the first batches, which take `step`; the others are local
    u32 step, op, transposed, padding;
    Arrays u;
};

// A batch as one pass sees it.
template <class Type> struct Walk {
    typedef typename Type::Bits Bits;
    const Pass &args;
    const Batch batch;
    const u32 size, step, op, reads, writes;

    // The table is loaded as a stream, which leaves the caches to the array.
    __device__ u32 point(u32 group, u32 member) const {
        return __ldcs(args.points + batch.first + member * batch.count + group);
    }

    __device__ Bits &partial(u32 component, u32 group) const {
        return static_cast<Bits *>(args.partials)[component * args.slots + batch.slot + group];
    }

    __device__ Bits start(u32 component, u32 group) const {
        return step == SPREAD ? partial(component, group) : Bits(step == LOCAL && reads == 0 ? args.unowned : args.identity);
    }

    // Groups of up to WIDTH points, several to a thread.
    template <u32 WIDTH> __device__ __forceinline__ void small_groups() const {
        for (u32 base = threadIdx.x; base < batch.count; base += IN_FLIGHT / WIDTH * blockDim.x) {
            const auto group = [&](u32 i) { return base + i / WIDTH * blockDim.x; };
            const auto among = [&](u32 i, u32 members) { return i % WIDTH < members && group(i) < batch.count; };
            u32 points[IN_FLIGHT];
#pragma unroll
            for (u32 i = 0; i < IN_FLIGHT; ++i) points[i] = among(i, size) ? point(group(i), i % WIDTH) : 0;
            for (u32 component = 0; component < args.u.components; ++component) {
                const auto u = args.u.template component<Bits>(component);
                Bits values[IN_FLIGHT];
#pragma unroll
                for (u32 i = 0; i < IN_FLIGHT; ++i) values[i] = among(i, reads) ? u[points[i]] : 0;
#pragma unroll
                for (u32 first = 0; first < IN_FLIGHT; first += WIDTH) {
                    if (group(first) >= batch.count) break;
                    Bits result = start(component, group(first));
#pragma unroll
                    for (u32 member = 0; member < WIDTH; ++member) {
                        if (member < reads) result = Type::fold(result, values[first + member], op);
                    }
#pragma unroll
                    for (u32 member = 0; member < WIDTH; ++member) {
                        if (member < writes) u[points[first + member]] = result;
                    }
                    if (step == COLLECT) partial(component, group(first)) = result;
                }
            }
        }
    }

    __device__ void large_groups() const {
        for (u32 group = threadIdx.x; group < batch.count; group += blockDim.x) {
            for (u32 component = 0; component < args.u.components; ++component) {
                const auto u = args.u.template component<Bits>(component);
                Bits result = start(component, group);
#pragma unroll 4
                for (u32 member = 0; member < reads; ++member) result = Type::fold(result, u[point(group, member)], op);
                for (u32 member = 0; member < writes; ++member) u[point(group, member)] = result;
                if (step == COLLECT) partial(component, group) = result;
            }
        }
    }
};

// A local sum over full groups is nearly all the work on a mesh, so it gets code that tests nothing else.
template <u32 WIDTH, class Type> __device__ __forceinline__ void walk_small(const Walk<Type> &walk) {
    if (walk.step == LOCAL && walk.op == ADD && walk.reads == WIDTH && walk.writes == WIDTH) {
        Walk<Type>{walk.args, walk.batch, WIDTH, LOCAL, ADD, WIDTH, WIDTH}.template small_groups<WIDTH>();
    } else {
        walk.template small_groups<WIDTH>();
    }
}

template <class Type> __device__ inline void gather(const Pass &args) {
    if (args.failed && *args.failed) return;
    for (u32 index = blockIdx.x; index < args.batch_count; index += gridDim.x) {
        const Batch batch = args.batches[index];
        const u32 step = index < args.shared_count ? args.step : LOCAL;
        const u32 reads = step == SPREAD ? 0 : args.transposed ? batch.size : batch.owners;
        const u32 writes = step == COLLECT ? 0 : args.transposed ? batch.owners : batch.size;
        const Walk<Type> walk{args, batch, batch.size, step, args.op, reads, writes};
        if (batch.size <= 2) {
            walk_small<2>(walk);
        } else if (batch.size <= 4) {
            walk_small<4>(walk);
        } else if (batch.size <= 8) {
            walk_small<8>(walk);
        } else {
            walk.large_groups();
        }
    }
}
