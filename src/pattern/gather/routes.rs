//! Where each shared group's partial result goes, and where the other ranks' come from (`gather_round.cuh`).

use crate::core::Result;
use crate::core::error::filled;
use crate::pattern::peers::Pattern;
use crate::pattern::selection::Selection;
use crate::pattern::tiles::{Place, Source};

/// One group's sources: from `first` on, the places that it is sent to, and then the terms of its fold.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub(crate) struct Route {
    first: u64,
    sends: u32,
    /// The terms are in ascending rank, with this rank's own at its place.
    terms: u32,
}

/// The route of each of `slots` groups, and the sources that they refer to. `pattern` exchanges the partial results,
/// and `places` holds each peer's outbox and its inbox.
pub(crate) fn routes(
    pattern: &Pattern,
    slots: usize,
    places: &[Vec<Place>; 2],
) -> Result<(Vec<Route>, Vec<Source>)> {
    let mut routes = filled(slots, Route { first: 0, sends: 0, terms: 1 })?;
    for peer in &pattern.peers {
        peer.send.for_each(|slot| routes[slot as usize].sends += 1);
        peer.recv.for_each(|slot| routes[slot as usize].terms += 1);
    }
    let (mut next, mut total) = (filled(slots, 0)?, 0);
    for (route, next) in routes.iter_mut().zip(&mut next) {
        (route.first, *next) = (total as u64, total);
        total += (route.sends + route.terms) as usize;
    }
    let mut sources = filled(total, Source::default())?;
    let mut add = |next: &mut [usize], selection: &Selection, place: Place| {
        let mut entry = 0;
        selection.for_each(|slot| {
            sources[next[slot as usize]] = Source::new(place, selection.count() as u32, entry);
            (next[slot as usize], entry) = (next[slot as usize] + 1, entry + 1);
        });
    };
    pattern.peers.iter().zip(&places[0]).for_each(|(peer, outbox)| add(&mut next, &peer.send, *outbox));
    for (index, (peer, inbox)) in pattern.peers.iter().zip(&places[1]).enumerate() {
        if index == pattern.lower {
            next.iter_mut().for_each(|next| *next += 1);
        }
        add(&mut next, &peer.recv, *inbox);
    }
    Ok((routes, sources))
}
