// The kernels' side of the protocol under seeded schedules: `simulated_protocol [<number of seeds> [<first seed>]]`.
//
// One scheduler runs the kernels of three ranks, and as further fibers each rank's stream and watchdog. So a
// seed fixes everything, a release can fall between any two polls, and a deadlock is found at once.
#include "ranks.h"

namespace {

// The messages of the last two have flags inside.
enum Front { RING, PLAN, FLAGGED_PLAN, GATHER_SCATTER, FRONTS };
const char *const FRONT_NAMES[FRONTS] = {"ring", "plan", "flagged plan", "gather-scatter"};
enum Fault { NO_FAULT, TIMES_OUT, FREES, DISAGREES, DIES };
constexpr unsigned ROUNDS = 5;

// What a rank's host does and knows.
struct Host {
    Rank rank;
    u64 queued = 0; // This numbers the last direct copy that has been queued.
    u32 finished = 0;
    bool released = false;
};

struct Job {
    Scheduler scheduler{seed};
    Multiprocessors cpu{1};
    std::mt19937 random{unsigned(seed)};
    Host hosts[RANKS];
    const Front front = Front(below(FRONTS));
    const bool is_ring = front == RING, is_flagged = front >= FLAGGED_PLAN;
    const Fault fault = choose_fault();
    const unsigned faulty_round = below(ROUNDS);
    // Each bit says whether that round of a ring copies straight into the neighbours' arrays.
    const unsigned direct_rounds = below(2) ? 0 : random();
    // A sequence flag holds 16 bits of the round's number and a mark 31, so half the jobs pass a point where both wrap.
    const u64 rounds_before = below(2) ? 2 : 0xfffffffd;

    unsigned below(unsigned bound) { return random() % bound; }

    // Only a ring's shape can differ towards one neighbour alone, and only flags inside let a rank die between its
    // link's flag and its values.
    Fault choose_fault() {
        if (below(is_ring ? 4 : 16) == 0 && front != PLAN) return is_ring ? DISAGREES : DIES;
        return Fault(below(DISAGREES));
    }

    static unsigned neighbour(unsigned rank, unsigned side) { return (rank + (side ? 1 : RANKS - 1)) % RANKS; }
    // Both halves of a value are in use, since flags inside send them apart.
    static u64 value(unsigned rank, unsigned round, unsigned side, unsigned entry) {
        return (1000 * (round + 1) + 100 * rank + 10 * side + entry) * 0x100000001ull;
    }

    void sleep(unsigned polls) {
        for (u32 nothing = 0; polls > 0; --polls) Scheduler::poll(&nothing, 0);
    }

    // A grid that waits is as large as its GPU at most. Others may be larger, so that blocks start late.
    void launch(Rank &rank, bool waits, std::function<void()> kernel) {
        launch(rank, 1 + below(waits ? 4 : 6), waits, std::move(kernel));
    }

    void launch(Rank &rank, unsigned blocks, bool waits, std::function<void()> kernel) {
        u32 ended = 0;
        const unsigned asked = waits || below(2) ? 256 : 1024;
        scheduler.start({&rank.gpu, blocks, 1 + below(3), asked, std::move(kernel), [&] { ended = 1; }});
        while (!fresh(ended)) {}
    }

    // The stream wait. The doorbell must ring for each message, and never for an old one.
    void await_doorbells(Host &host, u64 round) {
        for (unsigned side = 0; side < 2; ++side) {
            Monitor &monitor = host.rank.monitors[side];
            while (!fresh(monitor.doorbell[0]) && !fresh(monitor.doorbell[1])) {}
            const u64 flag = host.rank.buffers[side].flags[(round & 1) * FLAG_SPACING];
            CHECK(host.released || host.rank.state.failed || (flag ^ flag_of(round, 0)) >> SHAPE_BITS == 0);
        }
    }

    void plan_round(Host &host, u64 round) {
        Rank &rank = host.rank;
        const Round folding = rank.plan_arguments(ADD), waiting = rank.plan_arguments(0);
        // The forms are a small and a large `exchange`, and a small and a large `begin` and `end`.
        const unsigned form = rank.waits_on_stream ? 4 : below(4);
        if (form == 0) return launch(rank, true, [&] { whole<I64, Stores>(folding); });
        launch(rank, false, [&] { form == 1 ? whole<I64, Stores>(waiting) : push<u64, Stores>(waiting); });
        if (form == 3) launch(rank, true, [&] { fold<I64, Stores>(waiting); });
        if (form == 4) await_doorbells(host, round);
        launch(rank, form == 2, [&] { fold<I64, Stores>(folding); });
    }

    // Any block may wait for a value, so there are only the small forms.
    void flagged_round(Rank &rank) {
        const Round args = rank.plan_arguments(ADD);
        if (below(2)) return launch(rank, true, [&] { whole<I64, Flags>(args); });
        launch(rank, false, [&] { push<u64, Flags>(args); });
        launch(rank, true, [&] { fold<I64, Flags>(args); });
    }

    // Under a timeout, the local groups wait until the messages have come.
    void gather_scatter_round(Rank &rank) {
        const auto run = [&](u32 phases) {
            const bool and_local = (phases & RECEIVE) && !rank.can_time_out;
            GatherRound args = rank.gather_arguments(phases, and_local);
            args.shared_blocks = 1 + below(phases == SEND ? 6 : 4);
            launch(rank, args.shared_blocks + and_local, phases != SEND, [&] { gather_round<I64>(args); });
        };
        below(2) ? run(SEND | RECEIVE) : (run(SEND), run(RECEIVE));
        if (rank.can_time_out) launch(rank, false, [&] { gather<I64>(rank.local_arguments()); });
    }

    // The kernel says that the round has started, and sends no value.
    void die(Rank &rank, u64 round) {
        if (!rank.state.failed) launch(rank, 1, false, [&] { publish_all<Flags>(rank.plan_arguments(ADD).peers, round); });
    }

    void ring_step(Host &host, Step args) {
        const auto run = [&](u32 phases) {
            args.phases = phases;
            const bool pulls = args.sides[0].bytes && !args.sides[0].direct;
            launch(host.rank, pulls && phases == (PUSH | PULL), [&] { ring(args); });
        };
        if (!host.rank.waits_on_stream) return run(PUSH | PULL);
        run(PUSH);
        await_doorbells(host, host.rank.buffers[0].ring_round);
        run(PULL);
    }

    // Returns false if the host has found that a neighbour has given its arrays up.
    bool ring_round(Host &host, unsigned round, bool disagrees) {
        Rank &rank = host.rank;
        const u64 shapes[2] = {1, disagrees ? 2u : 1u};
        if (!(direct_rounds >> round & 1)) return ring_step(host, rank.ring_arguments(shapes)), true;
        const auto [announcing, copying] = rank.direct_arguments(shapes, round + 1);
        // The host may come to the copy before its GPU has run the first step, or after.
        const bool host_is_ahead = below(2);
        if (!host_is_ahead) ring_step(host, announcing);
        fresh(host.queued) = round + 1;
        if (fresh(rank.monitors[0].abandoned) || fresh(rank.monitors[1].abandoned)) return host.queued = round, false;
        if (host_is_ahead) ring_step(host, announcing);
        sleep(below(4) ? 0 : below(60));
        return ring_step(host, copying), true;
    }

    // This is what a host does before it returns a failure, and so gives the arrays back to the solver.
    void take_arrays_back(unsigned number) {
        abandon(number);
        for (unsigned side = 0; side < 2; ++side) {
            Host &peer = hosts[neighbour(number, side)];
            Monitor &monitor = peer.rank.monitors[1 - side];
            u64 &finished = hosts[number].rank.buffers[side].flags[FINISHED_COPY];
            for (u64 claimed; claimed = fresh(monitor.claimed), fresh(peer.queued) >= claimed && fresh(finished) < claimed;) {}
        }
    }

    void abandon(unsigned number) {
        for (unsigned side = 0; side < 2; ++side) {
            Monitor &monitor = hosts[number].rank.monitors[side];
            hosts[number].released = true;
            fresh(monitor.release) = 1;
            fresh(monitor.doorbell[0]) = 0xffff;
            monitor.doorbell[1] = 0xffff;
            fresh(hosts[neighbour(number, side)].rank.monitors[1 - side].abandoned) = 1;
        }
    }

    // Rank 0 is the one at fault.
    void stream(unsigned number) {
        Host &host = hosts[number];
        Rank &rank = host.rank;
        bool had_failed = false;
        for (unsigned round = 0; round < ROUNDS; ++round) {
            const bool strikes = number == 0 && round == faulty_round;
            if (strikes && fault == FREES) return abandon(number);
            if (strikes && fault == DIES) return die(rank, rounds_before + round + 1);
            sleep(below(4) ? 0 : below(strikes ? 200 : 40));
            for (unsigned side = 0; side <= INNER; ++side) {
                for (unsigned entry = 0; entry < ENTRIES; ++entry) rank.u[side][entry] = value(number, round, side, entry);
            }
            if (front == PLAN) plan_round(host, rounds_before + round + 1);
            if (front == FLAGGED_PLAN) flagged_round(rank);
            if (front == GATHER_SCATTER) gather_scatter_round(rank);
            const bool queued = !is_ring || ring_round(host, round, strikes && fault == DISAGREES);
            const bool failed = !queued || rank.monitors[0].fault || rank.monitors[1].fault;
            if (failed && is_ring) take_arrays_back(number);
            check_values(number, round, failed, had_failed);
            memset(rank.received, 0, sizeof rank.received);
            CHECK(!failed || fault == TIMES_OUT || (fault != NO_FAULT && round >= faulty_round));
            if (!queued) return;
            const bool both_signal = fault == DISAGREES && round == faulty_round && !(direct_rounds >> round & 1);
            if (both_signal && number < 2) check_mismatch(rank.monitors[1 - number]);
            had_failed = failed;
        }
    }

    void check_values(unsigned number, unsigned round, bool failed, bool had_failed) {
        const Rank &rank = hosts[number].rank;
        // A round may fail after it has written a part only in a ring, or where a peer has died inside its kernel.
        const bool may_be_written = !failed || ((is_ring || fault == DIES) && !had_failed);
        for (unsigned side = 0; side < 2; ++side) {
            for (unsigned entry = 0; entry < ENTRIES; ++entry) {
                const u64 before = is_ring ? 0 : value(number, round, side, entry);
                const u64 after = before + value(neighbour(number, side), round, 1 - side, entry);
                const u64 found = (is_ring ? rank.received : rank.u)[side][entry];
                CHECK((failed && found == before) || (may_be_written && found == after));
            }
        }
        if (front != GATHER_SCATTER) return;
        const auto pair = [&](unsigned of, unsigned first) { return value(of, round, INNER, first) + value(of, round, INNER, first + 1); };
        for (unsigned entry = 0; entry < LOCAL_PAIR + 2; ++entry) {
            const bool is_local = entry >= LOCAL_PAIR;
            const u64 before = value(number, round, INNER, entry), found = rank.u[INNER][entry];
            const u64 after = is_local ? pair(number, LOCAL_PAIR) : pair(0, CORNER) + pair(1, CORNER) + pair(2, CORNER);
            CHECK((failed && found == before) || ((may_be_written || (is_local && !rank.can_time_out)) && found == after));
        }
    }

    // Both ranks of a disagreement have seen the other's sequence flag, so both can name the cause.
    static void check_mismatch(const Monitor &monitor) {
        CHECK(monitor.fault && monitor.seen != monitor.expected && (monitor.seen ^ monitor.expected) >> SHAPE_BITS == 0);
    }

    // As in the engine, it knows of a wait only through the monitor, and gives a peer's last message time to be seen.
    void watchdog(unsigned number) {
        Host &host = hosts[number];
        u64 stalled[2] = {};
        for (unsigned looks_left = below(8); !fresh(host.finished); sleep(fault == TIMES_OUT ? below(6) : 300)) {
            for (unsigned side = 0; side < 2; ++side) {
                const Monitor &monitor = host.rank.monitors[side];
                const bool rung = host.rank.waits_on_stream && (monitor.doorbell[0] || monitor.doorbell[1]);
                const u64 waiting = rung ? 0 : monitor.waiting;
                const bool stuck = waiting != 0 && waiting == stalled[side];
                stalled[side] = waiting;
                const bool gives_up = stuck && (monitor.abandoned || (fault == TIMES_OUT && looks_left-- == 0));
                // A round that completes resets the doorbell, so a release is repeated until the end.
                if (monitor.fault || gives_up || host.released) abandon(number);
            }
        }
        abandon(number); // as freeing does
    }

    void run() {
        snprintf(about, sizeof about, " (%s, fault %d in round %u)", FRONT_NAMES[front], fault, faulty_round);
        for (unsigned number = 0; number < RANKS; ++number) {
            Rank &rank = hosts[number].rank;
            rank.waits_on_stream = !is_flagged && below(2);
            rank.can_time_out = fault == TIMES_OUT || below(2);
            for (unsigned side = 0; side < 2; ++side) rank.neighbours[side] = &hosts[neighbour(number, side)].rank;
        }
        for (unsigned number = 0; number < RANKS; ++number) {
            hosts[number].rank.connect(rounds_before);
            scheduler.start({&cpu, 1, 1, 1, [=] { stream(number); }, [=] { hosts[number].finished = 1; }});
            scheduler.start({&cpu, 1, 1, 1, [=] { watchdog(number); }});
        }
        unsigned all_sweeps = 0;
        const bool no_deadlock = scheduler.run([&](unsigned) { return ++all_sweeps < 100000; });
        CHECK(no_deadlock);
        for (const Host &host : hosts) {
            for (const auto &entries : host.rank.received) {
                for (const u64 written_too_late : entries) CHECK(written_too_late == 0);
            }
            if (!is_flagged || fault != NO_FAULT) continue;
            // A mark that stayed would be right again 2^31 rounds later.
            for (const ReceiveBuffer &buffer : host.rank.buffers) {
                for (const auto &half : buffer.halves) {
                    for (const u64 left_behind : half) CHECK(left_behind == 0);
                }
            }
        }
    }
};

} // namespace

int main(int count, char **arguments) {
    const unsigned long seeds = count > 1 ? atol(arguments[1]) : 6000, first = count > 2 ? atol(arguments[2]) : 0;
    for (seed = first; seed < first + seeds; ++seed) Job().run();
    printf("%lu schedules gave no wrong value and no deadlock\n", seeds);
}
