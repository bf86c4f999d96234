//! Everything that release 0.1.0 offered to Rust, written as its users could have written it. Nearly all of this
//! test is the compiler's work: a path, a field, a trait or a signature that changes stops it from building.

use std::ffi::{CStr, c_void};
use std::fmt::{Debug, Display};
use std::ops::Deref;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::Path;
use std::time::Duration;

use haloex::blocks::{self, Requests, Transfer};
use haloex::device::properties::{self, Properties};
use haloex::device::{
    self, Buffer, Card, Current, Event, Graph, Image, Kernel, OwnedEvent, OwnedStream, Pinned, Stream,
};
use haloex::gather::{self, Direction, Gather, Traffic};
use haloex::grid::{self, Axis, Grid, RankOrder};
use haloex::mpi::{self, Comm, Request};
use haloex::rank::{Binding, Rank, RankOptions, launch};
use haloex::{
    Block, Context, Element, Error, Field, Halo, Layout, Lists, Memory, Op, Peer, PeerLayout, Plan,
    PlanOptions, Result, Ring, Selection, Span, Status, Transport, Value, limits, os,
};

mod signatures;
mod types;

/// Checks each variant's number, in a match that has no wildcard.
macro_rules! assert_codes {
    ($name:ident: $($variant:ident = $code:literal),+) => {
        for value in [$($name::$variant),+] {
            assert_eq!(value as i32, match value { $($name::$variant => $code),+ });
        }
    };
}

/// Also checks each variant's name, its conversion from a number, and that `ALL` lists it.
macro_rules! assert_named_codes {
    ($name:ident: $($variant:ident = $code:literal $text:literal),+) => {
        assert_codes!($name: $($variant = $code),+);
        $(
            assert_eq!($name::try_from($code).unwrap(), $name::$variant);
            assert_eq!([$name::$variant.name(), &$name::$variant.to_string()], [$text; 2]);
            assert!($name::ALL.contains(&$name::$variant));
        )+
    };
}

#[test]
fn enums_keep_their_variants_numbers_and_names() {
    assert_named_codes! { Element: F32 = 1 "f32", F64 = 2 "f64", I32 = 3 "i32", I64 = 4 "i64" }
    assert_named_codes! { Memory: Host = 1 "host", Device = 2 "device" }
    assert_named_codes! { Op: Add = 1 "add", Mul = 2 "mul", Min = 3 "min", Max = 4 "max", Copy = 5 "copy" }
    assert_named_codes! { Direction: Forward = 0 "forward", Transposed = 1 "transposed" }
    assert_named_codes! { RankOrder: LastAxisFastest = 1 "last axis fastest", FirstAxisFastest = 2 "first axis fastest" }
    assert_named_codes! {
        Transport: Shm = 1 "shm", Mpi = 2 "mpi", Staged = 3 "staged", Ipc = 4 "ipc", Nvshmem = 5 "nvshmem",
        Local = 6 "local"
    }
    assert_codes! {
        Status: Ok = 0, InvalidArgument = 1, InvalidState = 2, Mismatch = 3, Unreachable = 4, Setting = 5, Limit = 6,
        OutOfMemory = 7, Timeout = 8, PeerFailed = 9, Mpi = 10, Device = 11, Unsupported = 12, Internal = 13
    }
}

#[test]
fn no_limit_is_lower_than_it_was() {
    let now_and_then: [(usize, usize); 9] = [
        (limits::MAX_LENGTH, 4_294_967_295),
        (limits::MAX_ENTRIES, 4_294_967_294),
        (limits::MAX_PEERS, 65_536),
        (limits::MAX_COMPONENTS, 1024),
        (limits::MAX_ARRAYS, 16),
        (limits::MAX_RING_FIELDS, 8),
        (limits::MAX_PLANS, 16_000),
        (gather::MAX_POINTS, 2_147_483_647),
        (grid::MAX_AXES, 3),
    ];
    assert!(now_and_then.iter().all(|(now, then)| now >= then), "{now_and_then:?}");
}

#[test]
fn generic_code_needs_no_bound_but_value() {
    fn sum<T: Value>(element: Element) -> T {
        fn implied<T: Copy + Default + From<i16> + Send + 'static>() {}
        implied::<T>();
        assert_eq!(T::ELEMENT, element);
        T::identity(Op::Add).fold(T::from(2), Op::Add).fold_singly(T::from(3), Op::Add)
    }
    assert_eq!((sum::<f32>(Element::F32), sum::<f64>(Element::F64)), (5.0, 5.0));
    assert_eq!((sum::<i32>(Element::I32), sum::<i64>(Element::I64)), (5, 5));
}
