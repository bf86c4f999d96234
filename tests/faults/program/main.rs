//! Seeded faults: one rank is late, frees its side, lacks memory, times out or is killed, at a random point.
//!
//! A scenario whose fault strikes inside a call runs twice. The rehearsal has no fault, and counts the points at
//! which one could strike.

mod inject;
mod job;
mod play;
mod problem;
mod scenario;
mod subject;
mod traffic;
mod verdict;
mod watch;

use std::collections::BTreeMap;
use std::time::Instant;

use clap::Parser;
use inject::Fuse;
use job::Job;
use problem::Problem;
use scenario::{FRONTS, Fault, Front, Scenario, Step};

#[derive(Parser)]
struct Options {
    /// Where the arrays live.
    #[arg(value_parser = ["host", "device"])]
    memory: String,
    /// The first seed. One whose fault finds no point to strike at is passed over.
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How many scenarios to run.
    #[arg(long, default_value_t = 100)]
    scenarios: usize,
    /// Starts no further scenario after this time.
    #[arg(long, default_value_t = u64::MAX)]
    seconds: u64,
    /// Also refuses each allocation of set-up in turn, for every front and transport.
    #[arg(long)]
    each_allocation: bool,
    /// Takes `tune` for a part of set-up, which is slow.
    #[arg(long, requires = "each_allocation")]
    with_tuning: bool,
    /// Also lets a rank time out at each send and receive of two rounds in turn.
    #[arg(long)]
    each_timeout: bool,
    /// The entries in a message of those two. More of them make more allocations long enough to be refused.
    #[arg(long, default_value_t = 5000)]
    entries: usize,
    /// Passes over the scenarios of other fronts.
    #[arg(long)]
    front: Option<Front>,
    /// Runs over `nvshmem` alone, which needs its plug-in and real GPUs.
    #[arg(long)]
    nvshmem: bool,
    /// Ends with a scenario in which a rank is killed.
    #[arg(long)]
    kill: bool,
    /// Prints each scenario, and the errors that it gave.
    #[arg(long)]
    verbose: bool,
}

struct Campaign {
    job: Job,
    verbose: bool,
    /// By fault: the scenarios that ran, and those in which some rank got an error.
    counts: BTreeMap<Fault, [usize; 2]>,
    broken: usize,
}

impl Campaign {
    /// Returns whether some rank got an error.
    fn play(
        &mut self,
        scenario: &Scenario,
        problem: &mut Problem,
        fuse: Option<&mut Fuse>,
        in_earnest: bool,
    ) -> bool {
        let at = fuse.as_ref().map_or(0, |fuse| fuse.at);
        let title = if in_earnest {
            format!("{scenario:?} at point {at}")
        } else {
            format!("the rehearsal of {scenario:?}")
        };
        if self.verbose && self.job.rank == 0 {
            println!("{title}");
        }
        watch::now_playing(title);
        let ending = play::play(&self.job, scenario, problem, fuse, in_earnest);
        watch::now_in("the verdict");
        if let Some(error) = ending.error.as_ref().filter(|_| self.verbose) {
            println!("  {:?} in {:?}: {error}", error.status(), ending.stopped_in.unwrap());
        }
        ending.complaints.iter().for_each(watch::complain);
        let outcomes =
            self.job.gather(i64::from(ending.error.is_some()) + 2 * ending.complaints.len() as i64);
        self.broken += usize::from(outcomes.iter().any(|outcome| *outcome > 1));
        outcomes.iter().any(|outcome| outcome % 2 == 1)
    }

    /// Returns the number of points that the victim passes in the scenario's step.
    fn rehearse(&mut self, scenario: &Scenario, problem: &mut Problem) -> u64 {
        let mut fuse = scenario.fuse(&self.job, u64::MAX);
        self.play(scenario, problem, fuse.as_mut(), false);
        self.job.gather(fuse.map_or(1, |fuse| fuse.passed as i64))[scenario.victim] as u64
    }

    /// Returns whether the victim came as far as the point.
    fn strike(&mut self, scenario: &Scenario, problem: &mut Problem, at: u64) -> bool {
        let mut fuse = scenario.fuse(&self.job, at);
        let failed = self.play(scenario, problem, fuse.as_mut(), true);
        let struck = self.job.gather(fuse.is_none_or(|fuse| fuse.has_blown()).into())[scenario.victim] == 1;
        let counts = self.counts.entry(scenario.fault).or_default();
        *counts = [counts[0] + usize::from(struck), counts[1] + usize::from(struck && failed)];
        struck
    }

    fn run_seed(&mut self, seed: u64, kills: bool) -> bool {
        let scenario = Scenario::random(&self.job, seed, kills);
        let mut problem = Problem::new(&self.job, &scenario);
        let points =
            if scenario.fuse(&self.job, 0).is_some() { self.rehearse(&scenario, &mut problem) } else { 1 };
        if kills && self.job.rank == 0 {
            println!("killing in {scenario:?}");
        }
        points > 0 && self.strike(&scenario, &mut problem, fastrand::Rng::with_seed(seed + 1).u64(..points))
    }

    fn strike_each_point(&mut self, scenario: &Scenario) {
        let mut problem = Problem::new(&self.job, scenario);
        _ = (0..).find(|at| !self.strike(scenario, &mut problem, *at));
    }

    fn refuse_each_allocation(&mut self, plain: &Scenario, tunes: bool) {
        let faults = [Fault::LacksHostMemory, Fault::LacksDeviceMemory];
        let plain = Scenario { tunes: tunes && plain.front.can_tune(), rounds: 1, ..*plain };
        for step in plain.steps().into_iter().filter(|step| *step != Step::Free) {
            for &fault in &faults[..1 + usize::from(self.job.simulated)] {
                self.strike_each_point(&Scenario { step, fault, ..plain });
            }
        }
    }

    /// A ring meets its neighbours in its first round.
    fn time_out_at_each_message(&mut self, plain: &Scenario) {
        for step in [Step::Round(0), Step::Round(1)] {
            self.strike_each_point(&Scenario { fault: Fault::TimesOut, at_messages: true, step, ..*plain });
        }
    }

    /// Memory that a peer still mapped is given back at a later set-up, so each way makes one first.
    fn segments_at_rest(&mut self) -> usize {
        for way in (0..self.job.ways().len()).rev() {
            let scenario = Scenario::plain(&self.job, Front::Grid, way, 10);
            self.rehearse(&scenario, &mut Problem::new(&self.job, &scenario));
        }
        verdict::segments()
    }
}

fn main() {
    let options = Options::parse();
    let is_wanted = |front: &Front| {
        let may_use_nvshmem = !matches!(front, Front::Ring | Front::Allreduce);
        options.front.is_none_or(|wanted| wanted == *front) && (may_use_nvshmem || !options.nvshmem)
    };
    assert!(
        FRONTS.iter().any(is_wanted),
        "that --front never uses nvshmem; leave out one of the two options"
    );
    let job = Job::start(options.memory == "device", options.nvshmem).unwrap_or_else(|why| {
        println!("skipped: {why}");
        std::process::exit(77)
    });
    if job.over_nvshmem && (job.simulated || !job.gpu.is_some_and(|gpu| gpu.mps)) {
        println!("skipped: NVSHMEM needs a real GPU, which these ranks share under MPS");
        job.world.barrier().unwrap();
        haloex::mpi::finalize().unwrap();
        std::process::exit(77)
    }
    watch::start();
    let mut campaign = Campaign { job, verbose: options.verbose, counts: BTreeMap::new(), broken: 0 };
    let (started, segments_before) = (Instant::now(), campaign.segments_at_rest());
    for way in 0..campaign.job.ways().len() {
        for front in FRONTS.into_iter().filter(is_wanted) {
            let plain = Scenario::plain(&campaign.job, front, way, options.entries);
            if options.each_allocation {
                campaign.refuse_each_allocation(&plain, options.with_tuning);
            }
            if options.each_timeout {
                campaign.time_out_at_each_message(&plain);
            }
        }
    }
    let (mut seed, mut done) = (options.seed, 0);
    while done < options.scenarios
        && campaign.broken == 0
        && (campaign.job.gather(started.elapsed().as_secs() as i64)[0] as u64) < options.seconds
    {
        seed = (seed..).find(|seed| is_wanted(&Scenario::random(&campaign.job, *seed, false).front)).unwrap();
        done += usize::from(campaign.run_seed(seed, false));
        seed += 1;
    }
    // One plan's segments may be waiting for their peers, now as before.
    let (segments, slack) =
        (campaign.segments_at_rest(), if campaign.job.gpu.is_some() { 2 * campaign.job.size } else { 0 });
    assert!(
        segments <= segments_before + slack,
        "{segments} shared-memory segments are left, from {segments_before}"
    );
    if campaign.job.rank == 0 {
        let total: usize = campaign.counts.values().map(|counts| counts[0]).sum();
        let kinds: Vec<String> = campaign
            .counts
            .iter()
            .map(|(fault, [ran, failed])| format!("{fault:?} {ran} ({failed})"))
            .collect();
        println!("scenarios by fault (those that gave an error): {}", kinds.join(", "));
        println!(
            "{total} scenarios in {:.1?}, of which {} broke a guarantee",
            started.elapsed(),
            campaign.broken
        );
    }
    while options.kill && campaign.broken == 0 {
        assert!(!campaign.run_seed(seed, true), "the victim has outlived its death");
        seed += 1;
    }
    let broken = campaign.broken;
    drop(campaign);
    haloex::mpi::finalize().unwrap();
    std::process::exit((broken > 0).into())
}
