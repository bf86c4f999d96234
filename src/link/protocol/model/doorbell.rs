//! The doorbell of a stream wait, with the fence that `csrc/kernels/link.cuh` gives it. `tests/kernels` runs that
//! code itself, but only loom reorders its stores.

use loom::sync::atomic::fence;

use super::*;

/// The third round is the first to use a half again.
const DOORBELL_ROUNDS: u64 = 3;

fn run(own: &ReceiveBuffer, peer: &ReceiveBuffer, fences: bool) {
    let mut endpoint = Endpoint::default();
    for value in 1..=DOORBELL_ROUNDS {
        if fences {
            fence(Ordering::AcqRel);
        }
        send(&mut endpoint, peer, value);
        let half = endpoint.half();
        peer.doorbell[half].store(value, Ordering::Relaxed);
        // The stream knows only whether either half is set. The halves hold their rounds for the assertion alone.
        while own.doorbell.iter().all(|half| half.load(Ordering::Acquire) == 0) {
            yield_now();
        }
        assert_eq!(
            own.doorbell[half].load(Ordering::Relaxed),
            value,
            "the stream woke before this round's ring"
        );
        while endpoint.arrived(&own.flags[half]).is_none() {
            yield_now();
        }
        own.expect(&endpoint, value);
        own.doorbell[half].store(0, Ordering::Relaxed);
    }
}

fn check_doorbell(fences: bool) {
    let rank = move |own: &ReceiveBuffer, peer: &ReceiveBuffer| run(own, peer, fences);
    check_pair_then(0, 2, rank, rank, |(), ()| {});
}

#[test]
fn a_stream_wakes_for_each_round_and_never_early() {
    check_doorbell(true);
}

#[test]
#[should_panic(expected = "the stream woke before this round's ring")]
fn without_the_fence_one_ring_overtakes_another() {
    check_doorbell(false);
}
