//! The ranks that make plans together.

use std::sync::Arc;

use crate::core::{Error, Result};
use crate::engine::exchange::next_name;
use crate::setup::{Bootstrap, Group};
use crate::sys::mpi::Comm;

/// A private copy of a communicator, and the settings. Plans keep it alive, so it may be dropped first.
///
/// As with MPI's collectives, only one thread at a time may make plans on a context.
#[derive(Clone, Debug)]
pub struct Context {
    pub(super) group: Arc<Group>,
}

impl Context {
    /// Reads the `HALOEX_*` variables and copies `comm`. Collective.
    pub fn new(comm: &Comm) -> Result<Self> {
        Ok(Self { group: Group::new(comm)? })
    }

    /// The context's own communicator, whose ranks are those of the one that it was made from.
    pub fn comm(&self) -> &Comm {
        &self.group.comm
    }

    /// Stands in for [`Plan::new`](crate::Plan::new) on a rank that has found its arguments bad, so
    /// that the other ranks fail too and do not wait.
    pub fn refuse(&self, error: Error) -> Error {
        // The other ranks use up a number, and later plans should have the same on all.
        next_name("plan", None);
        self.group.refuse(error)
    }

    pub(super) fn bootstrap(&self) -> Bootstrap<'_> {
        self.group.bootstrap()
    }
}
