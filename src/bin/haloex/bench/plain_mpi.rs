//! The baselines' own MPI calls, on the world communicator, where a failure ends the job.

use std::ffi::c_int;
use std::ptr::null_mut;

use mpi_sys as sys;

const TAG: c_int = 7;

/// `count` doubles at `address`, for or from `rank`. Those of one pair of ranks match in order.
#[derive(Clone, Copy, Debug)]
pub struct Transfer {
    pub rank: i32,
    pub address: usize,
    pub count: usize,
}

/// Requests, in the order that they were made.
#[derive(Default)]
pub struct Requests(Vec<sys::MPI_Request>);

/// Makes a request for a transfer with one of MPI's four calls that share their arguments.
macro_rules! request {
    ($name:ident, $call:ident) => {
        /// # Safety
        /// The transfer's memory is MPI's while the request is active.
        #[inline]
        pub unsafe fn $name(&mut self, Transfer { rank, address, count }: Transfer) {
            // SAFETY: the transfer holds `count` doubles, and the call writes one request.
            unsafe {
                let (mut request, world) = (sys::RSMPI_REQUEST_NULL, sys::RSMPI_COMM_WORLD);
                sys::$call(address as _, count as c_int, sys::RSMPI_DOUBLE, rank, TAG, world, &mut request);
                self.0.push(request);
            }
        }
    };
}

impl Requests {
    request!(send, MPI_Isend);
    request!(receive, MPI_Irecv);
    request!(prepare_send, MPI_Send_init);
    request!(prepare_receive, MPI_Recv_init);

    /// Starts a prepared request.
    ///
    /// # Safety
    /// Its memory is MPI's until it is complete.
    #[inline]
    pub unsafe fn start(&mut self, index: usize) {
        // SAFETY: the request is a prepared one that is not active, so MPI may start it.
        unsafe { sys::MPI_Start(&mut self.0[index]) };
    }

    /// The next request to complete, if any is active.
    #[inline]
    pub fn wait_any(&mut self) -> Option<usize> {
        let mut index = 0;
        // SAFETY: each handle is null or one that MPI gave.
        unsafe {
            sys::MPI_Waitany(self.0.len() as _, self.0.as_mut_ptr(), &mut index, sys::RSMPI_STATUS_IGNORE)
        };
        usize::try_from(index).ok()
    }

    /// Waits for all, and keeps them to be started again.
    #[inline]
    pub fn wait_all(&mut self) {
        // SAFETY: each handle is null or one that MPI gave.
        unsafe { sys::MPI_Waitall(self.0.len() as _, self.0.as_mut_ptr(), sys::RSMPI_STATUSES_IGNORE) };
    }

    /// Forgets requests that are complete.
    #[inline]
    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Waits for all, and forgets them.
    #[inline]
    pub fn finish(&mut self) {
        self.wait_all();
        self.clear();
    }
}

impl Drop for Requests {
    fn drop(&mut self) {
        // SAFETY: a handle that is not null is one that MPI gave.
        unsafe {
            for request in self.0.iter_mut().filter(|request| **request != sys::RSMPI_REQUEST_NULL) {
                sys::MPI_Request_free(request);
            }
        }
    }
}

/// One direction of a neighbourhood collective: transfers as counts and offsets from the first address.
struct Edges {
    base: usize,
    ranks: Vec<c_int>,
    counts: Vec<c_int>,
    offsets: Vec<c_int>,
}

impl Edges {
    fn new(transfers: &[Transfer]) -> Self {
        let base = transfers.iter().map(|transfer| transfer.address).min().unwrap_or(0);
        let each = |of: &dyn Fn(&Transfer) -> c_int| transfers.iter().map(of).collect();
        Self {
            base,
            ranks: each(&|transfer| transfer.rank),
            counts: each(&|transfer| transfer.count as c_int),
            offsets: each(&|transfer| ((transfer.address - base) / size_of::<f64>()) as c_int),
        }
    }
}

/// A graph communicator with an edge for each transfer. Making one is collective.
pub struct Neighbourhood {
    comm: sys::MPI_Comm,
    outgoing: Edges,
    incoming: Edges,
}

impl Neighbourhood {
    pub fn new(outgoing: &[Transfer], incoming: &[Transfer]) -> Self {
        let (outgoing, incoming) = (Edges::new(outgoing), Edges::new(incoming));
        // SAFETY: each list holds as many ranks as its count says.
        unsafe {
            let mut comm = sys::RSMPI_COMM_NULL;
            sys::MPI_Dist_graph_create_adjacent(
                sys::RSMPI_COMM_WORLD,
                incoming.ranks.len() as _,
                incoming.ranks.as_ptr(),
                sys::RSMPI_UNWEIGHTED(),
                outgoing.ranks.len() as _,
                outgoing.ranks.as_ptr(),
                sys::RSMPI_UNWEIGHTED(),
                sys::RSMPI_INFO_NULL,
                0,
                &mut comm,
            );
            Self { comm, outgoing, incoming }
        }
    }

    /// # Safety
    /// The transfers' memory must be valid.
    #[inline]
    pub unsafe fn exchange(&self) {
        let Self { comm, outgoing, incoming } = self;
        // SAFETY: the counts and offsets have an entry for each edge, and describe the transfers.
        unsafe {
            sys::MPI_Neighbor_alltoallv(
                outgoing.base as _,
                outgoing.counts.as_ptr(),
                outgoing.offsets.as_ptr(),
                sys::RSMPI_DOUBLE,
                incoming.base as _,
                incoming.counts.as_ptr(),
                incoming.offsets.as_ptr(),
                sys::RSMPI_DOUBLE,
                *comm,
            );
        }
    }
}

impl Drop for Neighbourhood {
    fn drop(&mut self) {
        // SAFETY: this value made the communicator; freeing only marks it.
        unsafe { sys::MPI_Comm_free(&mut self.comm) };
    }
}

/// Memory that the ranks of a node share, an equal part each.
pub struct Window(sys::MPI_Win);

impl Window {
    /// Collective on `node`, as is [`Window::free`].
    pub fn new(node: &haloex::mpi::Comm, bytes: usize) -> Self {
        let mut own = null_mut::<u8>();
        // SAFETY: the communicator is live, and the call writes one address and one handle.
        unsafe {
            let (mut window, node) = (sys::RSMPI_WIN_NULL, sys::RSMPI_Comm_f2c(node.to_fortran()));
            sys::MPI_Win_allocate_shared(
                bytes as _,
                1,
                sys::RSMPI_INFO_NULL,
                node,
                (&raw mut own).cast(),
                &mut window,
            );
            Self(window)
        }
    }

    /// The address of the part of `rank`.
    pub fn part(&self, rank: i32) -> usize {
        let mut address = 0usize;
        // SAFETY: the window is live, and the call writes one value of each type.
        unsafe { sys::MPI_Win_shared_query(self.0, rank, &mut 0, &mut 0, (&raw mut address).cast()) };
        address
    }

    /// # Safety
    /// No part may be used afterwards.
    pub unsafe fn free(&mut self) {
        // SAFETY: the window is live, and nothing refers to its memory any more.
        unsafe { sys::MPI_Win_free(&mut self.0) };
    }
}

/// Sends each list to its rank, and returns the lists that arrive, of the given lengths.
pub fn swap_lists(mut outgoing: Vec<(i32, Vec<f64>)>, incoming: &[(i32, usize)]) -> Vec<Vec<f64>> {
    let mut arrived: Vec<_> = incoming.iter().map(|&(rank, count)| (rank, vec![0.0; count])).collect();
    let transfer = |(rank, list): &mut (i32, Vec<f64>)| Transfer {
        rank: *rank,
        address: list.as_mut_ptr() as _,
        count: list.len(),
    };
    let mut requests = Requests::default();
    // SAFETY: the lists outlive the wait.
    unsafe {
        arrived.iter_mut().for_each(|list| requests.receive(transfer(list)));
        outgoing.iter_mut().for_each(|list| requests.send(transfer(list)));
    }
    requests.finish();
    arrived.into_iter().map(|(_, list)| list).collect()
}

/// The largest of each figure over all ranks. Collective.
pub fn largest<const N: usize>(own: [f64; N]) -> [f64; N] {
    let mut all = own;
    // SAFETY: both arrays hold `N` doubles.
    unsafe {
        let (from, into) = (own.as_ptr().cast(), all.as_mut_ptr().cast());
        sys::MPI_Allreduce(from, into, N as _, sys::RSMPI_DOUBLE, sys::RSMPI_MAX, sys::RSMPI_COMM_WORLD);
    }
    all
}

/// Sums `count` doubles over all ranks. Collective.
///
/// # Safety
/// The two addresses must each hold `count` doubles of their own, in memory that this MPI can use.
#[inline]
pub unsafe fn sum(values: usize, result: usize, count: usize) {
    // SAFETY: MPI reads and writes `count` doubles.
    unsafe {
        sys::MPI_Allreduce(
            values as _,
            result as _,
            count as _,
            sys::RSMPI_DOUBLE,
            sys::RSMPI_SUM,
            sys::RSMPI_COMM_WORLD,
        );
    }
}

/// Gives every rank the bytes of `root`. Collective.
pub fn broadcast(bytes: &mut Vec<u8>, root: i32, is_root: bool) {
    let [count] = largest([if is_root { bytes.len() as f64 } else { 0.0 }]);
    bytes.resize(count as usize, 0);
    // SAFETY: the vector holds `count` bytes on every rank.
    unsafe {
        sys::MPI_Bcast(bytes.as_mut_ptr().cast(), count as _, sys::RSMPI_UINT8_T, root, sys::RSMPI_COMM_WORLD)
    };
}
