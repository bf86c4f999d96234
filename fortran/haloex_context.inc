! The part of haloex_context.F90 that exists once per element type.

  subroutine TYPED_ALLREDUCE(context, values, op, stat, errmsg)
    class(haloex_context), intent(in) :: context
    ELEMENT_TYPE, intent(inout), target :: values(..)
    integer, intent(in) :: op
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg

    call allreduce_array(context, array_in(values, ELEMENT_CODE, .false.), op, stat, errmsg)
  end subroutine TYPED_ALLREDUCE

  subroutine TYPED_DEVICE(context, values, result, result_memory, op, stream, stat, errmsg)
    class(haloex_context), intent(in) :: context
    ELEMENT_TYPE, intent(in), target :: values(..)
    ELEMENT_TYPE, intent(inout), target :: result(..)
    integer, intent(in) :: result_memory, op
    type(c_ptr), intent(in), optional :: stream
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg

    call TYPED_DEVICE_INTO(context, array_in(values, ELEMENT_CODE, .false.), result, result_memory, op, stream, stat, errmsg)
  end subroutine TYPED_DEVICE

  subroutine TYPED_DEVICE_INTO(context, values, result, result_memory, op, stream, stat, errmsg)
    class(haloex_context), intent(in) :: context
    type(haloex_array), intent(in), target :: values
    ELEMENT_TYPE, intent(inout), target :: result(..)
    integer, intent(in) :: result_memory, op
    type(c_ptr), intent(in), optional :: stream
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg

    call device_array(context, values, array_in(result, ELEMENT_CODE, .false.), result_memory, op, stream, stat, errmsg)
  end subroutine TYPED_DEVICE_INTO

  subroutine TYPED_BEGIN(context, values, op, memory, stream, stat, errmsg)
    class(haloex_context), intent(in) :: context
    ELEMENT_TYPE, intent(in), target :: values(..)
    integer, intent(in) :: op
    integer, intent(in), optional :: memory
    type(c_ptr), intent(in), optional :: stream
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg

    call begin_array(context, array_in(values, ELEMENT_CODE, .false.), op, memory, stream, stat, errmsg)
  end subroutine TYPED_BEGIN

  subroutine TYPED_END(context, result, memory, stream, stat, errmsg)
    class(haloex_context), intent(in) :: context
    ELEMENT_TYPE, intent(inout), target :: result(..)
    integer, intent(in), optional :: memory
    type(c_ptr), intent(in), optional :: stream
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg

    call end_array(context, array_in(result, ELEMENT_CODE, .false.), memory, stream, stat, errmsg)
  end subroutine TYPED_END

#undef ELEMENT_TYPE
#undef ELEMENT_CODE
#undef TYPED_ALLREDUCE
#undef TYPED_DEVICE
#undef TYPED_DEVICE_INTO
#undef TYPED_BEGIN
#undef TYPED_END
