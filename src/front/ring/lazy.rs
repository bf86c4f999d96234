//! A ring that needs MPI only once it has neighbours, so that a solver can make it in a run without MPI.

use super::exchange::Ring;
use super::halo::{Halo, Halos};
use super::sections::{Buffers, Run};
use crate::core::array::Array;
use crate::core::{Memory, Number, Result, Settings};
use crate::engine::arrays::check_span;
use crate::sys::gpu::Stream;
use crate::sys::mpi::{self, Comm};

pub(crate) struct LazyRing {
    tag: i32,
    pub(crate) number: Number,
    memory: Memory,
    transports: String,
    check: bool,
    pub(crate) ring: Option<Ring>,
    buffers: Buffers,
}

impl LazyRing {
    /// A ring on the communicator with this Fortran handle, or else on `MPI_COMM_WORLD` once that exists.
    pub(crate) fn new(
        comm: Option<i32>,
        tag: i32,
        number: Number,
        memory: Memory,
        transports: String,
    ) -> Result<Self> {
        Comm::check_tag(tag)?;
        let comm = comm.map(Comm::from_fortran).or_else(|| mpi::running().then(Comm::world)).transpose()?;
        // A run without MPI never starts the ring, and must still hear of a bad setting.
        let settings = Settings::from_env()?;
        settings.transports.narrowed(&transports)?;
        let mut lazy = Self {
            tag,
            number,
            memory,
            transports,
            check: settings.check,
            ring: None,
            buffers: Buffers::default(),
        };
        lazy.ring = comm.map(|comm| lazy.start(comm)).transpose()?;
        Ok(lazy)
    }

    fn start(&self, comm: Comm) -> Result<Ring> {
        Ring::new(comm, self.tag, self.number.element, self.memory)?.with_transports(&self.transports)
    }

    #[inline]
    pub(crate) fn started(&mut self) -> Result<&mut Ring> {
        if self.ring.is_none() {
            self.ring = Some(self.start(Comm::world()?)?);
        }
        Ok(self.ring.as_mut().expect("the ring has just been started"))
    }

    /// Calls `exchange` with contiguous halos that stand for `fields`, of which some have gaps.
    ///
    /// # Safety
    /// As for [`Buffers::around`].
    pub(crate) unsafe fn with_sections(
        &mut self,
        fields: &[[Array; 4]],
        count: usize,
        sides: [bool; 2],
        exchange: impl FnOnce(&mut Self, &[Halo]) -> Result<()>,
    ) -> Result<()> {
        let (run, mut buffers) = (
            Run { element: self.number.element, memory: self.memory, count },
            std::mem::take(&mut self.buffers),
        );
        // SAFETY: the caller vouches for the arrays in the same words.
        let outcome = unsafe { buffers.around(run, fields, sides, |halos| exchange(self, halos)) };
        self.buffers = buffers;
        outcome
    }

    /// The exchange of a rank that is its own neighbour on both sides. Nothing is written unless every array is good.
    ///
    /// # Safety
    /// As for [`Ring::exchange`].
    pub(crate) unsafe fn wrap(&self, fields: &[Halo], count: usize, stream: Stream) -> Result<()> {
        let halos = Halos { fields, count, element: self.number.element, memory: self.memory };
        halos.check_limits()?;
        for (span, number, name) in halos.arrays(true, [true; 2]).chain(halos.arrays(false, [true; 2])) {
            check_span(
                span,
                format_args!("{name} of field {number}"),
                self.number.element,
                self.memory,
                count,
            )?;
        }
        halos.check_apart([true; 2], self.check)?;
        // SAFETY: the arrays have been checked, and the caller keeps them.
        unsafe { halos.wrap(stream) }
    }
}
