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
