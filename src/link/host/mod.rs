//! Links for host memory.

mod distance;
mod interface;
mod local;
mod mpi;
mod shm;

pub(crate) use interface::HostLink;
pub(crate) use local::Local;
pub(crate) use mpi::MpiLink;
pub(crate) use shm::Shm;
