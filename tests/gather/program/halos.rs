//! All that a grid can be, at once and at random, against the global field.

use fastrand::Rng;
use haloex::gather::{Direction, Gather};
use haloex::grid::{Extent, Halos, RankOrder, Ranks};
use haloex::mpi::Comm;
use haloex::{Context, Element, Field, Op, Span, Status};
use mpi_sys as sys;

use crate::grids::split;
use crate::job::{Job, Sample, with_type_of_seed};

/// A grid whose ranks have different numbers of cells, some of them none.
#[derive(Debug)]
struct Case {
    /// By axis and coordinate.
    cells: Vec<Vec<usize>>,
    periodic: Vec<bool>,
    order: RankOrder,
    /// By field and axis, with no shape yet.
    fields: Vec<Vec<Extent>>,
    corners: bool,
    full_width: bool,
    reverse: bool,
    /// Whether the ranks and the periodic axes are left to a Cartesian communicator.
    is_cartesian: bool,
}

/// What an index along one axis stands for.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// A point of the whole domain that the rank holds.
    Interior(usize),
    /// One that the round fills.
    Ghost(usize),
    /// A layer that the round does not fill.
    Unfilled,
    Padding,
}

impl Case {
    fn random(size: usize, seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let (axes, mut left, mut cells) = (1 + seed as usize % 3, size, Vec::new());
        let longest = if seed.is_multiple_of(7) { 20 } else { 3 };
        for axis in 1..=axes {
            let divisors: Vec<_> = (1..=left).filter(|ranks| left % ranks == 0).collect();
            let ranks = if axis == axes { left } else { divisors[random.usize(..divisors.len())] };
            left /= ranks;
            let mut along: Vec<_> = (0..ranks).map(|_| random.usize(0..=longest)).collect();
            along[random.usize(..ranks)] += usize::from(along.iter().all(|cells| *cells == 0));
            cells.push(along);
        }
        let field_count = if seed % 61 == 9 { 64 } else { [1, 1, 2, 5][random.usize(..4)] };
        let mut extent = |_| {
            let mut extent = Extent::new(0, 0);
            extent.halo = [random.usize(..=3), random.usize(..=3)];
            extent.depth = extent.halo.map(|halo| (random.u8(..3) == 0).then(|| random.usize(..=halo)));
            (extent.overlap, extent.padding) = ([0, 0, 1, 1, 2][random.usize(..5)], random.usize(..2));
            extent
        };
        let fields = (0..field_count).map(|_| (0..axes).map(&mut extent).collect()).collect();
        let (periodic, order) =
            ((0..axes).map(|_| random.bool()).collect(), RankOrder::ALL[random.usize(..2)]);
        let (corners, full_width, reverse) = (random.u8(..4) > 0, random.u8(..3) == 0, random.u8(..3) == 0);
        let is_cartesian = random.u8(..3) == 0;
        Self { cells, periodic, order, fields, corners, full_width, reverse, is_cartesian }
    }

    fn coordinates(&self, rank: usize) -> Vec<usize> {
        let ranks = self.cells.iter().map(Vec::len);
        match self.order {
            RankOrder::FirstAxisFastest => split(rank, ranks),
            RankOrder::LastAxisFastest => split(rank, ranks.rev()).into_iter().rev().collect(),
        }
    }

    fn extents(&self, field: usize, rank: usize) -> Vec<Extent> {
        let mut extents = self.fields[field].clone();
        for ((extent, cells), coordinate) in extents.iter_mut().zip(&self.cells).zip(self.coordinates(rank)) {
            extent.shape =
                extent.halo[0] + cells[coordinate] + extent.overlap + extent.halo[1] + extent.padding;
        }
        extents
    }

    /// The axis that each dimension of the Cartesian communicator splits. An axis with no neighbours gets none.
    fn split_axes(&self) -> Vec<usize> {
        let axes = (0..self.cells.len())
            .filter(|&axis| axis == 0 || self.cells[axis].len() > 1 || self.periodic[axis]);
        if self.order == RankOrder::FirstAxisFastest { axes.rev().collect() } else { axes.collect() }
    }

    fn cartesian_context(&self) -> Context {
        let (counts, wraps): (Vec<i32>, Vec<i32>) = self
            .split_axes()
            .into_iter()
            .map(|axis| (self.cells[axis].len() as i32, i32::from(self.periodic[axis])))
            .unzip();
        // SAFETY: MPI is running, both lists have a value for each dimension, and a context keeps its own communicator.
        unsafe {
            let (world, mut cartesian) = (sys::RSMPI_COMM_WORLD, sys::RSMPI_COMM_NULL);
            sys::MPI_Cart_create(
                world,
                counts.len() as i32,
                counts.as_ptr(),
                wraps.as_ptr(),
                0,
                &mut cartesian,
            );
            let context = Context::new(&Comm::from_fortran(sys::RSMPI_Comm_c2f(cartesian)).unwrap()).unwrap();
            sys::MPI_Comm_free(&mut cartesian);
            context
        }
    }

    fn halos(&self, rank: usize) -> Halos {
        let dimension = |axis| self.split_axes().iter().position(|split| *split == axis);
        let ranks = if self.is_cartesian {
            Ranks::Cartesian((0..self.cells.len()).map(dimension).collect())
        } else {
            Ranks::Counts(self.cells.iter().map(Vec::len).collect(), self.order)
        };
        let mut halos = Halos::new(ranks, self.extents(0, rank));
        (1..self.fields.len()).for_each(|field| halos.add_field(self.extents(field, rank)));
        (halos.periodic, halos.corners) = ((!self.is_cartesian).then(|| self.periodic.clone()), self.corners);
        (halos.full_width, halos.reverse) = (self.full_width, self.reverse);
        halos
    }

    fn place(&self, extent: &Extent, axis: usize, coordinate: usize, index: usize) -> Place {
        let (cells, periodic) = (&self.cells[axis], self.periodic[axis]);
        let (before, total) =
            (cells[..coordinate].iter().sum::<usize>() as i64, cells.iter().sum::<usize>() as i64);
        let (local, interior) =
            (index as i64 - extent.halo[0] as i64, (cells[coordinate] + extent.overlap) as i64);
        let [below, above] = [0, 1].map(|side| extent.depth[side].unwrap_or(extent.halo[side]) as i64);
        let point = if periodic { (before + local).rem_euclid(total) } else { before + local };
        if index >= extent.shape - extent.padding {
            Place::Padding
        } else if (0..interior).contains(&local) {
            Place::Interior(point as usize)
        } else if (-below..interior + above).contains(&local)
            && (0..total + extent.overlap as i64).contains(&point)
        {
            Place::Ghost(point as usize)
        } else {
            Place::Unfilled
        }
    }

    /// The indices and places of each entry of a rank's array.
    fn entries(&self, field: usize, rank: usize) -> Vec<Vec<(usize, Place)>> {
        let (extents, coordinates) = (self.extents(field, rank), self.coordinates(rank));
        let shape = || extents.iter().map(|extent| extent.shape);
        let along = |(axis, index)| (index, self.place(&extents[axis], axis, coordinates[axis], index));
        (0..shape().product())
            .map(|entry| split(entry, shape()).into_iter().enumerate().map(along).collect())
            .collect()
    }

    /// The rank and the entry that fill a ghost.
    fn owner(&self, field: usize, rank: usize, entry: &[(usize, Place)]) -> Option<(usize, usize)> {
        let ghost_axes = entry.iter().filter(|(_, place)| matches!(place, Place::Ghost(_))).count();
        let is_left = |(_, place): &(usize, Place)| {
            *place == Place::Padding || (*place == Place::Unfilled && !self.full_width)
        };
        if ghost_axes == 0 || (ghost_axes > 1 && !self.corners) || entry.iter().any(is_left) {
            return None;
        }
        let (mut coordinates, mut indices) = (self.coordinates(rank), Vec::new());
        for (axis, &(index, place)) in entry.iter().enumerate() {
            indices.push(index);
            if let Place::Ghost(mut point) = place {
                let cells = &self.cells[axis];
                coordinates[axis] = 0;
                while coordinates[axis] + 1 < cells.len() && point >= cells[coordinates[axis]] {
                    point -= cells[coordinates[axis]];
                    coordinates[axis] += 1;
                }
                indices[axis] = self.fields[field][axis].halo[0] + point;
            }
        }
        let owner = (0..).find(|rank| self.coordinates(*rank) == coordinates)?;
        let along = indices.iter().zip(self.extents(field, owner)).rev();
        Some((owner, along.fold(0, |position, (index, extent)| position * extent.shape + index)))
    }

    /// An array before a round. Points of the domain hold the global field, and other entries what is their own.
    /// Sums must be exact in any order, so a reverse round gets small whole numbers.
    fn before<T: Sample>(&self, field: usize, rank: usize, salt: u64) -> Vec<T> {
        let value = |(position, entry): (usize, Vec<(usize, Place)>)| {
            let point = entry.iter().try_fold(0, |number, (_, place)| match place {
                Place::Interior(point) => Some(number * 100 + *point),
                _ => None,
            });
            let own = 1_000_000 * (rank + 1) + position;
            let mut random = Rng::with_seed((point.unwrap_or(own) as u64) << 16 | salt);
            if self.reverse { T::from(random.i8(..)) } else { T::sample(&mut random) }
        };
        self.entries(field, rank).into_iter().enumerate().map(value).collect()
    }

    fn after<T: Sample>(&self, field: usize, job: &Job, salt: u64) -> Vec<T> {
        let before: Vec<Vec<T>> = (0..job.size).map(|rank| self.before(field, rank, salt)).collect();
        let mut after = before[job.rank].clone();
        for rank in (0..job.size).filter(|rank| self.reverse || *rank == job.rank) {
            for (position, entry) in self.entries(field, rank).iter().enumerate() {
                match self.owner(field, rank, entry) {
                    Some((owner, source)) if !self.reverse => after[position] = before[owner][source],
                    Some((owner, target)) if owner == job.rank => {
                        after[target] = after[target].fold(before[rank][position], Op::Add);
                    }
                    _ => {}
                }
            }
        }
        after
    }
}

pub fn any_halos_match_the_global_field(job: &Job) {
    (0..72).for_each(|seed| with_type_of_seed!(check_case(job, seed)));
}

/// The array that has `count` values side by side at each point, with `part(i)` giving the `i`th of each.
fn interleaved<T: Sample>(count: usize, part: impl Fn(u64) -> Vec<T>) -> Vec<T> {
    let parts: Vec<_> = (0..count as u64).map(part).collect();
    (0..parts[0].len()).flat_map(|position| parts.iter().map(move |part| part[position])).collect()
}

fn check_case<T: Sample>(job: &Job, seed: u64) {
    let (case, stream) = (Case::random(job.size, seed), job.stream(0));
    let (fields, op) = (case.fields.len(), if case.reverse { Op::Add } else { Op::Copy });
    let components = if fields == 1 { 1 + seed as usize % 5 / 2 } else { 1 };
    // A complex number is copied and added as its two parts are.
    let is_complex = matches!(T::ELEMENT, Element::F32 | Element::F64) && seed % 16 >= 8;
    let reals = components << u32::from(is_complex);
    let typed = |u: haloex::Result<Field<'static>>| if is_complex { u?.into_complex() } else { u };
    let cartesian = case.is_cartesian.then(|| case.cartesian_context());
    let context = cartesian.as_ref().unwrap_or(&job.context);
    let mut plan = case.halos(job.rank).plan(context, &job.options::<T>(reals)).unwrap();
    if seed % 12 == 1 {
        plan.tune().unwrap();
    }
    if fields == 1 {
        let mut array = job.array::<T>(&interleaved(reals, |salt| case.before(0, job.rank, salt)));
        let Span { data, size } = array.span();
        // SAFETY: the array outlives the wait.
        let mut u = typed(unsafe { Field::from_raw_adjacent(T::ELEMENT, data, size, components) }).unwrap();
        plan.exchange(&mut u, op, stream).and_then(|()| plan.wait()).unwrap();
        return array.assert_holds(&interleaved(reals, |salt| case.after(0, job, salt)), (seed, &case));
    }
    let mut random = Rng::with_seed(seed);
    for round in 0..if fields == 64 { 1 } else { 3 } {
        let chosen: Vec<bool> = (0..fields).map(|field| round == 1 || field == 63 || random.bool()).collect();
        let salt = |field: usize, part: u64| 2 * (round * 64 + field) as u64 + part;
        let before = |field| interleaved::<T>(reals, |part| case.before(field, job.rank, salt(field, part)));
        let mut arrays: Vec<_> = (0..fields).map(|field| job.array(&before(field))).collect();
        let spans: Vec<_> =
            arrays.iter_mut().zip(&chosen).map(|(array, chosen)| chosen.then(|| array.span())).collect();
        // SAFETY: the arrays outlive the wait.
        let mut u = typed(unsafe { Field::from_raw_subset(T::ELEMENT, &spans) }).unwrap();
        match round {
            0 => plan.exchange(&mut u, op, stream),
            _ => plan.begin(&u, stream, None).and_then(|()| plan.end(&mut u, op, stream)),
        }
        .and_then(|()| plan.wait())
        .unwrap();
        for (field, array) in arrays.iter_mut().enumerate() {
            let after = || interleaved(reals, |part| case.after(field, job, salt(field, part)));
            array.assert_holds(
                &if chosen[field] { after() } else { before(field) },
                (seed, round, field, &case),
            );
        }
    }
}

/// The addresses of more than 16 arrays do not fit in a kernel's arguments.
pub fn a_round_takes_up_to_64_separate_arrays(job: &Job) {
    let ranks = Ranks::Counts(vec![job.size], RankOrder::LastAxisFastest);
    let mut halos = Halos::new(ranks, vec![Extent::new(3, 1)]);
    halos.periodic = Some(vec![true]);
    let (options, stream) = (job.options::<i32>(64), job.stream(0));
    let mut plan = halos.plan(&job.context, &options).unwrap();
    let mut gather = Gather::new(&job.context, &[0, 1, 0], &options).unwrap();
    let value = |rank: usize, array: usize| (100 * (rank % job.size) + array) as i32;
    for count in [17, 64, 16] {
        let lines = |line: &dyn Fn(usize) -> [i32; 3]| Vec::from_iter((0..count).flat_map(line));
        let filled =
            |array, middle| [value(job.rank + job.size - 1, array), middle, value(job.rank + 1, array)];
        let mut arrays = job.array(&lines(&|array| [-1, value(job.rank, array), -1]));
        plan.exchange(&mut arrays.separate(count), Op::Copy, stream).and_then(|()| plan.wait()).unwrap();
        arrays.assert_holds(&lines(&|array| filled(array, value(job.rank, array))), count);
        gather
            .exchange(&mut arrays.separate(count), Op::Add, Direction::Forward, stream)
            .and_then(|()| gather.wait())
            .unwrap();
        arrays.assert_holds(
            &lines(&|array| filled(array, (0..job.size).map(|rank| value(rank, array)).sum())),
            count,
        );
    }
}

/// The two fields have messages of the same length, so only the subset itself tells them apart.
pub fn ranks_that_choose_different_fields_fail(job: &Job) {
    if job.size == 1 {
        return;
    }
    let extents = vec![Extent::new(4, 1)];
    let mut halos = Halos::new(Ranks::Counts(vec![job.size], RankOrder::LastAxisFastest), extents.clone());
    halos.add_field(extents);
    let mut plan = halos.plan(&job.context, &job.options::<i32>(1)).unwrap();
    let (mut array, mut spans) = (job.array(&[1, 2, 3, 4]), [None; 2]);
    spans[job.rank % 2] = Some(array.span());
    // SAFETY: the array outlives the wait.
    let mut u = unsafe { Field::from_raw_subset(haloex::Element::I32, &spans) }.unwrap();
    let error = plan.exchange(&mut u, Op::Copy, job.stream(0)).and_then(|()| plan.wait()).unwrap_err();
    let is_named = error.status() == Status::Mismatch && error.message().contains("fields");
    assert!(is_named || error.status() == Status::PeerFailed, "{error}");
    array.assert_holds(&[1, 2, 3, 4], "refused");
}

/// Two complex components of three points, in which the ghosts of one rank's line are folded into its middle.
pub fn pairs_of_reals_are_folded_as_complex_numbers(job: &Job) {
    let ranks = Ranks::Counts(vec![job.size], RankOrder::LastAxisFastest);
    let mut halos = Halos::new(ranks, vec![Extent::new(3, 1)]);
    (halos.periodic, halos.reverse) = (Some(vec![true]), true);
    let mut plan = halos.plan(&job.context, &job.options::<f32>(4)).unwrap();
    let mut array = job.array::<f32>(&[0., 1., 2., 3., 1., 1., 2., 0., 1., 0., 0., 3.]);
    let on_host = plan.options().memory == haloex::Memory::Host;
    let (op, [a, b, c, d]) =
        if on_host { (Op::Mul, [-5., -1., 0., 6.]) } else { (Op::Add, [3., 5., 3., 3.]) };
    plan.exchange(&mut array.field(2).into_complex().unwrap(), op, job.stream(0))
        .and_then(|()| plan.wait())
        .unwrap();
    array.assert_holds(&[0., 1., a, b, 1., 1., 2., 0., c, d, 0., 3.], op);
    assert!(array.field(4).into_complex().unwrap_err().message().contains("stride is 3"));
    let mut value = [[0.0, 2.0f64]];
    job.context.allreduce_complex(&mut value, Op::Mul).unwrap();
    assert_eq!(value, [(0..job.size).fold([1.0, 0.0], |[x, y], _| [-2.0 * y, 2.0 * x])]);
}
