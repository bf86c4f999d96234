!> The all-reduce through the Fortran module, and so through the C ABI.
program interface_test
  use, intrinsic :: iso_fortran_env, only: int32, int64, real32, real64
  use haloex, only: HALOEX_ERROR_INVALID_ARGUMENT, HALOEX_ERROR_INVALID_STATE, HALOEX_ERROR_MISMATCH, HALOEX_F64, &
    HALOEX_MEMORY_DEVICE, HALOEX_MEMORY_HOST, HALOEX_OP_ADD, HALOEX_OP_COPY, HALOEX_OP_MAX, HALOEX_OP_MIN, HALOEX_OP_MUL, &
    haloex_array, haloex_array_of, haloex_context
  use mpi, only: MPI_COMM_WORLD
  use test_job, only: check, check_error, end_job, free_array, holds, me, new_array, on_device, put, ranks, start_job, stream
  implicit none
  type(haloex_context) :: context
  character(300) :: errmsg
  integer :: stat, total

  call start_job()
  total = ranks*(ranks + 1)/2
  call context%create(MPI_COMM_WORLD)
  call scalars_and_arrays_of_every_type_are_reduced()
  call a_split_call_keeps_its_values()
  if (on_device) call device_values_reach_the_host_and_the_device()
  call bad_input_is_named_and_changes_nothing()
  call context%free()
  call end_job()

contains

  subroutine scalars_and_arrays_of_every_type_are_reduced()
    real(real64) :: scalar, spaced(6), nothing(0)
    real(real32) :: matrix(2, 2)
    integer(int32) :: small
    integer(int64) :: large(2)

    scalar = me + 1
    call context%allreduce(scalar, HALOEX_OP_ADD)
    call check(nint(scalar) == total, "a scalar")
    matrix = 2
    call context%allreduce(matrix, HALOEX_OP_MUL)
    call check(all(nint(matrix) == 2**ranks), "a matrix")
    small = 5 - me
    call context%allreduce(small, HALOEX_OP_MIN)
    call check(small == 6 - ranks, "an integer")
    large = [2_int64**40 + me, -int(me, int64)]
    call context%allreduce(large, HALOEX_OP_MAX)
    call check(all(large == [2_int64**40 + ranks - 1, 0_int64]), "long integers")
    spaced = 1
    call context%allreduce(spaced(::2), HALOEX_OP_ADD)
    call check(all(nint(spaced) == [ranks, 1, ranks, 1, ranks, 1]), "a section with gaps")
    call context%allreduce(nothing, HALOEX_OP_ADD, stat)
    call check(stat == 0, "an empty array")
  end subroutine scalars_and_arrays_of_every_type_are_reduced

  subroutine a_split_call_keeps_its_values()
    real(real64) :: values(4), sums(4)

    values = me + 1
    call context%allreduce_begin(values(::2), HALOEX_OP_ADD)
    values = -1
    sums = 0
    call context%allreduce_end(sums(2::2))
    call check(all(nint(sums) == [0, total, 0, total]), "begin and end")
  end subroutine a_split_call_keeps_its_values

  subroutine device_values_reach_the_host_and_the_device()
    real(real64), target :: host(3)
    real(real64) :: scalar
    type(haloex_array) :: values

    values = new_array(HALOEX_F64, 3)
    host = (me + 1)*[1, 2, 3]
    call put(values, haloex_array_of(host))
    call context%allreduce_device(values, host, HALOEX_MEMORY_HOST, HALOEX_OP_ADD, stream)
    call check(all(nint(host) == total*[1, 2, 3]), "device to host")
    call context%allreduce_device(values, scalar, HALOEX_MEMORY_HOST, HALOEX_OP_ADD, stream)
    call check(nint(scalar) == 6*total, "partial results")
    call context%allreduce_device(values, values, HALOEX_MEMORY_DEVICE, HALOEX_OP_ADD, stream)
    call context%allreduce_wait()
    call check(holds(values, haloex_array_of(host)), "device to device")
    call context%allreduce_begin(values, HALOEX_OP_ADD, HALOEX_MEMORY_DEVICE, stream)
    call context%allreduce_end(host, stream=stream)
    call check(all(nint(host) == ranks*total*[1, 2, 3]), "begin on the device and end on the host")
    call context%allreduce_device(host, scalar, HALOEX_MEMORY_HOST, HALOEX_OP_ADD, stream, stat, errmsg)
    call check_error(stat, errmsg, HALOEX_ERROR_INVALID_ARGUMENT, "is not device memory")
    call free_array(values)
  end subroutine device_values_reach_the_host_and_the_device

  subroutine bad_input_is_named_and_changes_nothing()
    real(real64), target :: values(2)
    real(real32) :: other_type(2)
    type(haloex_array) :: array

    values = 1
    call context%allreduce(values, HALOEX_OP_COPY, stat, errmsg)
    call check_error(stat, errmsg, HALOEX_ERROR_INVALID_ARGUMENT, "op is copy")
    array = haloex_array_of(values)
    call context%allreduce(haloex_array(array%data), HALOEX_OP_ADD, stat, errmsg)
    call check_error(stat, errmsg, HALOEX_ERROR_INVALID_ARGUMENT, "values has no element type")
    call context%allreduce(haloex_array(array%data, element=HALOEX_F64), HALOEX_OP_ADD, stat, errmsg)
    call check_error(stat, errmsg, HALOEX_ERROR_INVALID_ARGUMENT, "the size of values is unknown")
    call context%allreduce_end(values, stat=stat, errmsg=errmsg)
    call check_error(stat, errmsg, HALOEX_ERROR_INVALID_STATE, "end was called without begin")
    call context%allreduce_begin(values, HALOEX_OP_MAX)
    call context%allreduce_end(other_type, stat=stat, errmsg=errmsg)
    call check_error(stat, errmsg, HALOEX_ERROR_INVALID_ARGUMENT, "result holds f32 but values held f64")
    call context%allreduce_end(values)
    call context%allreduce(values(:1 + min(me, 1)), HALOEX_OP_ADD, stat, errmsg)
    call check_error(stat, errmsg, HALOEX_ERROR_MISMATCH, "count is")
    call check(all(nint(values) == 1), "the values are as they were")
  end subroutine bad_input_is_named_and_changes_nothing
end program interface_test
