//! The arrays of one call: their checks, and which neighbour each belongs to.

use crate::core::error::{bail, ensure};
use crate::core::limits::{MAX_ENTRIES, MAX_RING_FIELDS};
use crate::core::{Address, Element, Memory, Result, Span};
use crate::engine::arrays::{check_span, is_good_on_host};
use crate::link::protocol::{Role, Shape};
use crate::link::side::Side;
use crate::sys::mpi::{self, Comm};

/// One field's four arrays. `send_start` lands in the previous rank's `recv_end`, and `send_end` in
/// the next rank's `recv_start`.
#[derive(Clone, Copy, Debug)]
pub struct Halo {
    /// Gets the previous rank's `send_end`.
    pub recv_start: Span,
    /// Gets the next rank's `send_start`.
    pub recv_end: Span,
    /// Goes to the previous rank.
    pub send_start: Span,
    /// Goes to the next rank.
    pub send_end: Span,
}

/// What one call asks for.
#[derive(Clone, Copy)]
pub(super) struct Halos<'a> {
    pub(super) fields: &'a [Halo],
    pub(super) count: usize,
    pub(super) element: Element,
    pub(super) memory: Memory,
}

/// One call's traffic, sorted by neighbour.
#[derive(Default)]
pub(super) struct Sides<A> {
    pub(super) all: [Side<A>; 2],
    pub(super) ranks: [i32; 2],
    pub(super) count: usize,
}

impl<A> Sides<A> {
    /// The sides, each with the place that `find` gives for its neighbour's link.
    #[inline]
    pub(super) fn placed(&mut self, find: impl Fn(i32) -> Option<usize>) -> &[Side<A>] {
        for (side, rank) in self.all[..self.count].iter_mut().zip(self.ranks) {
            side.link = find(rank).expect("the ring has met its neighbours");
        }
        &self.all[..self.count]
    }
}

/// An array, the number of its field, and its name there.
type Named = (Span, usize, &'static str);

impl Halos<'_> {
    #[inline]
    pub(super) fn bytes(self) -> usize {
        self.count * self.element.bytes()
    }

    #[inline]
    pub(super) fn check_limits(self) -> Result<()> {
        let (fields, count) = (self.fields.len(), self.count);
        ensure!(fields > 0, InvalidArgument, "there is no field; pass at least one");
        ensure!(
            fields <= MAX_RING_FIELDS,
            Limit,
            "there are {fields} fields, past the limit of {MAX_RING_FIELDS}; split the exchange"
        );
        ensure!(
            count <= MAX_ENTRIES,
            Limit,
            "count is {count}, past the limit of {MAX_ENTRIES}; split the exchange"
        );
        Ok(())
    }

    /// The arrays that receive, or those that send, at the starts and the ends that are `used`.
    #[inline]
    pub(super) fn arrays(self, receiving: bool, used: [bool; 2]) -> impl Iterator<Item = Named> + Clone {
        self.fields.iter().zip(1..).flat_map(move |(halo, number)| {
            let ends = match receiving {
                true => [(halo.recv_start, number, "recv_start"), (halo.recv_end, number, "recv_end")],
                false => [(halo.send_start, number, "send_start"), (halo.send_end, number, "send_end")],
            };
            ends.into_iter().zip(used).filter_map(|(named, used)| used.then_some(named))
        })
    }

    /// Refuses one array as two receivers. A `thorough` check refuses a receiver that overlaps any other array.
    #[inline]
    pub(super) fn check_apart(self, used: [bool; 2], thorough: bool) -> Result<()> {
        let mut suspect = thorough;
        for (index, Halo { recv_start, recv_end, .. }) in self.fields.iter().enumerate() {
            let own = [recv_start.data, recv_end.data];
            suspect |= own[0] == own[1]
                || self.fields[..index]
                    .iter()
                    .any(|other| own.contains(&other.recv_start.data) || own.contains(&other.recv_end.data));
        }
        if suspect { self.find_overlap(used, thorough) } else { Ok(()) }
    }

    #[cold]
    fn find_overlap(self, used: [bool; 2], thorough: bool) -> Result<()> {
        let (receivers, reach) =
            (self.arrays(true, used), if thorough { self.bytes() } else { self.count.min(1) });
        for (index, (span, number, name)) in receivers.clone().enumerate() {
            let mut others =
                receivers.clone().take(index).chain(self.arrays(false, used).take_while(|_| thorough));
            if let Some((_, other_number, other)) =
                others.find(|other| other.0.data.addr().abs_diff(span.data.addr()) < reach)
            {
                bail!(
                    InvalidArgument,
                    "{name} of field {number} overlaps {other} of field {other_number}; give each array that \
                     receives memory of its own"
                );
            }
        }
        Ok(())
    }

    /// Checks the arrays and the neighbours, and sorts the former by the latter.
    #[inline]
    pub(super) fn arrange<A: Address>(
        self,
        sides: &mut Sides<A>,
        comm: &Comm,
        [prev, next]: [i32; 2],
    ) -> Result<()> {
        self.check_limits()?;
        ensure!(
            (prev == comm.rank()) == (next == comm.rank()),
            InvalidArgument,
            "prev is {prev} and next is {next}; a rank that is its own neighbour must be so on both sides"
        );
        sides.count = 0;
        for (name, neighbour, role) in [("prev", prev, Role::Prev), ("next", next, Role::Next)] {
            if neighbour == mpi::no_rank() {
                continue;
            }
            comm.check_rank(name, neighbour)?;
            if sides.count == 0 || prev != next {
                sides.ranks[sides.count] = neighbour;
                sides.all[sides.count].reset(Shape::of_ring(
                    self.fields.len(),
                    self.count,
                    if prev == next { Role::Both } else { role },
                ));
                sides.count += 1;
            }
            let side = &mut sides.all[sides.count - 1];
            for (index, field) in self.fields.iter().enumerate() {
                let start = [("send_start", field.send_start), ("recv_start", field.recv_start)];
                let end = [("send_end", field.send_end), ("recv_end", field.recv_end)];
                // A neighbour on both sides sends its start first, which is this rank's end.
                let [send, recv] = match (role, prev == next) {
                    (Role::Prev, false) => start,
                    (Role::Prev, true) => [start[0], end[1]],
                    (_, false) => end,
                    (_, true) => [end[0], start[1]],
                };
                let check = |(name, span): (&str, Span)| {
                    check_span(
                        span,
                        format_args!("{name} of field {}", index + 1),
                        self.element,
                        self.memory,
                        self.count,
                    )
                };
                let is_good = |span| is_good_on_host(span, self.element, self.memory, self.count);
                if !(is_good(send.1) && is_good(recv.1)) {
                    check(send)?;
                    side.allocations.extend(check(recv)?);
                }
                side.send.push(send.1.address());
                side.recv.push(recv.1.address());
            }
        }
        Ok(())
    }
}
