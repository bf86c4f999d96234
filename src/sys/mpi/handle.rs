//! The life of a communicator's handle, and of MPI itself.
//!
//! MPI calls an attribute's callback when its communicator is freed, and those of `MPI_COMM_SELF` at the start of
//! `MPI_Finalize`. That is how haloex learns of both, whoever makes the call.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use mpi_sys as sys;

use super::call::check;
use super::runtime::{ensure_not_finalized, world_rank};
use crate::core::error::ensure;
use crate::core::{Result, lock, process};

/// What becomes of a communicator when its last user has gone.
#[derive(Clone, Copy, Debug)]
pub(super) enum Disposal {
    /// It is someone else's.
    Borrowed,
    Freed,
    /// It is left to `MPI_Finalize`.
    Kept,
    /// It joins the [`Retired`] ones. Each of `ranks` ranks holds one communicator with this token.
    Retired {
        token: i64,
        ranks: i32,
    },
}

#[derive(Debug)]
struct Raw(sys::MPI_Comm);

// SAFETY: a communicator is a handle that any thread may use, as far as MPI's thread level allows.
unsafe impl Send for Raw {}
// SAFETY: as above, and the handle never changes.
unsafe impl Sync for Raw {}

#[derive(Debug)]
pub(super) struct Handle {
    raw: Raw,
    freed: AtomicBool,
    disposal: Mutex<Disposal>,
}

static AT_FINALIZE: Mutex<Vec<fn()>> = Mutex::new(Vec::new());
static RETIRED: Mutex<Vec<(i64, i32, Raw)>> = Mutex::new(Vec::new());

/// Has `action` run at the start of `MPI_Finalize`, while MPI still works.
pub(crate) fn at_finalize(action: fn()) {
    lock(&AT_FINALIZE).push(action);
}

extern "C" fn never_copy(
    _: sys::MPI_Comm,
    _: c_int,
    _: *mut c_void,
    _: *mut c_void,
    _: *mut c_void,
    copy: *mut c_int,
) -> c_int {
    // SAFETY: MPI passes the address of the answer.
    unsafe { copy.write(0) };
    0
}

extern "C" fn on_free(_: sys::MPI_Comm, _: c_int, value: *mut c_void, _: *mut c_void) -> c_int {
    // SAFETY: `Handle::new` made the value from a weak reference, and MPI gives it back once.
    if let Some(handle) = unsafe { Weak::from_raw(value.cast::<Handle>()) }.upgrade() {
        handle.freed.store(true, Relaxed);
    }
    0
}

extern "C" fn on_finalize(_: sys::MPI_Comm, _: c_int, _: *mut c_void, _: *mut c_void) -> c_int {
    _ = std::panic::catch_unwind(|| {
        std::mem::take(&mut *lock(&AT_FINALIZE)).iter().for_each(|action| action())
    });
    process::set_ending();
    0
}

/// The key of the attribute that leads from a communicator to its [`Handle`]. The first call also watches for
/// `MPI_Finalize`.
fn handle_key() -> c_int {
    static KEY: OnceLock<c_int> = OnceLock::new();
    *KEY.get_or_init(|| {
        let (mut key, mut finalize_key) = (0, 0);
        world_rank();
        // SAFETY: MPI runs, and the callbacks have the signatures that it asks for.
        unsafe {
            sys::MPI_Comm_create_keyval(Some(never_copy), Some(on_free), &mut key, null_mut());
            sys::MPI_Comm_create_keyval(Some(never_copy), Some(on_finalize), &mut finalize_key, null_mut());
            sys::MPI_Comm_set_attr(sys::RSMPI_COMM_SELF, finalize_key, null_mut());
        }
        key
    })
}

impl Handle {
    /// The one handle of a live communicator. Sharing it keeps a communicator of haloex's own from being freed
    /// under a borrower.
    pub(super) fn new(raw: sys::MPI_Comm, disposal: Disposal) -> Result<Arc<Self>> {
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let (key, _turn) = (handle_key(), lock(&ONE_AT_A_TIME));
        let (mut value, mut found) = (std::ptr::null::<Self>(), 0);
        // SAFETY: the communicator is live, and the attribute's value is a weak reference that it still owns.
        unsafe {
            check(
                "MPI_Comm_get_attr",
                sys::MPI_Comm_get_attr(raw, key, (&raw mut value).cast(), &mut found),
            )?;
            if let Some(known) =
                (found != 0).then(|| std::mem::ManuallyDrop::new(Weak::from_raw(value)).upgrade()).flatten()
            {
                return Ok(known);
            }
        }
        let handle = Arc::new(Self { raw: Raw(raw), freed: false.into(), disposal: disposal.into() });
        let value = Arc::downgrade(&handle).into_raw().cast_mut().cast();
        // SAFETY: the communicator is live, and `on_free` takes the reference back.
        check("MPI_Comm_set_attr", unsafe { sys::MPI_Comm_set_attr(raw, key, value) }).map(|()| handle)
    }

    /// MPI's handle, if it may still be used.
    #[inline]
    pub(super) fn raw(&self) -> Result<sys::MPI_Comm> {
        ensure_not_finalized("exchange")?;
        ensure!(
            !self.freed.load(Relaxed),
            InvalidState,
            "the communicator has been freed; keep it until the last exchange on it"
        );
        Ok(self.raw.0)
    }

    pub(super) fn dispose(&self, disposal: Disposal) {
        *lock(&self.disposal) = disposal;
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        let Ok(mut raw) = self.raw() else { return };
        match *lock(&self.disposal) {
            Disposal::Borrowed | Disposal::Kept => {}
            // SAFETY: haloex made the communicator, and MPI keeps it until pending operations end.
            Disposal::Freed => _ = unsafe { sys::MPI_Comm_free(&mut raw) },
            Disposal::Retired { token, ranks } => lock(&RETIRED).push((token, ranks, Raw(raw))),
        }
    }
}

/// The communicators that this rank has finished with.
///
/// `MPI_Comm_free` is collective and may block, but each rank frees its plans at its own time. So a communicator
/// waits here until a later collective call finds that all its ranks have retired it.
pub(crate) struct Retired;

impl Retired {
    /// The tokens of those that were made by so many ranks together.
    pub(crate) fn tokens(ranks: i32) -> Vec<i64> {
        lock(&RETIRED).iter().filter(|retired| retired.1 == ranks).map(|retired| retired.0).collect()
    }

    /// Takes one out of the list, if it is there. It goes back unless it is freed.
    pub(crate) fn take(token: i64, ranks: i32) -> Option<Taken> {
        let mut retired = lock(&RETIRED);
        let place = retired.iter().position(|retired| (retired.0, retired.1) == (token, ranks))?;
        let disposal = Disposal::Retired { token, ranks }.into();
        Some(Taken(Handle { raw: retired.remove(place).2, freed: false.into(), disposal }))
    }
}

/// A retired communicator that one thread is about to free.
pub(crate) struct Taken(Handle);

impl Taken {
    /// Collective over the communicator.
    pub(crate) fn free(self) {
        self.0.dispose(Disposal::Freed);
    }
}
