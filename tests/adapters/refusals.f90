!> Bad calls. An adapter has no status to return, so each must end the job with its cause.
module refusals
  use, intrinsic :: iso_c_binding, only: c_f_pointer, c_null_ptr
  use dofmap, only: dofmap_t
  use gather_scatter, only: GS_OP_ADD, gs_t
  use gs_mpi, only: gs_mpi_t
  use m_common, only: dp
  use m_cuda_sendrecv, only: device_sendrecv => sendrecv_fields
  use m_omp_sendrecv, only: sendrecv_fields
  use neko_config, only: NEKO_BCKND_DEVICE
  use neko_elements, only: make_dofmap
  use neko_mesh, only: connect, make_mesh, mesh_t
  use neko_reduction_cases, only: device_mpi_allreduce
  use neko_rounds, only: receive, send
  use neko_threads, only: leave_out_a_thread
  use solver_job, only: rank, ranks
  use solver_memory, only: field_t
  implicit none
  private
  public :: provoke

contains

  subroutine provoke(fault)
    character(*), intent(in) :: fault
    real(dp) :: halos(4, 2, 2, 4), u(100)
    real(dp), pointer :: f(:, :, :, :)
    type(field_t) :: field
    type(gs_mpi_t) :: backend
    type(mesh_t) :: mesh
    type(dofmap_t), target :: map
    type(gs_t) :: gs
    integer :: other

    halos = 0
    u = 0
    other = ranks - 1 - rank
    select case (fault)
    case ("count_past_the_array")
      call sendrecv_fields(halos(:, :, :, 1), halos(:, :, :, 2), halos(:, :, :, 3), halos(:, :, :, 4), &
                           16 + rank, ranks, other, other)
    case ("section_with_gaps")
      call field%create(size(halos))
      call c_f_pointer(field%address, f, shape(halos))
      call device_sendrecv(f(:, :, :, 1), f(:, :, :, 2), f(:3, :, :, 3), f(:, :, :, 4), 4, ranks, other, other)
    case ("unknown_operation")
      mesh = make_mesh(40)
      call connect(backend, mesh)
      call send(backend, u, mesh%n, 0, 0, c_null_ptr, c_null_ptr)
      call receive(backend, u, mesh%n, 0, 5, c_null_ptr)
    case ("buffer_too_short")
      call connect(backend, make_mesh(40))
      call send(backend, u, 2, 0, 0, c_null_ptr, c_null_ptr)
    case ("thread_misses_nbsend", "thread_misses_nbwait")
      call leave_out_a_thread(of_nbsend=fault == "thread_misses_nbsend")
    case ("gs_t_unknown_operation")
      map = make_dofmap(1)
      call gs%init(map)
      call gs%op(u, map%size(), 0)
    case ("gs_t_without_init")
      call gs%op(u, size(u), GS_OP_ADD)
    case ("gs_t_on_opencl")
      NEKO_BCKND_DEVICE = 1
      map = make_dofmap(1)
      call gs%init(map)
    case ("reduction_unknown_operation")
      call device_mpi_allreduce(c_null_ptr, c_null_ptr, 1, 8, 2)
    case ("reduction_of_16_bytes")
      call device_mpi_allreduce(c_null_ptr, c_null_ptr, 1, 16, 0)
    case default
      error stop "no such fault"
    end select
  end subroutine provoke
end module refusals
