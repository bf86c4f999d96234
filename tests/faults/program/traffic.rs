//! The solver's own MPI messages, which haloex must neither take nor add to.

use haloex::mpi::{Comm, Request};

use crate::job::Job;

fn wildcards() -> (i32, i32) {
    // SAFETY: the constants never change.
    unsafe { (mpi_sys::RSMPI_ANY_SOURCE, mpi_sys::RSMPI_ANY_TAG) }
}

/// A receive that is posted before a scenario, and whose message is sent after it.
pub struct Traffic<'a> {
    comm: &'a Comm,
    received: Vec<usize>,
    request: Request,
    word: usize,
}

const TAG: i32 = 0;

impl<'a> Traffic<'a> {
    /// Takes any message on `comm`. Without one it is on the rings' communicator, and keeps to a tag of its own.
    pub fn start(job: &'a Job, comm: Option<&'a Comm>, word: usize) -> Self {
        let ((anyone, any_tag), mut received) = (wildcards(), vec![usize::MAX; 4096]);
        let (comm, tag) = comm.map_or((&job.ring_comm, TAG), |comm| (comm, any_tag));
        // SAFETY: the vector's memory does not move, and `finish` waits for the receive.
        let request =
            unsafe { comm.irecv(received.as_mut_ptr() as _, size_of_val(&received[..]), anyone, tag) };
        Self { comm, received, request: request.unwrap(), word }
    }

    pub fn finish(self, job: &Job) -> Result<(), String> {
        let (sent, next) = (vec![self.word; self.received.len()], (job.rank + 1) % job.size);
        // SAFETY: the vector outlives the wait.
        let send = unsafe { self.comm.isend(sent.as_ptr() as _, size_of_val(&sent[..]), next as i32, TAG) };
        let mut requests = [self.request, send.unwrap()];
        Request::wait_all(&mut requests[..1]).unwrap();
        // The send would never end if a neighbour's receive had been taken, so this cannot wait for the verdict.
        assert!(self.received == sent, "the solver's receive got a message that is not the solver's");
        Request::wait_all(&mut requests[1..]).map_err(|error| error.to_string())
    }
}

/// MPI gives new communicators the numbers of freed ones, and with them any message that was left behind.
pub fn new_communicators_are_empty(job: &Job) -> Result<(), String> {
    let comms = [(); 3].map(|()| job.world.duplicate().unwrap());
    comms.iter().try_for_each(|comm| Traffic::start(job, Some(comm), 0).finish(job))
}
