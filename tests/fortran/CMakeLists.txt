# For any Fortran test: modules test_gpu (the CUDA driver, loaded at run time) and test_job.
add_library(haloex_test_support STATIC support/gpu.c support/test_gpu.f90 support/test_job.f90)
set_target_properties(haloex_test_support PROPERTIES Fortran_MODULE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/support")
target_include_directories(haloex_test_support PUBLIC "${CMAKE_CURRENT_BINARY_DIR}/support")
target_link_libraries(haloex_test_support PUBLIC haloex::fortran ${CMAKE_DL_LIBS})

add_executable(test_fortran
  main.f90 bad_input.f90 blocks.f90 complex.f90 gaps.f90 grids.f90 objects.F90 patterns.f90 sections.f90
  streams.f90 typed.F90 values.f90)
add_executable(test_lifetime lifetime.f90)
target_link_libraries(test_fortran PRIVATE haloex_test_support)
target_link_libraries(test_lifetime PRIVATE haloex_test_support)
target_compile_definitions(test_fortran PRIVATE "HALOEX_PROJECT_VERSION=\"${PROJECT_VERSION}\""
  $<$<BOOL:${MPI_Fortran_HAVE_F08_MODULE}>:HALOEX_HAVE_MPI_F08>)
set_source_files_properties(gaps.f90 sections.f90 PROPERTIES COMPILE_OPTIONS -O2)

haloex_add_mpi_test(NAME fortran_matches_a_serial_computation COMMAND test_fortran plans rings blocks RANKS 1 2 3 4 7)
haloex_add_mpi_test(NAME fortran_takes_any_array_and_communicator COMMAND test_fortran objects sections gaps complex RANKS 1 3)
haloex_add_mpi_test(NAME fortran_grids_work_as_the_manual_shows COMMAND test_fortran grids RANKS 1 2 6)
haloex_add_mpi_test(NAME fortran_names_bad_input COMMAND test_fortran bad_input RANKS 1 2 3)
haloex_add_mpi_test(NAME fortran_objects_may_outlive_mpi COMMAND test_lifetime RANKS 2)
haloex_add_mpi_test(NAME fortran_failure_without_stat_ends_the_job COMMAND test_lifetime fail RANKS 2
  FAILS_WITH "haloex: rank 1: plan \"velocity\": end was called without begin.*HALOEX_ERROR_INVALID_STATE")

# Starting a job on a GPU takes longer than these suites do, so they share launches.
haloex_add_mpi_test(NAME fortran_on_the_device_matches_a_serial_computation
  COMMAND test_fortran device plans rings gaps grids complex RANKS 1 2 4 LABELS device)
haloex_add_mpi_test(NAME fortran_on_the_device_keeps_stream_order_and_names_bad_input
  COMMAND test_fortran device streams objects blocks bad_input RANKS 2 LABELS device ENV HALOEX_SIMULATED_HIDDEN=1)
if(TARGET haloex_simulated_cuda) # Any MPI can read the simulator's device memory.
  haloex_add_mpi_test(NAME fortran_passes_device_memory_to_a_cuda_aware_mpi COMMAND test_fortran device blocks streams
    RANKS 2 LABELS simulated ENV HALOEX_CUDA_AWARE=1
    "LD_LIBRARY_PATH=$<TARGET_FILE_DIR:haloex_simulated_cuda>")
endif()
