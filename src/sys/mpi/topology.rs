//! The Cartesian topology of a communicator.

use mpi_sys as sys;

use super::call::check;
use super::comm::Comm;
use crate::core::Result;

impl Comm {
    /// The number of ranks along each dimension and whether it is periodic, if the communicator is Cartesian.
    pub(crate) fn cartesian(&self) -> Result<Option<(Vec<usize>, Vec<bool>)>> {
        let (raw, mut kind, mut dimensions) = (self.handle.raw()?, 0, 0);
        // SAFETY: the communicator is live, and the call writes one integer.
        check("MPI_Topo_test", unsafe { sys::MPI_Topo_test(raw, &mut kind) })?;
        // SAFETY: this reads one of MPI's predefined constants, which nothing ever writes.
        if kind != unsafe { sys::RSMPI_CART } {
            return Ok(None);
        }
        // SAFETY: the communicator is live and Cartesian, and the call writes one integer.
        check("MPI_Cartdim_get", unsafe { sys::MPI_Cartdim_get(raw, &mut dimensions) })?;
        let [mut counts, mut periodic, mut place] = [(); 3].map(|()| vec![0; dimensions as usize]);
        // SAFETY: each list has room for a value for each dimension.
        check("MPI_Cart_get", unsafe {
            sys::MPI_Cart_get(raw, dimensions, counts.as_mut_ptr(), periodic.as_mut_ptr(), place.as_mut_ptr())
        })?;
        Ok(Some((
            counts.iter().map(|count| *count as usize).collect(),
            periodic.iter().map(|flag| *flag != 0).collect(),
        )))
    }
}
