//! A rank that is its own peer. Its values pass through a buffer, so that all are read before any is written.

use super::interface::DeviceLink;
use super::signalled::Halves;
use crate::core::Result;
use crate::sys::gpu::{Buffer, DeviceContext};

pub(crate) struct Local(Buffer);

impl Local {
    pub(crate) fn new(gpu: &'static DeviceContext, capacity: usize) -> Result<Self> {
        Buffer::new(gpu, capacity).map(Self)
    }
}

impl DeviceLink for Local {
    fn can_be_captured(&self) -> bool {
        true
    }

    fn outbox(&self) -> Halves {
        Halves::single(self.0.start())
    }

    fn inbox(&self) -> Halves {
        self.outbox()
    }
}
