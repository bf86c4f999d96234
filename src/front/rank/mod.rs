//! The rank handler: what a solver needs before it exchanges anything.
//!
//! A [`Rank`] starts or adopts MPI, knows its node, takes a GPU, and prints, times and aborts.

mod binding;
mod handler;
pub mod launch;
mod memory;

pub use binding::Binding;
pub(crate) use handler::{PREFIX_DIGITS, abort, default_prefix};
pub use handler::{Rank, RankOptions};
