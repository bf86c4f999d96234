//! Stated limits, round numbers that wrap, and memory that runs out.

use haloex::limits::{MAX_COMPONENTS, MAX_LENGTH, MAX_PEERS, MAX_RING_FIELDS};
use haloex::{Block, Element, Op, Peer, Plan, Selection, Status};

use crate::job::{Job, RING_TAG, assert_fails};
use crate::lane::{Lane, RingLane};
use crate::web::{Message, Web};
use crate::{Case, Outcome, Skipped, cases};

pub const CASES: &[Case] =
    cases![input_at_a_limit_works, input_past_a_limit_is_refused, memory_that_runs_out_is_an_error];
pub const WRAP: &[Case] = cases![round_numbers_survive_wrap_around];

fn input_at_a_limit_works(job: &Job) -> Outcome {
    job.each_way(|_| {
        let options = job.plan_options(Element::I32, MAX_COMPONENTS);
        let mut lane: Lane<i32> = Lane::new(job, &job.context(), Web::shared(job.size, 2), &options);
        lane.components = MAX_COMPONENTS;
        lane.run(2);
        RingLane::<i64>::new(job, RING_TAG, MAX_RING_FIELDS, 3).run(2);
    })
}

/// A peer that gets entry 0 `count` times, and gives as many.
fn repeating(rank: usize, count: usize) -> Peer {
    let selection = Selection::from_boxes(vec![Block { stride: [0; 3], ..Block::run(0, count) }]);
    Peer { rank: rank as i32, send: selection.clone(), recv: selection }
}

fn input_past_a_limit_is_refused(job: &Job) -> Outcome {
    let context = job.context();
    let make = |length: usize, peers: Vec<Peer>, components: usize| {
        Plan::new(
            &context,
            length,
            if job.rank == 0 { peers } else { Vec::new() },
            &job.plan_options(Element::F64, components),
        )
    };
    assert_fails(make(MAX_LENGTH + 1, Vec::new(), 1), Status::Limit, &["length", &MAX_LENGTH.to_string()]);
    assert_fails(make(1, vec![Peer::default(); MAX_PEERS + 1], 1), Status::Limit, &["65537 peers"]);
    assert_fails(make(1, vec![repeating(0, 1 << 40)], 1), Status::Limit, &["1099511627776 entries"]);
    assert_fails(make(1, Vec::new(), MAX_COMPONENTS + 1), Status::Limit, &["max_components is 1025"]);
    let mut ring = RingLane::<f64>::new(job, RING_TAG, MAX_RING_FIELDS + 1, 1);
    assert_fails(ring.attempt(), Status::Limit, &["9", "fields"]);
    ring.fields = 1;
    ring.run(1);
    Ok(())
}

/// Each receive buffer would take 16 TiB.
fn memory_that_runs_out_is_an_error(job: &Job) -> Outcome {
    if std::fs::read_to_string("/proc/sys/vm/overcommit_memory").is_ok_and(|mode| mode.trim() == "1")
        && job.gpu.is_none()
    {
        return Err(Skipped("this machine grants any allocation"));
    }
    let (context, other) = (job.context(), job.size - 1 - job.rank);
    let options = haloex::PlanOptions {
        transports: Some("^nvshmem".into()),
        ..job.plan_options(Element::F64, MAX_COMPONENTS)
    };
    let mut peer = repeating(other, 1 << 31);
    // A lower rank's values would each be looked at, to order them.
    if other != job.rank {
        *(if other < job.rank { &mut peer.recv } else { &mut peer.send }) = Selection::default();
    }
    assert_fails(Plan::new(&context, 1, vec![peer], &options), Status::OutOfMemory, &["bytes"]);
    Lane::<f64>::new(job, &context, Web::shared(job.size, 3), &job.plan_options(Element::F64, 1)).run(2);
    Ok(())
}

/// Sequence flags hold 16 bits of the round. Each round feeds the next, so one stale value changes the end result.
fn round_numbers_survive_wrap_around(job: &Job) -> Outcome {
    const ROUNDS: i64 = (1 << 16) + 100;
    job.needs_peers()?;
    if job.time_sliced() {
        return Err(Skipped("is slow on a GPU that ranks take turns on"));
    }
    let message = Message { send: vec![1, 2], recv: vec![0, 1] };
    let web =
        Web::new(
            job.size,
            3,
            |from, to| if to == (from + 1) % job.size { message.clone() } else { Message::default() },
        );
    let mut lane: Lane<i64> = Lane::new(job, &job.context(), web, &job.plan_options(Element::I64, 1));
    lane.assert_transports(|_| job.near());
    lane.array.load(&[0, 0, 1]);
    (0..ROUNDS).for_each(|_| lane.queue(Op::Add).unwrap());
    lane.array.assert_holds(&[ROUNDS * (ROUNDS - 1) / 2, ROUNDS, 1]);

    let mut ring = RingLane::periodic(job, 2);
    ring.load();
    (0..ROUNDS - 200).for_each(|_| ring.queue().unwrap());
    ring.run(200);
    Ok(())
}
