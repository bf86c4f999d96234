#include "scheduler.h"

#include <link.h>

#include <algorithm>
#include <cstring>
#include <utility>

__thread Coordinates coordinates;
static __thread Scheduler *active;

int Multiprocessors::admit(unsigned threads) {
    const std::lock_guard lock(mutex);
    const auto emptiest = std::max_element(free_threads.begin(), free_threads.end());
    if (*emptiest < threads) return -1;
    *emptiest -= threads;
    return emptiest - free_threads.begin();
}

void Multiprocessors::vacate(int multiprocessor, unsigned threads) {
    const std::lock_guard lock(mutex);
    free_threads[multiprocessor] += threads;
}

// A __shared__ variable compiles as a thread-local one. Each block gets its own by keeping a copy of all the
// thread-local storage of this binary, which is put in place while the block runs.
struct SharedMemory {
    ptrdiff_t offset; // from `active`, which is the same in every thread
    size_t bytes;

    char *start() const { return reinterpret_cast<char *>(&active) + offset; }
    void save(std::vector<char> &copy) const { copy.assign(start(), start() + bytes); }
};

static const SharedMemory &shared_memory() {
    static const SharedMemory found = [] {
        SharedMemory memory{reinterpret_cast<ptrdiff_t>(&active), 0};
        const auto search = [](dl_phdr_info *binary, size_t, void *data) {
            auto &memory = *static_cast<SharedMemory *>(data);
            const size_t distance = memory.offset - reinterpret_cast<ptrdiff_t>(binary->dlpi_tls_data);
            for (const auto *part = binary->dlpi_phdr; part < binary->dlpi_phdr + binary->dlpi_phnum; ++part) {
                if (part->p_type == PT_TLS && distance < part->p_memsz) return memory = {-ptrdiff_t(distance), part->p_memsz}, 1;
            }
            return 0;
        };
        if (!dl_iterate_phdr(search, &memory)) abort();
        return memory;
    }();
    return found;
}

struct Scheduler::Grid : Launch {
    unsigned started = 0, finished = 0;
};

struct Scheduler::Thread {
    Block *block;
    Fiber *fiber = nullptr;
    bool ended = false;
    // A loop that polls is found as Brent finds a cycle: by meeting a remembered load again, with the same value.
    std::pair<const volatile void *, uint64_t> remembered{};
    unsigned loads_since = 0, loads_to_forget = 0;
};

struct Scheduler::Block {
    Grid *grid;
    unsigned index;
    int multiprocessor;
    bool straggles;
    unsigned live, votes = 0, outcome = 0;
    std::vector<Thread> threads{};
    std::vector<Thread *> ready{}, at_barrier{};
    std::vector<char> shared{};
};

// Some faults show only if threads switch often, and others only if one runs far ahead, so the seed also sets the odds.
Scheduler::Scheduler(uint64_t seed)
    : random(seed * 0x9e3779b97f4a7c15 >> 33), preempt_odds(1 << random() % 4), block_odds(2 << random() % 5) {}

Scheduler::~Scheduler() {
    for (Block *block : resident) {
        for (const Thread &thread : block->threads) {
            if (thread.fiber && !thread.ended) thread.fiber->give_back();
        }
        block->grid->gpu->vacate(block->multiprocessor, block->grid->threads_asked);
        delete block;
    }
}

void Scheduler::start(Launch launch) {
    grids.push_back({std::move(launch)});
    may_admit = true;
}

void Scheduler::admit_blocks() {
    may_admit = false;
    for (Grid &grid : grids) {
        for (int place; grid.started < grid.blocks && (place = grid.gpu->admit(grid.threads_asked)) >= 0;) {
            Block *block = resident.emplace_back(new Block{&grid, grid.started++, place, one_in(4), grid.threads});
            block->threads.assign(grid.threads, {block});
            for (Thread &thread : block->threads) block->ready.push_back(&thread);
        }
    }
}

// A straggler is mostly passed over while another block can run.
Scheduler::Block *Scheduler::pick_block() {
    if (loaded && !loaded->ready.empty() && !one_in(block_odds)) return loaded;
    Block *choice = nullptr;
    for (size_t step = 0, first = random(); step < resident.size(); ++step) {
        Block *block = resident[(first + step) % resident.size()];
        if (block->ready.empty()) continue;
        choice = block;
        if (!block->straggles || one_in(16)) break;
    }
    return choice;
}

void Scheduler::resume(Block &block, Thread &thread) {
    if (const SharedMemory &shared = shared_memory(); loaded != &block) {
        if (loaded) shared.save(loaded->shared);
        if (block.shared.empty()) {
            memset(shared.start(), 0xa5, shared.bytes); // a new block's shared memory is not zero
        } else {
            memcpy(shared.start(), block.shared.data(), shared.bytes);
        }
        loaded = &block;
    }
    const Grid &grid = *block.grid;
    coordinates = {{grid.blocks, 1, 1}, {grid.threads, 1, 1}, {block.index, 0, 0}, {unsigned(&thread - block.threads.data()), 0, 0}};
    active = this;
    running = &thread;
    if (!thread.fiber) thread.fiber = Fiber::take(run_thread);
    home.switch_to(*thread.fiber);
    if (thread.ended) {
        thread.fiber->give_back();
        --block.live;
        progressed = true;
    }
    // As on a GPU, a barrier does not wait for threads that have ended.
    if (block.at_barrier.size() == block.live) {
        block.ready.swap(block.at_barrier);
        block.outcome = std::exchange(block.votes, 0);
    }
    if (block.live == 0) retire(block);
}

void Scheduler::retire(Block &block) {
    Grid &grid = *block.grid;
    grid.gpu->vacate(block.multiprocessor, grid.threads_asked);
    resident.erase(std::find(resident.begin(), resident.end(), &block));
    delete &block;
    loaded = nullptr;
    may_admit = true;
    if (++grid.finished < grid.blocks) return;
    grid.ended();
    grids.remove_if([&](const Grid &other) { return &other == &grid; });
}

void Scheduler::wake_pollers() {
    for (Thread *thread : pollers) thread->block->ready.push_back(thread);
    pollers.clear();
}

bool Scheduler::run(const std::function<bool(unsigned)> &go_on) {
    std::vector<char> own_storage;
    shared_memory().save(own_storage);
    for (unsigned sweeps = 0; !grids.empty();) {
        if (may_admit) admit_blocks();
        if (Block *block = pick_block()) {
            std::swap(block->ready[random() % block->ready.size()], block->ready.back());
            Thread &thread = *block->ready.back();
            block->ready.pop_back();
            resume(*block, thread);
            if (!progressed) continue;
            sweeps = 0;
            progressed = false;
            if (one_in(4)) wake_pollers();
        } else {
            if (!go_on(++sweeps)) break;
            wake_pollers();
            may_admit = true; // a block of another stream may have ended
        }
    }
    memcpy(shared_memory().start(), own_storage.data(), own_storage.size());
    return grids.empty();
}

void Scheduler::run_thread() {
    Thread &thread = *active->running;
    thread.block->grid->kernel();
    thread.ended = true;
    thread.fiber->switch_to(active->home);
    abort();
}

void Scheduler::suspend(std::vector<Thread *> &among) {
    among.push_back(active->running);
    active->running->fiber->switch_to(active->home);
}

void Scheduler::preempt() {
    if (active->one_in(active->preempt_odds)) suspend(active->running->block->ready);
}

void Scheduler::poll(const volatile void *word, uint64_t value) {
    Thread &thread = *active->running;
    if (thread.remembered == std::pair(word, value)) {
        thread.loads_since = 0;
        return suspend(active->pollers);
    }
    if (++thread.loads_since > thread.loads_to_forget) {
        thread.remembered = {word, value};
        thread.loads_since = 0;
        thread.loads_to_forget = std::min(2 * thread.loads_to_forget + 1, 255u);
        active->progressed = true;
    }
    preempt();
}

unsigned Scheduler::barrier(bool predicate) {
    Block &block = *active->running->block;
    block.votes += predicate;
    active->progressed = true;
    suspend(block.at_barrier);
    return block.outcome;
}
