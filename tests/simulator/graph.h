// A graph has one branch for each stream that joined its capture. The branches run side by side.
#pragma once
#include <condition_variable>
#include <thread>
#include <variant>
#include <vector>

#include "driver.h"

class Branches {
public:
    // The point after the first `nodes` of a branch.
    struct Place {
        size_t branch, nodes;
    };
    // Work, or a wait for another branch.
    using Node = std::variant<Work, Place>;

    size_t add_branch() { return branches.emplace_back(), branches.size() - 1; }
    void append(size_t branch, Node node) { branches[branch].push_back(std::move(node)); }
    Place tail(size_t branch) const { return {branch, branches[branch].size()}; }

    void run() const {
        std::mutex mutex;
        std::condition_variable has_progressed;
        std::vector<size_t> done(branches.size());
        const auto run_branch = [&](size_t branch) {
            for (const Node &node : branches[branch]) {
                if (const Work *work = std::get_if<Work>(&node)) (*work)();
                Lock lock(mutex);
                const Place *awaited = std::get_if<Place>(&node);
                has_progressed.wait(lock, [&] { return !awaited || done[awaited->branch] >= awaited->nodes; });
                ++done[branch];
                has_progressed.notify_all();
            }
        };
        std::vector<std::thread> others;
        for (size_t branch = 1; branch < branches.size(); ++branch) others.emplace_back(run_branch, branch);
        run_branch(0);
        for (std::thread &other : others) other.join();
    }

private:
    std::vector<std::vector<Node>> branches;
};
