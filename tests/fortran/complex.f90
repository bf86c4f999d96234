!> Complex arrays in every call, on the host or the GPU. The parts are small whole numbers, so any order gives the same.
module test_complex
  use, intrinsic :: iso_c_binding, only: c_double, c_f_pointer, c_float
  use haloex, only: haloex_array, haloex_array_of, haloex_context, haloex_copy, haloex_gather, haloex_grid_create_plan, &
    haloex_lists, haloex_plan, haloex_ring, HALOEX_C32, HALOEX_C64, HALOEX_ELEMENT_ANY, HALOEX_ERROR_INVALID_ARGUMENT, &
    HALOEX_ERROR_UNSUPPORTED, HALOEX_F64, HALOEX_MEMORY_HOST, HALOEX_OP_ADD, HALOEX_OP_COPY, HALOEX_OP_MAX, HALOEX_OP_MUL, &
    HALOEX_STRIDE_ADJACENT
  use mpi, only: MPI_COMM_WORLD
  use test_job, only: check, check_error, fetch, free_array, me, memory, new_array, on_device, put, ranks, stream
  implicit none
  private
  public :: complex_arrays_are_exchanged

  integer, parameter :: n = 24
  type(haloex_context) :: context
  type(haloex_plan) :: plan
  !> `u` is `storage`, and may be on the GPU.
  type(haloex_array) :: storage
  complex(c_double), pointer, contiguous :: u(:)
  complex(c_double) :: expected(n)
  character(300) :: errmsg
  integer :: stat, prev, next

contains

  subroutine complex_arrays_are_exchanged()
    prev = modulo(me - 1, ranks)
    next = modulo(me + 1, ranks)
    call context%create(MPI_COMM_WORLD)
    storage = new_array(HALOEX_F64, 2*n)
    call c_f_pointer(storage%data, u, [n])
    call plans_and_gathers_fold(HALOEX_OP_ADD)
    if (.not. on_device) call plans_and_gathers_fold(HALOEX_OP_MUL)
    call grids_rings_and_copies_copy()
    call all_reduces_fold()
    if (.not. on_device) call single_precision_works_too()
    call free_array(storage)
    call plan%free()
    call context%free()
  end subroutine complex_arrays_are_exchanged

  elemental complex(c_double) function given(rank, i)
    integer, intent(in) :: rank, i

    given = cmplx(mod(i + rank, 5) + 1, -mod(i + 2*rank, 7) - 1, c_double)
  end function given

  !> The fold of the entries `at` of all ranks.
  complex(c_double) function over_ranks(at, op)
    integer, intent(in) :: at(:), op
    integer :: rank

    associate (values => [(given(rank, at), rank=0, ranks - 1)])
      over_ranks = merge(sum(values), product(values), op == HALOEX_OP_ADD)
    end associate
  end function over_ranks

  subroutine fill()
    real(c_double), target :: parts(2*n)
    integer :: i

    expected = given(me, [(i, i=1, n)])
    parts = transfer(expected, parts)
    call put(storage, haloex_array_of(parts))
  end subroutine fill

  subroutine expect(claim)
    character(*), intent(in) :: claim
    real(c_double), target :: parts(2*n)

    call fetch(storage, haloex_array_of(parts))
    call check(all(abs(transfer(parts, expected) - expected) <= 0), claim)
  end subroutine expect

  subroutine plans_and_gathers_fold(op)
    integer, intent(in) :: op
    type(haloex_lists) :: lists
    type(haloex_gather) :: gather
    integer :: i, rank

    do rank = 0, ranks - 1
      if (rank /= me) call lists%add(rank, [1, 4])
    end do
    call plan%create(context, 4, lists, element=HALOEX_C64, max_components=2, memory=memory)
    call fill()
    expected([1, 4, 5, 8]) = [(over_ranks([i], op), over_ranks([i + 3], op), i=1, 5, 4)]
    expected([11, 17, 12, 18]) = [(over_ranks([i], op), over_ranks([i + 6], op), i=11, 12)]
    call plan%exchange(u(:8), op, components=2, stream=stream)
    call plan%begin(u(11:18), components=2, stride=HALOEX_STRIDE_ADJACENT, stream=stream)
    call plan%end(u(11:18), op, components=2, stride=HALOEX_STRIDE_ADJACENT, stream=stream)
    call expect("a plan of two complex components")
    call plan%exchange(u, HALOEX_OP_MAX, stream=stream, stat=stat, errmsg=errmsg)
    call check_error(stat, errmsg, HALOEX_ERROR_INVALID_ARGUMENT, "c64 has no order")
    call plan%exchange(u(:3), op, stream=stream, stat=stat, errmsg=errmsg)
    if (ranks > 1) call check_error(stat, errmsg, HALOEX_ERROR_INVALID_ARGUMENT, "holds 3 elements but the call needs 4")
    call plan%exchange(storage, op, stream=stream, stat=stat, errmsg=errmsg)
    call check_error(stat, errmsg, HALOEX_ERROR_INVALID_ARGUMENT, "holds f64 but the exchange was set up for c64")
    if (on_device) then
      call plan%exchange(u, HALOEX_OP_MUL, stream=stream, stat=stat, errmsg=errmsg)
      call check_error(stat, errmsg, HALOEX_ERROR_UNSUPPORTED, "the GPU does not have for c64")
    end if

    ! Id 7 is on all ranks twice, and the other on this rank alone.
    call fill()
    call gather%create(context, [7, 100 + me, 7, 100 + me], element=HALOEX_C64, memory=memory)
    call gather%exchange(u(1:7:2), op, stream=stream)
    call gather%create(context, [7, 100 + me, 7, 100 + me], element=HALOEX_ELEMENT_ANY, max_components=3, memory=memory)
    call gather%exchange([haloex_array_of(u(9:15:2)), haloex_array_of(u(17:23:2))], op, stream=stream)
    do i = 1, n, 8
      expected([i, i + 4]) = over_ranks([i, i + 4], op)
      expected([i + 2, i + 6]) = merge(sum(expected([i + 2, i + 6])), product(expected([i + 2, i + 6])), op == HALOEX_OP_ADD)
    end do
    call expect("gather-scatters of complex sections")
    call gather%free()
  end subroutine plans_and_gathers_fold

  subroutine grids_rings_and_copies_copy()
    type(haloex_ring) :: ring

    call fill()
    call haloex_grid_create_plan(plan, context, [ranks], [3, 4], [1], [.true.], fields=2, element=HALOEX_C64, memory=memory)
    call plan%tune()
    call plan%exchange([haloex_array_of(u(:3)), haloex_array_of(u(4:7))], HALOEX_OP_COPY, stream=stream)
    expected([1, 3, 4, 7]) = given([prev, next, prev, next], [2, 2, 6, 5])
    call ring%create(element=HALOEX_C64, memory=memory)
    call ring%exchange(u(9:10), u(11:12), u(13:14), u(15:16), 2, prev, next, stream=stream)
    expected(9:12) = [given(prev, [15, 16]), given(next, [13, 14])]
    if (on_device) then
      call haloex_copy(u(17:18), u(23:24), 2, memory, stream)
      expected(17:18) = expected(23:24)
    else
      call haloex_copy(u(21:17:-2), u(22:24), 2)
      expected(21:19:-2) = expected(22:23)
    end if
    call expect("a grid of two complex fields, a ring and a copy")
    call ring%free()
  end subroutine grids_rings_and_copies_copy

  subroutine all_reduces_fold()
    complex(c_double) :: total(2), many(2501)
    integer :: i

    call fill()
    if (on_device) then
      call context%allreduce_device(u(:2), total, HALOEX_MEMORY_HOST, HALOEX_OP_ADD, stream)
    else
      call context%allreduce(u(1:2), HALOEX_OP_ADD)
      total = u(:2)
    end if
    call check(all(abs(total - [(over_ranks([i], HALOEX_OP_ADD), i=1, 2)]) <= 0), "a sum over ranks")
    many = given(me, [(i, i=1, size(many))])
    call context%allreduce(many, HALOEX_OP_MUL)
    call check(all(abs(many - [(over_ranks([i], HALOEX_OP_MUL), i=1, size(many))]) <= 0), "products over ranks, in pieces")
    many = given(me, [(i, i=1, size(many))])
    call context%allreduce_begin(many, HALOEX_OP_MUL)
    call context%allreduce_end(many)
    call check(all(abs(many - [(over_ranks([i], HALOEX_OP_MUL), i=1, size(many))]) <= 0), "products between begin and end")
    if (on_device) call device_products_go_through_the_host()
  end subroutine all_reduces_fold

  !> The sums set up the rounds between GPUs, and the last shows that the products have left those in step.
  subroutine device_products_go_through_the_host()
    complex(c_double) :: total(2)
    integer :: i

    call fill()
    call context%allreduce_device(u(1:2), u(1:2), memory, HALOEX_OP_ADD, stream)
    call context%allreduce_device(u(3:4), u(3:4), memory, HALOEX_OP_MUL, stream)
    call context%allreduce_begin(u(5:6), HALOEX_OP_MUL, memory, stream)
    call context%allreduce_end(u(5:6), memory, stream)
    call context%allreduce_device(u(7:8), u(7:8), memory, HALOEX_OP_ADD, stream)
    call context%allreduce_device(u(9:10), total, HALOEX_MEMORY_HOST, HALOEX_OP_MUL, stream)
    expected(:8) = [(over_ranks([i], merge(HALOEX_OP_MUL, HALOEX_OP_ADD, i >= 3 .and. i <= 6)), i=1, 8)]
    call expect("sums and products on the device")
    call check(all(abs(total - [(over_ranks([i], HALOEX_OP_MUL), i=9, 10)]) <= 0), "products from the device to the host")
    call context%allreduce_device(u(1:4), total, HALOEX_MEMORY_HOST, HALOEX_OP_MUL, stream, stat=stat, errmsg=errmsg)
    call check_error(stat, errmsg, HALOEX_ERROR_UNSUPPORTED, "values holds 2 partial results")
  end subroutine device_products_go_through_the_host

  subroutine single_precision_works_too()
    complex(c_float) :: line(3), pair(2)
    type(haloex_gather) :: gather

    line = [(0, 1), (2, 3), (1, 1)]
    call haloex_grid_create_plan(plan, context, [ranks], [3], [1], [.true.], reverse=.true., element=HALOEX_C32)
    call plan%exchange(line, HALOEX_OP_MUL)
    pair = [(0, 1), (2, 3)]
    call gather%create(context, [me + 1, me + 1], element=HALOEX_C32)
    call gather%exchange(pair, HALOEX_OP_MUL)
    call check(all(abs([line, pair] - [(0, 1), (-5, -1), (1, 1), (-3, 2), (-3, 2)]) <= 0), "products of complex(4)")
    call gather%free()
  end subroutine single_precision_works_too
end module test_complex
