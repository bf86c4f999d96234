! The part of haloex_gather.F90 that exists once per element type.

  subroutine TYPED_BEGIN(gather, u, op, transposed, components, stride, stream, event, stat, errmsg)
    class(haloex_gather), intent(inout) :: gather
    ELEMENT_TYPE, intent(in), target :: u(..)
    integer, intent(in) :: op
    logical, intent(in), optional :: transposed
    integer, intent(in), optional :: components, stride
    type(c_ptr), intent(in), optional :: stream, event
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg

    call begin_array(gather, array_in(u, ELEMENT_CODE, .false.), op, transposed, components, stride, stream, event, stat, errmsg)
  end subroutine TYPED_BEGIN

  subroutine TYPED_END(gather, u, components, stride, stream, stat, errmsg)
    class(haloex_gather), intent(inout) :: gather
    ELEMENT_TYPE, intent(inout), target :: u(..)
    integer, intent(in), optional :: components, stride
    type(c_ptr), intent(in), optional :: stream
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg

    call end_array(gather, array_in(u, ELEMENT_CODE, .false.), components, stride, stream, stat, errmsg)
  end subroutine TYPED_END

  subroutine TYPED_EXCHANGE(gather, u, op, transposed, components, stride, stream, stat, errmsg)
    class(haloex_gather), intent(inout) :: gather
    ELEMENT_TYPE, intent(inout), target :: u(..)
    integer, intent(in) :: op
    logical, intent(in), optional :: transposed
    integer, intent(in), optional :: components, stride
    type(c_ptr), intent(in), optional :: stream
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg

    call exchange_array(gather, array_in(u, ELEMENT_CODE, .false.), op, transposed, components, stride, stream, stat, errmsg)
  end subroutine TYPED_EXCHANGE

#undef ELEMENT_TYPE
#undef ELEMENT_CODE
#undef TYPED_BEGIN
#undef TYPED_END
#undef TYPED_EXCHANGE
