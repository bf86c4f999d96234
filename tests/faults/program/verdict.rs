//! What docs/guarantees.md promises, held against what happened.

use haloex::{Error, Status};

use crate::job::{Array, Job, REUSED};
use crate::problem::Problem;
use crate::scenario::{Fault, Front, Scenario, Step};

/// How one rank came out of a scenario.
#[derive(Default)]
pub struct Ending {
    /// The step in which the rank failed or left.
    pub stopped_in: Option<Step>,
    pub error: Option<Error>,
    pub array_at_failure: Vec<f64>,
    pub complaints: Vec<String>,
}

/// Fails unless each entry of `found` is that of one of the `allowed` arrays.
pub fn compare(what: &str, found: &[f64], allowed: &[&[f64]]) -> Result<(), String> {
    let is_wrong = |entry: &usize| allowed.iter().all(|values| values[*entry] != found[*entry]);
    let Some(entry) = (!allowed.contains(&found)).then(|| (0..found.len()).find(is_wrong)).flatten() else {
        return Ok(());
    };
    let allowed: Vec<f64> = allowed.iter().map(|values| values[entry]).collect();
    Err(format!("wrong value: entry {entry} of {what} is {}, and not one of {allowed:?}", found[entry]))
}

pub fn check_arrays(
    job: &Job,
    scenario: &Scenario,
    problem: &Problem,
    arrays: &mut [Array],
    ending: &mut Ending,
) {
    let rounds_done = match ending.stopped_in {
        None => scenario.rounds,
        Some(Step::Round(round)) => round,
        Some(_) => 0,
    };
    for (round, array) in arrays.iter_mut().enumerate() {
        let (found, what) = (array.read(job), &format!("round {round}'s array"));
        let (before, after) = (|| problem.before(job.rank, round), || problem.after(job.rank, round));
        let outcome = match &ending.error {
            _ if round < rounds_done => compare(what, found, &[&after()]),
            Some(_) if ending.stopped_in == Some(Step::Round(round)) => {
                let left = &ending.array_at_failure;
                let written = if scenario.may_fail_in_part() {
                    let (before, after) = (before(), after());
                    (0..left.len()).map(|k| if before[k] == after[k] { before[k] } else { left[k] }).collect()
                } else if scenario.front == Front::Gather && scenario.timeout(true).is_none() {
                    // Without a timeout, the ids that no other rank has are folded while the messages travel.
                    problem.local_groups_folded(job.rank, round)
                } else {
                    before()
                };
                let too_late = &format!("{what}, written after the failure,");
                compare(what, left, &[&before(), &written]).and(compare(
                    too_late,
                    found,
                    &[&vec![REUSED; found.len()]],
                ))
            }
            _ => compare(what, found, &[&before()]),
        };
        ending.complaints.extend(outcome.err());
    }
}

fn allowed_statuses(scenario: &Scenario, step: Step, is_victim: bool) -> &'static [Status] {
    use Status::*;
    let is_collective = !matches!(step, Step::Round(_));
    match scenario.fault {
        Fault::LacksHostMemory | Fault::LacksDeviceMemory if scenario.needs_timeout() && is_victim => {
            &[OutOfMemory, Timeout, PeerFailed]
        }
        _ if scenario.needs_timeout() => &[Timeout, PeerFailed],
        // What the victim had finished before its fault still completes.
        _ if step < scenario.step => &[],
        Fault::Frees if !is_victim => &[PeerFailed],
        // Where the one transport that is allowed finds no memory, it does not reach the peer.
        Fault::LacksHostMemory | Fault::LacksDeviceMemory => match (is_victim || is_collective, scenario.way)
        {
            (true, Some(_)) => &[OutOfMemory, Unreachable],
            (true, None) => &[OutOfMemory],
            (false, _) => &[OutOfMemory, Unreachable, PeerFailed],
        },
        _ => &[],
    }
}

/// Collective.
pub fn check_statuses(job: &Job, scenario: &Scenario, in_earnest: bool, ending: &mut Ending) {
    let failure = ending.stopped_in.zip(ending.error.as_ref());
    if let Some((step, error)) = failure {
        let allowed =
            if in_earnest { allowed_statuses(scenario, step, job.rank == scenario.victim) } else { &[] };
        if !allowed.contains(&error.status()) {
            ending
                .complaints
                .push(format!("{step:?} gave {:?}, and not one of {allowed:?}: {error}", error.status()));
        }
    }
    // Making a ring is no collective call, and a timeout strikes each rank by itself.
    let in_set_up =
        failure.filter(|(step, _)| !matches!(step, Step::Round(_)) && scenario.front != Front::Ring);
    let statuses = job.gather(in_set_up.map_or(0, |(_, error)| error.status() as i64));
    if !scenario.needs_timeout() && job.rank == 0 && statuses.iter().any(|status| *status != statuses[0]) {
        ending
            .complaints
            .push(format!("set-up must end alike on all ranks, but their statuses are {statuses:?}"));
    }
}

/// The shared-memory segments that this process maps or has open.
pub fn segments() -> usize {
    let files =
        std::fs::read_dir("/proc/self/fd").unwrap().filter_map(|file| file.unwrap().path().read_link().ok());
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    let is_segment = |name: &str| {
        ["/dev/shm/haloex", "/dev/shm/#", "memfd:haloex"].iter().any(|start| name.contains(start))
    };
    maps.lines().filter(|line| is_segment(line)).count()
        + files.filter(|file| is_segment(&file.to_string_lossy())).count()
}
