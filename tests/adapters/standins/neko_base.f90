! As much of Neko's small modules as its back ends may use.
module gs_ops
  implicit none
  private

  integer, parameter, public :: GS_OP_ADD = 1, GS_OP_MUL = 2, GS_OP_MIN = 3, GS_OP_MAX = 4
end module gs_ops

module comm
  use, intrinsic :: iso_c_binding, only: c_int
  use mpi_f08, only: MPI_Comm
  implicit none
  private
  public :: neko_comm_wrapper_init

  type(MPI_Comm), public :: NEKO_COMM
  integer, public :: pe_rank, pe_size

  interface
    !> Sets the C variable NEKO_COMM.
    subroutine neko_comm_wrapper_init(handle) bind(C)
      import :: c_int
      implicit none
      integer(c_int), value :: handle
    end subroutine neko_comm_wrapper_init
  end interface
end module comm

module utils
  use, intrinsic :: iso_fortran_env, only: error_unit
  implicit none
  private
  public :: neko_error

contains

  subroutine neko_error(message)
    character(*), intent(in) :: message

    write (error_unit, "(2a)") "neko_error: ", message
    error stop
  end subroutine neko_error
end module utils

module stack
  implicit none
  private

  !> Its storage is longer than `size()`, and the rest holds an index that no plan accepts.
  type, public :: stack_i4_t
    class(*), allocatable :: data(:)
    integer, private :: used = 0
  contains
    procedure :: set, array
    procedure :: size => used_size
  end type stack_i4_t

contains

  subroutine set(this, values)
    class(stack_i4_t), intent(out) :: this
    integer, intent(in) :: values(:)

    allocate (this%data, source=[values, -1, -1])
    this%used = size(values)
  end subroutine set

  pure integer function used_size(this)
    class(stack_i4_t), intent(in) :: this

    used_size = this%used
  end function used_size

  function array(this) result(storage)
    class(stack_i4_t), intent(inout), target :: this
    integer, pointer, contiguous :: storage(:)

    storage => null()
    select type (data => this%data)
    type is (integer)
      storage => data
    end select
  end function array
end module stack

!> The table from host arrays to their copies on the GPU, and Neko's calls on streams and events.
module device
  use, intrinsic :: iso_c_binding, only: c_associated, c_loc, c_null_ptr, c_ptr
  use num_types, only: rp
  use test_gpu, only: gpu_record, gpu_stream, gpu_stream_free, gpu_sync
  use utils, only: neko_error
  implicit none
  private
  public :: device_associate, device_deassociate, device_get_ptr
  public :: device_event_record, device_stream_create, device_stream_destroy, device_sync

  !> Neko's main stream.
  type(c_ptr), public, bind(C) :: glb_cmd_queue = c_null_ptr
  !> What the adapter has done so far, for tests to read.
  integer, public, protected :: host_waits = 0, live_streams = 0
  type(c_ptr), public :: last_recorded_event = c_null_ptr, last_recorded_stream = c_null_ptr

  type(c_ptr) :: hosts(8) = c_null_ptr, devices(8) = c_null_ptr

contains

  subroutine device_stream_create(stream, flags)
    type(c_ptr), intent(inout) :: stream
    integer, intent(in), optional :: flags

    stream = gpu_stream()
    live_streams = live_streams + 1
  end subroutine device_stream_create

  subroutine device_stream_destroy(stream)
    type(c_ptr), intent(inout) :: stream

    call gpu_stream_free(stream)
    live_streams = live_streams - 1
  end subroutine device_stream_destroy

  subroutine device_event_record(event, stream)
    type(c_ptr), intent(in) :: event, stream

    call gpu_record(event, stream)
    last_recorded_event = event
    last_recorded_stream = stream
  end subroutine device_event_record

  subroutine device_sync(stream)
    type(c_ptr), intent(in) :: stream

    call gpu_sync(stream)
    host_waits = host_waits + 1
  end subroutine device_sync

  subroutine device_associate(u, address)
    real(rp), intent(in), target :: u(:)
    type(c_ptr), intent(in) :: address
    integer :: slot

    do slot = 1, size(hosts)
      if (c_associated(hosts(slot))) cycle
      hosts(slot) = c_loc(u(1))
      devices(slot) = address
      return
    end do
    call neko_error("too many arrays on the device")
  end subroutine device_associate

  subroutine device_deassociate(u)
    real(rp), intent(in), target :: u(:)

    hosts(slot_of(u)) = c_null_ptr
  end subroutine device_deassociate

  type(c_ptr) function device_get_ptr(u)
    real(rp), intent(in), target :: u(:)

    device_get_ptr = devices(slot_of(u))
  end function device_get_ptr

  integer function slot_of(u) result(slot)
    real(rp), intent(in), target :: u(:)

    if (size(u) > 0) then
      do slot = 1, size(hosts)
        if (c_associated(hosts(slot), c_loc(u(1)))) return
      end do
    end if
    slot = 0
    call neko_error("the array has no copy on the device")
  end function slot_of
end module device
