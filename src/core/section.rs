//! The extents and strides of the caller's arrays, kept once for the process and known by number.
//!
//! C and Fortran pass an array by value in a struct of fixed size, which has room for a number but not for a list
//! of strides. Programs use few shapes again and again, so each is stored once and never freed.

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::{Mutex, OnceLock};

use super::complex::Number;
use super::error::{Result, ensure};
use super::limits::{MAX_RANK, MAX_SECTIONS};
use super::lock::lock;

/// How the elements of an array of any rank lie in memory, from the first in array element order.
///
/// The last extent is no part of it, since it changes no element's place. So `u(1, 1:n)` is one section for all `n`.
#[derive(Debug)]
pub(crate) struct Section {
    pub(crate) number: usize,
    /// The element's size, the extents but the last, and the strides in bytes.
    key: Box<[isize]>,
    /// The dimensions, with those joined that continue each other. The last has no end.
    pub(crate) dimensions: Box<[Dimension]>,
    pub(crate) has_gaps: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Dimension {
    pub(crate) extent: usize,
    pub(crate) stride_bytes: isize,
}

/// Sections are stored in pages that never move, so that a round finds one by its number without a lock.
const PAGE: usize = 1024;
static PAGES: [OnceLock<Box<[OnceLock<Section>]>>; MAX_SECTIONS.div_ceil(PAGE)] =
    [const { OnceLock::new() }; MAX_SECTIONS.div_ceil(PAGE)];
static BY_KEY: Mutex<Option<HashMap<&'static [isize], &'static Section>>> = Mutex::new(None);

thread_local! {
    /// The sections that this thread described last, which spare it the lock.
    static RECENT: [Cell<Option<&'static Section>>; 61] = const { [const { Cell::new(None) }; 61] };
}

impl PartialEq for Section {
    fn eq(&self, other: &Self) -> bool {
        self.number == other.number
    }
}

pub(crate) fn check_rank(rank: usize) -> Result<()> {
    ensure!(rank >= 1, InvalidArgument, "rank is 0; pass the number of the array's dimensions");
    ensure!(rank <= MAX_RANK, Limit, "rank is {rank}, past the limit of {MAX_RANK}; join some dimensions");
    Ok(())
}

impl Section {
    /// Checks a caller's description, and gives the array's size and, unless it is empty, its section. The last extent
    /// may be -1 for an unknown one, and without strides the array is contiguous.
    #[inline]
    pub(crate) fn of_extents(
        number: Number,
        extents: &[i64],
        strides_bytes: Option<&[i64]>,
    ) -> Result<(Option<usize>, Option<&'static Self>)> {
        // No address space is larger, and below it no sum of a few extents or strides overflows.
        const LARGEST: i64 = 1 << 56;
        let (mut dense, mut size) = ([0; MAX_RANK], 1i64);
        for (axis, &extent) in extents.iter().enumerate() {
            ensure!(
                extent >= 0 || (extent == -1 && axis + 1 == extents.len()),
                InvalidArgument,
                "extent {} is {extent}; pass 0 or more, or HALOEX_SIZE_UNKNOWN for the last",
                axis + 1
            );
            dense[axis] = size.saturating_mul(number.bytes() as i64);
            size = size.saturating_mul(extent);
        }
        if size == 0 {
            return Ok((Some(0), None));
        }
        let strides_bytes = strides_bytes.unwrap_or(&dense[..extents.len()]);
        for (axis, (&extent, &stride)) in extents.iter().zip(strides_bytes).enumerate() {
            let (bytes, length) = (stride.saturating_abs(), stride.saturating_mul(extent).saturating_abs());
            ensure!(
                length.max(size.saturating_abs()) < LARGEST,
                Limit,
                "dimension {} has {extent} elements, {stride} bytes apart, more than any array holds; pass the true ones",
                axis + 1
            );
            ensure!(
                extent == 1
                    || (bytes >= number.bytes() as i64 && bytes as usize & (number.element.bytes() - 1) == 0),
                InvalidArgument,
                "stride {} is {stride} bytes, which is no distance between two {number}; pass it in bytes",
                axis + 1
            );
        }
        Ok((usize::try_from(size).ok(), Some(Self::describe(number.bytes(), extents, strides_bytes)?)))
    }

    /// The section with these extents and strides, of which there are 1 to [`MAX_RANK`].
    pub(crate) fn describe(
        element_bytes: usize,
        extents: &[i64],
        strides_bytes: &[i64],
    ) -> Result<&'static Self> {
        let (rank, mut key) = (extents.len(), [0; 2 * MAX_RANK]);
        key[0] = element_bytes as isize;
        for (axis, (&extent, &stride)) in extents.iter().zip(strides_bytes).enumerate() {
            if axis + 1 < rank {
                key[1 + axis] = extent as isize;
            }
            // Compilers give any stride to a dimension that is never stepped along.
            key[rank + axis] = if extent == 1 { 0 } else { stride as isize };
        }
        let key = &key[..2 * rank];
        let hash = key.iter().fold(0usize, |hash, word| hash.wrapping_mul(31).wrapping_add(*word as usize));
        RECENT.with(|recent| {
            let slot = &recent[hash % recent.len()];
            match slot.get().filter(|section| *section.key == *key) {
                Some(section) => Ok(section),
                None => Self::store(key).inspect(|section| slot.set(Some(section))),
            }
        })
    }

    /// The section of the real and imaginary parts of this one's complex elements.
    pub(crate) fn of_parts(&self) -> Result<&'static Self> {
        let (rank, part_bytes) = (self.key.len() / 2, self.element_bytes() / 2);
        check_rank(rank + 1)?;
        let (mut extents, mut strides) = ([2; MAX_RANK], [part_bytes as i64; MAX_RANK]);
        extents[1..].iter_mut().zip(self.leading_extents()).for_each(|(to, extent)| *to = extent as i64);
        strides[1..].iter_mut().zip(&self.key[rank..]).for_each(|(to, stride)| *to = *stride as i64);
        Self::describe(part_bytes, &extents[..=rank], &strides[..=rank])
    }

    #[cold]
    fn store(key: &[isize]) -> Result<&'static Self> {
        let mut known = lock(&BY_KEY);
        let known = known.get_or_insert_default();
        if let Some(section) = known.get(key) {
            return Ok(section);
        }
        let index = known.len();
        ensure!(
            index < MAX_SECTIONS,
            Limit,
            "this process has described {MAX_SECTIONS} arrays of different shapes or strides, which is the limit; \
             pass contiguous arrays"
        );
        known.try_reserve(1)?;
        let page = PAGES[index / PAGE].get_or_init(|| (0..PAGE).map(|_| OnceLock::new()).collect());
        let section = page[index % PAGE].get_or_init(|| Self::from_key(index + 1, key));
        known.insert(&section.key, section);
        Ok(section)
    }

    fn from_key(number: usize, key: &[isize]) -> Self {
        let (extents, strides) = key.split_at(key.len() / 2);
        let extents = extents[1..].iter().map(|extent| *extent as usize).chain([usize::MAX]);
        let mut dimensions: Vec<Dimension> = Vec::new();
        for (extent, &stride_bytes) in extents.zip(strides).filter(|(_, stride)| **stride != 0) {
            match dimensions.last_mut() {
                Some(inner)
                    if inner.stride_bytes.checked_mul(inner.extent as isize) == Some(stride_bytes) =>
                {
                    inner.extent = inner.extent.saturating_mul(extent);
                }
                _ => dimensions.push(Dimension { extent, stride_bytes }),
            }
        }
        let dense = Dimension { extent: usize::MAX, stride_bytes: key[0] };
        match dimensions.last_mut() {
            Some(last) => last.extent = usize::MAX,
            None => dimensions.push(dense),
        }
        Self { number, key: key.into(), has_gaps: dimensions != [dense], dimensions: dimensions.into() }
    }

    /// The section with this number, if one has it.
    #[inline]
    pub(crate) fn numbered(number: usize) -> Option<&'static Self> {
        let index = number.checked_sub(1)?;
        PAGES.get(index / PAGE)?.get()?[index % PAGE].get()
    }

    pub(crate) fn element_bytes(&self) -> usize {
        self.key[0] as usize
    }

    /// The extents as they were described, but for the last.
    #[inline]
    pub(crate) fn leading_extents(&self) -> impl Iterator<Item = usize> + Clone {
        self.key[1..self.key.len() / 2].iter().map(|extent| *extent as usize)
    }
}
