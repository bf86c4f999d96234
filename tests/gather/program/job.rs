//! The job, and arrays that are on the host or the device alike.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::fmt::Debug;

use fastrand::Rng;
use haloex::device::{self, Buffer, DeviceContext, OwnedStream, Stream};
use haloex::mpi::{self, Comm};
use haloex::{Context, Field, Memory, PlanOptions, Span, Value};

pub struct Job {
    pub context: Context,
    pub rank: usize,
    pub size: usize,
    pub gpu: Option<&'static DeviceContext>,
    streams: Vec<OwnedStream>,
}

impl Job {
    pub fn start() -> Self {
        let on_device = std::env::args().any(|argument| argument == "device");
        if let Some(Err(why)) = on_device.then(device::ensure_driver) {
            println!("skipped: {why}");
            std::process::exit(77);
        }
        let gpu = on_device.then(|| DeviceContext::select(0).unwrap());
        mpi::initialize(false).unwrap();
        std::panic::set_hook(Box::new(|panic| {
            eprintln!("rank {}: {panic}", mpi::world_rank());
            mpi::abort(1);
        }));
        let world = Comm::world().unwrap();
        let streams = gpu.iter().flat_map(|gpu| [0, 1].map(|_| OwnedStream::new(gpu).unwrap())).collect();
        let (rank, size) = (world.rank() as usize, world.size() as usize);
        Self { context: Context::new(&world).unwrap(), rank, size, gpu, streams }
    }

    pub fn options<T: Value>(&self, max_components: usize) -> PlanOptions {
        let memory = if self.gpu.is_some() { Memory::Device } else { Memory::Host };
        PlanOptions { max_components, ..PlanOptions::new(T::ELEMENT, memory) }
    }

    /// Stream 0 or 1.
    pub fn stream(&self, number: usize) -> Stream {
        self.streams.get(number).map_or(Stream::DEFAULT, |stream| **stream)
    }

    pub fn array<T: Sample>(&self, values: &[T]) -> Array<T> {
        Array { host: values.to_vec(), device: self.gpu.map(|gpu| (gpu, Buffer::with(gpu, values).unwrap())) }
    }
}

pub struct Array<T> {
    host: Vec<T>,
    device: Option<(&'static DeviceContext, Buffer)>,
}

impl<T: Sample> Array<T> {
    fn start(&mut self) -> *mut T {
        self.device.as_ref().map_or(self.host.as_mut_ptr(), |(_, buffer)| buffer.address() as _)
    }

    pub fn span(&mut self) -> Span {
        Span { data: self.start().cast(), size: Some(self.host.len()) }
    }

    /// The array as `components` equal parts.
    pub fn field(&mut self, components: usize) -> Field<'_> {
        let size = self.host.len();
        // SAFETY: the array is borrowed, and holds `size` elements.
        unsafe { Field::from_raw(T::ELEMENT, self.start().cast(), Some(size), components, size / components) }
            .unwrap()
    }

    /// The array as points of `components` values each.
    pub fn adjacent(&mut self, components: usize) -> Field<'_> {
        let size = self.host.len();
        // SAFETY: the array is borrowed, and holds `size` elements.
        unsafe { Field::from_raw_adjacent(T::ELEMENT, self.start().cast(), Some(size), components) }.unwrap()
    }

    /// The same parts, passed as separate arrays.
    pub fn separate(&mut self, components: usize) -> Field<'_> {
        let size = self.host.len() / components;
        let starts: Vec<_> =
            (0..components).map(|part| self.start().wrapping_add(part * size).cast()).collect();
        // SAFETY: the array is borrowed, and each part holds `size` elements.
        unsafe { Field::from_raw_arrays(T::ELEMENT, &starts, Some(size)) }.unwrap()
    }

    pub fn put(&mut self, values: &[T]) {
        self.host.copy_from_slice(values);
        if let Some((gpu, buffer)) = &self.device {
            gpu.synchronize().and_then(|()| buffer.write(values)).unwrap();
        }
    }

    #[track_caller]
    pub fn assert_holds(&mut self, expected: &[T], case: impl Debug) {
        if let Some((gpu, buffer)) = &self.device {
            gpu.synchronize().and_then(|()| buffer.read(&mut self.host)).unwrap();
        }
        assert_eq!(self.host.len(), expected.len());
        for (position, (found, expected)) in self.host.iter().zip(expected).enumerate() {
            assert!(
                found.bits() == expected.bits(),
                "{case:?}: entry {position} is {found:?}, not {expected:?}"
            );
        }
    }
}

pub trait Sample: Value + Debug + From<i8> {
    const LOWEST: Self;
    const HIGHEST: Self;

    fn bits(self) -> u64;

    /// Floats round when they are added, and a few are zeros, infinities or NaNs of any kind.
    fn sample(random: &mut Rng) -> Self;
}

macro_rules! sample {
    ($type:ty, |$value:ident| $bits:expr, |$random:ident| $sample:expr) => {
        impl Sample for $type {
            const LOWEST: Self = Self::MIN;
            const HIGHEST: Self = Self::MAX;

            fn bits(self) -> u64 {
                let $value = self;
                $bits as u64
            }

            fn sample($random: &mut Rng) -> Self {
                $sample
            }
        }
    };
    ($type:ty) => {
        sample!($type, |value| value.to_bits(), |random| match random.u32(..400) {
            0 => -0.0,
            1 => 0.0,
            2 => Self::NEG_INFINITY,
            3 => Self::from_bits(Self::NEG_INFINITY.to_bits() + 5),
            _ => (random.f64() * 4.0 - 2.0) as Self,
        });
    };
}
sample!(f32);
sample!(f64);
sample!(i32, |value| value, |random| random.i32(..));
sample!(i64, |value| value, |random| random.i64(..));

/// Calls `$check::<T>` with the element type that `$seed` picks.
macro_rules! with_type_of_seed {
    ($check:ident($job:expr, $seed:expr)) => {
        [$check::<f64>, $check::<f32>, $check::<i32>, $check::<i64>][$seed as usize % 4]($job, $seed)
    };
}
pub(crate) use with_type_of_seed;

thread_local! {
    pub static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the layout is passed on unchanged, and `System` asks no more of it than this method does.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, address: *mut u8, layout: Layout) {
        // SAFETY: `alloc` took this block from `System`, with the same layout.
        unsafe { System.dealloc(address, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;
