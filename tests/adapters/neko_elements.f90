!> Made-up elements on the ranks of NEKO_COMM, and the serial answer to a gather-scatter on them.
module neko_elements
  use, intrinsic :: iso_fortran_env, only: int64
  use comm, only: pe_rank, pe_size
  use dofmap, only: dofmap_t
  use gs_ops, only: GS_OP_ADD, GS_OP_MAX, GS_OP_MIN, GS_OP_MUL
  use num_types, only: rp
  implicit none
  private
  public :: make_dofmap, point_values, folded_point_values, value_of, fold

  integer, parameter :: lx = 3
  !> Neko's ids are 64 bits wide, and these differ only above the 32nd.
  integer(int64), parameter :: id_step = 2_int64**33

contains

  !> Each rank but `absent` has this many elements.
  type(dofmap_t) function make_dofmap(elements, absent) result(map)
    integer, intent(in) :: elements
    integer, intent(in), optional :: absent
    integer :: here, point

    here = merge(elements, 0, takes_part(pe_rank, absent))
    allocate (map%dof(lx, lx, lx, here))
    map%dof = reshape([(id_step*node_of(point, pe_rank, size(map%dof)), point=1, size(map%dof))], shape(map%dof))
  end function make_dofmap

  function point_values(map, seed) result(u)
    type(dofmap_t), intent(in) :: map
    integer, intent(in) :: seed
    real(rp), allocatable :: u(:)
    integer :: point

    u = [(value_of(point, pe_rank, seed), point=1, map%size())]
  end function point_values

  function folded_point_values(map, seed, op, absent) result(u)
    type(dofmap_t), intent(in) :: map
    integer, intent(in) :: seed, op
    integer, intent(in), optional :: absent
    real(rp), allocatable :: u(:), folded(:)
    logical, allocatable :: seen(:)
    integer :: rank, point, node

    allocate (folded(0:map%size()), source=0.0_rp)
    allocate (seen(0:map%size()), source=.false.)
    do rank = 0, pe_size - 1
      if (.not. takes_part(rank, absent)) cycle
      do point = 1, map%size()
        node = node_of(point, rank, map%size())
        if (node == 0) cycle
        folded(node) = merge(fold(op, folded(node), value_of(point, rank, seed)), value_of(point, rank, seed), seen(node))
        seen(node) = .true.
      end do
    end do
    u = point_values(map, seed)
    do point = 1, map%size()
      node = node_of(point, pe_rank, map%size())
      if (node /= 0) u(point) = folded(node)
    end do
  end function folded_point_values

  logical function takes_part(rank, absent)
    integer, intent(in) :: rank
    integer, intent(in), optional :: absent

    takes_part = .true.
    if (present(absent)) takes_part = rank /= absent
  end function takes_part

  !> The middle of an element has node 0. A rank's other nodes repeat, and some are on other ranks too.
  integer function node_of(point, rank, points) result(node)
    integer, intent(in) :: point, rank, points

    node = 1 + mod(mod(7*point, points/2) + rank*(points/5), points)
    if (mod(point, lx**3) == (lx**3 + 1)/2) node = 0
  end function node_of

  !> The values are small powers of two, so that no order of folding can round.
  real(rp) function value_of(point, rank, seed)
    integer, intent(in) :: point, rank, seed
    real(rp), parameter :: choices(0:4) = [1, -2, 2, -1, 4]

    value_of = choices(mod(point*(rank + 2)/3 + seed, size(choices)))
  end function value_of

  real(rp) function fold(op, a, b)
    integer, intent(in) :: op
    real(rp), intent(in) :: a, b

    select case (op)
    case (GS_OP_ADD)
      fold = a + b
    case (GS_OP_MUL)
      fold = a*b
    case (GS_OP_MIN)
      fold = min(a, b)
    case (GS_OP_MAX)
      fold = max(a, b)
    case default
      error stop "no such operation"
    end select
  end function fold
end module neko_elements
