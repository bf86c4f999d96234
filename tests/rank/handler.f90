!> The native rank handler. The first argument names the case.
program handler
  use, intrinsic :: iso_fortran_env, only: real64
  use expectations, only: argument, expect, skip_without_gpu
  use haloex, only: HALOEX_COMM_WORLD, HALOEX_DEFAULT_BLOCK, HALOEX_ERROR_DEVICE, HALOEX_ERROR_INVALID_ARGUMENT, &
    HALOEX_ERROR_MISMATCH, HALOEX_ERROR_MPI, HALOEX_MEMORY_DEVICE, haloex_context, haloex_device_check, haloex_device_count, &
    haloex_device_description, haloex_device_get_properties, haloex_device_name, haloex_device_properties, &
    haloex_launch_grid, haloex_launch_read_block, haloex_lists, haloex_plan, haloex_rank
  implicit none
  ! allow(deprecated-mpi-include)
  include "mpif.h"
  type(haloex_rank) :: me
  character(512) :: message
  integer :: stat, ierror
  logical :: finalized

  select case (argument(1))
  case ("host")
    call starts_and_adopts_mpi()
    call refuses_on_all_ranks()
    call times()
    call reads_a_block(argument(2))
  case ("device")
    call binds_a_device()
  case ("has_gpu")
    call skip_without_gpu()
    stop
  case ("abort")
    call me%create(prefix_digits=3)
    if (me%rank == 1) call me%abort(256, "the mesh is inside out")
  case ("error_stop")
    call me%create()
    if (me%rank == 1) call me%error_stop("no input")
  case default
    error stop "no such case"
  end select
  call me%barrier()
  call me%finalize()
  call MPI_Finalized(finalized, ierror)
  call expect(finalized, "finalize ends MPI")

contains

  subroutine starts_and_adopts_mpi()
    type(haloex_rank) :: second
    integer :: rank, rank_count

    call me%create(start_mpi=.false., stat=stat)
    call expect(stat == HALOEX_ERROR_MPI, "MPI is not started against the caller's wish")
    call me%create()
    call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierror)
    call MPI_Comm_size(me%node_comm, rank_count, ierror)
    call expect(all([me%rank, me%node_rank] == rank), "the rank is MPI's")
    call expect(all([me%rank_count, me%node_rank_count] == rank_count), "one node holds all ranks")
    call expect(me%device == -1 .and. me%device_memory_bytes == 0, "no GPU is taken unasked")
    call expect(me%host_memory_bytes > 0 .and. me%host_memory_bytes <= node_bytes()/rank_count, "memory is shared out")
    call expect(index(me%description(), new_line("a")//me%prefix//"host memory") > 0, "each line has the prefix")

    call second%create(start_mpi=.false., prefix_digits=2)
    call second%print("one"//new_line("a")//"two  ")
    call second%free()
    call second%barrier(stat=stat)
    call expect(stat == HALOEX_ERROR_INVALID_ARGUMENT, "a freed handler is refused")
  end subroutine starts_and_adopts_mpi

  real(real64) function node_bytes()
    character(16) :: label
    integer :: unit

    open (newunit=unit, file="/proc/meminfo", action="read")
    read (unit, *) label, node_bytes
    close (unit)
    node_bytes = 1024*node_bytes
  end function node_bytes

  !> Runs with no GPU visible.
  subroutine refuses_on_all_ranks()
    type(haloex_rank) :: other

    call other%create(prefix_digits=merge(0, 5, me%rank == 0), stat=stat, errmsg=message)
    call expect(stat /= 0 .and. index(message, "prefix_digits is 0") > 0, "one rank's bad option fails all ranks")
    call other%create(use_device=me%rank == 0, stat=stat)
    call expect(stat == merge(HALOEX_ERROR_DEVICE, HALOEX_ERROR_MISMATCH, me%rank_count == 1), "ranks must agree on a device")
    call me%bind_device(stat, message)
    call expect(stat == HALOEX_ERROR_DEVICE .and. index(message, "no usable GPU") > 0, "binding needs a GPU")
    call haloex_device_check(stat)
    call expect(stat == HALOEX_ERROR_DEVICE .and. haloex_device_count() == 0, "the device check needs a GPU")
  end subroutine refuses_on_all_ranks

  subroutine times()
    real(real64) :: before, after, seconds

    call me%barrier(before)
    call me%tic()
    call me%barrier()
    seconds = me%toc()
    call me%barrier(after)
    call expect(seconds > 0 .and. seconds < after - before, "a timed span lies within the barriers around it")
    call expect(me%elapsed() == seconds, "elapsed repeats the last toc")
  end subroutine times

  subroutine reads_a_block(path)
    character(*), intent(in) :: path
    integer :: block(3), grid(3)

    block = HALOEX_DEFAULT_BLOCK
    call haloex_launch_read_block(path, block, stat=stat, errmsg=message)
    call expect(index(message, "no block_y") > 0 .and. all(block == [32, 8, 1]), "a failed read names the key and sets none")
    call haloex_launch_read_block(path, block, allow_missing=.true.)
    call haloex_launch_grid([2**24 + 1, 8, 5], block, grid)
    call expect(all(block == [64, 8, 2]) .and. all(grid == [2**18 + 1, 1, 3]), "the grid covers the cells")
  end subroutine reads_a_block

  subroutine binds_a_device()
    type(haloex_device_properties) :: properties
    type(haloex_context) :: context
    type(haloex_lists) :: nobody
    type(haloex_plan) :: plan
    integer :: gpus, rank, sharers

    call skip_without_gpu()
    gpus = haloex_device_count()
    call me%create(use_device=.true.)
    call expect(me%device == mod(me%rank, gpus), "ranks take the GPUs in turn")
    call haloex_device_get_properties(me%device, properties)
    sharers = count([(mod(rank, gpus) == me%device, rank=0, me%rank_count - 1)])
    call expect(me%device_memory_bytes == properties%memory_bytes/sharers, "a GPU's memory is shared out")
    call expect(properties%warp_size == 32 .and. all(properties%max_block == [1024, 1024, 64]), "the limits are CUDA's")
    call expect(properties%capability(1) >= 7 .and. len(haloex_device_name(properties)) > 0, "the GPU is named")
    if (me%rank == 0) call me%print(haloex_device_description(properties))

    ! A device plan needs a current context.
    call context%create(HALOEX_COMM_WORLD)
    call plan%create(context, 1, nobody, memory=HALOEX_MEMORY_DEVICE)
    call haloex_device_check()
    call haloex_device_get_properties(gpus, properties, stat)
    call expect(stat == HALOEX_ERROR_INVALID_ARGUMENT, "a GPU that does not exist is refused")
  end subroutine binds_a_device
end program handler
