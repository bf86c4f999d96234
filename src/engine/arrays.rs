//! The checks of a caller's arrays, which every front makes before a call changes anything.

use std::fmt::Display;

use crate::core::error::{bail, ensure};
use crate::core::field::Identity;
use crate::core::{Element, Field, Memory, Result, Span};
use crate::pattern::PlanOptions;
use crate::sys::gpu::{Allocation, allocation_of};
use crate::sys::os;

/// What a round in flight remembers of the array at its `begin`.
#[derive(Clone, Copy)]
pub(crate) struct Admitted {
    components: usize,
    identity: Option<Identity>,
}

/// Checks that `u` suits a `noun` with these options, which uses `reach` entries of each component, and that it suits
/// the round that has `begun`.
#[inline]
pub(crate) fn admit(
    noun: &str,
    options: &PlanOptions,
    reach: usize,
    u: &Field,
    begun: Option<Admitted>,
) -> Result<Admitted> {
    let (admitted, most) =
        (Admitted { components: u.components(), identity: u.identity() }, options.max_components);
    let components = admitted.components;
    ensure!(
        components <= most,
        InvalidArgument,
        "components is {components} but the {noun} was made for at most {most}; raise max_components"
    );
    if let Some(Admitted { components: before, identity, .. }) = begun {
        ensure!(
            components == before,
            InvalidArgument,
            "components is {components} but was {before} at begin; pass the same"
        );
        // Asking the driver about an array takes a good part of a small round.
        if identity.is_some() && identity == admitted.identity {
            return Ok(admitted);
        }
    }
    ensure!(
        u.element() == options.element,
        InvalidArgument,
        "u holds {} but the plan was made for {}; make a plan for each element type",
        u.element(),
        options.element
    );
    check_field(u, options.memory, reach).map(|()| admitted)
}

/// Checks that the first `reach` entries of each component are in `memory`.
#[inline]
fn check_field(u: &Field, memory: Memory, reach: usize) -> Result<()> {
    let (components, element) = (u.components(), u.element());
    if reach == 0 {
        return Ok(());
    } else if let Some(stride) = u.stride() {
        ensure!(
            components == 1 || stride >= reach,
            InvalidArgument,
            "stride is {stride} but the plan uses {reach} entries of each component; pass the length of one component"
        );
        return check_span(u.span(0), "u", element, memory, (components - 1) * stride + reach).map(drop);
    }
    for index in 0..components {
        check_span(u.span(index), format_args!("component {} of u", index + 1), element, memory, reach)?;
        if let Some(twin) = (0..index).find(|&other| u.span(other).data == u.span(index).data) {
            bail!(
                InvalidArgument,
                "components {} and {} of u are the same array; pass it once",
                twin + 1,
                index + 1
            );
        }
    }
    Ok(())
}

/// Checks that an array holds `count` elements in `memory`, and tells what the driver knows of it.
#[inline]
pub(crate) fn check_span(
    span: Span,
    name: impl Display,
    element: Element,
    memory: Memory,
    count: usize,
) -> Result<Option<Allocation>> {
    if count == 0 {
        return Ok(None);
    }
    let address = span.data as usize;
    let holds_enough = |size: usize| -> Result<()> {
        ensure!(
            size >= count,
            InvalidArgument,
            "{name} holds {size} elements but the call needs {count}; pass a longer array or a smaller count"
        );
        Ok(())
    };
    span.size.map_or(Ok(()), holds_enough)?;
    ensure!(address != 0, InvalidArgument, "{name} is a null pointer; allocate the array first");
    ensure!(
        address & (element.bytes() - 1) == 0,
        InvalidArgument,
        "{name} ({address:#x}) is not aligned for {element}; pass the address of an element"
    );
    if memory == Memory::Host {
        ensure!(
            os::is_host_memory(address),
            InvalidArgument,
            "{name} ({address:#x}) is not host memory; for a device array, ask for device memory at set-up"
        );
        return Ok(None);
    }
    let Some(allocation) = allocation_of(address)? else {
        bail!(
            InvalidArgument,
            "{name} ({address:#x}) is not device memory; pass the device's copy of the array, or ask for host memory \
             at set-up"
        );
    };
    holds_enough(allocation.bytes_from(span.address()) / element.bytes())?;
    Ok(Some(allocation))
}
