//! The pure part of a gather-scatter: points grouped by id, and the table that its passes walk.

pub(crate) mod direction;
pub(crate) mod groups;
pub(crate) mod patches;
pub(crate) mod point;
pub(crate) mod repeats;
pub(crate) mod routes;
pub(crate) mod sharing;
pub(crate) mod table;
