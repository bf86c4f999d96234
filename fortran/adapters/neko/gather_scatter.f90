!> All of Neko's gather-scatter (dssum), through haloex. Replaces src/gs/gather_scatter.f90 in every generation of Neko.
!>
!> The file needs no preprocessor, so that it keeps its name in Neko's build files.
module gather_scatter
  use, intrinsic :: iso_c_binding, only: c_null_ptr, c_ptr
  use dofmap, only: dofmap_t
  use gs_bcknd, only: GS_BCKND_CPU, GS_BCKND_DEV, GS_BCKND_SX
  ! Each generation has its own set of GS_COMM_* constants. Using the whole module passes on those that there are.
  ! allow(use-all)
  use gs_comm
  use gs_ops, only: GS_OP_ADD, GS_OP_MAX, GS_OP_MIN, GS_OP_MUL
  use haloex, only: haloex_array, haloex_gather, haloex_team
  use num_types, only: rp
  implicit none
  public
  private :: c_null_ptr, c_ptr, dofmap_t, gs_comm_t, haloex_array, haloex_gather, haloex_team, rp
  private :: max_components, stream_choice
  private :: gs_init, gs_free, gs_op_fld, gs_op_r4, gs_op_vector, gs_op_r3, gs_op_vector3
  private :: exchange, exchange_on_host, exchange_on_device
  private :: locate, element_type, haloex_op, host_waits_are_asked_for, refuse

  integer, parameter :: max_components = 3

  !> Neko's Schwarz smoother sets `gs%bcknd%gs_stream` between operations.
  type :: stream_choice
    type(c_ptr) :: gs_stream = c_null_ptr
  end type stream_choice

  type :: gs_t
    type(dofmap_t), pointer :: dofmap => null()
    type(stream_choice) :: bcknd
    type(haloex_gather), private :: gather
    type(haloex_team), private :: team
    !> Neko's own `op` works on this many values too, whatever length its caller names.
    integer, private :: points = 0
    logical, private :: on_device = .false.
    logical, private :: host_waits = .false.
    !> Stands in for Neko's main stream in a parallel region.
    type(c_ptr), private :: own_stream = c_null_ptr
  contains
    procedure :: init => gs_init
    procedure :: free => gs_free
    procedure, private :: gs_op_fld, gs_op_r4
    procedure :: gs_op_vector, gs_op_r3, gs_op_vector3
    generic :: op => gs_op_fld, gs_op_r4, gs_op_vector, gs_op_r3, gs_op_vector3
  end type gs_t

contains

  !> Collective over NEKO_COMM. `comm_bcknd` has no effect, because haloex chooses a transport for each peer.
  subroutine gs_init(gs, dofmap, bcknd, comm_bcknd)
    use comm, only: NEKO_COMM
    use device, only: glb_cmd_queue
    use haloex, only: haloex_context, HALOEX_MEMORY_DEVICE, HALOEX_MEMORY_HOST, haloex_version
    use logger, only: neko_log
    use neko_config, only: NEKO_BCKND_CUDA, NEKO_BCKND_DEVICE, NEKO_BCKND_HIP
    class(gs_t), intent(inout) :: gs
    type(dofmap_t), intent(inout), target :: dofmap
    integer, intent(in), optional :: bcknd, comm_bcknd
    type(haloex_context) :: context
    character(32) :: name

    call gs%free()
    gs%on_device = NEKO_BCKND_DEVICE == 1
    if (present(bcknd)) then
      if (all(bcknd /= [GS_BCKND_CPU, GS_BCKND_SX, GS_BCKND_DEV])) call refuse("bcknd", bcknd, "use GS_BCKND_CPU or GS_BCKND_DEV")
      gs%on_device = bcknd == GS_BCKND_DEV
    end if
    if (gs%on_device .and. all([NEKO_BCKND_CUDA, NEKO_BCKND_HIP] /= 1)) then
      call refuse("bcknd", GS_BCKND_DEV, "this needs a build for CUDA or HIP, so keep Neko's own gather_scatter.f90")
    end if

    call neko_log%section("Gather-Scatter")
    call neko_log%message("Backend      : haloex "//haloex_version())
    call neko_log%end_section()

    gs%dofmap => dofmap
    gs%points = dofmap%size()
    write (name, "(a, i0)") "gs_t with lx = ", size(dofmap%dof, 1)
    call context%create(NEKO_COMM%MPI_VAL)
    call gs%gather%create(context, dofmap%dof, element=element_type(), max_components=max_components, name=name, &
                          memory=merge(HALOEX_MEMORY_DEVICE, HALOEX_MEMORY_HOST, gs%on_device))
    call context%free()

    if (gs%on_device) then
      gs%bcknd%gs_stream = glb_cmd_queue
      gs%host_waits = host_waits_are_asked_for()
    else
!$    call gs%team%create()
    end if
  end subroutine gs_init

  subroutine gs_free(gs)
    use, intrinsic :: iso_c_binding, only: c_associated
    use device, only: device_stream_destroy
    class(gs_t), intent(inout) :: gs

    call gs%gather%free()
    call gs%team%free()
    if (c_associated(gs%own_stream)) call device_stream_destroy(gs%own_stream)
    gs%own_stream = c_null_ptr
    gs%dofmap => null()
  end subroutine gs_free

  subroutine gs_op_fld(gs, u, op, event)
    use field, only: field_t
    class(gs_t), intent(inout) :: gs
    type(field_t), intent(inout) :: u
    integer, intent(in) :: op
    type(c_ptr), intent(inout), optional :: event

    call gs_op_vector(gs, u%x, size(u%x), op, event)
  end subroutine gs_op_fld

  subroutine gs_op_r4(gs, u, n, op, event)
    class(gs_t), intent(inout) :: gs
    real(kind=rp), intent(inout), contiguous :: u(:, :, :, :)
    integer, intent(in) :: n, op
    type(c_ptr), intent(inout), optional :: event

    call gs_op_vector(gs, u, n, op, event)
  end subroutine gs_op_r4

  subroutine gs_op_vector(gs, u, n, op, event)
    class(gs_t), intent(inout) :: gs
    integer, intent(in) :: n, op
    real(kind=rp), intent(inout), target :: u(n)
    type(c_ptr), intent(inout), optional :: event
    type(haloex_array) :: components(1)

    call locate(gs, u, components(1))
    call exchange(gs, components, op, event)
  end subroutine gs_op_vector

  subroutine gs_op_r3(gs, u1, u2, u3, n, op, event)
    class(gs_t), intent(inout) :: gs
    real(kind=rp), intent(inout), contiguous :: u1(:, :, :, :), u2(:, :, :, :), u3(:, :, :, :)
    integer, intent(in) :: n, op
    type(c_ptr), intent(inout), optional :: event

    call gs_op_vector3(gs, u1, u2, u3, n, op, event)
  end subroutine gs_op_r3

  subroutine gs_op_vector3(gs, u1, u2, u3, n, op, event)
    class(gs_t), intent(inout) :: gs
    integer, intent(in) :: n, op
    real(kind=rp), intent(inout), target :: u1(n), u2(n), u3(n)
    type(c_ptr), intent(inout), optional :: event
    type(haloex_array) :: components(3)

    call locate(gs, u1, components(1))
    call locate(gs, u2, components(2))
    call locate(gs, u3, components(3))
    call exchange(gs, components, op, event)
  end subroutine gs_op_vector3

  subroutine exchange(gs, components, op, event)
    use profiler, only: profiler_end_region, profiler_start_region
    type(gs_t), intent(inout) :: gs
    type(haloex_array), intent(in) :: components(:)
    integer, intent(in) :: op
    type(c_ptr), intent(in), optional :: event
    integer, parameter :: region = 5

    ! A rank with no elements has no peers, so none waits for it.
    if (gs%points == 0 .and. associated(gs%dofmap)) return
    call profiler_start_region("gather_scatter", region)
    if (gs%on_device) then
      call exchange_on_device(gs, components, op, event)
    else
      call exchange_on_host(gs, components, haloex_op(op))
    end if
    call profiler_end_region("gather_scatter", region)
  end subroutine exchange

  !> An OpenMP build shares a large operation among its threads, unless the caller is one of several already.
  subroutine exchange_on_host(gs, components, op)
!$  use omp_lib, only: omp_get_max_threads, omp_get_num_threads, omp_get_thread_num, omp_in_parallel
    type(gs_t), intent(inout) :: gs
    type(haloex_array), intent(in) :: components(:)
    integer, intent(in) :: op
!$  integer, parameter :: fewest_points_to_share = 16384

!$  if (gs%points >= fewest_points_to_share .and. omp_get_max_threads() > 1 .and. .not. omp_in_parallel()) then
      !$omp parallel
!$    call gs%team%enter(omp_get_thread_num(), omp_get_num_threads())
      !$omp master
!$    call gs%gather%exchange(components, op)
!$    call gs%team%leave()
      !$omp end master
      !$omp end parallel
!$    return
!$  end if
    call gs%gather%exchange(components, op)
  end subroutine exchange_on_host

  !> Queues the operation, and makes Neko's later work follow it.
  !>
  !> Stock Neko does so by blocking the host: in `op`, or in the caller's wait for `event`. Each such wait leaves the
  !> GPU idle until the next launch. But later work goes to the main stream, or to a second one that starts by waiting
  !> for it. So on the main stream its order is enough, and `event` is left unrecorded, which lets the caller's wait
  !> return at once.
  !>
  !> In a parallel region the threads share the main stream, and ranks can fill it in opposite orders. An operation
  !> that waited there for its peers could deadlock, so it takes a stream of its own, and the host waits.
  subroutine exchange_on_device(gs, components, op, event)
    use, intrinsic :: iso_c_binding, only: c_associated
!$  use omp_lib, only: omp_in_parallel
    use device, only: device_event_record, device_stream_create, device_sync, glb_cmd_queue
    type(gs_t), intent(inout) :: gs
    type(haloex_array), intent(in) :: components(:)
    integer, intent(in) :: op
    type(c_ptr), intent(in), optional :: event
    integer, parameter :: non_blocking = 1
    type(c_ptr) :: stream
    logical :: on_main_stream, among_threads, has_event, host_waits

    stream = gs%bcknd%gs_stream
    on_main_stream = c_associated(stream, glb_cmd_queue)
    among_threads = .false.
!$  among_threads = omp_in_parallel()
    if (among_threads .and. on_main_stream) then
      if (.not. c_associated(gs%own_stream)) call device_stream_create(gs%own_stream, non_blocking)
      call device_sync(stream)
      stream = gs%own_stream
    end if

    call gs%gather%exchange(components, haloex_op(op), stream=stream)

    host_waits = gs%host_waits .or. among_threads
    if (on_main_stream .and. .not. host_waits) return
    has_event = present(event)
    if (has_event) has_event = c_associated(event)
    if (has_event) call device_event_record(event, stream)
    if (host_waits .or. .not. has_event) call device_sync(stream)
  end subroutine exchange_on_device

  !> Finds where the values of `u` live. Neko maps no array of size zero to the GPU.
  subroutine locate(gs, u, values)
    use, intrinsic :: iso_c_binding, only: c_associated, c_loc
    use device, only: device_get_ptr
    type(gs_t), intent(inout) :: gs
    real(kind=rp), intent(in), target :: u(gs%points)
    type(haloex_array), intent(out) :: values

    values = haloex_array(c_null_ptr, gs%points, element_type())
    if (gs%points == 0) return
    values%data = c_loc(u)
    if (.not. gs%on_device) return
    values%data = device_get_ptr(u)
    ! Where the host and the GPU share one array, the host can read the result with no copy that would wait for it.
    if (c_associated(values%data, c_loc(u))) gs%host_waits = .true.
  end subroutine locate

  pure integer function element_type()
    use haloex, only: HALOEX_F32, HALOEX_F64

    element_type = merge(HALOEX_F32, HALOEX_F64, storage_size(1.0_rp) == 32)
  end function element_type

  integer function haloex_op(op)
    use haloex, only: HALOEX_OP_ADD, HALOEX_OP_MAX, HALOEX_OP_MIN, HALOEX_OP_MUL
    integer, intent(in) :: op
    integer, parameter :: neko_ops(4) = [GS_OP_ADD, GS_OP_MUL, GS_OP_MIN, GS_OP_MAX]
    integer, parameter :: haloex_ops(4) = [HALOEX_OP_ADD, HALOEX_OP_MUL, HALOEX_OP_MIN, HALOEX_OP_MAX]

    if (all(op /= neko_ops)) call refuse("op", op, "use GS_OP_ADD, GS_OP_MUL, GS_OP_MIN or GS_OP_MAX")
    haloex_op = sum(haloex_ops, mask=op == neko_ops)
  end function haloex_op

  logical function host_waits_are_asked_for()
    character(2) :: text

    call get_environment_variable("NEKO_GS_HOST_WAIT", text)
    host_waits_are_asked_for = text /= "" .and. text /= "0"
  end function host_waits_are_asked_for

  subroutine refuse(argument, given, remedy)
    use comm, only: pe_rank
    use utils, only: neko_error
    character(*), intent(in) :: argument, remedy
    integer, intent(in) :: given
    character(160) :: message

    write (message, "(a, i0, 3a, i0, 2a)") "gather_scatter on rank ", pe_rank, ": ", argument, " is ", given, "; ", remedy
    call neko_error(trim(message))
  end subroutine refuse
end module gather_scatter
