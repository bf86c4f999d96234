// Runs the threads of grids as fibers on the calling thread, in an order that depends only on a seed.
#pragma once
#include <cstdint>
#include <functional>
#include <list>
#include <mutex>
#include <random>
#include <vector>

#include "fiber.h"

struct Dimensions {
    unsigned x, y, z;
};

// CUDA's built-in variables, for the fiber that runs.
struct Coordinates {
    Dimensions grid, block, block_index, thread_index;
};
extern __thread Coordinates coordinates;

// The room for resident blocks on one GPU, which all its streams share.
class Multiprocessors {
public:
    // The kernels' launch bounds let them use so many registers that no more threads fit on one.
    static constexpr unsigned THREADS = 1024;

    explicit Multiprocessors(unsigned count) : free_threads(count, THREADS) {}
    // Gives the multiprocessor that now holds a block of `threads`, or -1 if none has room.
    int admit(unsigned threads);
    void vacate(int multiprocessor, unsigned threads);

private:
    std::mutex mutex;
    std::vector<unsigned> free_threads;
};

struct Launch {
    Multiprocessors *gpu;
    unsigned blocks;
    unsigned threads;       // of each block, as the kernel sees them
    unsigned threads_asked; // which decide how much room a block takes
    std::function<void()> kernel;
    std::function<void()> ended = [] {};
};

class Scheduler {
public:
    explicit Scheduler(uint64_t seed);
    ~Scheduler();

    // Adds a grid, before `run` or from inside a kernel.
    void start(Launch launch);
    // Runs until all grids have ended. While every thread polls in vain, it asks `go_on` after each sweep over them,
    // with the number of such sweeps in a row, and returns false if that gives up.
    bool run(const std::function<bool(unsigned sweeps)> &go_on);

    // The points at which the running fiber may lose its turn.
    static void preempt();
    static void poll(const volatile void *word, uint64_t value);
    // Gives the number of the block's threads that came with a true `predicate`.
    static unsigned barrier(bool predicate);

private:
    struct Grid;
    struct Block;
    struct Thread;

    bool one_in(unsigned odds) { return random() % odds == 0; }
    void admit_blocks();
    Block *pick_block();
    void resume(Block &block, Thread &thread);
    void retire(Block &block);
    void wake_pollers();
    static void suspend(std::vector<Thread *> &among);
    [[noreturn]] static void run_thread();

    std::minstd_rand random;
    unsigned preempt_odds, block_odds;
    std::list<Grid> grids;
    std::vector<Block *> resident;
    std::vector<Thread *> pollers;
    Block *loaded = nullptr; // the block whose __shared__ variables are in place
    Thread *running = nullptr;
    bool progressed = false, may_admit = false;
    Fiber home;
};
