//! The watchdog's thread. It runs while there is something to watch, and calls neither CUDA nor MPI.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use crate::core::error::failure;
use crate::core::{Result, lock};

const PERIOD: Duration = Duration::from_millis(50);

/// Waits on a GPU that the thread looks at in each period.
pub(crate) trait Patrolled: Send + 'static {
    fn review(&mut self);
}

type Shared = Arc<Mutex<dyn Patrolled>>;

/// All that is watched, and whether the thread runs.
static WATCHED: Mutex<(Vec<Shared>, bool)> = Mutex::new((Vec::new(), false));

/// Keeps something watched until drop.
pub(crate) struct Patrol<T: Patrolled>(Arc<Mutex<T>>);

impl<T: Patrolled> Patrol<T> {
    pub(crate) fn new(watched: T) -> Result<Self> {
        Self::of(Arc::new(Mutex::new(watched)))
    }

    pub(super) fn of(watched: Arc<Mutex<T>>) -> Result<Self> {
        let (all, running) = &mut *lock(&WATCHED);
        if !*running {
            let thread = std::thread::Builder::new()
                .name("haloex-watchdog".into())
                .stack_size(256 << 10)
                .spawn(patrol);
            thread.map_err(|cause| {
                failure!(OutOfMemory, "cannot start a thread ({cause}); raise `ulimit -u`")
            })?;
            *running = true;
        }
        all.push(watched.clone());
        Ok(Self(watched))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        lock(&self.0)
    }
}

impl<T: Patrolled> Drop for Patrol<T> {
    fn drop(&mut self) {
        lock(&WATCHED).0.retain(|other| !std::ptr::addr_eq(Arc::as_ptr(other), Arc::as_ptr(&self.0)));
    }
}

fn patrol() {
    loop {
        std::thread::sleep(PERIOD);
        let (all, running) = &mut *lock(&WATCHED);
        all.iter().for_each(|watched| lock(watched).review());
        if all.is_empty() {
            *running = false;
            return;
        }
    }
}
