!> What Neko asks of every back end.
module neko_cases
  use, intrinsic :: ieee_arithmetic, only: ieee_positive_inf, ieee_value
  use, intrinsic :: iso_c_binding, only: c_null_ptr, c_ptr
  use mpi_f08, only: MPI_Wtime
  use comm, only: pe_rank, pe_size
  use gs_comm, only: gs_comm_t
  use gs_ops, only: GS_OP_ADD, GS_OP_MAX, GS_OP_MIN, GS_OP_MUL
  use neko_mesh, only: connect, folded_values, initial_values, make_mesh, mesh_t
  use neko_rounds, only: max_fused, receive, send
  use num_types, only: rp
  use solver_job, only: expect, expect_values
  use solver_memory, only: delay, field_t, new_event, new_stream, record, synchronize
  implicit none
  private
  public :: run_neko_cases

  integer, parameter :: ops(4) = [GS_OP_ADD, GS_OP_MUL, GS_OP_MIN, GS_OP_MAX]
  type(c_ptr) :: streams(2), event

  !> A back end with its mesh and Neko's buffer.
  type :: object_t
    class(gs_comm_t), allocatable :: backend
    type(mesh_t) :: mesh
    type(field_t) :: u
  end type object_t

contains

  subroutine run_neko_cases(kind)
    class(gs_comm_t), intent(in) :: kind

    streams = [new_stream(), new_stream()]
    event = new_event()
    call scalar_and_fused_rounds_mix_with_every_operation(kind)
    call a_late_rank_gets_the_values_from_before_the_fold(kind)
    call the_pack_waits_for_the_event_and_later_work_for_the_fold(kind)
    call two_objects_end_in_the_opposite_order(kind)
    call a_rank_with_no_elements_calls_only_init_and_free(kind)
    call a_rank_with_no_peers_passes_an_empty_array(kind)
    call the_tuner_remakes_objects_and_overflows(kind)
  end subroutine run_neko_cases

  subroutine scalar_and_fused_rounds_mix_with_every_operation(kind)
    class(gs_comm_t), intent(in) :: kind
    integer, parameter :: points(2) = [40, 9000]
    type(object_t) :: object
    integer :: i, round

    do i = 1, size(points)
      call create(object, kind, make_mesh(points(i)))
#ifndef HALOEX_NEKO_UNTAGGED
      call expect(object%backend%vec_supported, "init offers fused rounds")
      if (pe_rank == 0) call object%backend%init_vec()
#endif
      do round = 0, size(ops)*(max_fused + 1) - 1
        call whole_round(object, mod(round, max_fused + 1), ops(1 + round/(max_fused + 1)), round, "mixed rounds")
      end do
      call destroy(object)
    end do
  end subroutine scalar_and_fused_rounds_mix_with_every_operation

  subroutine a_late_rank_gets_the_values_from_before_the_fold(kind)
    class(gs_comm_t), intent(in) :: kind
    type(object_t) :: object
    double precision :: start

    call create(object, kind, make_mesh(40))
    start = MPI_Wtime()
    do while (pe_rank == 1)
      if (MPI_Wtime() > start + 0.02d0) exit
    end do
    call whole_round(object, 0, GS_OP_ADD, 1, "a late rank")
    call destroy(object)
  end subroutine a_late_rank_gets_the_values_from_before_the_fold

  !> Another stream writes the input late, and the host does not wait until the result has been copied on.
  subroutine the_pack_waits_for_the_event_and_later_work_for_the_fold(kind)
    class(gs_comm_t), intent(in) :: kind
    type(object_t) :: object
    type(field_t) :: input, output

    call create(object, kind, make_mesh(500))
    call input%create(object%mesh%n)
    call output%create(object%mesh%n)
    call input%set(initial_values(object%mesh, 1, 5))
    call delay(streams(1))
    call object%u%copy_from(input, object%mesh%n, streams(1))
    call record(event, streams(1))
    call send(object%backend, object%u%host, object%mesh%n, 0, 0, event, streams(2))
    call receive(object%backend, object%u%host, object%mesh%n, 0, GS_OP_ADD, streams(2))
    call output%copy_from(object%u, object%mesh%n, streams(2))
    call synchronize(streams(2))
    call synchronize(streams(1))
    if (pe_size > 1) call expect_values(output%get(), folded_values(object%mesh, 1, 5, GS_OP_ADD), "stream order")
    call input%free()
    call output%free()
    call destroy(object)
  end subroutine the_pack_waits_for_the_event_and_later_work_for_the_fold

  subroutine two_objects_end_in_the_opposite_order(kind)
    class(gs_comm_t), intent(in) :: kind
    type(object_t) :: first, second

    call create(first, kind, make_mesh(300))
    call create(second, kind, make_mesh(70))
    call first%u%set(initial_values(first%mesh, 1, 1))
    call second%u%set(initial_values(second%mesh, max(max_fused, 1), 2))
    call send(first%backend, first%u%host, first%mesh%n, 0, 0, c_null_ptr, streams(1))
    call send(second%backend, second%u%host, second%mesh%n, max_fused, 0, c_null_ptr, streams(2))
    call finish_round(second, max_fused, GS_OP_MAX, 2, streams(2), "the second of two objects")
    call finish_round(first, 0, GS_OP_ADD, 1, streams(1), "the first of two objects")
    call destroy(first)
    call destroy(second)
  end subroutine two_objects_end_in_the_opposite_order

  subroutine a_rank_with_no_elements_calls_only_init_and_free(kind)
    class(gs_comm_t), intent(in) :: kind
    type(object_t) :: object

    call create(object, kind, make_mesh(60, absent=0))
    if (pe_rank /= 0) call whole_round(object, max_fused, GS_OP_ADD, 1, "beside a rank with no elements")
    call destroy(object)
  end subroutine a_rank_with_no_elements_calls_only_init_and_free

  subroutine a_rank_with_no_peers_passes_an_empty_array(kind)
    class(gs_comm_t), intent(in) :: kind
    type(object_t) :: object

    call create(object, kind, make_mesh(60, absent=pe_size - 1))
    call whole_round(object, 0, GS_OP_MIN, 1, "beside a rank with n = 0")
    call whole_round(object, max_fused, GS_OP_ADD, 2, "fused, beside a rank with n = 0")
    call destroy(object)
  end subroutine a_rank_with_no_peers_passes_an_empty_array

  subroutine the_tuner_remakes_objects_and_overflows(kind)
    class(gs_comm_t), intent(in) :: kind
    type(object_t) :: object
    class(gs_comm_t), allocatable :: unused
    real(rp), allocatable :: u(:)
    integer :: round

    allocate (unused, mold=kind)
    call unused%free()

    call create(object, kind, make_mesh(40))
    call object%backend%free_dofs()
    call object%backend%free_order()
    call object%backend%free()
    call object%backend%free()
    call connect(object%backend, object%mesh)

    call object%u%set(spread(huge(1.0_rp), 1, object%mesh%n))
    do round = 1, 10
      call send(object%backend, object%u%host, object%mesh%n, 0, 0, c_null_ptr, streams(1))
      call receive(object%backend, object%u%host, object%mesh%n, 0, GS_OP_ADD, streams(1))
    end do
    call synchronize(streams(1))
    u = object%u%get()
    if (pe_size > 1) call expect_values(u([object%mesh%position(1)]), [ieee_value(1.0_rp, ieee_positive_inf)], "overflow")
    call whole_round(object, 0, GS_OP_ADD, 1, "after the tuner")
    call destroy(object)
  end subroutine the_tuner_remakes_objects_and_overflows

  subroutine create(object, kind, mesh)
    type(object_t), intent(out) :: object
    class(gs_comm_t), intent(in) :: kind
    type(mesh_t), intent(in) :: mesh

    object%mesh = mesh
    allocate (object%backend, mold=kind)
    call connect(object%backend, mesh)
    call object%u%create(max(max_fused, 1)*mesh%n)
  end subroutine create

  subroutine destroy(object)
    type(object_t), intent(inout) :: object

    call object%backend%free()
    call expect(.not. (allocated(object%backend%send_pe) .or. allocated(object%backend%send_dof)), "free drops the lists")
    call object%u%free()
  end subroutine destroy

  !> The stream changes from round to round.
  subroutine whole_round(object, components, op, round, what)
    type(object_t), intent(inout) :: object
    integer, intent(in) :: components, op, round
    character(*), intent(in) :: what

    associate (stream => streams(1 + mod(round, 2)))
      call object%u%set(initial_values(object%mesh, max(components, 1), round))
      call record(event, stream)
      call send(object%backend, object%u%host, object%mesh%n, components, 0, event, stream)
      call finish_round(object, components, op, round, stream, what)
    end associate
  end subroutine whole_round

  subroutine finish_round(object, components, op, round, stream, what)
    type(object_t), intent(inout) :: object
    integer, intent(in) :: components, op, round
    type(c_ptr), intent(in) :: stream
    character(*), intent(in) :: what
    real(rp), allocatable :: u(:)

    call receive(object%backend, object%u%host, object%mesh%n, components, op, stream)
    call synchronize(stream)
    allocate (u, source=object%u%get())
    call expect_values(u(:max(components, 1)*object%mesh%n), folded_values(object%mesh, max(components, 1), round, op), what)
  end subroutine finish_round
end module neko_cases
