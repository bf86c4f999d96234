!> A spectral-element Poisson solver. It solves with haloex and with plain MPI, checks both answers, and times the two.
!> The default size gives a rank few points, as a run that is spread over as many ranks as pay has, or a coarse level
!> of multigrid. That is where communication matters; with many points a rank, the two take nearly the same time.
program poisson
  use, intrinsic :: iso_fortran_env, only: error_unit, real64
  use haloex, only: HALOEX_OP_ADD
  use mpi_f08, only: MPI_Allreduce, MPI_Barrier, MPI_COMM_WORLD, MPI_Comm_rank, MPI_Comm_size, MPI_Dims_create, &
    MPI_DOUBLE_PRECISION, MPI_Finalize, MPI_IN_PLACE, MPI_Init, MPI_MAX, MPI_SUM, MPI_Wtime
  use poisson_basis, only: pi
  use poisson_mesh, only: make_mesh
  use poisson_plain_mpi, only: plain_sum_t
  use poisson_solver, only: solver_t
  implicit none
  character(*), parameter :: usage = "usage: poisson [--order <1 to 15; default 3>] [--elements <along a side; default 4>]"
  character(*), parameter :: methods(2) = [character(9) :: "haloex", "plain MPI"]
  integer, parameter :: by_haloex = 1, by_plain_mpi = 2, whole_step = 1, gather_scatter = 2, all_reduce = 3
  type(solver_t) :: solver
  type(plain_sum_t) :: plain
  integer :: rank, ranks, order, elements, iterations

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  call read_arguments()
  call solver%create(make_mesh(MPI_COMM_WORLD, order, elements))
  call plain%create(solver%mesh)
  if (rank == 0) print "(*(g0))", "Poisson on ", elements, "^3 curved hexahedra of order ", order, "; ranks: ", ranks, &
    "; points on rank 0: ", size(solver%u)

  call solver%solve(iterations, plain)
  call check_answer(by_plain_mpi)
  call solver%solve(iterations)
  call check_answer(by_haloex)
  call compare_sums()
  if (rank == 0) print "(/, a, t26, 2a12, a22)", "median, microseconds", "haloex", "plain MPI", "plain MPI / haloex"
  call time_in_turn(whole_step, "whole step")
  call time_in_turn(gather_scatter, "  its exchange")
  call time_in_turn(all_reduce, "  each of 2 all-reduces")
  call solver%release()
  call MPI_Finalize()

contains

  !> Every rank calls it.
  subroutine finish(status, message)
    integer, intent(in) :: status
    character(*), intent(in) :: message

    if (rank == 0 .and. status == 0) print "(a)", message
    if (rank == 0 .and. status /= 0) write (error_unit, "(2a)") "poisson: ", message
    call MPI_Finalize()
    if (status /= 0) stop 1
    stop
  end subroutine finish

  subroutine read_arguments()
    character(64) :: name, text
    integer :: position, equals, grid(3)

    grid = 0
    call MPI_Dims_create(ranks, 3, grid)
    order = 3
    elements = max(4, maxval(grid))
    position = 1
    do while (position <= command_argument_count())
      call get_command_argument(position, name)
      call get_command_argument(position + 1, text)
      equals = index(name, "=")
      position = position + merge(1, 2, equals > 0)
      if (equals > 0) text = name(equals + 1:)
      if (equals > 0) name = name(:equals - 1)
      select case (name)
      case ("--order")
        order = number(name, text)
      case ("--elements")
        elements = number(name, text)
      case ("-h", "--help")
        call finish(0, usage)
      case default
        call finish(1, "unknown argument '"//trim(name)//"'; "//usage)
      end select
    end do

    write (text, "(i0)") maxval(grid)
    if (order < 1 .or. order > 15) call finish(1, "--order must be from 1 to 15")
    if (elements < maxval(grid)) call finish(1, "--elements must be at least "//trim(text)//" for this many ranks")
    if ((real(elements, real64)*(order + 1))**3/ranks > 5e7_real64) then
      call finish(1, "a rank would have more than 50 million points; lower --elements or use more ranks")
    end if
  end subroutine read_arguments

  integer function number(name, text)
    character(*), intent(in) :: name, text
    integer :: status

    read (text, "(i64)", iostat=status) number
    if (status /= 0 .or. text == "") call finish(1, trim(name)//" needs a whole number, not '"//trim(text)//"'")
  end function number

  subroutine check_answer(method)
    integer, intent(in) :: method
    real(real64) :: error, allowed
    integer :: k

    ! A bound of the form that polynomial interpolation of a wave has, and a floor for the solver's tolerance.
    allowed = 10*product([(pi/elements/k, k=1, order + 1)]) + 1e-9_real64
    error = solver%error()
    if (rank == 0) print "(a, i6, 2(a, es8.2))", methods(method), iterations, " iterations; largest error ", error, &
      ", limit ", allowed
    if (.not. error <= allowed) call finish(1, "the answer is wrong")
  end subroutine check_answer

  subroutine compare_sums()
    real(real64), allocatable :: v(:, :)
    real(real64) :: difference

    v = spread(solver%exact + 2, 2, 2)
    call solver%gather%exchange(v(:, by_haloex), HALOEX_OP_ADD)
    call plain%exchange(v(:, by_plain_mpi))
    difference = maxval(abs(v(:, by_haloex)/v(:, by_plain_mpi) - 1))
    call MPI_Allreduce(MPI_IN_PLACE, difference, 1, MPI_DOUBLE_PRECISION, MPI_MAX, MPI_COMM_WORLD)
    if (.not. difference < 1e-14_real64) call finish(1, "haloex and plain MPI give different sums")
  end subroutine compare_sums

  !> Prints the medians of samples that the two methods take in turn, for about half a second in all.
  subroutine time_in_turn(part, title)
    integer, intent(in) :: part
    character(*), intent(in) :: title
    real(real64), allocatable :: seconds(:, :)
    real(real64) :: medians(2)
    integer :: repeats, sample, turn, method

    repeats = max(1, min(iterations, 20))
    allocate (seconds(nint(min(301.0_real64, 5 + 0.25_real64/(repeats*seconds_of(part, by_plain_mpi, repeats)))), 2))
    do sample = 1, size(seconds, 1)
      do turn = 0, 1
        ! Who goes first follows no period, so that nothing periodic on the machine favours one.
        method = by_haloex + mod(poppar(sample) + turn, 2)
        seconds(sample, method) = seconds_of(part, method, repeats)
      end do
    end do
    medians = [median(seconds(:, by_haloex)), median(seconds(:, by_plain_mpi))]
    if (rank == 0) print "(a, t26, 2f12.2, f22.2)", title, 1e6_real64*medians, medians(by_plain_mpi)/medians(by_haloex)
  end subroutine time_in_turn

  !> The slowest rank's mean time for a part of the solver. The steps are the first ones of a solve.
  real(real64) function seconds_of(part, method, repeats) result(seconds)
    integer, intent(in) :: part, method, repeats
    real(real64) :: total, before
    integer :: repeat

    call solver%start()
    call MPI_Barrier(MPI_COMM_WORLD)
    seconds = 0
    do repeat = 1, repeats
      ! As in a step, what is sent has just been written.
      if (part == gather_scatter) solver%w = solver%exact
      total = 1
      before = MPI_Wtime()
      select case (part)
      case (whole_step)
        if (method == by_haloex) call solver%step()
        if (method == by_plain_mpi) call solver%step(plain)
      case (gather_scatter)
        if (method == by_haloex) call solver%gather%exchange(solver%w, HALOEX_OP_ADD)
        if (method == by_plain_mpi) call plain%exchange(solver%w)
      case default
        if (method == by_haloex) call solver%context%allreduce(total, HALOEX_OP_ADD)
        if (method == by_plain_mpi) call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD)
      end select
      seconds = seconds + (MPI_Wtime() - before)/repeats
    end do
    call MPI_Allreduce(MPI_IN_PLACE, seconds, 1, MPI_DOUBLE_PRECISION, MPI_MAX, MPI_COMM_WORLD)
  end function seconds_of

  pure real(real64) function median(values)
    real(real64), intent(in) :: values(:)
    integer :: k

    median = minval(values, mask=[(2*count(values <= values(k)) >= size(values), k=1, size(values))])
  end function median
end program poisson
