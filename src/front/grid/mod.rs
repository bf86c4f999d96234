//! Structured halos: a [`Plan`](crate::Plan) of boxes, made from a Cartesian grid of ranks.
//!
//! Along each axis, a rank's array is
//!
//! ```text
//! | halo | interior | halo | padding |
//! ```
//!
//! and a round with [`Op::Copy`](crate::Op::Copy) fills each ghost from the rank that owns its point, in place.
//! [`Grid`] describes cell-centred fields with even halos, and [`Halos`] all others as well.

mod halos;
mod plan;
mod ranks;
mod simple;
mod sources;

pub use halos::Halos;
pub(crate) use halos::check_counts;
pub use ranks::{RankOrder, Ranks};
pub use simple::{Axis, Grid};

pub use crate::pattern::grid::{Extent, MAX_AXES};
