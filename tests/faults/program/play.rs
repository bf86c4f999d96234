//! One rank's way through a scenario: what a solver would call, until something fails.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use fastrand::Rng;
use haloex::mpi::Comm;
use haloex::{Context, Error};

use crate::inject::{Fuse, Point, during, point};
use crate::job::{self, Array, Job};
use crate::problem::Problem;
use crate::scenario::{Fault, Front, Scenario, Step};
use crate::subject::Subject;
use crate::traffic::Traffic;
use crate::verdict::{self, Ending};
use crate::watch;

/// Why a rank goes no further.
enum Stop {
    Failed(Error),
    Leaves,
}

struct Player<'a> {
    job: &'a Job,
    scenario: &'a Scenario,
    problem: &'a Problem,
    /// Whether the fault takes place. If not, the run is a rehearsal, in which all must go well.
    in_earnest: bool,
    fuse: Option<&'a mut Fuse>,
    /// This rank's own choices.
    random: Rng,
    comm: &'a Comm,
    tag: i32,
    context: Option<Context>,
    subject: Option<Subject>,
    /// One for each round, so that a late write shows.
    arrays: Vec<Array>,
}

fn apply_settings(job: &Job, scenario: &Scenario, in_earnest: bool) {
    let far = ["mpi,staged", "shm,ipc,mpi,staged"][usize::from(job.rank != scenario.victim)];
    let (transport, wait) = scenario.way.map_or((far, "auto"), |way| job.ways()[way]);
    job::set("HALOEX_TRANSPORT", transport);
    job::set("HALOEX_GPU_WAIT", wait);
    // A short message of a plan then carries its flags inside, as it does between two GPUs.
    job::set("HALOEX_GPU_FENCE", ["auto", "system"][scenario.seed as usize % 2]);
    job::set("HALOEX_CHECK", u8::from(scenario.checks));
    job::set("HALOEX_CUDA_AWARE", u8::from(job.gpu.is_some() && job.mpi_reads_device_memory()));
    job::set("HALOEX_TIMEOUT", scenario.timeout(in_earnest).unwrap_or_default().as_secs_f64());
}

/// Runs the scenario, and judges it. The victim's `fuse` burns during the scenario's step. Collective.
pub fn play(
    job: &Job,
    scenario: &Scenario,
    problem: &mut Problem,
    fuse: Option<&mut Fuse>,
    in_earnest: bool,
) -> Ending {
    static RUNS: AtomicUsize = AtomicUsize::new(0);
    problem.salt = RUNS.fetch_add(1, Relaxed) % 30_000;
    apply_settings(job, scenario, in_earnest);
    let comm = job.world.duplicate().unwrap();
    let traffic =
        Traffic::start(job, if scenario.front == Front::Ring { None } else { Some(&comm) }, problem.salt);
    let mut player = Player {
        job,
        scenario,
        problem,
        in_earnest,
        fuse: fuse.filter(|_| job.rank == scenario.victim),
        random: Rng::with_seed(scenario.seed << 8 ^ !(job.rank as u64)),
        comm: &comm,
        tag: 1 + problem.salt as i32,
        context: None,
        subject: None,
        arrays: (0..scenario.rounds).map(|round| Array::new(job, problem.before(job.rank, round))).collect(),
    };
    job.world.barrier().unwrap();
    let mut ending = player.run();
    watch::now_in("the wait for the other ranks");
    job.world.barrier().unwrap();
    player.subject = None;
    verdict::check_arrays(job, scenario, problem, &mut player.arrays, &mut ending);
    verdict::check_statuses(job, scenario, in_earnest, &mut ending);
    if in_earnest && !scenario.needs_timeout() && !job.gather(player.context.is_some().into()).contains(&0) {
        watch::now_in("a new plan on the same context");
        ending.complaints.extend(player.aftermath().err());
    }
    player.context = None;
    watch::now_in("the solver's own traffic");
    ending.complaints.extend(traffic.finish(job).err());
    let arrays = player.arrays;
    // A context that timed out before it had a communicator of its own has left a collective call on this one.
    if job.gather((ending.stopped_in == Some(Step::Context)).into()).contains(&1) {
        std::mem::forget(comm);
    } else {
        drop(comm);
    }
    if in_earnest {
        ending.complaints.extend(crate::traffic::new_communicators_are_empty(job).err());
    }
    // MPI may still use the arrays of a ring that failed.
    if scenario.front == Front::Ring && ending.error.is_some() {
        std::mem::forget(arrays);
    }
    ending
}

impl Player<'_> {
    fn run(&mut self) -> Ending {
        let mut ending = Ending::default();
        for step in self.scenario.steps().into_iter().filter(|step| *step != Step::Free) {
            watch::now_in(step);
            let Err(stop) = self.take(step) else { continue };
            ending.stopped_in = Some(step);
            if let Stop::Failed(error) = stop {
                ending.error = Some(error);
                if let Step::Round(round) = step {
                    ending.array_at_failure = self.arrays[round].read(self.job).to_vec();
                    self.arrays[round].reuse();
                } else if let (Step::Tune, Some(subject), false) =
                    (step, &mut self.subject, self.scenario.needs_timeout())
                {
                    let outcome = Self::check_round(self.job, self.problem, self.scenario.rounds, subject);
                    ending
                        .complaints
                        .extend(outcome.err().map(|why| format!("after tuning had failed, {why}")));
                }
            }
            break;
        }
        // A rank that has failed has told its peers, so it need not free its side soon.
        let lingers = self.is_victim_of(Fault::FallsSilent) || (ending.error.is_some() && self.random.bool());
        if !lingers {
            watch::now_in(Step::Free);
            let context =
                self.context.take_if(|_| self.scenario.needs_timeout() || self.random.u32(..8) == 0);
            let subject = self.subject.take();
            during(self.fuse_in(Step::Free), || drop((context, subject)));
        }
        ending
    }

    fn is_victim_of(&self, fault: Fault) -> bool {
        self.in_earnest && self.job.rank == self.scenario.victim && self.scenario.fault == fault
    }

    fn fuse_in(&mut self, step: Step) -> Option<&mut Fuse> {
        self.fuse.as_deref_mut().filter(|_| step == self.scenario.step)
    }

    fn take(&mut self, step: Step) -> Result<(), Stop> {
        let (job, problem, comm, tag) = (self.job, self.problem, self.comm, self.tag);
        let leaves = step == self.scenario.step
            && [Fault::Frees, Fault::FallsSilent].iter().any(|fault| self.is_victim_of(*fault));
        let leaves_in_flight =
            leaves && self.scenario.split && matches!(step, Step::Round(_)) && self.random.bool();
        if leaves && !leaves_in_flight {
            return Err(Stop::Leaves);
        }
        let fuse = self.fuse.as_deref_mut().filter(|_| step == self.scenario.step);
        let outcome = match (step, &mut self.subject) {
            (Step::Context, _) => during(fuse, || Context::new(comm)).map(|made| self.context = Some(made)),
            (Step::Create, subject) => {
                let input = problem.input.clone();
                during(fuse, || Subject::new(job, problem, input, self.context.as_ref(), tag))
                    .map(|made| *subject = Some(made))
            }
            (Step::Tune, Some(subject)) => during(fuse, || subject.tune()),
            (Step::Round(round), Some(subject)) if leaves_in_flight => {
                subject.begin(job, problem, &mut self.arrays[round]).map_err(Stop::Failed)?;
                return Err(Stop::Leaves);
            }
            (Step::Round(round), Some(subject)) => {
                let (array, polls) = (&mut self.arrays[round], self.random.u32(..4) == 0);
                // Where no round can fail, the host may run ahead of the GPU, and free the plan behind its rounds.
                let waits = (self.in_earnest && self.scenario.fault != Fault::IsLate) || self.random.bool();
                during(fuse, || {
                    if self.scenario.split {
                        subject.begin(job, problem, array)?;
                        point(Point::Other);
                        while polls && !subject.progress()? {
                            std::thread::yield_now();
                        }
                        subject.end(job, problem, array)?;
                    } else {
                        subject.exchange(job, problem, array)?;
                    }
                    point(Point::Other);
                    if waits { subject.wait() } else { Ok(()) }
                })
            }
            _ => unreachable!("the steps come in order"),
        };
        outcome.map_err(Stop::Failed)
    }

    /// Other plans go on working after one has failed, and meet none of its messages.
    fn aftermath(&mut self) -> Result<(), String> {
        let (job, problem) = (self.job, self.problem);
        let made = Subject::new(job, problem, problem.input.clone(), self.context.as_ref(), self.tag);
        let outcome = made.map_err(|error| error.to_string());
        outcome
            .and_then(|mut subject| Self::check_round(job, problem, self.scenario.rounds + 1, &mut subject))
            .map_err(|why| format!("in a later plan, {why}"))
    }

    /// Makes a round without a fault, on a new array with the values of this `round`.
    fn check_round(job: &Job, problem: &Problem, round: usize, subject: &mut Subject) -> Result<(), String> {
        let mut array = Array::new(job, problem.before(job.rank, round));
        let outcome = subject.exchange(job, problem, &mut array).and_then(|()| subject.wait());
        outcome.map_err(|error| error.to_string())?;
        verdict::compare("the array", array.read(job), &[&problem.after(job.rank, round)])
    }
}
