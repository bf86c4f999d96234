find_package(OpenMP COMPONENTS Fortran)
if(NOT OpenMP_Fortran_FOUND OR NOT TARGET haloex_test_support)
  return()
endif()

add_executable(test_team team.f90)
target_link_libraries(test_team PRIVATE haloex_test_support OpenMP::OpenMP_Fortran)
# OpenMP's own waits would spin on cores that other threads and ranks need.
set(passive OMP_WAIT_POLICY=passive)
haloex_add_mpi_test(NAME a_team_gives_the_bits_of_one_thread COMMAND test_team bits RANKS 1 2 ENV ${passive})
haloex_add_mpi_test(NAME a_team_gives_the_bits_of_one_thread_over_mpi COMMAND test_team bits RANKS 2
  ENV ${passive} HALOEX_TRANSPORT=mpi)
haloex_add_mpi_test(NAME a_misused_team_fails_on_all_threads COMMAND test_team misuse RANKS 1 ENV ${passive})
haloex_add_mpi_test(NAME a_team_that_is_not_whole_is_reported_and_times_out COMMAND test_team hangs RANKS 1
  ENV ${passive} HALOEX_HANG_REPORT=0.1 HALOEX_TIMEOUT=0.5
  PRINTS "has waited [0-9]+ms for thread 2 to enter a team of 3" "has waited [0-9]+ms for thread 0 to enter a team of 3"
    "has waited [0-9]+ms for thread 0 to leave a team of 3")
