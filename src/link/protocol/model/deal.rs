//! The deal: in every round, both ranks copy directly or neither does.

use std::sync::atomic::AtomicBool;

use super::*;
use crate::link::deal::Deal;

#[derive(Clone, Copy, PartialEq)]
enum Call {
    Offers,
    Declines,
    /// The rank captures the round in a graph.
    DeclinesForEver,
}

/// Returns whether each round is direct. A rank waits for its peer only in such a round, as a GPU's host does, and
/// not even then unless it `meets` it.
fn run(
    word: &AtomicU64,
    side: u64,
    calls: [Call; 2],
    meets: bool,
    own: &ReceiveBuffer,
    peer: &ReceiveBuffer,
) -> [bool; 2] {
    let (mut deal, mut notes) = (Deal::on(word, side), Endpoint::default());
    calls.map(|call| {
        match call {
            Call::Offers => deal.offer(),
            Call::Declines => deal.decline(),
            Call::DeclinesForEver => deal.decline_for_ever(),
        }
        let direct = call == Call::Offers && deal.close();
        if direct && meets {
            send(&mut notes, peer, 1);
            while !notes
                .poll(&own.flags[notes.half()], &own.abandoned, shape(), 1)
                .expect("the ranks disagree")
            {
                yield_now();
            }
        }
        direct
    })
}

/// Returns whether some schedule made a round direct.
fn check_deal(calls: [[Call; 2]; 2], meets: bool) -> bool {
    let ever_direct = std::sync::Arc::new(AtomicBool::new(false));
    let record = ever_direct.clone();
    let rank = move |word: &AtomicU64, side: usize, own: &ReceiveBuffer, peer: &ReceiveBuffer| {
        let direct = run(word, side as u64, calls[side], meets, own, peer);
        abandon(&peer.abandoned);
        direct
    };
    check_pair_then(
        0,
        3,
        move |own, peer| rank(&own.deal, 0, own, peer),
        move |own, peer| rank(&peer.deal, 1, own, peer),
        move |first, second| {
            assert_eq!(first, second, "the ranks disagree");
            record.fetch_or(first.contains(&true), Ordering::Relaxed);
        },
    );
    ever_direct.load(Ordering::Relaxed)
}

#[test]
fn both_ranks_of_a_deal_copy_directly_or_neither_does() {
    use Call::*;
    let rounds = [
        [Offers, Offers],
        [Offers, Declines],
        [Declines, Offers],
        [Offers, DeclinesForEver],
        [DeclinesForEver, Offers],
    ];
    for (first, second) in rounds.into_iter().flat_map(|first| rounds.map(|second| (first, second))) {
        let both_offer = |round: usize| first[round] == Offers && second[round] == Offers;
        let possible =
            both_offer(0) || (both_offer(1) && first[0] != DeclinesForEver && second[0] != DeclinesForEver);
        assert_eq!(check_deal([first, second], true), possible);
    }
}

#[test]
#[should_panic(expected = "the ranks disagree")]
fn a_rank_that_runs_ahead_of_an_accepted_deal_hides_it_from_its_peer() {
    check_deal([[Call::Offers; 2]; 2], false);
}
