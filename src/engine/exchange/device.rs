//! Rounds on device memory. The host only queues work, unless some link needs it.

use super::single_copy::SingleCopy;
use super::spec::Spec;
use super::tables::Tables;
use crate::core::{DeviceAddress, Field, Op, Result, Transport};
use crate::engine::device_links::DeviceLinks;
use crate::engine::round::Round;
use crate::engine::step::Stepper;
use crate::link::protocol::{Message, Shape};
use crate::pattern::{Pattern, Runs};
use crate::sys::gpu::{OwnedStream, Stream, allocation_of};

pub(super) struct DeviceRounds {
    /// There is one for each peer of the pattern.
    pub(super) links: DeviceLinks,
    pub(super) tables: Tables,
    doorbells: Vec<DeviceAddress>,
    /// The places of the links to other ranks that kernels do not signal.
    unsignalled: Vec<usize>,
    needs_host: bool,
    /// Staged messages land on this stream, so that they do not queue behind the solver's work.
    landing: Option<OwnedStream>,
    copies: Vec<SingleCopy<DeviceAddress>>,
    stepper: Option<Stepper>,
}

impl DeviceRounds {
    /// With `flagged`, the messages carry flags inside their data.
    pub(super) fn new(spec: &Spec, set: DeviceLinks, runs: Vec<Option<Runs>>, flagged: bool) -> Result<Self> {
        let (gpu, links) = (set.gpu, &set.links);
        let copy = |(place, runs): (usize, Option<Runs>)| {
            // A link with stream waits gets no single copy, since its steps and its rounds would have to share the
            // doorbells.
            let signals = links[place]
                .direct()
                .and(links[place].signals())
                .filter(|signals| !signals.kernel.has_doorbells())?;
            Some(SingleCopy::new(spec, place, runs?, &signals.pairing))
        };
        let copies: Vec<SingleCopy<_>> =
            runs.into_iter().enumerate().filter(|_| !flagged).filter_map(copy).collect();
        let ends = [0, 1].map(|end| copies.get(end).map(|copy| copy.side.link));
        Ok(Self {
            tables: Tables::new(&set, spec, ends, flagged)?,
            doorbells: links
                .all
                .iter()
                .filter_map(|linked| linked.link.signals()?.kernel.doorbell())
                .collect(),
            unsignalled: (0..links.all.len())
                .filter(|place| {
                    links[*place].signals().is_none() && links.all[*place].transport != Transport::Local
                })
                .collect(),
            landing: links
                .all
                .iter()
                .any(|linked| linked.link.copies_on_arrival())
                .then(|| OwnedStream::new(gpu))
                .transpose()?,
            needs_host: links.all.iter().any(|linked| linked.link.needs_host()),
            stepper: (!copies.is_empty()).then(|| Stepper::new(gpu)).transpose()?,
            copies,
            links: set,
        })
    }

    #[inline]
    fn places(&self) -> std::ops::Range<usize> {
        0..self.links.links.all.len()
    }

    #[inline]
    pub(super) fn admit(&self, round: &Round) -> Result<()> {
        self.links.admit(self.places(), round)
    }

    /// Sends the messages, and in a whole round that passes its `op`, ends the round too.
    #[inline]
    pub(super) fn begin(
        &mut self,
        pattern: &Pattern,
        u: &Field,
        op: Option<Op>,
        round: &Round,
    ) -> Result<()> {
        if self.places().is_empty() {
            return Ok(());
        }
        self.links.recount(round);
        if self.stepper.is_some() {
            self.copy_once(u, op, round)?;
        }
        if let Some(op) = op.filter(|_| {
            self.unsignalled.is_empty() && self.doorbells.is_empty() && !DeviceLinks::takes_turns(round)
        }) {
            self.tables.whole(self.links.occupancy, u, op, round)?;
            return self.links.pushed(self.places(), round);
        }
        self.tables.push(self.links.occupancy, u, round)?;
        self.send(pattern, u, round)?;
        op.map_or(Ok(()), |op| self.end(u, op, round))
    }

    /// Moves the messages of the peers that agree to a single copy, and leaves them out of this round's tables.
    fn copy_once(&mut self, u: &Field, op: Option<Op>, round: &Round) -> Result<()> {
        let Self { copies, links, stepper: Some(stepper), .. } = self else { return Ok(()) };
        copies.iter_mut().for_each(|copy| copy.offer(u, op, round, |_| true));
        SingleCopy::close_all(copies)?;
        for side in copies.iter_mut().filter(|copy| copy.taken).map(|copy| &mut copy.side) {
            for part in &side.recv {
                side.allocations.push(allocation_of(part.0)?.unwrap_or_default());
            }
        }
        let mut sides =
            [0, 1].map(|end| copies.get(end).filter(|copy| copy.taken).map(|copy| (&copy.side, copy.bytes)));
        links.find_arrays(stepper, sides, round)?;
        for entry in &mut sides {
            entry.take_if(|(side, _)| {
                links.links[side.link].direct().is_none_or(|direct| direct.targets.is_empty())
            });
        }
        self.tables.leave_out(sides.map(|side| side.is_some()));
        // SAFETY: the parts lie within the field, which the caller keeps until the round has run.
        unsafe { links.step_through(stepper, sides, true, round) }
    }

    /// Sends what has been packed. The links that need the host hand their messages over now, so that they travel
    /// while the solver works.
    fn send(&mut self, pattern: &Pattern, u: &Field, round: &Round) -> Result<()> {
        let (stream, entry_bytes) = (round.lane.stream, u.components() * u.element().bytes());
        let shape = Shape::of_field(u);
        self.links.pushed(self.places(), round)?;
        if self.needs_host {
            self.links.mark(stream)?;
        }
        for &place in &self.unsignalled {
            let (peer, links) = (&pattern.peers[place], &mut self.links.links);
            links[place].queue(
                Message {
                    shape,
                    send_bytes: peer.send.count() * entry_bytes,
                    recv_bytes: peer.recv.count() * entry_bytes,
                },
                stream,
            )?;
            if links[place].needs_host() {
                links.pending.push(place);
            }
        }
        self.landing(stream).map_or(Ok(()), |landing| self.links.dispatch(landing, round))
    }

    /// The stream that messages land on, if the host has a part in the round. Without any copies, `other` will do.
    #[inline]
    fn landing(&self, other: Stream) -> Option<Stream> {
        self.needs_host.then(|| self.landing.as_deref().copied().unwrap_or(other))
    }

    pub(super) fn poll(&mut self) -> Result<bool> {
        self.landing(Stream::DEFAULT).map_or(Ok(true), |landing| self.links.poll(landing))
    }

    #[inline]
    pub(super) fn end(&mut self, u: &Field, op: Op, round: &Round) -> Result<()> {
        if self.places().is_empty() {
            return Ok(());
        }
        self.landing(round.lane.stream).map_or(Ok(()), |landing| self.links.collect(landing, round))?;
        self.links.before_waiting(self.places(), round)?;
        // SAFETY: the links keep their doorbells registered until the GPU has been waited for.
        unsafe { round.lane.stream.wait_until_set(&self.doorbells) }?;
        self.tables.fold(self.links.occupancy, u, op, round)
    }
}
