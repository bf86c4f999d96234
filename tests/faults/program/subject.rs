//! The fronts behind one face.

use haloex::gather::{Direction::Forward, Gather};
use haloex::mpi::Comm;
use haloex::{Context, Element, Halo, Memory, Op, Plan, PlanOptions, Result, Ring, Span};

use crate::job::{Array, Job};
use crate::problem::{Input, Problem};

#[allow(clippy::large_enum_variant, reason = "a test holds only a few of them")]
pub enum Subject {
    Plan(Plan),
    Ring(Ring),
    Gather(Gather),
    /// The context serves the all-reduce alone, since only freeing it ends that.
    Allreduce(Context),
}

/// Makes the same call on a plan or on a gather-scatter.
macro_rules! either {
    ($subject:expr, $call:ident) => {
        match $subject {
            Subject::Plan(plan) => plan.$call(),
            Subject::Gather(gather) => gather.$call(),
            _ => unreachable!("this front has no such call"),
        }
    };
}

impl Subject {
    /// A ring needs `tag`, and the other fronts need `context`.
    pub fn new(
        job: &Job,
        problem: &Problem,
        input: Input,
        context: Option<&Context>,
        tag: i32,
    ) -> Result<Self> {
        let options = PlanOptions {
            max_components: problem.components,
            ..PlanOptions::new(Element::F64, job.memory())
        };
        match input {
            Input::Plan(peers) => {
                Plan::new(context.unwrap(), problem.length, peers, &options).map(Self::Plan)
            }
            Input::Grid(grid) => grid.plan(context.unwrap(), &options).map(Self::Plan),
            Input::Gather(ids) => Gather::new(context.unwrap(), &ids, &options).map(Self::Gather),
            Input::Allreduce => {
                let mut subject = Self::Allreduce(Context::new(context.unwrap().comm())?);
                // The first call sets up.
                let nothing = Span { data: std::ptr::dangling_mut::<f64>().cast(), size: Some(0) };
                subject.reduce(job, nothing).and_then(|()| subject.wait()).map(|()| subject)
            }
            Input::Ring { .. } => {
                let comm = Comm::from_fortran(job.ring_comm.to_fortran())?;
                Ring::new(comm, tag, Element::F64, job.memory()).map(Self::Ring)
            }
        }
    }

    fn reduce(&self, job: &Job, values: Span) -> Result<()> {
        let Self::Allreduce(context) = self else { unreachable!("only an all-reduce reduces") };
        // SAFETY: the span is an array in the job's memory, which is kept until the stream is idle.
        unsafe {
            if job.gpu.is_some() {
                return context.allreduce_device(
                    Element::F64,
                    values,
                    values,
                    Memory::Device,
                    Op::Add,
                    job.stream(),
                );
            }
            context.allreduce(
                std::slice::from_raw_parts_mut(values.data.cast::<f64>(), values.size.unwrap()),
                Op::Add,
            )
        }
    }

    pub fn tune(&mut self) -> Result<()> {
        either!(self, tune)
    }

    pub fn progress(&mut self) -> Result<bool> {
        if let Self::Allreduce(_) = self { Ok(true) } else { either!(self, progress) }
    }

    pub fn wait(&mut self) -> Result<()> {
        match self {
            Self::Ring(ring) => ring.wait(),
            Self::Allreduce(context) => context.allreduce_wait(),
            _ => either!(self, wait),
        }
    }

    pub fn begin(&mut self, job: &Job, problem: &Problem, array: &mut Array) -> Result<()> {
        let (values, u) = (array.whole(), array.field(problem.components));
        match self {
            Self::Plan(plan) => plan.begin(&u, job.stream(), None),
            Self::Gather(gather) => gather.begin(&u, problem.op, Forward, job.stream(), None),
            // SAFETY: the array is kept until the stream is idle.
            Self::Allreduce(context) => unsafe {
                context.allreduce_begin(Element::F64, values, job.memory(), problem.op, job.stream())
            },
            Self::Ring(_) => unreachable!("a ring's round is one call"),
        }
    }

    pub fn end(&mut self, job: &Job, problem: &Problem, array: &mut Array) -> Result<()> {
        let (result, mut u) = (array.whole(), array.field(problem.components));
        match self {
            Self::Plan(plan) => plan.end(&mut u, problem.op, job.stream()),
            Self::Gather(gather) => gather.end(&mut u, job.stream()),
            // SAFETY: the array is kept until the stream is idle.
            Self::Allreduce(context) => unsafe {
                context.allreduce_end(None, result, job.memory(), job.stream())
            },
            Self::Ring(_) => unreachable!("a ring's round is one call"),
        }
    }

    pub fn exchange(&mut self, job: &Job, problem: &Problem, array: &mut Array) -> Result<()> {
        let (components, stream) = (problem.components, job.stream());
        match (self, &problem.input) {
            (Self::Plan(plan), _) => plan.exchange(&mut array.field(components), problem.op, stream),
            (Self::Gather(gather), _) => {
                gather.exchange(&mut array.field(components), problem.op, Forward, stream)
            }
            (Self::Ring(ring), &Input::Ring { count, prev, next }) => {
                let halo = |field: usize| {
                    let [recv_start, recv_end, send_start, send_end] =
                        [0, 1, 2, 3].map(|part| array.span((4 * field + part) * count, count));
                    Halo { recv_start, recv_end, send_start, send_end }
                };
                let halos: Vec<Halo> = (0..components).map(halo).collect();
                // SAFETY: the spans are parts of the array, which is kept until no rank can use it.
                unsafe { ring.exchange(&halos, count, prev as i32, next as i32, stream) }
            }
            (Self::Allreduce(context), _) if job.gpu.is_some() && components == 1 => {
                // SAFETY: both spans are the array's, and the call has finished with them when it returns.
                array.through_host(|values, result| unsafe {
                    context.allreduce_device(Element::F64, values, result, Memory::Host, Op::Add, stream)
                })
            }
            (subject @ Self::Allreduce(_), _) => subject.reduce(job, array.whole()),
            (Self::Ring(_), _) => unreachable!("a ring is made from a ring's input"),
        }
    }
}
