//! The two directions of a round.

use crate::core::element::coded_enum;

coded_enum! {
    /// What flagged points do in a round. Without any, the two directions are the same.
    Direction, "direction" {
        /// Owners are folded, and all points get the result: an update of ghosts.
        Forward = 0, "forward";
        /// All points are folded, and only owners get the result: an accumulation from ghosts.
        Transposed = 1, "transposed";
    }
}
