//! Failures: a fixed status code, and a message that names the rank, the cause and the remedy.

use serde::{Deserialize, Serialize};

use super::process;

/// The kind of a failure. The numbers are the C ABI's status codes and never change.
#[repr(i32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Status {
    /// Success.
    Ok = 0,
    /// An argument has a value that the call cannot take.
    InvalidArgument = 1,
    /// The call is out of order, such as `end` without `begin`.
    InvalidState = 2,
    /// Two ranks disagree about what they exchange.
    Mismatch = 3,
    /// No allowed transport reaches a peer.
    Unreachable = 4,
    /// A `HALOEX_*` variable has a value that cannot be used.
    Setting = 5,
    /// The input is past a stated limit.
    Limit = 6,
    /// Host or device memory ran out.
    OutOfMemory = 7,
    /// A wait lasted longer than `HALOEX_TIMEOUT`.
    Timeout = 8,
    /// A peer failed, or freed its plan, while this rank waited for it.
    PeerFailed = 9,
    /// MPI is not running, or one of its calls failed.
    Mpi = 10,
    /// There is no usable GPU, or a CUDA call failed.
    Device = 11,
    /// The transport in use cannot do what was asked.
    Unsupported = 12,
    /// A fault in haloex itself.
    Internal = 13,
}

/// A failed call.
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
#[error("rank {}: {message}", if *.rank < 0 { process::rank().unwrap_or(0) } else { *.rank })]
pub struct Error {
    status: Status,
    /// It is negative if MPI had not been seen to run at the time.
    rank: i32,
    message: String,
}

impl Error {
    /// A failure on this rank.
    #[cold]
    pub fn new(status: Status, message: impl Into<String>) -> Self {
        Self { status, rank: process::rank().unwrap_or(-1), message: message.into() }
    }

    /// The kind of failure.
    pub fn status(&self) -> Status {
        self.status
    }

    /// The message without its rank.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The same failure again, for a later call on the exchange that it ended.
    #[cold]
    pub(crate) fn recalled(&self) -> Self {
        Self { message: format!("{} (an earlier failure; free it)", self.message), ..*self }
    }

    /// Says which plan or call the failure belongs to.
    #[cold]
    pub(crate) fn within(mut self, what: impl std::fmt::Display) -> Self {
        // A timeout has named its plan already.
        if !self.message.contains(&format!(" of {what}")) && !self.message.starts_with(&format!("{what}: ")) {
            self.message = format!("{what}: {}", self.message);
        }
        self
    }
}

impl From<std::collections::TryReserveError> for Error {
    fn from(cause: std::collections::TryReserveError) -> Self {
        Self::new(Status::OutOfMemory, format!("{cause}; run fewer ranks on this node, or exchange less"))
    }
}

/// The result of a haloex call.
pub type Result<T> = std::result::Result<T, Error>;

/// Makes an [`Error`] from a status and a format string.
macro_rules! failure {
    ($status:ident, $($message:tt)+) => {
        $crate::core::Error::new($crate::core::Status::$status, format!($($message)+))
    };
}

/// Returns early with an [`Error`].
macro_rules! bail {
    ($($failure:tt)+) => { return Err($crate::core::error::failure!($($failure)+)) };
}

/// Returns early with an [`Error`] unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($failure:tt)+) => {
        if !$condition {
            $crate::core::error::bail!($($failure)+);
        }
    };
}

pub(crate) use {bail, ensure, failure};

/// An empty vector with room for `count` items, or [`Status::OutOfMemory`].
pub(crate) fn with_capacity<T>(count: usize) -> Result<Vec<T>> {
    let mut items = Vec::new();
    items.try_reserve_exact(count)?;
    Ok(items)
}

/// A vector of `count` copies of `item`, or [`Status::OutOfMemory`].
pub(crate) fn filled<T: Clone>(count: usize, item: T) -> Result<Vec<T>> {
    let mut items = with_capacity(count)?;
    items.resize(count, item);
    Ok(items)
}

/// Collects items into a vector, or fails with [`Status::OutOfMemory`].
pub(crate) fn collected<T>(source: impl ExactSizeIterator<Item = T>) -> Result<Vec<T>> {
    let mut items = with_capacity(source.len())?;
    items.extend(source);
    Ok(items)
}
