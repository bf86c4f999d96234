!> Solves -div grad u = f in the unit cube, with u = 0 on its surface, by conjugate gradients.
!> Every line that uses haloex is here.
module poisson_solver
  use, intrinsic :: iso_fortran_env, only: real64
  use haloex, only: HALOEX_OP_ADD, HALOEX_OP_MAX, haloex_context, haloex_gather
  use mpi_f08, only: MPI_Allreduce, MPI_DOUBLE_PRECISION, MPI_IN_PLACE, MPI_SUM
  use poisson_basis, only: basis_t, make_basis, pi
  use poisson_laplacian, only: laplacian_t, make_laplacian
  use poisson_mesh, only: mesh_t
  use poisson_plain_mpi, only: plain_sum_t
  implicit none
  private

  real(real64), parameter :: waves(3) = [1, 2, 3]*pi, tolerance = 1e-11_real64
  integer, parameter :: most_iterations = 100000

  type, public :: solver_t
    type(mesh_t) :: mesh
    type(laplacian_t) :: a
    type(haloex_context) :: context
    type(haloex_gather) :: gather
    real(real64), allocatable :: exact(:), u(:)
    !> The preconditioner, which is 0 on the surface; and 1 / the number of points at a node.
    real(real64), allocatable :: jacobi(:), share(:)
    !> The residual, the search direction, A p, and the preconditioned square of the residual.
    real(real64), allocatable :: r(:), p(:), w(:)
    real(real64) :: rho
  contains
    procedure :: create, release, start, step, solve, error
  end type solver_t

contains

  subroutine create(solver, mesh)
    class(solver_t), intent(out) :: solver
    type(mesh_t), intent(in) :: mesh
    type(basis_t) :: basis
    real(real64), allocatable :: x(:, :)
    integer :: points, point

    call solver%context%create(mesh%comm)
    call solver%gather%create(solver%context, mesh%ids())

    basis = make_basis(mesh%order)
    points = size(mesh%nodes, 2)
    allocate (x(points, 3), solver%exact(points))
    do point = 1, points
      x(point, :) = mesh%coordinates(basis, point)
      solver%exact(point) = product(sin(waves*x(point, :)))
    end do
    solver%mesh = mesh
    solver%a = make_laplacian(basis, x)
    allocate (solver%u(points), solver%w(points), solver%share(points), source=1.0_real64)

    call solver%gather%exchange(solver%share, HALOEX_OP_ADD)
    solver%share = 1/solver%share
    solver%jacobi = solver%a%diagonal()
    call solver%gather%exchange(solver%jacobi, HALOEX_OP_ADD)
    solver%jacobi = merge(0.0_real64, 1/solver%jacobi, [(mesh%on_boundary(point), point=1, points)])
  end subroutine create

  subroutine release(solver)
    class(solver_t), intent(inout) :: solver

    call solver%gather%free()
    call solver%context%free()
  end subroutine release

  subroutine start(solver)
    class(solver_t), intent(inout) :: solver

    solver%u = 0
    solver%r = solver%a%mass*sum(waves**2)*solver%exact
    call solver%gather%exchange(solver%r, HALOEX_OP_ADD)
    solver%p = solver%jacobi*solver%r
    solver%rho = dot(solver, solver%r, solver%p)
  end subroutine start

  !> One iteration. With `plain`, it communicates by plain MPI instead of haloex, and computes just the same.
  subroutine step(solver, plain)
    class(solver_t), intent(inout) :: solver
    type(plain_sum_t), intent(inout), optional :: plain
    real(real64) :: alpha, rho

    call solver%a%apply(solver%p, solver%w)
    if (present(plain)) then
      call plain%exchange(solver%w)
    else
      call solver%gather%exchange(solver%w, HALOEX_OP_ADD)
    end if
    alpha = solver%rho/dot(solver, solver%p, solver%w, plain)
    solver%u = solver%u + alpha*solver%p
    solver%r = solver%r - alpha*solver%w
    solver%w = solver%jacobi*solver%r
    rho = dot(solver, solver%r, solver%w, plain)
    solver%p = solver%w + rho/solver%rho*solver%p
    solver%rho = rho
  end subroutine step

  subroutine solve(solver, iterations, plain)
    class(solver_t), intent(inout) :: solver
    integer, intent(out) :: iterations
    type(plain_sum_t), intent(inout), optional :: plain
    real(real64) :: goal

    call solver%start()
    goal = tolerance**2*solver%rho
    do iterations = 0, most_iterations
      if (solver%rho <= goal) return
      call solver%step(plain)
    end do
    error stop "conjugate gradients did not converge"
  end subroutine solve

  !> The largest difference from the exact solution.
  real(real64) function error(solver)
    class(solver_t), intent(inout) :: solver

    error = maxval(abs(solver%u - solver%exact))
    call solver%context%allreduce(error, HALOEX_OP_MAX)
  end function error

  !> The scalar product over all nodes of all ranks.
  real(real64) function dot(solver, a, b, plain)
    type(solver_t), intent(inout) :: solver
    real(real64), intent(in), contiguous :: a(:), b(:)
    type(plain_sum_t), intent(in), optional :: plain
    real(real64) :: sums(8)
    integer :: i

    ! One running sum would make each addition wait for the one before it.
    sums = 0
    do i = 1, size(a) - 7, 8
      sums = sums + solver%share(i:i + 7)*a(i:i + 7)*b(i:i + 7)
    end do
    dot = sum(sums) + sum(solver%share(i:)*a(i:)*b(i:))
    if (present(plain)) then
      call MPI_Allreduce(MPI_IN_PLACE, dot, 1, MPI_DOUBLE_PRECISION, MPI_SUM, solver%mesh%comm)
    else
      call solver%context%allreduce(dot, HALOEX_OP_ADD)
    end if
  end function dot
end module poisson_solver
