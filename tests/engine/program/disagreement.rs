//! Ranks that disagree, and calls that are wrong, get an error that names the cause and leave the array alone.

use haloex::{Element, Field, Memory, Op, Plan, PlanOptions, Status};

use crate::job::{self, Job, RING_TAG, assert_fails};
use crate::lane::{Lane, RingLane};
use crate::web::{Message, Web, values};
use crate::{Case, Outcome, cases};

pub const CASES: &[Case] = cases![
    counts_and_types_that_differ_fail_set_up_on_all_ranks,
    a_bad_index_on_one_rank_fails_set_up_on_all,
    components_that_differ_fail_the_round,
    ring_counts_and_types_that_differ_fail_on_both_sides,
    checking_finds_a_sent_entry_that_changes_in_flight,
    checking_finds_operations_that_differ,
    a_refused_call_changes_nothing,
    host_and_device_arrays_are_told_apart,
];

/// A web in which ranks 0 and 1 share `count` points and the others have no peers.
pub fn pair(job: &Job, count: usize) -> Web {
    let mut web = Web::shared(job.size, count);
    for (from, messages) in web.messages.iter_mut().enumerate() {
        messages[if from < 2 { 2 } else { 0 }..].fill(Message::default());
    }
    web
}

pub fn pair_lane(job: &Job, count: usize) -> Lane {
    Lane::new(job, &job.context(), pair(job, count), &job.plan_options(Element::F64, 3))
}

/// A ring of ranks 0 and 1.
pub fn pair_ring(job: &Job, tag: i32, count: usize) -> RingLane {
    let mut ring = RingLane::new(job, tag, 2, count);
    ring.neighbours = [(job.rank < 2).then(|| 1 - job.rank); 2];
    ring
}

fn counts_and_types_that_differ_fail_set_up_on_all_ranks(job: &Job) -> Outcome {
    job.needs_peers()?;
    let (context, odd) = (job.context(), usize::from(job.rank == 1));
    let make = |count: usize, element: Element, components: usize| {
        Plan::new(&context, 99, pair(job, count).peers(job.rank), &job.plan_options(element, components))
    };
    assert_fails(make([17, 23][odd], Element::F64, 1), Status::Mismatch, &["17", "23"]);
    assert_fails(make([17, 0][odd], Element::F64, 1), Status::Mismatch, &["17", " 0"]);
    assert_fails(make(17, [Element::F64, Element::I64][odd], 1), Status::Mismatch, &["f64", "i64"]);
    assert_fails(make(17, Element::F64, [5, 7][odd]), Status::Mismatch, &["max_components", "5", "7"]);
    if job.gpu.is_some() {
        let options = PlanOptions::new(Element::F64, [Memory::Device, Memory::Host][odd]);
        assert_fails(
            Plan::new(&context, 99, pair(job, 17).peers(job.rank), &options),
            Status::Mismatch,
            &["host", "device"],
        );
    }
    Lane::<f64>::new(job, &context, pair(job, 17), &job.plan_options(Element::F64, 1)).run(2);
    Ok(())
}

fn a_bad_index_on_one_rank_fails_set_up_on_all(job: &Job) -> Outcome {
    let (length, peers) = (if job.rank == 0 { 11 } else { 20 }, Web::shared(job.size, 19).peers(job.rank));
    let made = Plan::new(&job.context(), length, peers, &job.plan_options(Element::F64, 1));
    assert_fails(made, Status::InvalidArgument, &["rank 0", "index 18", "11"]);
    Ok(())
}

fn components_that_differ_fail_the_round(job: &Job) -> Outcome {
    job.needs_peers()?;
    job.each_way(|_| {
        let mut lane = pair_lane(job, 6);
        lane.run(2);
        if job.rank < 2 {
            lane.components = 2 + job.rank;
            assert_fails(
                lane.attempt(Op::Add),
                Status::Mismatch,
                &["components", &format!("rank {}", 1 - job.rank)],
            );
            lane.assert_unchanged();
            assert_fails(lane.attempt(Op::Add), Status::Mismatch, &["an earlier failure"]);
        }
        job::take_log();
    })
}

fn ring_counts_and_types_that_differ_fail_on_both_sides(job: &Job) -> Outcome {
    job.needs_peers()?;
    job.each_way(|_| {
        let peer = format!("rank {}", 1 - job.rank.min(1));
        for (fields, counts) in
            [([1, 1], [17, 23]), ([1, 2], [17, 17]), ([1, 1], [0, 17]), ([1, 1], [17, 200_000])]
        {
            let mut ring = pair_ring(job, job.fresh_tag(), counts[1]);
            ring.count = 17;
            ring.run(2);
            if job.rank < 2 {
                (ring.fields, ring.count) = (fields[job.rank], counts[job.rank]);
                assert_fails(ring.attempt(), Status::Mismatch, &[&peer]);
            }
        }
        let (mut single, mut double) =
            (RingLane::<f32>::new(job, RING_TAG, 1, 4), pair_ring(job, RING_TAG, 4));
        single.neighbours = double.neighbours;
        if job.rank < 2 {
            assert_fails(
                if job.rank == 0 { single.attempt() } else { double.attempt() },
                Status::Mismatch,
                &["f32", "f64"],
            );
        }
        job::take_log();
    })
}

fn checking_finds_a_sent_entry_that_changes_in_flight(job: &Job) -> Outcome {
    let _settings = job::set(&[("CHECK", "1")]);
    let mut lane = Lane::shared(job, 6);
    lane.run(2);
    lane.begin().unwrap();
    let mut changed = values::<f64>(job.rank, 3, 6);
    changed[4] = 7.0;
    lane.array.load(&changed);
    assert_fails(lane.end(Op::Add), Status::InvalidState, &["offset 4", "changed between begin and end"]);
    Ok(())
}

fn checking_finds_operations_that_differ(job: &Job) -> Outcome {
    job.needs_peers()?;
    let _settings = job::set(&[("CHECK", "1")]);
    job.each_way(|_| {
        let mut lane = pair_lane(job, 6);
        if job.rank < 2 {
            assert_fails(lane.attempt([Op::Add, Op::Max][job.rank]), Status::Mismatch, &["add", "max"]);
            lane.assert_unchanged();
        }
    })
}

fn a_refused_call_changes_nothing(job: &Job) -> Outcome {
    let mut lane = Lane::shared(job, 6);
    let (stream, mut singles) = (lane.array.stream, crate::array::Array::<f32>::new(job, 28));
    assert_fails(lane.end(Op::Add), Status::InvalidState, &["without begin"]);
    assert_fails(
        lane.plan.begin(&singles.field(1, 7), stream, None),
        Status::InvalidArgument,
        &["f32", "f64"],
    );
    assert_fails(
        lane.plan.begin(&lane.array.field(4, 5), stream, None),
        Status::InvalidArgument,
        &["components is 4"],
    );
    assert_fails(
        lane.plan.begin(&lane.array.field(2, 5), stream, None),
        Status::InvalidArgument,
        &["stride is 5"],
    );
    assert_fails(
        lane.plan.begin(&lane.array.field(3, 9), stream, None),
        Status::InvalidArgument,
        &["holds 21"],
    );
    lane.begin().unwrap();
    assert_fails(lane.queue(Op::Add), Status::InvalidState, &["in flight"]);
    assert_fails(
        lane.plan.end(&mut lane.array.field(2, 7), Op::Add, stream),
        Status::InvalidArgument,
        &["at begin"],
    );
    lane.end(Op::Add).unwrap();

    let mut ring = RingLane::periodic(job, 6);
    let neighbours = std::mem::replace(&mut ring.neighbours, [None, Some(job.size)]);
    assert_fails(ring.attempt(), Status::InvalidArgument, &["next", "does not exist"]);
    ring.neighbours = neighbours;
    ring.run(2);
    Ok(())
}

fn host_and_device_arrays_are_told_apart(job: &Job) -> Outcome {
    job.needs_gpu()?;
    let mut lane = Lane::shared(job, 6);
    let (stream, mut on_host) = (lane.array.stream, [1.0; 7]);
    assert_fails(
        lane.plan.exchange(&mut Field::new(&mut on_host), Op::Add, stream),
        Status::InvalidArgument,
        &["u (", "not device memory"],
    );
    lane.run(1);
    // The host can read the simulated GPU's memory.
    if job.simulated {
        return Ok(());
    }
    let options = PlanOptions::new(Element::F64, Memory::Host);
    let mut plan = Plan::new(&job.context(), 7, lane.web.peers(job.rank), &options).unwrap();
    assert_fails(
        plan.exchange(&mut lane.array.field(1, 7), Op::Add, stream),
        Status::InvalidArgument,
        &["u (", "not host memory"],
    );
    Ok(())
}
