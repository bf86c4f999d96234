!> What Neko asks of module gather_scatter.
module neko_gather_cases
  use, intrinsic :: iso_c_binding, only: c_associated, c_f_pointer, c_null_ptr, c_ptr
  use comm, only: pe_rank
  use device, only: device_associate, device_deassociate, glb_cmd_queue, host_waits, last_recorded_event, &
    last_recorded_stream, live_streams
  use dofmap, only: dofmap_t
  use field, only: neko_field => field_t
  use gather_scatter, only: GS_BCKND_CPU, GS_COMM_MPI, GS_OP_ADD, GS_OP_MAX, GS_OP_MIN, GS_OP_MUL, gs_t
  use logger, only: neko_log
  use neko_elements, only: folded_point_values, make_dofmap, point_values
  use num_types, only: rp
  use profiler, only: open_regions
  use solver_job, only: expect, expect_values, threads_may_call_mpi
  use solver_memory, only: delay, field_t, new_event, new_stream, on_device, synchronize
  use test_gpu, only: gpu_alloc_managed, gpu_free
  implicit none
  private
  public :: run_gather_cases

  integer, parameter :: ops(4) = [GS_OP_ADD, GS_OP_MUL, GS_OP_MIN, GS_OP_MAX]

contains

  subroutine run_gather_cases()
    character(1) :: asked
    integer :: waits

    call every_form_of_op_folds_with_every_operation(elements=4)
    call every_form_of_op_folds_with_every_operation(elements=1500)
    call a_rank_may_have_no_elements()
    call the_cpu_back_end_works_on_host_arrays()
    if (threads_may_call_mpi) call two_threads_use_an_object_each()
    if (on_device) then
      call get_environment_variable("NEKO_GS_HOST_WAIT", asked)
      waits = merge(1, 0, asked == "1")
      call later_work_sees_the_result(glb_cmd_queue, new_event(), .false., waits, records=waits == 1)
      call later_work_sees_the_result(new_stream(), new_event(), .false., waits, records=.true.)
      call later_work_sees_the_result(new_stream(), c_null_ptr, .false., waits=1, records=.false.)
      call later_work_sees_the_result(new_stream(), new_event(), .true., waits=1, records=.true.)
      call later_work_sees_the_result(glb_cmd_queue, new_event(), .true., waits=2, records=.true.)
      call the_host_sees_the_result_in_memory_that_it_shares()
    end if
    call expect(all([open_regions, neko_log%open_sections, live_streams] == 0), "regions, sections and streams are all ended")
  end subroutine run_gather_cases

  !> The object is made twice, as Neko does, and some calls name a length that is not the dofmap's.
  subroutine every_form_of_op_folds_with_every_operation(elements)
    integer, intent(in) :: elements
    character(*), parameter :: forms(6) = [character(16) :: "field", "rank 4", "flat", "array element", "three of rank 4", &
                                           "three flat"]
    type(dofmap_t), target :: map, other
    type(gs_t) :: gs
    type(field_t) :: u(3)
    type(neko_field) :: fields(3)
    integer :: form, i, c, n

    other = make_dofmap(1)
    map = make_dofmap(elements)
    call gs%free()
    call gs%init(other)
    call gs%init(map)
    call expect(associated(gs%dofmap, map), "gs%dofmap is the dofmap")
    call expect(index(neko_log%last_line, "haloex") > 0, "Neko's log names haloex")
    n = map%size()
    do c = 1, size(u)
      call u(c)%create(n)
      fields(c)%x(1:3, 1:3, 1:3, 1:elements) => u(c)%host
    end do

    do form = 1, size(forms)
      do i = 1, size(ops)
        do c = 1, size(u)
          call u(c)%set(point_values(map, form + c))
        end do
        if (form == 1) call gs%op(fields(1), ops(i))
        if (form == 2) call gs%op(fields(1)%x, n, ops(i))
        if (form == 3) call gs%op(u(1)%host, elements, ops(i))
        if (form == 4) call by_first_element(gs, u(1)%host, n, ops(i))
        if (form == 5) call gs%op(fields(1)%x, fields(2)%x, fields(3)%x, n, ops(i))
        if (form == 6) call gs%op(u(1)%host, u(2)%host, u(3)%host, n, ops(i))
        call synchronize(glb_cmd_queue)
        do c = 1, merge(3, 1, form >= 5)
          call expect_values(u(c)%get(), folded_point_values(map, form + c, ops(i)), trim(forms(form)))
        end do
      end do
    end do

    call gs%free()
    call expect(.not. associated(gs%dofmap), "free drops the dofmap")
    do c = 1, size(u)
      call u(c)%free()
    end do
  end subroutine every_form_of_op_folds_with_every_operation

  subroutine by_first_element(gs, columns, n, op)
    type(gs_t), intent(inout) :: gs
    integer, intent(in) :: n, op
    real(rp), intent(inout) :: columns(n, 1)

    call gs%gs_op_vector(columns(1, 1), n, op)
  end subroutine by_first_element

  !> Some of Neko's generations call `op` on such a rank, and some do not.
  subroutine a_rank_may_have_no_elements()
    type(dofmap_t), target :: map
    type(gs_t) :: gs
    type(field_t) :: u
    integer :: round

    map = make_dofmap(3, absent=0)
    call gs%init(map)
    call u%create(map%size())
    do round = 1, 2
      call u%set(point_values(map, round))
      if (pe_rank /= 0 .or. round == 2) call gs%op(u%host, map%size(), GS_OP_ADD)
      call synchronize(glb_cmd_queue)
      call expect_values(u%get(), folded_point_values(map, round, GS_OP_ADD, absent=0), "beside a rank with no elements")
    end do
    call gs%free()
    call u%free()
  end subroutine a_rank_may_have_no_elements

  subroutine the_cpu_back_end_works_on_host_arrays()
    type(dofmap_t), target :: map
    type(gs_t) :: gs

    map = make_dofmap(5)
    call gs%init(map, bcknd=GS_BCKND_CPU, comm_bcknd=GS_COMM_MPI)
    call rounds_on_the_host(gs, "GS_BCKND_CPU")
    call gs%free()
  end subroutine the_cpu_back_end_works_on_host_arrays

  subroutine two_threads_use_an_object_each()
    type(dofmap_t), target :: maps(2)
    type(gs_t) :: objects(2)
    integer :: i

    do i = 1, 2
      maps(i) = make_dofmap(5*i)
      call objects(i)%init(maps(i))
    end do
    !$omp parallel do num_threads(2)
    do i = 1, 2
      call rounds_on_the_host(objects(i), "an object for each thread")
    end do
    call objects(1)%free()
    call objects(2)%free()
  end subroutine two_threads_use_an_object_each

  subroutine rounds_on_the_host(gs, what)
    type(gs_t), intent(inout) :: gs
    character(*), intent(in) :: what
    real(rp), allocatable :: u(:)
    integer :: i

    do i = 1, size(ops)
      u = point_values(gs%dofmap, i)
      call gs%op(u, size(u), ops(i))
      call expect_values(u, folded_point_values(gs%dofmap, i, ops(i)), what)
    end do
  end subroutine rounds_on_the_host

  !> The input arrives late on `stream`, so a copy on the main stream that did not wait would take stale values.
  subroutine later_work_sees_the_result(stream, event, from_a_thread, waits, records)
    type(c_ptr), value :: stream, event
    logical, intent(in) :: from_a_thread, records
    integer, intent(in) :: waits
    type(dofmap_t), target :: map
    type(gs_t) :: gs
    type(field_t) :: input, u, output
    integer :: n, waits_before

    map = make_dofmap(6)
    n = map%size()
    call gs%init(map)
    call input%create(n)
    call u%create(n)
    call output%create(n)
    call input%set(point_values(map, 1))
    last_recorded_event = c_null_ptr
    waits_before = host_waits

    gs%bcknd%gs_stream = stream
    call delay(stream)
    call u%copy_from(input, n, stream)
    !$omp parallel num_threads(2) if (from_a_thread)
    !$omp master
    call gs%op(u%host, n, GS_OP_ADD, event)
    !$omp end master
    !$omp end parallel
    if (c_associated(last_recorded_event)) call synchronize(last_recorded_stream) ! as the caller's wait for its event
    call output%copy_from(u, n, glb_cmd_queue)
    call synchronize(glb_cmd_queue)

    call expect_values(output%get(), folded_point_values(map, 1, GS_OP_ADD), "stream order")
    call expect(host_waits - waits_before == waits, "the host waits only where it must")
    call expect(c_associated(last_recorded_event, event) .eqv. records, "the event is recorded where the caller must wait")
    if (from_a_thread) call expect(.not. c_associated(last_recorded_stream, glb_cmd_queue), "threads keep off the main stream")
    call gs%free()
    call input%free()
    call u%free()
    call output%free()
  end subroutine later_work_sees_the_result

  subroutine the_host_sees_the_result_in_memory_that_it_shares()
    use, intrinsic :: iso_c_binding, only: c_int64_t
    type(dofmap_t), target :: map
    type(gs_t) :: gs
    type(c_ptr) :: address
    real(rp), pointer, contiguous :: u(:)

    map = make_dofmap(6)
    call gs%init(map)
    address = gpu_alloc_managed(int(map%size(), c_int64_t)*storage_size(1.0_rp)/8)
    call c_f_pointer(address, u, [map%size()])
    call device_associate(u, address)
    u = point_values(map, 2)
    call delay(glb_cmd_queue)
    call gs%op(u, size(u), GS_OP_ADD)
    call expect_values(u, folded_point_values(map, 2, GS_OP_ADD), "unified memory")
    call gs%free()
    call device_deassociate(u)
    call gpu_free(address)
  end subroutine the_host_sees_the_result_in_memory_that_it_shares
end module neko_gather_cases
