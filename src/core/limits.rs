//! Stated limits. Input past one is refused with [`Status::Limit`](crate::core::Status::Limit).

/// Entries in one component of an array. Positions are 32 bits wide, and the last value is a marker.
pub const MAX_LENGTH: usize = u32::MAX as usize;

/// Entries that a rank sends, or receives, for each component of a round.
pub const MAX_ENTRIES: usize = u32::MAX as usize - 1;

/// Peers of one plan.
pub const MAX_PEERS: usize = 65_536;

/// Components of one round.
pub const MAX_COMPONENTS: usize = 1024;

/// Components of one round that are given as separate arrays, and fields of one grid.
pub const MAX_SEPARATE_ARRAYS: usize = 64;

/// Separate arrays whose addresses fit in a kernel's arguments. A GPU round with more takes more launches.
pub const MAX_ARRAYS: usize = 16;

/// Dimensions of an array whose extents and strides are given.
pub const MAX_RANK: usize = 15;

/// Different extents and strides that one process can describe. An array's last extent does not count.
pub const MAX_SECTIONS: usize = 1 << 20;

/// Fields of one ring exchange.
pub const MAX_RING_FIELDS: usize = 8;

/// Live plans of one context.
pub const MAX_PLANS: usize = 16_000;

/// Threads of one team.
pub const MAX_THREADS: usize = 1024;
