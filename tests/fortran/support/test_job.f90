!> What a test program on several ranks needs: its start and end, checks, and arrays on the host or the device alike.
module test_job
  use, intrinsic :: iso_c_binding, only: c_int, c_int8_t, c_int64_t, c_loc, c_null_ptr, c_ptr
  use, intrinsic :: iso_fortran_env, only: error_unit
  use haloex, only: haloex_array, haloex_status_name, HALOEX_F32, HALOEX_I32, HALOEX_MEMORY_DEVICE, HALOEX_MEMORY_HOST
  use mpi, only: MPI_Abort, MPI_Comm_rank, MPI_Comm_size, MPI_COMM_WORLD, MPI_Finalize, MPI_Init
  use test_gpu, only: gpu_alloc, gpu_copy_async, gpu_free, gpu_start, gpu_stream, gpu_sync
  implicit none
  private
  public :: start_job, end_job, has_argument, check, check_error, text, noise, new_array, free_array, put, fetch, holds

  integer, public, protected :: me = 0, ranks = 1, memory = HALOEX_MEMORY_HOST
  logical, public, protected :: on_device = .false.
  !> Null on the host. `put` and `holds` work on it and on nothing else, so they test the order of work too.
  type(c_ptr), public, protected :: stream = c_null_ptr
  integer :: checks = 0

  interface
    type(c_ptr) function c_malloc(bytes) bind(C, name="malloc")
      import :: c_int64_t, c_ptr
      implicit none
      integer(c_int64_t), value :: bytes
    end function c_malloc

    subroutine c_free(address) bind(C, name="free")
      import :: c_ptr
      implicit none
      type(c_ptr), value :: address
    end subroutine c_free

    type(c_ptr) function c_memcpy(to, from, bytes) bind(C, name="memcpy")
      import :: c_int64_t, c_ptr
      implicit none
      type(c_ptr), value :: to, from
      integer(c_int64_t), value :: bytes
    end function c_memcpy

    integer(c_int) function c_memcmp(left, right, bytes) bind(C, name="memcmp")
      import :: c_int, c_int64_t, c_ptr
      implicit none
      type(c_ptr), value :: left, right
      integer(c_int64_t), value :: bytes
    end function c_memcmp
  end interface

contains

  !> With the argument `device`, arrays are on the GPU, and the program is skipped without one.
  subroutine start_job()
    integer :: ierror

    on_device = has_argument("device")
    if (on_device) then
      call gpu_start()
      memory = HALOEX_MEMORY_DEVICE
      stream = gpu_stream()
    end if
    call MPI_Init(ierror)
    call MPI_Comm_rank(MPI_COMM_WORLD, me, ierror)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks, ierror)
  end subroutine start_job

  subroutine end_job()
    integer :: ierror

    call check(checks > 0, "the test checked something")
    if (me == 0) print "(i0, a)", checks - 1, " checks passed on rank 0"
    call MPI_Finalize(ierror)
  end subroutine end_job

  logical function has_argument(word)
    character(*), intent(in) :: word
    character(64) :: argument
    integer :: i

    has_argument = .false.
    do i = 1, command_argument_count()
      call get_command_argument(i, argument)
      if (argument == word) has_argument = .true.
    end do
  end function has_argument

  !> Ends the job unless the claim holds.
  subroutine check(true, claim)
    logical, intent(in) :: true
    character(*), intent(in) :: claim
    integer :: ierror

    checks = checks + 1
    if (true) return
    write (error_unit, "(4a)") "FAILED on rank ", text(me), ": ", claim
    flush (error_unit)
    call MPI_Abort(MPI_COMM_WORLD, 1, ierror)
  end subroutine check

  !> Checks the status of a failed call, and that its message names a rank and has `words`. Clears the message.
  subroutine check_error(stat, errmsg, expected, words)
    integer, intent(in) :: stat, expected
    character(*), intent(inout) :: errmsg
    character(*), intent(in) :: words

    call check(stat == expected .and. index(errmsg, "rank ") == 1 .and. index(errmsg, words) > 0, &
               "expected "//haloex_status_name(expected)//" with '"//words//"', got "//haloex_status_name(stat)//": "//trim(errmsg))
    errmsg = ""
  end subroutine check_error

  pure function text(number)
    integer, intent(in) :: number
    character(:), allocatable :: text
    character(12) :: digits

    write (digits, "(i0)") number
    text = trim(digits)
  end function text

  !> A number from 0 to 2**31 - 2 that any rank can work out from the same three others.
  elemental integer function noise(a, b, c)
    integer, intent(in) :: a, b, c
    integer(c_int64_t), parameter :: prime = 2147483647
    integer(c_int64_t) :: x

    x = modulo(48271_c_int64_t*a + 69621_c_int64_t*1021*b + 16807_c_int64_t*8191*c + 12345, prime)
    x = modulo(x*x + a, prime)
    noise = int(modulo(x*x + b, prime))
  end function noise

  !> An array in the job's memory. The host may not touch it but through `put` and `holds`.
  type(haloex_array) function new_array(element, elements) result(array)
    integer, intent(in) :: element, elements

    array = haloex_array(c_null_ptr, elements, element)
    if (on_device) then
      array%data = gpu_alloc(bytes_of(array))
    else
      array%data = c_malloc(max(bytes_of(array), 1_c_int64_t))
    end if
  end function new_array

  impure elemental subroutine free_array(array)
    type(haloex_array), intent(inout) :: array

    if (on_device) then
      call gpu_free(array%data)
    else
      call c_free(array%data)
    end if
    array = haloex_array()
  end subroutine free_array

  !> Fills `array` with the first values of `host`.
  subroutine put(array, host)
    type(haloex_array), intent(in), target :: array, host
    type(c_ptr) :: ignored

    if (array%size == 0) return
    if (on_device) then
      call gpu_copy_async(array%data, host%data, bytes_of(array), stream)
      call gpu_sync(stream)
    else
      ignored = c_memcpy(array%data, host%data, bytes_of(array))
    end if
  end subroutine put

  !> Copies `array` into the first values of `host`.
  subroutine fetch(array, host)
    type(haloex_array), intent(in), target :: array, host

    call put(haloex_array(host%data, array%size, array%element), array)
  end subroutine fetch

  !> Whether `array` has the same bits as the first values of `host`.
  logical function holds(array, host)
    type(haloex_array), intent(in), target :: array, host
    integer(c_int8_t), allocatable, target :: fetched(:)
    type(c_ptr) :: found

    holds = .true.
    if (array%size == 0) return
    found = array%data
    if (on_device) then
      allocate (fetched(bytes_of(array)))
      call gpu_copy_async(c_loc(fetched), array%data, bytes_of(array), stream)
      call gpu_sync(stream)
      found = c_loc(fetched)
    end if
    holds = c_memcmp(found, host%data, bytes_of(array)) == 0
  end function holds

  pure integer(c_int64_t) function bytes_of(array)
    type(haloex_array), intent(in) :: array

    bytes_of = array%size*merge(4, 8, array%element == HALOEX_F32 .or. array%element == HALOEX_I32)
  end function bytes_of
end module test_job
