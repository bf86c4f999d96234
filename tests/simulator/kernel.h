// Makes the kernels of a .cu file known to the driver.
#pragma once
#include "driver.h"
#include "intrinsics.h"

// Copies a kernel's struct, and gives the work that runs the kernel on the copy.
using Launcher = Work (*)(const void *arguments);
bool register_kernel(const char *file, const char *name, Launcher launcher);

#define HALOEX_KERNEL(name, Arguments)                                                                  \
    void name(const Arguments &args);                                                                   \
    const bool name##_registered = register_kernel(__FILE__, #name, [](const void *arguments) -> Work { \
        return [copy = *static_cast<const Arguments *>(arguments)] { name(copy); };                     \
    });                                                                                                 \
    void name(const Arguments &args)
