!> Bad input gets an error that names it and its value, on every rank that would wait, and changes nothing.
module test_bad_input
  use, intrinsic :: iso_c_binding, only: c_double, c_f_pointer, c_float, c_loc, c_null_ptr
  use haloex, only: haloex_array, haloex_array_of, haloex_context, haloex_copy, haloex_halo, haloex_lists, haloex_plan, &
    haloex_ring, INVALID => HALOEX_ERROR_INVALID_ARGUMENT, HALOEX_ERROR_INVALID_STATE, HALOEX_ERROR_LIMIT, &
    HALOEX_ERROR_MISMATCH, HALOEX_ERROR_UNREACHABLE, HALOEX_F32, HALOEX_F64, HALOEX_OP_ADD, &
    HALOEX_OP_COPY
  use mpi, only: MPI_COMM_NULL, MPI_COMM_WORLD
  use test_f64, only: check_ring
  use test_job, only: check, check_error, free_array, holds, me, memory, new_array, on_device, put, ranks, stream, text
  use test_patterns, only: create_shift, shifted, unshifted
  implicit none
  private
  public :: bad_input_is_named_and_changes_nothing

  type(haloex_context) :: context
  type(haloex_plan) :: plan
  character(1000) :: errmsg = ""
  integer :: stat

contains

  subroutine bad_input_is_named_and_changes_nothing()
    type(haloex_lists) :: nobody

    call context%create(MPI_COMM_NULL, stat, errmsg)
    call expect(INVALID, "comm is "//text(MPI_COMM_NULL))
    call plan%create(context, 4, nobody, stat=stat, errmsg=errmsg)
    call expect(INVALID, "context is null")
    call context%create(MPI_COMM_WORLD)
    call one_rank_with_bad_lists_fails_all()
    call one_rank_with_bad_options_fails_all()
    if (ranks > 1) call ranks_that_disagree_fail()
    call a_refused_round_leaves_the_plan_and_the_array()
    call a_refused_exchange_leaves_the_ring_and_the_arrays()
    call plan%free()
    call context%free()
  end subroutine bad_input_is_named_and_changes_nothing

  subroutine expect(status, words)
    integer, intent(in) :: status
    character(*), intent(in) :: words

    call check_error(stat, errmsg, status, words)
  end subroutine expect

  subroutine one_rank_with_bad_lists_fails_all()
    call try([0], [2], [1, 5], "index 5")
    call try([0], [1], [0], "index 0")
    call try([0], [1], [-huge(0)], "index -2147483647")
    call try([ranks], [1], [1], "peer "//text(ranks))
    call try([-1], [1], [1], "peer -1")
    call try([0, 0], [1, 1], [1, 2], "peer 0 is listed twice")
    call try([0], [-2], [1], "is -2")
    call try([0], [3], [1, 2], "add up to 3 but there are 2 indices")
    call try([0], [1], [1, 2], "add up to 1 but there are 2 indices")
    call try([0], [1, 1], [1, 2], "1 ranks but 2 counts")
  contains
    subroutine try(peers, counts, indices, words)
      integer, intent(in) :: peers(:), counts(:), indices(:)
      character(*), intent(in) :: words
      type(haloex_lists) :: lists

      if (me == ranks - 1) call lists%add(peers, counts, indices)
      call plan%create(context, 4, lists, memory=memory, stat=stat, errmsg=errmsg)
      call check(index(errmsg, "rank "//text(ranks - 1)) > 0, "the message names the rank at fault: "//trim(errmsg))
      call expect(INVALID, words)
    end subroutine try
  end subroutine one_rank_with_bad_lists_fails_all

  subroutine one_rank_with_bad_options_fails_all()
    type(haloex_lists) :: nobody

    call plan%create(context, merge(-4, 4, me == 0), nobody, stat=stat, errmsg=errmsg)
    call expect(INVALID, "length is -4")
    call plan%create(context, 4, nobody, element=merge(8, HALOEX_F64, me == 0), stat=stat, errmsg=errmsg)
    call expect(INVALID, "element is 8")
    call plan%create(context, 4, nobody, memory=merge(0, memory, me == 0), stat=stat, errmsg=errmsg)
    call expect(INVALID, "memory is 0")
    call plan%create(context, 4, nobody, max_components=merge(0, 1, me == 0), stat=stat, errmsg=errmsg)
    call expect(INVALID, "max_components is 0")
    call plan%create(context, 4, nobody, max_components=merge(huge(0), 1, me == 0), stat=stat, errmsg=errmsg)
    call expect(HALOEX_ERROR_LIMIT, "max_components is 2147483647")
    call plan%create(context, 4, nobody, transports=merge("pigeon", "AUTO  ", me == 0), name="coop  ", stat=stat, errmsg=errmsg)
    call check(index(errmsg, '"coop"') > 0, "the message names the plan: "//trim(errmsg))
    call expect(INVALID, "pigeon")
  end subroutine one_rank_with_bad_options_fails_all

  subroutine ranks_that_disagree_fail()
    type(haloex_lists) :: uneven, even, one_sided
    integer :: i

    if (me < 2) call uneven%add(1 - me, [(i, i=1, 17 + 2*me)])
    call plan%create(context, 20, uneven, memory=memory, stat=stat, errmsg=errmsg)
    call check(index(errmsg, "17") > 0, "the message has both counts: "//trim(errmsg))
    call expect(HALOEX_ERROR_MISMATCH, "19")
    if (me == 1) call one_sided%add(0, [1])
    call plan%create(context, 20, one_sided, memory=memory, stat=stat, errmsg=errmsg)
    call expect(HALOEX_ERROR_MISMATCH, "rank 1")
    if (me < 2) call even%add(1 - me, [1])
    call plan%create(context, 20, even, element=merge(HALOEX_F32, HALOEX_F64, me == 1), memory=memory, stat=stat, errmsg=errmsg)
    call check(index(errmsg, "f32") > 0, "the message has both types: "//trim(errmsg))
    call expect(HALOEX_ERROR_MISMATCH, "f64")
    call plan%create(context, 20, even, memory=memory, transports=merge("shm", "ipc", on_device), stat=stat, errmsg=errmsg)
    call expect(HALOEX_ERROR_UNREACHABLE, "no transport reaches")
  end subroutine ranks_that_disagree_fail

  subroutine a_refused_round_leaves_the_plan_and_the_array()
    real(c_double), target :: values(9)
    real(c_double), pointer :: view(:)
    real(c_float) :: singles(4)
    type(haloex_array) :: u
    integer :: i

    values = -1
    values(:4) = unshifted()
    singles = 0
    u = new_array(HALOEX_F64, 9)
    call put(u, haloex_array_of(values))
    call c_f_pointer(u%data, view, [9])
    call plan%exchange(u, HALOEX_OP_ADD, stat=stat, errmsg=errmsg)
    call expect(INVALID, "plan is null")

    call create_shift(plan, context)
    call plan%end(u, HALOEX_OP_ADD, stat=stat, errmsg=errmsg)
    call expect(HALOEX_ERROR_INVALID_STATE, "without begin")
    call plan%exchange(u, 0, stat=stat, errmsg=errmsg)
    call expect(INVALID, "op is 0")
    call plan%exchange(c_null_ptr, HALOEX_OP_ADD, stat=stat, errmsg=errmsg)
    call expect(INVALID, "u is a null pointer")
    call plan%exchange(singles, HALOEX_OP_ADD, stat=stat, errmsg=errmsg)
    call expect(INVALID, "u holds f32")
    call plan%exchange(view(:3), HALOEX_OP_ADD, stat=stat, errmsg=errmsg)
    call expect(INVALID, "u holds 3 elements")
    call plan%exchange(u%data, HALOEX_OP_ADD, size=-1, stat=stat, errmsg=errmsg)
    call expect(INVALID, "u holds 0 elements")
    call plan%exchange(u, HALOEX_OP_ADD, components=-1, stat=stat, errmsg=errmsg)
    call expect(INVALID, "components is -1")
    call plan%exchange(u, HALOEX_OP_ADD, components=3, stride=3, stat=stat, errmsg=errmsg)
    call expect(INVALID, "components is 3")
    call plan%exchange(u, HALOEX_OP_ADD, components=2, stat=stat, errmsg=errmsg)
    call expect(INVALID, "pass the stride")
    call plan%exchange(view(:6), HALOEX_OP_ADD, components=2, stat=stat, errmsg=errmsg)
    call expect(INVALID, "pass the stride")
    call plan%exchange(u, HALOEX_OP_ADD, components=2, stride=3, stat=stat, errmsg=errmsg)
    call expect(INVALID, "stride is 3")
    call plan%exchange(u, HALOEX_OP_ADD, components=2, stride=6, stat=stat, errmsg=errmsg)
    call expect(INVALID, "needs 10")
    call plan%exchange([u, u], HALOEX_OP_ADD, stat=stat, errmsg=errmsg)
    call expect(INVALID, "same array")
    call plan%exchange([(u, i=1, 65)], HALOEX_OP_ADD, stat=stat, errmsg=errmsg)
    call expect(HALOEX_ERROR_LIMIT, "65 separate arrays")
    if (on_device) call each_plan_refuses_the_other_memory(view)

    call plan%begin(u, stream=stream)
    call plan%begin(u, stream=stream, stat=stat, errmsg=errmsg)
    call expect(HALOEX_ERROR_INVALID_STATE, "in flight")
    call plan%end(u, HALOEX_OP_ADD, components=2, stride=4, stream=stream, stat=stat, errmsg=errmsg)
    call expect(INVALID, "components is 2")
    call check(holds(u, haloex_array_of(values)), "refused rounds leave the array alone")
    call plan%end(u, HALOEX_OP_COPY, stream=stream)
    values(:4) = shifted()
    call check(holds(u, haloex_array_of(values)), "the plan works after refused rounds")
    call free_array(u)
  end subroutine a_refused_round_leaves_the_plan_and_the_array

  subroutine each_plan_refuses_the_other_memory(on_gpu)
    real(c_double), intent(inout), target :: on_gpu(:)
    real(c_double), target :: on_host(4)
    real(c_double), pointer :: table(:, :)
    type(haloex_lists) :: lists
    type(haloex_plan) :: host_plan

    on_host = 0
    call plan%exchange(c_loc(on_host), HALOEX_OP_ADD, stat=stat, errmsg=errmsg)
    call expect(INVALID, "is not device memory")
    call c_f_pointer(c_loc(on_gpu), table, [4, 2])
    call plan%exchange(table(:2, :), HALOEX_OP_ADD, stat=stat, errmsg=errmsg)
    call expect(INVALID, "section with gaps")
    call lists%add(me, [1])
    call host_plan%create(context, 1, lists)
    call host_plan%exchange(on_gpu, HALOEX_OP_ADD, stat=stat, errmsg=errmsg)
    call expect(INVALID, "is not host memory")
    call host_plan%free()
  end subroutine each_plan_refuses_the_other_memory

  subroutine a_refused_exchange_leaves_the_ring_and_the_arrays()
    real(c_double), target :: values(4)
    type(haloex_ring) :: ring
    type(haloex_array) :: a(4), short
    type(haloex_halo) :: good
    integer :: i, prev, next

    prev = modulo(me - 1, ranks)
    next = modulo(me + 1, ranks)
    do i = 1, 4
      values = i
      a(i) = new_array(HALOEX_F64, 4)
      call put(a(i), haloex_array_of(values))
    end do
    good = haloex_halo(a(1), a(2), a(3), a(4))
    short = haloex_array(a(3)%data, 2)

    call ring%create(tag=-5, stat=stat, errmsg=errmsg)
    call expect(INVALID, "tag is -5")
    call ring%create(transports="pigeon", stat=stat, errmsg=errmsg)
    call expect(INVALID, "pigeon")
    call ring%exchange([good], 4, prev, next, stat=stat, errmsg=errmsg)
    call expect(INVALID, "ring is null")
    call ring%create(memory=memory, tag=9)
    call ring%exchange([good], 5, prev, next, stream, stat, errmsg)
    call expect(INVALID, "holds 4 elements but the call needs 5")
    call ring%exchange([good], -1, prev, next, stream, stat, errmsg)
    call expect(INVALID, "count is -1")
    call ring%exchange([good], 4, ranks, ranks, stream, stat, errmsg)
    call expect(INVALID, "prev is "//text(ranks))
    call ring%exchange([(good, i=1, 9)], 4, prev, next, stream, stat, errmsg)
    call expect(HALOEX_ERROR_LIMIT, "fields is 9")
    call ring%exchange([haloex_halo(a(1), haloex_array(), a(3), a(4))], 4, prev, next, stream, stat, errmsg)
    call expect(INVALID, "recv_end of field 1 is a null pointer")
    call ring%wrap([good, haloex_halo(a(1), a(2), short, a(4))], 4, stream, stat, errmsg)
    call expect(INVALID, "send_start of field 2 holds 2 elements")
    call haloex_copy(a(1), short, 3, memory, stream, stat, errmsg)
    call expect(INVALID, "holds 2 elements")
    do i = 1, 4
      values = i
      call check(holds(a(i), haloex_array_of(values)), "refused exchanges leave array "//text(i)//" alone")
    end do
    call check_ring(ring, 1, 4, "after refusals", prev, next)
    call ring%free()
    call free_array(a)
  end subroutine a_refused_exchange_leaves_the_ring_and_the_arrays
end module test_bad_input
