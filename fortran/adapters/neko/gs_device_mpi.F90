!> Neko's gather-scatter on the GPU, through haloex. Replaces src/gs/bcknd/device/gs_device_mpi.F90.
!>
!> Define HALOEX_NEKO_UNTAGGED where `nbsend` has no tag and there are no fused rounds: in Neko up to January 2026,
!> 1.0 included. HALOEX_NEKO_2024 is an older name for it.
#if defined(HALOEX_NEKO_2024) && !defined(HALOEX_NEKO_UNTAGGED)
#define HALOEX_NEKO_UNTAGGED
#endif

module gs_device_mpi
  use, intrinsic :: iso_c_binding, only: c_ptr
  use gs_comm, only: gs_comm_t
  use haloex, only: haloex_array, haloex_plan, HALOEX_F32, HALOEX_F64, HALOEX_MEMORY_DEVICE
  use num_types, only: rp
  use stack, only: stack_i4_t
  implicit none
  private

  integer, parameter :: element = merge(HALOEX_F32, HALOEX_F64, storage_size(1.0_rp) == 32)

  type, public, extends(gs_comm_t) :: gs_device_mpi_t
    !> Set by Neko's tuner, and ignored: there is one strategy.
    integer :: nb_strtgy = 0
    type(haloex_plan), private :: plan
  contains
    procedure, pass(this) :: init, free, nbsend, nbrecv, nbwait
#ifndef HALOEX_NEKO_UNTAGGED
    procedure, pass(this) :: init_vec, nbsend_vec, nbrecv_vec, nbwait_vec
#endif
  end type gs_device_mpi_t

contains

#define BACKEND_TYPE gs_device_mpi_t
#define BACKEND_NAME "gs_device_mpi"
#define BACKEND_MEMORY HALOEX_MEMORY_DEVICE
#include "haloex_gs.inc"
end module gs_device_mpi
