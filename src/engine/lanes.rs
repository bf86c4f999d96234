//! The streams that this process runs rounds on. Kernels on all of them may wait at once, so they share the blocks
//! that may wait.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use crate::core::{Result, lock};
use crate::sys::gpu::Stream;
use crate::sys::os::thread_number;

/// A handle does not identify a stream, because `cudaStreamPerThread` is another one on each thread.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct StreamId {
    handle: usize,
    /// This is 0 for a stream that all threads share.
    thread: usize,
}

/// The stream of one call.
#[derive(Clone)]
pub(crate) struct Lane {
    pub(crate) stream: Stream,
    pub(super) id: StreamId,
    /// Whether the work goes into a graph instead of running.
    pub(crate) capturing: bool,
    /// Whether several threads have lately run rounds, so that ranks may queue theirs in different orders.
    pub(super) threaded: bool,
    /// The most waiting blocks of any launch in this call.
    pub(super) waiting_blocks: Cell<u32>,
}

/// One exchange's use of a stream, which lasts until drop. A graph's kernels keep their grids and may be replayed at
/// any time, so a use in a graph reserves their waiting blocks.
pub(super) struct Use {
    pub(super) id: StreamId,
    pub(super) reserved: u32,
}

/// The number of uses of each kind.
static USES: Mutex<BTreeMap<(StreamId, u32), usize>> = Mutex::new(BTreeMap::new());

/// These two sum `USES` up, so that an ordinary round takes no lock.
static STREAMS: AtomicU32 = AtomicU32::new(0);
static ANY_RESERVED: AtomicBool = AtomicBool::new(false);

fn count_use(key: (StreamId, u32), change: isize) {
    let mut uses = lock(&USES);
    match uses.get(&key).unwrap_or(&0).saturating_add_signed(change) {
        0 => uses.remove(&key),
        count => uses.insert(key, count),
    };
    STREAMS.store(uses.keys().filter(|(_, reserved)| *reserved == 0).count() as u32, Relaxed);
    ANY_RESERVED.store(uses.keys().any(|(_, reserved)| *reserved > 0), Relaxed);
}

impl Use {
    pub(super) fn new(id: StreamId, reserved: u32) -> Self {
        count_use((id, reserved), 1);
        Self { id, reserved }
    }
}

impl Drop for Use {
    fn drop(&mut self) {
        count_use((self.id, self.reserved), -1);
    }
}

impl Default for Lane {
    fn default() -> Self {
        Self {
            stream: Stream::DEFAULT,
            id: StreamId::default(),
            capturing: false,
            threaded: false,
            waiting_blocks: Cell::new(0),
        }
    }
}

impl Lane {
    #[inline]
    pub(super) fn of(stream: Stream, threaded: bool) -> Result<Self> {
        let thread = if stream.is_per_thread() { thread_number() } else { 0 };
        let id = StreamId { handle: stream.as_raw() as usize, thread };
        Ok(Self { stream, id, capturing: stream.is_capturing()?, threaded, waiting_blocks: Cell::new(0) })
    }

    #[inline]
    pub(super) fn is_per_thread(&self) -> bool {
        self.id.thread != 0
    }

    /// This stream's part of the `blocks` that may wait in this process. It is at least one.
    #[inline]
    pub(super) fn share_of(&self, blocks: u32) -> u32 {
        if self.capturing || ANY_RESERVED.load(Relaxed) {
            return self.share_beside_graphs(blocks);
        }
        (blocks / STREAMS.load(Relaxed).max(1)).max(1)
    }

    fn share_beside_graphs(&self, blocks: u32) -> u32 {
        let (uses, mut streams, mut left) = (lock(&USES), 1, blocks);
        let mut others = uses.keys().filter(|(id, _)| *id != self.id).peekable();
        while let Some((id, reserved)) = others.next() {
            // The keys ascend, so a stream's last one holds its largest reservation.
            if others.peek().is_none_or(|next| next.0 != *id) {
                (streams, left) = (streams + u32::from(*reserved == 0), left.saturating_sub(*reserved));
            }
        }
        (left / streams).max(1)
    }
}

#[cfg(test)]
mod tests {
    use serial_test::serial;

    use super::*;

    #[test]
    #[serial]
    fn the_branches_of_a_graph_together_keep_to_the_blocks_that_may_wait() {
        let lane = |handle| Lane { id: StreamId { handle, thread: 0 }, capturing: true, ..Lane::default() };
        let first = Use::new(lane(1).id, 20);
        assert_eq!([lane(1).share_of(28), lane(2).share_of(28)], [28, 8]);
        let _second = Use::new(lane(2).id, 8);
        assert_eq!(lane(3).share_of(28), 1);
        drop(first);
        assert_eq!(lane(3).share_of(28), 20);
    }
}
