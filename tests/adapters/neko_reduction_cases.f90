!> Neko's reductions: the C calls for values on the GPU, and MPI_Allreduce for values on the host.
module neko_reduction_cases
  use, intrinsic :: iso_c_binding, only: c_double, c_int, c_loc, c_ptr
  use, intrinsic :: iso_fortran_env, only: real32, real64
  use mpi_f08, only: MPI_Allreduce, MPI_COMM_WORLD, MPI_DOUBLE_PRECISION, MPI_IN_PLACE, MPI_INTEGER, MPI_MAX, &
    MPI_MIN, MPI_Op, MPI_PROD, MPI_REAL, MPI_SUCCESS, MPI_SUM
  use comm, only: NEKO_COMM, pe_rank, pe_size
  use device, only: glb_cmd_queue
  use gs_ops, only: GS_OP_ADD, GS_OP_MAX, GS_OP_MIN, GS_OP_MUL
  use neko_elements, only: fold, value_of
  use num_types, only: rp
  use solver_job, only: expect, expect_values, ranks
  use solver_memory, only: delay, field_t, new_stream, on_device, synchronize
  implicit none
  private
  public :: run_reduction_cases, device_mpi_allreduce

  integer, parameter :: element_bytes = storage_size(1.0_rp)/8

  interface
    subroutine device_mpi_allreduce(device, host, count, bytes, op) bind(C)
      import :: c_int, c_ptr
      implicit none
      type(c_ptr), value :: device, host
      integer(c_int), value :: count, bytes, op
    end subroutine device_mpi_allreduce

    subroutine device_mpi_allreduce_inplace(device, count, bytes, op) bind(C)
      import :: c_int, c_ptr
      implicit none
      type(c_ptr), value :: device
      integer(c_int), value :: count, bytes, op
    end subroutine device_mpi_allreduce_inplace

    subroutine device_mpi_allreduce_on(stream, device, host, count, bytes, op) bind(C)
      import :: c_int, c_ptr
      implicit none
      type(c_ptr), value :: stream, device, host
      integer(c_int), value :: count, bytes, op
    end subroutine device_mpi_allreduce_on

    subroutine device_mpi_allreduce_inplace_on(stream, device, count, bytes, op) bind(C)
      import :: c_int, c_ptr
      implicit none
      type(c_ptr), value :: stream, device
      integer(c_int), value :: count, bytes, op
    end subroutine device_mpi_allreduce_inplace_on

    real(c_double) function device_mpi_sum_on(stream, device, parts, bytes) bind(C)
      import :: c_double, c_int, c_ptr
      implicit none
      type(c_ptr), value :: stream, device
      integer(c_int), value :: parts, bytes
    end function device_mpi_sum_on

    !> Counts the calls of the library's host all-reduce (standins/count_allreduces.c).
    integer(c_int) function haloex_allreduces() bind(C)
      import :: c_int
      implicit none
    end function haloex_allreduces
  end interface

contains

  !> Neko's builds for a GPU reduce values on the host too.
  subroutine run_reduction_cases()
    call run_host_reduction_cases()
    if (on_device) call run_device_reduction_cases()
  end subroutine run_reduction_cases

  subroutine run_device_reduction_cases()
    integer, parameter :: ops(0:2) = [GS_OP_ADD, GS_OP_MAX, GS_OP_MIN]
    integer :: op

    do op = 0, 2
      call callers_that_have_waited_get_the_result(1, op, ops(op))
      call callers_that_have_waited_get_the_result(30, op, ops(op))
    end do
    call a_reduction_follows_late_work_on_its_stream(glb_cmd_queue)
    call a_reduction_follows_late_work_on_its_stream(new_stream())
    call the_sums_of_all_blocks_are_added()
  end subroutine run_device_reduction_cases

  !> Each rank has its own number of blocks. A third rank takes Neko's own route, as one with no elements does.
  subroutine the_sums_of_all_blocks_are_added()
    type(field_t) :: sums
    real(rp), target :: total
    integer :: i, rank

    call sums%create(blocks(pe_rank) + 1, mapped=.false.)
    call sums%set([(real(mod(i, 7), rp), i=1, blocks(pe_rank)), 77.0_rp])
    if (pe_rank > 1 .and. pe_rank == pe_size - 1) then
      call device_mpi_allreduce_on(glb_cmd_queue, sums%address, c_loc(total), 1, element_bytes, 0)
    else
      total = real(device_mpi_sum_on(glb_cmd_queue, sums%address, blocks(pe_rank), element_bytes), rp)
    end if
    call expect_values([total], [real(sum([((mod(i, 7), i=1, blocks(rank)), rank=0, pe_size - 1)]), rp)], "sums of blocks")
    call sums%free()
  end subroutine the_sums_of_all_blocks_are_added

  pure integer function blocks(rank)
    integer, intent(in) :: rank

    blocks = merge(1, 5 + 1500*rank, rank > 1 .and. rank == pe_size - 1)
  end function blocks

  !> Neko's buffer is longer than the count, and the rest must stay.
  subroutine callers_that_have_waited_get_the_result(count, op, gs_op)
    integer, intent(in) :: count, op, gs_op
    real(rp), parameter :: rest = 77
    type(field_t) :: u
    real(rp), target :: host(count + 1)

    call u%create(count + 1, mapped=.false.)
    call u%set([own_values(count), rest])
    host = rest
    call device_mpi_allreduce(u%address, c_loc(host), count, element_bytes, op)
    call expect_values(host, [reduced_values(count, gs_op), rest], "to the host")
    call expect_values(u%get(), [own_values(count), rest], "the input of a reduction to the host")

    call device_mpi_allreduce_inplace(u%address, count, element_bytes, op)
    call synchronize(glb_cmd_queue)
    call expect_values(u%get(), [reduced_values(count, gs_op), rest], "in place")
    call u%free()
  end subroutine callers_that_have_waited_get_the_result

  subroutine a_reduction_follows_late_work_on_its_stream(stream)
    type(c_ptr), intent(in) :: stream
    integer, parameter :: count = 5, add = 0
    type(field_t) :: input, u, v
    real(rp), target :: host(count)

    call input%create(count, mapped=.false.)
    call u%create(count, mapped=.false.)
    call v%create(count, mapped=.false.)
    call input%set(own_values(count))

    call delay(stream)
    call u%copy_from(input, count, stream)
    call device_mpi_allreduce_on(stream, u%address, c_loc(host), count, element_bytes, add)
    call expect_values(host, reduced_values(count, GS_OP_ADD), "to the host, behind late work")

    call delay(stream)
    call v%copy_from(input, count, stream)
    call device_mpi_allreduce_inplace_on(stream, v%address, count, element_bytes, add)
    call u%copy_from(v, count, stream)
    call synchronize(stream)
    call expect_values(u%get(), reduced_values(count, GS_OP_ADD), "in place, between other work")
    call input%free()
    call u%free()
    call v%free()
  end subroutine a_reduction_follows_late_work_on_its_stream

  subroutine run_host_reduction_cases()
    integer, parameter :: gs_ops(4) = [GS_OP_ADD, GS_OP_MUL, GS_OP_MIN, GS_OP_MAX]
    type(MPI_Op) :: ops(4)
    integer :: i

    ops = [MPI_SUM, MPI_PROD, MPI_MIN, MPI_MAX]
    do i = 1, size(ops)
      call both_kinds_of_real_are_reduced(1, ops(i), gs_ops(i), by_haloex=.true.)
      call both_kinds_of_real_are_reduced(256, ops(i), gs_ops(i), by_haloex=.true.)
      call both_kinds_of_real_are_reduced(257, ops(i), gs_ops(i), by_haloex=.false.)
    end do
    call one_rank_may_pass_sections_with_gaps()
    call other_types_and_communicators_go_to_mpi()
  end subroutine run_host_reduction_cases

  subroutine both_kinds_of_real_are_reduced(count, op, gs_op, by_haloex)
    integer, intent(in) :: count, gs_op
    type(MPI_Op), intent(in) :: op
    logical, intent(in) :: by_haloex
    real(real64) :: doubles(count)
    real(real32) :: singles(count), results(count + 1)
    integer :: before, status

    before = haloex_allreduces()
    doubles = real(own_values(count), real64)
    status = -1
    call MPI_Allreduce(MPI_IN_PLACE, doubles, count, MPI_DOUBLE_PRECISION, op, NEKO_COMM, status)
    call expect(status == MPI_SUCCESS, "ierror is set")
    call expect_values(real(doubles, rp), reduced_values(count, gs_op), "doubles in place")

    singles = real(own_values(count), real32)
    results = 77
    call MPI_Allreduce(singles, results, count, MPI_REAL, op, NEKO_COMM)
    call expect_values(real(results, rp), [reduced_values(count, gs_op), 77.0_rp], "singles into another array")
    call expect_values(real(singles, rp), own_values(count), "the send buffer")
    call expect(haloex_allreduces() - before == merge(2, 0, by_haloex), "only short reductions go to haloex")
  end subroutine both_kinds_of_real_are_reduced

  subroutine one_rank_may_pass_sections_with_gaps()
    real(real64) :: rows(2, 4), flat(4)

    rows(1, :) = real(own_values(4), real64)
    rows(2, :) = 0
    flat = rows(1, :)
    if (pe_rank == 0) then
      call MPI_Allreduce(rows(1, :), rows(2, :), 4, MPI_DOUBLE_PRECISION, MPI_SUM, NEKO_COMM)
      call MPI_Allreduce(MPI_IN_PLACE, rows(1, :), 4, MPI_DOUBLE_PRECISION, MPI_MAX, NEKO_COMM)
      call expect_values(real(rows(2, :), rp), reduced_values(4, GS_OP_ADD), "from one section to another")
      flat = rows(1, :)
    else
      call MPI_Allreduce(flat, rows, 4, MPI_DOUBLE_PRECISION, MPI_SUM, NEKO_COMM)
      call MPI_Allreduce(MPI_IN_PLACE, flat, 4, MPI_DOUBLE_PRECISION, MPI_MAX, NEKO_COMM)
    end if
    call expect_values(real(flat, rp), reduced_values(4, GS_OP_MAX), "a section in place")
  end subroutine one_rank_may_pass_sections_with_gaps

  subroutine other_types_and_communicators_go_to_mpi()
    real(real64) :: one
    integer :: before, total

    before = haloex_allreduces()
    call MPI_Allreduce(1, total, 1, MPI_INTEGER, MPI_SUM, NEKO_COMM)
    call expect(total == pe_size, "an integer")
    if (pe_size == ranks) then
      one = 1
      call MPI_Allreduce(MPI_IN_PLACE, one, 1, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD)
      call expect(nint(one) == ranks, "another communicator")
    end if
    call expect(haloex_allreduces() == before, "these are left to MPI")
  end subroutine other_types_and_communicators_go_to_mpi

  function own_values(count) result(values)
    integer, intent(in) :: count
    real(rp) :: values(count)
    integer :: i

    values = [(value_of(i, pe_rank, pe_rank), i=1, count)]
  end function own_values

  function reduced_values(count, op) result(values)
    integer, intent(in) :: count, op
    real(rp) :: values(count)
    integer :: i, rank

    values = [(value_of(i, 0, 0), i=1, count)]
    do rank = 1, pe_size - 1
      values = [(fold(op, values(i), value_of(i, rank, rank)), i=1, count)]
    end do
  end function reduced_values
end module neko_reduction_cases
