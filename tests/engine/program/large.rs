//! Messages over 2 GiB, whose bytes a 32-bit count cannot hold.

use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd};

use haloex::{Block, Element, Halo, Op, Peer, Plan, Selection, Span};

use crate::array::Array;
use crate::job::{self, Job, RING_TAG};
use crate::{Case, Outcome, Skipped, cases};

pub const RING: &[Case] = cases![a_ring_message_over_two_gibibytes_crosses_mpi];
pub const PLANS: &[Case] =
    cases![a_message_over_two_gibibytes_crosses_mpi, a_message_over_two_gibibytes_crosses_a_receive_buffer];

const COUNT: usize = 300_000_000;

/// `COUNT` values in little memory: all its stretches are the same pages, but for the first page of each.
struct Hollow(*mut f64);

impl Hollow {
    const STRETCH: usize = 1 << 19;
    const BYTES: usize = 8 * COUNT.next_multiple_of(Self::STRETCH);

    fn new() -> Self {
        let (access, stretch_bytes) = (libc::PROT_READ | libc::PROT_WRITE, 8 * Self::STRETCH);
        // SAFETY: the file is new, and the fixed mappings replace only parts of the first, new one.
        unsafe {
            let (file, page) = (
                File::from_raw_fd(libc::memfd_create(c"hollow".as_ptr(), 0)),
                libc::sysconf(libc::_SC_PAGESIZE) as usize,
            );
            file.set_len(stretch_bytes as u64).unwrap();
            let start = libc::mmap(
                std::ptr::null_mut(),
                Self::BYTES,
                access,
                libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE,
                -1,
                0,
            );
            assert_ne!(start, libc::MAP_FAILED);
            for rest in (page..Self::BYTES).step_by(stretch_bytes).map(|offset| start.add(offset)) {
                let flags = libc::MAP_SHARED | libc::MAP_FIXED | libc::MAP_POPULATE;
                assert_eq!(libc::mmap(rest, stretch_bytes - page, access, flags, file.as_raw_fd(), 0), rest);
            }
            Self(start.cast())
        }
    }

    /// The first value of each stretch.
    fn marks(&mut self) -> impl Iterator<Item = &mut f64> {
        // SAFETY: each lies in a page of its own within the mapping.
        (0..COUNT).step_by(Self::STRETCH).map(|index| unsafe { &mut *self.0.add(index) })
    }

    fn span(&self) -> Span {
        Span { data: self.0.cast(), size: Some(COUNT) }
    }
}

impl Drop for Hollow {
    fn drop(&mut self) {
        // SAFETY: `new` mapped the range.
        unsafe { libc::munmap(self.0.cast(), Self::BYTES) };
    }
}

fn a_ring_message_over_two_gibibytes_crosses_mpi(job: &Job) -> Outcome {
    if job.size != 2 || job.gpu.is_some() {
        return Err(Skipped("needs exactly two ranks and host memory"));
    }
    let (mut sent, mut received, other) = (Hollow::new(), Hollow::new(), 1 - job.rank);
    let mark = |rank: usize, index: usize| (2 * index + rank + 1) as f64;
    sent.marks().enumerate().for_each(|(index, value)| *value = mark(job.rank, index));
    let _settings = job::set(&[("TRANSPORT", "mpi")]);
    let (send, recv, none) = (sent.span(), received.span(), haloex::mpi::no_rank());
    let halo = Halo { recv_start: recv, recv_end: recv, send_start: send, send_end: send };
    let (prev, next) = [(none, 1), (0, none)][job.rank];
    // SAFETY: with one neighbour, one array sends and one receives.
    unsafe {
        job.ring(Element::F64, RING_TAG).exchange(&[halo], COUNT, prev, next, haloex::device::Stream::DEFAULT)
    }
    .unwrap();
    received.marks().enumerate().for_each(|(index, value)| assert_eq!(*value, mark(other, index)));
    Ok(())
}

fn available_gibibytes() -> u64 {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    system.cgroup_limits().map_or(u64::MAX, |limits| limits.free_memory).min(system.available_memory()) >> 30
}

/// Rank 0 sends 300 million values to rank 1. One in every million is checked, and the last.
fn send_over_two_gibibytes(job: &Job, through_buffer: bool) -> Outcome {
    if job.size != 2 || job.any(available_gibibytes() < 12) {
        return Err(Skipped("needs exactly two ranks and 12 GiB of memory"));
    }
    let mut array = Array::<f64>::new(job, COUNT);
    let (mut mark, stream) = (Array::<f64>::new(job, 1), array.stream);
    mark.stream = stream;
    let mut round = 0.0;
    let _timeouts = job::set(&[("HANG_REPORT", "0"), ("TIMEOUT", "280")]);
    job.each_way(|transport| {
        if (transport == job.near()) != through_buffer {
            return;
        }
        let (all, none) = (Selection::from_boxes(vec![Block::run(0, COUNT)]), Selection::default());
        let peer = if job.rank == 0 {
            Peer { rank: 1, send: all, recv: none }
        } else {
            Peer { rank: 0, send: none, recv: all }
        };
        let mut plan =
            Plan::new(&job.context(), COUNT, vec![peer], &job.plan_options(Element::F64, 1)).unwrap();
        round += 0.125;
        let places = (0..COUNT).step_by(1_000_003).chain([COUNT - 1]);
        // SAFETY: both arrays outlive the copy.
        let copy = |to, from| unsafe { haloex::copy(Element::F64, job.memory, to, from, 1, stream) }.unwrap();
        for place in places.clone().filter(|_| job.rank == 0) {
            mark.load(&[place as f64 + round]);
            copy(array.span(place, 1), mark.span(0, 1));
        }
        plan.exchange(&mut array.field(1, COUNT), Op::Copy, stream).unwrap();
        for place in places {
            copy(mark.span(0, 1), array.span(place, 1));
            mark.assert_holds(&[place as f64 + round]);
        }
    })
}

fn a_message_over_two_gibibytes_crosses_mpi(job: &Job) -> Outcome {
    send_over_two_gibibytes(job, false)
}

fn a_message_over_two_gibibytes_crosses_a_receive_buffer(job: &Job) -> Outcome {
    send_over_two_gibibytes(job, true)
}
