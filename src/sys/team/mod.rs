//! Teams: the caller's own threads, such as an OpenMP team, share the long passes of host rounds.
//!
//! ```text
//! thread 0:   enter | ordinary host calls, which deal out their passes | leave
//! the others: enter |       take pieces of those passes, or wait       | return
//! ```
//!
//! haloex starts no thread and links no threading runtime for this. Only thread 0 makes calls, so only it calls MPI.

mod entry;
mod pieces;

pub use entry::{Leader, Team};
pub(crate) use entry::{is_led, share};
