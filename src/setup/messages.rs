//! The form of set-up messages, and how they are sent and received.

use std::collections::BTreeMap;
use std::sync::Mutex;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::core::error::{ensure, failure, filled};
use crate::core::{Error, HostAddress, Result, VERSION, lock};
use crate::link::channel::pieces;
use crate::sys::mpi::{Comm, Request};

/// Every message opens with this and the version, so that any two versions can tell each other apart.
const HEADING: &str = "haloex ";

/// A longer message goes in pieces, so that a rank without memory for it can still take it and throw it away.
const PIECE_BYTES: usize = (1 << 20) + 4096;

/// A message, and the rank that it goes to or came from.
pub(super) type Addressed = (i32, Vec<u8>);

pub(super) fn seal<T: Serialize>(version: &str, message: &T) -> Result<Vec<u8>> {
    let whole = (format!("{HEADING}{version}"), std::any::type_name::<T>(), message);
    let unable = |cause| failure!(Internal, "a set-up message cannot be written: {cause}");
    let mut bytes = filled(postcard::experimental::serialized_size(&whole).map_err(unable)?, 0)?;
    postcard::to_slice(&whole, &mut bytes).map_err(unable)?;
    Ok(bytes)
}

/// Both ranks of a pair get this when a set-up message has gone astray.
pub(super) fn astray(rank: i32, what: &str) -> Error {
    failure!(
        Mismatch,
        "rank {rank} {what}; make the same calls in the same order on both ranks, keep haloex's tag for haloex, and \
         have no receive with MPI_ANY_TAG posted on a ring's communicator, since it takes haloex's messages"
    )
}

pub(super) fn open<T: DeserializeOwned>(rank: i32, bytes: &[u8]) -> Result<T> {
    let stray = || astray(rank, "sent something else where haloex's set-up was due");
    let (heading, body) = postcard::take_from_bytes::<&str>(bytes).map_err(|_| stray())?;
    let version = heading.strip_prefix(HEADING).ok_or_else(stray)?;
    ensure!(
        version == VERSION,
        Mismatch,
        "this rank runs haloex {VERSION} but rank {rank} runs {version}; load the same library on all ranks"
    );
    let (kind, message) = postcard::from_bytes::<(&str, T)>(body).map_err(|_| stray())?;
    (kind == std::any::type_name::<T>()).then_some(message).ok_or_else(stray)
}

/// Messages on their way out. They are leaked if a wait for them fails, since MPI may still read them.
pub(super) struct Outgoing {
    messages: Vec<Addressed>,
    sends: Vec<(i32, Request)>,
}

impl Outgoing {
    pub(super) fn start(comm: &Comm, tag: i32, messages: Vec<Addressed>) -> Result<Self> {
        let mut outgoing = Self { messages, sends: Vec::new() };
        for (rank, message) in &outgoing.messages {
            for (offset, bytes) in pieces(message.len(), PIECE_BYTES) {
                // SAFETY: this value keeps the messages until their sends are complete, or leaks them.
                outgoing.sends.push((*rank, unsafe {
                    comm.issend(message.as_ptr() as usize + offset, bytes, *rank, tag)
                }?));
            }
        }
        Ok(outgoing)
    }

    /// Whether the messages to `rank`, or to all ranks, have been matched by a receive.
    pub(super) fn taken(&mut self, rank: Option<i32>) -> Result<bool> {
        let mut sends = self.sends.iter_mut().filter(|(to, _)| rank.is_none_or(|rank| rank == *to));
        sends.try_fold(true, |all, (_, send)| Ok(all && send.test()?))
    }
}

impl Drop for Outgoing {
    fn drop(&mut self) {
        if self.sends.iter().any(|(_, send)| send.is_active()) {
            std::mem::forget(std::mem::take(&mut self.messages));
        }
    }
}

/// Messages on their way in.
#[derive(Default)]
pub(super) struct Incoming(BTreeMap<i32, Result<Vec<u8>>>);

impl Incoming {
    /// Takes a piece from `rank` or from anyone, if one is there, and returns a message that it completes. The inner
    /// error says that there was no memory for it. `wait` completes a receive.
    pub(super) fn poll(
        &mut self,
        comm: &Comm,
        rank: Option<i32>,
        tag: i32,
        wait: impl Fn(Request) -> Result<()>,
    ) -> Result<Option<(i32, Result<Vec<u8>>)>> {
        static SINK: Mutex<[u8; PIECE_BYTES]> = Mutex::new([0; PIECE_BYTES]);
        let Some(piece) = comm.try_match(rank, tag)? else { return Ok(None) };
        let (rank, bytes) = (piece.rank, piece.bytes);
        let mut message = self.0.remove(&rank).unwrap_or(Ok(Vec::new())).and_then(|mut message| {
            message.try_reserve(bytes)?;
            Ok(message)
        });
        // SAFETY: the vector has room for the piece, and is leaked if the receive does not end. What lands in the
        // sink is never read.
        unsafe {
            match message {
                Ok(part) => {
                    let mut part = std::mem::ManuallyDrop::new(part);
                    let length = part.len();
                    wait(piece.receive(HostAddress::of(part.as_mut_ptr()) + length)?)?;
                    part.set_len(length + bytes);
                    message = Ok(std::mem::ManuallyDrop::into_inner(part));
                }
                Err(_) if bytes <= PIECE_BYTES => {
                    wait(piece.receive(HostAddress::of(lock(&SINK).as_mut_ptr()))?)?
                }
                Err(error) => return Err(error),
            }
        }
        if bytes != PIECE_BYTES {
            return Ok(Some((rank, message)));
        }
        self.0.insert(rank, message);
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_from_another_version_names_both() {
        let error = open::<u8>(3, &seal("9.9.9", &"anything").unwrap()).unwrap_err();
        assert_eq!(error.status(), crate::core::Status::Mismatch);
        assert!(error.message().contains(&format!("haloex {VERSION} but rank 3 runs 9.9.9")), "{error}");
    }

    #[test]
    fn a_message_that_is_not_haloexs_is_refused() {
        assert_eq!(
            open::<u64>(1, &1.5f64.to_ne_bytes()).unwrap_err().status(),
            crate::core::Status::Mismatch
        );
        assert_eq!(open::<u64>(1, &seal(VERSION, &7u64).unwrap()).unwrap(), 7);
    }
}
