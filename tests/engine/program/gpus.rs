//! Awkward GPUs: ranks that each see only their own, no peer access, and driver calls that fail.
//! These cases need the simulated driver's switches, and `--own-gpu`.

use haloex::{Element, Op, Plan, Status, Transport};

use crate::front::{Front, KINDS};
use crate::job::{self, Job, assert_fails, assert_mentions};
use crate::lane::Lane;
use crate::settings::check_transports;
use crate::web::Web;
use crate::{Case, Outcome, Skipped, cases};

pub const CASES: &[Case] = cases![
    ranks_that_each_see_one_gpu_use_ipc,
    gpus_without_peer_access_fall_back_and_say_so,
    a_rank_that_cannot_share_its_memory_falls_back,
    a_rank_without_a_gpu_fails_set_up_on_all,
    a_full_gpu_fails_set_up_on_all,
    a_failed_launch_is_passed_on_to_the_peers,
];

/// The simulated GPUs must report MPS, and no other test may use them.
pub const SHARERS: &[Case] = cases![a_rank_with_a_gpu_of_its_own_does_not_share_the_waiting_blocks];

fn needs_switches(job: &Job) -> Outcome {
    job.needs_peers()?;
    if job.simulated && job.options.own_gpu {
        Ok(())
    } else {
        Err(Skipped("needs a simulated GPU for each rank"))
    }
}

fn on_rank_1(job: &Job, name: &str, value: &str) -> Option<job::Settings> {
    (job.rank == 1).then(|| job::set(&[(name, value)]))
}

fn ranks_that_each_see_one_gpu_use_ipc(job: &Job) -> Outcome {
    needs_switches(job)?;
    check_transports(job, |_| Transport::Ipc);
    Ok(())
}

fn a_rank_with_a_gpu_of_its_own_does_not_share_the_waiting_blocks(job: &Job) -> Outcome {
    needs_switches(job)?;
    // A ring meets only its neighbours, so the other ranks count as sharers until they have taken their GPUs.
    let _first = job.ring(Element::F64, job::RING_TAG);
    job.barrier();
    for kind in KINDS {
        job::take_log();
        Front::new(job, kind, 6);
        assert_mentions(job::take_debug_log(), &["7 blocks may wait on the GPU's 16 multiprocessors"]);
    }
    Ok(())
}

fn gpus_without_peer_access_fall_back_and_say_so(job: &Job) -> Outcome {
    needs_switches(job)?;
    let _settings = job::set(&[("SIMULATED_PEER_ACCESS", "0")]);
    check_transports(job, |_| Transport::Staged);
    assert_mentions(job::take_log(), &["over staged", "peer access is not supported"]);
    Ok(())
}

fn a_rank_that_cannot_share_its_memory_falls_back(job: &Job) -> Outcome {
    needs_switches(job)?;
    for call in ["cuIpcGetMemHandle", "cuIpcOpenMemHandle_v2"] {
        let _settings = on_rank_1(job, "SIMULATED_FAIL", call);
        check_transports(
            job,
            |rank| if rank == 1 || job.rank == 1 { Transport::Staged } else { Transport::Ipc },
        );
        assert_mentions(job::take_log(), &[call]);
    }
    Ok(())
}

fn a_rank_without_a_gpu_fails_set_up_on_all(job: &Job) -> Outcome {
    needs_switches(job)?;
    let (context, options) = (job.context(), job.plan_options(Element::F64, 1));
    let make = || Plan::new(&context, 2, Web::shared(job.size, 1).peers(job.rank), &options);
    // A new thread has no GPU.
    let made =
        if job.rank == 1 { std::thread::scope(|scope| scope.spawn(make).join().unwrap()) } else { make() };
    assert_fails(made, Status::Device, &["rank 1", "no CUDA context"]);
    Ok(())
}

fn a_full_gpu_fails_set_up_on_all(job: &Job) -> Outcome {
    needs_switches(job)?;
    let (web, settings) = (Web::shared(job.size, 100_000), on_rank_1(job, "SIMULATED_MEMORY_MIB", "1"));
    let made = Plan::new(&job.context(), web.length, web.peers(job.rank), &job.plan_options(Element::F64, 1));
    assert_fails(made, Status::OutOfMemory, &["rank 1", "device memory"]);
    drop(settings);
    Lane::shared(job, 3).run(2);
    Ok(())
}

fn a_failed_launch_is_passed_on_to_the_peers(job: &Job) -> Outcome {
    needs_switches(job)?;
    job.each_way(|_| {
        let mut lane = Lane::shared(job, 3);
        lane.attempt(Op::Add).unwrap();
        job.barrier();
        let _settings = on_rank_1(job, "SIMULATED_FAIL", "cuLaunchKernel");
        let (status, words) = if job.rank == 1 {
            (Status::Device, "cuLaunchKernel")
        } else {
            (Status::PeerFailed, "has failed")
        };
        assert_fails(lane.attempt(Op::Add), status, &[words]);
        lane.assert_unchanged();
        job::take_log();
    })
}
