!> gslib's twelve Fortran entry points and Nek5000's reductions, against a serial computation. As in Nek5000, they are
!> called with no interface. Values of every type are passed as words of 32 bits.
program test_gslib
  use, intrinsic :: iso_fortran_env, only: error_unit, int32, int64, real64
  use mpi, only: MPI_COMM_WORLD, mpi_abort, mpi_comm_free, mpi_comm_rank, mpi_comm_size, mpi_comm_split, mpi_finalize, mpi_init
  implicit none

  integer, parameter :: ADD = 1, MUL = 2, LEAST = 3, MOST = 4
  integer, parameter :: ONE = 1, VEC = 2, MANY = 3, FIELDS = 4
  integer :: me, ranks, comm, half, world_rank, ierror
  ! allow(common-block)
  common /nekmpi/ me, ranks, comm
  ! allow(external-procedure)
  external :: fgslib_gs_setup, fgslib_gs_setup_pick, fgslib_gs_op, fgslib_gs_op_vec, fgslib_gs_op_many, fgslib_gs_op_fields, &
    fgslib_igs_op, fgslib_igs_op_vec, fgslib_igs_op_many, fgslib_gs_op_wait, fgslib_gs_free, fgslib_gs_unique, gop, igop, i8gop

  call mpi_init(ierror)
  call mpi_comm_rank(MPI_COMM_WORLD, world_rank, ierror)
  call use_communicator(MPI_COMM_WORLD)
  call check_rounds(0)
  call check_unique()
  call check_reductions()

  ! MPI gives the second communicator the handle of the first, but other ranks.
  call mpi_comm_split(MPI_COMM_WORLD, mod(world_rank, 2), 0, half, ierror)
  call use_communicator(half)
  call check_reductions()
  call mpi_comm_free(half, ierror)
  call mpi_comm_split(MPI_COMM_WORLD, world_rank/2, 0, half, ierror)
  call use_communicator(half)
  call check_reductions()
  call check_rounds(2)
  if (world_rank == 0) print "(a)", "Every value is right."
  call mpi_finalize(ierror)

contains

  subroutine use_communicator(communicator)
    integer, intent(in) :: communicator

    comm = communicator
    call mpi_comm_rank(comm, me, ierror)
    call mpi_comm_size(comm, ranks, ierror)
  end subroutine use_communicator

  subroutine check(true, claim, case)
    logical, intent(in) :: true
    character(*), intent(in) :: claim
    integer, intent(in) :: case(:)

    if (true) return
    write (error_unit, *) "rank", world_rank, "finds this false: ", claim, case
    call mpi_abort(MPI_COMM_WORLD, 1, ierror)
  end subroutine check

  !> Ids repeat within and between ranks, and some are 0 or flagged. Every rank owns every id that it has. Rank 2 has none.
  pure function ids_of(rank) result(ids)
    integer, intent(in) :: rank
    integer(int64), allocatable :: ids(:)
    integer :: i

    ids = [integer(int64) :: (2_int64**40 + mod(i*(rank + 2), 7), i=1, 6), 0, 100 + rank, -100 - rank, 9, -9, 9]
    if (rank == 2) ids = ids(1:0)
  end function ids_of

  elemental integer(int64) function value_of(rank, point, component)
    integer, intent(in) :: rank, point, component

    value_of = mod(rank*5 + point*3 + component*2, 7) - 2
  end function value_of

  elemental integer(int64) function fold(a, b, op)
    integer(int64), intent(in) :: a, b
    integer, intent(in) :: op
    integer(int64) :: results(4)

    results = [a + b, a*b, min(a, b), max(a, b)]
    fold = results(op)
  end function fold

  pure integer(int64) function expected(point, component, op, transposed)
    integer, intent(in) :: point, component, op, transposed
    integer(int64), parameter :: identities(4) = [0, 1, 1000, -1000]
    integer(int64), allocatable :: ids(:)
    integer(int64) :: id
    integer :: rank, i

    allocate (ids, source=ids_of(me))
    id = ids(point)
    expected = value_of(me, point, component)
    if (id == 0 .or. (transposed /= 0 .and. id < 0)) return
    expected = identities(op)
    do rank = 0, ranks - 1
      ids = ids_of(rank)
      do i = 1, size(ids)
        if (abs(ids(i)) /= abs(id) .or. (transposed == 0 .and. ids(i) < 0)) cycle
        expected = fold(expected, value_of(rank, i, component), op)
      end do
    end do
  end function expected

  !> The words that hold `values` as gslib's `type`. A zero loses its sign.
  pure function words_of(values, type) result(words)
    integer(int64), intent(in) :: values(:)
    integer, intent(in) :: type
    integer(int32), allocatable :: words(:)

    if (type == 1) words = transfer(real(values, real64), [0_int32])
    if (type == 2) words = int(values, int32)
    if (type == 3) words = transfer(values, [0_int32])
  end function words_of

  pure function values_of(words, type) result(values)
    integer(int32), intent(in) :: words(:)
    integer, intent(in) :: type
    integer(int64), allocatable :: values(:)

    if (type == 1) values = nint(transfer(words, [0.0_real64]), int64)
    if (type == 2) values = words
    if (type == 3) values = transfer(words, [0_int64])
  end function values_of

  !> One handle serves every type, operation, direction and width. Handles count from 0, and none is given out twice.
  subroutine check_rounds(first_handle)
    integer, intent(in) :: first_handle
    integer(int64), allocatable :: ids(:)
    integer :: handles(2), type, op, transposed, i

    allocate (ids, source=ids_of(me))
    call fgslib_gs_setup(handles(1), ids, size(ids), comm, ranks)
    call fgslib_gs_setup_pick(handles(2), ids, size(ids), comm, ranks, 2)
    call check(all(handles == first_handle + [0, 1]), "handles are numbered in order", handles)
    ids = 1
    do type = 1, 3
      do op = ADD, MOST
        do transposed = 0, 2, 2
          do i = 1, 2
            call check_round(handles(i), ONE, 1, type, op, transposed, i == 1)
            call check_round(handles(i), VEC, 2*op - 1, type, op, transposed, i == 1)
            call check_round(handles(i), MANY, op + 2*(i - 1), type, op, transposed, i == 1)
          end do
          call check_round(handles(1), FIELDS, op*op + 1, type, op, transposed, .true.)
        end do
      end do
    end do
    call fgslib_gs_free(handles(1))
    call fgslib_gs_free(handles(2))
  end subroutine check_rounds

  subroutine check_round(handle, form, width, type, op, transposed, blocking)
    integer, intent(in) :: handle, form, width, type, op, transposed
    logical, intent(in) :: blocking
    integer(int64), allocatable :: before(:, :), after(:, :)
    integer(int32), allocatable, asynchronous :: u(:)
    integer :: n, at(6), wait, i, c

    ! A spare point follows each component, and must stay as it is.
    n = size(ids_of(me))
    allocate (before(n + 1, width), after(n + 1, width), source=77_int64)
    do c = 1, width
      before(:n, c) = value_of(me, [(i, i=1, n)], c)
      after(:n, c) = [(expected(i, c, op, transposed), i=1, n)]
    end do
    if (form == VEC) before = transpose(before)
    if (form == VEC) after = transpose(after)
    u = words_of(pack(before, .true.), type)
    at = 1 + size(u)/width*min([(i, i=0, 5)], width - 1)

    if (form == FIELDS) then
      call fgslib_gs_op_fields(handle, u, n + 1, width, type, op, transposed)
    else if (blocking) then
      if (form == ONE) call fgslib_gs_op(handle, u, type, op, transposed)
      if (form == VEC) call fgslib_gs_op_vec(handle, u, width, type, op, transposed)
      if (form == MANY) call fgslib_gs_op_many(handle, u(at(1)), u(at(2)), u(at(3)), u(at(4)), u(at(5)), u(at(6)), width, &
        type, op, transposed)
    else
      if (form == ONE) call fgslib_igs_op(handle, u, type, op, transposed, wait)
      if (form == VEC) call fgslib_igs_op_vec(handle, u, width, type, op, transposed, wait)
      if (form == MANY) call fgslib_igs_op_many(handle, u(at(1)), u(at(2)), u(at(3)), u(at(4)), u(at(5)), u(at(6)), width, &
        type, op, transposed, wait)
      call fgslib_gs_op_wait(wait)
    end if
    call check(all(values_of(u, type) == pack(after, .true.)), "a round gives the serial result", &
      [form, width, type, op, transposed, merge(1, 0, blocking)])
  end subroutine check_round

  subroutine check_unique()
    integer(int64) :: ids(3)
    integer :: owners(1), scratch(1)

    ids = [5, 0, 5]
    call fgslib_gs_unique(ids, 3, comm, ranks)
    owners = count(ids > 0)
    call igop(owners, scratch, "+  ", 1)
    call check(owners(1) == 1 .and. all(abs(ids) == [5, 0, 5]), "one point owns the id", owners)
  end subroutine check_unique

  subroutine check_reductions()
    character(3), parameter :: names(4) = ["+  ", "*  ", "m  ", "M  "]
    integer, parameter :: n = 5
    integer(int64) :: longs(n, 2), wanted(n)
    integer(int32) :: integers(n, 2)
    real(real64) :: reals(n, 2)
    integer :: op, rank, i

    do op = ADD, MOST
      wanted = value_of(0, [(i, i=1, n)], op)
      do rank = 1, ranks - 1
        wanted = fold(wanted, value_of(rank, [(i, i=1, n)], op), op)
      end do
      longs = spread(value_of(me, [(i, i=1, n)], op), 2, 2)
      integers = int(longs, int32)
      reals = real(longs, real64)
      call gop(reals(:, 1), reals(:, 2), names(op), 0)
      call gop(reals(:, 1), reals(:, 2), names(op), n)
      call igop(integers(:, 1), integers(:, 2), names(op), n)
      call i8gop(longs(:, 1), longs(:, 2), names(op), n)
      call check(all(longs == spread(wanted, 2, 2) .and. integers == longs .and. nint(reals, int64) == longs), &
        "a reduction gives the serial result", [op])
    end do
  end subroutine check_reductions
end program test_gslib
