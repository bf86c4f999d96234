//! No wait is silent, on the host or on the GPU.

use haloex::{Element, Op, Plan, PlanOptions, Status, Transport};

use crate::disagreement::{pair, pair_lane, pair_ring};
use crate::job::{self, Job, SHORT_TIMEOUT, assert_fails, assert_mentions};
use crate::lane::Lane;
use crate::{Case, Outcome, cases};

pub const CASES: &[Case] = cases![
    a_long_wait_is_reported_once_and_goes_on,
    a_wait_past_the_timeout_fails_and_leaves_all_usable,
    set_up_times_out_without_its_peer,
    a_peer_that_frees_its_plan_in_flight_ends_the_wait,
];

/// Rank 1 makes its round only once rank 0, which waits for it, has reported that.
fn assert_reported(job: &Job, words: &[&str], round: impl FnOnce()) {
    job.barrier();
    job::take_log();
    if job.rank != 0 {
        job.barrier();
        return round();
    }
    std::thread::scope(|scope| {
        scope.spawn(|| {
            job::await_warning();
            job::sleep(20);
            job.barrier();
        });
        round();
    });
    let warnings = job::take_warnings();
    assert_eq!(warnings.len(), 1, "{warnings:?}");
    assert_mentions(&warnings[0], words);
}

fn a_long_wait_is_reported_once_and_goes_on(job: &Job) -> Outcome {
    job.needs_peers().and(job.needs_threads())?;
    let _settings = (job.rank == 0).then(|| job::set(&[("HANG_REPORT", "0.05")]));
    job.each_way(|transport| {
        let options = PlanOptions { name: Some("pressure".into()), ..job.plan_options(Element::F64, 1) };
        let (mut lane, mut ring) =
            (Lane::<f64>::new(job, &job.context(), pair(job, 6), &options), pair_ring(job, job::RING_TAG, 6));
        (0..2).for_each(|_| lane.attempt(Op::Add).and(ring.attempt()).unwrap());
        assert_reported(job, &["rank 1", transport.name(), "round 3", "pressure"], || {
            lane.attempt(Op::Add).unwrap()
        });
        assert_reported(job, &["rank 1", transport.name(), "ring"], || ring.attempt().unwrap());
        lane.expect(Op::Add);
        ring.expect();
    })
}

fn a_wait_past_the_timeout_fails_and_leaves_all_usable(job: &Job) -> Outcome {
    job.needs_peers().and(job.needs_threads())?;
    let mut waits = Vec::new();
    job.each_way(|transport| {
        let _settings = (job.rank == 0).then(|| job::set(SHORT_TIMEOUT));
        // MPI sends a short message at once, and a long one only when the peer takes it.
        for count in [6, 20_000] {
            let (mut lane, mut ring) = (pair_lane(job, count), pair_ring(job, job.fresh_tag(), count));
            lane.attempt(Op::Add).and(ring.attempt()).unwrap();
            waits.push((transport, lane, ring));
        }
    })?;
    // To save time they wait side by side: first those on the GPU, which could hold up the others' streams.
    for batch in waits.chunk_by_mut(|a, b| (a.0 == Transport::Ipc) == (b.0 == Transport::Ipc)) {
        std::thread::scope(|scope| {
            for (transport, lane, ring) in batch.iter_mut().filter(|_| job.rank == 0) {
                let words = ["rank 1", transport.name(), "HALOEX_TIMEOUT"];
                scope.spawn(move || {
                    assert_fails(lane.attempt(Op::Add), Status::Timeout, &words);
                    lane.assert_unchanged();
                });
                scope.spawn(move || assert_fails(ring.attempt(), Status::Timeout, &words));
            }
        });
    }
    job.barrier();
    for (_, lane, ring) in waits.iter_mut().filter(|_| job.rank == 1) {
        assert_fails(
            lane.attempt(Op::Add).and_then(|()| lane.attempt(Op::Add)),
            Status::PeerFailed,
            &["rank 0"],
        );
        assert_fails(ring.attempt().and_then(|()| ring.attempt()), Status::PeerFailed, &["rank 0"]);
    }
    // MPI may read a failed ring's arrays until its neighbour has left the call.
    job.barrier();
    drop(waits);
    job::take_log();
    Lane::shared(job, 6).run(2);
    Ok(())
}

fn set_up_times_out_without_its_peer(job: &Job) -> Outcome {
    job.needs_peers()?;
    let _settings = (job.rank == 0).then(|| job::set(SHORT_TIMEOUT));
    let (context, mut ring) = (job.context(), pair_ring(job, job.fresh_tag(), 6));
    if job.rank == 0 {
        let made = Plan::new(&context, 7, pair(job, 6).peers(0), &job.plan_options(Element::F64, 1));
        assert_fails(made, Status::Timeout, &["set-up"]);
        assert_fails(ring.attempt(), Status::Timeout, &["rank 1"]);
    }
    Ok(())
}

fn a_peer_that_frees_its_plan_in_flight_ends_the_wait(job: &Job) -> Outcome {
    job.needs_peers()?;
    job.each_way(|_| {
        let mut lane = pair_lane(job, 6);
        // On a GPU the first round then still waits when the plan is freed, and must not be cut short.
        if job.rank == 0 {
            std::thread::sleep(std::time::Duration::from_millis(100));
        }
        lane.run(1);
        match job.rank {
            0 => assert_fails(
                lane.attempt(Op::Add).and_then(|()| lane.attempt(Op::Add)),
                Status::PeerFailed,
                &["rank 1"],
            ),
            _ => lane.begin().unwrap(),
        }
        drop(lane);
        job::take_log();
    })
}
