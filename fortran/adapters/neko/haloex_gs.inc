! The procedures that Neko's three back ends share. They are included, because a module would need entries in Neko's
! build files. The including module defines these macros, and gives its type a `plan`:
!
!     BACKEND_TYPE        the type
!     BACKEND_NAME        its name in messages
!     BACKEND_MEMORY      where `u` lives
!     BACKEND_TRANSPORTS  the transports that it may use, if not all
!
! A back end for the host brings its own begin_round and end_round, and defines BACKEND_OWN_ROUNDS. If it also defines
! TEAMS_ENTER_ROUNDS, `init` makes its `team`.

  !> Collective. Reserves room for fused rounds too, because no later call may be collective.
  subroutine init(this, send_pe, recv_pe)
    use comm, only: NEKO_COMM
#ifndef HALOEX_NEKO_UNTAGGED
    use gs_comm, only: GS_VEC_NC
#endif
    use haloex, only: haloex_context, haloex_lists
    class(BACKEND_TYPE), intent(inout) :: this
    type(stack_i4_t), intent(inout) :: send_pe, recv_pe
    type(haloex_context) :: context
    type(haloex_lists) :: send, recv
    integer :: length

    call this%init_order(send_pe, recv_pe)
    length = 0
    call collect(this%send_pe, this%send_dof, send, length)
    call collect(this%recv_pe, this%recv_dof, recv, length)
    call context%create(NEKO_COMM%MPI_VAL)
    call this%plan%create(context, length, send, recv, element=element, memory=BACKEND_MEMORY, &
#ifndef HALOEX_NEKO_UNTAGGED
                          max_components=GS_VEC_NC, &
#endif
#ifdef BACKEND_TRANSPORTS
                          transports=BACKEND_TRANSPORTS, &
#endif
                          name=BACKEND_NAME)
    call context%free()
#ifdef TEAMS_ENTER_ROUNDS
    if (.not. has_team) call team%create()
    has_team = .true.
#endif
#ifndef HALOEX_NEKO_UNTAGGED
    this%vec_supported = .true.
#endif
  end subroutine init

  subroutine free(this)
    class(BACKEND_TYPE), intent(inout) :: this

    call this%plan%free()
    call this%free_order()
    call this%free_dofs()
  end subroutine free

#ifdef HALOEX_NEKO_UNTAGGED
  subroutine nbsend(this, u, n, deps, strm)
#else
  subroutine nbsend(this, u, n, tag, deps, strm)
    integer, intent(in) :: tag
#endif
    class(BACKEND_TYPE), intent(inout) :: this
    integer, intent(in) :: n
    real(kind=rp), dimension(n), intent(inout) :: u
    type(c_ptr), intent(inout) :: deps, strm

    call begin_round(this, u, n, 1, deps, strm)
  end subroutine nbsend

  !> A plan is always ready to receive.
#ifdef HALOEX_NEKO_UNTAGGED
  subroutine nbrecv(this)
#else
  subroutine nbrecv(this, tag)
    integer, intent(in) :: tag
#endif
    class(BACKEND_TYPE), intent(inout) :: this
  end subroutine nbrecv

  subroutine nbwait(this, u, n, op, strm)
    class(BACKEND_TYPE), intent(inout) :: this
    integer, intent(in) :: n
    real(kind=rp), dimension(n), intent(inout) :: u
    integer :: op
    type(c_ptr), intent(inout) :: strm

    call end_round(this, u, n, 1, haloex_op(op), strm)
  end subroutine nbwait

#ifndef HALOEX_NEKO_UNTAGGED
  !> `init` has done all that fused rounds need.
  subroutine init_vec(this)
    class(BACKEND_TYPE), intent(inout) :: this
  end subroutine init_vec

  subroutine nbsend_vec(this, u, n, nc, tag, deps, strm)
    class(BACKEND_TYPE), intent(inout) :: this
    integer, intent(in) :: n, nc, tag
    real(kind=rp), dimension(nc*n), intent(inout) :: u
    type(c_ptr), intent(inout) :: deps, strm

    call begin_round(this, u, n, nc, deps, strm)
  end subroutine nbsend_vec

  subroutine nbrecv_vec(this, tag, nc)
    class(BACKEND_TYPE), intent(inout) :: this
    integer, intent(in) :: tag, nc
  end subroutine nbrecv_vec

  subroutine nbwait_vec(this, u, n, nc, op, strm)
    class(BACKEND_TYPE), intent(inout) :: this
    integer, intent(in) :: n, nc
    real(kind=rp), dimension(nc*n), intent(inout) :: u
    integer :: op
    type(c_ptr), intent(inout) :: strm

    call end_round(this, u, n, nc, haloex_op(op), strm)
  end subroutine nbwait_vec
#endif

#ifndef BACKEND_OWN_ROUNDS
  subroutine begin_round(this, u, n, nc, deps, strm)
    type(BACKEND_TYPE), intent(inout) :: this
    integer, intent(in) :: n, nc
    real(kind=rp), intent(in) :: u(nc*n)
    type(c_ptr), intent(in) :: deps, strm

    call this%plan%begin(on_device(u), nc, n, strm, deps)
  end subroutine begin_round

  subroutine end_round(this, u, n, nc, op, strm)
    type(BACKEND_TYPE), intent(inout) :: this
    integer, intent(in) :: n, nc, op
    real(kind=rp), intent(in) :: u(nc*n)
    type(c_ptr), intent(in) :: strm

    call this%plan%end(on_device(u), op, nc, n, strm)
  end subroutine end_round

  !> The device's copy of `u`. Neko maps no array of size zero.
  type(haloex_array) function on_device(u)
    use, intrinsic :: iso_c_binding, only: c_null_ptr
    use device, only: device_get_ptr
    real(kind=rp), intent(in), target :: u(:)

    on_device = haloex_array(c_null_ptr, size(u), element)
    if (size(u) > 0) on_device%data = device_get_ptr(u)
  end function on_device
#endif

  !> Adds the dofs of each rank in `pes` to `lists`, and raises `length` to the largest of them.
  subroutine collect(pes, dofs, lists, length)
    use haloex, only: haloex_lists
    integer, intent(in) :: pes(:)
    type(stack_i4_t), intent(inout) :: dofs(0:)
    type(haloex_lists), intent(inout) :: lists
    integer, intent(inout) :: length
    integer :: i, used

    do i = 1, size(pes)
      used = dofs(pes(i))%size()
      if (used == 0) cycle ! its storage may not exist
      ! Not the stack's array(), which Neko's own device back ends avoid for the sake of Cray's compiler.
      select type (storage => dofs(pes(i))%data)
      type is (integer)
        call lists%add(pes(i), storage(:used))
        length = max(length, maxval(storage(:used)))
      end select
    end do
  end subroutine collect

  integer function haloex_op(op)
    use gs_ops, only: GS_OP_ADD, GS_OP_MAX, GS_OP_MIN, GS_OP_MUL
    use haloex, only: HALOEX_OP_ADD, HALOEX_OP_MAX, HALOEX_OP_MIN, HALOEX_OP_MUL
    integer, intent(in) :: op

    select case (op)
    case (GS_OP_ADD)
      haloex_op = HALOEX_OP_ADD
    case (GS_OP_MUL)
      haloex_op = HALOEX_OP_MUL
    case (GS_OP_MIN)
      haloex_op = HALOEX_OP_MIN
    case (GS_OP_MAX)
      haloex_op = HALOEX_OP_MAX
    case default
      haloex_op = 0
      call refuse_op(op)
    end select
  end function haloex_op

  subroutine refuse_op(op)
    use comm, only: pe_rank
    use utils, only: neko_error
    integer, intent(in) :: op
    character(128) :: message

    write (message, "(2a, i0, a, i0, a)") BACKEND_NAME, " on rank ", pe_rank, ": op is ", op, &
      "; use GS_OP_ADD, GS_OP_MUL, GS_OP_MIN or GS_OP_MAX"
    call neko_error(trim(message))
  end subroutine refuse_op
