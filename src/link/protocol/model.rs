//! The protocol under loom, which tries every interleaving and fails on any unordered access to a half.

use loom::cell::UnsafeCell;
use loom::sync::Arc;

use super::*;

const ROUNDS: u64 = 4;

impl Word for loom::sync::atomic::AtomicU64 {
    fn load(&self, order: Ordering) -> u64 {
        self.load(order)
    }

    fn store(&self, value: u64, order: Ordering) {
        self.store(value, order);
    }
}

struct ReceiveBuffer {
    flags: [loom::sync::atomic::AtomicU64; 2],
    halves: [UnsafeCell<u64>; 2],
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
        endpoint.advance();
        let half = endpoint.half();
        if rank.sends {
            // SAFETY: loom fails the test if this races.
            peer.halves[half].with_mut(|slot| unsafe { *slot = value });
        }
        endpoint.publish(&peer.flags[half], Shape::of_round(1, Element::F64));
        while (rank.receives || rank.ready_rule) && endpoint.arrived(&own.flags[half]).is_none() {
            loom::thread::yield_now();
        }
        if rank.receives {
            // SAFETY: as above.
            assert_eq!(own.halves[half].with(|slot| unsafe { *slot }), value);
        }
    }
}

fn check(first: Rank, second: Rank, start: u64) {
    // The bound keeps this to seconds. LOOM_MAX_PREEMPTIONS raises it.
    let mut model = loom::model::Builder::new();
    model.preemption_bound.get_or_insert(3);
    model.check(move || {
        let buffer = || {
            let last = |half: u64| start.wrapping_sub((start ^ half) & 1) << SHAPE_BITS;
            Arc::new(ReceiveBuffer {
                flags: [0, 1].map(|half| last(half).into()),
                halves: [0, 0].map(UnsafeCell::new),
            })
        };
        let (a, b) = (buffer(), buffer());
        let other = loom::thread::spawn({
            let (a, b) = (a.clone(), b.clone());
            move || run(second, start, &b, &a)
        });
        run(first, start, &a, &b);
        other.join().unwrap();
    });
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
