//! The halo of a ring of ranks: contiguous arrays, copied to the previous rank and to the next.

mod exchange;
mod halo;
mod lazy;
mod neighbours;
mod sections;
mod within;

pub use exchange::Ring;
pub use halo::Halo;
pub(crate) use lazy::LazyRing;
pub(crate) use sections::{HALO_ARRAYS, Run};
pub use within::copy;
