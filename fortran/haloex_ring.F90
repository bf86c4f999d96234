!> Rings: contiguous halos exchanged with the previous and the next rank, with no collective set-up.
module haloex_ring_mod
  use, intrinsic :: iso_c_binding, only: c_associated, c_char, c_double, c_float, c_int32_t, c_int64_t, c_loc, c_null_ptr, &
    c_ptr, c_sizeof
#ifdef HALOEX_HAVE_MPI_F08
  use mpi_f08, only: MPI_Comm
#endif
  use haloex_array_mod, only: array_in, haloex_array, handle_or_null
  use haloex_constants_mod, only: HALOEX_COMM_WORLD, HALOEX_C32, HALOEX_C64, HALOEX_F32, HALOEX_F64, &
    HALOEX_I32, HALOEX_I64, HALOEX_MEMORY_HOST
  use haloex_ring_c_mod, only: c_copy, c_create, c_exchange, c_free, c_options, c_options_default, c_transport, c_wait, &
    c_wrap, haloex_halo
  use haloex_status_mod, only: report, to_c_text
  implicit none
  private
  public :: haloex_copy, haloex_halo

  !> One ring serves any counts and neighbours. `exchange` and `wrap` take four arrays of any rank,
  !> or one `haloex_halo` per field.
  type, public :: haloex_ring
    private
    type(c_ptr) :: handle = c_null_ptr
  contains
    procedure, private :: create_from_handle
    generic :: create => create_from_handle
#ifdef HALOEX_HAVE_MPI_F08
    procedure, private :: create_from_f08
    generic :: create => create_from_f08
#endif
    procedure :: free => free_ring
    procedure :: wait => wait_for_ring
    procedure :: transport => get_transport
    procedure, private :: exchange_f32, exchange_f64, exchange_c32, exchange_c64, exchange_i32, exchange_i64, exchange_halos
    generic :: exchange => exchange_f32, exchange_f64, exchange_c32, exchange_c64, exchange_i32, exchange_i64, exchange_halos
    procedure, private :: wrap_f32, wrap_f64, wrap_c32, wrap_c64, wrap_i32, wrap_i64, wrap_halos
    generic :: wrap => wrap_f32, wrap_f64, wrap_c32, wrap_c64, wrap_i32, wrap_i64, wrap_halos
  end type haloex_ring

  !> Copies the first `count` elements of `src` to `dst`. Needs no MPI.
  interface haloex_copy
    module procedure copy_f32, copy_f64, copy_c32, copy_c64, copy_i32, copy_i64, copy_array
  end interface haloex_copy

contains

  !> Not collective. Without `comm` the ring is on MPI_COMM_WORLD, and MPI need not run yet.
  !> Frees what `ring` held before.
  subroutine create_from_handle(ring, comm, element, memory, tag, transports, stat, errmsg)
    class(haloex_ring), intent(inout) :: ring
    integer, intent(in), optional :: comm, element, memory, tag
    character(*), intent(in), optional :: transports
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    type(c_options) :: options
    character(kind=c_char), allocatable, target :: c_transports(:)
    integer(c_int32_t) :: c_comm, status

    call report(c_options_default(options, c_sizeof(options)))
    if (present(element)) options%element = element
    if (present(memory)) options%memory = memory
    if (present(tag)) options%tag = tag
    if (present(transports)) then
      call to_c_text(transports, c_transports)
      options%transports = c_loc(c_transports)
    end if
    c_comm = HALOEX_COMM_WORLD
    if (present(comm)) c_comm = comm

    status = c_free(ring%handle)
    if (.not. c_associated(ring%handle)) status = c_create(c_comm, options, ring%handle)
    call report(status, stat, errmsg)
  end subroutine create_from_handle

#ifdef HALOEX_HAVE_MPI_F08
  subroutine create_from_f08(ring, comm, element, memory, tag, transports, stat, errmsg)
    class(haloex_ring), intent(inout) :: ring
    type(MPI_Comm), intent(in) :: comm
    integer, intent(in), optional :: element, memory, tag
    character(*), intent(in), optional :: transports
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg

    call create_from_handle(ring, comm%MPI_VAL, element, memory, tag, transports, stat, errmsg)
  end subroutine create_from_f08
#endif

  !> Not collective. Does nothing to a ring that was never created.
  subroutine free_ring(ring, stat, errmsg)
    class(haloex_ring), intent(inout) :: ring
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg

    call report(c_free(ring%handle), stat, errmsg)
  end subroutine free_ring

  !> Waits for the exchanges queued on the GPU, and reports their failure.
  subroutine wait_for_ring(ring, stat, errmsg)
    class(haloex_ring), intent(inout) :: ring
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg

    call report(c_wait(ring%handle), stat, errmsg)
  end subroutine wait_for_ring

  !> The transport that reaches `rank`, or HALOEX_TRANSPORT_NONE before the first exchange with it.
  subroutine get_transport(ring, rank, transport, stat, errmsg)
    class(haloex_ring), intent(in) :: ring
    integer, intent(in) :: rank
    integer, intent(out) :: transport
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg

    call report(c_transport(ring%handle, rank, transport), stat, errmsg)
  end subroutine get_transport

  !> Exchanges the first `count` elements of each array, all fields in one message per neighbour.
  subroutine exchange_halos(ring, halos, count, prev, next, stream, stat, errmsg)
    class(haloex_ring), intent(inout) :: ring
    type(haloex_halo), intent(in), target :: halos(:)
    integer, intent(in) :: count, prev, next
    type(c_ptr), intent(in), optional :: stream
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg

    call report(c_exchange(ring%handle, halos, size(halos), int(count, c_int64_t), prev, next, handle_or_null(stream)), &
                stat, errmsg)
  end subroutine exchange_halos

  !> The exchange of a rank that is its own neighbour on both sides. Needs no MPI.
  subroutine wrap_halos(ring, halos, count, stream, stat, errmsg)
    class(haloex_ring), intent(inout) :: ring
    type(haloex_halo), intent(in), target :: halos(:)
    integer, intent(in) :: count
    type(c_ptr), intent(in), optional :: stream
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg

    call report(c_wrap(ring%handle, halos, size(halos), int(count, c_int64_t), handle_or_null(stream)), stat, errmsg)
  end subroutine wrap_halos

  type(haloex_halo) function halo_in(recv_start, recv_end, send_start, send_end, element) result(halo)
    type(*), intent(in), target :: recv_start(..), recv_end(..), send_start(..), send_end(..)
    integer(c_int32_t), intent(in) :: element

    halo = haloex_halo(array_in(recv_start, element, .false.), array_in(recv_end, element, .false.), &
                       array_in(send_start, element, .false.), array_in(send_end, element, .false.))
  end function halo_in

  pure integer(c_int32_t) function memory_or_host(memory)
    integer, intent(in), optional :: memory

    memory_or_host = HALOEX_MEMORY_HOST
    if (present(memory)) memory_or_host = memory
  end function memory_or_host

  subroutine copy_array(dst, src, count, memory, stream, stat, errmsg)
    type(haloex_array), intent(in), target :: dst, src
    integer, intent(in) :: count
    integer, intent(in), optional :: memory
    type(c_ptr), intent(in), optional :: stream
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg

    call report(c_copy(dst, src, int(count, c_int64_t), memory_or_host(memory), handle_or_null(stream)), stat, errmsg)
  end subroutine copy_array

#define ELEMENT_TYPE real(c_float)
#define ELEMENT_CODE HALOEX_F32
#define TYPED_EXCHANGE exchange_f32
#define TYPED_WRAP wrap_f32
#define TYPED_COPY copy_f32
#include "haloex_ring.inc"

#define ELEMENT_TYPE real(c_double)
#define ELEMENT_CODE HALOEX_F64
#define TYPED_EXCHANGE exchange_f64
#define TYPED_WRAP wrap_f64
#define TYPED_COPY copy_f64
#include "haloex_ring.inc"

#define ELEMENT_TYPE complex(c_float)
#define ELEMENT_CODE HALOEX_C32
#define TYPED_EXCHANGE exchange_c32
#define TYPED_WRAP wrap_c32
#define TYPED_COPY copy_c32
#include "haloex_ring.inc"

#define ELEMENT_TYPE complex(c_double)
#define ELEMENT_CODE HALOEX_C64
#define TYPED_EXCHANGE exchange_c64
#define TYPED_WRAP wrap_c64
#define TYPED_COPY copy_c64
#include "haloex_ring.inc"

#define ELEMENT_TYPE integer(c_int32_t)
#define ELEMENT_CODE HALOEX_I32
#define TYPED_EXCHANGE exchange_i32
#define TYPED_WRAP wrap_i32
#define TYPED_COPY copy_i32
#include "haloex_ring.inc"

#define ELEMENT_TYPE integer(c_int64_t)
#define ELEMENT_CODE HALOEX_I64
#define TYPED_EXCHANGE exchange_i64
#define TYPED_WRAP wrap_i64
#define TYPED_COPY copy_i64
#include "haloex_ring.inc"
end module haloex_ring_mod
