//! Seeded values, and what a serial computation makes of them.

use std::fmt::Debug;

use fastrand::Rng;
use haloex::{Op, Value};

pub const OPS: [Op; 4] = [Op::Add, Op::Mul, Op::Min, Op::Max];

pub trait Sample: Value + Debug {
    fn bits(self) -> u64;

    /// Floats round when they are added, and a few are zeros, infinities or NaNs.
    fn sample(random: &mut Rng) -> Self;
}

macro_rules! sample {
    ($type:ty, |$value:ident| $bits:expr, |$random:ident| $sample:expr) => {
        impl Sample for $type {
            fn bits(self) -> u64 {
                let $value = self;
                $bits as u64
            }

            fn sample($random: &mut Rng) -> Self {
                $sample
            }
        }
    };
    ($type:ty) => {
        sample!($type, |value| value.to_bits(), |random| match random.u32(..20_000) {
            0..20 => -0.0,
            20..40 => 0.0,
            40 => Self::NEG_INFINITY,
            41 => Self::from_bits(Self::NEG_INFINITY.to_bits() + 5),
            _ => ((random.f64() - 0.5) * 5.437) as Self,
        });
    };
}
sample!(f32);
sample!(f64);
sample!(i32, |value| value, |random| random.i32(..));
sample!(i64, |value| value, |random| random.i64(..));

pub fn values_of<T: Sample>(rank: usize, seed: u64, count: usize) -> Vec<T> {
    let mut random = Rng::with_seed(seed << 8 | rank as u64);
    (0..count).map(|_| T::sample(&mut random)).collect()
}

/// The left subtree has the largest power of two that leaves a rank for the right one.
pub fn tree<T: Sample>(of_ranks: &[Vec<T>], op: Op) -> Vec<T> {
    if let [only] = of_ranks {
        return only.clone();
    }
    let (left, right) = of_ranks.split_at(of_ranks.len().next_power_of_two() / 2);
    tree(left, op).into_iter().zip(tree(right, op)).map(|(left, right)| left.fold(right, op)).collect()
}

pub fn expected<T: Sample>(ranks: usize, seed: u64, count: usize, op: Op) -> Vec<T> {
    tree(&Vec::from_iter((0..ranks).map(|rank| values_of(rank, seed, count))), op)
}

/// One rank's partial results, folded in the order that docs/allreduce.md gives.
pub fn fold_parts<T: Sample>(values: &[T], count: usize, op: Op) -> Vec<T> {
    let column = |index: usize| {
        let mut lanes = Vec::<T>::new();
        for (part, value) in values[index..].iter().step_by(count).enumerate() {
            match lanes.get_mut(part % 1024) {
                Some(lane) => *lane = lane.fold(*value, op),
                None => lanes.push(*value),
            }
        }
        while lanes.len() > 1 {
            let upper = lanes.split_off(lanes.len().next_power_of_two() / 2);
            lanes.iter_mut().zip(upper).for_each(|(lane, other)| *lane = lane.fold(other, op));
        }
        lanes[0]
    };
    (0..count).map(column).collect()
}

#[track_caller]
pub fn assert_same_bits<T: Sample>(found: &[T], expected: &[T], case: impl Debug) {
    assert_eq!(found.len(), expected.len());
    for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!(found.bits() == expected.bits(), "{case:?}: value {index} is {found:?}, not {expected:?}");
    }
}
