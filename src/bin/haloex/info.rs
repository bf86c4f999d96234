//! `haloex info`: what this build finds on this machine.

use haloex::Result;

use crate::probe::{Job, ROUTES, SHOWN_RANKS};

/// Show the MPI, the GPUs, which rank gets which, and the usable transports
///
/// A transport counts as usable once a small plan that may use no other has been made.
/// That takes two ranks, so start this as you start your solver.
#[derive(clap::Args)]
#[command(
    verbatim_doc_comment,
    after_help = "Examples:
  haloex info                                  this machine's MPI and GPUs
  mpiexec -n 4 haloex info                     also the rank-to-GPU map and the transports
  srun -N 2 -n 16 haloex info --all-ranks      the same for a whole job"
)]
pub struct Arguments {
    /// List every rank, not only the first 16
    #[arg(long)]
    all_ranks: bool,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let job = Job::start()?;
    job.describe(if arguments.all_ranks { usize::MAX } else { SHOWN_RANKS })?;
    for (transport, memory) in ROUTES {
        let finding = job.probe(Some(transport), memory, |_, _| Ok(()))?;
        job.report(transport.name(), memory, &finding, "usable");
    }
    Ok(())
}
