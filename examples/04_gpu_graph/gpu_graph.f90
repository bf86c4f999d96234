!> All ranks share one device array. A round sums it on a stream, and is then replayed as a CUDA graph.
!> Capture needs the transport ipc or nvshmem, so without NVSHMEM run this on one node.
program gpu_graph
  use, intrinsic :: iso_c_binding, only: c_double, c_ptr
  use cuda_driver, only: begin_capture, device_array, download, end_capture, launch, new_stream, upload
  use haloex, only: HALOEX_COMM_WORLD, HALOEX_MEMORY_DEVICE, HALOEX_OP_ADD, haloex_context, haloex_device_count, &
    haloex_lists, haloex_plan, haloex_rank
  implicit none
  integer, parameter :: n = 1000
  type(haloex_rank) :: me
  type(haloex_context) :: context
  type(haloex_lists) :: shared
  type(haloex_plan) :: plan
  type(c_ptr) :: u, stream, graph
  integer :: i, peer, step

  if (haloex_device_count() == 0) then
    print "(a)", "This example needs a GPU."
    stop 77
  end if
  call me%create(use_device=.true.)  ! starts MPI, and gives each rank a GPU
  u = device_array(n)
  stream = new_stream()

  do peer = 0, me%rank_count - 1
    if (peer /= me%rank) call shared%add(peer, [(i, i=1, n)])
  end do
  call context%create(HALOEX_COMM_WORLD)
  call plan%create(context, n, shared, memory=HALOEX_MEMORY_DEVICE)

  ! The call only queues the round. Kernels queued before and after it on the stream keep their order.
  call fill(1)
  call plan%exchange(u, HALOEX_OP_ADD, stream=stream)
  call check(1)

  ! A solver would capture its whole time step, with the round inside.
  call begin_capture(stream)
  call plan%exchange(u, HALOEX_OP_ADD, stream=stream)
  graph = end_capture(stream)
  do step = 2, 5
    call fill(step)
    call launch(graph, stream)
    call check(step)
  end do
  if (me%rank == 0) print "(a)", "Every replay is right."

  call plan%free()
  call context%free()
  call me%finalize()

contains

  subroutine fill(step)
    integer, intent(in) :: step

    call upload(u, [(real(i*step + me%rank, c_double), i=1, n)], stream)
  end subroutine fill

  subroutine check(step)
    integer, intent(in) :: step
    real(c_double) :: sums(n)

    call download(sums, u, stream)
    if (any(nint(sums) /= [(me%rank_count*(2*i*step + me%rank_count - 1)/2, i=1, n)])) call me%error_stop("wrong sums")
  end subroutine check
end program gpu_graph
