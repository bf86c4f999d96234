//! Finds the ranks that fill this rank's ghosts, and asks each for its boxes.
//!
//! A halo may be wider than a neighbour's interior, so interiors are passed along each axis, one rank further at a
//! time, until every rank knows as far as its halos reach. A rank's cost thus does not grow with the job.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::halos::Halos;
use crate::core::Result;
use crate::core::error::ensure;
use crate::pattern::Boxes;
use crate::pattern::grid::{Extent, Ghosts, Line, Region, ghosts};
use crate::pattern::shapes::listed;
use crate::setup::Bootstrap;

/// What a rank tells a neighbour along one axis.
#[derive(Serialize, Deserialize)]
struct News {
    /// Each field's interior along all axes.
    own: Vec<Vec<usize>>,
    /// [`Line::interiors`] of that axis.
    heard: BTreeMap<usize, Vec<usize>>,
}

/// Each peer with its boxes for each field, in ascending rank. Collective.
pub(super) fn find_boxes(
    halos: &Halos,
    bootstrap: &Bootstrap,
    rank: i32,
    mut lines: Vec<Line>,
) -> Result<Vec<(i32, Vec<Boxes>)>> {
    let fields = &halos.fields;
    for (axis, line) in lines.iter_mut().enumerate() {
        line.interiors
            .insert(line.coordinate, fields.iter().map(|extents| extents[axis].interior()).collect());
    }
    let ghosts = loop {
        let found = pass_on(halos, bootstrap, rank, &mut lines).and_then(|()| all_ghosts(halos, &lines));
        let found = bootstrap.agree(found)?;
        let any_lacks = bootstrap.max(&[found.is_none().into()])?[0] != 0;
        if let Some(found) = found.filter(|_| !any_lacks) {
            break found;
        }
    };

    // The rank with the ghosts chooses the order of the boxes, so the two sides cannot disagree about it.
    let (sending, receiving) = if halos.reverse { (1, 0) } else { (0, 1) };
    let (mut peers, mut requests) = (BTreeMap::new(), BTreeMap::<i32, Vec<(usize, Region)>>::new());
    let mut add = |peer: i32, field: usize, side: usize, region: &Region| {
        let boxes: &mut Vec<Boxes> =
            peers.entry(peer).or_insert_with(|| vec![Boxes::default(); fields.len()]);
        boxes[field][side].push(region.block(&fields[field]));
    };
    for (field, ghosts) in ghosts.iter().enumerate() {
        for Ghosts { distance, source, target } in ghosts {
            let owner = rank + *distance as i32;
            add(owner, field, receiving, target);
            requests.entry(owner).or_default().push((field, *source));
        }
    }
    let own = requests.remove(&rank).map(|regions| (rank, Ok(regions)));
    let asked = bootstrap.deliver(&Vec::from_iter(requests))?;
    bootstrap.agree(asked.into_iter().chain(own).try_for_each(|(peer, regions)| {
        regions.map(|regions| regions.iter().for_each(|(field, region)| add(peer, *field, sending, region)))
    }))?;
    Ok(peers.into_iter().collect())
}

/// Trades news with the next rank on each side, along each axis that has a halo to fill.
fn pass_on(halos: &Halos, bootstrap: &Bootstrap, rank: i32, lines: &mut [Line]) -> Result<()> {
    let fields = &halos.fields;
    let own: Vec<Vec<usize>> =
        fields.iter().map(|extents| extents.iter().map(Extent::interior).collect()).collect();
    let (mut axes, mut messages) = (Vec::new(), Vec::new());
    for (axis, line) in lines.iter().enumerate() {
        if fields.iter().all(|extents| extents[axis].depths() == [0; 2]) {
            continue;
        }
        let nearest: BTreeSet<usize> =
            [-1, 1].into_iter().filter_map(|direction| line.towards(direction).next()).collect();
        for coordinate in nearest.into_iter().filter(|coordinate| *coordinate != line.coordinate) {
            axes.push(axis);
            messages.push((
                rank + line.distance_to(coordinate) as i32,
                News { own: own.clone(), heard: line.interiors.clone() },
            ));
        }
    }
    for ((axis, (neighbour, _)), news) in axes.into_iter().zip(&messages).zip(bootstrap.swap(&messages)?) {
        let news = news?;
        // A plan compares only the sizes of messages, which would let a 4 x 6 face meet a 6 x 4 one.
        for (field, (here, there)) in own.iter().zip(&news.own).enumerate() {
            for across in (0..lines.len()).filter(|across| *across != axis) {
                ensure!(
                    here[across] == there[across],
                    Mismatch,
                    "the interior is {} here but {} on its neighbour, rank {neighbour}; make them equal along {}, or \
                     check rank_order",
                    listed(here),
                    listed(there),
                    halos.along(across, field)
                );
            }
        }
        lines[axis].interiors.extend(news.heard);
    }
    Ok(())
}

/// Each field's ghosts, or `None` if some halo reaches further than this rank has heard.
fn all_ghosts(halos: &Halos, lines: &[Line]) -> Result<Option<Vec<Vec<Ghosts>>>> {
    let of_field = |(field, extents): (usize, &Vec<Extent>)| {
        let along = |(axis, line): (usize, &Line)| {
            line.segments(field, &extents[axis], halos.full_width, halos.along(axis, field))
        };
        let axes: Option<Vec<_>> = lines.iter().enumerate().map(along).collect::<Result<_>>()?;
        axes.map(|axes| ghosts(&axes, halos.corners)).transpose()
    };
    halos.fields.iter().enumerate().map(of_field).collect()
}
