//! The fronts. Each says what to pack and how to fold, and leaves the rest to the engine.

pub(crate) mod allreduce;
pub mod blocks;
mod context;
pub mod gather_scatter;
pub mod grid;
mod plan;
pub mod rank;
pub(crate) mod ring;

pub use context::Context;
pub use plan::Plan;
pub use ring::{Halo, Ring, copy};
