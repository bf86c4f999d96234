//! The protocol under loom, which tries every interleaving and fails on any unordered access to a half.

mod deal;
mod doorbell;
mod leaving;

use loom::cell::UnsafeCell;
use loom::sync::Arc;
use loom::sync::atomic::AtomicU64;
use loom::thread::yield_now;

use super::*;
use crate::core::Element;

const ROUNDS: u64 = 4;

impl Word for AtomicU64 {
    fn load(&self, order: Ordering) -> u64 {
        self.load(order)
    }

    fn store(&self, value: u64, order: Ordering) {
        self.store(value, order);
    }

    fn change(&self, change: impl FnMut(u64) -> Option<u64>) -> u64 {
        self.fetch_update(Ordering::SeqCst, Ordering::SeqCst, change).unwrap_or_else(|seen| seen)
    }
}

struct ReceiveBuffer {
    flags: [AtomicU64; 2],
    halves: [UnsafeCell<u64>; 2],
    abandoned: AtomicU64,
    doorbell: [AtomicU64; 2],
    deal: AtomicU64,
}

impl ReceiveBuffer {
    fn after_round(round: u64) -> Self {
        let last = |half: u64| round.wrapping_sub((round ^ half) & 1) << SHAPE_BITS;
        Self {
            flags: [0, 1].map(|half| last(half).into()),
            halves: [0, 0].map(UnsafeCell::new),
            abandoned: 0.into(),
            doorbell: [0, 0].map(AtomicU64::new),
            deal: 0.into(),
        }
    }

    fn expect(&self, endpoint: &Endpoint, value: u64) {
        // SAFETY: loom fails the test if this races.
        assert_eq!(self.halves[endpoint.half()].with(|slot| unsafe { *slot }), value);
    }
}

fn shape() -> Shape {
    Shape::of_round(1, Element::F64)
}

/// Starts the next round with a message of `value`.
fn send(endpoint: &mut Endpoint, peer: &ReceiveBuffer, value: u64) {
    endpoint.advance();
    // SAFETY: loom fails the test if this races.
    peer.halves[endpoint.half()].with_mut(|slot| unsafe { *slot = value });
    endpoint.publish(&peer.flags[endpoint.half()], shape());
}

/// What one rank does, given its own receive buffer and its peer's.
trait Part<T>: Fn(&ReceiveBuffer, &ReceiveBuffer) -> T + Copy + Send + Sync + 'static {}

impl<T, F: Fn(&ReceiveBuffer, &ReceiveBuffer) -> T + Copy + Send + Sync + 'static> Part<T> for F {}

/// Runs two ranks that have made `start` rounds in every schedule, and gives `judge` what they return.
fn check_pair_then<T: 'static>(
    start: u64,
    preemptions: usize,
    first: impl Part<T>,
    second: impl Part<T>,
    judge: impl Fn(T, T) + Send + Sync + 'static,
) {
    // The bound keeps this to seconds. LOOM_MAX_PREEMPTIONS raises it.
    let mut model = loom::model::Builder::new();
    model.preemption_bound.get_or_insert(preemptions);
    model.check(move || {
        let [a, b] = [(); 2].map(|()| Arc::new(ReceiveBuffer::after_round(start)));
        let other = loom::thread::spawn({
            let (a, b) = (a.clone(), b.clone());
            move || second(&b, &a)
        });
        judge(first(&a, &b), other.join().unwrap());
    });
}

fn check_pair(start: u64, first: impl Part<()>, second: impl Part<()>) {
    check_pair_then(start, 3, first, second, |(), ()| {});
}

#[derive(Clone, Copy)]
struct Rank {
    sends: bool,
    receives: bool,
    /// Without this, a rank that receives nothing never waits.
    ready_rule: bool,
}

fn run(rank: Rank, start: u64, own: &ReceiveBuffer, peer: &ReceiveBuffer) {
    let mut endpoint = Endpoint { round: start };
    for value in 1..=ROUNDS {
        if rank.sends {
            send(&mut endpoint, peer, value);
        } else {
            endpoint.advance();
            endpoint.publish(&peer.flags[endpoint.half()], shape());
        }
        let flag = &own.flags[endpoint.half()];
        while (rank.receives || rank.ready_rule) && !endpoint.poll(flag, &own.abandoned, shape(), 1).unwrap()
        {
            yield_now();
        }
        if rank.receives {
            own.expect(&endpoint, value);
        }
    }
}

fn check(first: Rank, second: Rank, start: u64) {
    check_pair(
        start,
        move |own, peer| run(first, start, own, peer),
        move |own, peer| run(second, start, own, peer),
    );
}

const BOTH: Rank = Rank { sends: true, receives: true, ready_rule: true };

#[test]
fn a_two_way_pair_never_races() {
    check(BOTH, BOTH, 0);
}

#[test]
fn a_one_way_pair_never_races() {
    check(Rank { receives: false, ..BOTH }, Rank { sends: false, ..BOTH }, 0);
}

#[test]
fn round_numbers_may_wrap() {
    check(BOTH, BOTH, 0xfffe);
    check(BOTH, BOTH, u64::MAX - 1);
}

#[test]
#[should_panic(expected = "Causality violation")]
fn without_the_ready_rule_a_one_way_pair_races() {
    // The receiver goes first, so that the race shows before the sender can lap it for good.
    check(Rank { sends: false, ..BOTH }, Rank { receives: false, ready_rule: false, ..BOTH }, 0);
}

#[test]
fn neighbours_answer_with_the_mirrored_role() {
    let shape = |role| Shape::of_ring(3, u32::MAX as usize, role);
    assert_eq!(shape(Role::Prev).answer(), shape(Role::Next));
    assert_eq!(shape(Role::Next).answer(), shape(Role::Prev));
    assert_eq!(shape(Role::Both).answer(), shape(Role::Both));
    assert_eq!(Shape::of_round(1024, Element::F64).answer(), Shape::of_round(1024, Element::F64));
    assert_eq!(Shape::of_flag(shape(Role::Both).bits()), shape(Role::Both));
}
