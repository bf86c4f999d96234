//! A rank that leaves: its peer completes exactly the rounds whose flags were set, and then fails.

use super::*;
use crate::core::Status;

type Poll = fn(&Endpoint, &AtomicU64, &AtomicU64) -> Result<bool>;

fn as_shipped(endpoint: &Endpoint, flag: &AtomicU64, abandoned: &AtomicU64) -> Result<bool> {
    endpoint.poll(flag, abandoned, shape(), 1)
}

/// The leaver sends `rounds` messages. If it leaves `in_flight`, it does not wait for the answer to the last.
fn check_leaving(rounds: u64, in_flight: bool, poll: Poll) {
    let rank = move |own: &ReceiveBuffer, peer: &ReceiveBuffer, last: u64| {
        let mut endpoint = Endpoint::default();
        let outcome = (1..=last).try_for_each(|value| {
            send(&mut endpoint, peer, value);
            if in_flight && last == rounds && value == last {
                return Ok(());
            }
            let arrived = || poll(&endpoint, &own.flags[endpoint.half()], &own.abandoned);
            while !arrived().map_err(|error| (value, error.status()))? {
                yield_now();
            }
            own.expect(&endpoint, value);
            Ok(())
        });
        abandon(&peer.abandoned);
        outcome
    };
    check_pair(
        0,
        move |own, peer| assert_eq!(rank(own, peer, rounds), Ok(())),
        move |own, peer| {
            assert_eq!(rank(own, peer, ROUNDS), Err((rounds + 1, Status::PeerFailed)), "a round was lost")
        },
    );
}

#[test]
fn the_peer_of_a_rank_that_leaves_fails_in_the_first_round_without_a_message() {
    for (rounds, in_flight) in [(0, false), (1, true), (2, false), (3, true)] {
        check_leaving(rounds, in_flight, as_shipped);
    }
}

#[test]
#[should_panic(expected = "a round was lost")]
fn reading_the_sequence_flag_before_the_abandon_flag_loses_a_round() {
    check_leaving(1, true, |endpoint, flag, abandoned| match endpoint.arrived(flag) {
        None if abandoned.load(Ordering::Acquire) != 0 => Err(peer_gone(1)),
        arrived => Ok(arrived.is_some()),
    });
}
