//! The fields of each struct, and the traits of each type.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::*;

/// Takes each struct apart and builds it again, so a field that is added, hidden or retyped is an error.
macro_rules! assert_fields {
    ($($name:ident { $($field:ident: $type:ty),+ })+) => {$(
        const _: fn($name) -> $name = |$name { $($field),+ }| {
            $(let $field: $type = $field;)+
            $name { $($field),+ }
        };
    )+};
}

assert_fields! {
    Transfer {
        element: Element, u: *mut c_void, buffer: *mut c_void, indices: *const i32, offset: usize, count: usize,
        components: usize, stride: usize
    }
    Properties {
        name: String, uuid: [u8; 16], memory_bytes: i64, shared_bytes_per_block: i32, constant_bytes: i32,
        l2_cache_bytes: i32, registers_per_block: i32, warp_size: i32, max_threads_per_block: i32,
        max_block: [i32; 3], max_threads_per_processor: i32, processors: i32, clock_khz: i32, capability: [i32; 2]
    }
    Image { ptx: &'static str, kernels: &'static [&'static CStr] }
    Traffic { value_bytes: usize, index_bytes: usize, message_bytes: usize }
    Axis { ranks: usize, shape: usize, halo: usize, padding: usize, periodic: bool }
    Grid { axes: Vec<Axis>, corners: bool, rank_order: RankOrder }
    RankOptions { start_mpi: bool, threads: bool, use_device: bool, prefix_digits: i32 }
    Binding { ordinal: i32, card: &'static Card, properties: Properties, rank_count: i32 }
    Layout { peers: Vec<PeerLayout>, send_total: usize, recv_total: usize, slab_stride: usize }
    PeerLayout {
        rank: i32, transport: Transport, send_count: usize, recv_count: usize, send_offset: usize,
        recv_offset: usize, remote_offset: usize
    }
    PlanOptions {
        element: Element, memory: Memory, max_components: usize, transports: Option<String>, name: Option<String>
    }
    Span { data: *mut c_void, size: Option<usize> }
    Block { start: usize, extent: [usize; 3], stride: [usize; 3] }
    Lists { ranks: &[i32], counts: &[i64], indices: &[i32] }
    Peer { rank: i32, send: Selection, recv: Selection }
    Halo { recv_start: Span, recv_end: Span, send_start: Span, send_end: Span }
}

// These have private fields too, or are aliases, so users could only read them.
const _: fn(&Card) -> ([u8; 16], u32, bool) = |card| (card.uuid, card.processors, card.mps);
const _: fn(Result<u8>) -> std::result::Result<u8, Error> = |result| result;

macro_rules! assert_traits {
    ($($($type:ty),+ => [$($bound:tt)+])+) => {$(
        const _: () = {
            const fn has<T: $($bound)+>() {}
            $(has::<$type>();)+
        };
    )+};
}

/// The traits that the compiler gives to plain data.
trait Plain: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe {}
impl<T: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe> Plain for T {}

assert_traits! {
    Element, Memory, Op, Direction, RankOrder, Transport =>
        [Plain + Copy + Debug + Eq + Display + Serialize + DeserializeOwned + TryFrom<i32, Error = Error>]
    Status => [Plain + Copy + Debug + Eq + Serialize + DeserializeOwned]
    Error => [Plain + Clone + std::error::Error + Serialize + DeserializeOwned]
    Error => [From<std::collections::TryReserveError>]
    Event, Stream, Traffic, Axis, PeerLayout, Block => [Plain + Copy + Debug + Eq]
    Kernel, RankOptions, Lists => [Plain + Copy + Debug]
    Properties, Layout => [Plain + Clone + Debug + Eq]
    Grid, Binding, Context, PlanOptions, Peer, Selection => [Plain + Clone + Debug]
    Card, Image, Graph, Buffer, Pinned, Comm => [Plain + Debug]
    OwnedEvent => [Plain + Debug + Deref<Target = Event>]
    OwnedStream => [Plain + Debug + Deref<Target = Stream>]
    Rank, Properties => [Plain + Display]
    Properties, Traffic, RankOptions, Layout, Lists, Peer, Selection, Request => [Default]
    Transfer, Span, Halo => [Copy + Debug]
    Transfer, Span, Halo, Requests, Request, Current => [Unpin + UnwindSafe + RefUnwindSafe]
    Requests, Request, Gather, Plan, Ring => [Send + Unpin]
    Field => [Send + Sync + Unpin + RefUnwindSafe + Debug]
    Request => [Debug]
}
