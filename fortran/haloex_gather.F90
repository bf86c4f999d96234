!> Gather-scatter by global ids. Module haloex passes on all that is public here.
module haloex_gather_mod
  use, intrinsic :: iso_c_binding, only: c_associated, c_double, c_f_pointer, c_float, c_int32_t, c_int64_t, c_null_ptr, c_ptr
  use haloex_array_mod, only: array_at, array_in, haloex_array, haloex_array_of, handle_or_null
  use haloex_constants_mod, only: HALOEX_C32, HALOEX_C64, HALOEX_F32, HALOEX_F64, HALOEX_I32, HALOEX_I64, &
    HALOEX_OK, HALOEX_SIZE_UNKNOWN
  use haloex_context_mod, only: context_handle, haloex_context, refuse
  use haloex_gather_c_mod, only: c_begin, c_begin_separate, c_create, c_end, c_end_separate, c_exchange, c_exchange_separate, &
    c_free, c_make_unique, c_progress, c_tune, c_wait
  use haloex_options_mod, only: components_or_one, fill_options, flag_or, options_with_text, stride_or_zero
  use haloex_status_mod, only: report
  implicit none
  private
  public :: haloex_gather_make_unique

  character(*), parameter :: unknown_size = "ids is an assumed-size array; pass a section such as ids(1:n)"

  !> Folds together all points, on all ranks, whose ids have the same absolute value. Id 0 takes no part.
  !> `begin`, `end` and `exchange` take `u` in the same forms as a plan's.
  type, public :: haloex_gather
    private
    type(c_ptr) :: handle = c_null_ptr
  contains
    procedure, private :: create_i32, create_i64
    generic :: create => create_i32, create_i64
    procedure :: free => free_gather
    procedure :: progress => progress_gather
    procedure :: wait => wait_for_gather
    procedure :: tune => tune_gather
    procedure, private :: begin_f32, begin_f64, begin_c32, begin_c64, begin_i32, begin_i64, begin_address, &
      begin_array, begin_separate
    generic :: begin => begin_f32, begin_f64, begin_c32, begin_c64, begin_i32, begin_i64, begin_address, &
      begin_array, begin_separate
    procedure, private :: end_f32, end_f64, end_c32, end_c64, end_i32, end_i64, end_address, end_array, end_separate
    generic :: end => end_f32, end_f64, end_c32, end_c64, end_i32, end_i64, end_address, end_array, end_separate
    procedure, private :: exchange_f32, exchange_f64, exchange_c32, exchange_c64, exchange_i32, exchange_i64, &
      exchange_address, exchange_array, exchange_separate
    generic :: exchange => exchange_f32, exchange_f64, exchange_c32, exchange_c64, exchange_i32, exchange_i64, &
      exchange_address, exchange_array, exchange_separate
  end type haloex_gather

contains

  !> Collective over the context: if one rank's input is bad, all ranks fail with its reason. With `unique`,
  !> the ids count as `haloex_gather_make_unique` would leave them. Frees what `gather` held before.
  subroutine create_i64(gather, context, ids, unique, element, memory, max_components, transports, name, stat, errmsg)
    class(haloex_gather), intent(inout) :: gather
    type(haloex_context), intent(in) :: context
    integer(c_int64_t), intent(in), contiguous, target :: ids(..)
    logical, intent(in), optional :: unique
    integer, intent(in), optional :: element, memory, max_components
    character(*), intent(in), optional :: transports, name
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    type(options_with_text), target :: options
    type(haloex_array) :: array
    integer(c_int32_t) :: status

    call fill_options(options, element, memory, max_components, transports, name)
    array = haloex_array_of(ids)
    status = c_free(gather%handle)
    if (c_associated(gather%handle)) then
      status = refuse(context, "the gather to be replaced is in use by another thread; give each thread its own")
    else if (array%size == HALOEX_SIZE_UNKNOWN) then
      status = refuse(context, unknown_size)
    else
      status = c_create(context_handle(context), array%data, array%size, flag_or(unique, .false.), options%c, gather%handle)
    end if
    call report(status, stat, errmsg)
  end subroutine create_i64

  subroutine create_i32(gather, context, ids, unique, element, memory, max_components, transports, name, stat, errmsg)
    class(haloex_gather), intent(inout) :: gather
    type(haloex_context), intent(in) :: context
    integer(c_int32_t), intent(in), contiguous, target :: ids(..)
    logical, intent(in), optional :: unique
    integer, intent(in), optional :: element, memory, max_components
    character(*), intent(in), optional :: transports, name
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    integer(c_int32_t), pointer :: flat(:)
    integer(c_int64_t), allocatable :: wide(:)
    type(haloex_array) :: array

    array = haloex_array_of(ids)
    if (array%size == HALOEX_SIZE_UNKNOWN) then
      call report(refuse(context, unknown_size), stat, errmsg)
      return
    end if
    allocate (wide(array%size))
    if (array%size > 0) then
      call c_f_pointer(array%data, flat, [array%size])
      wide = flat
    end if
    call create_i64(gather, context, wide, unique, element, memory, max_components, transports, name, stat, errmsg)
  end subroutine create_i32

  !> Negates positive ids, so that each id stays positive at one point of one rank. Collective over the context.
  subroutine haloex_gather_make_unique(context, ids, stat, errmsg)
    type(haloex_context), intent(in) :: context
    integer(c_int64_t), intent(inout), contiguous, target :: ids(..)
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    type(haloex_array) :: array

    array = haloex_array_of(ids)
    if (array%size == HALOEX_SIZE_UNKNOWN) then
      call report(refuse(context, unknown_size), stat, errmsg)
    else
      call report(c_make_unique(context_handle(context), array%data, array%size), stat, errmsg)
    end if
  end subroutine haloex_gather_make_unique

  subroutine free_gather(gather, stat, errmsg)
    class(haloex_gather), intent(inout) :: gather
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg

    call report(c_free(gather%handle), stat, errmsg)
  end subroutine free_gather

  subroutine progress_gather(gather, ready, stat, errmsg)
    class(haloex_gather), intent(inout) :: gather
    logical, intent(out), optional :: ready
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    integer(c_int32_t) :: flag, status

    status = c_progress(gather%handle, flag)
    if (status /= HALOEX_OK) flag = 0
    if (present(ready)) ready = flag /= 0
    call report(status, stat, errmsg)
  end subroutine progress_gather

  subroutine wait_for_gather(gather, stat, errmsg)
    class(haloex_gather), intent(inout) :: gather
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg

    call report(c_wait(gather%handle), stat, errmsg)
  end subroutine wait_for_gather

  subroutine tune_gather(gather, stat, errmsg)
    class(haloex_gather), intent(inout) :: gather
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg

    call report(c_tune(gather%handle), stat, errmsg)
  end subroutine tune_gather

  subroutine begin_array(gather, u, op, transposed, components, stride, stream, event, stat, errmsg)
    class(haloex_gather), intent(inout) :: gather
    type(haloex_array), intent(in), target :: u
    integer, intent(in) :: op
    logical, intent(in), optional :: transposed
    integer, intent(in), optional :: components, stride
    type(c_ptr), intent(in), optional :: stream, event
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    integer(c_int32_t) :: status

    status = c_begin(gather%handle, u, components_or_one(components), stride_or_zero(stride), op, flag_or(transposed, .false.), &
      handle_or_null(stream), handle_or_null(event))
    call report(status, stat, errmsg)
  end subroutine begin_array

  subroutine begin_address(gather, u, op, transposed, components, stride, size, stream, event, stat, errmsg)
    class(haloex_gather), intent(inout) :: gather
    type(c_ptr), intent(in), target :: u
    integer, intent(in) :: op
    logical, intent(in), optional :: transposed
    integer, intent(in), optional :: components, stride, size
    type(c_ptr), intent(in), optional :: stream, event
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg

    call begin_array(gather, array_at(u, size), op, transposed, components, stride, stream, event, stat, errmsg)
  end subroutine begin_address

  subroutine begin_separate(gather, u, op, transposed, stream, event, stat, errmsg)
    class(haloex_gather), intent(inout) :: gather
    type(haloex_array), intent(in), target :: u(:)
    integer, intent(in) :: op
    logical, intent(in), optional :: transposed
    type(c_ptr), intent(in), optional :: stream, event
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    integer(c_int32_t) :: status

    status = c_begin_separate(gather%handle, u, size(u), op, flag_or(transposed, .false.), &
      handle_or_null(stream), handle_or_null(event))
    call report(status, stat, errmsg)
  end subroutine begin_separate

  subroutine end_array(gather, u, components, stride, stream, stat, errmsg)
    class(haloex_gather), intent(inout) :: gather
    type(haloex_array), intent(in), target :: u
    integer, intent(in), optional :: components, stride
    type(c_ptr), intent(in), optional :: stream
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    integer(c_int32_t) :: status

    status = c_end(gather%handle, u, components_or_one(components), stride_or_zero(stride), handle_or_null(stream))
    call report(status, stat, errmsg)
  end subroutine end_array

  subroutine end_address(gather, u, components, stride, size, stream, stat, errmsg)
    class(haloex_gather), intent(inout) :: gather
    type(c_ptr), intent(in), target :: u
    integer, intent(in), optional :: components, stride, size
    type(c_ptr), intent(in), optional :: stream
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg

    call end_array(gather, array_at(u, size), components, stride, stream, stat, errmsg)
  end subroutine end_address

  subroutine end_separate(gather, u, stream, stat, errmsg)
    class(haloex_gather), intent(inout) :: gather
    type(haloex_array), intent(in), target :: u(:)
    type(c_ptr), intent(in), optional :: stream
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    integer(c_int32_t) :: status

    status = c_end_separate(gather%handle, u, size(u), handle_or_null(stream))
    call report(status, stat, errmsg)
  end subroutine end_separate

  subroutine exchange_array(gather, u, op, transposed, components, stride, stream, stat, errmsg)
    class(haloex_gather), intent(inout) :: gather
    type(haloex_array), intent(in), target :: u
    integer, intent(in) :: op
    logical, intent(in), optional :: transposed
    integer, intent(in), optional :: components, stride
    type(c_ptr), intent(in), optional :: stream
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    integer(c_int32_t) :: status

    status = c_exchange(gather%handle, u, components_or_one(components), stride_or_zero(stride), op, flag_or(transposed, .false.), &
      handle_or_null(stream))
    call report(status, stat, errmsg)
  end subroutine exchange_array

  subroutine exchange_address(gather, u, op, transposed, components, stride, size, stream, stat, errmsg)
    class(haloex_gather), intent(inout) :: gather
    type(c_ptr), intent(in), target :: u
    integer, intent(in) :: op
    logical, intent(in), optional :: transposed
    integer, intent(in), optional :: components, stride, size
    type(c_ptr), intent(in), optional :: stream
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg

    call exchange_array(gather, array_at(u, size), op, transposed, components, stride, stream, stat, errmsg)
  end subroutine exchange_address

  subroutine exchange_separate(gather, u, op, transposed, stream, stat, errmsg)
    class(haloex_gather), intent(inout) :: gather
    type(haloex_array), intent(in), target :: u(:)
    integer, intent(in) :: op
    logical, intent(in), optional :: transposed
    type(c_ptr), intent(in), optional :: stream
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg
    integer(c_int32_t) :: status

    status = c_exchange_separate(gather%handle, u, size(u), op, flag_or(transposed, .false.), handle_or_null(stream))
    call report(status, stat, errmsg)
  end subroutine exchange_separate

#define ELEMENT_TYPE real(c_float)
#define ELEMENT_CODE HALOEX_F32
#define TYPED_BEGIN begin_f32
#define TYPED_END end_f32
#define TYPED_EXCHANGE exchange_f32
#include "haloex_gather.inc"

#define ELEMENT_TYPE real(c_double)
#define ELEMENT_CODE HALOEX_F64
#define TYPED_BEGIN begin_f64
#define TYPED_END end_f64
#define TYPED_EXCHANGE exchange_f64
#include "haloex_gather.inc"

#define ELEMENT_TYPE complex(c_float)
#define ELEMENT_CODE HALOEX_C32
#define TYPED_BEGIN begin_c32
#define TYPED_END end_c32
#define TYPED_EXCHANGE exchange_c32
#include "haloex_gather.inc"

#define ELEMENT_TYPE complex(c_double)
#define ELEMENT_CODE HALOEX_C64
#define TYPED_BEGIN begin_c64
#define TYPED_END end_c64
#define TYPED_EXCHANGE exchange_c64
#include "haloex_gather.inc"

#define ELEMENT_TYPE integer(c_int32_t)
#define ELEMENT_CODE HALOEX_I32
#define TYPED_BEGIN begin_i32
#define TYPED_END end_i32
#define TYPED_EXCHANGE exchange_i32
#include "haloex_gather.inc"

#define ELEMENT_TYPE integer(c_int64_t)
#define ELEMENT_CODE HALOEX_I64
#define TYPED_BEGIN begin_i64
#define TYPED_END end_i64
#define TYPED_EXCHANGE exchange_i64
#include "haloex_gather.inc"
end module haloex_gather_mod
