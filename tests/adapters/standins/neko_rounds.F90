!> Calls a back end as Neko's gather-scatter does, in either interface. `components` is 0 for a scalar round.
module neko_rounds
  use, intrinsic :: iso_c_binding, only: c_ptr
  use gs_comm, only: gs_comm_t
  use num_types, only: rp
  implicit none
  private
  public :: send, receive

#ifdef HALOEX_NEKO_UNTAGGED
  integer, parameter, public :: max_fused = 0
#else
  integer, parameter, public :: max_fused = 3
#endif

contains

  subroutine send(backend, u, n, components, tag, event, stream)
    class(gs_comm_t), intent(inout) :: backend
    integer, intent(in) :: n, components, tag
    real(rp), intent(inout) :: u(max(components, 1)*n)
    type(c_ptr), value :: event, stream

#ifdef HALOEX_NEKO_UNTAGGED
    call backend%nbrecv()
    call backend%nbsend(u, n, event, stream)
#else
    if (components == 0) then
      call backend%nbrecv(tag)
      call backend%nbsend(u, n, tag, event, stream)
    else
      call backend%nbrecv_vec(tag, components)
      call backend%nbsend_vec(u, n, components, tag, event, stream)
    end if
#endif
  end subroutine send

  subroutine receive(backend, u, n, components, op, stream)
    class(gs_comm_t), intent(inout) :: backend
    integer, intent(in) :: n, components
    real(rp), intent(inout) :: u(max(components, 1)*n)
    integer, value :: op
    type(c_ptr), value :: stream

    if (components == 0) call backend%nbwait(u, n, op, stream)
#ifndef HALOEX_NEKO_UNTAGGED
    if (components > 0) call backend%nbwait_vec(u, n, components, op, stream)
#endif
  end subroutine receive
end module neko_rounds
