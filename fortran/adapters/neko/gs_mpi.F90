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
  use omp_lib, only: omp_get_active_level, omp_get_num_threads, omp_get_thread_num
  use haloex, only: haloex_team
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

#ifdef TEAMS_ENTER_ROUNDS
  !> Where an OpenMP team meets. It serves all objects, because its threads may each be on another.
  type(haloex_team) :: team
  logical :: has_team = .false.
#endif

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
  !     all: vote | meet | driver: begin ... meet | driver: end, clear the vote | barrier | all: read u
  !
  ! The first meeting also completes the team's writes to u. A thread that reads the vote late sees
  ! the driver's number or none, and never its own.

  subroutine begin_round(this, u, n, nc, deps, strm)
    type(gs_mpi_t), intent(inout) :: this
    integer, intent(in) :: n, nc
    real(kind=rp), intent(in), target :: u(nc*n)
    type(c_ptr), intent(in) :: deps, strm

#ifdef TEAMS_ENTER_ROUNDS
    if (omp_get_num_threads() > 1) then
      call vote(this)
      call meet()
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
      call meet()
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

  !> A barrier that reports a missing thread, which OpenMP's cannot.
  subroutine meet()
    if (omp_get_active_level() > 1) then ! nested teams run side by side, and cannot share `team`
      !$omp barrier
    else
      call team%enter(omp_get_thread_num(), omp_get_num_threads())
      if (omp_get_thread_num() == 0) call team%leave()
    end if
  end subroutine meet
#endif
end module gs_mpi
