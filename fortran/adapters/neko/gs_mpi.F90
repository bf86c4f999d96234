!> Neko's gather-scatter on the host, through haloex. Replaces src/gs/gs_mpi.f90.
!>
!> Define HALOEX_NEKO_UNTAGGED where `nbsend` has no tag and there are no fused rounds: in Neko up to January 2026,
!> 1.0 included. HALOEX_NEKO_2024 is an older name for it.
#if defined(HALOEX_NEKO_2024) && !defined(HALOEX_NEKO_UNTAGGED)
#define HALOEX_NEKO_UNTAGGED
#endif

! In the untagged interface a round belongs to one thread.
#if defined(_OPENMP) && !defined(HALOEX_NEKO_UNTAGGED)
#define TEAMS_ENTER_ROUNDS
#endif

module gs_mpi
  use, intrinsic :: iso_c_binding, only: c_int64_t, c_loc, c_null_ptr, c_ptr
#ifdef TEAMS_ENTER_ROUNDS
  use omp_lib, only: omp_get_active_level, omp_get_num_threads, omp_get_thread_num, omp_get_wtime
#endif
  use gs_comm, only: gs_comm_t
  use haloex, only: haloex_array, haloex_plan, HALOEX_F32, HALOEX_F64, HALOEX_MEMORY_HOST
  use num_types, only: rp
  use stack, only: stack_i4_t
  implicit none
  private

  integer, parameter :: element = merge(HALOEX_F32, HALOEX_F64, storage_size(1.0_rp) == 32)
  integer, parameter :: nobody = huge(0)

  type, public, extends(gs_comm_t) :: gs_mpi_t
    type(haloex_plan), private :: plan
    !> The lowest number of a thread that has entered this round.
    integer, private :: driver = nobody
  contains
    procedure, pass(this) :: init, free, nbsend, nbrecv, nbwait
#ifndef HALOEX_NEKO_UNTAGGED
    procedure, pass(this) :: init_vec, nbsend_vec, nbrecv_vec, nbwait_vec
#endif
  end type gs_mpi_t

contains

#define BACKEND_TYPE gs_mpi_t
#define BACKEND_NAME "gs_mpi"
#define BACKEND_MEMORY HALOEX_MEMORY_HOST
#define BACKEND_OWN_ROUNDS
#include "haloex_gs.inc"

  ! Every thread of an OpenMP team may enter a round, on one object or each on its own. Of those that
  ! enter on an object, the lowest-numbered one drives its plan: for a whole team that is the thread
  ! that MPI_THREAD_FUNNELED allows. `tag` cannot stand in for the number, as a team may share one tag.
  !
  !     all: vote | barrier | driver: begin ... end, clear the vote | barrier | all: read u
  !
  ! The first barrier also completes the team's writes to u. A thread that reads the vote late sees
  ! the driver's number or none, and never its own.

  subroutine begin_round(this, u, n, nc, deps, strm)
    type(gs_mpi_t), intent(inout) :: this
    integer, intent(in) :: n, nc
    real(kind=rp), intent(in), target :: u(nc*n)
    type(c_ptr), intent(in) :: deps, strm

#ifdef TEAMS_ENTER_ROUNDS
    if (omp_get_num_threads() > 1) then
      call vote(this)
      call call_the_roll("nbsend")
      !$omp barrier
      if (.not. drives(this)) return
    end if
#endif
    call this%plan%begin(on_host(u, nc*n), nc, n)
  end subroutine begin_round

  subroutine end_round(this, u, n, nc, op, strm)
    type(gs_mpi_t), intent(inout) :: this
    integer, intent(in) :: n, nc, op
    real(kind=rp), intent(inout), target :: u(nc*n)
    type(c_ptr), intent(in) :: strm

#ifdef TEAMS_ENTER_ROUNDS
    if (omp_get_num_threads() > 1) then
      call call_the_roll("nbwait")
      if (drives(this)) then
        call this%plan%end(on_host(u, nc*n), op, nc, n)
        !$omp atomic write
        this%driver = nobody
      end if
      !$omp barrier
      return
    end if
#endif
    call this%plan%end(on_host(u, nc*n), op, nc, n)
  end subroutine end_round

  type(haloex_array) function on_host(u, count)
    integer, intent(in) :: count
    real(kind=rp), intent(in), target :: u(count)

    on_host = haloex_array(c_null_ptr, size(u, kind=c_int64_t), element)
    if (count > 0) on_host%data = c_loc(u)
  end function on_host

#ifdef TEAMS_ENTER_ROUNDS
  subroutine vote(this)
    type(gs_mpi_t), intent(inout) :: this
    integer :: thread

    thread = omp_get_thread_num()
    !$omp atomic update
    this%driver = min(this%driver, thread)
  end subroutine vote

  logical function drives(this)
    type(gs_mpi_t), intent(in) :: this
    integer :: driver

    !$omp atomic read
    driver = this%driver
    drives = driver == omp_get_thread_num()
  end function drives

  !> An OpenMP barrier cannot say that it hangs. So the first thread to come here stays until it has counted the whole
  !> team, and reports as haloex's own waits do. A barrier must follow, which keeps one count apart from the next.
  subroutine call_the_roll(call_name)
    use, intrinsic :: iso_c_binding, only: c_double, c_int
    use, intrinsic :: iso_fortran_env, only: error_unit
    use comm, only: pe_rank
    use utils, only: neko_error
    character(*), intent(in) :: call_name
    interface
      integer(c_int) function sched_yield() bind(C)
        import :: c_int
        implicit none
      end function sched_yield
    end interface
    character(*), parameter :: remedy = "; make each round from all of them, or inside `!$omp parallel num_threads(1)`"
    integer, save :: arrived = 0
    integer :: seen, ignored
    real(c_double) :: start, waited
    character(128) :: message
    logical :: reported

    if (omp_get_active_level() > 1) return ! nested teams would share the count
    !$omp atomic capture
    arrived = arrived + 1
    seen = arrived
    !$omp end atomic
    if (seen > 1) return

    start = omp_get_wtime()
    reported = .false.
    do
      !$omp atomic read
      seen = arrived
      if (seen == omp_get_num_threads()) exit
      waited = omp_get_wtime() - start
      if (waited > 1e-4_c_double) ignored = sched_yield()
      if (waited < 1e-2_c_double) cycle
      write (message, "(3(a, i0), a, i0, 2a)") "gs_mpi on rank ", pe_rank, ": has waited ", nint(waited), "s for ", &
        omp_get_num_threads() - seen, " of the ", omp_get_num_threads(), " threads of an OpenMP team to call ", call_name
      if (is_past("HALOEX_TIMEOUT", waited, unset=0)) call neko_error(trim(message)//remedy)
      if (reported) cycle
      reported = is_past("HALOEX_HANG_REPORT", waited, unset=60)
      if (reported) write (error_unit, "(4a)") "haloex: ", trim(message), ", and goes on waiting", remedy
      flush (error_unit)
    end do
    !$omp atomic write
    arrived = 0
  end subroutine call_the_roll

  !> The library has refused a setting that it cannot use, so one that is no number here means never, as 0 does.
  logical function is_past(setting, waited, unset)
    use, intrinsic :: iso_c_binding, only: c_double
    character(*), intent(in) :: setting
    real(c_double), intent(in) :: waited
    integer, intent(in) :: unset
    character(32) :: text
    real(c_double) :: limit
    integer :: status

    call get_environment_variable(setting, text)
    limit = unset
    if (text /= "") then
      read (text(:scan(text//"s", "sS") - 1), *, iostat=status) limit
      if (status /= 0) limit = 0
    end if
    is_past = limit > 0 .and. waited >= limit
  end function is_past
#endif
end module gs_mpi
