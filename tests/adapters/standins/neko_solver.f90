! As much of Neko's other modules as the adapter for all of gather_scatter uses.

!> In Neko these are constants. Here they vary, so that one program stands for each kind of build.
module neko_config
  implicit none
  private

  integer, public :: NEKO_BCKND_DEVICE = 0, NEKO_BCKND_CUDA = 0, NEKO_BCKND_HIP = 0
end module neko_config

module gs_bcknd
  implicit none
  private

  integer, parameter, public :: GS_BCKND_CPU = 1, GS_BCKND_SX = 2, GS_BCKND_DEV = 3
end module gs_bcknd

module logger
  implicit none
  private

  type :: log_t
    integer :: open_sections = 0
    character(80) :: last_line = ""
  contains
    procedure :: section, message, end_section
  end type log_t

  type(log_t), public :: neko_log

contains

  subroutine section(this, title)
    class(log_t), intent(inout) :: this
    character(*), intent(in) :: title

    this%open_sections = this%open_sections + 1
    this%last_line = title
  end subroutine section

  subroutine message(this, line)
    class(log_t), intent(inout) :: this
    character(*), intent(in) :: line

    this%last_line = line
  end subroutine message

  subroutine end_section(this)
    class(log_t), intent(inout) :: this

    this%open_sections = this%open_sections - 1
  end subroutine end_section
end module logger

module profiler
  implicit none
  private
  public :: profiler_start_region, profiler_end_region

  integer, public, protected :: open_regions = 0

contains

  subroutine profiler_start_region(name, region_id)
    character(*), intent(in) :: name
    integer, intent(in), optional :: region_id

    !$omp atomic update
    open_regions = open_regions + 1
  end subroutine profiler_start_region

  subroutine profiler_end_region(name, region_id)
    character(*), intent(in) :: name
    integer, intent(in), optional :: region_id

    !$omp atomic update
    open_regions = open_regions - 1
  end subroutine profiler_end_region
end module profiler

module dofmap
  use, intrinsic :: iso_fortran_env, only: int64
  implicit none
  private

  type, public :: dofmap_t
    integer(int64), allocatable :: dof(:, :, :, :)
  contains
    procedure :: size => point_count
  end type dofmap_t

contains

  pure integer function point_count(this)
    class(dofmap_t), intent(in) :: this

    point_count = size(this%dof)
  end function point_count
end module dofmap

module field
  use num_types, only: rp
  implicit none
  private

  type, public :: field_t
    real(rp), pointer, contiguous :: x(:, :, :, :) => null()
  end type field_t
end module field
