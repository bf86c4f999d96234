// Integer types and memory ordering. This is the only file that knows which processor runs the kernels.
#pragma once

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef int i32;
typedef long long i64;

#ifdef __CUDA_ARCH__
#define HALOEX_KERNEL(name, Arguments) \
    extern "C" __global__ void __launch_bounds__(1024, 1) name(const __grid_constant__ Arguments args)
#elif !defined(HALOEX_KERNEL)
#define HALOEX_KERNEL(name, Arguments) extern "C" __global__ void name(const Arguments args)
#endif

// A small kernel spends much of its time fetching instructions, so what rarely runs is kept out of its way.
#ifdef __CUDA_ARCH__
#define HALOEX_RARE __device__ __noinline__ inline
#else
#define HALOEX_RARE __device__ inline
#endif

// No block has fewer threads. A thread that keeps its share of a team's work across a barrier has room for so large a share.
#ifdef __CUDA_ARCH__
constexpr u32 FEWEST_THREADS = 256;
#else
constexpr u32 FEWEST_THREADS = 1;
#endif

// Orders this thread's earlier accesses before its later ones: for this GPU, or for all observers.
__device__ inline void fence(bool system) {
#ifdef __CUDA_ARCH__
    if (system) {
        asm volatile("fence.acq_rel.sys;" ::: "memory");
    } else {
        asm volatile("fence.acq_rel.gpu;" ::: "memory");
    }
#else
    (void)system;
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
#endif
}

// Orders this thread's earlier stores before its later loads too, for all observers.
__device__ inline void full_fence() {
#ifdef __CUDA_ARCH__
    asm volatile("fence.sc.sys;" ::: "memory");
#else
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
#endif
}

// Reads a word that another process writes; what it wrote before the word is visible afterwards.
__device__ inline u64 load_acquire(const u64 *word, bool system) {
    u64 value;
#ifdef __CUDA_ARCH__
    if (system) {
        asm volatile("ld.acquire.sys.u64 %0, [%1];" : "=l"(value) : "l"(word) : "memory");
    } else {
        asm volatile("ld.acquire.gpu.u64 %0, [%1];" : "=l"(value) : "l"(word) : "memory");
    }
#else
    (void)system;
    value = __atomic_load_n(word, __ATOMIC_ACQUIRE);
#endif
    return value;
}

// Reads a value, and has the cache fetch all of its 128-byte line. Memory serves whole lines much faster than it does
// their scattered parts. Volta lacks this hint, and `load` in src/sys/gpu/cuda.rs takes it out there.
template <class Bits> __device__ inline Bits load_with_line(const Bits &from) {
#ifdef __CUDA_ARCH__
    Bits bits;
    if constexpr (sizeof(Bits) == 8) {
        asm volatile("ld.global.L2::128B.b64 %0, [%1];" : "=l"(bits) : "l"(__cvta_generic_to_global(&from)));
    } else {
        asm volatile("ld.global.L2::128B.b32 %0, [%1];" : "=r"(bits) : "l"(__cvta_generic_to_global(&from)));
    }
    return bits;
#else
    return from;
#endif
}

// Two words that travel in one access. Neither can tear, but one may arrive before the other.
struct alignas(16) Pair {
    u64 low, high;
};

__device__ inline void store_pair(Pair *to, Pair pair) {
#ifdef __CUDA_ARCH__
    asm volatile("st.relaxed.sys.v2.u64 [%0], {%1, %2};" ::"l"(to), "l"(pair.low), "l"(pair.high) : "memory");
#else
    __atomic_store_n(&to->low, pair.low, __ATOMIC_RELAXED);
    __atomic_store_n(&to->high, pair.high, __ATOMIC_RELAXED);
#endif
}

__device__ inline Pair load_pair(const Pair *from) {
    Pair pair;
#ifdef __CUDA_ARCH__
    asm volatile("ld.relaxed.sys.v2.u64 {%0, %1}, [%2];" : "=l"(pair.low), "=l"(pair.high) : "l"(from));
#else
    pair = {__atomic_load_n(&from->low, __ATOMIC_RELAXED), __atomic_load_n(&from->high, __ATOMIC_RELAXED)};
#endif
    return pair;
}

// Adds one, with release and acquire, and returns the count before.
__device__ inline u32 count_in(u32 *counter, bool system) {
    u32 before;
#ifdef __CUDA_ARCH__
    if (system) {
        asm volatile("atom.acq_rel.sys.add.u32 %0, [%1], 1;" : "=r"(before) : "l"(counter) : "memory");
    } else {
        asm volatile("atom.acq_rel.gpu.add.u32 %0, [%1], 1;" : "=r"(before) : "l"(counter) : "memory");
    }
#else
    (void)system;
    before = __atomic_fetch_add(counter, 1, __ATOMIC_ACQ_REL);
#endif
    return before;
}

__device__ inline u64 nanoseconds() {
    u64 now = 0;
#ifdef __CUDA_ARCH__
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
#endif
    return now;
}

// An access that goes to memory each time.
template <class T> __device__ inline volatile T &fresh(T &word) { return word; }
