//! Says where a rank was when it hung or crashed.

use std::fmt::Debug;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::scenario::LONG_TIMEOUT;

/// The scenario, the part of it that runs, and since when.
static PLACE: Mutex<(String, String, Option<Instant>)> = Mutex::new((String::new(), String::new(), None));

pub fn now_playing(scenario: String) {
    *PLACE.lock().unwrap() = (scenario, "the start".into(), Some(Instant::now()));
}

pub fn now_in(part: impl Debug) {
    let mut place = PLACE.lock().unwrap();
    (place.1, place.2) = (format!("{part:?}"), Some(Instant::now()));
}

pub fn complain(what: impl std::fmt::Display) {
    let (scenario, part, _) = PLACE.lock().unwrap().clone();
    // One write keeps the ranks' reports apart.
    let report = format!("FAILED on rank {}, in {part} of {scenario}\n  {what}\n", haloex::mpi::world_rank());
    eprint!("{report}");
}

fn give_up(why: impl std::fmt::Display) -> ! {
    complain(why);
    // The other ranks get a moment to say where they are.
    std::thread::sleep(Duration::from_secs(2));
    // SAFETY: the call has no memory arguments. It runs no exit handler, which could wait for a stuck GPU.
    unsafe { libc::_exit(1) }
}

extern "C" fn on_crash(signal: i32) {
    crate::inject::put_out();
    give_up(format!("signal {signal}\n{}", std::backtrace::Backtrace::force_capture()))
}

pub fn start() {
    std::panic::set_hook(Box::new(|panic| {
        crate::inject::put_out();
        give_up(panic)
    }));
    for signal in [libc::SIGABRT, libc::SIGSEGV, libc::SIGBUS] {
        // SAFETY: the handler never returns, so at worst it garbles the report of a job that has failed.
        unsafe { libc::signal(signal, on_crash as *const () as usize) };
    }
    std::thread::spawn(|| {
        while PLACE.lock().unwrap().2.is_none_or(|since| since.elapsed() < 2 * LONG_TIMEOUT) {
            std::thread::sleep(Duration::from_millis(500));
        }
        give_up("a wait has not ended, in spite of the timeout")
    });
}
