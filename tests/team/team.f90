!> Rounds that an OpenMP team shares. The arguments name the suites to run.
program test_team
  use, intrinsic :: iso_fortran_env, only: int64, real64
  use haloex, only: HALOEX_ERROR_INVALID_ARGUMENT, HALOEX_ERROR_INVALID_STATE, HALOEX_ERROR_LIMIT, HALOEX_ERROR_MISMATCH, &
    HALOEX_ERROR_TIMEOUT, HALOEX_OP_ADD, haloex_context, haloex_gather, haloex_lists, haloex_plan, haloex_team
  use mpi, only: MPI_COMM_WORLD
  use omp_lib, only: omp_get_num_threads, omp_get_thread_num
  use test_job, only: check, check_error, end_job, has_argument, me, noise, ranks, start_job, text
  implicit none
  !> Stands for a thread that does not enter.
  integer, parameter :: AWAY = -99

  call start_job()
  if (has_argument("bits")) call a_team_gives_the_bits_of_one_thread()
  if (has_argument("bits")) call a_team_shares_the_round_of_a_plan()
  if (has_argument("misuse")) call a_misused_team_fails_on_all_threads()
  if (has_argument("hangs")) then
    call check_entry([0, 1, AWAY], [3, 3, 3], HALOEX_ERROR_TIMEOUT, "to enter a team of 3")
    call check_entry([AWAY, 1, 2], [3, 3, 3], HALOEX_ERROR_TIMEOUT, "thread 0 to enter a team of 3")
    call a_thread_0_that_never_leaves_times_out()
  end if
  call end_job()

contains

  !> The threads write the array just before they enter, and read it just after, with no barrier of their own.
  subroutine a_team_gives_the_bits_of_one_thread()
    integer, parameter :: n = 60000
    type(haloex_context) :: context
    type(haloex_gather) :: gather
    type(haloex_team) :: team
    real(real64), allocatable :: before(:, :), alone(:, :), u(:, :)
    integer :: ids(n), threads, width, wrong, i, c
    logical :: transposed

    ! Half of the points have ids that other ranks have too, so that all three passes are long. A tenth are flagged.
    do i = 1, n
      ids(i) = 1 + modulo(i*7919 + noise(me, i, 1), n/5) + modulo(i, 2)*(me + 1)*n
      if (modulo(i, 10) == 3) ids(i) = -ids(i)
    end do
    call context%create(MPI_COMM_WORLD)
    call gather%create(context, ids, max_components=3)
    call team%create()
    do threads = 1, 5
      width = 1 + modulo(threads, 3)
      transposed = threads == 3
      before = reshape([((sin(real(i + 7*c + 31*me, real64)), i=1, n), c=1, width)], [n, width])
      alone = before
      call gather%exchange(alone, HALOEX_OP_ADD, transposed, components=width)
      u = 0*before
      wrong = 0
      !$omp parallel num_threads(threads) private(c) reduction(+:wrong)
      do c = 1, 4
        !$omp do
        do i = 1, n
          u(i, :) = before(i, :)
        end do
        !$omp end do nowait
        call team%enter(omp_get_thread_num(), omp_get_num_threads())
        if (omp_get_thread_num() == 0) then
          if (c <= 2) then
            call gather%exchange(u, HALOEX_OP_ADD, transposed, components=width)
          else
            call gather%begin(u, HALOEX_OP_ADD, transposed, components=width)
            call gather%end(u, components=width)
          end if
          call team%leave()
        end if
        !$omp do
        do i = 1, n
          if (any(transfer(u(i, :), [0_int64]) /= transfer(alone(i, :), [0_int64]))) wrong = wrong + 1
        end do
        !$omp end do
      end do
      !$omp end parallel
      call check(wrong == 0, text(threads)//" threads give the bits of one")
    end do
    call team%free()
    call gather%free()
    call context%free()
  end subroutine a_team_gives_the_bits_of_one_thread

  !> Messages go round a ring both ways. Those to the right land in each entry once, and those to the left many times over.
  subroutine a_team_shares_the_round_of_a_plan()
    integer, parameter :: n = 50001
    type(haloex_context) :: context
    type(haloex_lists) :: send, recv
    type(haloex_plan) :: plan
    type(haloex_team) :: team
    real(real64), allocatable :: alone(:, :), u(:, :)
    integer :: i, c, left

    call context%create(MPI_COMM_WORLD)
    call team%create()
    do left = 0, 1
      send = haloex_lists()
      recv = haloex_lists()
      call send%add(modulo(me + 1 - 2*left, ranks), [(1 + modulo(i*7919, n), i=1, 20000), (i, i=1, n)])
      call recv%add(modulo(me - 1 + 2*left, ranks), [(1 + modulo(i*(2 + left), merge(999, 2*n - 1, left == 1)), i=1, n + 20000)])
      call plan%create(context, 2*n, send, recv, max_components=2)
      u = reshape([((sin(real(i + 7*c + 31*me, real64)), i=1, 2*n), c=1, 2)], [2*n, 2])
      alone = u
      call plan%exchange(alone, HALOEX_OP_ADD, components=2)
      !$omp parallel num_threads(3)
      call team%enter(omp_get_thread_num(), omp_get_num_threads())
      if (omp_get_thread_num() == 0) then
        call plan%exchange(u, HALOEX_OP_ADD, components=2)
        call team%leave()
      end if
      !$omp end parallel
      call check(all(transfer(u, [0_int64]) == transfer(alone, [0_int64])), "a team gives a plan the bits of one thread")
    end do
    call team%free()
    call plan%free()
    call context%free()
  end subroutine a_team_shares_the_round_of_a_plan

  subroutine a_misused_team_fails_on_all_threads()
    type(haloex_team) :: team, copy
    character(300) :: errmsg
    integer :: stat

    call check_entry([0, 1, 3], [3, 3, 3], HALOEX_ERROR_INVALID_ARGUMENT, "thread is 3 but size is 3")
    call check_entry([0, 1, -1], [3, 3, 3], HALOEX_ERROR_INVALID_ARGUMENT, "thread is -1")
    call check_entry([0, 1, 1], [3, 3, 3], HALOEX_ERROR_INVALID_STATE, "thread 1 has entered the team already")
    call check_entry([0, 1, 2], [3, 3, 4], HALOEX_ERROR_MISMATCH, "size is 3 on thread 0 but 4 on thread 2")
    call check_entry([0, 1, 2], [3, 3, 5000], HALOEX_ERROR_LIMIT, "size is 5000")

    call team%enter(0, 1, stat, errmsg)
    call check_error(stat, errmsg, HALOEX_ERROR_INVALID_ARGUMENT, "team is null")
    call team%create()
    call team%leave(stat, errmsg)
    call check_error(stat, errmsg, HALOEX_ERROR_INVALID_STATE, "leave was called without enter")
    call team%enter(0, 1)
    call team%enter(0, 1, stat, errmsg)
    call check_error(stat, errmsg, HALOEX_ERROR_INVALID_STATE, "call leave first")
    copy = team
    call team%free()
    call copy%enter(0, 1, stat, errmsg)
    call check_error(stat, errmsg, HALOEX_ERROR_INVALID_ARGUMENT, "not a live handle")

    ! Freeing the team has taken this thread out of it.
    call team%create()
    call team%enter(0, 1)
    call team%leave()
    call team%free()
  end subroutine a_misused_team_fails_on_all_threads

  !> Three threads enter a new team with these numbers and sizes, and all must fail alike.
  subroutine check_entry(numbers, sizes, status, words)
    integer, intent(in) :: numbers(3), sizes(3), status
    character(*), intent(in) :: words
    type(haloex_team) :: team
    character(300) :: errmsgs(3)
    integer :: stats(3), i

    call team%create()
    !$omp parallel do num_threads(3) schedule(static, 1)
    do i = 1, 3
      if (numbers(i) /= AWAY) call team%enter(numbers(i), sizes(i), stats(i), errmsgs(i))
    end do
    do i = 1, 3
      if (numbers(i) /= AWAY) call check_error(stats(i), errmsgs(i), status, words)
    end do
    call team%free()
  end subroutine check_entry

  subroutine a_thread_0_that_never_leaves_times_out()
    type(haloex_team) :: team
    character(300) :: errmsgs(0:2)
    integer :: stats(0:2), i

    call team%create()
    !$omp parallel do num_threads(3) schedule(static, 1)
    do i = 0, 2
      call team%enter(i, 3, stats(i), errmsgs(i))
    end do
    call team%leave(stats(0), errmsgs(0))
    do i = 0, 2
      call check_error(stats(i), errmsgs(i), HALOEX_ERROR_TIMEOUT, "thread 0 to leave a team of 3")
    end do
    call team%free()
  end subroutine a_thread_0_that_never_leaves_times_out
end program test_team
