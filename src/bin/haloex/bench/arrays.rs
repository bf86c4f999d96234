//! The arrays that all candidates of a case work on: filled, changed and checked here.

use haloex::device::{Buffer, Stream};
use haloex::{Memory, Op, Result};

use super::kernels::{Batch, Gpu, Task};
use super::problem::{Form, Problem};

/// The arrays of one problem, with a number of components, in one kind of memory. Component `c` starts at `c * length`.
pub struct Arrays<'a> {
    pub problem: &'a Problem,
    pub components: usize,
    /// This is `None` on the host.
    pub gpu: Option<&'a Gpu>,
    store: Store,
}

enum Store {
    Host(Vec<f64>),
    Device { arrays: Vec<Buffer>, initial: Buffer, expected: Buffer, wrong: Buffer },
}

/// What the candidates need to know of a case, which they may keep.
#[derive(Clone, Copy)]
pub struct Workload<'a> {
    pub problem: &'a Problem,
    pub components: usize,
    pub gpu: Option<&'a Gpu>,
    /// The address of the first array, which is the only one on the host.
    pub array: usize,
}

impl Workload<'_> {
    pub fn memory(&self) -> Memory {
        if self.gpu.is_some() { Memory::Device } else { Memory::Host }
    }

    pub fn stream(&self) -> Stream {
        self.gpu.map_or(Stream::DEFAULT, |gpu| *gpu.stream)
    }

    pub fn is_ring(&self) -> bool {
        matches!(self.problem.form, Form::Ring { .. })
    }

    /// The address of an entry of the array at `u`.
    pub fn entry(&self, u: usize, component: usize, position: usize) -> usize {
        u + size_of::<f64>() * (component * self.problem.length() + position)
    }
}

impl<'a> Arrays<'a> {
    pub fn new(problem: &'a Problem, components: usize, gpu: Option<&'a Gpu>) -> Result<Self> {
        let size = problem.length() * components;
        let store = if let Some(Gpu { context, .. }) = gpu {
            // A sum changes what the next round sends. Copies take turns on two arrays for the same effect.
            let arrays = (0..if problem.op == Op::Add { 1 } else { 2 })
                .map(|_| Buffer::new(context, size * size_of::<f64>()));
            Store::Device {
                arrays: arrays.collect::<Result<_>>()?,
                initial: Buffer::with(context, &problem.initial)?,
                expected: Buffer::with(context, &problem.expected)?,
                wrong: Buffer::with(context, &[0i32])?,
            }
        } else {
            let mut values = Vec::new();
            values.try_reserve_exact(size)?;
            values.resize(size, 0.0);
            Store::Host(values)
        };
        Ok(Self { problem, components, gpu, store })
    }

    pub fn work(&mut self) -> Workload<'a> {
        Workload { problem: self.problem, components: self.components, gpu: self.gpu, array: self.array(0) }
    }

    /// The address of the array for this round.
    #[inline]
    pub fn array(&mut self, round: usize) -> usize {
        match &mut self.store {
            Store::Host(values) => values.as_mut_ptr() as usize,
            Store::Device { arrays, .. } => arrays[round % arrays.len()].address(),
        }
    }

    /// Runs a kernel on the whole of an array, and waits for it.
    fn sweep(&self, task: Task, array: &Buffer, model: &Buffer, flag: usize, factor: usize) -> Result<()> {
        let Some(gpu) = self.gpu else { return Ok(()) };
        let (count, components, factor) = (self.problem.length(), self.components, factor as f64);
        let batch = Batch {
            u: array.address(),
            buffer: model.address(),
            indices: flag,
            count,
            components,
            stride: count,
            factor,
        };
        // SAFETY: the model holds one component and the array all, and both outlive the wait.
        unsafe { gpu.launch(task, *gpu.stream, &batch) }?;
        gpu.stream.synchronize()
    }

    /// Gives component `c` of round 0's array the initial values times `factor + c`, and any other array others.
    pub fn fill(&mut self, factor: usize) -> Result<()> {
        if let Store::Host(values) = &mut self.store {
            values
                .iter_mut()
                .zip(scaled(&self.problem.initial, self.components, factor))
                .for_each(|(to, from)| *to = from);
        }
        if let Store::Device { arrays, initial, .. } = &self.store {
            for (index, array) in arrays.iter().enumerate() {
                self.sweep(Task::Scale, array, initial, 0, factor + index * self.components)?;
            }
        }
        Ok(())
    }

    /// Whether the array for `round` holds what one round makes of `fill(factor)`.
    pub fn is_right(&self, round: usize, factor: usize) -> Result<bool> {
        match &self.store {
            Store::Host(values) => {
                Ok(values.iter().copied().eq(scaled(&self.problem.expected, self.components, factor)))
            }
            Store::Device { arrays, expected, wrong, .. } => {
                let (mut flag, index) = ([0i32], round % arrays.len());
                self.sweep(
                    Task::Compare,
                    &arrays[index],
                    expected,
                    wrong.address(),
                    factor + index * self.components,
                )?;
                wrong.read(&mut flag)?;
                if flag == [0] { Ok(true) } else { wrong.write(&[0i32]).map(|()| false) }
            }
        }
    }

    /// Rewrites what the next host round sends, as a solver's step does.
    pub fn touch(&mut self, round: usize) {
        let Store::Host(values) = &mut self.store else { return };
        if self.problem.op == Op::Add {
            return values.fill(round as f64);
        }
        for component in values.chunks_exact_mut(self.problem.length()) {
            for message in &self.problem.sends {
                message
                    .starts
                    .iter()
                    .for_each(|&start| component[start as usize..][..message.run].fill(round as f64));
            }
        }
    }
}

fn scaled(model: &[f64], components: usize, factor: usize) -> impl Iterator<Item = f64> {
    (0..components)
        .flat_map(move |component| model.iter().map(move |value| value * (factor + component) as f64))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_rounds_values_in_each_components_own_place_are_right() {
        let (initial, expected) = (vec![1.0, 2.0], vec![1.0, 7.0]);
        let problem =
            Problem { form: Form::Lists, op: Op::Add, sends: vec![], recvs: vec![], initial, expected };
        let mut arrays = Arrays::new(&problem, 2, None).unwrap();
        arrays.fill(1).unwrap();
        assert!(!arrays.is_right(0, 1).unwrap());
        for (values, factor, right) in [
            ([1, 7, 2, 14], 1, true),
            ([1, 7, 2, 14], 2, false),
            ([1, 7, 2, 4], 1, false),
            ([2, 14, 1, 7], 1, false),
        ] {
            arrays.store = Store::Host(values.map(f64::from).into());
            assert_eq!(arrays.is_right(0, factor).unwrap(), right, "{values:?} times {factor}");
        }
    }
}
