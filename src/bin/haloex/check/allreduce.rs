//! The all-reduces that `check` makes, in each of their forms, and the values that they must give.

use haloex::device::Stream;
use haloex::{Memory, Op, Result, Span, Status};

use super::array::{Array, Number, value};
use super::rounds::Trial;

/// The serial computation visits every rank for every value, so a large job could not afford more.
pub const MOST_VALUES: usize = 5000;

/// Beyond the first three ranks a factor is only a sign, so that a product is exact in a job of any size.
fn operand(op: Op, rank: i32, round: u32, index: usize) -> i16 {
    let own = value(rank, round, index);
    if op == Op::Mul && rank >= 3 { (own | 1).signum() } else { own }
}

/// Takes turns between the whole call and `begin` with `end`. From a GPU, each result goes once to each memory.
pub fn verify<T: Number>(trial: &Trial, count: usize) -> Result<()> {
    if trial.options.transports.is_some() {
        return Ok(()); // An all-reduce takes no list of transports, so it belongs to the default choice.
    }
    let (context, memory, count) = (trial.context, trial.options.memory, count.min(MOST_VALUES));
    // The settings may reach every neighbour and still leave the all-reduce no way between nodes, which is no fault.
    match context.allreduce(&mut [0i32], Op::Add) {
        Err(error) if error.status() == Status::Unreachable => return Ok(()),
        first => first?,
    }
    trial.reduced.set(true);
    let (rank, ranks) = (context.comm().rank(), context.comm().size());
    let (mut values, mut outcome) = (Array::<T>::new(trial.gpu, count)?, Ok(()));
    let places = trial.gpu.map(|gpu| (Some(gpu), Memory::Device)).into_iter().chain([(None, Memory::Host)]);
    for (gpu, result_memory) in places {
        let mut result = Array::<T>::new(gpu, count)?;
        for (round, (op, fold)) in trial.rounds() {
            let own = |index| operand(op, rank, round, index);
            let span = |data: *mut T| Span { data: data.cast(), size: Some(count) };
            let (from, into) = (span(values.fill_with(own)?), result.fill_with(|_| i16::MIN)?);
            // SAFETY: both arrays hold `count` elements in the memory that is named, and are left alone until the wait.
            unsafe {
                if round % 3 != 0 {
                    context.allreduce_begin(T::ELEMENT, from, memory, op, Stream::DEFAULT)?;
                    context.allreduce_end(Some(T::ELEMENT), span(into), result_memory, Stream::DEFAULT)?;
                } else if memory == Memory::Host {
                    context.allreduce(std::slice::from_raw_parts_mut(result.fill_with(own)?, count), op)?;
                } else {
                    context.allreduce_device(
                        T::ELEMENT,
                        from,
                        span(into),
                        result_memory,
                        op,
                        Stream::DEFAULT,
                    )?;
                }
            }
            context.allreduce_wait()?;
            let what = format_args!(
                "round {round} ({op}) of an all-reduce of {count} values to the {result_memory}"
            );
            result.compare(what, |index| {
                let of = |rank| operand(op, rank, round, index);
                (1..ranks).map(of).fold(of(0), fold)
            })?;
        }
        outcome = outcome.and(result.fault);
    }
    outcome
}
