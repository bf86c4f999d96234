//! Checks a grid's halos, on this rank and against the others, and makes their plan.

use super::halos::{Along, Halos, check_counts};
use super::ranks::{RankOrder, Ranks};
use super::sources::find_boxes;
use crate::core::Result;
use crate::core::error::{bail, ensure};
use crate::core::limits::MAX_LENGTH;
use crate::front::context::Context;
use crate::front::plan::Plan;
use crate::pattern::grid::{Extent, Line};
use crate::pattern::shapes::listed;
use crate::pattern::{Pattern, PlanOptions};
use crate::setup::{Bootstrap, Kind};
use crate::sys::mpi::Comm;
use crate::sys::os::HeldTraps;

impl Halos {
    /// The plan for this rank. Collective; it fails on all ranks or on none.
    pub fn plan(&self, context: &Context, options: &PlanOptions) -> Result<Plan> {
        let (_traps, bootstrap, comm) = (HeldTraps::new(), context.bootstrap(), context.comm());
        let lines = context.group.open(Kind::Grid, self.checked_lines(comm, options))?;
        self.check_same(&bootstrap, &lines)?;
        let peers = find_boxes(self, &bootstrap, comm.rank(), lines)?;
        let shapes = self.fields.iter().map(|extents| extents.iter().map(|extent| extent.shape).collect());
        let pattern = |comm: &Comm| Pattern::of_boxes(comm.rank(), comm.size(), shapes.collect(), &peers);
        Plan::of_pattern(context, self.length(), pattern, options)
    }

    /// The entries of all fields.
    fn length(&self) -> usize {
        let length =
            |extents: &Vec<Extent>| extents.iter().map(|extent| extent.shape).fold(1, usize::saturating_mul);
        self.fields.iter().map(length).fold(0, usize::saturating_add)
    }

    fn checked_lines(&self, comm: &Comm, options: &PlanOptions) -> Result<Vec<Line>> {
        let (axes, fields) = (self.ranks.axis_count(), self.fields.len());
        check_counts(axes, fields)?;
        let lists = self.fields.iter().map(|extents| ("a field", extents.len()));
        let mut lists = lists.chain(self.periodic.as_ref().map(|periodic| ("periodic", periodic.len())));
        if let Some((name, count)) = lists.find(|(_, count)| *count != axes) {
            bail!(
                InvalidArgument,
                "{name} has {count} axes but ranks has {axes}; pass one value for each axis"
            );
        }
        ensure!(
            fields == 1 || options.max_components <= 2,
            InvalidArgument,
            "max_components leaves room for {} real components, but each of a grid's {fields} fields has one, real or \
             complex; list each component as a field",
            options.max_components
        );
        for (field, extents) in self.fields.iter().enumerate() {
            extents
                .iter()
                .enumerate()
                .try_for_each(|(axis, extent)| extent.check(self.along(axis, field)))?;
            ensure!(
                self.length() <= MAX_LENGTH && extents.iter().all(|extent| extent.shape <= MAX_LENGTH),
                Limit,
                "shape is {}{}, past the limit of {MAX_LENGTH} entries; use more ranks",
                listed(extents.iter().map(|extent| extent.shape)),
                if fields > 1 { ", which with the other fields is" } else { "" }
            );
        }
        self.ranks.lines(comm, self.periodic.as_deref())
    }

    /// Compares all that must be the same on all ranks, in two reductions. Collective.
    fn check_same(&self, bootstrap: &Bootstrap, lines: &[Line]) -> Result<()> {
        let (number, flag): (Show, Show) = (|value| value.to_string(), |value| (value != 0).to_string());
        let order = |value| {
            RankOrder::try_from(value as i32).map_or("the communicator's".into(), |order| order.to_string())
        };
        let code = if let Ranks::Counts(_, order) = self.ranks { order as usize } else { 0 };
        compare(
            bootstrap,
            &[
                ("the number of axes".into(), lines.len(), number),
                ("fields".into(), self.fields.len(), number),
                ("corners".into(), self.corners.into(), flag),
                ("full_width".into(), self.full_width.into(), flag),
                ("reverse".into(), self.reverse.into(), flag),
                ("rank_order".into(), code, order),
            ],
        )?;
        let mut values = Vec::new();
        for (axis, line) in lines.iter().enumerate() {
            let along = Along { axis, field: None };
            if let Ranks::Cartesian(dimensions) = &self.ranks {
                let dimension = dimensions[axis].map_or(0, |dimension| dimension + 1);
                values.push((format!("cart_dims along {along}"), dimension, number));
            }
            values.push((format!("ranks along {along}"), line.ranks, number));
            values.push((format!("periodic along {along}"), line.periodic.into(), flag));
            for (field, extents) in self.fields.iter().enumerate() {
                let (Extent { halo, overlap, .. }, depths) = (extents[axis], extents[axis].depths());
                let names = ["halo", "halo_above", "depth", "depth_above", "overlap"];
                let named = names.into_iter().zip([halo[0], halo[1], depths[0], depths[1], overlap]);
                values.extend(named.map(|(name, value)| {
                    (format!("{name} along {}", self.along(axis, field)), value, number)
                }));
            }
        }
        compare(bootstrap, &values)
    }
}

type Show = fn(i64) -> String;

/// Fails on all ranks unless all pass the same value under each name. Collective.
fn compare(bootstrap: &Bootstrap, values: &[(String, usize, Show)]) -> Result<()> {
    let both_signs: Vec<i64> =
        values.iter().flat_map(|(_, value, _)| [*value as i64, -(*value as i64)]).collect();
    for ((name, own, show), extremes) in values.iter().zip(bootstrap.max(&both_signs)?.chunks(2)) {
        let (own, largest, smallest) = (*own as i64, extremes[0], -extremes[1]);
        ensure!(
            largest == smallest,
            Mismatch,
            "{name} is {} here but {} on another rank; pass the same on all ranks",
            show(own),
            show(if own == largest { smallest } else { largest })
        );
    }
    Ok(())
}
