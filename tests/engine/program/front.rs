//! A plan, a ring, a gather-scatter or a grid behind one face, for the rules that hold for all of them.

use haloex::gather::Direction::Forward;
use haloex::gather::Gather;
use haloex::grid::{Axis, Grid, RankOrder};
use haloex::mpi::Comm;
use haloex::{Context, Element, Halo, Op, Plan, Result, Ring, Transport};

use crate::array::Array;
use crate::job::Job;
use crate::web::{Web, values};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Plan,
    Gather,
    Grid,
    Ring,
}

pub const KINDS: [Kind; 4] = [Kind::Plan, Kind::Gather, Kind::Grid, Kind::Ring];

/// The kinds that are made on a context, and whose rounds have a `begin` and an `end`.
pub const PLANNED: [Kind; 3] = [Kind::Plan, Kind::Gather, Kind::Grid];

#[allow(clippy::large_enum_variant, reason = "a test holds only a few of them")]
enum Handle {
    Plan(Plan),
    Gather(Gather),
    Ring(Ring),
}

/// Each message has `count` entries. On up to three ranks, every rank is every other's peer.
pub struct Front {
    handle: Handle,
    pub kind: Kind,
    pub array: Array<f64>,
    length: usize,
    count: usize,
    neighbours: (usize, usize),
    rank: usize,
    size: usize,
    round: u64,
}

/// A periodic line of ranks, each with two halos of `count` and an interior of twice that.
pub fn line(job: &Job, count: usize) -> Grid {
    let axis = Axis { ranks: job.size, shape: 4 * count, halo: count, padding: 0, periodic: true };
    Grid { axes: vec![axis], corners: false, rank_order: RankOrder::LastAxisFastest }
}

impl Kind {
    /// A plan shares all entries but the last. A gather-scatter's last two points have one id, which no other rank has.
    /// A ring's four arrays lie as a grid's halos and interior do.
    fn length(self, count: usize) -> usize {
        match self {
            Self::Plan => count + 1,
            Self::Gather => count + 2,
            Self::Grid | Self::Ring => 4 * count,
        }
    }
}

impl Front {
    /// Collective. A ring runs on `MPI_COMM_WORLD`, and does not use the context.
    pub fn try_new(job: &Job, context: &Context, kind: Kind, count: usize) -> Result<Self> {
        let (length, options) = (kind.length(count), job.plan_options(Element::F64, 1));
        let handle = match kind {
            Kind::Plan => Handle::Plan(Plan::new(
                context,
                length,
                Web::shared(job.size, count).peers(job.rank),
                &options,
            )?),
            Kind::Grid => Handle::Plan(line(job, count).plan(context, &options)?),
            Kind::Ring => Handle::Ring(job.ring(Element::F64, job.fresh_tag())),
            Kind::Gather => {
                let ids: Vec<i64> =
                    (1..=count).chain([count + 1 + job.rank; 2]).map(|id| id as i64).collect();
                Handle::Gather(Gather::new(context, &ids, &options)?)
            }
        };
        let (array, neighbours) = (Array::new(job, length), job.neighbours());
        Ok(Self { handle, kind, array, length, count, neighbours, rank: job.rank, size: job.size, round: 0 })
    }

    /// A front with a context of its own, after one round, so that a ring has met its neighbours.
    pub fn new(job: &Job, kind: Kind, count: usize) -> Self {
        let mut front = Self::try_new(job, &job.context(), kind, count).unwrap();
        front.run(1);
        front
    }

    /// As [`Front::new`], for a ring that borrows `comm`.
    pub fn ring_on(job: &Job, comm: &Comm, count: usize) -> Self {
        let mut front = Self::try_new(job, &job.context(), Kind::Ring, count).unwrap();
        let comm = Comm::from_fortran(comm.to_fortran()).unwrap();
        front.handle = Handle::Ring(Ring::new(comm, job.fresh_tag(), Element::F64, job.memory).unwrap());
        front.run(1);
        front
    }

    fn op(&self) -> Op {
        if matches!(self.kind, Kind::Plan | Kind::Gather) { Op::Add } else { Op::Copy }
    }

    /// What the array holds when the present round begins.
    pub fn input(&self) -> Vec<f64> {
        values(self.rank, self.round, self.length)
    }

    /// Fills the array for the next round.
    pub fn load(&mut self) {
        self.round += 1;
        self.array.load(&self.input());
    }

    /// The round alone, on the array as it is.
    pub fn queue(&mut self) -> Result<()> {
        let (op, stream, length, count) = (self.op(), self.array.stream, self.length, self.count);
        match &mut self.handle {
            Handle::Plan(plan) => plan.exchange(&mut self.array.field(1, length), op, stream),
            Handle::Gather(gather) => gather.exchange(&mut self.array.field(1, length), op, Forward, stream),
            Handle::Ring(ring) => {
                let [recv_start, send_start, send_end, recv_end] =
                    [0, 1, 2, 3].map(|part| self.array.span(part * count, count));
                let (halo, (prev, next)) =
                    (Halo { recv_start, recv_end, send_start, send_end }, self.neighbours);
                // SAFETY: the spans are parts of the array, which outlives the ring.
                unsafe { ring.exchange(&[halo], count, prev as i32, next as i32, stream) }
            }
        }
    }

    /// Starts a round on the array as it is. A ring makes all of it here.
    pub fn begin(&mut self) -> Result<()> {
        let (op, stream, length) = (self.op(), self.array.stream, self.length);
        match &mut self.handle {
            Handle::Plan(plan) => plan.begin(&self.array.field(1, length), stream, None),
            Handle::Gather(gather) => gather.begin(&self.array.field(1, length), op, Forward, stream, None),
            Handle::Ring(_) => self.queue(),
        }
    }

    pub fn end(&mut self) -> Result<()> {
        let (op, stream, length) = (self.op(), self.array.stream, self.length);
        match &mut self.handle {
            Handle::Plan(plan) => plan.end(&mut self.array.field(1, length), op, stream),
            Handle::Gather(gather) => gather.end(&mut self.array.field(1, length), stream),
            Handle::Ring(_) => Ok(()),
        }
    }

    /// Calls `progress` until `end` would not block.
    pub fn poll(&mut self) -> Result<()> {
        while !match &mut self.handle {
            Handle::Plan(plan) => plan.progress()?,
            Handle::Gather(gather) => gather.progress()?,
            Handle::Ring(_) => true,
        } {
            std::thread::yield_now();
        }
        Ok(())
    }

    pub fn wait(&mut self) -> Result<()> {
        match &mut self.handle {
            Handle::Plan(plan) => plan.wait(),
            Handle::Gather(gather) => gather.wait(),
            Handle::Ring(ring) => ring.wait(),
        }
    }

    pub fn tune(&mut self) -> Result<()> {
        match &mut self.handle {
            Handle::Plan(plan) => plan.tune(),
            Handle::Gather(gather) => gather.tune(),
            Handle::Ring(_) => panic!("a ring cannot be tuned"),
        }
    }

    /// The transport to the next rank.
    pub fn transport(&self) -> Transport {
        let layout = match &self.handle {
            Handle::Plan(plan) => plan.layout(),
            Handle::Gather(gather) => gather.layout(Forward),
            Handle::Ring(ring) => return ring.transport(self.neighbours.1 as i32).unwrap(),
        };
        layout.peers.iter().find(|peer| peer.rank as usize == self.neighbours.1).unwrap().transport
    }

    /// A whole round with new data, which may fail, waited for.
    pub fn attempt(&mut self) -> Result<()> {
        self.load();
        self.queue()?;
        self.wait()
    }

    /// As [`Front::attempt`], for a caller who polls between `begin` and `end`.
    pub fn attempt_polling(&mut self) -> Result<()> {
        self.load();
        self.begin()?;
        self.poll()?;
        self.end()?;
        self.wait()
    }

    fn result(&self) -> Vec<f64> {
        let (mut result, count) = (self.input(), self.count);
        let of_rank = |rank: usize| values::<f64>(rank, self.round, self.length);
        if self.op() == Op::Copy {
            result[..count].copy_from_slice(&of_rank(self.neighbours.0)[2 * count..3 * count]);
            result[3 * count..].copy_from_slice(&of_rank(self.neighbours.1)[count..2 * count]);
            return result;
        }
        result[..count].fill(0.0);
        for theirs in (0..self.size).map(of_rank) {
            result[..count].iter_mut().zip(theirs).for_each(|(sum, term)| *sum += term);
        }
        if let [first, second] = &mut result[count..] {
            (*first, *second) = (*first + *second, *first + *second);
        }
        result
    }

    #[track_caller]
    pub fn assert_right(&mut self) {
        self.array.expect(self.result(), self.round);
        self.array.settle();
    }

    /// A failed ring may have written the arrays that receive, so it is held only to the others.
    #[track_caller]
    pub fn assert_unchanged(&mut self) {
        let mut input = self.input();
        if self.kind == Kind::Ring {
            self.array.load(&input[..self.count]);
            input.truncate(3 * self.count);
        }
        self.array.assert_holds(&input);
    }

    #[track_caller]
    pub fn run(&mut self, rounds: usize) {
        for _ in 0..rounds {
            self.attempt().unwrap_or_else(|error| panic!("{:?}: {error}", self.kind));
            self.assert_right();
        }
    }
}
