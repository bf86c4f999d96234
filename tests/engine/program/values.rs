//! Right values, for the inputs that users of similar libraries have reported faults with.

use std::ffi::c_int;

use haloex::mpi::Request;
use haloex::{Block, Context, Element, Halo, Op, Peer, Plan, Selection, Span};

use crate::array::Array;
use crate::job::{self, Job, RING_TAG};
use crate::lane::{Lane, RingLane};
use crate::web::{Message, Web, values};
use crate::{Case, Outcome, Skipped, cases};

pub const CASES: &[Case] = cases![
    a_late_rank_gets_the_same_sum,
    every_round_with_new_data_is_exact,
    a_one_way_sender_never_overwrites_what_is_unread,
    empty_ranks_and_messages_succeed,
    neighbours_that_are_one_rank_keep_start_and_end_apart,
    single_precision_leaves_its_guard_intact,
    plans_may_end_in_any_order,
    end_may_fold_into_other_arrays_than_begin_read,
    the_slowest_face_of_a_cube_arrives,
    signalling_nans_raise_no_trap,
    the_callers_own_message_moves_during_a_wait,
    two_communicators_share_a_node,
    plans_run_at_once_from_several_threads,
    a_peer_can_end_before_this_rank_calls_again,
    long_messages_of_every_form_are_exact,
];

fn a_late_rank_gets_the_same_sum(job: &Job) -> Outcome {
    job.needs_peers()?;
    job.each_way(|transport| {
        let mut lane = Lane::shared(job, 1);
        lane.assert_transports(|_| transport);
        lane.array.load(&[10f64.powi(job.rank as i32)]);
        job::sleep(if job.rank == 1 { 50 } else { 0 });
        lane.queue(Op::Add).unwrap();
        lane.array.assert_holds(&["1".repeat(job.size).parse().unwrap()]);
    })
}

fn every_round_with_new_data_is_exact(job: &Job) -> Outcome {
    job.each_way(|_| {
        let (mut lane, mut ring) = (Lane::shared(job, 33), RingLane::periodic(job, 33));
        lane.run(job.many(1000));
        ring.run(job.many(250));
    })
}

fn a_one_way_sender_never_overwrites_what_is_unread(job: &Job) -> Outcome {
    job.each_way(|_| {
        let message = Message { send: vec![0, 1, 2], recv: vec![2, 0, 1] };
        let web = Web::new(
            job.size,
            3,
            |from, to| if to == from + 1 { message.clone() } else { Message::default() },
        );
        let mut lane: Lane = Lane::new(job, &job.context(), web, &job.plan_options(Element::F64, 1));
        for _ in 0..6 {
            job::sleep(if job.rank == job.size - 1 { 2 } else { 0 });
            lane.run(1);
        }
    })
}

fn empty_ranks_and_messages_succeed(job: &Job) -> Outcome {
    job.each_way(|_| {
        let (context, options) = (job.context(), job.plan_options(Element::F64, 1));
        let mut web = Web::shared(job.size, 3);
        (0..job.size).for_each(|other| (web.messages[0][other], web.messages[other][0]) = Default::default());
        let mut lane: Lane = Lane::new(job, &context, web, &options);
        assert!(lane.plan.layout().peers.iter().all(|peer| peer.rank != 0 && job.rank != 0));
        lane.run(3);

        let mut plan = Plan::new(&context, 0, Vec::new(), &options).unwrap();
        // SAFETY: the plan reaches no entry.
        let mut nothing =
            unsafe { haloex::Field::from_raw(Element::F64, std::ptr::null_mut(), Some(0), 1, 0) }.unwrap();
        plan.exchange(&mut nothing, Op::Add, lane.array.stream).and_then(|()| plan.wait()).unwrap();

        let mut ring = RingLane::periodic(job, 4);
        for count in [0, 4, 0, 0, 1] {
            ring.count = count;
            ring.run(1);
        }
        let null = Span { data: std::ptr::null_mut(), size: Some(0) };
        // SAFETY: no element is copied.
        unsafe { haloex::copy(Element::F64, job.memory, null, null, 0, lane.array.stream) }.unwrap();
    })
}

fn neighbours_that_are_one_rank_keep_start_and_end_apart(job: &Job) -> Outcome {
    if job.size != 2 {
        return Err(Skipped("needs exactly two ranks"));
    }
    job.each_way(|transport| {
        let (mut ring, other) = (job.ring(Element::I32, RING_TAG), 1 - job.rank as i32);
        let mut array = Array::with(job, [&[0, 0, 1, 2], &[0, 0, 3, 4]][job.rank]);
        let [recv_start, recv_end, send_start, send_end] = [0, 1, 2, 3].map(|start| array.span(start, 1));
        // SAFETY: the array outlives the exchange.
        unsafe {
            ring.exchange(
                &[Halo { recv_start, recv_end, send_start, send_end }],
                1,
                other,
                other,
                array.stream,
            )
        }
        .unwrap();
        array.assert_holds([&[4, 3, 1, 2], &[2, 1, 3, 4]][job.rank]);
        assert_eq!(ring.transport(other), Some(transport));
    })
}

fn single_precision_leaves_its_guard_intact(job: &Job) -> Outcome {
    job.each_way(|_| {
        RingLane::<f32>::new(job, RING_TAG, 1, 5).run(2);
        Lane::<f32>::new(job, &job.context(), Web::shared(job.size, 5), &job.plan_options(Element::F32, 1))
            .run(2);
        let mut array = Array::with(job, &[1f32, 2., 3., 4., 5., 0., 0., 0., 0., 0., -1.]);
        // SAFETY: the array outlives the copy.
        unsafe {
            haloex::copy(Element::F32, job.memory, array.span(5, 6), array.span(0, 5), 5, array.stream)
        }
        .unwrap();
        array.assert_holds(&[1., 2., 3., 4., 5., 1., 2., 3., 4., 5., -1.]);
    })
}

fn plans_may_end_in_any_order(job: &Job) -> Outcome {
    job.each_way(|_| {
        let mut lanes = [Lane::shared(job, 5000), Lane::shared(job, 7)];
        for round in 0..4 {
            lanes.iter_mut().for_each(|lane| lane.begin().unwrap());
            let first = if round < 2 { 1 } else { job.rank % 2 };
            lanes[first].end(Op::Add).unwrap();
            lanes[1 - first].end(Op::Add).unwrap();
        }
    })
}

fn end_may_fold_into_other_arrays_than_begin_read(job: &Job) -> Outcome {
    job.each_way(|_| {
        let mut lane = Lane::shared(job, 70);
        lane.components = 3;
        lane.begin().unwrap();
        let length = lane.web.length;
        let mut other = Array::<f64>::with(job, &values(job.rank, 1, 3 * length));
        lane.array.load(&vec![f64::NAN; 3 * length]);
        let stream = other.stream;
        lane.plan.end(&mut other.separate(3, length), Op::Mul, stream).unwrap();
        other.assert_holds(&lane.web.result(job.rank, 1, 3, Op::Mul));
    })
}

fn the_slowest_face_of_a_cube_arrives(job: &Job) -> Outcome {
    const SIDE: usize = 128;
    let face = |x: usize| {
        Selection::from_boxes(vec![Block {
            start: x,
            extent: [1, SIDE, SIDE],
            stride: [1, SIDE, SIDE * SIDE],
        }])
    };
    let (prev, next) = job.neighbours();
    let peer = |rank: usize| Peer {
        rank: rank as i32,
        send: if rank == next { face(SIDE - 2) } else { Selection::default() },
        recv: if rank == prev { face(0) } else { Selection::default() },
    };
    let (cells, options) = (SIDE.pow(3), job.plan_options(Element::I32, 1));
    let mut plan = Plan::new(&job.context(), cells, (0..job.size).map(peer).collect(), &options).unwrap();
    let mut cube = vec![0i32; cells];
    let fill = |cube: &mut [i32], x: usize, rank: usize| {
        cube[x..]
            .iter_mut()
            .step_by(SIDE)
            .zip(values(rank, 0, SIDE * SIDE))
            .for_each(|(cell, value)| *cell = value);
    };
    fill(&mut cube, SIDE - 2, job.rank);
    let mut array = Array::with(job, &cube);
    let stream = array.stream;
    plan.exchange(&mut array.field(1, cells), Op::Copy, stream).unwrap();
    fill(&mut cube, 0, prev);
    array.assert_holds(&cube);
    Ok(())
}

fn signalling_nans_raise_no_trap(job: &Job) -> Outcome {
    unsafe extern "C" {
        safe fn feenableexcept(exceptions: c_int) -> c_int;
        safe fn fedisableexcept(exceptions: c_int) -> c_int;
    }
    const INVALID_OPERATION: c_int = 1;
    let (signalling, quiet) = (f64::from_bits(0x7ff0_0000_0000_0001), f64::from_bits(0x7ff8_0000_0000_0000));
    job.each_way(|_| {
        feenableexcept(INVALID_OPERATION);
        let mut lane = Lane::shared(job, 2);
        let one_nan = if job.rank == 0 { signalling } else { 1.0 };
        let terms = job.size.max(2) as f64;
        for (op, before, after) in [
            (Op::Add, [1.0, 2.0], [terms, 2.0 * terms]),
            (Op::Copy, [signalling, -0.0], [signalling, -0.0]),
            (Op::Min, [one_nan, if job.rank == 0 { -0.0 } else { 0.0 }], [quiet, -0.0]),
            (Op::Max, [one_nan, if job.rank == 0 { 0.0 } else { -0.0 }], [quiet, 0.0]),
        ] {
            lane.array.load(&[before[0], before[1], signalling]);
            lane.queue(op).unwrap();
            lane.array.assert_holds(&[after[0], after[1], signalling]);
        }
        fedisableexcept(INVALID_OPERATION);
    })
}

/// Rank 1 joins the round only once its long send is complete, which needs MPI to run on rank 0.
fn the_callers_own_message_moves_during_a_wait(job: &Job) -> Outcome {
    job.needs_peers()?;
    let around = |round: &mut dyn FnMut()| {
        let mut message = vec![job.rank as u8; 1 << 20];
        job.barrier();
        job::sleep(if job.rank == 1 { 5 } else { 0 });
        let mut request = [match job.rank {
            // SAFETY: the vector outlives the waits.
            0 => unsafe { job.world.irecv(message.as_mut_ptr() as _, message.len(), 1, 7) }.unwrap(),
            // SAFETY: as above.
            1 => unsafe { job.world.isend(message.as_ptr() as _, message.len(), 0, 7) }.unwrap(),
            _ => Request::default(),
        }];
        if job.rank == 1 {
            Request::wait_all(&mut request).unwrap();
        }
        round();
        Request::wait_all(&mut request).unwrap();
        assert_eq!(message.last(), Some(&(job.rank.max(1) as u8)));
    };
    job.each_way(|_| {
        let _timeout = job::set(&[("TIMEOUT", "10")]);
        let (mut lane, mut ring) = (Lane::shared(job, 4), RingLane::periodic(job, 4));
        ring.run(1);
        around(&mut || lane.attempt(Op::Add).unwrap());
        around(&mut || ring.attempt().unwrap());
        lane.expect(Op::Add);
        ring.expect();
    })
}

fn two_communicators_share_a_node(job: &Job) -> Outcome {
    job.each_way(|_| {
        let half = job.world.split(job.rank as i32 % 2).unwrap();
        let (context, web) = (Context::new(&half).unwrap(), Web::shared(half.size() as usize, 9));
        let mut part: Lane<i64> = Lane::new(job, &context, web, &job.plan_options(Element::I64, 1));
        let mut whole = Lane::shared(job, 9);
        for _ in 0..3 {
            whole.begin().unwrap();
            part.run(1 + job.rank % 2);
            whole.end(Op::Max).unwrap();
        }
    })
}

fn plans_run_at_once_from_several_threads(job: &Job) -> Outcome {
    if !haloex::mpi::threads_allowed() {
        return Err(Skipped("this MPI does not allow threads"));
    }
    job.each_way(|_| {
        let (context, options) = (job.context(), job.plan_options(Element::F64, 1));
        let mut lanes: [Lane; 3] =
            [3, 40, 500].map(|count| Lane::new(job, &context, Web::shared(job.size, count), &options));
        // Streams may share a queue on the GPU, so no wait may be queued ahead of a pack that a peer needs.
        let begun = std::sync::Barrier::new(if job.gpu.is_some() { lanes.len() } else { 1 });
        let rounds = |lane: &mut Lane| {
            for _ in 0..job.many(200) {
                lane.begin().unwrap();
                begun.wait();
                lane.end(Op::Add).unwrap();
            }
        };
        std::thread::scope(|scope| lanes.iter_mut().for_each(|lane| drop(scope.spawn(|| rounds(lane)))));
    })
}

/// All that a peer needs is on its way when `begin` returns, so the solver's work overlaps with it.
fn a_peer_can_end_before_this_rank_calls_again(job: &Job) -> Outcome {
    job.each_way(|_| {
        let mut lane = Lane::shared(job, 6);
        lane.begin().unwrap();
        for turn in 0..job.size {
            if turn == job.rank {
                lane.end(Op::Add).and_then(|()| lane.plan.wait()).unwrap();
            }
            job.barrier();
        }
    })
}

/// On a real GPU these take more blocks than may wait at once.
fn long_messages_of_every_form_are_exact(job: &Job) -> Outcome {
    let most = if job.gpu.is_some() && !job.simulated { 600_000 } else { 20_000 };
    let mut random = fastrand::Rng::with_seed(11);
    job.each_way(|_| {
        let web = Web::random(&mut random, job.size, most);
        let mut lane: Lane = Lane::new(job, &job.context(), web, &job.plan_options(Element::F64, 2));
        lane.run(1);
        lane.components = 2;
        lane.begin().and_then(|()| lane.end(Op::Copy)).unwrap();
    })
}
