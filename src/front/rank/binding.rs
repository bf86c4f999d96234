//! Which GPU a rank takes.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::core::Result;
use crate::front::context::Context;
use crate::sys::gpu::DeviceContext;
use crate::sys::gpu::properties::{self, Properties};
use crate::sys::mpi::Comm;

/// The GPU that a rank has taken.
#[derive(Clone, Debug)]
pub struct Binding {
    /// Its place among the GPUs that the rank can see.
    pub ordinal: i32,
    /// Its context.
    pub card: &'static DeviceContext,
    /// Its sizes and limits.
    pub properties: Properties,
    /// The ranks that have taken this GPU, this one included.
    pub rank_count: i32,
}

/// The variables in which launchers give a process's place on its node. Slurm's comes last, because under another
/// launcher it is that of the launcher's own daemon.
const NODE_RANK_VARIABLES: [&str; 5] = [
    "OMPI_COMM_WORLD_LOCAL_RANK",
    "MV2_COMM_WORLD_LOCAL_RANK",
    "MPI_LOCALRANKID",
    "PALS_LOCAL_RANKID",
    "SLURM_LOCALID",
];

/// Before MPI runs, makes the context of the GPU that this rank will most likely take.
pub(super) fn anticipate() {
    let node_rank = NODE_RANK_VARIABLES.iter().find_map(|name| std::env::var(name).ok()?.parse::<u16>().ok());
    if let Ok(count) = properties::count()
        && let Some(node_rank) = node_rank.or((count == 1).then_some(0))
    {
        // `bind` meets a failure again, and can then tell all ranks.
        let _ = DeviceContext::select(i32::from(node_rank) % count);
    }
}

/// The GPU of `rank`, given a digest of what each rank of its node sees.
fn take_turns<T: PartialEq>(views: &[T], rank: usize, gpu_count: usize) -> usize {
    views[..rank].iter().filter(|view| **view == views[rank]).count() % gpu_count
}

pub(super) fn bind(world: &Context, node: &Comm) -> Result<Binding> {
    let mut visible = world.bootstrap().agree(Properties::all())?;
    let mut view = DefaultHasher::new();
    visible.iter().for_each(|gpu| gpu.uuid.hash(&mut view));
    let gather_all =
        |own: &[u8]| world.bootstrap().blocking("the other ranks of its node", || node.gather_all(own));
    let views = gather_all(&view.finish().to_le_bytes())?;
    let ordinal = take_turns(views.as_chunks::<8>().0, node.rank() as usize, visible.len());

    let gpu = world.bootstrap().agree(DeviceContext::select(ordinal as i32))?;
    let taken = gather_all(&gpu.uuid)?;
    let rank_count = taken.chunks(gpu.uuid.len()).filter(|uuid| *uuid == gpu.uuid).count() as i32;
    Ok(Binding { ordinal: ordinal as i32, card: gpu, properties: visible.swap_remove(ordinal), rank_count })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gpus(views: &[&str]) -> String {
        let gpu = |rank: usize| views[rank].chars().nth(take_turns(views, rank, views[rank].len())).unwrap();
        (0..views.len()).map(gpu).collect()
    }

    #[test]
    fn more_ranks_than_gpus_take_them_in_turn() {
        assert_eq!(gpus(&["AB"; 5]), "ABABA");
    }

    #[test]
    fn a_rank_that_sees_one_gpu_takes_it() {
        assert_eq!(gpus(&["A", "B", "C", "A"]), "ABCA");
    }

    #[test]
    fn ranks_that_see_different_gpus_leave_none_idle() {
        assert_eq!(gpus(&["AB", "CD", "AB", "CD"]), "ACBD");
    }
}
