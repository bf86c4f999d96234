//! The paths of an all-reduce: a segment for the hosts of a node, one for its GPUs, and MPI between nodes.

mod board;
mod mirrors;
mod node;
mod relay;
mod terms;

pub(crate) use board::Board;
pub(crate) use mirrors::Mirrors;
pub(crate) use node::Node;
pub(crate) use relay::Relay;
pub(crate) use terms::{PIECE_VALUES, Terms};
