//! The ranks, the GPU, the transports that work here, and arrays in the job's memory.

use haloex::device::{Buffer, DeviceContext, OwnedStream, Stream};
use haloex::mpi::{self, Comm};
use haloex::{Element, Field, Memory, Span};

use crate::inject::FAIL_NTH;

pub struct Job {
    pub world: Comm,
    /// Rings use the caller's communicator. They all share this one, so that each could meet what others have left.
    pub ring_comm: Comm,
    pub rank: usize,
    pub size: usize,
    pub gpu: Option<&'static DeviceContext>,
    pub simulated: bool,
    /// Whether all scenarios run over `nvshmem`, which ranks that share a GPU must be launched for.
    pub over_nvshmem: bool,
    stream: Option<OwnedStream>,
}

/// The values of `HALOEX_TRANSPORT` and `HALOEX_GPU_WAIT` that force one way for values to travel.
pub type Way = (&'static str, &'static str);

impl Job {
    pub fn start(on_device: bool, over_nvshmem: bool) -> haloex::Result<Self> {
        let gpu = on_device.then(|| DeviceContext::select(0)).transpose()?;
        mpi::initialize(true).unwrap();
        let world = Comm::world().unwrap();
        Ok(Self {
            ring_comm: world.duplicate().unwrap(),
            rank: world.rank() as usize,
            size: world.size() as usize,
            world,
            gpu,
            simulated: on_device && FAIL_NTH.is_some(),
            over_nvshmem,
            stream: gpu.map(|gpu| OwnedStream::new(gpu).unwrap()),
        })
    }

    pub fn memory(&self) -> Memory {
        if self.gpu.is_some() { Memory::Device } else { Memory::Host }
    }

    pub fn stream(&self) -> Stream {
        self.stream.as_deref().copied().unwrap_or(Stream::DEFAULT)
    }

    /// Any MPI can read the simulated GPU's memory.
    pub fn mpi_reads_device_memory(&self) -> bool {
        self.simulated || mpi::cuda_aware().unwrap()
    }

    pub fn ways(&self) -> &'static [Way] {
        const ON_DEVICE: &[Way] =
            &[("ipc", "stream"), ("ipc", "kernel"), ("staged", "auto"), ("mpi", "auto")];
        match self.gpu {
            None => &[("shm", "auto"), ("mpi", "auto")],
            Some(_) if self.over_nvshmem => &[("nvshmem", "auto")],
            Some(_) => &ON_DEVICE[..if self.mpi_reads_device_memory() { 4 } else { 3 }],
        }
    }

    /// Every rank's `value`. Collective.
    pub fn gather(&self, value: i64) -> Vec<i64> {
        let bytes = self.world.gather_all(&value.to_ne_bytes()).unwrap();
        bytes.as_chunks().0.iter().copied().map(i64::from_ne_bytes).collect()
    }
}

pub fn set(name: &str, value: impl ToString) {
    // SAFETY: settings change between scenarios, when no other thread reads the environment.
    unsafe { std::env::set_var(name, value.to_string()) }
}

/// No round gives this value, unless it has read an array that was no longer its own.
pub const REUSED: f64 = -0.5;

pub struct Array {
    host: Vec<f64>,
    device: Option<Buffer>,
}

impl Array {
    pub fn new(job: &Job, host: Vec<f64>) -> Self {
        Self { device: job.gpu.map(|gpu| Buffer::with(gpu, &host).unwrap()), host }
    }

    pub fn span(&mut self, start: usize, count: usize) -> Span {
        let data = self.device.as_ref().map_or(self.host.as_mut_ptr(), |buffer| buffer.address() as _);
        Span { data: data.wrapping_add(start).cast(), size: Some(count) }
    }

    pub fn whole(&mut self) -> Span {
        self.span(0, self.host.len())
    }

    pub fn field(&mut self, components: usize) -> Field<'_> {
        let size = self.host.len();
        // SAFETY: the array holds `size` values, and is borrowed by the field.
        unsafe {
            Field::from_raw(Element::F64, self.span(0, size).data, Some(size), components, size / components)
        }
        .unwrap()
    }

    /// Lets `make` turn the values on the device into new ones on the host, which then take their place.
    pub fn through_host(
        &mut self,
        make: impl FnOnce(Span, Span) -> haloex::Result<()>,
    ) -> haloex::Result<()> {
        let on_host = Span { data: self.host.as_mut_ptr().cast(), size: Some(self.host.len()) };
        make(self.whole(), on_host)?;
        self.device.iter().try_for_each(|buffer| buffer.write(&self.host))
    }

    /// Writes [`REUSED`] everywhere, as a solver may once a call has failed.
    pub fn reuse(&mut self) {
        self.host.fill(REUSED);
        self.device.iter().for_each(|buffer| buffer.write(&self.host).unwrap());
    }

    /// The values, once the job's stream is idle.
    pub fn read(&mut self, job: &Job) -> &[f64] {
        if let Some(buffer) = &self.device {
            job.stream().synchronize().and_then(|()| buffer.read(&mut self.host)).unwrap();
        }
        &self.host
    }
}
