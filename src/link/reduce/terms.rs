//! What the ranks of an all-reduce must agree on. Every message carries it.

use crate::core::error::{ensure, failure};
use crate::core::{Element, Error, Number, Op, Result};

/// A longer array is reduced in pieces. This is `PIECE_VALUES` in `reduce.cuh`.
pub(crate) const PIECE_VALUES: usize = 4096;

const COUNT_BITS: u32 = 40;
const OP_SHIFT: u32 = COUNT_BITS;
const ELEMENT_SHIFT: u32 = OP_SHIFT + 3;
const PUSHED_SHIFT: u32 = ELEMENT_SHIFT + 3;

/// A flag is the terms with the low bits of the round's number above them.
pub(super) const ROUND_SHIFT: u32 = 48;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Terms {
    pub(crate) count: usize,
    pub(crate) element: Element,
    pub(crate) op: Op,
    /// Whether `begin` has counted a round on the GPU's [`Board`](super::Board).
    pub(crate) pushed: bool,
    /// Whether each two elements are one complex factor.
    pub(crate) multiplies_pairs: bool,
}

impl Terms {
    #[inline]
    pub(crate) fn new(count: usize, element: Element, op: Op) -> Result<Self> {
        ensure!(op != Op::Copy, InvalidArgument, "op is copy; pass add, mul, min or max");
        ensure!(
            count >> COUNT_BITS == 0,
            Limit,
            "count is {count}, which is 2^{COUNT_BITS} or more; reduce less"
        );
        Ok(Self { count, element, op, pushed: false, multiplies_pairs: false })
    }

    /// What a fold takes as one value.
    #[inline]
    pub(crate) fn number(self) -> Number {
        Number { element: self.element, is_complex: self.multiplies_pairs }
    }

    #[inline]
    pub(crate) fn bits(self) -> u64 {
        self.count as u64
            | (self.op as u64) << OP_SHIFT
            | (self.number().code() as u64) << ELEMENT_SHIFT
            | u64::from(self.pushed) << PUSHED_SHIFT
    }

    /// The error for two flags of one round that differ.
    #[cold]
    pub(super) fn mismatch(own: u64, rank: i32, theirs: u64) -> Error {
        let describe = |flag: u64| {
            let code = |shift: u32| (flag >> shift & 7) as i32;
            let pushed = flag >> PUSHED_SHIFT & 1 == 1;
            [
                (
                    "the element type",
                    Number::try_from(code(ELEMENT_SHIFT))
                        .map_or("unknown".into(), |number| number.to_string()),
                ),
                ("count", (flag & ((1 << COUNT_BITS) - 1)).to_string()),
                ("op", Op::try_from(code(OP_SHIFT)).map_or("unknown", Op::name).into()),
                ("the call", if pushed { "a begin in device memory" } else { "another" }.into()),
            ]
        };
        let difference = describe(own).into_iter().zip(describe(theirs)).find(|(own, theirs)| own != theirs);
        difference.map_or_else(
            || failure!(Mismatch, "rank {rank} sent a message of its own on one of haloex's tags"),
            |((name, own), (_, theirs))| {
                failure!(
                    Mismatch,
                    "{name} is {own} here but {theirs} on rank {rank}; pass the same on all ranks"
                )
            },
        )
    }
}
