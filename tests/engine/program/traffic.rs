//! haloex beside the solver's own MPI messages.

use std::mem::ManuallyDrop;

use haloex::mpi::Comm;
use haloex::{Element, Ring, Status, Transport};

use crate::departures::COUNTS;
use crate::front::{Front, KINDS, Kind, PLANNED};
use crate::job::{self, Job, SHORT_TIMEOUT, assert_fails};
use crate::lane::RingLane;
use crate::solver::{self, Receive};
use crate::{Case, Outcome, cases};

pub const CASES: &[Case] = cases![
    polling_and_waiting_move_the_solvers_messages,
    waiting_behind_another_plans_round_moves_the_solvers_messages,
    a_ring_sets_up_on_its_own_tag_and_sends_on_high_ones,
    a_wildcard_receive_gets_nothing_from_plans_or_from_a_ring_within_a_node,
    a_wildcard_receive_that_takes_a_rings_set_up_message_is_named,
    a_wildcard_receive_that_takes_a_rings_values_is_named,
];

/// Rank 1 comes to its round only when rank 0, which is inside haloex by then, has taken 8 MiB from it.
fn polling_and_waiting_move_the_solvers_messages(job: &Job) -> Outcome {
    job.needs_all_pairs()?;
    let message = vec![7; 8 << 20];
    job.each_way(|_| {
        for (kind, check) in KINDS.map(|kind| (kind, "0")).into_iter().chain([(Kind::Ring, "1")]) {
            let _settings = job::set(&[("CHECK", check)]);
            let mut front = Front::new(job, kind, 6);
            for attempt in [Front::attempt_polling, Front::attempt] {
                let receive = (job.rank == 0).then(|| Receive::new(&job.world, message.len(), 1, 5));
                job.barrier();
                if job.rank == 1 {
                    job::sleep(10);
                    solver::send(&job.world, &message, 0, 5);
                }
                attempt(&mut front).unwrap();
                front.assert_right();
                assert!(receive.is_none_or(|receive| receive.finish() == message));
            }
        }
    })
}

/// `wait` lasts until the GPU is idle, so it also waits for the second plan, whose peer is blocked in a send.
fn waiting_behind_another_plans_round_moves_the_solvers_messages(job: &Job) -> Outcome {
    job.needs_gpu().and(job.needs_pair())?;
    let (message, mut plans) = (vec![7; 8 << 20], [0, 1].map(|_| Front::new(job, Kind::Plan, 6)));
    plans.iter_mut().for_each(Front::load);
    plans[0].queue().and_then(|()| plans[0].wait()).unwrap();
    let receive = (job.rank == 0).then(|| Receive::new(&job.world, message.len(), 1, 5));
    job.barrier();
    if job.rank == 1 {
        job::sleep(50);
        solver::send(&job.world, &message, 0, 5);
    }
    plans[1].queue().unwrap();
    for plan in &mut plans {
        plan.wait().unwrap();
        plan.assert_right();
    }
    assert!(receive.is_none_or(|receive| receive.finish() == message));
    Ok(())
}

fn a_ring_sets_up_on_its_own_tag_and_sends_on_high_ones(job: &Job) -> Outcome {
    job.needs_pair()?;
    let _settings = job::set(&[("TRANSPORT", "mpi,staged")]);
    let (comm, highest) = (job.world.duplicate().unwrap(), solver::highest_tag());
    let mut ring = RingLane::periodic(job, 6);
    ring.ring =
        Ring::new(Comm::from_fortran(comm.to_fortran()).unwrap(), 77, Element::F64, job.memory).unwrap();
    for tags in [77..=77, highest / 8 * 6..=highest] {
        if job.rank == 0 {
            let tag = solver::next_tag(&comm, 1);
            assert!(tags.contains(&tag), "{tag} is not in {tags:?}");
        }
        ring.run(1);
    }
    job.barrier();
    Ok(())
}

fn a_wildcard_receive_gets_nothing_from_plans_or_from_a_ring_within_a_node(job: &Job) -> Outcome {
    job.needs_all_pairs()?;
    job.each_way(|transport| {
        let mut ring = Front::new(job, Kind::Ring, 6);
        let receive = Receive::wildcard(&job.world);
        job.barrier();
        PLANNED.into_iter().for_each(|kind| Front::new(job, kind, 6).run(1));
        ring.run(if transport == job.near() { 2 } else { 0 });
        drop(ring);
        job.barrier();
        solver::send(&job.world, b"the solver's own", job.neighbours().1, 0);
        assert!(receive.finish().starts_with(b"the solver's own"), "the solver got a message of haloex's");
    })
}

fn a_wildcard_receive_that_takes_a_rings_set_up_message_is_named(job: &Job) -> Outcome {
    job.needs_pair()?;
    // Without a timeout the rank whose message was taken needs five seconds to be sure.
    let context = job.context();
    let _settings = (job.rank == 1).then(|| job::set(SHORT_TIMEOUT));
    let mut ring = Front::try_new(job, &context, Kind::Ring, 6).unwrap();
    let receive = (job.rank == 0).then(|| Receive::wildcard(&job.world));
    job.barrier();
    assert_fails(ring.attempt(), Status::Mismatch, &[&format!("rank {}", 1 - job.rank), "MPI_ANY_TAG"]);
    ring.assert_unchanged();
    receive.map(Receive::finish);
    Ok(())
}

/// The message that comes next, of this round or of the following one, must not stand in for the one that was taken.
fn a_wildcard_receive_that_takes_a_rings_values_is_named(job: &Job) -> Outcome {
    job.needs_pair()?;
    job.each_way(|transport| {
        if ![Transport::Mpi, Transport::Staged].contains(&transport) {
            return;
        }
        for count in [5000, 1, COUNTS[0]] {
            // A failed ring may leave a message behind, which the next wildcard receive would take.
            let comm = ManuallyDrop::new(job.world.duplicate().unwrap());
            let mut ring = Front::ring_on(job, &comm, count);
            let receive = (job.rank == 0).then(|| Receive::wildcard(&comm));
            job.barrier();
            if job.rank == 0 {
                assert_fails(ring.attempt(), Status::Mismatch, &["rank 1", "MPI_ANY_TAG"]);
            } else {
                let outcome = ring.attempt().map(|()| ring.assert_right()).and_then(|()| ring.attempt());
                assert_fails(outcome, Status::PeerFailed, &["rank 0"]);
            }
            receive.map(Receive::finish);
            job.barrier();
        }
        job::take_log();
    })
}
