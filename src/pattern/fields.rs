//! Patterns of several fields, each of a shape of its own, any of which a round may leave out.
//!
//! To set-up, such a pattern is an ordinary one for all the fields' arrays, laid a power of two apart. The GPU
//! walks that one. The host uses the fields' own patterns, which list the same peers in the same order.

use std::ffi::c_void;

use super::peers::{Pattern, Peer};
use super::selection::{Block, Selection};
use crate::core::error::ensure;
use crate::core::limits::MAX_LENGTH;
use crate::core::{Element, Field, Result};

/// The boxes of one field that go to one peer, and those that its values land in.
pub(crate) type Boxes = [Vec<Block>; 2];

impl Pattern {
    /// The pattern of `rank`, in a job of `size` ranks, for arrays of these shapes. Each peer has boxes for each shape.
    pub(crate) fn of_boxes(
        rank: i32,
        size: i32,
        shapes: Vec<Vec<usize>>,
        peers: &[(i32, Vec<Boxes>)],
    ) -> Result<Self> {
        let lengths: Vec<usize> = shapes.iter().map(|shape| shape.iter().product()).collect();
        let peers_with = |fields: &[(usize, usize)]| {
            let selection = |boxes: &[Boxes], side: usize| {
                let moved = |&(field, offset): &(usize, usize)| {
                    boxes[field][side]
                        .iter()
                        .map(move |block| Block { start: block.start + offset, ..*block })
                };
                Selection::from_boxes(fields.iter().flat_map(moved).collect())
            };
            let peer = |(rank, boxes): &(i32, Vec<Boxes>)| Peer {
                rank: *rank,
                send: selection(boxes, 0),
                recv: selection(boxes, 1),
            };
            peers.iter().map(peer).collect::<Vec<_>>()
        };
        let longest = lengths.iter().copied().fold(2, usize::max);
        let (field_shift, last) = (longest.next_power_of_two().ilog2(), shapes.len() - 1);
        let length = (last << field_shift) + lengths[last];
        ensure!(
            length <= MAX_LENGTH,
            Limit,
            "{} fields of up to {longest} entries are past the limit of {MAX_LENGTH} in all, where each counts as the \
             next power of two; make two plans",
            shapes.len()
        );
        let offsets: Vec<_> = (0..=last).map(|field| (field, field << field_shift)).collect();
        let mut whole = Self::new(rank, size, length, peers_with(&offsets))?;
        if let [shape] = &shapes[..] {
            whole.shape.clone_from(shape);
            return Ok(whole);
        }
        whole.field_shift = field_shift;
        for (field, shape) in shapes.into_iter().enumerate() {
            let mut peers = peers_with(&[(field, 0)]);
            peers.retain(|peer| whole.peers.binary_search_by_key(&peer.rank, |peer| peer.rank).is_ok());
            peers.sort_unstable_by_key(|peer| peer.rank);
            let mut pattern = Self::of_checked(rank, peers)?;
            pattern.shape = shape;
            whole.fields.push(pattern);
        }
        Ok(whole)
    }

    /// An array of `reach` entries for each component, as a round takes it: with fields, cut into theirs.
    ///
    /// # Safety
    /// As for [`Field::from_raw`].
    pub(crate) unsafe fn field_at<'a>(
        &self,
        element: Element,
        data: *mut c_void,
        components: usize,
    ) -> Result<Field<'a>> {
        let starts = (0..self.fields.len())
            .map(|field| data.wrapping_byte_add((field << self.field_shift) * element.bytes()));
        // SAFETY: the fields' entries are those of the whole pattern, which the caller vouches for.
        unsafe {
            match self.fields.len() {
                0 => Field::from_raw(element, data, None, components, self.reach),
                _ => Field::from_raw_arrays(element, &starts.collect::<Vec<_>>(), None),
            }
        }
    }

    /// Which of the pattern's fields a component of a round is.
    #[inline]
    pub(crate) fn field_of(&self, component: usize) -> usize {
        if self.fields.is_empty() { 0 } else { component }
    }

    #[inline]
    pub(crate) fn of_component(&self, component: usize) -> &Self {
        self.fields.get(component).unwrap_or(self)
    }

    /// The values that the round of `u` sends to the peer at `place`, and those that it receives.
    #[inline(always)]
    pub(crate) fn counts_in(&self, u: &Field, place: usize) -> [usize; 2] {
        let counts = |pattern: &Self| [pattern.peers[place].send.count(), pattern.peers[place].recv.count()];
        if self.fields.is_empty() {
            return counts(self).map(|count| count * u.components());
        }
        let fields = u.strands().map(|field| counts(&self.fields[field]));
        fields.fold([0; 2], |sums, counts| [sums[0] + counts[0], sums[1] + counts[1]])
    }
}
