//! Mistakes that would pass in silence, and the failures of one pair as a third rank sees them.

use haloex::gather::make_unique;
use haloex::{Element, Halo, Op, Result, Status, Transport};

use crate::array::Array;
use crate::front::{Front, KINDS, Kind, PLANNED};
use crate::job::{self, Job, assert_fails};
use crate::lane::{Lane, RingLane};
use crate::web::{Message, Web};
use crate::{Case, Outcome, Skipped, cases};

pub const CASES: &[Case] = cases![
    checking_passes_right_rounds_of_every_kind,
    checking_finds_a_shared_entry_that_changes_in_flight,
    checking_finds_a_rings_sender_that_changes_during_the_exchange,
    a_ring_refuses_arrays_that_overlap,
    different_set_up_calls_fail_on_all_ranks,
    no_two_plans_of_a_process_have_one_name,
];

pub const THIRD_RANK: &[Case] = cases![a_third_rank_gets_a_whole_message_or_fails];

fn checking_passes_right_rounds_of_every_kind(job: &Job) -> Outcome {
    job.needs_all_pairs()?;
    // Ranks may differ in this setting too.
    let _settings = (job.rank < 2).then(|| job::set(&[("CHECK", "1")]));
    job.each_way(|_| KINDS.into_iter().for_each(|kind| Front::new(job, kind, 300).run(2)))
}

/// Entry 4 is sent by each kind. The last one of a gather-scatter is on this rank alone, and may change.
fn checking_finds_a_shared_entry_that_changes_in_flight(job: &Job) -> Outcome {
    job.needs_all_pairs()?;
    let _settings = job::set(&[("CHECK", "1")]);
    job.each_way(|_| {
        for kind in PLANNED {
            let mut front = Front::new(job, kind, 5 - usize::from(kind == Kind::Grid));
            if kind == Kind::Gather {
                front.load();
                front.array.load(&[&front.input()[..6], &[7.0]].concat());
                front.begin().unwrap();
                front.array.load(&front.input());
                front.end().unwrap();
                front.assert_right();
            }
            front.load();
            front.begin().unwrap();
            let mut changed = front.input();
            changed[4] = 7.0;
            front.array.load(&changed);
            job.barrier();
            assert_fails(front.end(), Status::InvalidState, &["offset 4", "changed between begin and end"]);
            front.array.assert_holds(&changed);
        }
        job::take_log();
    })
}

/// Another thread writes the entry once rank 0 has reported its wait, and only then does rank 1 come.
fn checking_finds_a_rings_sender_that_changes_during_the_exchange(job: &Job) -> Outcome {
    job.needs_pair().and(job.needs_threads())?;
    let _settings = job::set(&[("CHECK", "1"), ("HANG_REPORT", if job.rank == 0 { "0.05" } else { "0" })]);
    job.each_way(|_| {
        let mut ring = Front::new(job, Kind::Ring, 6);
        let mut other = Array::with(job, &[7.0]);
        let [entry, seven] = [ring.array.span(6 + 4, 1), other.span(0, 1)].map(|span| span.data as usize);
        job.barrier();
        job::take_log();
        if job.rank == 1 {
            job.barrier();
            return ring.attempt().unwrap();
        }
        std::thread::scope(|scope| {
            scope.spawn(|| {
                job::await_warning();
                // SAFETY: each address is an entry of a live array, and the ring does not read while it waits.
                unsafe {
                    match job.gpu.map(|gpu| gpu.enter().unwrap()) {
                        None => (entry as *mut f64).write(7.0),
                        Some(_current) => other
                            .stream
                            .copy(entry, seven, 8)
                            .and_then(|()| other.stream.synchronize())
                            .unwrap(),
                    }
                }
                job.barrier();
            });
            assert_fails(
                ring.attempt(),
                Status::InvalidState,
                &["offset 4 of send_start of field 1 changed"],
            );
        });
        job::take_log();
    })
}

/// One array as two receivers is always refused, and any overlap of a receiver in the checking mode.
fn a_ring_refuses_arrays_that_overlap(job: &Job) -> Outcome {
    let (prev, next) = job.neighbours();
    for (check, starts, words) in [
        ("0", [0, 0, 20, 30], "recv_end of field 1 overlaps recv_start of field 1"),
        ("1", [0, 5, 20, 30], "recv_end of field 1 overlaps recv_start of field 1"),
        ("1", [0, 10, 20, 15], "recv_end of field 1 overlaps send_end of field 1"),
    ] {
        let _settings = job::set(&[("CHECK", check)]);
        let input: Vec<f64> = (0..40).map(f64::from).collect();
        let (mut array, mut ring) = (Array::with(job, &input), job.ring(Element::F64, job::RING_TAG));
        let [recv_start, recv_end, send_start, send_end] = starts.map(|start| array.span(start, 6));
        let halo = Halo { recv_start, recv_end, send_start, send_end };
        // SAFETY: the spans are parts of the array, which outlives the ring.
        let outcome = unsafe { ring.exchange(&[halo], 6, prev as i32, next as i32, array.stream) };
        assert_fails(outcome, Status::InvalidArgument, &[words]);
        array.assert_holds(&input);
    }
    Ok(())
}

fn different_set_up_calls_fail_on_all_ranks(job: &Job) -> Outcome {
    job.needs_all_pairs()?;
    let context = job.context();
    let mut made = Front::try_new(job, &context, Kind::Plan, 6).unwrap();
    let names =
        ["makes a plan", "makes a gather-scatter", "makes a grid's plan", "makes ids unique", "tunes"];
    let mut call = |number: usize| match number {
        3 => make_unique(&context, &mut [1]),
        4 => made.tune(),
        _ => Front::try_new(job, &context, PLANNED[number], 6).map(drop),
    };
    for (first, second) in (0..names.len()).flat_map(|first| (0..first).map(move |second| (first, second))) {
        let outcome = call(if job.rank == 0 { first } else { second });
        assert_fails(outcome, Status::Mismatch, &[names[first], names[second]]);
    }
    made.run(1);
    Front::try_new(job, &context, Kind::Gather, 6).unwrap().run(1);
    Ok(())
}

fn no_two_plans_of_a_process_have_one_name(job: &Job) -> Outcome {
    job.needs_all_pairs()?;
    let name = |kind: Kind| {
        let message = Front::new(job, kind, 6).end().unwrap_err().message().to_owned();
        message.split_once(": end was called without begin").unwrap().0.to_owned()
    };
    let names: std::collections::BTreeSet<_> = PLANNED.into_iter().chain(PLANNED).map(name).collect();
    assert_eq!(names.len(), 2 * PLANNED.len(), "{names:?}");
    Ok(())
}

/// Ranks 0 and 1 disagree. Rank 1 comes last, so its first blocks find that out while others have yet to send to rank 2.
fn a_third_rank_gets_a_whole_message_or_fails(job: &Job) -> Outcome {
    const COUNT: usize = 20_000;
    if job.size != 3 {
        return Err(Skipped("needs three ranks"));
    }
    let judge = |attempt: &mut dyn FnMut() -> Result<()>| {
        job.barrier();
        job::sleep(if job.rank == 1 { 5 } else { 0 });
        match attempt() {
            Err(error) if job.rank < 2 => assert_eq!(error.status(), Status::Mismatch, "{error}"),
            Err(error) => assert_eq!(error.status(), Status::PeerFailed, "{error}"),
            Ok(()) => return true,
        }
        false
    };
    let mut chain = Web::shared(3, COUNT);
    (chain.messages[0][2], chain.messages[2][0]) = (Message::default(), Message::default());
    job.each_way(|transport| {
        let context = job.context();
        for _ in 0..if transport == Transport::Ipc { 4 } else { 1 } {
            let mut ring = RingLane::<f64>::new(job, job.fresh_tag(), 2, COUNT);
            ring.neighbours = [job.rank.checked_sub(1), Some(job.rank + 1).filter(|next| *next < 3)];
            ring.attempt().unwrap();
            ring.count -= usize::from(job.rank == 0);
            if judge(&mut || ring.attempt()) {
                assert_eq!(job.rank, 2);
                ring.expect();
            }
            let mut lane = Lane::<f64>::new(job, &context, chain.clone(), &job.plan_options(Element::F64, 2));
            lane.components = if job.rank == 0 { 1 } else { 2 };
            if judge(&mut || lane.attempt(Op::Add)) {
                assert_eq!(job.rank, 2);
                lane.expect(Op::Add);
            } else {
                lane.assert_unchanged();
            }
            job.barrier();
        }
        job::take_log();
    })
}
