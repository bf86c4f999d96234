//! A rank that is its own peer. Its values pass through a buffer, so that all are read before any is written.

use super::interface::HostLink;
use crate::core::{HostAddress, Result};
use crate::link::protocol::Message;
use crate::sys::os::Mapping;

pub(crate) struct Local(Mapping);

impl Local {
    pub(crate) fn new(capacity: usize) -> Result<Self> {
        Mapping::private(capacity).map(Self)
    }
}

impl HostLink for Local {
    fn open(&mut self, message: Message) -> HostAddress {
        assert!(message.send_bytes.max(message.recv_bytes) <= self.room());
        self.0.start()
    }

    fn post(&mut self) -> Result<()> {
        Ok(())
    }

    fn poll(&mut self) -> Result<bool> {
        Ok(true)
    }

    fn inbox(&self) -> HostAddress {
        self.0.start()
    }

    fn abandon(&mut self) {}

    fn room(&self) -> usize {
        self.0.bytes()
    }
}
