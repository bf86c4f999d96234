!> A program written for release 0.1.0, which uses every public name of the module, with every argument by keyword.
!> It runs on two ranks with no GPU. Four of its procedures come from typed.inc, one for each element type.
program released_names
  use, intrinsic :: iso_c_binding, only: c_double, c_float, c_int32_t, c_int64_t, c_loc, c_null_ptr, c_ptr
  ! allow(use-all)
  use haloex
  use mpi_f08, only: MPI_COMM_WORLD
  implicit none
  type(c_ptr), parameter :: null = c_null_ptr
  type(haloex_rank) :: me
  type(haloex_context) :: context
  type(haloex_lists) :: send, recv
  type(haloex_plan) :: plan
  type(haloex_gather) :: gather
  type(haloex_ring) :: ring
  integer :: other, s
  character(300) :: m

  call me%create(use_device=.false., start_mpi=.true., threads=.false., prefix_digits=2, stat=s, errmsg=m); call ok()
  other = 1 - me%rank
  call context%create(comm=MPI_COMM_WORLD, stat=s, errmsg=m); call ok()
  call context%free(stat=s, errmsg=m); call ok()
  call context%create(comm=HALOEX_COMM_WORLD, stat=s, errmsg=m); call ok()
  call send%add(rank=other, indices=[1])
  call recv%add(ranks=[other], counts=[1], indices=[2])
  call constants()
  call typed_f32()
  call typed_f64()
  call typed_i32()
  call typed_i64()
  call grids_and_layouts()
  call building_blocks()
  call rank_handler()
  call haloex_print(prefix=me%prefix, message="haloex " // haloex_version() // " serves this program")
  call me%finalize(stat=s, errmsg=m); call ok()

contains

  subroutine ok()
    if (s /= HALOEX_OK) call me%abort(code=s, message=haloex_status_name(status=s) // ": " // trim(m))
  end subroutine ok

  subroutine expect(condition, what)
    logical, intent(in) :: condition
    character(*), intent(in) :: what
    if (.not. condition) call me%error_stop(message="wrong: " // what)
  end subroutine expect

  subroutine constants()
    logical, parameter :: is_a_constant = HALOEX_WITH_NVSHMEM
    integer :: i
    call expect(all([HALOEX_OK, HALOEX_ERROR_INVALID_ARGUMENT, HALOEX_ERROR_INVALID_STATE, HALOEX_ERROR_MISMATCH, &
      HALOEX_ERROR_UNREACHABLE, HALOEX_ERROR_SETTING, HALOEX_ERROR_LIMIT, HALOEX_ERROR_OUT_OF_MEMORY, HALOEX_ERROR_TIMEOUT, &
      HALOEX_ERROR_PEER_FAILED, HALOEX_ERROR_MPI, HALOEX_ERROR_DEVICE, HALOEX_ERROR_UNSUPPORTED, HALOEX_ERROR_INTERNAL] &
      == [(i, i=0, 13)]), "statuses")
    call expect(all([HALOEX_ELEMENT_UNKNOWN, HALOEX_F32, HALOEX_F64, HALOEX_I32, HALOEX_I64] == [(i, i=0, 4)]), "elements")
    call expect(all([HALOEX_OP_ADD, HALOEX_OP_MUL, HALOEX_OP_MIN, HALOEX_OP_MAX, HALOEX_OP_COPY] == [(i, i=1, 5)]), "ops")
    call expect(all([HALOEX_TRANSPORT_NONE, HALOEX_TRANSPORT_SHM, HALOEX_TRANSPORT_MPI, HALOEX_TRANSPORT_STAGED, &
      HALOEX_TRANSPORT_IPC, HALOEX_TRANSPORT_NVSHMEM, HALOEX_TRANSPORT_LOCAL] == [(i, i=0, 6)]), "transports")
    call expect(all([HALOEX_MEMORY_HOST, HALOEX_MEMORY_DEVICE, HALOEX_LAST_AXIS_FASTEST, HALOEX_FIRST_AXIS_FASTEST, &
      HALOEX_DEFAULT_BLOCK, HALOEX_COMM_WORLD] == [1, 2, 1, 2, 32, 8, 1, -2147483647]), "other codes")
    call expect(all([HALOEX_SIZE_UNKNOWN, HALOEX_SIZE_NOT_CONTIGUOUS] == [-1, -2]), "sizes")
    print *, "built with NVSHMEM:", is_a_constant
  end subroutine constants

#define TYPED typed_f32
#define ELEMENT_TYPE real(c_float)
#define ELEMENT HALOEX_F32
#include "typed.inc"
#define TYPED typed_f64
#define ELEMENT_TYPE real(c_double)
#define ELEMENT HALOEX_F64
#include "typed.inc"
#define TYPED typed_i32
#define ELEMENT_TYPE integer(c_int32_t)
#define ELEMENT HALOEX_I32
#include "typed.inc"
#define TYPED typed_i64
#define ELEMENT_TYPE integer(c_int64_t)
#define ELEMENT HALOEX_I64
#include "typed.inc"

  subroutine grids_and_layouts()
    type(haloex_layout) :: layout
    type(haloex_peer_layout) :: peer
    call haloex_grid_create_plan(plan=plan, context=context, ranks=[2], shape=[6], halo=[1], periodic=[.true.], corners=.false., &
      padding=[1], rank_order=HALOEX_FIRST_AXIS_FASTEST, element=HALOEX_F32, memory=HALOEX_MEMORY_HOST, max_components=1, &
      transports="mpi", name="grid", stat=s, errmsg=m)
    call ok()
    call plan%layout(layout=layout, stat=s, errmsg=m); call ok()
    call plan%free(stat=s, errmsg=m); call ok()
    peer = layout%peers(1)
    call expect(layout%element == HALOEX_F32 .and. layout%memory == HALOEX_MEMORY_HOST .and. layout%slab_stride >= 2 .and. &
      all([layout%length, layout%send_total, layout%recv_total] == [6, 2, 2]), "layout")
    call expect(peer%rank == other .and. haloex_transport_name(transport=peer%transport) == "mpi" .and. &
      all([peer%send_count, peer%recv_count, peer%send_offset, peer%recv_offset, peer%remote_offset] == [2, 2, 0, 0, 0]), "peer")
    ! A constructor without keywords depends on the order of the components, and on their number.
    layout = haloex_layout(1, 2, 3, 4, 5, 6, [haloex_peer_layout(1, 2, 3, 4, 5, 6, 7)])
    call expect(layout%slab_stride == 6 .and. layout%peers(1)%remote_offset == 7, "constructors")
  end subroutine grids_and_layouts

  subroutine building_blocks()
    integer(c_int32_t), target, asynchronous :: v(2)
    type(c_ptr) :: reqs, p
    integer :: number, flag
    v = [me%rank + 1, 0]
    p = c_loc(v)
    call haloex_init_reqs(n=2, comm=HALOEX_COMM_WORLD, reqs=reqs, stat=s, errmsg=m); call ok()
    call haloex_irecv(buf=p, offset_bytes=4, bytes=4, rank=other, tag=3, reqs=reqs, i=1, stat=s, errmsg=m); call ok()
    call haloex_isend(buf=p, offset_bytes=0, bytes=4, rank=other, tag=3, reqs=reqs, i=2, stat=s, errmsg=m); call ok()
    call haloex_waitany(n=1, reqs=reqs, i=number, stat=s, errmsg=m); call ok()
    call haloex_waitall(n=2, reqs=reqs, stat=s, errmsg=m); call ok()
    call haloex_test(reqs=reqs, i=2, flag=flag, stat=s, errmsg=m); call ok()
    call haloex_free_reqs(reqs=reqs, stat=s, errmsg=m); call ok()
    call expect(number == 1 .and. flag == 1 .and. v(2) == other + 1, "requests")

    call haloex_gs_pack(element=HALOEX_I32, u=p, buf=p, dof=p, offset=0, n=1, stream=null, stat=s, errmsg=m); call no_gpu()
    call haloex_gs_unpack(element=HALOEX_I32, u=p, op=HALOEX_OP_ADD, buf=p, dof=p, offset=0, n=1, stream=null, &
      stat=s, errmsg=m)
    call no_gpu()
    call haloex_gs_pack_vec(element=HALOEX_I32, u=p, buf=p, dof=p, offset=0, n=1, nc=1, ns=1, stream=null, &
      stat=s, errmsg=m)
    call no_gpu()
    call haloex_gs_unpack_vec(element=HALOEX_I32, u=p, op=HALOEX_OP_ADD, buf=p, dof=p, offset=0, n=1, nc=1, ns=1, stream=null, &
      stat=s, errmsg=m)
    call no_gpu()
  end subroutine building_blocks

  subroutine no_gpu()
    call expect(s == HALOEX_ERROR_DEVICE, "the status without a GPU")
  end subroutine no_gpu

  subroutine rank_handler()
    type(haloex_rank) :: second
    type(haloex_device_properties) :: properties
    real(c_double) :: seconds
    integer :: block(3), grid(3)
    call expect(all([me%rank_count, me%node_rank, me%node_rank_count, me%device] == [2, me%rank, 2, -1]) .and. &
      me%node_comm /= -1 .and. me%host_memory_bytes > 0 .and. me%device_memory_bytes == 0, "the rank's facts")
    call me%print(message=me%description())
    call me%barrier(seconds=seconds, stat=s, errmsg=m); call ok()
    call me%tic()
    seconds = me%toc()
    call expect(me%elapsed() == seconds, "the timer")
    call second%create()
    call second%bind_device(stat=s, errmsg=m); call no_gpu()
    call second%free(stat=s, errmsg=m); call ok()

    properties = haloex_device_properties(name="a", uuid=0, memory_bytes=1, shared_bytes_per_block=2, constant_bytes=3, &
      l2_cache_bytes=4, registers_per_block=5, warp_size=6, max_threads_per_block=7, max_block=[8, 9, 10], &
      max_threads_per_processor=11, processors=12, clock_khz=13, capability=[14, 15])
    properties%name(2) = achar(0)
    call expect(pure_names(properties) == "a", "the GPU's name")
    call expect(index(haloex_device_description(properties=properties), "14.15") > 0, "the GPU's description")
    call haloex_device_get_properties(device=haloex_device_count(), properties=properties, stat=s, errmsg=m); call no_gpu()
    call haloex_device_check(stat=s, errmsg=m); call no_gpu()
    block = HALOEX_DEFAULT_BLOCK
    call haloex_launch_read_block(path="/dev/null", block=block, allow_missing=.true., stat=s, errmsg=m); call ok()
    call haloex_launch_grid(cells=[65, 8, 3], block=block, grid=grid, stat=s, errmsg=m); call ok()
    call expect(all(grid == [3, 1, 3]), "the launch grid")
  end subroutine rank_handler

  !> These two were pure, so users may call them from pure procedures.
  pure function pure_names(properties) result(name)
    type(haloex_device_properties), intent(in) :: properties
    character(:), allocatable :: name
    name = me%description()
    name = haloex_device_name(properties=properties)
  end function pure_names
end program released_names
