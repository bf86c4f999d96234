// A plan's round: `push` packs for all peers and signals; `fold` waits and folds; `whole` does both.
// The tables come from src/pattern/tiles.rs.
#pragma once
#include "flagged.cuh"

constexpr u32 NONE = 0xffffffffu;

struct Tile {
    char *address;
    u64 half_bytes;
    u32 message_count, count, link, list, first, start;
    u32 extent[2];
    u32 stride[3];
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
    Peers peers;
    u32 group_count;
    u32 op; // This is 0 in a kernel that waits and leaves the folding to the next.
    Arrays u;
};

// A thread's walk over a table. A team takes one component of one tile at a time. A `Word` holds one value.
template <class Word> struct Cursor {
    u32 item, entry, count; // Once the walk is over, `count` is 0.
    u32 positions[UNROLL];  // The positions of `entry`, `entry + Team::size()` and so on, or NONE past the end of the tile.
    u32 component;
    Word *values; // Where the value of `entry` lies in the message.

    __device__ Cursor(const Table &table, u32 components, u64 round) : item(Team::number()), entry(Team::lane()) {
        load(table, components, round);
    }

    __device__ u32 link(const Table &table, u32 components) const { return table.tiles[item / components].link; }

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
        values = reinterpret_cast<Word *>(tile.address + (round & 1) * tile.half_bytes);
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

// Only the kernels for a grid of several FIELDS look up each entry's field, since that would slow all others.
template <class Bits, class Fabric> __device__ inline auto entries(const Arrays &u, u32 component) {
    if constexpr (Fabric::FIELDS) {
        return Entries<Bits>{u.component<Bits>(component), u, component};
    } else {
        return u.component<Bits>(component);
    }
}

template <class Bits, bool FLAGGED> struct Words {
    typedef Bits Word;
};

template <class Bits> struct Words<Bits, true> {
    typedef Pair Word;
};

template <class Bits, class Fabric> using CursorOf = Cursor<typename Words<Bits, Fabric::FLAGGED>::Word>;

// Returns true in the block that finishes last. Unless the round is `live`, nothing is written.
template <class Bits, class Fabric> __device__ inline bool push(const Round &args, u64 round, bool live) {
    const Peers &peers = args.peers;
    CursorOf<Bits, Fabric> next(args.sends, args.u.components, round);
    // A link's flag follows its message, unless that has flags inside.
    if (Fabric::FLAGGED && live && blockIdx.x == 0) publish_all<Fabric>(peers, round);
    while (next.count != 0) {
        const auto at = next;
        const auto u = entries<Bits, Fabric>(args.u, at.component);
        Bits values[UNROLL];
#pragma unroll
        for (u32 i = 0; i < UNROLL; ++i) values[i] = at.positions[i] != NONE ? u[at.positions[i]] : 0;
        next.advance(args.sends, args.u.components, round);
#pragma unroll
        for (u32 i = 0; i < UNROLL; ++i) {
            if (at.positions[i] == NONE || !live) continue;
            if constexpr (Fabric::FLAGGED) {
                send_flagged(at.values + i * Team::size(), values[i], round);
            } else {
                at.values[i * Team::size()] = values[i];
            }
        }
        const u32 link = Fabric::PUTS && next.item != at.item ? at.link(args.sends, args.u.components) : NONE;
        if (link != NONE && live) Fabric::put(peers.links[link], at.values - at.entry, at.count * sizeof(Bits));
    }
    const bool system = !Fabric::FLAGGED && peers.system;
    if (!finishes_last(peers.state, system) || !live) return false;
    if (!Fabric::FLAGGED) {
        if (first_link() == 0 || first_link() < peers.count) fence(system);
        publish_all<Fabric>(peers, round);
    }
    // With flags inside, this only says that every block has read its entries, which the count has shown.
    if (first_link() == 0) fresh(peers.state->round) = round;
    return true;
}

template <class Bits, class Fabric> __device__ inline void push(const Round &args) {
    const u64 round = args.peers.state->round + 1;
    push<Bits, Fabric>(args, round, is_live(args.peers.state, round));
}

template <class Type, class Fabric> __device__ inline void fold_tiles(const Round &args, u64 round, Cursor<typename Type::Bits> next) {
    typedef typename Type::Bits Bits;
    while (next.count != 0) {
        const Cursor<Bits> at = next;
        const auto u = entries<Bits, Fabric>(args.u, at.component);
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

// The same for messages that have flags inside.
template <class Type, class Fabric> __device__ inline void fold_tiles(const Round &args, u64 round, Cursor<Pair> at) {
    typedef typename Type::Bits Bits;
    for (; at.count != 0; at.advance(args.receives, args.u.components, round)) {
        const auto u = entries<Bits, Fabric>(args.u, at.component);
        const u32 link = at.link(args.receives, args.u.components);
        Bits own[UNROLL];
        Pair pairs[UNROLL];
#pragma unroll
        for (u32 i = 0; i < UNROLL; ++i) {
            if (at.positions[i] != NONE) pairs[i] = load_pair(at.values + i * Team::size());
            own[i] = at.positions[i] != NONE && args.op != COPY ? u[at.positions[i]] : 0;
        }
#pragma unroll
        for (u32 i = 0; i < UNROLL; ++i) {
            if (at.positions[i] == NONE) continue;
            Bits received;
            if (!take_flagged(received, pairs[i], at.values + i * Team::size(), args.peers, link, round)) return;
            u[at.positions[i]] = Type::fold(own[i], received, args.op);
        }
    }
}

template <class Type, class Fabric> __device__ inline void fold_groups(const Round &args, u64 round) {
    typedef typename Type::Bits Bits;
    // The last teams have the fewest tiles, so groups are dealt from that end.
    const u32 batches = (args.group_count + Team::size() - 1) / Team::size();
    for (u32 item = Team::count() - 1 - Team::number(); item / args.u.components < batches; item += Team::count()) {
        const u32 index = item / args.u.components * Team::size() + Team::lane(), component = item % args.u.components;
        if (index >= args.group_count) continue;
        const Group group = args.groups[index];
        const auto u = entries<Bits, Fabric>(args.u, component);
        Bits result;
        if (!fold_sources<Type, Fabric::FLAGGED>(result, u[group.position], args.sources + group.first, group.count, args.peers,
                                         round, component, args.op)) {
            return;
        }
        u[group.position] = result;
    }
}

// Every block waits for every peer before it writes, so a failed round leaves `u` as it was.
// With `packing`, it also waits until this rank's other blocks have read all that they send.
template <class Type, class Fabric> __device__ inline void fold(const Round &args, u64 round, bool failed, bool packing) {
    const Peers &peers = args.peers;
    const CursorOf<typename Type::Bits, Fabric> first(args.receives, args.u.components, round);
    while (packing && peers.count == 0 && threadIdx.x == 0 && load_acquire(&peers.state->round, false) != round) {}
    if (!wait_for_all<Fabric>(peers, round, failed, packing, args.op != 0) || args.op == 0) return;
    fold_tiles<Type, Fabric>(args, round, first);
    fold_groups<Type, Fabric>(args, round);
}

template <class Type, class Fabric> __device__ inline void fold(const Round &args) {
    fold<Type, Fabric>(args, args.peers.state->round, args.peers.state->failed != 0, false);
}

// If it folds, all its blocks must fit on the GPU at once.
template <class Type, class Fabric> __device__ inline void whole(const Round &args) {
    const u64 round = args.peers.state->round + 1;
    const bool live = is_live(args.peers.state, round), last = push<typename Type::Bits, Fabric>(args, round, live);
    if (live && (last || args.op != 0)) fold<Type, Fabric>(args, round, false, !last);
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
