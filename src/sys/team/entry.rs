//! How threads enter and leave a team, and how its thread 0 hands them a pass.

use std::cell::Cell;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, OnceLock};

use super::pieces::{Backoff, Dealer};
use crate::core::error::{ensure, failure};
use crate::core::limits::MAX_THREADS;
use crate::core::{Error, Result, Settings, Timeouts};
use crate::sys::mpi;
use crate::sys::wait::Stall;

/// Lets threads that the caller runs share host rounds. The results have the same bits as on one thread.
///
/// Clones stand for the same team. After any failure, all its threads return that error, as does every later entry.
#[derive(Clone)]
pub struct Team(Arc<Shared>);

struct Shared {
    timeouts: Timeouts,
    failure: OnceLock<Error>,
    seats: Box<[Seat]>,
    dealer: Dealer,
}

/// The team's size as one thread gave it, or 0 while that thread is outside. Each thread polls its own cache line.
#[derive(Default)]
#[repr(align(128))]
struct Seat(AtomicUsize);

/// Thread 0's stay in a [`Team`]. Dropping it leaves the team.
#[must_use = "dropping it leaves the team at once"]
pub struct Leader {
    team: Team,
    size: usize,
    /// It belongs to the thread whose `LED` points to its team.
    thread: PhantomData<*const ()>,
}

thread_local! {
    /// The team that this thread leads, which its [`Leader`] keeps alive, and the team's size.
    static LED: Cell<Option<(*const Shared, usize)>> = const { Cell::new(None) };
}

impl Team {
    /// Reads the `HALOEX_*` variables. It is not collective, and needs no MPI.
    pub fn new() -> Result<Self> {
        // Messages name the rank, and this is the last chance to ask MPI for it on a thread that may.
        mpi::world_rank();
        Ok(Self(Arc::new(Shared {
            timeouts: Settings::from_env()?.timeouts,
            failure: OnceLock::new(),
            seats: (0..MAX_THREADS).map(|_| Seat::default()).collect(),
            dealer: Dealer::new(MAX_THREADS),
        })))
    }

    /// Each of the `size` threads calls this with its own number, from 0. Thread 0 returns a [`Leader`] once all have
    /// come, and then sees all that they wrote before. The others work for it until it leaves, and return `None`.
    pub fn enter(&self, thread: usize, size: usize) -> Result<Option<Leader>> {
        let team = &*self.0;
        let entered = team.take_seat(thread, size).and_then(|()| match thread {
            0 => team.wait_for_all(size),
            _ => team.serve(thread, size),
        });
        entered.map_err(|error| self.fail(error))?;
        Ok((thread == 0).then(|| {
            LED.set(Some((team, size)));
            Leader { team: self.clone(), size, thread: PhantomData }
        }))
    }

    /// Ends all waits on the team with `error`, unless it has failed before. Returns the first failure.
    #[cold]
    pub(crate) fn fail(&self, error: Error) -> Error {
        self.0.failure.get_or_init(|| error).clone()
    }

    /// Whether the team can still be entered.
    pub(crate) fn is_sound(&self) -> bool {
        self.0.failure.get().is_none()
    }
}

impl Shared {
    fn check(&self) -> Result<()> {
        self.failure.get().map_or(Ok(()), |error| Err(error.clone()))
    }

    fn take_seat(&self, thread: usize, size: usize) -> Result<()> {
        self.check()?;
        ensure!(
            size <= MAX_THREADS,
            Limit,
            "size is {size}, past the limit of {MAX_THREADS} threads; use more ranks"
        );
        ensure!(
            thread < size,
            InvalidArgument,
            "thread is {thread} but size is {size}; number the team's threads from 0"
        );
        ensure!(LED.get().is_none(), InvalidState, "this thread leads a team already; call leave first");
        // This publishes the thread's earlier writes to thread 0, which passes them on with each piece of work.
        ensure!(
            self.seats[thread].0.compare_exchange(0, size, Release, Relaxed).is_ok(),
            InvalidState,
            "thread {thread} has entered the team already; give each thread its own number"
        );
        Ok(())
    }

    fn is_inside(&self, thread: usize) -> bool {
        self.seats[thread].0.load(Acquire) != 0
    }

    /// Thread 0's part of an entry.
    fn wait_for_all(&self, size: usize) -> Result<()> {
        let (mut backoff, mut stall) = (Backoff::default(), None);
        let missing = || {
            let numbers: Vec<_> = (1..size)
                .filter(|thread| !self.is_inside(*thread))
                .map(|thread| thread.to_string())
                .collect();
            format!("thread {} to enter a team of {size}", numbers.join(", "))
        };
        for thread in 1..size {
            while !self.is_inside(thread) {
                self.check()?;
                if backoff.pause() {
                    review(&mut stall, self.timeouts, missing)?;
                }
            }
            let theirs = self.seats[thread].0.load(Relaxed);
            ensure!(
                theirs == size,
                Mismatch,
                "size is {size} on thread 0 but {theirs} on thread {thread}; pass the team's size on all its threads"
            );
        }
        Ok(())
    }

    /// Another thread's part of an entry: it works until thread 0 clears its seat.
    fn serve(&self, thread: usize, size: usize) -> Result<()> {
        let (mut backoff, mut stall) = (Backoff::default(), None);
        while self.is_inside(thread) {
            self.check()?;
            if self.dealer.help(thread, size) {
                (backoff, stall) = (Backoff::default(), None);
            } else if backoff.pause() {
                let (mut timeouts, is_led) =
                    (self.timeouts, self.is_inside(0) && thread < self.seats[0].0.load(Relaxed));
                if is_led {
                    // Thread 0 may be waiting for a thread or a rank, and its own report says more, so it goes first.
                    let doubled =
                        |limit: Option<_>| limit.map(|limit: std::time::Duration| limit.saturating_mul(2));
                    (timeouts.hang_report, timeouts.timeout) =
                        (doubled(timeouts.hang_report), doubled(timeouts.timeout));
                }
                // The lowest of the waiting threads reports for them all.
                timeouts.hang_report =
                    timeouts.hang_report.filter(|_| !(1..thread).any(|lower| self.is_inside(lower)));
                let call = if is_led { "leave" } else { "enter" };
                review(&mut stall, timeouts, || format!("thread 0 to {call} a team of {size}"))?;
            }
        }
        Ok(())
    }
}

fn review(stall: &mut Option<Stall>, timeouts: Timeouts, what: impl Fn() -> String) -> Result<()> {
    stall.get_or_insert_with(Stall::new).review(&timeouts, &what).map_err(|_| {
        failure!(
            Timeout,
            "timed out after {:?} waiting for {}; check that every thread enters and thread 0 leaves, or raise \
             HALOEX_TIMEOUT",
            timeouts.timeout.unwrap_or_default(),
            what()
        )
    })
}

impl Leader {
    /// Lets the other threads return. They see all that was written until now. Fails if the team has failed.
    pub fn leave(self) -> Result<()> {
        self.team.0.check()
    }
}

impl Drop for Leader {
    fn drop(&mut self) {
        LED.set(None);
        // Seat 0 goes last, so that the next thread 0 finds the others empty.
        self.team.0.seats[..self.size].iter().rev().for_each(|seat| seat.0.store(0, Release));
    }
}

/// Whether this thread leads a team of several threads.
#[inline]
pub(crate) fn is_led() -> bool {
    LED.get().is_some_and(|(_, size)| size > 1)
}

/// Calls `work` on pieces that cover `0..count` once, and returns when all are done. A piece has about `grain` items or
/// more, which should be worth a few microseconds. If this thread leads a team, thread `t` of `n` starts on the `t`-th
/// of `n` equal parts, as under OpenMP's static schedule. A thread takes its part's pieces from the last to the first.
///
/// This thread calls `meanwhile` after each of its pieces. If that fails, pieces may be left undone.
#[inline]
pub(crate) fn share(
    count: usize,
    grain: usize,
    work: impl Fn(Range<usize>) + Sync,
    mut meanwhile: impl FnMut() -> Result<()>,
) -> Result<()> {
    if count >= 2 * grain
        && let Some((team, size @ 2..)) = LED.get()
    {
        LED.set(None);
        let _restored = Restored(team, size);
        // SAFETY: `LED` is set only while this thread's `Leader` holds the team, and it is empty during this pass, so
        // no second pass can be dealt.
        return unsafe { (*team).dealer.deal(size, count, grain, &work, &mut meanwhile) };
    }
    let mut end = count;
    while end > 0 {
        let start = end.saturating_sub(2 * grain);
        work(start..end);
        meanwhile()?;
        end = start;
    }
    Ok(())
}

/// Puts the team back into `LED` when a pass ends, however it does.
struct Restored(*const Shared, usize);

impl Drop for Restored {
    fn drop(&mut self) {
        LED.set(Some((self.0, self.1)));
    }
}
