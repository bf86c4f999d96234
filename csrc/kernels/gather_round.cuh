// A gather-scatter's round in one launch, where every peer is mapped and its messages have flags inside.
//
// One thread takes a shared group all the way: it folds the points, sends the result, and later folds what comes and
// writes the points. So no block waits for another. The first blocks do that, and the others fold the local groups.
#pragma once
#include "flagged.cuh"
#include "gather.cuh"

constexpr u32 SEND = 1, RECEIVE = 2;

// The sources of one shared group (`Route` in src/pattern/gather/routes.rs).
struct alignas(16) Route {
    u64 first;
    u32 sends, terms;
};

// `RoundArguments` in src/front/gather_scatter/mapped.rs.
struct GatherRound {
    Peers peers;
    const Route *routes;
    const Source *sources;
    u32 phases, shared_blocks;
    Pass pass;
};

// Calls `visit(walk, group)` for each of this thread's shared groups, until that returns false.
template <class Type, class Visit> __device__ inline void for_each_shared(const GatherRound &args, u32 stage, Visit visit) {
    const u32 teams = (blockDim.x + 255) / 256 * args.shared_blocks, items = args.pass.shared_count * args.pass.u.components;
    for (u32 item = threadIdx.x / 256 * args.shared_blocks + blockIdx.x; item < items; item += teams) {
        const Walk<Type> walk = Walk<Type>::of(args.pass, item, stage);
        for (u32 group = Team::lane(); group < walk.batch.count; group += Team::size()) {
            if (!visit(walk, group)) return;
        }
    }
}

template <class Type> __device__ inline void send_shared(const GatherRound &args, u64 round) {
    if (blockIdx.x == 0) publish_all<Flags>(args.peers, round);
    for_each_shared<Type>(args, COLLECT, [&](const Walk<Type> &walk, u32 group) {
        const Route route = args.routes[walk.batch.slot + group];
        // Most groups have one peer, whose place is then fetched along with the points.
        [[maybe_unused]] Source to = args.sources[route.first];
        const auto partial = walk.read(group, walk.start(group));
#pragma unroll 1
        for (u32 send = 0; send < route.sends; to = args.sources[route.first + ++send]) {
            send_flagged(to.word<Pair>(round, walk.component), partial, round);
        }
        walk.partial(group) = partial;
        return true;
    });
    // The count moves on once every block has read it.
    __syncthreads();
    State *state = args.peers.state;
    if (threadIdx.x == blockDim.x / 2 && (args.shared_blocks == 1 || atomicAdd(&state->blocks_done, 1u) == args.shared_blocks - 1)) {
        fresh(state->blocks_done) = 0;
        fresh(state->round) = round;
    }
}

template <class Type> __device__ inline void receive_shared(const GatherRound &args, u64 round) {
    for_each_shared<Type>(args, SPREAD, [&](const Walk<Type> &walk, u32 group) {
        const Route route = args.routes[walk.batch.slot + group];
        typename Type::Bits result;
        const bool came = fold_sources<Type, true>(result, walk.partial(group), args.sources + route.first + route.sends,
                                                   route.terms, args.peers, round, walk.component, walk.op);
        if (came) walk.write(group, result);
        return came;
    });
}

template <class Type> __device__ inline void gather_round(const GatherRound &args) {
    const u32 batch_blocks = gridDim.x - args.pass.patches.blocks;
    if (blockIdx.x >= batch_blocks) return fold_patches<Type, 1, 4>(args.pass.patches, args.pass.u, args.pass.op, args.pass.identity);
    if (blockIdx.x >= args.shared_blocks) {
        const u32 components = args.pass.u.components, blocks = batch_blocks - args.shared_blocks;
        const u32 first = args.pass.shared_count * components + threadIdx.x / 256 * blocks + blockIdx.x - args.shared_blocks;
        for (u32 item = first; item / components < args.pass.batch_count; item += (blockDim.x + 255) / 256 * blocks) {
            Walk<Type>::of(args.pass, item, LOCAL).all_groups();
        }
        return;
    }
    const bool sends = args.phases & SEND;
    const u64 round = args.peers.state->round + sends;
    const bool live = sends ? is_live(args.peers.state, round) : !fresh(args.peers.state->failed);
    if (sends && live) send_shared<Type>(args, round);
    if ((args.phases & RECEIVE) && wait_for_all<Flags>(args.peers, round, !live, false, true)) {
        receive_shared<Type>(args, round);
    }
}
