// Three ranks in a circle, with the memory and the launches that the engine would give their kernels.
// Side 0 of a rank faces the one before it, and side 1 the one after.
#pragma once
#include <array>
#include <numeric>
#include <vector>

#include "check.h"
#include "intrinsics.h"
#include "mutant.h"

namespace {
#include "mutated/exchange.cuh"
#include "mutated/gather_round.cuh"
#include "mutated/ring.cuh"

constexpr unsigned RANKS = 3, TILES = 2, TILE_ENTRIES = 3, ENTRIES = TILES * TILE_ENTRIES, PART_ENTRIES = 32;

// A gather-scatter has the ids of a plan's entries, each with one point. In a third row it has two points of an id that
// all ranks have, and two of an id that no other rank has.
constexpr unsigned INNER = 2, CORNER = 0, LOCAL_PAIR = 2, SHARED_BATCHES = 2 * TILES + 1, SLOTS = 2 * ENTRIES + 1;

struct ReceiveBuffer {
    u64 flags[2 * FLAG_SPACING];
    u64 ring_round;
    alignas(16) u64 halves[2][TILES * PART_ENTRIES];
};

struct Rank {
    Multiprocessors gpu{1};
    ReceiveBuffer buffers[2]{};
    Monitor monitors[2]{};
    Link links[2]{};
    State state{};
    Tile sends[2 * TILES]{}, receives[2 * TILES]{};
    // A plan adds each neighbour's entries to those that it sends there. A ring copies them to `received`.
    alignas(16) u64 u[3][ENTRIES]{}, received[2][ENTRIES]{};
    Batch batches[SHARED_BATCHES + 1]{};
    u32 points[3 * ENTRIES]{};
    u64 partials[SLOTS]{};
    Route routes[SLOTS]{};
    std::vector<Source> sources;
    bool waits_on_stream = false, can_time_out = false;
    Rank *neighbours[2]{};

    // Connects to the neighbours, as if `rounds_before` had been made.
    void connect(u64 rounds_before) {
        state.round = rounds_before;
        for (unsigned side = 0; side < 2; ++side) {
            Rank &peer = *neighbours[side];
            ReceiveBuffer &own = buffers[side], &theirs = peer.buffers[1 - side];
            own.ring_round = rounds_before;
            for (u64 round : {rounds_before - 1, rounds_before}) own.flags[(round & 1) * FLAG_SPACING] = flag_of(round, 1);
            Link &link = links[side];
            link.flags = own.flags;
            link.peer_flags = theirs.flags;
            link.peer_doorbell = peer.waits_on_stream ? peer.monitors[1 - side].doorbell : nullptr;
            link.monitor = &monitors[side];
            link.pe = -1;
            link.limited = can_time_out;
            link.stream_waits = waits_on_stream;
            for (unsigned number = 0; number < TILES; ++number) {
                sends[side * TILES + number] = tile(theirs, side, number);
                // In another order, so that one team folds into what another sends.
                receives[(1 - side) * TILES + number] = tile(own, side, number);
            }
        }
        route_groups();
    }

    void route_groups() {
        std::iota(std::begin(points), std::end(points), 0);
        for (u32 batch = 0; batch < 2 * TILES; ++batch) batches[batch] = {batch * TILE_ENTRIES, TILE_ENTRIES, 1, 1, batch * TILE_ENTRIES};
        batches[2 * TILES] = {INNER * ENTRIES + CORNER, 1, 2, 2, 2 * ENTRIES};
        batches[SHARED_BATCHES] = {INNER * ENTRIES + LOCAL_PAIR, 1, 2, 2, 0};
        for (u32 slot = 0; slot < SLOTS; ++slot) {
            const bool is_corner = slot == 2 * ENTRIES;
            const auto sides = is_corner ? std::vector<u32>{0, 1} : std::vector<u32>{slot / ENTRIES};
            const auto add = [&](ReceiveBuffer &buffer, u32 side) {
                const u32 entry = is_corner ? ENTRIES : slot % ENTRIES;
                sources.push_back({reinterpret_cast<char *>(buffer.halves), sizeof buffer.halves[0], ENTRIES + 1, entry, side, 0});
            };
            routes[slot] = {sources.size(), u32(sides.size()), u32(sides.size() + 1)};
            for (const u32 side : sides) add(neighbours[side]->buffers[1 - side], side);
            sources.push_back({}); // This is the rank's own term.
            for (const u32 side : sides) add(buffers[side], side);
        }
    }

    static Tile tile(ReceiveBuffer &buffer, unsigned side, unsigned number) {
        Tile tile{};
        tile.address = reinterpret_cast<char *>(buffer.halves);
        tile.slot = number * TILE_ENTRIES;
        tile.half_bytes = sizeof buffer.halves[0];
        tile.message_count = ENTRIES;
        tile.count = tile.extent[0] = TILE_ENTRIES;
        tile.extent[1] = tile.stride[0] = 1;
        tile.link = side;
        tile.list = NONE;
        tile.start = side * ENTRIES + number * TILE_ENTRIES;
        return tile;
    }

    // With `op` 0, a kernel waits and leaves the folding to the next.
    Round plan_arguments(u32 op) {
        Round args{};
        args.sends = {sends, nullptr, 2 * TILES};
        args.receives = {receives, nullptr, 2 * TILES};
        args.peers.links = links;
        args.peers.count = 2;
        args.peers.state = &state;
        args.peers.shape = 1;
        args.op = op;
        args.u.starts[0] = reinterpret_cast<char *>(u);
        args.u.components = 1;
        args.u.step_bytes = sizeof(u64);
        return args;
    }

    // The caller chooses how many blocks take the shared groups.
    GatherRound gather_arguments(u32 phases, bool and_local) {
        const Round plan = plan_arguments(ADD);
        GatherRound args{plan.peers, routes, sources.data(), phases, 0, {}};
        args.pass.batches = batches;
        args.pass.points = points;
        args.pass.partials = partials;
        args.pass.slots = SLOTS;
        args.pass.batch_count = SHARED_BATCHES + and_local;
        args.pass.shared_count = SHARED_BATCHES;
        args.pass.op = ADD;
        args.pass.u = plan.u;
        return args;
    }

    // The local groups alone, unless the round has failed.
    Pass local_arguments() {
        Pass args = gather_arguments(0, false).pass;
        args.batches += SHARED_BATCHES;
        args.batch_count = 1;
        args.shared_count = 0;
        args.failed = &state.failed;
        return args;
    }

    // A step that goes through the receive buffers. `shapes` are those of the two sides.
    Step ring_arguments(const u64 (&shapes)[2]) {
        Step args{};
        for (unsigned index = 0; index < 2; ++index) {
            Side &side = args.sides[index];
            side.link = links[index];
            side.round = &buffers[index].ring_round;
            side.outbox = reinterpret_cast<char *>(neighbours[index]->buffers[1 - index].halves);
            side.inbox = reinterpret_cast<char *>(buffers[index].halves);
            side.half_bytes = sizeof buffers[index].halves[0];
            side.shape = side.expected_shape = shapes[index];
            side.first = index * TILES;
            side.parts = TILES;
            side.bytes = TILE_ENTRIES * sizeof(u64);
            for (unsigned part = 0; part < TILES; ++part) {
                args.send[index * TILES + part] = reinterpret_cast<char *>(&u[index][part * TILE_ENTRIES]);
                args.recv[index * TILES + part] = reinterpret_cast<char *>(&received[index][part * TILE_ENTRIES]);
            }
        }
        args.state = &state;
        args.side_count = 2;
        args.parts = 2 * TILES;
        return args;
    }

    // The two steps of the direct copy with this number: an empty one that claims it, and the copy.
    std::array<Step, 2> direct_arguments(const u64 (&shapes)[2], u64 number) {
        Step announcing = ring_arguments(shapes), copying = announcing;
        for (unsigned index = 0; index < 2; ++index) {
            announcing.sides[index].bytes = 0;
            announcing.sides[index].claim = copying.sides[index].direct = number;
            for (unsigned part = 0; part < TILES; ++part) {
                u64 *target = &neighbours[index]->received[1 - index][part * TILE_ENTRIES];
                copying.recv[index * TILES + part] = reinterpret_cast<char *>(target);
            }
        }
        return {announcing, copying};
    }
};
} // namespace
