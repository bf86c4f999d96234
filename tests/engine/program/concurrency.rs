//! Rounds on the GPU from several threads, and on several branches of a graph.

use std::sync::Barrier;

use haloex::device::{Graph, OwnedEvent, OwnedStream, Stream};
use haloex::{Result, Transport};

use crate::front::{Front, KINDS, Kind};
use crate::job::{self, Job};
use crate::solver::Gate;
use crate::{Case, Outcome, cases};

pub const GRAPHS: &[Case] = cases![four_large_exchanges_on_branches_of_one_graph_finish];

/// Rounds take another path for a while once threads have made some, so these run last.
pub const THREADS: &[Case] = cases![
    a_round_may_begin_and_end_on_the_own_streams_of_two_threads,
    two_threads_may_begin_in_different_orders_on_different_ranks,
];

/// A kernel for this many entries would take all the blocks that may wait.
fn large(job: &Job) -> usize {
    if job.simulated { 60_000 } else { 300_000 }
}

fn four_large_exchanges_on_branches_of_one_graph_finish(job: &Job) -> Outcome {
    let gpu = job.needs_gpu()?;
    job.needs_all_pairs()?;
    job.each_way(|transport| {
        for kinds in [[Kind::Plan; 4], KINDS].into_iter().filter(|_| transport == Transport::Ipc) {
            let mut fronts = kinds.map(|kind| Front::new(job, kind, large(job)));
            // A GPU starts branches in any order, and the simulator in that of their capture.
            if job.simulated && job.rank == 1 {
                fronts.reverse();
            }
            let (trunk, event) = (OwnedStream::new(gpu).unwrap(), OwnedEvent::new(gpu).unwrap());
            let follow =
                |later: Stream, earlier: Stream| event.record(earlier).and_then(|()| later.wait_for(*event));
            let fork_and_join = || -> Result<()> {
                for front in &mut fronts {
                    follow(front.array.stream, *trunk).and_then(|()| front.queue())?;
                }
                fronts.iter().try_for_each(|front| follow(*trunk, front.array.stream))
            };
            let graph = Graph::capture(gpu, *trunk, fork_and_join).unwrap();
            for late in 0..job.size {
                fronts.iter_mut().for_each(Front::load);
                gpu.synchronize().unwrap();
                job.barrier();
                job::sleep(if job.rank == late { 20 } else { 0 });
                // SAFETY: the fronts are waited for below.
                unsafe { graph.replay(*trunk) }.unwrap();
                for front in &mut fronts {
                    front.wait().unwrap();
                    front.assert_right();
                }
            }
        }
    })
}

/// Both threads pass the same handle, `cudaStreamPerThread`, and the first one's stream is held up. A ring makes one
/// exchange on each, and the second gives the right halos only behind the first.
fn a_round_may_begin_and_end_on_the_own_streams_of_two_threads(job: &Job) -> Outcome {
    let gpu = job.needs_gpu()?;
    job.needs_all_pairs().and(job.needs_threads())?;
    job.each_way(|_| {
        for kind in KINDS {
            let mut front = Front::new(job, kind, 300);
            // SAFETY: this is CUDA's handle for the calling thread's own stream.
            front.array.stream = unsafe { Stream::from_raw(2 as _) };
            Gate::new(front.array.stream).open_after(30);
            front.load();
            front.begin().unwrap();
            std::thread::scope(|scope| {
                scope.spawn(|| {
                    let _current = gpu.enter().unwrap();
                    if kind == Kind::Ring { front.queue() } else { front.end() }.unwrap();
                    front.assert_right();
                });
            });
            front.wait().unwrap();
        }
    })
}

/// The GPU may put two streams on one hardware queue. Giving both threads one stream makes that certain.
fn two_threads_may_begin_in_different_orders_on_different_ranks(job: &Job) -> Outcome {
    let gpu = job.needs_gpu()?;
    job.needs_all_pairs().and(job.needs_threads())?;
    job.each_way(|_| {
        for kinds in [[Kind::Plan, Kind::Ring], [Kind::Gather, Kind::Grid]] {
            let (queue, start) = (OwnedStream::new(gpu).unwrap(), &Barrier::new(2));
            let mut fronts = kinds.map(|kind| Front::new(job, kind, 300));
            job.barrier();
            std::thread::scope(|scope| {
                for (number, front) in fronts.iter_mut().enumerate() {
                    front.array.stream = *queue;
                    scope.spawn(move || {
                        let _current = gpu.enter().unwrap();
                        for round in 0..2 {
                            front.load();
                            start.wait();
                            job::sleep(if (number + round + job.rank).is_multiple_of(2) { 0 } else { 10 });
                            match round {
                                0 => front.queue(),
                                _ => front.begin().and_then(|()| front.end()),
                            }
                            .unwrap();
                            start.wait();
                            front.wait().unwrap();
                            front.assert_right();
                        }
                    });
                }
            });
        }
    })
}
