!> The cases of docs/grids.md through the Fortran module, on the host or the GPU. Whole numbers stand for the values.
module test_grids
  use haloex, only: haloex_array, haloex_array_of, haloex_context, haloex_grid_create_plan, haloex_plan, &
    HALOEX_ERROR_INVALID_ARGUMENT, HALOEX_I32, HALOEX_OP_COPY, HALOEX_STRIDE_ADJACENT
  use mpi, only: MPI_COMM_WORLD
  use test_job, only: check, check_error, free_array, holds, me, memory, new_array, on_device, put, ranks, stream
  implicit none
  private
  public :: grids_work_as_the_manual_shows

  integer, parameter :: invalid = HALOEX_ERROR_INVALID_ARGUMENT
  type(haloex_context) :: context
  type(haloex_plan) :: plan
  character(400) :: errmsg
  integer :: stat, prev, next

contains

  subroutine grids_work_as_the_manual_shows()
    prev = modulo(me - 1, ranks)
    next = modulo(me + 1, ranks)
    call context%create(MPI_COMM_WORLD)
    call haloex_grid_create_plan(plan, context, [ranks], [3], [1], [.true.], max_components=2, element=HALOEX_I32, memory=memory)
    call expect([-1, -1, me, 9 + me, -1, -1], [prev, 9 + prev, me, 9 + me, next, 9 + next], HALOEX_OP_COPY, &
                "components first", adjacent=2)
    if (.not. on_device) call an_array_of_another_shape_is_refused()
    call plan%free()
    call context%free()
  end subroutine grids_work_as_the_manual_shows

  subroutine an_array_of_another_shape_is_refused()
    integer, target :: larger(7, 9), turned(8, 6), longer(6, 11), flat(48), q(2, 6, 8), expected(6, 8)
    integer :: i

    call haloex_grid_create_plan(plan, context, [1, ranks], [6, 8], [1, 1], [.true., .true.], element=HALOEX_I32, max_components=2)
    larger = reshape([(i, i=1, 63)], shape(larger))
    turned = 1
    q = 1
    call plan%exchange(larger, HALOEX_OP_COPY, stat=stat, errmsg=errmsg)
    call check_error(stat, errmsg, invalid, "u is 7 x 9 but the plan was made for 6 x 8")
    call check(all([larger] == [(i, i=1, 63)]), "a refused array is unchanged")
    call plan%begin(haloex_array_of(turned), stat=stat, errmsg=errmsg)
    call check_error(stat, errmsg, invalid, "u is 8 x 6 but the plan was made for 6 x 8")
    call plan%exchange([haloex_array_of(flat), haloex_array_of(turned)], HALOEX_OP_COPY, stat=stat, errmsg=errmsg)
    call check_error(stat, errmsg, invalid, "component 2 of u is 8 x 6")
    call plan%exchange(q, HALOEX_OP_COPY, components=2, stat=stat, errmsg=errmsg)
    call check_error(stat, errmsg, invalid, "HALOEX_STRIDE_ADJACENT if the components come first")

    expected = larger(:6, :8)
    flat = [expected]
    longer = -1
    longer(:, :8) = expected
    call plan%exchange(expected, HALOEX_OP_COPY)
    call plan%exchange(flat, HALOEX_OP_COPY)
    call plan%exchange(longer, HALOEX_OP_COPY)
    call plan%exchange(larger(:6, :8), HALOEX_OP_COPY)
    call check(expected(1, 1) == larger(5, 7) .and. all(flat == [expected]), "a flat array")
    call check(all(longer(:, :8) == expected) .and. all(longer(:, 9:) == -1), "a longer last extent")
    call check(all(larger(:6, :8) == expected) .and. all(larger(7, :) == [(7*i, i=1, 9)]), "a section of the plan's shape")
  end subroutine an_array_of_another_shape_is_refused

  !> Checks what a round makes of an array, which has `adjacent` components side by side if that is given.
  subroutine expect(before, after, op, claim, adjacent)
    integer, intent(in), contiguous, target :: before(:), after(:)
    integer, intent(in) :: op
    character(*), intent(in) :: claim
    integer, intent(in), optional :: adjacent
    type(haloex_array) :: u

    u = new_array(HALOEX_I32, size(before))
    call put(u, haloex_array_of(before))
    call plan%exchange(u, op, components=adjacent, stride=merge(HALOEX_STRIDE_ADJACENT, 0, present(adjacent)), stream=stream)
    call check(holds(u, haloex_array_of(after)), claim)
    call free_array(u)
  end subroutine expect
end module test_grids
