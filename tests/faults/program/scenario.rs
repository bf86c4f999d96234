//! What a seed stands for. Every rank derives the same scenario from it.

use std::time::Duration;

use fastrand::Rng;

use crate::inject::{Blow, Fuse, Point};
use crate::job::Job;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Front {
    Plan,
    Ring,
    Gather,
    Grid,
    Allreduce,
}

pub const FRONTS: [Front; 5] = [Front::Plan, Front::Ring, Front::Gather, Front::Grid, Front::Allreduce];

impl Front {
    pub fn can_tune(self) -> bool {
        !matches!(self, Self::Ring | Self::Allreduce)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Step {
    Context,
    Create,
    Tune,
    Round(usize),
    Free,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    /// The victim sleeps, but not for as long as the timeout.
    IsLate,
    /// The victim sleeps past the timeout, and then goes on.
    TimesOut,
    /// The victim frees its side, before a step or between `begin` and `end`.
    Frees,
    /// The victim makes no further call, and frees nothing until the others have given up.
    FallsSilent,
    LacksHostMemory,
    LacksDeviceMemory,
    IsKilled,
}

#[derive(Clone, Copy, Debug)]
pub struct Scenario {
    pub seed: u64,
    pub front: Front,
    /// One of [`Job::ways`], or none if the victim alone refuses the transport that needs shared memory.
    pub way: Option<usize>,
    pub over_nvshmem: bool,
    /// The most entries in one message.
    pub entries: usize,
    pub components: usize,
    /// Whether `HALOEX_TIMEOUT` is set, even if the scenario must not reach it.
    pub sets_timeout: bool,
    /// Whether `HALOEX_CHECK` is set.
    pub checks: bool,
    pub tunes: bool,
    pub rounds: usize,
    /// Whether a round is `begin` and `end`, and not one call.
    pub split: bool,
    pub fault: Fault,
    /// Whether a victim that sleeps or dies does so only where it starts a send or a receive.
    pub at_messages: bool,
    pub victim: usize,
    pub step: Step,
}

const SHORT_TIMEOUT: Duration = Duration::from_millis(40);

/// No wait takes this long, unless it would never end.
pub const LONG_TIMEOUT: Duration = Duration::from_secs(20);

/// So many entries in a row travel straight from one array to another. A plan on a GPU needs four times as many.
const COPIED_ONCE: usize = 1 << 19;

/// An all-reduce of more values is made in pieces.
const REDUCED_AT_ONCE: usize = 4096;

impl Scenario {
    pub fn random(job: &Job, seed: u64, kills: bool) -> Self {
        use Fault::*;
        let mut random = Rng::with_seed(seed);
        let front = FRONTS[random.usize(..FRONTS.len())];
        let mut faults = vec![IsLate, IsLate, TimesOut, TimesOut, Frees, Frees, Frees, FallsSilent];
        faults.extend([LacksHostMemory; 2]);
        faults.extend(if job.simulated { &[LacksDeviceMemory; 2][..] } else { &[] });
        let fault = if kills { IsKilled } else { faults[random.usize(..faults.len())] };
        let mut scenario = Self {
            seed,
            front,
            way: Some(random.usize(..=job.ways().len()))
                .filter(|way| *way < job.ways().len())
                .or(job.over_nvshmem.then_some(0)),
            over_nvshmem: job.over_nvshmem,
            entries: match random.u32(..240) {
                0..4 if front == Front::Ring => COPIED_ONCE,
                0..2 if front == Front::Grid && job.gpu.is_none() => COPIED_ONCE,
                0 if front == Front::Grid => 4 * COPIED_ONCE,
                4..20 => 12_000,
                20..44 => 4000,
                44..90 => 600,
                _ => random.usize(1..20),
            },
            components: random.usize(1..=3),
            sets_timeout: random.u32(..3) > 0,
            checks: front.can_tune() && random.u32(..10) == 0,
            tunes: front.can_tune() && random.u32(..6) == 0,
            rounds: random.usize(1..=4),
            split: front != Front::Ring && random.bool(),
            fault,
            at_messages: random.u32(..4) == 0,
            victim: random.usize(..job.size),
            step: Step::Free,
        };
        if scenario.entries >= COPIED_ONCE {
            scenario = Self { components: 1, tunes: false, rounds: 2, split: false, ..scenario };
        }
        let steps = scenario.steps();
        scenario.step = steps[random.usize(..steps.len())];
        if scenario.tunes && random.bool() {
            scenario.step = Step::Tune;
        }
        scenario
    }

    /// Two whole rounds of two components, whose fault is yet to be chosen.
    pub fn plain(job: &Job, front: Front, way: usize, entries: usize) -> Self {
        let random = Self::random(job, way as u64, false);
        Self {
            front,
            way: Some(way),
            entries,
            components: 2,
            checks: false,
            tunes: false,
            rounds: 2,
            split: false,
            ..random
        }
    }

    pub fn steps(&self) -> Vec<Step> {
        let context = (self.front != Front::Ring).then_some(Step::Context);
        let set_up = context.into_iter().chain([Step::Create]).chain(self.tunes.then_some(Step::Tune));
        set_up.chain((0..self.rounds).map(Step::Round)).chain([Step::Free]).collect()
    }

    /// Whether only a timeout can end the others' waits. In all other scenarios the timeout is long, and must
    /// not be reached.
    pub fn needs_timeout(&self) -> bool {
        match (self.fault, self.step) {
            (Fault::TimesOut | Fault::FallsSilent, _) => true,
            // A peer over `nvshmem` is not told that a rank has left.
            (Fault::Frees | Fault::LacksHostMemory, Step::Round(_)) if self.over_nvshmem => true,
            // A ring meets its neighbours in its first round, and until then has nobody to tell.
            (Fault::Frees, Step::Round(round)) => round == 0 && self.front == Front::Ring,
            (Fault::LacksHostMemory | Fault::LacksDeviceMemory, Step::Create) => self.front == Front::Ring,
            (Fault::Frees, step) => step != Step::Free,
            _ => false,
        }
    }

    /// Whether a round that fails may have left any values in the entries that receive.
    pub fn may_fail_in_part(&self) -> bool {
        match self.front {
            Front::Ring => true,
            Front::Allreduce => self.entries * self.components > REDUCED_AT_ONCE,
            _ => self.entries >= COPIED_ONCE,
        }
    }

    pub fn timeout(&self, in_earnest: bool) -> Option<Duration> {
        if in_earnest && self.needs_timeout() {
            Some(SHORT_TIMEOUT)
        } else {
            self.sets_timeout.then_some(LONG_TIMEOUT)
        }
    }

    /// What falls on the victim at point number `at` inside a call, if anything does.
    pub fn fuse(&self, job: &Job, at: u64) -> Option<Fuse> {
        let blow = self.blow(job)?;
        let only = if blow == Blow::RefuseHostMemory {
            Some(Point::Memory)
        } else {
            self.at_messages.then_some(Point::Message)
        };
        Some(Fuse { blow, only, at, passed: 0 })
    }

    fn blow(&self, job: &Job) -> Option<Blow> {
        // The longest sleeps outlast the watchdog's checks of a GPU. Others end just as the timeout does.
        let (share, most) = (Rng::with_seed(!self.seed).f64(), if job.gpu.is_some() { 5.0 } else { 1.5 });
        match self.fault {
            Fault::IsLate => Some(Blow::Sleep(Duration::from_millis(60).mul_f64(share.powi(4)))),
            Fault::TimesOut => Some(Blow::Sleep(SHORT_TIMEOUT.mul_f64(1.0 + most * share))),
            Fault::Frees | Fault::FallsSilent => None,
            Fault::LacksHostMemory => Some(Blow::RefuseHostMemory),
            Fault::LacksDeviceMemory => Some(Blow::RefuseDeviceMemory),
            Fault::IsKilled => Some(Blow::Kill),
        }
    }
}
