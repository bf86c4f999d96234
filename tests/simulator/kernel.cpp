// Modules and launches. A module is the .cu file whose kernels are the entries of the given PTX.
#include <algorithm>
#include <atomic>
#include <map>
#include <string>

#include "kernel.h"

using Module = std::map<std::string, Launcher>;

static std::map<std::string, Module> &modules() {
    static auto *const all = new std::map<std::string, Module>;
    return *all;
}

bool register_kernel(const char *file, const char *name, Launcher launcher) {
    return modules()[file].emplace(name, launcher).second;
}

DRIVER_CALL cuModuleLoadData(Module **module, const char *ptx) {
    TRY(need_context());
    TRY(wait_for_gpu());
    const auto in_ptx = [&](const auto &kernel) { return strstr(ptx, (".entry " + kernel.first + "(").c_str()); };
    for (auto &[file, kernels] : modules()) {
        *module = &kernels;
        if (std::all_of(kernels.begin(), kernels.end(), in_ptx)) return SUCCESS;
    }
    return NOT_FOUND;
}

DRIVER_CALL cuModuleGetFunction(Launcher *kernel, Module *module, const char *name) {
    if (!module->count(name)) return NOT_FOUND;
    *kernel = module->at(name);
    return SUCCESS;
}

DRIVER_CALL cuLaunchKernel(Launcher kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y,
                           unsigned block_z, unsigned dynamic_shared_bytes, Stream *stream, void **parameters, void **) {
    TRY(need_context());
    if (!grid_x || grid_x > INT32_MAX || !block_x || block_x > Multiprocessors::THREADS) return INVALID_VALUE;
    if (grid_y != 1 || grid_z != 1 || block_y != 1 || block_z != 1 || dynamic_shared_bytes) return NOT_SUPPORTED;
    const unsigned threads = std::clamp<long>(setting("THREADS", 4), 1, block_x);
    const Launch launch{current_context()->multiprocessors, grid_x, threads, block_x, kernel(parameters[0])};
    return enqueue(stream, [launch, seed = uint64_t(setting("SEED", 0))] {
        static std::atomic<uint32_t> launches;
        const DeviceAccess access;
        Scheduler scheduler(seed << 32 | ++launches);
        scheduler.start(launch);
        scheduler.run([](unsigned sweeps) { return pause_after(sweeps), true; });
    });
}
