// One step of an exchange of whole arrays with up to two peers: copy out, signal, wait, copy in.
#pragma once
#include "link.cuh"

constexpr u32 PUSH = 1, PULL = 2;
constexpr u64 STRETCH_BYTES = 16384; // A team copies this much at a time.
// This word beside the flags numbers the peer's last direct copy that has ended. In host memory, where the rest of
// that protocol lies, the store would hold up the kernel's end.
constexpr u32 FINISHED_COPY = 1;

// `StepSide` in src/engine/step.rs.
struct Side {
    Link link;
    u64 *round; // The steps of this link are counted here.
    char *outbox, *inbox;
    u64 half_bytes;
    u64 shape, expected_shape;
    u64 bytes;  // The length of each part.
    u64 direct; // Unless this is 0, it numbers a copy into the peer's own arrays, which `recv` then holds.
    u64 claim;  // Unless this is 0, it numbers such a copy that may follow this step.
    u32 first, parts;
};

struct Step {
    State *state;
    u32 side_count, parts, phases, system;
    Side sides[2];
    const char *send[16]; // The parts of side 0 come first, and then those of side 1.
    char *recv[16];
};

template <class Word> __device__ inline void copy_words(char *to, const char *from, u32 bytes) {
    const u32 count = bytes / sizeof(Word);
    for (u32 first = Team::lane(); first < count; first += 4 * Team::size()) {
        Word words[4] = {};
#pragma unroll
        for (u32 i = 0; i < 4; ++i) {
            if (first + i * Team::size() < count) words[i] = reinterpret_cast<const Word *>(from)[first + i * Team::size()];
        }
#pragma unroll
        for (u32 i = 0; i < 4; ++i) {
            if (first + i * Team::size() < count) reinterpret_cast<Word *>(to)[first + i * Team::size()] = words[i];
        }
    }
}

__device__ inline void copy_parts(const Step &args, const u64 (&rounds)[2], bool outward) {
    const u32 parts = args.parts;
    const u64 longest = args.sides[0].bytes > args.sides[1].bytes ? args.sides[0].bytes : args.sides[1].bytes;
    for (u32 stretch = Team::number(); stretch / parts * STRETCH_BYTES < longest; stretch += Team::count()) {
        const u32 part = stretch % parts, index = part >= args.sides[0].parts;
        const Side &side = args.sides[index];
        const u64 offset = stretch / parts * STRETCH_BYTES;
        if (offset >= side.bytes || (side.direct && !outward)) continue;
        const u64 spacing = (side.bytes + 255) / 256 * 256;
        const u64 slot = ((index ? rounds[1] : rounds[0]) & 1) * side.half_bytes + (part - side.first) * spacing;
        const char *from = (outward ? args.send[part] : side.inbox + slot) + offset;
        char *to = (outward && !side.direct ? side.outbox + slot : args.recv[part]) + offset;
        const u32 bytes = u32(side.bytes - offset < STRETCH_BYTES ? side.bytes - offset : STRETCH_BYTES);
        if ((u64(from) | u64(to) | bytes) % sizeof(Pair) == 0) {
            copy_words<Pair>(to, from, bytes);
        } else {
            copy_words<u32>(to, from, bytes);
        }
    }
}

// Takes the right to write the peer's arrays, unless it has given them up (src/link/device/direct.rs).
HALOEX_RARE void claim(const Side &side, State *state, u64 step) {
    Monitor *monitor = side.link.monitor;
    fresh(monitor->claimed) = side.claim;
    full_fence();
    if (fresh(monitor->abandoned)) fail(monitor, ~0ull, 0, state, step);
}

// With both phases in one launch, all blocks must fit on the GPU at once, unless there is nothing to pull.
__device__ inline void ring(const Step &args) {
    const bool pushes = args.phases & PUSH;
    const u64 step = args.state->round + pushes;
    const u64 rounds[2] = {*args.sides[0].round + pushes, args.side_count > 1 ? *args.sides[1].round + pushes : 0};
    const bool live = pushes ? is_live(args.state, step) : !fresh(args.state->failed);
    bool leader = blockIdx.x == 0;
    if (pushes) {
        if (live) copy_parts(args, rounds, true);
        leader = finishes_last(args.state, args.system);
        for (u32 index = threadIdx.x; leader && index < args.side_count; index += blockDim.x) {
            const Side &side = args.sides[index];
            const u64 round = index ? rounds[1] : rounds[0];
            fence(args.system);
            if (live) publish<Stores>(side.link, round, side.shape);
            *side.round = round;
            args.state->round = step;
            if (side.direct) fresh(side.link.peer_flags[FINISHED_COPY]) = side.direct;
        }
    }
    const bool pulls = (args.sides[0].bytes && !args.sides[0].direct) || (args.sides[1].bytes && !args.sides[1].direct);
    if (!(args.phases & PULL) || !(pulls || leader)) return;
    u32 outcome = live ? 0 : FAILED;
    for (u32 index = threadIdx.x; index < args.side_count && live; index += blockDim.x) {
        const Side &side = args.sides[index];
        const u64 round = index ? rounds[1] : rounds[0];
        outcome |= watch<Stores>(side.link, round, side.expected_shape, args.state, step, args.system, false);
        if (leader && !(outcome & FAILED)) silence_doorbell(side.link, round);
    }
    if (!succeeded(outcome, args.state, step)) return;
    if (pulls) return copy_parts(args, rounds, false);
    for (u32 index = threadIdx.x; index < args.side_count; index += blockDim.x) {
        if (args.sides[index].claim) claim(args.sides[index], args.state, step);
    }
}
