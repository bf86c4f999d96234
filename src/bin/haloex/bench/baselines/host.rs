//! MPI on host arrays: non-blocking as Neko and x3d2 use it, with persistent requests, and as a collective.

use haloex::{Op, Result};

use super::{in_place, packed};
use crate::bench::arrays::Workload;
use crate::bench::measure::Exchange;
use crate::bench::options::Baseline;
use crate::bench::plain_mpi::{Neighbourhood, Requests, Transfer};
use crate::bench::problem::{Message, total};

pub struct Messages<'a> {
    work: Workload<'a>,
    persistent: bool,
    neighbourhood: Option<Neighbourhood>,
    outgoing: Vec<Transfer>,
    incoming: Vec<Transfer>,
    sends: Requests,
    recvs: Requests,
    /// What the transfers point into, except for the ring, which needs no packing.
    _buffers: [Vec<f64>; 2],
}

impl<'a> Messages<'a> {
    /// Collective.
    pub fn new(baseline: Baseline, work: Workload<'a>) -> Self {
        let [(outgoing, send_buffer), (incoming, recv_buffer)] = [&work.problem.sends, &work.problem.recvs]
            .map(|messages| {
                if work.is_ring() {
                    return (in_place(messages, work, work.array).collect(), Vec::new());
                }
                let mut buffer = vec![0.0; total(messages) * work.components];
                (packed(messages, work.components, buffer.as_mut_ptr() as usize), buffer)
            });
        let (persistent, mut sends, mut recvs) =
            (baseline == Baseline::Persistent, Requests::default(), Requests::default());
        if persistent {
            // SAFETY: the requests are active only within a round.
            unsafe {
                outgoing.iter().for_each(|&transfer| sends.prepare_send(transfer));
                incoming.iter().for_each(|&transfer| recvs.prepare_receive(transfer));
            }
        }
        let neighbourhood =
            (baseline == Baseline::Neighbour).then(|| Neighbourhood::new(&outgoing, &incoming));
        Self {
            work,
            persistent,
            neighbourhood,
            outgoing,
            incoming,
            sends,
            recvs,
            _buffers: [send_buffer, recv_buffer],
        }
    }

    /// Calls `visit` with each entry of `u` in the message and its place in the transfer. The loops have no
    /// bounds checks, like a Fortran solver's.
    ///
    /// # Safety
    /// `u` must be the case's array, and MPI must not be using the transfer.
    #[inline]
    unsafe fn zip(
        &self,
        u: usize,
        message: &Message,
        transfer: Transfer,
        visit: impl Fn(&mut f64, &mut f64),
    ) {
        for component in 0..self.work.components {
            let own = self.work.entry(u, component, 0) as *mut f64;
            // SAFETY: the transfer has room for each component, and the message's positions lie within one.
            unsafe {
                let part = (transfer.address as *mut f64).add(component * message.count());
                let part = std::slice::from_raw_parts_mut(part, message.count());
                if message.run == 1 {
                    part.iter_mut()
                        .zip(&message.starts)
                        .for_each(|(value, &at)| visit(&mut *own.add(at as usize), value));
                    continue;
                }
                for (values, &start) in part.chunks_exact_mut(message.run).zip(&message.starts) {
                    let run = std::slice::from_raw_parts_mut(own.add(start as usize), message.run);
                    run.iter_mut().zip(values).for_each(|(own, value)| visit(own, value));
                }
            }
        }
    }

    /// # Safety
    /// As for [`Messages::zip`].
    unsafe fn pack(&self, u: usize, index: usize) {
        if !self.work.is_ring() {
            // SAFETY: the transfer was sized for this message, and MPI has not been given it yet.
            unsafe {
                self.zip(u, &self.work.problem.sends[index], self.outgoing[index], |own, value| *value = *own)
            }
        }
    }

    /// # Safety
    /// As for [`Messages::zip`].
    unsafe fn unpack(&self, u: usize, index: usize) {
        if self.work.is_ring() {
            return;
        }
        let (message, transfer) = (&self.work.problem.recvs[index], self.incoming[index]);
        // SAFETY: the transfer was sized for this message, and MPI has finished writing it.
        unsafe {
            match self.work.problem.op {
                Op::Add => self.zip(u, message, transfer, |own, value| *own += *value),
                _ => self.zip(u, message, transfer, |own, value| *own = *value),
            }
        }
    }
}

impl Exchange for Messages<'_> {
    unsafe fn round(&mut self, u: usize) -> Result<()> {
        // SAFETY: a transfer is packed before MPI gets it and unpacked after, and all are complete at the end.
        unsafe {
            if let Some(neighbourhood) = &self.neighbourhood {
                (0..self.outgoing.len()).for_each(|index| self.pack(u, index));
                neighbourhood.exchange();
                (0..self.incoming.len()).for_each(|index| self.unpack(u, index));
                return Ok(());
            }
            for (index, &transfer) in self.incoming.iter().enumerate() {
                if self.persistent { self.recvs.start(index) } else { self.recvs.receive(transfer) }
            }
            for (index, &transfer) in self.outgoing.iter().enumerate() {
                self.pack(u, index);
                if self.persistent { self.sends.start(index) } else { self.sends.send(transfer) }
            }
            if self.work.is_ring() {
                self.recvs.wait_all();
            } else {
                for _ in 0..self.incoming.len() {
                    self.recvs.wait_any().into_iter().for_each(|index| self.unpack(u, index));
                }
            }
        }
        self.sends.wait_all();
        if !self.persistent {
            self.sends.clear();
            self.recvs.clear();
        }
        Ok(())
    }
}
