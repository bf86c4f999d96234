// GPU memory, streams, events and graphs for Fortran tests, with no CUDA toolkit. A failed call ends the process.
#define _POSIX_C_SOURCE 200809L
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { SKIPPED = 77, STREAM_NON_BLOCKING = 1, EVENT_NO_TIMING = 2, ATTACH_GLOBAL = 1, CAPTURE_GLOBAL = 0 };

static void *driver;

static void *find(const char *name) {
    void *function = driver ? dlsym(driver, name) : NULL;
    if (!function) {
        fprintf(stderr, "FAILED: %s: %s\n", name, driver ? "the driver lacks it" : "call gpu_start first");
        exit(1);
    }
    return function;
}

static void check(const char *name, int result) {
    if (result != 0) {
        fprintf(stderr, "FAILED: %s gave CUDA error %d\n", name, result);
        exit(1);
    }
}

// `types` is the function's parameter list. Every handle and device address is as wide as a pointer.
#define TRY(name, types, ...) (__extension__(int(*) types) find(#name))(__VA_ARGS__)
#define CALL(name, types, ...) check(#name, TRY(name, types, __VA_ARGS__))

void gpu_start(void) {
    int gpus = 0, gpu;
    void *context;
    driver = dlopen("libcuda.so.1", RTLD_NOW);
    if (!driver || TRY(cuInit, (unsigned), 0) != 0 || TRY(cuDeviceGetCount, (int *), &gpus) != 0 || gpus == 0) {
        puts("skipped: there is no usable GPU");
        exit(SKIPPED);
    }
    const char *rank = getenv("OMPI_COMM_WORLD_LOCAL_RANK");
    if (!rank) rank = getenv("MPI_LOCALRANKID");
    CALL(cuDeviceGet, (int *, int), &gpu, (rank ? atoi(rank) : 0) % gpus);
    CALL(cuDevicePrimaryCtxRetain, (void **, int), &context, gpu);
    CALL(cuCtxSetCurrent, (void *), context);
}

void *gpu_alloc(int64_t bytes) {
    void *address;
    CALL(cuMemAlloc_v2, (void **, size_t), &address, bytes > 0 ? (size_t)bytes : 1);
    return address;
}

void *gpu_alloc_managed(int64_t bytes) {
    void *address;
    CALL(cuMemAllocManaged, (void **, size_t, unsigned), &address, bytes > 0 ? (size_t)bytes : 1, ATTACH_GLOBAL);
    return address;
}

void gpu_free(void *address) { CALL(cuMemFree_v2, (void *), address); }

void gpu_sync(void *stream) { CALL(cuStreamSynchronize, (void *), stream); }

void gpu_copy_async(void *to, const void *from, int64_t bytes, void *stream) {
    if (bytes > 0) CALL(cuMemcpyAsync, (void *, const void *, size_t, void *), to, from, (size_t)bytes, stream);
}

void gpu_copy(void *to, const void *from, int64_t bytes) {
    gpu_copy_async(to, from, bytes, NULL);
    gpu_sync(NULL);
}

void *gpu_stream(void) {
    void *stream;
    CALL(cuStreamCreate, (void **, unsigned), &stream, STREAM_NON_BLOCKING);
    return stream;
}

void gpu_stream_free(void *stream) { CALL(cuStreamDestroy_v2, (void *), stream); }

void *gpu_event(void) {
    void *event;
    CALL(cuEventCreate, (void **, unsigned), &event, EVENT_NO_TIMING);
    return event;
}

void gpu_event_free(void *event) { CALL(cuEventDestroy_v2, (void *), event); }

void gpu_record(void *event, void *stream) { CALL(cuEventRecord, (void *, void *), event, stream); }

static void nap(void *milliseconds) {
    const long span = (long)(intptr_t)milliseconds;
    nanosleep(&(struct timespec){span / 1000, span % 1000 * 1000000}, NULL);
}

void gpu_delay(void *stream, int milliseconds) {
    CALL(cuLaunchHostFunc, (void *, void (*)(void *), void *), stream, nap, (void *)(intptr_t)milliseconds);
}

void gpu_capture_begin(void *stream) { CALL(cuStreamBeginCapture_v2, (void *, int), stream, CAPTURE_GLOBAL); }

void *gpu_capture_end(void *stream) {
    void *recorded, *graph;
    CALL(cuStreamEndCapture, (void *, void **), stream, &recorded);
    CALL(cuGraphInstantiateWithFlags, (void **, void *, unsigned long long), &graph, recorded, 0);
    CALL(cuGraphDestroy, (void *), recorded);
    return graph;
}

void gpu_graph_launch(void *graph, void *stream) { CALL(cuGraphLaunch, (void *, void *), graph, stream); }

void gpu_graph_free(void *graph) { CALL(cuGraphExecDestroy, (void *), graph); }
