//! Deals the pieces of one pass among a team's threads, by work stealing.
//!
//! Each thread has a lane of pieces. It takes its own from the back, and then the others' from the front, so a thread
//! that has lost its core holds up only the piece that it is working on.
//!
//! ```text
//! thread 0                              any thread
//! write the pass
//! fill the lanes (release)  --------->  take a piece (acquire)
//!                                       read the pass, and do the pieces that it gets
//! wait for all pieces (acquire)  <----  count them as done (release)
//! ```
//!
//! The pass lives on thread 0's stack. A thread reads it only between taking a piece and counting it, and thread 0
//! cannot return during that time.

use std::any::Any;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};

use crate::core::Result;
use crate::core::lock;

/// More pieces than this would balance the threads no better.
const MOST_PIECES_PER_THREAD: usize = 64;

/// Polls before a wait starts to yield its core. They take some tens of microseconds.
const SPINS: u32 = 1024;

pub(super) struct Dealer {
    lanes: Box<[Lane]>,
    /// The [`Pass`] whose pieces are in the lanes.
    pass: Line<AtomicPtr<()>>,
    done: Line<AtomicUsize>,
}

/// Keeps a word that changes off the cache lines that others poll.
#[derive(Default)]
#[repr(align(128))]
struct Line<T>(T);

/// The pieces that are left, as `first << 32 | end`.
type Lane = Line<AtomicU64>;

struct Pass<'a> {
    count: usize,
    pieces: usize,
    work: &'a (dyn Fn(Range<usize>) + Sync),
    /// A panic must not unwind thread 0 while others use its stack, nor leave a piece uncounted. It waits here.
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl Lane {
    fn take(&self, is_own: bool) -> Option<usize> {
        let split = |word: u64| ((word >> 32) as usize, word as u32 as usize);
        let shorten =
            |word| (split(word).0 < split(word).1).then(|| if is_own { word - 1 } else { word + (1 << 32) });
        let (first, end) = split(self.0.fetch_update(Acquire, Relaxed, shorten).ok()?);
        Some(if is_own { end - 1 } else { first })
    }
}

impl Dealer {
    pub(super) fn new(threads: usize) -> Self {
        Self {
            lanes: (0..threads).map(|_| Lane::default()).collect(),
            pass: Line::default(),
            done: Line::default(),
        }
    }

    /// Thread 0's side of [`share`](super::share).
    ///
    /// # Safety
    /// No other call of this may be under way, since there is one set of lanes.
    pub(super) unsafe fn deal(
        &self,
        threads: usize,
        count: usize,
        grain: usize,
        work: &(dyn Fn(Range<usize>) + Sync),
        meanwhile: &mut dyn FnMut() -> Result<()>,
    ) -> Result<()> {
        let pieces = (count / grain).min(MOST_PIECES_PER_THREAD * threads);
        let pass = Pass { count, pieces, work, panic: Mutex::new(None) };
        self.pass.0.store(std::ptr::from_ref(&pass).cast_mut().cast(), Relaxed);
        self.done.0.store(0, Relaxed);
        let start = |thread: usize| (thread * pieces).div_ceil(threads) as u64;
        for (thread, lane) in self.lanes[..threads].iter().enumerate() {
            lane.0.store(start(thread) << 32 | start(thread + 1), Release);
        }

        let mut outcome = Ok(());
        let own = self.sweep(&pass, 0, threads, None, &mut || {
            if outcome.is_ok() {
                outcome = meanwhile();
            }
        });
        // This wait has no timeout, because the threads that it waits for are in the middle of `work`.
        let mut backoff = Backoff::default();
        while own + self.done.0.load(Acquire) < pieces {
            backoff.pause();
        }
        let panic = lock(&pass.panic).take();
        panic.map_or(outcome, |panic| resume_unwind(panic))
    }

    /// Works on the current pass if `thread`'s lane holds a piece, and returns whether it did.
    pub(super) fn help(&self, thread: usize, threads: usize) -> bool {
        let Some(first) = self.lanes[thread].take(true) else { return false };
        // SAFETY: this thread holds a piece that is not yet counted, so `deal` has not returned.
        let pass = unsafe { &*self.pass.0.load(Relaxed).cast::<Pass>() };
        let done = self.sweep(pass, thread, threads, Some(first), &mut || ());
        self.done.0.fetch_add(done, Release);
        true
    }

    /// Does `first` and all the pieces that `thread` can get, and returns their number.
    fn sweep(
        &self,
        pass: &Pass,
        thread: usize,
        threads: usize,
        first: Option<usize>,
        between: &mut dyn FnMut(),
    ) -> usize {
        let from_lane = |lane: usize| std::iter::from_fn(move || self.lanes[lane].take(lane == thread));
        let mut done = 0;
        for piece in first.into_iter().chain((thread..threads).chain(0..thread).flat_map(from_lane)) {
            let run = || {
                (pass.work)(piece * pass.count / pass.pieces..(piece + 1) * pass.count / pass.pieces);
                between();
            };
            if let Err(panic) = catch_unwind(AssertUnwindSafe(run)) {
                *lock(&pass.panic) = Some(panic);
            }
            done += 1;
        }
        done
    }
}

/// A wait among threads. Unlike a wait for a peer it never calls MPI, which only thread 0 may do.
#[derive(Default)]
pub(super) struct Backoff(u32);

impl Backoff {
    /// Call it after each poll that found nothing. Returns whether the wait has become long.
    pub(super) fn pause(&mut self) -> bool {
        let is_long = self.0 == SPINS;
        if is_long {
            std::thread::yield_now();
        } else {
            self.0 += 1;
            std::hint::spin_loop();
        }
        is_long
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicBool;

    use super::*;
    use crate::core::error::failure;

    /// Runs `body` as thread 0 of four, of which the last never comes.
    fn with_helpers(body: impl FnOnce(&Dealer)) {
        let (dealer, is_over) = (Dealer::new(4), AtomicBool::new(false));
        std::thread::scope(|scope| {
            for thread in 1..3 {
                let (dealer, is_over) = (&dealer, &is_over);
                scope.spawn(move || {
                    while !is_over.load(Relaxed) {
                        dealer.help(thread, 4);
                        std::thread::yield_now();
                    }
                });
            }
            let outcome = catch_unwind(AssertUnwindSafe(|| body(&dealer)));
            is_over.store(true, Relaxed);
            outcome.unwrap();
        });
    }

    #[test]
    fn every_item_is_done_once_even_if_a_thread_is_away_or_polling_fails() {
        with_helpers(|dealer| {
            for count in (2..2000).step_by(7) {
                let visits: Vec<_> = (0..count).map(|_| AtomicUsize::new(0)).collect();
                let work = |range: Range<usize>| {
                    visits[range].iter().for_each(|visit| _ = visit.fetch_add(1, Relaxed))
                };
                let mut polls = 0;
                let mut poll = || {
                    polls += 1;
                    Err(failure!(PeerFailed, "gone"))
                };
                // SAFETY: only this thread deals.
                let outcome = unsafe { dealer.deal(4, count, 1 + count % 2, &work, &mut poll) };
                assert!(visits.iter().all(|visit| visit.load(Relaxed) == 1), "{count} items");
                assert_eq!(polls, usize::from(outcome.is_err()));
            }
        });
    }

    #[test]
    fn another_thread_takes_a_piece_and_its_panic_reaches_thread_0() {
        with_helpers(|dealer| {
            let (leader, is_helped) = (std::thread::current().id(), AtomicBool::new(false));
            let work = |_: Range<usize>| {
                if std::thread::current().id() != leader {
                    is_helped.store(true, Relaxed);
                    resume_unwind(Box::new(7));
                }
                while !is_helped.load(Relaxed) {
                    std::thread::yield_now();
                }
            };
            // SAFETY: only this thread deals.
            let outcome =
                catch_unwind(AssertUnwindSafe(|| unsafe { dealer.deal(4, 8, 1, &work, &mut || Ok(())) }));
            assert_eq!(outcome.unwrap_err().downcast_ref(), Some(&7));
        });
    }
}
