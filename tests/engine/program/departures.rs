//! Ranks free their sides at their own times, and nobody waits for them or gets their old messages.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use haloex::mpi;
use haloex::rank::{Rank, RankOptions};
use haloex::{Status, Transport};

use crate::front::{Front, KINDS, Kind, PLANNED};
use crate::job::{self, Job, assert_fails};
use crate::lane::RingLane;
use crate::solver::{self, Receive};
use crate::{Case, Outcome, cases, profiling};

pub const CASES: &[Case] = cases![
    a_peer_that_frees_its_idle_side_fails_the_wait,
    no_message_outlives_its_plan,
    a_new_ring_may_take_the_tag_of_a_failed_one,
    a_failure_on_the_gpu_is_printed_if_no_call_returns_it,
    freeing_never_waits_for_another_rank,
];

/// Nothing can follow this.
pub const FINALIZE: &[Case] = cases![calls_after_mpi_finalize_give_a_status];

/// MPI sends a short message at once, and a long one only when the peer takes it.
pub const COUNTS: [usize; 2] = [6, 10_000];

fn a_peer_that_frees_its_idle_side_fails_the_wait(job: &Job) -> Outcome {
    job.needs_all_pairs()?;
    job.each_way(|_| {
        for kind in KINDS {
            for (count, attempt) in COUNTS.into_iter().zip([Front::attempt_polling, Front::attempt]) {
                let mut front = Front::new(job, kind, count);
                if job.rank != 1 {
                    // A third rank may hear of the failure from another that has met it first.
                    let peer = if job.size == 2 { "rank 1 has" } else { "has" };
                    assert_fails(
                        attempt(&mut front),
                        Status::PeerFailed,
                        &[peer, "failed or freed its side"],
                    );
                    front.assert_unchanged();
                    assert_fails(front.attempt(), Status::PeerFailed, &["an earlier failure"]);
                }
            }
        }
        job::take_log();
    })
}

/// Rank 0 sends a message that nobody asks for, before or after the others have freed their sides.
fn leave_a_message(job: &Job, mut front: Front, others_free_first: bool) {
    if job.rank != 0 && others_free_first {
        drop(front);
        return job.barrier();
    } else if others_free_first {
        job.barrier();
    }
    if job.rank == 0 {
        front.load();
        if let Err(error) = front.begin() {
            assert_eq!(error.status(), Status::PeerFailed, "{error}");
        }
    }
    if !others_free_first {
        job.barrier();
    }
}

/// MPI gives new communicators the identities of freed ones, and with them any message that was left there.
fn assert_new_communicators_are_empty(job: &Job) {
    let comms: Vec<_> = (0..4).map(|_| job.world.duplicate().unwrap()).collect();
    for comm in &comms {
        let receive = Receive::wildcard(comm);
        solver::send(comm, b"the solver's own", job.neighbours().1, 0);
        assert!(receive.finish().starts_with(b"the solver's own"), "the solver got a message of haloex's");
    }
}

/// Later plans of a context take over the tags of the freed ones. `--cycles 4100` makes more than a context can hold.
fn no_message_outlives_its_plan(job: &Job) -> Outcome {
    job.needs_all_pairs()?;
    job.each_way(|transport| {
        if ![Transport::Mpi, Transport::Staged].contains(&transport) {
            return;
        }
        let context = job.context();
        for (kind, count, others_free_first) in PLANNED.into_iter().flat_map(|kind| {
            [(kind, COUNTS[0], false), (kind, COUNTS[0], true), (kind, COUNTS[1], kind == Kind::Plan)]
        }) {
            leave_a_message(job, Front::try_new(job, &context, kind, count).unwrap(), others_free_first);
            leave_a_message(job, Front::new(job, kind, count), others_free_first);
            assert_new_communicators_are_empty(job);
            // A communicator of haloex's is freed by a later set-up.
            drop(job.context());
            assert_new_communicators_are_empty(job);
        }
        for _ in 0..4 * job.options.cycles {
            Front::try_new(job, &context, Kind::Plan, COUNTS[0]).unwrap().run(2);
        }
        job::take_log();
    })
}

/// The neighbour has sent its values by the time that it finds this rank gone.
fn a_new_ring_may_take_the_tag_of_a_failed_one(job: &Job) -> Outcome {
    job.needs_pair()?;
    job.each_way(|_| {
        for count in COUNTS {
            let mut ring = RingLane::periodic(job, count);
            ring.run(2);
            if job.rank == 0 {
                assert_fails(ring.attempt(), Status::PeerFailed, &["rank 1"]);
            }
        }
        RingLane::periodic(job, COUNTS[0]).run(2);
        job::take_log();
    })
}

fn a_failure_on_the_gpu_is_printed_if_no_call_returns_it(job: &Job) -> Outcome {
    job.needs_gpu().and(job.needs_pair())?;
    for kind in KINDS {
        let mut front = Front::new(job, kind, 6);
        if job.rank == 0 {
            front.load();
            front.queue().unwrap();
        }
        job.barrier();
        drop(front);
        let printed = job::take_warnings();
        assert_eq!(printed.len(), usize::from(job.rank == 0), "{printed:?}");
        printed.iter().for_each(|line| job::assert_mentions(line, &["on the GPU failed", "rank 1"]));
    }
    Ok(())
}

/// Some MPIs' `MPI_Comm_free` waits for all ranks, and here it is made to. The ranks free one after the other.
fn freeing_never_waits_for_another_rank(job: &Job) -> Outcome {
    static FREED: AtomicUsize = AtomicUsize::new(0);
    job.needs_all_pairs()?;
    *profiling::BEFORE_FREE.lock().unwrap() = Some(|comm| {
        FREED.fetch_add(1, Relaxed);
        // SAFETY: the communicator is about to be freed, so it is live.
        unsafe { mpi_sys::MPI_Barrier(comm) };
    });
    let outcome = job.each_way(|_| {
        let made = (KINDS.map(|kind| Front::new(job, kind, 6)), Rank::new(&RankOptions::default()).unwrap());
        let before = FREED.load(Relaxed);
        (0..=job.rank).for_each(|_| job.barrier());
        drop(made);
        (job.rank..job.size).for_each(|_| job.barrier());
        assert_eq!(FREED.load(Relaxed), before);
        (0..3).for_each(|_| drop(job.context()));
        assert!(FREED.load(Relaxed) >= before + 6, "a later set-up frees the communicators");
    });
    *profiling::BEFORE_FREE.lock().unwrap() = None;
    outcome
}

/// A round that needs no MPI may still complete, and is then right.
fn calls_after_mpi_finalize_give_a_status(job: &Job) -> Outcome {
    job.needs_all_pairs()?;
    let (mut in_flight, mut idle) = (Vec::new(), Vec::new());
    job.each_way(|transport| {
        if matches!(transport, Transport::Mpi | Transport::Staged) {
            idle.extend(KINDS.map(|kind| Front::new(job, kind, 6)));
        }
        for kind in PLANNED {
            in_flight.extend([true, false].map(|polls| (Front::new(job, kind, 6), polls)));
        }
    })?;
    for (front, _) in &mut in_flight {
        front.load();
        front.begin().unwrap();
    }
    let (context, handler) = (job.context(), Rank::new(&RankOptions::default()).unwrap());
    job.barrier();
    mpi::finalize().unwrap();
    for (front, polls) in &mut in_flight {
        let polled = if *polls { front.poll() } else { Ok(()) };
        match polled.and_then(|()| front.end()).and_then(|()| front.wait()) {
            Ok(()) => front.assert_right(),
            failed => {
                assert_fails(failed, Status::Mpi, &["finalized"]);
                front.assert_unchanged();
            }
        }
    }
    for front in &mut idle {
        if front.kind != Kind::Ring {
            assert_fails(front.tune(), Status::Mpi, &["finalized"]);
        }
        assert_fails(front.attempt(), Status::Mpi, &["finalized"]);
    }
    for kind in PLANNED {
        assert_fails(Front::try_new(job, &context, kind, 6), Status::Mpi, &["finalized"]);
    }
    assert_fails(handler.barrier(), Status::Mpi, &["finalized"]);
    Ok(())
}
