!> GPU memory, streams, events and graphs for tests (gpu.c). A failed call ends the process.
module test_gpu
  use, intrinsic :: iso_c_binding, only: c_int, c_int64_t, c_ptr
  implicit none
  private
  public :: gpu_start, gpu_alloc, gpu_alloc_managed, gpu_free, gpu_copy, gpu_copy_async
  public :: gpu_stream, gpu_stream_free, gpu_sync, gpu_delay, gpu_event, gpu_event_free, gpu_record
  public :: gpu_capture_begin, gpu_capture_end, gpu_graph_launch, gpu_graph_free

  interface
    !> Makes this rank's GPU current, or exits with 77. Call it before MPI_Init.
    subroutine gpu_start() bind(C)
      implicit none
    end subroutine gpu_start

    type(c_ptr) function gpu_alloc(bytes) bind(C)
      import :: c_int64_t, c_ptr
      implicit none
      integer(c_int64_t), value :: bytes
    end function gpu_alloc

    type(c_ptr) function gpu_alloc_managed(bytes) bind(C)
      import :: c_int64_t, c_ptr
      implicit none
      integer(c_int64_t), value :: bytes
    end function gpu_alloc_managed

    subroutine gpu_free(address) bind(C)
      import :: c_ptr
      implicit none
      type(c_ptr), value :: address
    end subroutine gpu_free

    !> Copies in any direction on the default stream, and waits.
    subroutine gpu_copy(to, from, bytes) bind(C)
      import :: c_int64_t, c_ptr
      implicit none
      type(c_ptr), value :: to, from
      integer(c_int64_t), value :: bytes
    end subroutine gpu_copy

    subroutine gpu_copy_async(to, from, bytes, stream) bind(C)
      import :: c_int64_t, c_ptr
      implicit none
      type(c_ptr), value :: to, from, stream
      integer(c_int64_t), value :: bytes
    end subroutine gpu_copy_async

    !> A stream that does not wait for the default one.
    type(c_ptr) function gpu_stream() bind(C)
      import :: c_ptr
      implicit none
    end function gpu_stream

    subroutine gpu_stream_free(stream) bind(C)
      import :: c_ptr
      implicit none
      type(c_ptr), value :: stream
    end subroutine gpu_stream_free

    subroutine gpu_sync(stream) bind(C)
      import :: c_ptr
      implicit none
      type(c_ptr), value :: stream
    end subroutine gpu_sync

    !> Holds up later work on `stream`, as a slow kernel would.
    subroutine gpu_delay(stream, milliseconds) bind(C)
      import :: c_int, c_ptr
      implicit none
      type(c_ptr), value :: stream
      integer(c_int), value :: milliseconds
    end subroutine gpu_delay

    type(c_ptr) function gpu_event() bind(C)
      import :: c_ptr
      implicit none
    end function gpu_event

    subroutine gpu_event_free(event) bind(C)
      import :: c_ptr
      implicit none
      type(c_ptr), value :: event
    end subroutine gpu_event_free

    subroutine gpu_record(event, stream) bind(C)
      import :: c_ptr
      implicit none
      type(c_ptr), value :: event, stream
    end subroutine gpu_record

    subroutine gpu_capture_begin(stream) bind(C)
      import :: c_ptr
      implicit none
      type(c_ptr), value :: stream
    end subroutine gpu_capture_begin

    !> The captured graph, ready to launch.
    type(c_ptr) function gpu_capture_end(stream) bind(C)
      import :: c_ptr
      implicit none
      type(c_ptr), value :: stream
    end function gpu_capture_end

    subroutine gpu_graph_launch(graph, stream) bind(C)
      import :: c_ptr
      implicit none
      type(c_ptr), value :: graph, stream
    end subroutine gpu_graph_launch

    subroutine gpu_graph_free(graph) bind(C)
      import :: c_ptr
      implicit none
      type(c_ptr), value :: graph
    end subroutine gpu_graph_free
  end interface
end module test_gpu
