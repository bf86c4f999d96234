!> Usage: mpirun -n <ranks> bench_sections
!>
!> Times the round that fills one halo layer of 514 x 514 values, in a contiguous array and in sections with gaps. Each is
!> checked first. They take turns, and each figure is the median of the slowest rank's times.
program bench_sections
  use, intrinsic :: iso_fortran_env, only: real64
  use haloex, only: haloex_array_of, haloex_context, haloex_grid_create_plan, haloex_plan, HALOEX_OP_COPY
  use mpi_f08, only: MPI_Allreduce, MPI_Barrier, MPI_Comm_rank, MPI_Comm_size, MPI_COMM_WORLD, MPI_Dims_create, &
    MPI_DOUBLE_PRECISION, MPI_Finalize, MPI_IN_PLACE, MPI_Init, MPI_MAX, MPI_Wtime
  implicit none
  integer, parameter :: n = 514, samples = 21, rounds = 50
  character(*), parameter :: names(*) = [character(22) :: "u", "padded(:514, :514)", "padded(514:1:-1, :514)", "q(2, :, :)", &
                                         "cells%rho"]
  type :: cell
    real(real64) :: rho, energy
  end type cell
  real(real64), allocatable, target :: u(:, :), padded(:, :), q(:, :, :)
  type(cell), allocatable, target :: cells(:, :)
  type(haloex_context) :: context
  type(haloex_plan) :: plan
  real(real64) :: times(samples, size(names)), medians(size(names))
  integer :: rank, ranks, dims(2), sample, way, i

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  dims = 0
  call MPI_Dims_create(ranks, 2, dims)
  call context%create(MPI_COMM_WORLD%MPI_VAL)
  call haloex_grid_create_plan(plan, context, dims, [n, n], [1, 1], [.true., .true.])

  allocate (padded(n + 8, n + 8), q(3, n, n), source=0.0_real64)
  allocate (u(n, n), cells(n, n))
  call random_number(u)
  u = u + rank
  q(2, :, :) = u
  cells%rho = u
  padded(n:1:-1, :n) = u
  call run(1)
  call run(3)
  if (any(abs(padded(n:1:-1, :n) - u) > 0)) error stop "a section that runs backwards got wrong values"
  padded(:n, :n) = q(2, :, :)
  call run(2)
  call run(4)
  call run(5)
  if (any(abs(padded(:n, :n) - u) + abs(q(2, :, :) - u) + abs(cells%rho - u) > 0)) error stop "a section got wrong values"

  do sample = 1, samples
    do way = 1, size(names)
      call run(way)
      call MPI_Barrier(MPI_COMM_WORLD)
      times(sample, way) = MPI_Wtime()
      do i = 1, rounds
        call run(way)
      end do
      times(sample, way) = 1e6_real64*(MPI_Wtime() - times(sample, way))/rounds
    end do
  end do
  call MPI_Allreduce(MPI_IN_PLACE, times, size(times), MPI_DOUBLE_PRECISION, MPI_MAX, MPI_COMM_WORLD)
  medians = [(median(times(:, way)), way=1, size(names))]
  if (rank == 0) then
    print "(i0, a)", ranks, " ranks, one halo layer of 514 x 514"
    print "(a22, 2a14)", "array", "microseconds", "/ contiguous"
    print "(a22, 2f14.2)", (trim(names(way)), medians(way), medians(way)/medians(1), way=1, size(names))
  end if
  call plan%free()
  call context%free()
  call MPI_Finalize()

contains

  subroutine run(which)
    integer, intent(in) :: which

    select case (which)
    case (1)
      call plan%exchange(u, HALOEX_OP_COPY)
    case (2)
      call plan%exchange(padded(:n, :n), HALOEX_OP_COPY)
    case (3)
      call plan%exchange(padded(n:1:-1, :n), HALOEX_OP_COPY)
    case (4)
      call plan%exchange(q(2, :, :), HALOEX_OP_COPY)
    case default
      call plan%exchange(haloex_array_of(cells%rho), HALOEX_OP_COPY)
    end select
  end subroutine run

  pure real(real64) function median(values)
    real(real64), intent(in) :: values(:)
    integer :: k

    median = minval(values, mask=[(2*count(values <= values(k)) > size(values), k=1, size(values))])
  end function median
end program bench_sections
