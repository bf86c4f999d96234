//! Finds which ranks share each id.
//!
//! A hash gives every id a *home* rank. Each rank sends the home a [`Claim`], and the home answers with
//! a [`Sharing`] to each other rank that made one.

use super::route::{Outbox, Records, route};
use crate::core::Result;
use crate::core::error::with_capacity;
use crate::pattern::gather::groups::Groups;
use crate::pattern::gather::repeats::{Buckets, scramble, share};
use crate::pattern::gather::sharing::{Holder, Sharing};
use crate::setup::Bootstrap;

/// An id and its packed [`Holder`]. Claims sort by id, and then by rank.
type Claim = u128;

fn join(upper: u64, lower: u64) -> u128 {
    u128::from(upper) << 64 | u128::from(lower)
}

fn upper(record: u128) -> u64 {
    (record >> 64) as u64
}

fn home(id: u64, size: usize) -> usize {
    share((scramble(id) >> 32) as u32, size)
}

/// The sharings of this rank's groups, by ascending peer, in an order that the peer has too. With `unique`,
/// the sharings show one owning rank for each id. Collective; it fails on all ranks or on none.
pub(super) fn find_sharings(bootstrap: &Bootstrap, groups: &Groups, unique: bool) -> Result<Vec<Sharing>> {
    let (rank, size) = (bootstrap.comm.rank() as u32, bootstrap.comm.size() as usize);
    if size == 1 {
        return Ok(Vec::new());
    }
    let claim_all = |outbox: &mut Outbox| {
        groups.for_each_id(|group, id| {
            let holder = Holder { rank, group, owns: groups.shapes[group as usize].owners > 0 };
            outbox.add(home(id, size), join(id, holder.pack()))
        })
    };
    let claims = route(bootstrap, |claim| home(upper(claim), size), claim_all)?;
    let addressee = |sharing| Holder::unpack(upper(sharing)).rank as usize;
    let answers = route(bootstrap, addressee, |outbox| answer(claims, unique, outbox))?;
    bootstrap.agree(read(answers))
}

fn answer(claims: Records, unique: bool, outbox: &mut Outbox) -> Result<()> {
    let mut buckets = Buckets::new(claims.count())?;
    claims.drain(|claim| buckets.add(upper(claim), claim))?;
    let mut shared: Vec<Claim> = Vec::new();
    buckets.for_each_repeat(|first, claim| {
        shared.try_reserve(2)?;
        shared.extend([first, claim]);
        Ok(())
    })?;
    shared.sort_unstable();
    shared.dedup();

    let mut holders = Vec::new();
    for claims in shared.chunk_by(|a, b| upper(*a) == upper(*b)) {
        holders.clear();
        holders.try_reserve(claims.len())?;
        holders.extend(claims.iter().map(|claim| Holder::unpack(*claim as u64)));
        if unique {
            keep_one_owner(upper(claims[0]), &mut holders);
        }
        for owner in holders.iter().filter(|holder| holder.owns) {
            for other in holders.iter().filter(|other| other.rank != owner.rank) {
                outbox.add(owner.rank as usize, join(owner.pack(), other.pack()))?;
                if !other.owns {
                    outbox.add(other.rank as usize, join(other.pack(), owner.pack()))?;
                }
            }
        }
    }
    Ok(())
}

/// Of the `n` ranks that own `id`, in ascending order, number `id mod n` keeps it. gslib picks the same one.
fn keep_one_owner(id: u64, holders: &mut [Holder]) {
    let count = holders.iter().filter(|holder| holder.owns).count() as u64;
    for (holder, number) in holders.iter_mut().filter(|holder| holder.owns).zip(0..) {
        holder.owns = number == id % count;
    }
}

fn read(answers: Records) -> Result<Vec<Sharing>> {
    let mut sharings = with_capacity(answers.count())?;
    answers.drain(|sharing| {
        sharings.push(Sharing { own: Holder::unpack(upper(sharing)), peer: Holder::unpack(sharing as u64) });
        Ok(())
    })?;
    // The lower rank's order of points is known to both, and on a mesh it suits the other's cache too.
    sharings.sort_unstable_by_key(|Sharing { own, peer }| {
        (peer.rank, if own.rank < peer.rank { own.group } else { peer.group })
    });
    Ok(sharings)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clustered_strided_and_huge_ids_spread_evenly_over_the_homes() {
        const EACH: usize = 1000;
        for size in [2, 7, 64] {
            let strides = [1, 2, 7, 64, 1000, 1 << 20, (1 << 32) + 1, 1 << 32, 1 << 46];
            for (first, stride) in
                strides.into_iter().flat_map(|stride| [(stride, stride), (1 << 62, stride)])
            {
                let mut counts = vec![0usize; size];
                (0..(EACH * size) as u64).for_each(|k| counts[home(first + k * stride, size)] += 1);
                let even = counts.iter().all(|count| count.abs_diff(EACH) < EACH / 6);
                assert!(even, "from {first} by {stride}: {counts:?}");
            }
        }
    }
}
