//! What every part of the engine may know of the round that it works on.

use std::fmt;

use super::lanes::Lane;
use super::statistics::Statistics;
use crate::core::{Memory, Result, Settings, Timeouts};
use crate::sys::gpu::DeviceContext;

/// The latest round of an exchange.
pub(crate) struct Round {
    /// What messages call the exchange.
    pub(crate) name: String,
    /// Rounds are numbered from 1. A graph's replays are not counted.
    pub(crate) number: u64,
    pub(crate) timeouts: Timeouts,
    pub(crate) statistics: Statistics,
    pub(crate) gpu: Option<&'static DeviceContext>,
    /// The stream of the present call.
    pub(crate) lane: Lane,
}

impl Round {
    /// The state before the first round. An exchange of device memory belongs to the current device context.
    pub(crate) fn new(name: &str, settings: &Settings, memory: Memory) -> Result<Self> {
        let gpu = (memory == Memory::Device).then(DeviceContext::current).transpose()?;
        Ok(Self {
            name: name.into(),
            number: 0,
            timeouts: settings.timeouts,
            statistics: Statistics::default(),
            gpu,
            lane: Lane::default(),
        })
    }

    /// Starts the report, if the settings ask for one.
    pub(crate) fn start_report(&mut self, settings: &Settings) {
        self.statistics = Statistics::new(&self.name, settings.report);
    }
}

impl fmt::Display for Round {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "round {} of {}", self.number, self.name)
    }
}
