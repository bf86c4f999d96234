#include "fiber.h"

#include <ucontext.h>

#include <cstring>
#include <mutex>
#include <vector>

static constexpr size_t STACK_BYTES = 64 << 10;
static std::mutex mutex;
static auto &idle = *new std::vector<Fiber *>;

// Only makecontext can make a stack portably, but each of its switches is a system call. So it is used once for
// each fiber, to reach a point that longjmp can return to ever after. `mutex` guards the two variables.
static Fiber *newest;
static ucontext_t maker;

static void enter() {
    Fiber *volatile const self = newest;
    if (!_setjmp(self->entry)) setcontext(&maker);
    self->body();
}

Fiber *Fiber::take(void (*body)()) {
    const std::lock_guard lock(mutex);
    if (idle.empty()) {
        ucontext_t context;
        getcontext(&context);
        context.uc_stack = {new char[STACK_BYTES], 0, STACK_BYTES};
        makecontext(&context, enter, 0);
        idle.push_back(newest = new Fiber);
        swapcontext(&maker, &context);
    }
    Fiber *fiber = idle.back();
    idle.pop_back();
    fiber->body = body;
    memcpy(fiber->place, fiber->entry, sizeof(jmp_buf));
    return fiber;
}

void Fiber::give_back() {
    const std::lock_guard lock(mutex);
    idle.push_back(this);
}

void Fiber::switch_to(Fiber &other) {
    if (!_setjmp(place)) _longjmp(other.place, 1);
}
