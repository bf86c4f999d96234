# haloex_add_adapter(<target> <name>) compiles a solver's adapter into the solver's own target, where it can use
# the solver's modules, and links haloex. The solver's files that define the same modules must be left out.
function(haloex_add_adapter target name)
  if(name STREQUAL "x3d2-omp")
    set(sources x3d2/omp_sendrecv.F90)
  elseif(name STREQUAL "x3d2-cuda")
    set(sources x3d2/cuda_sendrecv.F90)
  elseif(name STREQUAL "neko")
    set(sources neko/gs_mpi.F90 neko/gs_device_mpi.F90 neko/gs_device_shmem.F90)
  elseif(name STREQUAL "neko-gather-scatter")
    set(sources neko/gather_scatter.f90)
  elseif(name STREQUAL "neko-device-reductions")
    set(sources neko/device_mpi_reduce.c)
  elseif(name STREQUAL "neko-host-reductions")
    set(sources neko/mpi_allreduce.f90)
  elseif(name STREQUAL "adam")
    set(sources adam/adam_mpih_nvf_object.F90)
  else()
    message(FATAL_ERROR "haloex_add_adapter: there is no adapter '${name}'. Choose x3d2-omp, x3d2-cuda, adam, neko, "
      "neko-gather-scatter, neko-device-reductions or neko-host-reductions.")
  endif()
  if(NOT TARGET "${target}")
    message(FATAL_ERROR "haloex_add_adapter: '${target}' is not a target. Call it after add_library or add_executable.")
  endif()
  if(NOT TARGET haloex::fortran)
    message(FATAL_ERROR "haloex_add_adapter: haloex::fortran does not exist. Enable Fortran before adding haloex.")
  endif()

  get_property(source_dir GLOBAL PROPERTY HALOEX_FORTRAN_SOURCE_DIR)
  list(TRANSFORM sources PREPEND "${source_dir}/adapters/")
  target_sources(${target} PRIVATE ${sources})
  if(name STREQUAL "neko" AND (HALOEX_NEKO_UNTAGGED OR HALOEX_NEKO_2024)) # the second is an older name for the first
    set_property(SOURCE ${sources} TARGET_DIRECTORY ${target} APPEND PROPERTY COMPILE_DEFINITIONS HALOEX_NEKO_UNTAGGED)
  endif()

  # target_link_libraries refuses to mix its plain and keyword forms on a target; the properties take either.
  # The link is public because most compilers need haloex's module files wherever the adapter's are used.
  set_property(TARGET ${target} APPEND PROPERTY LINK_LIBRARIES haloex::fortran)
  set_property(TARGET ${target} APPEND PROPERTY INTERFACE_LINK_LIBRARIES haloex::fortran)
endfunction()
