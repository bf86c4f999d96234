// One block reduces one piece of an array.
//
// Values leave the GPU as 64-bit words, each with 32 bits of a value below the number of its round. Such a store
// cannot tear, so a reader needs no fence and no separate flag. They go to this rank's host through its mailbox, or
// to the other GPUs of the node through this rank's seat on the board, in host memory that all of them map, or on each
// GPU's mirror of it (src/link/reduce/mirrors.rs). A seat has a slot for even rounds and one for odd rounds. A rank
// pushes round r + 2 only once all have pushed r + 1, and so have read r.
#pragma once
#include "ops.cuh"

constexpr u32 PIECE_VALUES = 4096;
constexpr u32 PIECE_WORDS = 2 * PIECE_VALUES;
constexpr u32 LANES = 1024;
constexpr u32 ROUND_SHIFT = 48;
constexpr u32 POLLS_PER_LOOK = 256; // A wait looks up from its word after this many polls.
constexpr u32 LOADS_AT_ONCE = 4;    // A load is slow, so each thread has several under way.

enum Phase : u32 { KEEP = 1, TELL = 2, PUSH = 4, PULL = 8 };

// One rank's part of the node's segment (src/link/reduce/board.rs). Its doorbells follow it.
struct Seat {
    u64 waiting;   // The round that the GPU waits for, once the wait is slow.
    u64 seen;      // After a fault, the wrong flag that was there, or 0 if the wait was ended,
    u64 expected;  // and the flag that should have been.
    u64 abandoned; // The host sets this when the rank will push nothing more.
    u32 fault;     // A kernel sets this to 1 plus the rank that a failed wait was for.
    u32 release;   // The host sets this to end a wait.
    u64 unmapped;  // The host sets this when it maps no peer's mirror any more.
    u64 padding[10];
    u64 slots[2][16 + PIECE_WORDS]; // Each holds a flag, with the round and the terms, and then the words.
};

// Device memory that lasts between kernels, so that a captured graph holds no round number.
struct Progress {
    u64 round;
    u64 failed;
};

// `Arguments` in src/front/allreduce/kernel.rs.
struct Reduction {
    const void *values;
    void *result; // KEEP writes this rank's own values here, and PULL those of all ranks.
    u64 *mailbox;
    char *seats;
    char *own_board;     // This rank reads the slots here,
    char *const *boards; // and writes its own to all of these. They are the mirrors, or else `seats`.
    Progress *progress;
    u32 *landing;    // Room for a piece from each rank.
    u64 part_stride; // In values.
    u64 parts;
    u64 terms;
    u32 seat_bytes;
    u32 count;
    u32 op;
    u32 ticket; // The round number in the mailbox.
    u32 rank;
    u32 ranks;
    u32 phases;
    u32 stream_waits;
    u32 board_count;

    __device__ u64 *slot(char *board, u32 of, u64 round) const { return reinterpret_cast<Seat *>(board + u64(of) * seat_bytes)->slots[round & 1]; }
    __device__ Seat *seat(u32 of) const { return reinterpret_cast<Seat *>(seats + u64(of) * seat_bytes); }

    // A stream wait sleeps until the peer sets either half of its doorbell. The peer is at most one round ahead.
    __device__ u16 &doorbell(u32 of, u32 peer, u64 round) const {
        return reinterpret_cast<u16 *>(seat(of) + 1)[2 * peer + (round & 1)];
    }
};

__device__ inline u64 word_of(u32 round, u32 payload) { return u64(round) << 32 | payload; }

template <class Bits> __device__ inline void write_words(u64 *words, u32 index, Bits bits, u32 round) {
    constexpr u32 WORDS = sizeof(Bits) / 4;
    for (u32 half = 0; half < WORDS; ++half) fresh(words[index * WORDS + half]) = word_of(round, u64(bits) >> 32 * half);
}

// Folds the parts of each value, and hands the value to `emit`. Lane j takes parts j, j + LANES and so on, and then
// the upper half of the lanes is folded into the lower until one is left. The block's size does not come into it.
template <class Type, class Emit>
__device__ inline void fold_parts(const Reduction &args, typename Type::Bits *lanes, Emit emit) {
    const auto *values = static_cast<const typename Type::Bits *>(args.values);
    if (args.parts == 1) {
        for (u32 index = threadIdx.x; index < args.count; index += blockDim.x) emit(index, values[index]);
        return;
    }
    u32 width = 2;
    while (width < LANES && width < args.parts) width *= 2;
    for (u32 first = 0; first < args.count; first += LANES / width) {
        const u32 batch = args.count - first < LANES / width ? args.count - first : LANES / width;
        const u32 used = args.parts < width ? u32(args.parts) : width;
        for (u32 item = threadIdx.x; item < used * batch; item += blockDim.x) {
            const auto *column = values + first + item % batch;
            auto folded = column[item / batch * args.part_stride];
            for (u64 part = item / batch + LANES; part < args.parts; part += LANES) {
                folded = Type::fold(folded, column[part * args.part_stride], args.op);
            }
            lanes[item] = folded;
        }
        __syncthreads();
        for (u32 half = width / 2; half > 0; half /= 2) {
            const u32 pairs = used - half < half ? used - half : half;
            for (u32 item = threadIdx.x; item < pairs * batch; item += blockDim.x) {
                lanes[item] = Type::fold(lanes[item], lanes[item + half * batch], args.op);
            }
            __syncthreads();
        }
        for (u32 item = threadIdx.x; item < batch; item += blockDim.x) emit(first + item, lanes[item]);
        __syncthreads();
    }
}

// Completes this rank's slot, whose first `words` are written.
__device__ inline void finish_push(const Reduction &args, u64 round, u32 words) {
    Seat *own = args.seat(args.rank);
    const u64 flag = round << ROUND_SHIFT | args.terms;
    for (u32 board = threadIdx.x; board < args.board_count; board += blockDim.x) {
        u64 *slot = args.slot(args.boards[board], args.rank, round);
        fresh(slot[0]) = flag;
        // The unused words are renewed in turn, so that none stays until its 32-bit round number comes again.
        const u32 unused = round / 2 % PIECE_WORDS;
        if (unused >= words) fresh(slot[1 + unused]) = word_of(round, 0);
    }
    if (threadIdx.x == 0) {
        // A host finds the late ranks by the flags on the board itself.
        if (args.own_board != args.seats) fresh(own->slots[round & 1][0]) = flag;
        args.progress->round = round;
    }
    if (!args.stream_waits) return;
    if (threadIdx.x == 0) fresh(own->waiting) = round;
    __syncthreads();
    for (u32 peer = threadIdx.x; peer < args.ranks; peer += blockDim.x) {
        fence(true);
        fresh(args.doorbell(peer, args.rank, round)) = 1;
    }
}

// Ends the all-reduce. The first thread to do so tells the host why.
__device__ inline void fail(const Reduction &args, u32 rank, u64 seen, u64 expected) {
    if (atomicCAS(&args.progress->failed, 0ull, 1ull) != 0) return;
    Seat *own = args.seat(args.rank);
    fresh(own->seen) = seen;
    fresh(own->expected) = expected;
    fence(true);
    fresh(own->fault) = 1 + rank;
}

// Brings this thread's share of all ranks' `words` to `landing`, and returns whether they came. The flags are the
// first items, so a thread never waits for a word that a rank of other terms does not send while a flag goes unread.
__device__ inline bool collect(const Reduction &args, u64 round, u32 words, u32 *landing) {
    const u32 items = args.ranks * (1 + words);
    const u64 flag = round << ROUND_SHIFT | args.terms;
    Seat *own = args.seat(args.rank);
    const auto rank_of = [&](u32 item) { return item < args.ranks ? item : (item - args.ranks) / words; };
    const auto load = [&](u32 item) -> u64 {
        const u32 place = item < args.ranks ? 0 : 1 + (item - args.ranks) % words;
        return fresh(args.slot(args.own_board, rank_of(item), round)[place]);
    };
    for (u32 first = threadIdx.x; first < items; first += LOADS_AT_ONCE * blockDim.x) {
        u64 loaded[LOADS_AT_ONCE];
#pragma unroll
        for (u32 k = 0; k < LOADS_AT_ONCE; ++k) loaded[k] = first + k * blockDim.x < items ? load(first + k * blockDim.x) : 0;
#pragma unroll
        for (u32 k = 0; k < LOADS_AT_ONCE; ++k) {
            const u32 item = first + k * blockDim.x;
            if (item >= items) break;
            const bool is_flag = item < args.ranks;
            u64 seen = loaded[k];
            for (u32 polls = 1; is_flag ? (seen ^ flag) >> ROUND_SHIFT != 0 : u32(seen >> 32) != u32(round); ++polls) {
                if (polls % POLLS_PER_LOOK == 0) {
                    fresh(own->waiting) = round;
                    if (fresh(args.progress->failed)) return false;
                    if (fresh(own->release)) return fail(args, rank_of(item), 0, flag), false;
                }
                seen = load(item);
            }
            if (is_flag && seen != flag) return fail(args, item, seen, flag), false;
            if (!is_flag) landing[item - args.ranks] = u32(seen);
        }
    }
    return true;
}

// Waits for all ranks, and folds their values by the tree of src/pattern/tree.rs. A failed wait writes no result.
template <class Type> __device__ inline void pull(const Reduction &args, u64 round, u64 *nearby) {
    typedef typename Type::Bits Bits;
    const u32 words = args.count * (sizeof(Bits) / 4);
    u32 *landing = args.ranks * words <= 2 * LANES ? reinterpret_cast<u32 *>(nearby) : args.landing;
    const bool failed = __syncthreads_or(!collect(args, round, words, landing));
    if (threadIdx.x == 0) fresh(args.seat(args.rank)->waiting) = 0;
    if (failed) return;
    for (u32 peer = threadIdx.x; args.stream_waits && peer < args.ranks; peer += blockDim.x) {
        fresh(args.doorbell(args.rank, peer, round)) = 0;
        fence(true);
    }
    for (u32 index = threadIdx.x; index < args.count; index += blockDim.x) {
        Bits *column = reinterpret_cast<Bits *>(landing) + index;
        for (u32 step = 1; step < args.ranks; step *= 2) {
            for (u32 rank = 0; rank + step < args.ranks; rank += 2 * step) {
                Bits &left = column[rank * args.count];
                left = Type::fold(left, column[(rank + step) * args.count], args.op);
            }
        }
        static_cast<Bits *>(args.result)[index] = *column;
    }
}

// The kernels of all element types name the same array, since the simulator copies every one when it switches blocks.
__device__ inline u64 *room_for_lanes() {
    __shared__ u64 room[LANES];
    return room;
}

template <class Type> __device__ inline void reduce(const Reduction &args) {
    typedef typename Type::Bits Bits;
    u64 *nearby = room_for_lanes();
    u32 phases = args.phases;
    u64 round = 0;
    if (phases & (PUSH | PULL)) {
        round = args.progress->round + (phases & PUSH ? 1 : 0);
        // After a failure the peers may still be reading the slots.
        if (__syncthreads_or(args.progress->failed != 0)) phases &= KEEP | TELL;
    }
    if (phases & (KEEP | TELL | PUSH)) {
        fold_parts<Type>(args, reinterpret_cast<Bits *>(nearby), [&](u32 index, Bits bits) {
            if (phases & TELL) write_words(args.mailbox, index, bits, args.ticket);
            for (u32 board = 0; (phases & PUSH) && board < args.board_count; ++board) {
                write_words(args.slot(args.boards[board], args.rank, round) + 1, index, bits, round);
            }
            if (phases & KEEP) static_cast<Bits *>(args.result)[index] = bits;
        });
    }
    if (phases & PUSH) finish_push(args, round, args.count * (sizeof(Bits) / 4));
    if (phases & PULL) pull<Type>(args, round, nearby);
}
