//! Which groups of points, on two ranks, have the same id.

/// One rank's group of points.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Holder {
    pub(crate) rank: u32,
    pub(crate) group: u32,
    /// Whether any of the points is an owner.
    pub(crate) owns: bool,
}

impl Holder {
    pub(crate) fn pack(self) -> u64 {
        u64::from(self.rank) << 33 | u64::from(self.group) << 1 | u64::from(self.owns)
    }

    pub(crate) fn unpack(bits: u64) -> Self {
        Self { rank: (bits >> 33) as u32, group: (bits >> 1) as u32, owns: bits & 1 != 0 }
    }
}

/// Two groups with one id, on this rank and on another. At least one of them owns it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sharing {
    pub(crate) own: Holder,
    pub(crate) peer: Holder,
}
