!> The parent of Neko's back ends. Every call is deferred, so that the compiler checks each override.
module gs_comm
  use, intrinsic :: iso_c_binding, only: c_ptr
  use num_types, only: rp
  use stack, only: stack_i4_t
  implicit none
  private

  integer, parameter, public :: GS_COMM_MPI = 1, GS_COMM_MPIGPU = 2
#ifndef HALOEX_NEKO_UNTAGGED
  integer, parameter, public :: GS_VEC_NC = 3
#endif

  type, abstract, public :: gs_comm_t
    type(stack_i4_t), allocatable :: send_dof(:), recv_dof(:)
    integer, allocatable :: send_pe(:), recv_pe(:)
#ifndef HALOEX_NEKO_UNTAGGED
    logical :: vec_supported = .false.
#endif
  contains
    procedure :: init_order, free_order, free_dofs
    procedure(takes_peers), deferred :: init
    procedure(takes_nothing), deferred :: free
    procedure(sends), deferred :: nbsend
    procedure(waits), deferred :: nbwait
#ifdef HALOEX_NEKO_UNTAGGED
    procedure(takes_nothing), deferred :: nbrecv
#else
    procedure(receives), deferred :: nbrecv
    procedure(takes_nothing), deferred :: init_vec
    procedure(sends_fused), deferred :: nbsend_vec
    procedure(receives_fused), deferred :: nbrecv_vec
    procedure(waits_fused), deferred :: nbwait_vec
#endif
  end type gs_comm_t

  abstract interface
    subroutine takes_peers(this, send_pe, recv_pe)
      import :: gs_comm_t, stack_i4_t
      implicit none
      class(gs_comm_t), intent(inout) :: this
      type(stack_i4_t), intent(inout) :: send_pe, recv_pe
    end subroutine takes_peers

    subroutine takes_nothing(this)
      import :: gs_comm_t
      implicit none
      class(gs_comm_t), intent(inout) :: this
    end subroutine takes_nothing

#ifdef HALOEX_NEKO_UNTAGGED
    subroutine sends(this, u, n, deps, strm)
      import :: c_ptr, gs_comm_t, rp
      implicit none
      class(gs_comm_t), intent(inout) :: this
      integer, intent(in) :: n
      real(rp), intent(inout) :: u(n)
      type(c_ptr), intent(inout) :: deps, strm
    end subroutine sends
#else
    subroutine sends(this, u, n, tag, deps, strm)
      import :: c_ptr, gs_comm_t, rp
      implicit none
      class(gs_comm_t), intent(inout) :: this
      integer, intent(in) :: n, tag
      real(rp), intent(inout) :: u(n)
      type(c_ptr), intent(inout) :: deps, strm
    end subroutine sends
#endif

    subroutine receives(this, tag)
      import :: gs_comm_t
      implicit none
      class(gs_comm_t), intent(inout) :: this
      integer, intent(in) :: tag
    end subroutine receives

    subroutine waits(this, u, n, op, strm)
      import :: c_ptr, gs_comm_t, rp
      implicit none
      class(gs_comm_t), intent(inout) :: this
      integer, intent(in) :: n
      real(rp), intent(inout) :: u(n)
      ! allow(missing-intent)
      integer :: op
      type(c_ptr), intent(inout) :: strm
    end subroutine waits

    subroutine sends_fused(this, u, n, nc, tag, deps, strm)
      import :: c_ptr, gs_comm_t, rp
      implicit none
      class(gs_comm_t), intent(inout) :: this
      integer, intent(in) :: n, nc, tag
      real(rp), intent(inout) :: u(nc*n)
      type(c_ptr), intent(inout) :: deps, strm
    end subroutine sends_fused

    subroutine receives_fused(this, tag, nc)
      import :: gs_comm_t
      implicit none
      class(gs_comm_t), intent(inout) :: this
      integer, intent(in) :: tag, nc
    end subroutine receives_fused

    subroutine waits_fused(this, u, n, nc, op, strm)
      import :: c_ptr, gs_comm_t, rp
      implicit none
      class(gs_comm_t), intent(inout) :: this
      integer, intent(in) :: n, nc
      real(rp), intent(inout) :: u(nc*n)
      ! allow(missing-intent)
      integer :: op
      type(c_ptr), intent(inout) :: strm
    end subroutine waits_fused
  end interface

contains

  subroutine init_order(this, send_pe, recv_pe)
    class(gs_comm_t), intent(inout) :: this
    type(stack_i4_t), intent(inout), target :: send_pe, recv_pe
    integer, pointer :: ranks(:)

    ranks => send_pe%array()
    allocate (this%send_pe, source=ranks(:send_pe%size()))
    ranks => recv_pe%array()
    allocate (this%recv_pe, source=ranks(:recv_pe%size()))
  end subroutine init_order

  subroutine free_order(this)
    class(gs_comm_t), intent(inout) :: this

    if (allocated(this%send_pe)) deallocate (this%send_pe, this%recv_pe)
  end subroutine free_order

  subroutine free_dofs(this)
    class(gs_comm_t), intent(inout) :: this

    if (allocated(this%send_dof)) deallocate (this%send_dof, this%recv_dof)
  end subroutine free_dofs
end module gs_comm
