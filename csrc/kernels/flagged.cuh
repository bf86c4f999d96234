// Flags inside the data, which NCCL calls LL. A short message needs no fence this way.
//
// Each value takes two words, and each word holds half of its bits beside the round's number, so every bit pattern
// can be sent. The link's own flag then only says that the peer has started the round, and with what shape. The ready
// rule still holds, since a rank starts a round only after it has read all of the last.
#pragma once
#include "link.cuh"
#include "ops.cuh"

// The peers of one exchange (`KernelPeers` in src/engine/exchange/tables.rs).
struct Peers {
    const Link *links;
    State *state;
    u64 shape;
    u32 count;
    u32 system; // Whether some observer is not on this GPU.
};

// Where one value of a message lies (`Source` in src/pattern/tiles.rs).
struct alignas(16) Source {
    char *address;
    u64 half_bytes;
    u32 message_count; // This is 0 for the rank's own value.
    u32 slot, link, padding;

    template <class Word> __device__ Word *word(u64 round, u32 component) const {
        return reinterpret_cast<Word *>(address + (round & 1) * half_bytes) + u64(component) * message_count + slot;
    }
};

// The fabric of an exchange whose messages all have flags inside.
struct Flags : Stores {
    static constexpr bool FLAGGED = true;
};

// The top bit keeps a mark apart from a word that is clear.
__device__ inline u64 mark_of(u64 round) { return (round | 1u << 31) << 32; }

__device__ inline void send_flagged(Pair *to, u64 bits, u64 round) {
    store_pair(to, {mark_of(round) | u32(bits), mark_of(round) | bits >> 32});
}

__device__ inline bool is_of(Pair pair, u64 round) { return !(((pair.low ^ mark_of(round)) | (pair.high ^ mark_of(round))) >> 32); }

constexpr u32 LAST_POLLS = 256 * SLOW_POLLS; // A wait for a value outlasts its release by about a quarter of a second.

// Takes a value from the message of `link`. `pair` has been loaded `from` there, perhaps too early. The peer is
// sending, so the wait is short. Other values may be folded already, so a release must not end it unless the peer has
// died meanwhile.
template <class Bits> __device__ inline bool take_flagged(Bits &bits, Pair pair, Pair *from, const Peers &peers, u32 link, u64 round) {
#pragma unroll 1
    for (u32 polls = 1; !is_of(pair, round); ++polls) {
        pair = load_pair(from);
        if (polls < SLOW_POLLS) continue;
        const bool came = is_of(pair, round);
        if (!came && polls % SLOW_POLLS != 0) continue;
        Monitor *monitor = peers.links[link].monitor;
        fresh(monitor->waiting) = came ? 0 : round;
        if (came || !fresh(monitor->release)) polls = SLOW_POLLS;
        if (polls >= LAST_POLLS) return fail(monitor, ~0ull, 0, peers.state, round), false;
    }
    // A round with fewer components leaves words alone, and their marks would one day be right again.
    *from = {0, 0};
    bits = Bits(pair.high << 32 | u32(pair.low));
    return true;
}

// The first link that a thread sees to. The block's last threads have the least to pack, so they do that.
__device__ inline u32 first_link() { return blockDim.x - 1 - threadIdx.x; }

// Sets every peer's flag. One block calls it.
template <class Fabric> __device__ inline void publish_all(const Peers &peers, u64 round) {
    for (u32 link = first_link(); link < peers.count; link += blockDim.x) publish<Fabric>(peers.links[link], round, peers.shape);
}

// Waits for every peer's flag, and returns whether the block may go on. All its threads call it. With `silences`, this
// is the round's last wait.
template <class Fabric> __device__ inline bool wait_for_all(const Peers &peers, u64 round, bool failed, bool packing, bool silences) {
    u32 outcome = failed ? FAILED : 0;
    for (u32 index = first_link(); index < peers.count && !failed; index += blockDim.x) {
        const Link link = peers.links[index];
        outcome |= watch<Fabric>(link, round, peers.shape, peers.state, round, peers.system, packing);
        if (!Fabric::FLAGGED && silences && blockIdx.x == 0 && !(outcome & FAILED)) silence_doorbell(link, round);
    }
    return succeeded(outcome, peers.state, round);
}

constexpr u32 UNROLL = 4; // A thread has this many loads in flight.

// Folds `count` sources in their order. The rank's `own` value is passed over by a copy. It can fail only if the
// messages are FLAGGED.
template <class Type, bool FLAGGED>
__device__ inline bool fold_sources(typename Type::Bits &result, typename Type::Bits own, const Source *sources, u32 count,
                                    const Peers &peers, u64 round, u32 component, u32 op) {
    typedef typename Type::Bits Bits;
    result = own;
    for (u32 first = 0; first < count; first += UNROLL) {
        Pair pairs[UNROLL];
        bool is_own[UNROLL];
#pragma unroll
        for (u32 i = 0; i < UNROLL; ++i) {
            const Source source = sources[first + i < count ? first + i : first];
            is_own[i] = !source.message_count;
            pairs[i].low = own;
            if (is_own[i]) continue;
            if (FLAGGED) pairs[i] = load_pair(source.word<Pair>(round, component));
            if (!FLAGGED) pairs[i].low = *source.word<Bits>(round, component);
        }
#pragma unroll
        for (u32 i = 0; i < UNROLL; ++i) {
            if (first + i >= count) break;
            const Source &source = sources[first + i];
            Bits value = Bits(pairs[i].low);
            if (FLAGGED && !is_own[i] && !take_flagged(value, pairs[i], source.word<Pair>(round, component), peers, source.link, round)) {
                return false;
            }
            if (!is_own[i] || op != COPY) result = first + i == 0 ? value : Type::fold(result, value, op);
        }
    }
    return true;
}
