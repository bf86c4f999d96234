//! Where one exchange's MPI messages to a peer go.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use crate::core::error::ensure;
use crate::core::{Result, lock};
use crate::sys::mpi::{self, Comm};

/// An exchange has a channel for its rounds and one for the checking mode, and each channel has two tags.
const TAGS_IN_A_LEASE: i32 = 4;

/// The first tag of each lease that has been given back, and the number of leases ever made.
static POOL: Mutex<(VecDeque<i32>, i32)> = Mutex::new((VecDeque::new(), 0));

/// The tags that one exchange receives on. They go back to the pool when its last message has been taken.
#[derive(Debug)]
pub(crate) struct Tags(pub(crate) i32);

impl Tags {
    /// A ring runs on the solver's communicator, so the tags come from the seventh eighth of MPI's range: far above
    /// those that solvers count up to, and below any that they count down from.
    pub(crate) fn lease() -> Result<Arc<Self>> {
        let (returned, made) = &mut *lock(&POOL);
        if returned.is_empty() {
            let eighth = mpi::highest_tag() / 8;
            ensure!(
                *made < eighth / TAGS_IN_A_LEASE,
                Limit,
                "{made} plans and rings use all of haloex's tags; free some"
            );
            returned.push_back(6 * eighth + 12_345 % eighth + *made * TAGS_IN_A_LEASE);
            *made += 1;
        }
        Ok(Arc::new(Self(returned.pop_front().expect("a lease was just added"))))
    }
}

impl Drop for Tags {
    fn drop(&mut self) {
        lock(&POOL).0.push_back(self.0);
    }
}

/// The peer, and the tag that each side receives on. Farewells come on the next tag.
#[derive(Debug)]
pub(crate) struct Route {
    pub(crate) comm: Comm,
    pub(crate) rank: i32,
    pub(super) send_tag: i32,
    pub(super) recv_tag: i32,
    /// Whether the communicator is the solver's, where a receive with `MPI_ANY_TAG` could take a stray message.
    pub(super) borrowed: bool,
    _tags: Arc<Tags>,
}

impl Route {
    /// `their_tags` is the first tag of the peer's lease.
    pub(crate) fn new(comm: &Comm, borrowed: bool, rank: i32, tags: &Arc<Tags>, their_tags: i32) -> Self {
        Self {
            comm: comm.share(),
            rank,
            send_tag: their_tags,
            recv_tag: tags.0,
            borrowed,
            _tags: tags.clone(),
        }
    }

    /// The route of the checking mode's messages.
    pub(crate) fn for_checks(self) -> Self {
        Self { send_tag: self.send_tag + 2, recv_tag: self.recv_tag + 2, ..self }
    }
}
