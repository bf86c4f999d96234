//! Bad input gets an error that names it, and never a hang.

use haloex::gather::Direction::{Forward, Transposed};
use haloex::gather::{Gather, make_unique};
use haloex::grid::{Axis, Grid, RankOrder};
use haloex::{Error, Op, PeerLayout, Result, Status, Transport};

use crate::job::Job;

#[track_caller]
fn assert_fails<T>(outcome: Result<T>, status: Status, words: &str) {
    let error = outcome.err().unwrap_or_else(|| panic!("no error with {words:?}"));
    assert!(error.status() == status && error.message().contains(words), "{error:?} lacks {words:?}");
}

pub fn bad_ids_or_options_on_one_rank_fail_on_all(job: &Job) {
    let (context, options, is_last) = (&job.context, job.options::<f64>(1), job.rank + 1 == job.size);
    let given = [1, 1, if is_last { i64::MIN } else { 2 }];
    for create in [Gather::new, Gather::new_unique] {
        assert_fails(
            create(context, &given, &options),
            Status::InvalidArgument,
            "ids holds -9223372036854775808",
        );
        let refusal = || Err(context.refuse(Error::new(Status::Limit, "no mesh")));
        assert_fails(
            if is_last { refusal() } else { create(context, &[1], &options) },
            Status::Limit,
            "no mesh",
        );
    }
    let mut ids = given;
    assert_fails(make_unique(context, &mut ids), Status::InvalidArgument, "63 bits");
    assert_eq!(ids, given);
    let no_components = job.options::<f64>(usize::from(!is_last));
    assert_fails(Gather::new(context, &[1], &no_components), Status::InvalidArgument, "max_components is 0");
    if job.size > 1 {
        let create = if is_last { Gather::new_unique } else { Gather::new };
        assert_fails(create(context, &[1], &options), Status::Mismatch, "unique");
        let mixed = if is_last { job.options::<i64>(1) } else { options };
        assert_fails(Gather::new(context, &[1], &mixed), Status::Mismatch, "i64");
    }
}

pub fn a_refused_call_names_its_cause_and_changes_nothing(job: &Job) {
    let (stream, bad) = (job.stream(0), Status::InvalidArgument);
    let mut gather = Gather::new(&job.context, &[5, 5, -5], &job.options::<i32>(2)).unwrap();
    let (mut u, mut short, mut floats) = (job.array(&[1; 9]), job.array(&[1; 2]), job.array(&[1f32; 3]));
    assert_fails(gather.exchange(&mut short.field(1), Op::Add, Forward, stream), bad, "holds 2 elements");
    assert_fails(gather.exchange(&mut floats.field(1), Op::Add, Forward, stream), bad, "holds f32");
    assert_fails(gather.exchange(&mut u.field(3), Op::Add, Forward, stream), bad, "raise max_components");
    assert_fails(gather.exchange(&mut u.field(1), Op::Copy, Forward, stream), bad, "several owners");
    assert_fails(gather.exchange(&mut u.field(1), Op::Copy, Transposed, stream), bad, "transposed");
    assert_fails(gather.end(&mut u.field(1), stream), Status::InvalidState, "without begin");
    gather.begin(&u.field(1), Op::Add, Forward, stream, None).unwrap();
    assert_fails(
        gather.begin(&u.field(1), Op::Add, Transposed, stream, None),
        Status::InvalidState,
        "in flight",
    );
    assert_fails(gather.tune(), Status::InvalidState, "in flight");
    assert_fails(gather.end(&mut u.field(2), stream), bad, "was 1 at begin");
    assert_fails(gather.end(&mut short.field(1), stream), bad, "holds 2 elements");
    u.assert_holds(&[1; 9], "refused");
    short.assert_holds(&[1; 2], "refused");

    gather.end(&mut u.field(1), stream).unwrap();
    let sum = 2 * job.size as i32;
    u.assert_holds(&[sum, sum, sum, 1, 1, 1, 1, 1, 1], "afterwards");
    job.context.comm().barrier().unwrap();
}

pub fn a_gather_for_any_type_names_what_differs(job: &Job) {
    let (stream, bad, options) = (job.stream(0), Status::InvalidArgument, job.options::<f64>(1));
    let create = |options| Gather::new_any(&job.context, &[5, 5], false, options);
    let (mut u, mut floats) = (job.array(&[1; 6]), job.array(&[1f32; 6]));
    let mut gather = create(&options).unwrap();
    // The first components would fit, and must not be exchanged before the last is found short.
    assert_fails(gather.exchange(&mut u.adjacent(4), Op::Add, Forward, stream), bad, "holds 6 elements");
    gather.begin(&u.field(3), Op::Add, Forward, stream, None).unwrap();
    assert_fails(gather.end(&mut floats.field(3), stream), bad, "holds f32 but held i32 at begin");
    assert_fails(gather.end(&mut u.field(2), stream), bad, "was 3 at begin");
    u.assert_holds(&[1; 6], "refused");
    gather.end(&mut u.field(3), stream).unwrap();
    u.assert_holds(&[2 * job.size as i32; 6], "afterwards");
    if job.size == 1 {
        return;
    }
    let (is_first, wider) = (job.rank == 0, job.options::<f64>(2));
    assert_fails(create(if is_first { &wider } else { &options }), Status::Mismatch, "max_components 2");
    let mixed = if is_first { Gather::new(&job.context, &[5], &options) } else { create(&options) };
    assert_fails(mixed, Status::Mismatch, "one type");
    let mut doubles = job.array(&[1f64; 2]);
    let mut mixed = if is_first { doubles.field(1) } else { u.field(1) };
    let outcome = gather.exchange(&mut mixed, Op::Add, Forward, stream).and_then(|()| gather.wait());
    assert_disagrees(outcome, if job.gpu.is_some() { "" } else { "f64" });

    // Both arrays start with the same first window.
    let mut gather = create(&options).unwrap();
    let by_length = |peer: &PeerLayout| matches!(peer.transport, Transport::Mpi | Transport::Staged);
    if job.gpu.is_none() || !gather.layout(Forward).peers.iter().any(by_length) {
        let outcome = gather.exchange(&mut u.field(if is_first { 2 } else { 3 }), Op::Add, Forward, stream);
        assert_disagrees(outcome.and_then(|()| gather.wait()), "components is");
    }
}

/// A rank may hear of a peer's failure before it sees the cause itself.
#[track_caller]
fn assert_disagrees(outcome: Result<()>, words: &str) {
    if !outcome.as_ref().is_err_and(|error| error.status() == Status::PeerFailed) {
        assert_fails(outcome, Status::Mismatch, words);
    }
}

pub fn freeing_a_gather_after_a_refused_round_fails_the_waiting_peers(job: &Job) {
    let mut gather = Gather::new(&job.context, &[1, 1], &job.options::<i32>(1)).unwrap();
    let mut u = job.array(&[1, 1][..if job.rank == 0 { 1 } else { 2 }]);
    let outcome =
        gather.exchange(&mut u.field(1), Op::Add, Forward, job.stream(0)).and_then(|()| gather.wait());
    drop(gather);
    assert_fails(outcome, if job.rank == 0 { Status::InvalidArgument } else { Status::PeerFailed }, "");
}

pub fn a_bad_grid_on_one_rank_fails_on_all(job: &Job) {
    let axis = |ranks, shape| Axis { ranks, shape, halo: 2, padding: 0, periodic: true };
    let good = Grid {
        axes: vec![axis(job.size, 8), axis(1, 8), axis(1, 10)],
        corners: true,
        rank_order: RankOrder::LastAxisFastest,
    };
    let check = |spoil: fn(&mut Grid), status, words| {
        let mut grid = good.clone();
        if job.rank + 1 == job.size {
            spoil(&mut grid);
        }
        assert_fails(grid.plan(&job.context, &job.options::<f64>(1)), status, words);
    };
    check(|grid| grid.axes.clear(), Status::InvalidArgument, "0 axes");
    check(|grid| grid.axes.push(grid.axes[1]), Status::InvalidArgument, "4 axes");
    check(|grid| grid.axes[1].ranks = 0, Status::InvalidArgument, "ranks is 0 along axis 2");
    check(|grid| grid.axes[2].ranks = 5, Status::InvalidArgument, "x 1 x 5 but the context has");
    check(|grid| grid.axes[0].shape = 3, Status::InvalidArgument, "shape is 3 along axis 1");
    check(|grid| grid.axes[2].shape = usize::MAX, Status::Limit, "past the limit");
    if job.size > 1 {
        check(|grid| grid.corners = false, Status::Mismatch, "corners");
        check(|grid| grid.axes[1].halo = 1, Status::Mismatch, "halo along axis 2");
        check(|grid| grid.axes[0].periodic = false, Status::Mismatch, "periodic along axis 1");
        // The faces have the same number of entries, but not the same shape.
        check(|grid| grid.axes.swap(1, 2), Status::Mismatch, "4 x 6 x 4");
    }
}
