!> The weak Laplacian of each element on its own. Summing over shared nodes makes it the mesh's.
module poisson_laplacian
  use, intrinsic :: iso_fortran_env, only: real64
  use poisson_basis, only: basis_t
  implicit none
  private
  public :: make_laplacian

  type, public :: laplacian_t
    type(basis_t) :: basis
    !> By point, entry (rr, ss, tt, rs, rt, st) and element: the inverse metric times the mass.
    real(real64), allocatable :: metric(:, :, :)
    !> The quadrature weight of each point.
    real(real64), allocatable :: mass(:)
  contains
    procedure :: apply, diagonal
  end type laplacian_t

contains

  !> `x(point, axis)` holds the coordinates, element after element.
  type(laplacian_t) function make_laplacian(basis, x) result(a)
    type(basis_t), intent(in) :: basis
    real(real64), intent(in) :: x(:, :)
    real(real64), allocatable :: slopes(:, :, :), weights(:)
    real(real64) :: r(3), s(3), t(3), volume
    integer :: n, element, axis, i, j, k, point

    n = size(basis%points)
    a%basis = basis
    allocate (a%metric(n**3, 6, size(x, 1)/n**3), a%mass(size(x, 1)), slopes(n**3, 3, 3))
    weights = [(((basis%weights(i)*basis%weights(j)*basis%weights(k), i=1, n), j=1, n), k=1, n)]
    do element = 1, size(a%metric, 3)
      do axis = 1, 3
        call gradient(n, basis%d, x((element - 1)*n**3 + 1:element*n**3, axis), slopes(:, :, axis))
      end do
      do point = 1, n**3
        r = cross(slopes(point, 2, :), slopes(point, 3, :))
        s = cross(slopes(point, 3, :), slopes(point, 1, :))
        t = cross(slopes(point, 1, :), slopes(point, 2, :))
        volume = sum(slopes(point, 1, :)*r)
        a%mass((element - 1)*n**3 + point) = weights(point)*volume
        a%metric(point, :, element) = weights(point)/volume*[sum(r*r), sum(s*s), sum(t*t), sum(r*s), sum(r*t), sum(s*t)]
      end do
    end do
  end function make_laplacian

  pure function cross(a, b)
    real(real64), intent(in) :: a(:), b(:)
    real(real64) :: cross(3)

    cross = [a(2)*b(3) - a(3)*b(2), a(3)*b(1) - a(1)*b(3), a(1)*b(2) - a(2)*b(1)]
  end function cross

  !> w = A u, element by element. Spectral-element solvers fix the order at compile time, which makes this several
  !> times quicker. A slow operator would hide the cost of communication, so the usual orders are compiled so here too.
  subroutine apply(a, u, w)
    class(laplacian_t), intent(in) :: a
    real(real64), intent(in), contiguous :: u(:)
    real(real64), intent(out), contiguous :: w(:)

    select case (size(a%basis%points))
    case (4)
      call apply_4(size(a%metric, 3), a%basis%d, a%basis%dt, a%metric, u, w)
    case (6)
      call apply_6(size(a%metric, 3), a%basis%d, a%basis%dt, a%metric, u, w)
    case (8)
      call apply_8(size(a%metric, 3), a%basis%d, a%basis%dt, a%metric, u, w)
    case default
      call apply_any(size(a%basis%points), size(a%metric, 3), a%basis%d, a%basis%dt, a%metric, u, w)
    end select
  end subroutine apply

  pure subroutine apply_4(elements, d, dt, g, u, w)
    integer, parameter :: m = 4
    include "element.inc"
  end subroutine apply_4

  pure subroutine apply_6(elements, d, dt, g, u, w)
    integer, parameter :: m = 6
    include "element.inc"
  end subroutine apply_6

  pure subroutine apply_8(elements, d, dt, g, u, w)
    integer, parameter :: m = 8
    include "element.inc"
  end subroutine apply_8

  pure subroutine apply_any(m, elements, d, dt, g, u, w)
    integer, intent(in) :: m
    include "element.inc"
  end subroutine apply_any

  !> Each element's diagonal without the metric's cross terms, which is enough to precondition.
  function diagonal(a)
    class(laplacian_t), intent(in) :: a
    real(real64), allocatable :: diagonal(:)
    integer :: n, element

    n = size(a%basis%points)
    allocate (diagonal(size(a%mass)))
    do element = 1, size(a%metric, 3)
      call divergence(n, a%basis%d**2, a%metric(:, 1:3, element), diagonal((element - 1)*n**3 + 1:))
    end do
  end function diagonal

  pure subroutine gradient(n, d, u, du)
    integer, intent(in) :: n
    real(real64), intent(in) :: d(n, n), u(n, n, n)
    real(real64), intent(out) :: du(n, n, n, 3)
    integer :: i, j, k

    do concurrent(i=1:n, j=1:n, k=1:n)
      du(i, j, k, :) = [sum(d(i, :)*u(:, j, k)), sum(d(j, :)*u(i, :, k)), sum(d(k, :)*u(i, j, :))]
    end do
  end subroutine gradient

  !> The transpose of `gradient`.
  pure subroutine divergence(n, d, flux, w)
    integer, intent(in) :: n
    real(real64), intent(in) :: d(n, n), flux(n, n, n, 3)
    real(real64), intent(out) :: w(n, n, n)
    integer :: i, j, k

    do concurrent(i=1:n, j=1:n, k=1:n)
      w(i, j, k) = sum(d(:, i)*flux(:, j, k, 1) + d(:, j)*flux(i, :, k, 2) + d(:, k)*flux(i, j, :, 3))
    end do
  end subroutine divergence
end module poisson_laplacian
