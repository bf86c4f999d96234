// The NVSHMEM baselines of `haloex bench`. A call that can fail returns null, or a text that says what failed.
#include <nvshmem.h>
#include <nvshmemx.h>

#include <memory>
#include <vector>

#include "../batch.cuh"

#define EXPORT extern "C" __attribute__((visibility("default")))
#define TRY(call) \
    if (const cudaError_t error = (call)) return cudaGetErrorString(error)

// The two structs are those of src/bin/haloex/bench/baselines/nvshmem.rs. Offsets and counts are in entries.
struct Route {
    size_t rank, offset, count;
    size_t remote_offset, remote_slot; // where the message lies among the peer's
};

struct Setup {
    const Route *sends, *recvs;
    size_t routes;
    i32 *send_indices, *recv_indices;
    size_t most_routes, most_entries; // over all ranks, since symmetric allocations are equal
    size_t components, stride, add, on_stream;
};

namespace {

constexpr unsigned THREADS = 1024;

// A kernel that spins for ever outlives its process under MPS. After about this many cycles, ten seconds,
// all waits end at once, and the check that follows the timing finds wrong values.
constexpr long long TIMEOUT_CYCLES = 20'000'000'000;
__device__ bool gave_up;

__device__ void wait_for(uint64_t *signal, uint64_t round) {
    const long long start = clock64();
    while (!nvshmem_uint64_test(signal, NVSHMEM_CMP_GE, round) && !gave_up) {
        if (clock64() - start > TIMEOUT_CYCLES) gave_up = true;
    }
}

__global__ void __launch_bounds__(THREADS) pack(Batch batch) { pack_entries(batch); }
__global__ void __launch_bounds__(THREADS) add(Batch batch) { add_entries(batch); }
__global__ void __launch_bounds__(THREADS) place(Batch batch) { place_entries(batch); }

__global__ void __launch_bounds__(THREADS)
    push(double *to, const double *from, size_t count, uint64_t *ready, uint64_t *done, uint64_t round, int rank) {
    if (threadIdx.x == 0) wait_for(ready, round - 1);
    __syncthreads();
    nvshmemx_double_put_signal_nbi_block(to, from, count, done, round, NVSHMEM_SIGNAL_SET, rank);
}

__global__ void await_done(uint64_t *done, uint64_t round) { wait_for(done, round); }

__global__ void post_ready(uint64_t *ready, uint64_t round, int rank) {
    nvshmemx_signal_op(ready, round, NVSHMEM_SIGNAL_SET, rank);
}

struct Puts {
    Setup setup;
    std::vector<Route> sends, recvs;
    // Three buffers: one half has two, used by the round's parity, and the other half has one.
    double *buffers = nullptr;
    uint64_t *done = nullptr, *ready = nullptr, round = 0;
    std::vector<cudaStream_t> streams;
    std::vector<cudaEvent_t> unpacked;
    cudaEvent_t packed = nullptr;

    double *entry(size_t buffer, size_t offset) const {
        return buffers + (buffer * setup.most_entries + offset) * setup.components;
    }

    void launch(void (*kernel)(Batch), double *u, size_t buffer, size_t offset, size_t count, cudaStream_t stream) const {
        i32 *indices = (kernel == pack ? setup.send_indices : setup.recv_indices) + offset;
        const Batch batch{u, entry(buffer, offset), indices, count, setup.components, setup.stride, 0};
        if (count > 0) kernel<<<(count + THREADS - 1) / THREADS, THREADS, 0, stream>>>(batch);
    }

    static size_t total(const std::vector<Route> &routes) {
        return routes.empty() ? 0 : routes.back().offset + routes.back().count;
    }

    // Neko's round: one pack, then for each peer on its own stream a put by one block, a wait, an unpack and a signal.
    const char *from_kernels(double *u, cudaStream_t stream) {
        launch(pack, u, round % 2, 0, total(sends), stream);
        TRY(cudaEventRecord(packed, stream));
        for (size_t i = 0; i < sends.size(); ++i) {
            const Route &to = sends[i];
            TRY(cudaStreamWaitEvent(streams[i], packed));
            push<<<1, THREADS, 0, streams[i]>>>(entry(2, to.remote_offset), entry(round % 2, to.offset),
                                                to.count * setup.components, ready + i, done + to.remote_slot, round,
                                                to.rank);
        }
        for (size_t i = 0; i < recvs.size(); ++i) {
            const Route &from = recvs[i];
            await_done<<<1, 1, 0, streams[i]>>>(done + i, round);
            launch(setup.add ? add : place, u, 2, from.offset, from.count, streams[i]);
            post_ready<<<1, 1, 0, streams[i]>>>(ready + from.remote_slot, round, from.rank);
            TRY(cudaEventRecord(unpacked[i], streams[i]));
        }
        for (cudaEvent_t event : unpacked) TRY(cudaStreamWaitEvent(stream, event));
        return nullptr;
    }

    // All on the caller's stream. A peer's data of the last round shows that it has unpacked the one before,
    // so two receive buffers need no ready signal.
    void on_stream(double *u, cudaStream_t stream) {
        launch(pack, u, 2, 0, total(sends), stream);
        for (const Route &to : sends) {
            nvshmemx_double_put_signal_on_stream(entry(round % 2, to.remote_offset), entry(2, to.offset),
                                                 to.count * setup.components, done + to.remote_slot, round,
                                                 NVSHMEM_SIGNAL_SET, to.rank, stream);
        }
        for (size_t i = 0; i < recvs.size(); ++i) {
            nvshmemx_signal_wait_until_on_stream(done + i, NVSHMEM_CMP_GE, round, stream);
        }
        launch(setup.add ? add : place, u, round % 2, 0, total(recvs), stream);
    }
};

} // namespace

// `comm` points to an MPI_Comm. Collective.
EXPORT const char *haloex_bench_start(void *comm) {
    nvshmemx_init_attr_t attributes = NVSHMEMX_INIT_ATTR_INITIALIZER;
    attributes.mpi_comm = comm;
    // nvshmemx_init_attr ends the process if this call fails. It can also return 0 after failing.
    const nvshmemi_version_t version{NVSHMEM_VENDOR_MAJOR_VERSION, NVSHMEM_VENDOR_MINOR_VERSION, NVSHMEM_VENDOR_PATCH_VERSION};
    int level;
    const int failed = nvshmemi_init_thread(NVSHMEM_THREAD_SERIALIZED, &level, NVSHMEMX_INIT_WITH_MPI_COMM, &attributes, version);
    if (failed || nvshmemx_init_status() < NVSHMEM_STATUS_IS_INITIALIZED) {
        return "NVSHMEM did not start; NVSHMEM_DEBUG=WARN says why";
    }
    return nullptr;
}

// Collective. All ranks must have returned before the first round.
EXPORT const char *haloex_bench_create(const Setup *setup, Puts **made) {
    auto puts = std::make_unique<Puts>();
    puts->setup = *setup;
    puts->sends.assign(setup->sends, setup->sends + setup->routes);
    puts->recvs.assign(setup->recvs, setup->recvs + setup->routes);
    // Buffers that start on a whole line let the puts use wide stores.
    puts->setup.most_entries = (setup->most_entries / 16 + 1) * 16;
    const size_t values = 3 * puts->setup.most_entries * setup->components, signal_bytes = 16 * setup->most_routes;
    puts->buffers = static_cast<double *>(nvshmem_malloc(values * sizeof(double) + signal_bytes));
    if (!puts->buffers) return "the symmetric heap is full; raise NVSHMEM_SYMMETRIC_SIZE";
    puts->done = reinterpret_cast<uint64_t *>(puts->buffers + values);
    puts->ready = puts->done + setup->most_routes;
    TRY(cudaMemset(puts->done, 0, signal_bytes));
    TRY(cudaDeviceSynchronize());

    int lowest, highest;
    TRY(cudaDeviceGetStreamPriorityRange(&lowest, &highest));
    TRY(cudaEventCreateWithFlags(&puts->packed, cudaEventDisableTiming));
    for (size_t i = 0; !setup->on_stream && i < setup->routes; ++i) {
        TRY(cudaStreamCreateWithPriority(&puts->streams.emplace_back(), cudaStreamNonBlocking, highest));
        TRY(cudaEventCreateWithFlags(&puts->unpacked.emplace_back(), cudaEventDisableTiming));
    }
    *made = puts.release();
    return nullptr;
}

EXPORT const char *haloex_bench_round(Puts *puts, double *u, cudaStream_t stream) {
    ++puts->round;
    if (puts->setup.on_stream) {
        puts->on_stream(u, stream);
    } else if (const char *failure = puts->from_kernels(u, stream)) {
        return failure;
    }
    TRY(cudaGetLastError());
    return nullptr;
}

// Collective, once the rounds of all ranks have run.
EXPORT void haloex_bench_destroy(Puts *puts) {
    for (cudaStream_t stream : puts->streams) cudaStreamDestroy(stream);
    for (cudaEvent_t event : puts->unpacked) cudaEventDestroy(event);
    cudaEventDestroy(puts->packed);
    nvshmem_free(puts->buffers);
    delete puts;
}

EXPORT void haloex_bench_stop() { nvshmem_finalize(); }
