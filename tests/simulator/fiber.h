// A stack of its own, and a switch between stacks that makes no system call.
#pragma once
#include <setjmp.h>

struct Fiber {
    jmp_buf entry, place;

    // Gives an idle fiber, which will call `body` when it is first switched to. `body` must not return.
    static Fiber *take(void (*body)());
    // Makes the fiber idle, wherever it is. Nothing on its stack is destroyed.
    void give_back();
    void switch_to(Fiber &other);

    void (*body)() = nullptr;
};
