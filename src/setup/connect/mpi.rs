//! Links over MPI, which reaches every peer.

use crate::core::Result;
use crate::link::channel::Channel;
use crate::link::{device, host};
use crate::setup::handshake::{Attempt, Handshake, Link, Want};

/// All channels are opened before any link is made, so that a failure to allocate still sends each peer a farewell.
fn connect(
    handshake: &Handshake,
    wants: &[&Want],
    link: impl Fn(Channel, &Want) -> Result<Link>,
) -> Result<Vec<Attempt>> {
    let channels: Vec<Channel> = wants.iter().map(|want| Channel::new(handshake.route(want))).collect();
    channels.into_iter().zip(wants).map(|(channel, want)| link(channel, want).map(Ok)).collect()
}

pub(in crate::setup) fn connect_host(handshake: &Handshake, wants: &[&Want]) -> Result<Vec<Attempt>> {
    connect(handshake, wants, |channel, want| {
        let [send, recv] = want.capacities.unwrap_or([host::MpiLink::USEFUL_ROOM; 2]);
        Ok(Link::Host(Box::new(host::MpiLink::new(channel, send, recv)?)))
    })
}

fn connect_device(handshake: &Handshake, wants: &[&Want], staged: bool) -> Result<Vec<Attempt>> {
    let Some(gpu) = handshake.gpu else { return Ok(Vec::new()) };
    connect(handshake, wants, |channel, want| {
        Ok(Link::Device(Box::new(device::MpiLink::new(gpu, channel, staged, want.capacities)?)))
    })
}

pub(in crate::setup) fn connect_gpu_aware(handshake: &Handshake, wants: &[&Want]) -> Result<Vec<Attempt>> {
    connect_device(handshake, wants, false)
}

pub(in crate::setup) fn connect_staged(handshake: &Handshake, wants: &[&Want]) -> Result<Vec<Attempt>> {
    connect_device(handshake, wants, true)
}
