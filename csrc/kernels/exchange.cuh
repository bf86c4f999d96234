// A plan's round: `push` packs for all peers and signals; `fold` waits and folds; `whole` does both.
// The tables come from src/pattern/tiles.rs.
#pragma once
#include "link.cuh"
#include "ops.cuh"

constexpr u32 NONE = 0xffffffffu;
constexpr u32 UNROLL = 4; // A thread has this many loads in flight.

struct Tile {
    char *address;
    u64 half_bytes;
    u32 message_count, count, link, list, first, start;
    u32 extent[2];
    u32 stride[3];
    u32 slot;
};

struct Source {
    char *address;
    u64 half_bytes;
    u32 message_count; // This is 0 for the rank's own value.
    u32 slot;
};

struct Group {
    u64 first;
    u32 count, position;
};

struct Table {
    const Tile *tiles;
    const u32 *lists;
    u64 count;
};

// `Round` in src/engine/exchange/tables.rs.
struct Round {
    Table sends, receives;
    const Group *groups;
    const Source *sources;
    const Link *links;
    State *state;
    u64 shape;
    u32 group_count, link_count;
    u32 system; // Whether some observer is not on this GPU.
    u32 op;     // This is 0 in a kernel that waits and leaves the folding to the next.
    PlanArrays u;
};

// A thread's walk over a table. A team takes one component of one tile at a time.
template <class Bits> struct Cursor {
    u32 item, entry, count; // At the end, `count` is 0.
    u32 positions[UNROLL];  // Those of `entry`, `entry + Team::size()` and so on, or NONE where there is none.
    u32 component;
    Bits *values; // Where the value of `entry` lies in the message.

    __device__ Cursor(const Table &table, u32 components, u64 round) : item(Team::number()), entry(Team::lane()) {
        load(table, components, round);
    }

    __device__ void advance(const Table &table, u32 components, u64 round) {
        entry += UNROLL * Team::size();
        if (entry - Team::lane() >= count) {
            item += Team::count();
            entry = Team::lane();
        }
        load(table, components, round);
    }

    __device__ void load(const Table &table, u32 components, u64 round) {
        count = 0;
        if (item / components >= table.count) return;
        const Tile tile = table.tiles[item / components];
        count = tile.count;
        component = item % components;
        values = reinterpret_cast<Bits *>(tile.address + (round & 1) * tile.half_bytes);
        values += u64(component) * tile.message_count + tile.slot + entry;
#pragma unroll
        for (u32 i = 0, at = entry; i < UNROLL; ++i, at += Team::size()) {
            if (at >= count) {
                positions[i] = NONE;
            } else if (tile.list != NONE) {
                positions[i] = table.lists[tile.list + at];
            } else {
                const u32 row = (tile.first + at) / tile.extent[0], x = tile.first + at - row * tile.extent[0];
                const u32 y = row % tile.extent[1], z = row / tile.extent[1];
                positions[i] = tile.start + x * tile.stride[0] + y * tile.stride[1] + z * tile.stride[2];
            }
        }
    }
};

// Returns true in the block that signals. Unless the round is `live`, nothing is written.
template <class Bits, class Fabric> __device__ inline bool push(const Round &args, u64 round, bool live) {
    for (Cursor<Bits> next(args.sends, args.u.components, round); next.count != 0;) {
        const Cursor<Bits> at = next;
        const auto u = args.u.component<Bits>(at.component);
        Bits values[UNROLL];
#pragma unroll
        for (u32 i = 0; i < UNROLL; ++i) values[i] = at.positions[i] != NONE ? u[at.positions[i]] : 0;
        next.advance(args.sends, args.u.components, round);
#pragma unroll
        for (u32 i = 0; i < UNROLL; ++i) {
            if (at.positions[i] != NONE && live) at.values[i * Team::size()] = values[i];
        }
        const u32 link = Fabric::PUTS && next.item != at.item ? args.sends.tiles[at.item / args.u.components].link : NONE;
        if (link != NONE && live) Fabric::put(args.links[link], at.values - at.entry, at.count * sizeof(Bits));
    }
    if (!finishes_last(args.state, args.system) || !live) return false;
    if (threadIdx.x == 0 || threadIdx.x < args.link_count) fence(args.system);
    for (u32 link = threadIdx.x; link < args.link_count; link += blockDim.x) {
        publish<Fabric>(args.links[link], round, args.shape);
    }
    if (threadIdx.x == 0) fresh(args.state->round) = round;
    return true;
}

template <class Bits, class Fabric> __device__ inline void push(const Round &args) {
    const u64 round = args.state->round + 1;
    push<Bits, Fabric>(args, round, is_live(args.state, round));
}

template <class Type> __device__ inline void fold_tiles(const Round &args, u64 round, Cursor<typename Type::Bits> next) {
    typedef typename Type::Bits Bits;
    while (next.count != 0) {
        const Cursor<Bits> at = next;
        const auto u = args.u.component<Bits>(at.component);
        Bits own[UNROLL], received[UNROLL];
#pragma unroll
        for (u32 i = 0; i < UNROLL; ++i) {
            received[i] = at.positions[i] != NONE ? at.values[i * Team::size()] : 0;
            own[i] = at.positions[i] != NONE && args.op != COPY ? u[at.positions[i]] : 0;
        }
        next.advance(args.receives, args.u.components, round);
#pragma unroll
        for (u32 i = 0; i < UNROLL; ++i) {
            if (at.positions[i] != NONE) u[at.positions[i]] = Type::fold(own[i], received[i], args.op);
        }
    }
}

template <class Type> __device__ inline void fold_groups(const Round &args, u64 round) {
    typedef typename Type::Bits Bits;
    // The last teams have the fewest tiles, so groups are dealt from that end.
    const u32 batches = (args.group_count + Team::size() - 1) / Team::size();
    for (u32 item = Team::count() - 1 - Team::number(); item / args.u.components < batches; item += Team::count()) {
        const u32 index = item / args.u.components * Team::size() + Team::lane(), component = item % args.u.components;
        if (index >= args.group_count) continue;
        const Group group = args.groups[index];
        Bits *entry = &args.u.component<Bits>(component)[group.position];
        Bits result = 0;
        for (u32 first = 0; first < group.count; first += UNROLL) {
            Bits values[UNROLL];
            bool skipped[UNROLL];
#pragma unroll
            for (u32 i = 0; i < UNROLL; ++i) {
                const Source source = args.sources[group.first + (first + i < group.count ? first + i : first)];
                const Bits *message = reinterpret_cast<Bits *>(source.address + (round & 1) * source.half_bytes);
                values[i] = *(source.message_count ? message + u64(component) * source.message_count + source.slot : entry);
                skipped[i] = first + i >= group.count || (!source.message_count && args.op == COPY);
            }
#pragma unroll
            for (u32 i = 0; i < UNROLL; ++i) {
                if (!skipped[i]) result = first + i == 0 ? values[i] : Type::fold(result, values[i], args.op);
            }
        }
        *entry = result;
    }
}

// Every block waits for every peer before it writes, so a failed round leaves `u` as it was.
// With `packing`, it also waits until this rank's other blocks have read all that they send.
template <class Type, class Fabric> __device__ inline void fold(const Round &args, u64 round, bool failed, bool packing) {
    const Cursor<typename Type::Bits> first(args.receives, args.u.components, round);
    while (packing && args.link_count == 0 && threadIdx.x == 0 && load_acquire(&args.state->round, false) != round) {}
    Wait wait{args.state, round, args.system != 0};
    for (u32 index = threadIdx.x; index < args.link_count && !failed; index += blockDim.x) {
        wait.watch<Fabric>(args.links[index], round, args.shape, packing);
    }
    if (!wait.succeeded(failed) || args.op == 0) return;
    for (u32 index = threadIdx.x; blockIdx.x == 0 && index < args.link_count; index += blockDim.x) {
        silence_doorbell(args.links[index], round);
    }
    fold_tiles<Type>(args, round, first);
    fold_groups<Type>(args, round);
}

template <class Type, class Fabric> __device__ inline void fold(const Round &args) {
    fold<Type, Fabric>(args, args.state->round, args.state->failed != 0, false);
}

// If it folds, all its blocks must fit on the GPU at once.
template <class Type, class Fabric> __device__ inline void whole(const Round &args) {
    const u64 round = args.state->round + 1;
    const bool live = is_live(args.state, round), signals = push<typename Type::Bits, Fabric>(args, round, live);
    if (live && (signals || args.op != 0)) fold<Type, Fabric>(args, round, false, !signals);
}

// The kernels of one fabric, in the order of `Phase::index` in src/engine/kernels.rs.
#define HALOEX_ROUND_KERNELS(EACH, Fabric)  \
    EACH(push_32, (push<u32, Fabric>))      \
    EACH(push_64, (push<u64, Fabric>))      \
    EACH(fold_f32, (fold<F32, Fabric>))     \
    EACH(fold_f64, (fold<F64, Fabric>))     \
    EACH(fold_i32, (fold<I32, Fabric>))     \
    EACH(fold_i64, (fold<I64, Fabric>))     \
    EACH(whole_f32, (whole<F32, Fabric>))   \
    EACH(whole_f64, (whole<F64, Fabric>))   \
    EACH(whole_i32, (whole<I32, Fabric>))   \
    EACH(whole_i64, (whole<I64, Fabric>))
