//! Handles: what C holds in place of a pointer to an object.
//!
//! Fortran copies derived types freely, so a freed object's handle often lives on. A handle is
//! therefore not an address but a slot's number and the generation of that slot. Slots are never
//! released, so any value can be checked, and a call takes no lock but its own slot's.

use std::any::Any;
use std::cell::UnsafeCell;
use std::ptr::{null_mut, without_provenance_mut};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Mutex, OnceLock};

use super::args;
use crate::core::error::{ensure, failure};
use crate::core::{Error, Result};

/// An opaque C type, and the object that its pointers stand for.
pub(super) trait Handle {
    type Object: Send + 'static;
    /// What messages call it.
    const NOUN: &str;
}

const CHUNK_SLOTS: usize = 256;
const CHUNKS: usize = 4096;

// A handle is `generation << 32 | slot << 4`. A slot's state is its live handle plus these flags, or 0.
const BUSY: u64 = 1;
const BROKEN: u64 = 2;
const SLOT_SHIFT: u32 = 4;

/// On a cache line of its own, because threads that use different plans write neighbouring states.
#[derive(Default)]
#[repr(align(64))]
struct Slot {
    state: AtomicU64,
    object: UnsafeCell<Option<Box<dyn Any + Send>>>,
}

// SAFETY: `object` is reached only by the thread that set `BUSY`, or that took the slot from `VACANT`.
unsafe impl Sync for Slot {}

static SLOTS: [OnceLock<Box<[Slot]>>; CHUNKS] = [const { OnceLock::new() }; CHUNKS];

/// The next handle of each released slot, and the number of slots ever used.
static VACANT: Mutex<(Vec<u64>, usize)> = Mutex::new((Vec::new(), 0));

fn slot_number(id: u64) -> usize {
    (id as u32 >> SLOT_SHIFT) as usize
}

/// Sole use of a slot. Dropping it stores `afterwards` as the slot's state.
struct Claim {
    slot: &'static Slot,
    afterwards: u64,
}

impl Claim {
    #[inline]
    fn new(id: u64, state: u64, noun: &str) -> Result<Self> {
        let number = slot_number(id);
        let chunk = SLOTS.get(number / CHUNK_SLOTS).and_then(OnceLock::get);
        let Some(chunk) = chunk.filter(|_| id != 0 && id & (BUSY | BROKEN) == 0) else {
            return Err(refusal(id, 0, noun));
        };
        let slot = &chunk[number % CHUNK_SLOTS];
        match slot.state.compare_exchange(state, state | BUSY, Acquire, Relaxed) {
            Ok(_) => Ok(Self { slot, afterwards: state }),
            Err(found) => Err(refusal(id, found, noun)),
        }
    }

    #[inline]
    fn contents(&mut self) -> &mut Option<Box<dyn Any + Send>> {
        // SAFETY: there is one claim on a slot at a time.
        unsafe { &mut *self.slot.object.get() }
    }

    #[inline]
    fn object<H: Handle>(&mut self) -> Result<&mut H::Object> {
        let object = self.contents().as_mut().and_then(|object| object.downcast_mut());
        let noun = H::NOUN;
        object.ok_or_else(|| failure!(InvalidArgument, "{noun} is another kind of handle; pass a {noun}"))
    }
}

impl Drop for Claim {
    #[inline]
    fn drop(&mut self) {
        self.slot.state.store(self.afterwards, Release);
    }
}

#[cold]
fn refusal(id: u64, state: u64, noun: &str) -> Error {
    if id == 0 {
        failure!(InvalidArgument, "{noun} is null: it was never created, or has been freed; create it first")
    } else if state & !(BUSY | BROKEN) != id {
        failure!(
            InvalidArgument,
            "{noun} ({id:#x}) is not a live handle: it was freed through a copy, or never created; create it first"
        )
    } else if state & BUSY != 0 {
        failure!(InvalidState, "the {noun} is in use by another thread; give each thread its own {noun}")
    } else {
        failure!(InvalidState, "an earlier call on this {noun} met a fault in haloex; free it")
    }
}

/// Gives `object` a handle, which owns it until [`free`].
pub(super) fn new<H: Handle>(object: H::Object) -> Result<*mut H> {
    let id = {
        let (released, used) = &mut *crate::core::lock(&VACANT);
        if released.is_empty() {
            ensure!(
                *used < CHUNKS * CHUNK_SLOTS,
                Limit,
                "{used} objects are alive, which is the limit; free some"
            );
            released.push(1 << 32 | (*used as u64) << SLOT_SHIFT);
            *used += 1;
        }
        released.pop().expect("a slot was just added")
    };
    let number = slot_number(id);
    let chunk =
        SLOTS[number / CHUNK_SLOTS].get_or_init(|| (0..CHUNK_SLOTS).map(|_| Slot::default()).collect());
    *Claim { slot: &chunk[number % CHUNK_SLOTS], afterwards: id }.contents() = Some(Box::new(object));
    Ok(without_provenance_mut(id as usize))
}

/// Lends the object to `body`. Meanwhile any other call on it fails at once.
#[inline]
pub(super) fn with<H: Handle, T>(
    handle: *const H,
    body: impl FnOnce(&mut H::Object) -> Result<T>,
) -> Result<T> {
    let id = handle.addr() as u64;
    let mut claim = Claim::new(id, id, H::NOUN)?;
    // This stays only if `body` panics.
    claim.afterwards = id | BROKEN;
    let result = claim.object::<H>().and_then(body);
    claim.afterwards = id;
    result
}

/// Sets `*out` to a handle of what `make` returns, or to null if it fails.
///
/// # Safety
/// `out` must be null or writable.
pub(super) unsafe fn create<H: Handle>(
    out: *mut *mut H,
    make: impl FnOnce() -> Result<H::Object>,
) -> Result<()> {
    // SAFETY: `out` is null, which `output` refuses, or writable until this call returns.
    let out = unsafe { args::output(H::NOUN, out) }.map(|out| out.write(null_mut()));
    // `make` may be collective, so it runs even where its result cannot be kept.
    let object = make()?;
    *out? = new(object)?;
    Ok(())
}

/// Drops the object of `*handle`, if that is not null. Nulls it unless it still stands for an object.
///
/// # Safety
/// `handle` must be null, or readable and writable.
pub(super) unsafe fn free<H: Handle>(handle: *mut *mut H) -> Result<()> {
    // SAFETY: `handle` is null, which `output` refuses, or holds a pointer's value that may be overwritten.
    let handle = unsafe { args::output(H::NOUN, handle)?.assume_init_mut() };
    let id = handle.addr() as u64;
    if id == 0 {
        return Ok(());
    }
    let claim = Claim::new(id, id | BROKEN, H::NOUN).or_else(|_| Claim::new(id, id, H::NOUN));
    let mut claim = claim.inspect_err(|error| {
        if error.status() == crate::core::Status::InvalidArgument {
            *handle = null_mut();
        }
    })?;
    claim.object::<H>()?;
    let object = claim.contents().take();
    claim.afterwards = 0;
    drop(claim);
    *handle = null_mut();
    // A slot whose generations are used up is retired.
    crate::core::lock(&VACANT).0.extend(id.checked_add(1 << 32));
    drop(object);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::Status;

    struct Number;
    struct Word;

    impl Handle for Number {
        type Object = u32;
        const NOUN: &str = "number";
    }

    impl Handle for Word {
        type Object = String;
        const NOUN: &str = "word";
    }

    fn read(handle: *const Number) -> std::result::Result<u32, Status> {
        with(handle, |number| Ok(*number)).map_err(|error| error.status())
    }

    fn release(handle: &mut *mut Number) -> std::result::Result<(), Status> {
        // SAFETY: the pointer comes from a reference.
        unsafe { free(handle) }.map_err(|error| error.status())
    }

    #[test]
    fn a_copy_of_a_freed_handle_does_not_reach_the_next_object_in_its_slot() {
        let mut first = new::<Number>(1).unwrap();
        let mut copy = first;
        release(&mut first).unwrap();
        let second = new::<Number>(2).unwrap();
        assert_eq!(read(copy), Err(Status::InvalidArgument));
        assert_eq!(release(&mut copy), Err(Status::InvalidArgument));
        assert!(first.is_null() && copy.is_null());
        assert_eq!(read(second), Ok(2));
    }

    #[test]
    fn values_that_are_not_handles_of_this_kind_are_refused() {
        let word = new::<Word>("one".into()).unwrap();
        for value in [0, 1, 16, usize::MAX, &raw const word as usize, word.addr()] {
            assert_eq!(read(without_provenance_mut(value)), Err(Status::InvalidArgument), "{value:#x}");
        }
        assert_eq!(release(&mut word.cast()), Err(Status::InvalidArgument));
        assert_eq!(with(word, |word| Ok(word.len())).unwrap(), 3);
    }

    #[test]
    fn a_second_thread_is_refused_on_the_same_object_alone() {
        let (busy, other) = (new::<Number>(1).unwrap().addr(), new::<Number>(2).unwrap().addr());
        let second_thread = move || {
            let (mut busy, other) = (without_provenance_mut(busy), without_provenance_mut(other));
            (read(busy), release(&mut busy), busy.is_null(), read(other))
        };
        let busy = without_provenance_mut::<Number>(busy);
        let seen = with(busy, |_| Ok(std::thread::spawn(second_thread).join().unwrap())).unwrap();
        assert_eq!(seen, (Err(Status::InvalidState), Err(Status::InvalidState), false, Ok(2)));
        assert_eq!(read(busy), Ok(1));
    }

    #[test]
    fn an_object_that_met_a_panic_can_only_be_freed() {
        let mut number = new::<Number>(1).unwrap();
        super::super::guard(|| with(number, |_| panic!("halfway")));
        assert_eq!(read(number), Err(Status::InvalidState));
        assert_eq!(release(&mut number), Ok(()));
    }
}
