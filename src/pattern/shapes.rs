//! Compares an array's extents with those that a grid's plan was made for.

use crate::core::array::Array;
use crate::core::error::{Result, bail};

/// Extents as messages show them: `4 x 3 x 2`.
pub(crate) fn listed(extents: impl IntoIterator<Item = impl ToString>) -> String {
    extents.into_iter().map(|extent| extent.to_string()).collect::<Vec<_>>().join(" x ")
}

/// How the components of an array lie, in elements.
#[derive(Clone, Copy)]
pub(crate) struct Spacing {
    /// From one component to the next, if the array has several.
    pub(crate) stride: Option<usize>,
    /// From one entry to the next.
    pub(crate) step: usize,
}

impl Spacing {
    pub(crate) const SINGLE: Self = Self { stride: None, step: 1 };
}

/// Refuses an array whose entries would not lie where the plan takes them to be. An array that does not give its
/// extents passes. One that does may join the plan's axes into fewer, and be longer along the plan's last.
#[inline]
pub(crate) fn check_shape(
    name: impl std::fmt::Display,
    array: &Array,
    spacing: Spacing,
    shape: &[usize],
) -> Result<()> {
    let Some(section) = array.section.filter(|_| !shape.is_empty()) else { return Ok(()) };
    // Where each of the array's dimensions ends, in elements.
    let ends = section.leading_extents().scan(1, |end, extent| {
        *end *= extent;
        Some(*end)
    });
    if fits(ends.chain(array.size), array.size, spacing, shape) {
        return Ok(());
    }
    let remedy = match spacing {
        Spacing { stride: Some(_), step: 1 } => {
            ", or stride=HALOEX_STRIDE_ADJACENT if the components come first"
        }
        _ => "",
    };
    bail!(
        InvalidArgument,
        "{name} is {} but the plan was made for {}{}; pass an array of that shape{remedy}",
        array.extents(),
        if spacing.step > 1 { format!("{} components of ", spacing.step) } else { String::new() },
        listed(shape)
    )
}

#[inline]
fn fits(ends: impl Iterator<Item = usize>, size: Option<usize>, spacing: Spacing, shape: &[usize]) -> bool {
    let (step, total) = (spacing.step, shape.iter().product::<usize>());
    // The elements up to where each of the plan's axes ends, and the last such end that is short of the whole.
    let axis_ends = shape.iter().scan(step, |end, extent| {
        *end *= extent;
        Some(*end)
    });
    let (whole, mut reached) = (total * step, step);
    for end in ends {
        if end >= whole {
            let before_last = || axis_ends.clone().take_while(|end| *end < whole).last().unwrap_or(step);
            let is_flat = reached == step && (Some(end) == size || Some(end) == spacing.stride);
            return end == whole || is_flat || (reached == before_last() && end % reached == 0);
        } else if axis_ends.clone().any(|axis_end| axis_end == end) {
            reached = end;
        } else if step % end != 0 {
            return false;
        }
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::section::Section;

    fn check(extents: &[i64], stride: Option<usize>, step: usize, shape: &[usize]) -> Result<()> {
        let strides: Vec<i64> =
            (0..extents.len()).map(|axis| 8 * extents[..axis].iter().product::<i64>()).collect();
        let size = usize::try_from(extents.iter().product::<i64>()).ok();
        let array = Array { start: 8, size, section: Some(Section::describe(8, extents, &strides)?) };
        check_shape("u", &array, Spacing { stride, step }, shape)
    }

    #[test]
    fn an_array_may_be_flat_or_longer_along_the_last_axis() {
        for extents in [&[6, 8][..], &[48], &[50], &[6, 11], &[6, 8, 3], &[48, 3], &[1, 6, 8], &[6, -1]] {
            assert!(check(extents, None, 1, &[6, 8]).is_ok(), "{extents:?}");
        }
        assert!(check(&[50, 3], Some(50), 1, &[6, 8]).is_ok());
        assert!(check(&[48, 5], None, 1, &[6, 8, 5]).is_ok());
        assert!(check(&[6, 8], None, 1, &[6, 1, 8]).is_ok());
        assert!(check(&[2, 2, 6, 8], Some(1), 4, &[6, 8]).is_ok());
        assert!(check(&[3, 48], Some(1), 3, &[6, 8]).is_ok());
    }

    #[test]
    fn any_other_shape_is_refused_with_both_named() {
        for extents in [&[7, 9][..], &[8, 6], &[6, 7], &[50, 8], &[3, 6, 8], &[7, -1]] {
            assert!(check(extents, None, 1, &[6, 8]).is_err(), "{extents:?}");
        }
        assert!(check(&[6, 9, 5], None, 1, &[6, 8, 5]).is_err());
        assert!(check(&[6, 8, 3], Some(1), 3, &[6, 8]).is_err());
        let error = check(&[8, 6], None, 1, &[6, 8]).unwrap_err();
        assert!(error.message().contains("u is 8 x 6 but the plan was made for 6 x 8"), "{error}");
    }
}
