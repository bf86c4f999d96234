//! A message that is whole contiguous parts of the solver's arrays, as a ring's are.

use super::protocol::Shape;
use crate::core::Address;
use crate::sys::gpu::Allocation;

/// One call's traffic with one peer: equally many parts each way, all of one length.
#[derive(Debug, Default)]
pub(crate) struct Side<A> {
    /// The peer's place in the set of links.
    pub(crate) link: usize,
    pub(crate) shape: Shape,
    pub(crate) send: Vec<A>,
    pub(crate) recv: Vec<A>,
    /// For device memory, the allocation around each of `recv`.
    pub(crate) allocations: Vec<Allocation>,
}

impl<A: Address> Side<A> {
    /// Starts a new call, and keeps the vectors' memory.
    #[inline]
    pub(crate) fn reset(&mut self, shape: Shape) {
        self.shape = shape;
        self.send.clear();
        self.recv.clear();
        self.allocations.clear();
    }
}
