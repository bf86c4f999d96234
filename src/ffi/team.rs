//! Teams of the caller's threads.

use std::cell::RefCell;
use std::sync::Mutex;

use super::handle::{self, Handle};
use super::status::haloex_status;
use super::{args, guard};
use crate::core::Result;
use crate::core::error::failure;
use crate::core::lock;
use crate::sys::team::{Leader, Team};

/// Lets threads that the caller runs, such as an OpenMP team, share the long passes of host rounds. The results
/// have the same bits as on one thread. Unlike other handles, it is used by all of its threads at once.
pub struct haloex_team;

/// Freeing the handle fails the team, which ends the waits on it and outdates the copies in `RECENT`.
pub(super) struct Owner(Team);

impl Drop for Owner {
    fn drop(&mut self) {
        self.0
            .fail(failure!(InvalidState, "the team has been freed; free it after all threads have returned"));
    }
}

impl Handle for haloex_team {
    type Object = Owner;
    const NOUN: &str = "team";
}

thread_local! {
    /// The handle that this thread used last, and its team. Without this, all threads would queue for the handle.
    static RECENT: RefCell<Option<(*mut haloex_team, Team)>> = const { RefCell::new(None) };
    /// The team that this thread has entered as thread 0.
    static ENTERED: RefCell<Option<(*mut haloex_team, Leader)>> = const { RefCell::new(None) };
}

fn with_team<T>(handle: *mut haloex_team, body: impl FnOnce(&Team) -> Result<T>) -> Result<T> {
    // A handle refuses a second thread, so the threads take turns.
    static TURN: Mutex<()> = Mutex::new(());
    RECENT.with_borrow_mut(|recent| match recent {
        Some((known, team)) if *known == handle && team.is_sound() => body(team),
        _ => {
            let turn = lock(&TURN);
            let team = handle::with(handle, |owner| Ok(owner.0.clone()))?;
            drop(turn);
            body(&recent.insert((handle, team)).1)
        }
    })
}

fn take_leader(handle: *mut haloex_team) -> Option<Leader> {
    // An exit handler may free a team after this thread's variables are gone.
    let entry = ENTERED.try_with(|entered| entered.borrow_mut().take_if(|(known, _)| *known == handle));
    entry.ok().flatten().map(|(_, leader)| leader)
}

/// Makes a team, and reads the HALOEX_* settings. One thread calls it. It is not collective, and needs no MPI.
///
/// # Safety
/// The caller owns `*team` until `haloex_team_free`; it is null after a failure.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn haloex_team_create(team: *mut *mut haloex_team) -> haloex_status {
    // SAFETY: `team` is null or writable, as the header asks.
    guard(|| unsafe { handle::create(team, || Team::new().map(Owner)) })
}

/// Each of the `size` threads calls this with its own number, from 0. Thread 0 returns once all have come, makes
/// ordinary host calls, and then calls `haloex_team_leave`. The other threads share those calls' passes, never call
/// MPI, and return after thread 0 has left. After a failure on any thread, all return it, and the team can only be
/// freed.
#[unsafe(no_mangle)]
pub extern "C" fn haloex_team_enter(team: *mut haloex_team, thread: i32, size: i32) -> haloex_status {
    guard(|| {
        let leader = with_team(team, |team| {
            let count = |name, value| args::count(name, value).map_err(|error| team.fail(error));
            team.enter(count("thread", thread)?, count("size", size)?)
        })?;
        if let Some(leader) = leader {
            ENTERED.set(Some((team, leader)));
        }
        Ok(())
    })
}

/// Lets the other threads return from `haloex_team_enter`. Only thread 0 calls it.
#[unsafe(no_mangle)]
pub extern "C" fn haloex_team_leave(team: *mut haloex_team) -> haloex_status {
    guard(|| match take_leader(team) {
        Some(leader) => leader.leave(),
        None => with_team(team, |_| {
            Err(failure!(
                InvalidState,
                "leave was called without enter as thread 0; call it on that thread alone"
            ))
        }),
    })
}

/// Frees a team and nulls `*team`; does nothing if that is null. Threads that are still inside return a failure.
///
/// # Safety
/// Ownership passes to the library. Other copies of the handle give an error from then on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn haloex_team_free(team: *mut *mut haloex_team) -> haloex_status {
    // SAFETY: `team` is null, or readable and writable, as the header asks.
    guard(|| unsafe {
        let _leader = take_leader(*args::input("team", team)?);
        handle::free(team)
    })
}
