! The part of haloex_plan.F90 that exists once per element type.

  subroutine TYPED_BEGIN(plan, u, components, stride, stream, event, stat, errmsg)
    class(haloex_plan), intent(inout) :: plan
    ELEMENT_TYPE, intent(in), target :: u(..)
    integer, intent(in), optional :: components, stride
    type(c_ptr), intent(in), optional :: stream, event
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg

    call begin_array(plan, array_in(u, ELEMENT_CODE, plan%on_grid), components, stride, stream, event, stat, errmsg)
  end subroutine TYPED_BEGIN

  subroutine TYPED_END(plan, u, op, components, stride, stream, stat, errmsg)
    class(haloex_plan), intent(inout) :: plan
    ELEMENT_TYPE, intent(inout), target :: u(..)
    integer, intent(in) :: op
    integer, intent(in), optional :: components, stride
    type(c_ptr), intent(in), optional :: stream
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg

    call end_array(plan, array_in(u, ELEMENT_CODE, plan%on_grid), op, components, stride, stream, stat, errmsg)
  end subroutine TYPED_END

  subroutine TYPED_EXCHANGE(plan, u, op, components, stride, stream, stat, errmsg)
    class(haloex_plan), intent(inout) :: plan
    ELEMENT_TYPE, intent(inout), target :: u(..)
    integer, intent(in) :: op
    integer, intent(in), optional :: components, stride
    type(c_ptr), intent(in), optional :: stream
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg

    call exchange_array(plan, array_in(u, ELEMENT_CODE, plan%on_grid), op, components, stride, stream, stat, errmsg)
  end subroutine TYPED_EXCHANGE

#undef ELEMENT_TYPE
#undef ELEMENT_CODE
#undef TYPED_BEGIN
#undef TYPED_END
#undef TYPED_EXCHANGE
