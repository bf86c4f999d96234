//! CUDA graphs, for Rust programs that replay rounds.

use super::context::DeviceContext;
use super::driver::Raw;
use super::stream::Stream;
use super::vendor::driver;
use crate::core::Result;

/// Captured work, ready to replay.
#[derive(Debug)]
pub struct Graph(Raw, &'static DeviceContext);

impl Graph {
    /// Captures what `work` queues on `stream`, which may not be the default one.
    pub fn capture(
        gpu: &'static DeviceContext,
        stream: Stream,
        work: impl FnOnce() -> Result<()>,
    ) -> Result<Self> {
        let (driver, _current) = (driver()?, gpu.enter()?);
        // SAFETY: a `Stream` is live.
        unsafe { driver.begin_capture(stream.0) }?;
        let worked = work();
        // SAFETY: a `Stream` is live. The capture is ended after a failure too, so that the stream stays usable.
        let graph = unsafe { driver.end_capture(stream.0) }.map(|graph| Self(graph, gpu));
        worked.and(graph)
    }

    /// Queues the work again.
    ///
    /// # Safety
    /// The plans and arrays that the work uses must live until it has run.
    pub unsafe fn replay(&self, stream: Stream) -> Result<()> {
        // SAFETY: this value owns the graph, and the caller keeps what the graph uses.
        unsafe { driver()?.launch_graph(self.0, stream.0) }
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        // SAFETY: this value made the graph, and the driver lets a running replay finish.
        self.1.clean_up(|driver| unsafe { driver.destroy_graph(self.0) });
    }
}
