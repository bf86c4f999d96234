//! The program's two output streams.
//!
//! Only rank 0 prints. If it stopped at a failed write, the other ranks would wait for it for ever, so the failure
//! is kept until the command has ended.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::sync::OnceLock;

use haloex::{Error, Result, Status};

static FIRST_FAILURE: OnceLock<io::Error> = OnceLock::new();

/// Prints a line to standard output.
pub fn line(text: impl Display) {
    record(writeln!(io::stdout(), "{text}"));
}

/// Keeps the outcome of a write to standard output. A reader that has seen enough, such as `head`, is no failure.
pub fn record(outcome: io::Result<()>) {
    if let Some(failure) = outcome.err().filter(|failure| failure.kind() != ErrorKind::BrokenPipe) {
        let _ = FIRST_FAILURE.set(failure);
    }
}

/// Fails if any output was lost.
pub fn finish() -> Result<()> {
    record(io::stdout().flush());
    FIRST_FAILURE.get().map_or(Ok(()), |cause| {
        Err(Error::new(Status::InvalidArgument, format!("standard output cannot be written: {cause}")))
    })
}

/// Prints a message to standard error, in one write so that the ranks' lines do not mix.
pub fn message(text: impl Display) {
    // There is nowhere left to report a failure of this write.
    let _ = io::stderr().write_all(format!("haloex: {text}\n").as_bytes());
}
