! The part of haloex_ring.F90 that exists once per element type.
! Receives are intent(inout), because the elements past `count` keep their values.

  subroutine TYPED_EXCHANGE(ring, recv_start, recv_end, send_start, send_end, count, prev, next, stream, stat, errmsg)
    class(haloex_ring), intent(inout) :: ring
    ELEMENT_TYPE, intent(inout), target :: recv_start(..), recv_end(..)
    ELEMENT_TYPE, intent(in), target :: send_start(..), send_end(..)
    integer, intent(in) :: count, prev, next
    type(c_ptr), intent(in), optional :: stream
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg

    call exchange_halos(ring, [halo_in(recv_start, recv_end, send_start, send_end, ELEMENT_CODE)], count, prev, next, stream, &
                        stat, errmsg)
  end subroutine TYPED_EXCHANGE

  subroutine TYPED_WRAP(ring, recv_start, recv_end, send_start, send_end, count, stream, stat, errmsg)
    class(haloex_ring), intent(inout) :: ring
    ELEMENT_TYPE, intent(inout), target :: recv_start(..), recv_end(..)
    ELEMENT_TYPE, intent(in), target :: send_start(..), send_end(..)
    integer, intent(in) :: count
    type(c_ptr), intent(in), optional :: stream
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg

    call wrap_halos(ring, [halo_in(recv_start, recv_end, send_start, send_end, ELEMENT_CODE)], count, stream, stat, errmsg)
  end subroutine TYPED_WRAP

  subroutine TYPED_COPY(dst, src, count, memory, stream, stat, errmsg)
    ELEMENT_TYPE, intent(inout), target :: dst(..)
    ELEMENT_TYPE, intent(in), target :: src(..)
    integer, intent(in) :: count
    integer, intent(in), optional :: memory
    type(c_ptr), intent(in), optional :: stream
    integer, intent(out), optional :: stat
    character(*), intent(inout), optional :: errmsg

    call copy_array(array_in(dst, ELEMENT_CODE, .false.), array_in(src, ELEMENT_CODE, .false.), count, memory, stream, &
                    stat, errmsg)
  end subroutine TYPED_COPY

#undef ELEMENT_TYPE
#undef ELEMENT_CODE
#undef TYPED_EXCHANGE
#undef TYPED_WRAP
#undef TYPED_COPY
