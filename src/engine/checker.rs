//! The part of `HALOEX_CHECK` that finds peers who fold with another operation.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::time::Duration;

use super::round::Round;
use crate::core::error::ensure;
use crate::core::{HostAddress, Op, Result, Status, process};
use crate::link::channel::{Channel, LONGEST_PIECE};
use crate::link::route::Route;
use crate::sys::wait::wait_at_most;

/// How long `end` waits for a peer to name its operation. Ranks may end their plans in different
/// orders, so a peer that is once later than this is compared in later rounds instead.
const LONGEST_WAIT: Duration = Duration::from_secs(2);

/// A byte for each operation's code, which stays put for as long as MPI needs it.
static CODES: [u8; 6] = [0, 1, 2, 3, 4, 5];

/// A peer that checks too.
struct Witness {
    channel: Channel,
    code: Arc<AtomicU8>,
    /// This rank's rounds that the peer has not answered yet.
    unanswered: VecDeque<(u64, Op)>,
    late: bool,
}

pub(super) struct Checker {
    name: String,
    witnesses: Vec<Witness>,
}

impl Witness {
    /// Compares the operations that have come, and returns whether none is outstanding.
    fn compare(&mut self) -> Result<bool> {
        while let Some(&(round, op)) = self.unanswered.front() {
            if self.channel.received() {
                // SAFETY: the channel keeps the byte for as long as MPI may write it.
                unsafe { self.channel.receive(HostAddress::of(self.code.as_ptr()), 1, 1, LONGEST_PIECE) }?;
            }
            match self.channel.sent().and_then(|_| self.channel.next_piece()) {
                Ok(Some(_)) => self.unanswered.pop_front(),
                Ok(None) => return Ok(false),
                // The round itself finds out whether a peer that has gone was still needed.
                Err(error) if error.status() == Status::PeerFailed => return Ok(true),
                Err(error) => return Err(error),
            };
            let (theirs, rank) = (Op::try_from(i32::from(self.code.load(Relaxed)))?, self.channel.rank());
            ensure!(
                op == theirs,
                Mismatch,
                "op is {op} here but {theirs} on rank {rank} in round {round}; pass the same on both ranks"
            );
        }
        Ok(true)
    }
}

impl Checker {
    pub(super) fn new(round: &Round, routes: impl Iterator<Item = Route>) -> Self {
        let witness = |route: Route| {
            let (mut channel, code) = (Channel::new(route.for_checks()), Arc::new(AtomicU8::new(0)));
            channel.storage = Some(code.clone());
            Witness { channel, code, unanswered: VecDeque::new(), late: false }
        };
        Self { name: round.name.clone(), witnesses: routes.map(witness).collect() }
    }

    /// Tells the peers this round's operation, and compares theirs.
    pub(super) fn compare(&mut self, op: Op, round: &Round) -> Result<()> {
        for witness in &mut self.witnesses {
            // SAFETY: the byte is static.
            unsafe { witness.channel.send_piece(HostAddress::of(&raw const CODES[op as usize]), 1) }?;
            witness.unanswered.push_back((round.number, op));
        }
        self.catch_up()
    }

    fn catch_up(&mut self) -> Result<()> {
        let mut left = LONGEST_WAIT;
        for witness in &mut self.witnesses {
            if !wait_at_most(if witness.late { Duration::ZERO } else { left }, || witness.compare())?
                && !witness.late
            {
                (witness.late, left) = (true, Duration::ZERO);
            }
        }
        Ok(())
    }
}

impl Drop for Checker {
    fn drop(&mut self) {
        self.witnesses.iter_mut().for_each(|witness| witness.late = false);
        if let Some(Err(error)) = (!process::is_ending()).then(|| self.catch_up()) {
            log::error!("{}: {}", self.name, error.message());
        }
    }
}
