//! Finds equal ids in linear time.

use crate::core::Result;
use crate::core::error::with_capacity;

/// Entries in a bucket, so that it and its table fit the second-level cache.
const BUCKET_ENTRIES: usize = 8192;

/// More buckets than this would thrash the address translation cache as they fill.
const MOST_BUCKETS: usize = 2048;

/// Spreads ids evenly, however they cluster. It is one-to-one, and each bit depends on all of `id`'s.
#[inline]
pub(crate) fn scramble(id: u64) -> u64 {
    let id = (id ^ id >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93);
    let id = (id ^ id >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93);
    id ^ id >> 32
}

/// Maps evenly spread `bits` to `0..count`.
#[inline]
pub(crate) fn share(bits: u32, count: usize) -> usize {
    ((u64::from(bits) * count as u64) >> 32) as usize
}

#[repr(C, packed(4))]
#[derive(Clone, Copy)]
struct Entry<T> {
    key: u64,
    item: T,
}

/// Items with ids. One hash table of them all would miss the cache at every step, and cost more per
/// item the larger the mesh; so they are dealt into buckets first, and each bucket is searched alone.
pub(crate) struct Buckets<T>(Vec<Vec<Entry<T>>>);

impl<T: Copy> Buckets<T> {
    /// Room for about `count` items.
    pub(crate) fn new(count: usize) -> Result<Self> {
        let buckets = count.div_ceil(BUCKET_ENTRIES).clamp(1, MOST_BUCKETS);
        let room = count / buckets + count / buckets / 8;
        (0..buckets).map(|_| with_capacity(room)).collect::<Result<_>>().map(Self)
    }

    #[inline]
    pub(crate) fn add(&mut self, id: u64, item: T) -> Result<()> {
        // The upper half of the key chooses an id's home rank, so it varies little among a home's ids.
        let (key, count) = (scramble(id), self.0.len());
        let bucket = &mut self.0[share(key as u32, count)];
        bucket.try_reserve(1)?;
        bucket.push(Entry { key, item });
        Ok(())
    }

    /// Calls `visit(first, item)` for each item whose id an earlier one has, where `first` is the earliest.
    pub(crate) fn for_each_repeat(self, mut visit: impl FnMut(T, T) -> Result<()>) -> Result<()> {
        const FREE: u32 = u32::MAX;
        let mut table = Vec::new();
        for bucket in self.0 {
            let slots = (3 * bucket.len()).next_power_of_two();
            table.clear();
            table.try_reserve(slots)?;
            table.resize(slots, FREE);
            for (index, &Entry { key, item }) in bucket.iter().enumerate() {
                let mut slot = key as usize & (slots - 1);
                while table[slot] != FREE && { bucket[table[slot] as usize].key } != key {
                    slot = (slot + 1) & (slots - 1);
                }
                match table[slot] {
                    FREE => table[slot] = index as u32,
                    first => visit(bucket[first as usize].item, item)?,
                }
            }
        }
        Ok(())
    }
}
