//! The handler itself.

use std::fmt;
use std::io::Write;
use std::time::{Duration, Instant};

use super::binding::{self, Binding};
use super::memory;
use crate::core::Result;
use crate::core::error::ensure;
use crate::front::context::Context;
use crate::sys::mpi::{self, Comm};
use crate::sys::os;

/// The default of [`RankOptions::prefix_digits`].
pub(crate) const PREFIX_DIGITS: i32 = 5;

/// How a [`Rank`] starts.
#[derive(Clone, Copy, Debug)]
pub struct RankOptions {
    /// Whether to start MPI if it does not run yet (default). Otherwise that is an error.
    pub start_mpi: bool,
    /// Whether several threads will call MPI at once; it is an error if MPI does not allow that.
    pub threads: bool,
    /// Whether to take a GPU, as [`Rank::bind_device`] does. If this starts MPI, the GPU's context
    /// is made first, without which some CUDA-aware MPIs leave their fast path off.
    pub use_device: bool,
    /// The fewest digits of the rank in [`Rank::prefix`], from 1 to 32 (default 5).
    pub prefix_digits: i32,
}

impl Default for RankOptions {
    fn default() -> Self {
        Self { start_mpi: true, threads: false, use_device: false, prefix_digits: PREFIX_DIGITS }
    }
}

/// This process's place in the job. Dropping it leaves MPI running.
pub struct Rank {
    world: Context,
    node: Comm,
    binding: Option<Binding>,
    host_memory_bytes: i64,
    prefix: String,
    created: Instant,
    tic: Instant,
    elapsed: Duration,
}

fn prefix_of(rank: i32, digits: i32) -> String {
    format!("[mpi-{rank:0width$}]", width = digits.clamp(1, 32) as usize)
}

/// The prefix of a rank that has no [`Rank`].
pub(crate) fn default_prefix() -> String {
    prefix_of(mpi::world_rank(), PREFIX_DIGITS)
}

/// Every line of `text` behind `prefix`, and ended.
fn prefixed(prefix: &str, text: &str) -> String {
    text.trim_end().split('\n').map(|line| format!("{prefix}{line}\n")).collect()
}

/// [`Rank::abort`] with any prefix.
pub(crate) fn abort(prefix: &str, code: i32, message: &str) -> ! {
    let _ = std::io::stdout().flush();
    let _ = std::io::stderr().write_all(prefixed(prefix, message).as_bytes());
    mpi::abort(code)
}

impl Rank {
    /// Collective over `MPI_COMM_WORLD`; fails on all ranks or on none.
    pub fn new(options: &RankOptions) -> Result<Self> {
        if options.start_mpi {
            if options.use_device && !mpi::running() {
                binding::anticipate();
            }
            mpi::initialize(options.threads)?;
        }
        let world = Context::new(&Comm::world()?)?;
        world.bootstrap().agree(Self::check(options))?;
        world.bootstrap().same("use_device", options.use_device.into(), |asked| asked != 0)?;
        let node = world.group.split_node()?;
        let now = Instant::now();
        let mut rank = Self {
            host_memory_bytes: memory::node_bytes() as i64 / i64::from(node.size()),
            prefix: prefix_of(world.comm().rank(), options.prefix_digits),
            world,
            node,
            binding: None,
            created: now,
            tic: now,
            elapsed: Duration::ZERO,
        };
        if options.use_device {
            rank.bind_device()?;
        }
        Ok(rank)
    }

    fn check(options: &RankOptions) -> Result<()> {
        let digits = options.prefix_digits;
        ensure!((1..=32).contains(&digits), InvalidArgument, "prefix_digits is {digits}; pass 1 to 32");
        ensure!(
            !options.threads || mpi::threads_allowed(),
            Mpi,
            "threads were asked for, but MPI runs without MPI_THREAD_MULTIPLE; ask for it in MPI_Init_thread"
        );
        Ok(())
    }

    pub(crate) fn ensure_running(&self) -> Result<()> {
        mpi::ensure_not_finalized("use the rank handler")?;
        Ok(())
    }

    /// Takes a GPU and makes it current on this thread. The ranks of a node that see the same GPUs
    /// take them in turn. Collective; fails on all ranks or on none.
    pub fn bind_device(&mut self) -> Result<&Binding> {
        self.ensure_running()?;
        Ok(self.binding.insert(binding::bind(&self.world, &self.node)?))
    }

    /// The GPU that this rank has taken, if any.
    pub fn binding(&self) -> Option<&Binding> {
        self.binding.as_ref()
    }

    /// A private copy of `MPI_COMM_WORLD`.
    pub fn world(&self) -> &Comm {
        self.world.comm()
    }

    /// The ranks on this node, in their world order.
    pub fn node(&self) -> &Comm {
        &self.node
    }

    /// This rank's share of its node's memory, or of the job's cgroup limit if that is lower.
    pub fn host_memory_bytes(&self) -> i64 {
        self.host_memory_bytes
    }

    /// This rank's share of its GPU's memory; 0 without a GPU.
    pub fn device_memory_bytes(&self) -> i64 {
        self.binding().map_or(0, |binding| binding.properties.memory_bytes / i64::from(binding.rank_count))
    }

    /// What opens each line that this rank prints, such as `[mpi-00003]`.
    pub fn prefix(&self) -> &str {
        &self.prefix
    }

    /// Prints each line of `message` behind the prefix, in one write.
    pub fn print(&self, message: &str) {
        let _ = std::io::stdout().write_all(prefixed(&self.prefix, message).as_bytes());
    }

    /// Prints the message behind the prefix to standard error, and ends the whole job with a status
    /// that is never 0. One rank alone may call it.
    pub fn abort(&self, code: i32, message: &str) -> ! {
        abort(&self.prefix, code, message)
    }

    /// Waits for all ranks, with a round's hang report and timeout, and returns the time since
    /// [`Rank::new`].
    pub fn barrier(&self) -> Result<Duration> {
        self.ensure_running()?;
        self.world.bootstrap().max(&[0])?;
        Ok(self.created.elapsed())
    }

    /// Starts the timer.
    pub fn tic(&mut self) {
        self.tic = Instant::now();
    }

    /// The time since the last [`Rank::tic`], or else since [`Rank::new`].
    pub fn toc(&mut self) -> Duration {
        self.elapsed = self.tic.elapsed();
        self.elapsed
    }

    /// What the last [`Rank::toc`] returned.
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }

    /// Drops the handler and finalizes MPI, whoever started it.
    pub fn finalize(self) -> Result<()> {
        drop(self);
        mpi::finalize()
    }
}

/// A line for each fact, without the prefix.
impl fmt::Display for Rank {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let gigabytes = |bytes: i64| bytes as f64 / 1e9;
        writeln!(f, "rank:          {} of {}", self.world().rank(), self.world().size())?;
        writeln!(f, "node rank:     {} of {} on {}", self.node.rank(), self.node.size(), os::host_name())?;
        writeln!(f, "host memory:   {:.3} GB", gigabytes(self.host_memory_bytes))?;
        let Some(binding) = self.binding() else { return write!(f, "device:        none") };
        writeln!(f, "device:        {} ({})", binding.ordinal, binding.properties.name)?;
        write!(f, "device memory: {:.3} GB", gigabytes(self.device_memory_bytes()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rank_with_more_digits_than_the_prefix_keeps_them_all() {
        assert_eq!([prefix_of(3, 5), prefix_of(123_456, 5)], ["[mpi-00003]", "[mpi-123456]"]);
    }

    #[test]
    fn every_line_of_a_message_gets_the_prefix() {
        assert_eq!(prefixed("[p]", "one\n two  \n"), "[p]one\n[p] two\n");
        assert_eq!(prefixed("[p]", ""), "[p]\n");
    }
}
