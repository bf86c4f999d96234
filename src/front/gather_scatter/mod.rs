//! Gather-scatter from global ids.
//!
//! Each point of an array has an id. After a round,
//!
//! ```text
//! u[i] = op over all ranks' points j with |id[j]| = |id[i]|, of u[j]
//! ```
//!
//! Id 0 takes no part. A point with a negative id is *flagged*, and the others *own* their id; see
//! [`Direction`]. Each rank folds its own points first, and a [`Plan`](crate::Plan) then folds the ranks' partial results
//! in ascending rank, so all points with one id get the same bits, on the host and on the GPU.

mod device;
mod gather;
mod host;
mod mapped;
mod rendezvous;
mod round;
mod route;
mod unique;
mod walk;

pub use gather::{Gather, Traffic};
pub use unique::make_unique;

pub use crate::pattern::gather::direction::Direction;
pub use crate::pattern::gather::groups::MAX_POINTS;
