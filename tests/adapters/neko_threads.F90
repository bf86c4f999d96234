!> Rounds of the host back end from inside OpenMP regions.
module neko_threads
  use, intrinsic :: iso_c_binding, only: c_null_ptr
  use omp_lib, only: omp_get_num_threads, omp_get_thread_num
  use gs_mpi, only: gs_mpi_t
  use gs_ops, only: GS_OP_ADD
  use neko_mesh, only: connect, folded_values, initial_values, make_mesh, mesh_t
  use neko_rounds, only: max_fused, receive, send
  use num_types, only: rp
  use solver_job, only: expect, expect_values, rank
  implicit none
  private
  public :: run_thread_cases, leave_out_a_thread

  integer, parameter :: rounds = 4

contains

  subroutine run_thread_cases()
#ifndef HALOEX_NEKO_UNTAGGED
    call a_whole_team_makes_one_exchange(shared_tag=.true.)
    call a_whole_team_makes_one_exchange(shared_tag=.false.)
#endif
    call two_threads_use_an_object_each()
    call a_waiting_thread_holds_up_no_other()
  end subroutine run_thread_cases

#ifndef HALOEX_NEKO_UNTAGGED
  !> The last thread writes the input, and every thread must see the result with no barrier of its own.
  subroutine a_whole_team_makes_one_exchange(shared_tag)
    logical, intent(in) :: shared_tag
    type(gs_mpi_t) :: backend
    type(mesh_t) :: mesh
    real(rp), allocatable :: u(:)
    integer :: round, fused, width

    mesh = make_mesh(200)
    call connect(backend, mesh)
    allocate (u(max_fused*mesh%n))
    do round = 1, rounds
      fused = mod(round, max_fused + 1)
      width = max(fused, 1)
      !$omp parallel num_threads(3)
      call expect(omp_get_num_threads() == 3, "a team of three")
      if (omp_get_thread_num() == 2) u(:width*mesh%n) = initial_values(mesh, width, round)
      call send(backend, u, mesh%n, fused, merge(0, omp_get_thread_num(), shared_tag), c_null_ptr, c_null_ptr)
      call receive(backend, u, mesh%n, fused, GS_OP_ADD, c_null_ptr)
      call expect_values(u(:width*mesh%n), folded_values(mesh, width, round, GS_OP_ADD), "a whole team")
      !$omp end parallel
    end do
    call backend%free()
  end subroutine a_whole_team_makes_one_exchange
#endif

  !> Thread 1 skips both calls, or only `nbwait`.
  subroutine leave_out_a_thread(of_nbsend)
    logical, intent(in) :: of_nbsend
    type(gs_mpi_t) :: backend
    type(mesh_t) :: mesh
    real(rp), allocatable :: u(:)

    mesh = make_mesh(40)
    call connect(backend, mesh)
    u = initial_values(mesh, 1, 1)
    !$omp parallel num_threads(3)
    if (omp_get_thread_num() /= 1 .or. .not. of_nbsend) call send(backend, u, mesh%n, 0, 0, c_null_ptr, c_null_ptr)
    if (omp_get_thread_num() /= 1) call receive(backend, u, mesh%n, 0, GS_OP_ADD, c_null_ptr)
    !$omp end parallel
  end subroutine leave_out_a_thread

  subroutine two_threads_use_an_object_each()
    type(gs_mpi_t) :: backends(0:1)
    type(mesh_t) :: meshes(0:1)
    integer :: thread

    do thread = 0, 1
      meshes(thread) = make_mesh(100 + 50*thread)
      call connect(backends(thread), meshes(thread))
    end do
    !$omp parallel num_threads(2) private(thread)
    call expect(omp_get_num_threads() == 2, "a team of two")
    thread = omp_get_thread_num()
    call rounds_of_one_thread(backends(thread), meshes(thread), thread)
    !$omp end parallel
    call backends(0)%free()
    call backends(1)%free()
  end subroutine two_threads_use_an_object_each

  !> Even ranks use both objects at once. Odd ones use them in turn, so one thread of their peers waits for the other.
  subroutine a_waiting_thread_holds_up_no_other()
    type(gs_mpi_t) :: backends(0:1)
    type(mesh_t) :: mesh
    integer :: object

    mesh = make_mesh(100)
    call connect(backends(0), mesh)
    call connect(backends(1), mesh)
    !$omp parallel do num_threads(2) if (mod(rank, 2) == 0)
    do object = 1, 0, -1
      !$omp parallel num_threads(1)
      call rounds_of_one_thread(backends(object), mesh, object)
      !$omp end parallel
    end do
    call backends(0)%free()
    call backends(1)%free()
  end subroutine a_waiting_thread_holds_up_no_other

  subroutine rounds_of_one_thread(backend, mesh, thread)
    type(gs_mpi_t), intent(inout) :: backend
    type(mesh_t), intent(in) :: mesh
    integer, intent(in) :: thread
    real(rp) :: u(mesh%n)
    integer :: round

    do round = 1, rounds
      u = initial_values(mesh, 1, round)
      call send(backend, u, mesh%n, 0, thread, c_null_ptr, c_null_ptr)
      call receive(backend, u, mesh%n, 0, GS_OP_ADD, c_null_ptr)
      call expect_values(u, folded_values(mesh, 1, round, GS_OP_ADD), "an object per thread")
    end do
  end subroutine rounds_of_one_thread
end module neko_threads
