!> The C side of the rank handler.
module haloex_rank_c_mod
  use, intrinsic :: iso_c_binding, only: c_char, c_double, c_int32_t, c_int64_t, c_int8_t, c_null_char, c_ptr, c_size_t
  implicit none
  private
  public :: c_options_default, c_create, c_free, c_finalize, c_bind_device, c_get_info, c_describe, c_abort
  public :: c_barrier, c_tic, c_toc, c_elapsed
  public :: c_device_count, c_device_get_properties, c_device_describe, c_device_check, c_launch_grid, c_launch_read_block

  type, bind(C), public :: c_options
    integer(c_size_t) :: struct_size
    integer(c_int32_t) :: start_mpi, threads, use_device, prefix_digits
  end type c_options

  type, bind(C), public :: c_info
    integer(c_int32_t) :: rank, rank_count, node_rank, node_rank_count, node_comm, device
    integer(c_int64_t) :: host_memory_bytes, device_memory_bytes
    character(kind=c_char) :: prefix(40)
  end type c_info

  !> A GPU's sizes and limits. `haloex_device_name` gives the name as a string.
  type, bind(C), public :: haloex_device_properties
    character(kind=c_char) :: name(256) = c_null_char
    integer(c_int8_t) :: uuid(16) = 0
    integer(c_int64_t) :: memory_bytes = 0
    integer(c_int32_t) :: shared_bytes_per_block = 0, constant_bytes = 0, l2_cache_bytes = 0, registers_per_block = 0
    integer(c_int32_t) :: warp_size = 0, max_threads_per_block = 0, max_block(3) = 0, max_threads_per_processor = 0
    integer(c_int32_t) :: processors = 0, clock_khz = 0, capability(2) = 0
  end type haloex_device_properties

  interface
    integer(c_int32_t) function c_options_default(options, struct_size) bind(C, name="haloex_rank_options_default")
      import :: c_int32_t, c_options, c_size_t
      implicit none
      type(c_options), intent(out) :: options
      integer(c_size_t), value :: struct_size
    end function c_options_default

    integer(c_int32_t) function c_create(options, rank) bind(C, name="haloex_rank_create")
      import :: c_int32_t, c_options, c_ptr
      implicit none
      type(c_options), intent(in) :: options
      type(c_ptr), intent(out) :: rank
    end function c_create

    integer(c_int32_t) function c_free(rank) bind(C, name="haloex_rank_free")
      import :: c_int32_t, c_ptr
      implicit none
      type(c_ptr), intent(inout) :: rank
    end function c_free

    integer(c_int32_t) function c_finalize(rank) bind(C, name="haloex_rank_finalize")
      import :: c_int32_t, c_ptr
      implicit none
      type(c_ptr), intent(inout) :: rank
    end function c_finalize

    integer(c_int32_t) function c_bind_device(rank) bind(C, name="haloex_rank_bind_device")
      import :: c_int32_t, c_ptr
      implicit none
      type(c_ptr), value :: rank
    end function c_bind_device

    integer(c_int32_t) function c_get_info(rank, info, struct_size) bind(C, name="haloex_rank_get_info")
      import :: c_info, c_int32_t, c_ptr, c_size_t
      implicit none
      type(c_ptr), value :: rank
      type(c_info), intent(out) :: info
      integer(c_size_t), value :: struct_size
    end function c_get_info

    integer(c_int32_t) function c_describe(rank, text, text_bytes) bind(C, name="haloex_rank_describe")
      import :: c_char, c_int32_t, c_ptr, c_size_t
      implicit none
      type(c_ptr), value :: rank
      integer(c_size_t), value :: text_bytes
      character(kind=c_char), intent(inout) :: text(text_bytes)
    end function c_describe

    subroutine c_abort(rank, code, message) bind(C, name="haloex_rank_abort")
      import :: c_char, c_int32_t, c_ptr
      implicit none
      type(c_ptr), value :: rank
      integer(c_int32_t), value :: code
      ! allow(assumed-size)
      character(kind=c_char), intent(in) :: message(*)
    end subroutine c_abort

    integer(c_int32_t) function c_barrier(rank, seconds) bind(C, name="haloex_rank_barrier")
      import :: c_double, c_int32_t, c_ptr
      implicit none
      type(c_ptr), value :: rank
      real(c_double), intent(inout) :: seconds
    end function c_barrier

    integer(c_int32_t) function c_tic(rank) bind(C, name="haloex_rank_tic")
      import :: c_int32_t, c_ptr
      implicit none
      type(c_ptr), value :: rank
    end function c_tic

    integer(c_int32_t) function c_toc(rank, seconds) bind(C, name="haloex_rank_toc")
      import :: c_double, c_int32_t, c_ptr
      implicit none
      type(c_ptr), value :: rank
      real(c_double), intent(out) :: seconds
    end function c_toc

    integer(c_int32_t) function c_elapsed(rank, seconds) bind(C, name="haloex_rank_elapsed")
      import :: c_double, c_int32_t, c_ptr
      implicit none
      type(c_ptr), value :: rank
      real(c_double), intent(out) :: seconds
    end function c_elapsed

    integer(c_int32_t) function c_device_count() bind(C, name="haloex_device_count")
      import :: c_int32_t
      implicit none
    end function c_device_count

    integer(c_int32_t) function c_device_get_properties(device, properties, struct_size) &
      bind(C, name="haloex_device_get_properties")
      import :: c_int32_t, c_size_t, haloex_device_properties
      implicit none
      integer(c_int32_t), value :: device
      type(haloex_device_properties), intent(inout) :: properties
      integer(c_size_t), value :: struct_size
    end function c_device_get_properties

    integer(c_int32_t) function c_device_describe(properties, text, text_bytes) bind(C, name="haloex_device_describe")
      import :: c_char, c_int32_t, c_size_t, haloex_device_properties
      implicit none
      type(haloex_device_properties), intent(in) :: properties
      integer(c_size_t), value :: text_bytes
      character(kind=c_char), intent(inout) :: text(text_bytes)
    end function c_device_describe

    integer(c_int32_t) function c_device_check() bind(C, name="haloex_device_check")
      import :: c_int32_t
      implicit none
    end function c_device_check

    integer(c_int32_t) function c_launch_grid(cells, block, grid) bind(C, name="haloex_launch_grid")
      import :: c_int32_t
      implicit none
      integer(c_int32_t), intent(in) :: cells(3), block(3)
      integer(c_int32_t), intent(inout) :: grid(3)
    end function c_launch_grid

    integer(c_int32_t) function c_launch_read_block(path, allow_missing, block) bind(C, name="haloex_launch_read_block")
      import :: c_char, c_int32_t
      implicit none
      ! allow(assumed-size)
      character(kind=c_char), intent(in) :: path(*)
      integer(c_int32_t), value :: allow_missing
      integer(c_int32_t), intent(inout) :: block(3)
    end function c_launch_read_block
  end interface
end module haloex_rank_c_mod
