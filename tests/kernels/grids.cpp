// The simulator runs grids as a GPU does. Otherwise the tests that rest on it would pass for no reason.
#include <set>

#include "check.h"
#include "intrinsics.h"

namespace {

bool ends(const Launch &launch) {
    Scheduler scheduler(seed);
    scheduler.start(launch);
    return scheduler.run([](unsigned sweeps) { return sweeps < 100; });
}

void each_block_has_its_own_shared_memory_and_barriers() {
    Multiprocessors gpu(2);
    unsigned right = 0;
    CHECK(ends({&gpu, 11, 5, 256, [&] {
        __shared__ unsigned words[5];
        for (unsigned turn = 0; turn < 3; ++turn) {
            words[threadIdx.x] = 100 * blockIdx.x + 10 * turn + threadIdx.x;
            CHECK(bool(__syncthreads_or(threadIdx.x == blockIdx.x)) == (blockIdx.x < 5));
            const unsigned next = (threadIdx.x + 1) % blockDim.x;
            atomicAdd(&right, words[next] == 100 * blockIdx.x + 10 * turn + next);
            __syncthreads();
        }
    }}));
    CHECK(right == 11 * 5 * 3);
}

void a_waiting_grid_ends_only_if_all_its_blocks_are_resident() {
    Multiprocessors gpu(2);
    const auto meets = [&](unsigned blocks, unsigned threads) {
        unsigned arrived = 0;
        return ends({&gpu, blocks, 2, threads, [&] {
            if (threadIdx.x == 0) atomicAdd(&arrived, 1);
            while (fresh(arrived) < gridDim.x) {}
        }});
    };
    CHECK(meets(8, 256) && !meets(9, 256));
    CHECK(meets(2, 768) && !meets(3, 768));
}

std::vector<unsigned> order_of_threads() {
    Multiprocessors gpu(1);
    std::vector<unsigned> order;
    CHECK(ends({&gpu, 2, 2, 2, [&] { order.push_back(2 * blockIdx.x + threadIdx.x); }}));
    return order;
}

} // namespace

int main() {
    std::set<std::vector<unsigned>> orders;
    for (seed = 0; seed < 3000; ++seed) {
        CHECK(*orders.insert(order_of_threads()).first == order_of_threads());
        if (seed >= 50) continue;
        each_block_has_its_own_shared_memory_and_barriers();
        a_waiting_grid_ends_only_if_all_its_blocks_are_resident();
    }
    CHECK(orders.size() == 4 * 3 * 2);
}
