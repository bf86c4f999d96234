//! The hosts' rounds: through the segment within a node, and in log steps between the leaders of nodes.

use std::ops::Range;
use std::time::Instant;

use super::fold::{self, copy};
use crate::core::{HostAddress, Result, Transport};
use crate::engine::Round;
use crate::link::reduce::{Node, PIECE_VALUES, Relay, Terms};
use crate::pattern::tree::{Fold, Stage, stages};
use crate::setup::{Group, find_nodes, open_channels};
use crate::sys::os::Mapping;
use crate::sys::wait::Waiter;

/// Pieces are shortened until no message between nodes holds more values than this.
const MESSAGE_VALUES: usize = 1 << 17;

/// The ranks of a node share the folding once that saves each from reading this many bytes, which take about as long
/// as the further round does.
const SHARED_FROM_BYTES: usize = 4096;

/// A wait looks for a rank that has gone or disagrees once in this many polls, so that a quick round never does.
const POLLS_PER_LOOK: u32 = 64;

pub(super) struct Hosts {
    pub(super) node: Node,
    /// Whether the node holds all ranks.
    pub(super) is_one_node: bool,
    /// The most values in one piece. It is the same on all ranks.
    pub(super) piece: usize,
    fold: Fold,
    /// The slots of the node's fold that hold no result at its end.
    scratch: Mapping,
    /// A leader's way to the others, and its stages, each with the place of its channel.
    across: Option<(Relay, Vec<(usize, Stage)>)>,
}

/// Polls until `done`. `late` names the ranks that it waits for.
#[inline(always)]
fn wait<S>(
    state: &mut S,
    round: &Round,
    transport: Transport,
    mut done: impl FnMut(&mut S, u32) -> Result<bool>,
    late: impl Fn(&S) -> Vec<i32>,
) -> Result<()> {
    let (mut waiter, mut polls) = (Waiter::new(round.timeouts), 1u32);
    let (since, mut slowest) = (round.statistics.is_on().then(Instant::now), None);
    while !done(state, polls)? {
        if since.is_some() {
            slowest = late(state).pop().or(slowest);
        }
        waiter.pause(|| format!("{} in {round}", name_ranks(late(state), transport)))?;
        polls = polls.wrapping_add(1);
    }
    since.zip(slowest).inspect(|(since, rank)| round.statistics.add_wait(*rank, since.elapsed()));
    Ok(())
}

pub(super) fn name_ranks(ranks: impl IntoIterator<Item = i32>, transport: Transport) -> String {
    ranks.into_iter().map(|rank| format!("rank {rank} ({transport})")).collect::<Vec<_>>().join(", ")
}

impl Hosts {
    /// Collective.
    pub(super) fn new(group: &Group, round: &Round) -> Result<Self> {
        let (bootstrap, (node, leader_of)) = (group.bootstrap(), find_nodes(group)?);
        let fold = Fold::of_ranks(node.ranks.iter().map(|rank| *rank as usize), leader_of.len());
        let is_one_node = node.ranks.len() == leader_of.len();
        let stages = if node.seat == 0 { stages(&leader_of, node.ranks[0] as usize) } else { Vec::new() };
        let mut peers: Vec<i32> = stages.iter().map(|stage| stage.peer as i32).collect();
        peers.sort_unstable();
        peers.dedup();

        let widest = stages.iter().map(|stage| stage.fold.slots.max(stage.sent).max(stage.received)).max();
        let widest = bootstrap.max(&[widest.unwrap_or(1) as i64])?[0] as usize;
        // An even piece never parts the halves of a complex number.
        let piece = (MESSAGE_VALUES / widest / 2 * 2).clamp(2, PIECE_VALUES);
        let channels = open_channels(group, &peers)?;
        let (scratch, relay) = bootstrap.agree((|| {
            let relay = (!peers.is_empty()).then(|| Relay::new(channels, widest * piece * size_of::<u64>()));
            Ok((Mapping::private(fold.slots * piece * size_of::<u64>())?, relay.transpose()?))
        })())?;
        let across = relay.map(|relay| {
            let stages = stages.into_iter().map(|stage| (relay.find(stage.peer as i32), stage)).collect();
            (relay, stages)
        });

        let near = node.ranks.iter().filter(|rank| **rank != group.comm.rank());
        for (rank, transport) in
            near.map(|rank| (rank, Transport::Shm)).chain(peers.iter().map(|rank| (rank, Transport::Mpi)))
        {
            log::info!("{}: rank {rank} over {transport}", round.name);
            round.statistics.add_peer(*rank, transport, None);
        }
        Ok(Self { node, is_one_node, piece, fold, scratch, across })
    }

    pub(super) fn everyone(&self) -> Range<usize> {
        0..self.node.ranks.len()
    }

    /// Posts one piece.
    ///
    /// # Safety
    /// `values` must hold `count` values, and `count` fit a piece.
    #[inline(always)]
    pub(super) unsafe fn post(&mut self, terms: Terms, values: HostAddress, count: usize) {
        let bytes = count * terms.element.bytes();
        self.node.open(terms);
        // SAFETY: the slot holds a piece, and nobody reads it before the post.
        unsafe { copy(self.node.values(bytes).of(self.node.seat), values, bytes) };
        self.node.post();
    }

    #[inline(always)]
    fn wait_for(&self, seats: Range<usize>, round: &Round) -> Result<()> {
        let done = |node: &mut &Node, polls: u32| {
            let posted = node.have_posted(seats.clone());
            if !posted && polls.is_multiple_of(POLLS_PER_LOOK) {
                node.review(seats.clone())?;
            }
            Ok(posted)
        };
        wait(&mut &self.node, round, Transport::Shm, done, |node| node.late(seats.clone()).collect())
    }

    /// Completes the piece that was posted. Nothing is written to `result` unless all of it is.
    ///
    /// # Safety
    /// `result` must have room for the `count` values that were posted.
    #[inline(always)]
    pub(super) unsafe fn finish(
        &mut self,
        terms: Terms,
        result: HostAddress,
        count: usize,
        round: &Round,
    ) -> Result<()> {
        // SAFETY: the caller vouches for the result, and one node has only the whole tree to write there.
        unsafe {
            if self.is_one_node {
                self.fold_node(terms, Some(result), count, round)
            } else {
                self.finish_across(terms, result, count, round)
            }
        }
    }

    /// Folds the values that the node has posted, and writes one array for each of its subtrees to `results`.
    ///
    /// # Safety
    /// `results` must have room for them.
    #[inline(always)]
    unsafe fn fold_node(
        &mut self,
        terms: Terms,
        results: Option<HostAddress>,
        count: usize,
        round: &Round,
    ) -> Result<()> {
        let (seats, bytes) = (self.node.ranks.len(), count * terms.element.bytes());
        if seats.saturating_sub(2) * bytes >= SHARED_FROM_BYTES
            && !terms.multiplies_pairs
            && self.fold.results.len() * count.div_ceil(seats) <= PIECE_VALUES
            && self.fold.results.len() < seats
        {
            // SAFETY: the two calls have the same conditions.
            return unsafe { self.fold_node_together(terms, results, count, round) };
        }
        let Some(results) = results else { return Ok(()) };
        let posted = self.node.values(bytes);
        self.wait_for(self.everyone(), round)?;
        // SAFETY: the posted values stay until this rank has posted again, and the caller vouches for the results.
        unsafe { fold::run(&self.fold, terms, count, |seat| posted.of(seat), self.slots(results, bytes)) };
        Ok(())
    }

    /// The slots of the node's fold, each of `bytes`.
    #[inline(always)]
    fn slots(&self, results: HostAddress, bytes: usize) -> impl Fn(usize) -> HostAddress {
        let (kept, scratch) = (self.fold.results.len(), self.scratch.start());
        move |slot| (if slot < kept { results } else { scratch }) + slot * bytes
    }

    /// As [`Hosts::fold_node`], but each rank folds one slice of the arrays, and posts that in a further round.
    unsafe fn fold_node_together(
        &mut self,
        terms: Terms,
        results: Option<HostAddress>,
        count: usize,
        round: &Round,
    ) -> Result<()> {
        let (size, subtrees, width) =
            (terms.element.bytes(), self.fold.results.len(), count.div_ceil(self.node.ranks.len()));
        let slice_of = |seat: usize| count.min(seat * width)..count.min((seat + 1) * width);
        let (posted, own) = (self.node.values(count * size), slice_of(self.node.seat));
        self.wait_for(self.everyone(), round)?;
        self.node.open(terms);
        let folded = self.node.values(subtrees * width * size);
        let slots = self.slots(folded.of(self.node.seat), width * size);
        // SAFETY: the slice lies within the posted values, and its results fit the other slot of this rank's seat.
        unsafe { fold::run(&self.fold, terms, own.len(), |seat| posted.of(seat) + own.start * size, slots) };
        self.node.post();
        let Some(results) = results else { return Ok(()) };
        self.wait_for(self.everyone(), round)?;
        for (seat, slice) in self.everyone().map(|seat| (seat, slice_of(seat))) {
            for subtree in 0..subtrees {
                let to = results + (subtree * count + slice.start) * size;
                // SAFETY: the seat has posted the slice, and the caller vouches for the results.
                unsafe { copy(to, folded.of(seat) + subtree * width * size, slice.len() * size) };
            }
        }
        Ok(())
    }

    /// The leader takes the node's subtrees to the other leaders, and posts the whole tree's result.
    unsafe fn finish_across(
        &mut self,
        terms: Terms,
        result: HostAddress,
        count: usize,
        round: &Round,
    ) -> Result<()> {
        let bytes = count * terms.element.bytes();
        // SAFETY: the relay's buffers hold the widest stage of a piece, a slot holds a piece, and the caller vouches
        // for the result.
        unsafe {
            self.fold_node(terms, self.across.as_ref().map(|(relay, _)| relay.held), count, round)?;
            let Some((relay, stages)) = &mut self.across else {
                self.node.open(terms);
                self.wait_for(0..1, round)?;
                copy(result, self.node.values(bytes).of(0), bytes);
                self.node.post();
                return Ok(());
            };
            for (place, stage) in stages {
                let bytes_of = |subtrees: usize| (subtrees > 0).then_some(subtrees * bytes);
                relay.post(*place, terms, bytes_of(stage.sent), bytes_of(stage.received))?;
                wait(
                    relay,
                    round,
                    Transport::Mpi,
                    |relay, _| relay.poll(*place, terms),
                    |_| vec![stage.peer as i32],
                )?;
                let input = |index: usize| match index.checked_sub(stage.received) {
                    None => relay.inbox + index * bytes,
                    Some(index) => relay.held + index * bytes,
                };
                fold::run(&stage.fold, terms, count, input, |slot| relay.next + slot * bytes);
                std::mem::swap(&mut relay.held, &mut relay.next);
            }
            let whole = relay.held;
            if self.node.ranks.len() > 1 {
                self.post(terms, whole, count);
            }
            copy(result, whole, bytes);
        }
        Ok(())
    }

    pub(super) fn abandon(&mut self) {
        self.node.abandon();
        self.across.iter_mut().for_each(|(relay, _)| relay.abandon());
    }
}
