!> Contexts: the ranks among which plans are made, and their all-reduce.
module haloex_context_mod
  use, intrinsic :: iso_c_binding, only: c_char, c_double, c_float, c_int32_t, c_int64_t, c_null_ptr, c_ptr
#ifdef HALOEX_HAVE_MPI_F08
  use mpi_f08, only: MPI_Comm
#endif
  use haloex_allreduce_c_mod, only: c_allreduce, c_allreduce_begin, c_allreduce_device, c_allreduce_end, c_allreduce_wait
  use haloex_array_mod, only: array_in, haloex_array, handle_or_null
  use haloex_constants_mod, only: HALOEX_C32, HALOEX_C64, HALOEX_F32, HALOEX_F64, HALOEX_I32, HALOEX_I64, HALOEX_MEMORY_HOST
  use haloex_status_mod, only: report, to_c_text
  implicit none
  private
  public :: context_handle, refuse

  !> A private duplicate of a communicator. Plans keep it alive, so it may be freed before them.
  type, public :: haloex_context
    private
    type(c_ptr) :: handle = c_null_ptr
  contains
    procedure, private :: create_from_handle
    generic :: create => create_from_handle
#ifdef HALOEX_HAVE_MPI_F08
    procedure, private :: create_from_f08
    generic :: create => create_from_f08
#endif
    procedure, private :: allreduce_f32, allreduce_f64, allreduce_c32, allreduce_c64, allreduce_i32, &
      allreduce_i64, allreduce_array
    generic :: allreduce => allreduce_f32, allreduce_f64, allreduce_c32, allreduce_c64, allreduce_i32, &
      allreduce_i64, allreduce_array
    procedure, private :: device_f32, device_f64, device_c32, device_c64, device_i32, device_i64, device_array, &
      device_into_f32, device_into_f64, device_into_c32, device_into_c64, device_into_i32, device_into_i64
    generic :: allreduce_device => device_f32, device_f64, device_c32, device_c64, device_i32, device_i64, device_array, &
      device_into_f32, device_into_f64, device_into_c32, device_into_c64, device_into_i32, device_into_i64
    procedure, private :: begin_f32, begin_f64, begin_c32, begin_c64, begin_i32, begin_i64, begin_array
    generic :: allreduce_begin => begin_f32, begin_f64, begin_c32, begin_c64, begin_i32, begin_i64, begin_array
    procedure, private :: end_f32, end_f64, end_c32, end_c64, end_i32, end_i64, end_array
    generic :: allreduce_end => end_f32, end_f64, end_c32, end_c64, end_i32, end_i64, end_array
    procedure :: allreduce_wait
    procedure :: free => free_context
  end type haloex_context

  interface
    integer(c_int32_t) function c_create(comm, context) bind(C, name="haloex_context_create")
      import :: c_int32_t, c_ptr
      implicit none
      integer(c_int32_t), value :: comm
      type(c_ptr), intent(out) :: context
    end function c_create

    integer(c_int32_t) function c_refuse(context, reason) bind(C, name="haloex_context_refuse")
      import :: c_char, c_int32_t, c_ptr
      implicit none
      type(c_ptr), value :: context
      ! allow(assumed-size)
      character(kind=c_char), intent(in) :: reason(*)
    end function c_refuse

    integer(c_int32_t) function c_free(context) bind(C, name="haloex_context_free")
      import :: c_int32_t, c_ptr
      implicit none
      type(c_ptr), intent(inout) :: context
    end function c_free
  end interface

contains

  !> Collective over `comm`. Frees what `context` held before.
  subroutine create_from_handle(context, comm, stat, errmsg)
    class(haloex_context), intent(inout) :: context
    integer, intent(in) :: comm
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    integer(c_int32_t) :: ignored

    ! The other ranks wait for this one, so it goes on even if the old handle is bad.
    ignored = c_free(context%handle)
    call report(c_create(comm, context%handle), stat, errmsg)
  end subroutine create_from_handle

#ifdef HALOEX_HAVE_MPI_F08
  subroutine create_from_f08(context, comm, stat, errmsg)
    class(haloex_context), intent(inout) :: context
    type(MPI_Comm), intent(in) :: comm
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg

    call create_from_handle(context, comm%MPI_VAL, stat, errmsg)
  end subroutine create_from_f08
#endif

  !> Not collective. Does nothing to a context that was never created.
  subroutine free_context(context, stat, errmsg)
    class(haloex_context), intent(inout) :: context
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg

    call report(c_free(context%handle), stat, errmsg)
  end subroutine free_context

  !> Replaces each of `values`, on the host, by its fold over all ranks. Collective.
  subroutine allreduce_array(context, values, op, stat, errmsg)
    class(haloex_context), intent(in) :: context
    type(haloex_array), intent(in), target :: values
    integer, intent(in) :: op
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg

    call report(c_allreduce(context%handle, values, op), stat, errmsg)
  end subroutine allreduce_array

  !> Folds `values`, on the device, over all ranks, behind the work on `stream`. Collective.
  subroutine device_array(context, values, result, result_memory, op, stream, stat, errmsg)
    class(haloex_context), intent(in) :: context
    type(haloex_array), intent(in), target :: values, result
    integer, intent(in) :: result_memory, op
    type(c_ptr), intent(in), optional :: stream
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg

    call report(c_allreduce_device(context%handle, values, result, result_memory, op, handle_or_null(stream)), stat, errmsg)
  end subroutine device_array

  subroutine begin_array(context, values, op, memory, stream, stat, errmsg)
    class(haloex_context), intent(in) :: context
    type(haloex_array), intent(in), target :: values
    integer, intent(in) :: op
    integer, intent(in), optional :: memory
    type(c_ptr), intent(in), optional :: stream
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg

    call report(c_allreduce_begin(context%handle, values, memory_or_host(memory), op, handle_or_null(stream)), stat, errmsg)
  end subroutine begin_array

  subroutine end_array(context, result, memory, stream, stat, errmsg)
    class(haloex_context), intent(in) :: context
    type(haloex_array), intent(in), target :: result
    integer, intent(in), optional :: memory
    type(c_ptr), intent(in), optional :: stream
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg

    call report(c_allreduce_end(context%handle, result, memory_or_host(memory), handle_or_null(stream)), stat, errmsg)
  end subroutine end_array

  !> Waits for the all-reduces queued on the device, and reports their failure.
  subroutine allreduce_wait(context, stat, errmsg)
    class(haloex_context), intent(in) :: context
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg

    call report(c_allreduce_wait(context%handle), stat, errmsg)
  end subroutine allreduce_wait

  pure integer function memory_or_host(memory)
    integer, intent(in), optional :: memory

    memory_or_host = HALOEX_MEMORY_HOST
    if (present(memory)) memory_or_host = memory
  end function memory_or_host

#define ELEMENT_TYPE real(c_float)
#define ELEMENT_CODE HALOEX_F32
#define TYPED_ALLREDUCE allreduce_f32
#define TYPED_DEVICE device_f32
#define TYPED_DEVICE_INTO device_into_f32
#define TYPED_BEGIN begin_f32
#define TYPED_END end_f32
#include "haloex_context.inc"

#define ELEMENT_TYPE real(c_double)
#define ELEMENT_CODE HALOEX_F64
#define TYPED_ALLREDUCE allreduce_f64
#define TYPED_DEVICE device_f64
#define TYPED_DEVICE_INTO device_into_f64
#define TYPED_BEGIN begin_f64
#define TYPED_END end_f64
#include "haloex_context.inc"

#define ELEMENT_TYPE complex(c_float)
#define ELEMENT_CODE HALOEX_C32
#define TYPED_ALLREDUCE allreduce_c32
#define TYPED_DEVICE device_c32
#define TYPED_DEVICE_INTO device_into_c32
#define TYPED_BEGIN begin_c32
#define TYPED_END end_c32
#include "haloex_context.inc"

#define ELEMENT_TYPE complex(c_double)
#define ELEMENT_CODE HALOEX_C64
#define TYPED_ALLREDUCE allreduce_c64
#define TYPED_DEVICE device_c64
#define TYPED_DEVICE_INTO device_into_c64
#define TYPED_BEGIN begin_c64
#define TYPED_END end_c64
#include "haloex_context.inc"

#define ELEMENT_TYPE integer(c_int32_t)
#define ELEMENT_CODE HALOEX_I32
#define TYPED_ALLREDUCE allreduce_i32
#define TYPED_DEVICE device_i32
#define TYPED_DEVICE_INTO device_into_i32
#define TYPED_BEGIN begin_i32
#define TYPED_END end_i32
#include "haloex_context.inc"

#define ELEMENT_TYPE integer(c_int64_t)
#define ELEMENT_CODE HALOEX_I64
#define TYPED_ALLREDUCE allreduce_i64
#define TYPED_DEVICE device_i64
#define TYPED_DEVICE_INTO device_into_i64
#define TYPED_BEGIN begin_i64
#define TYPED_END end_i64
#include "haloex_context.inc"

  type(c_ptr) function context_handle(context)
    type(haloex_context), intent(in) :: context

    context_handle = context%handle
  end function context_handle

  !> Takes the place of creating a plan on a rank whose input is bad, so that no other rank hangs.
  integer(c_int32_t) function refuse(context, reason) result(status)
    type(haloex_context), intent(in) :: context
    character(*), intent(in) :: reason
    character(kind=c_char), allocatable :: c_reason(:)

    call to_c_text(reason, c_reason)
    status = c_refuse(context%handle, c_reason)
  end function refuse
end module haloex_context_mod
