# Tests of the kernels that only the simulator's control over schedules makes possible.
if(NOT TARGET haloex_simulated_grids)
  message(FATAL_ERROR "tests/kernels needs tests/simulator before it in HALOEX_TEST_FOLDERS")
endif()

enable_language(CXX)

add_executable(simulated_grids grids.cpp)
target_link_libraries(simulated_grids PRIVATE haloex_simulated_grids)
add_test(NAME the_simulator_runs_grids_as_a_gpu_does COMMAND simulated_grids)

set(source "${PROJECT_SOURCE_DIR}/csrc/kernels")
set(copy "${CMAKE_CURRENT_BINARY_DIR}/mutated")
file(GLOB kernel_files CONFIGURE_DEPENDS "${source}/*")
string(REPLACE "${source}/" "${copy}/" copied_files "${kernel_files}")
add_custom_command(OUTPUT ${copied_files} DEPENDS ${kernel_files} mutants.cmake VERBATIM
  COMMAND "${CMAKE_COMMAND}" "-DSOURCE=${source}" "-DCOPY=${copy}" -P "${CMAKE_CURRENT_SOURCE_DIR}/mutants.cmake"
  COMMAND "${CMAKE_COMMAND}" -E touch ${copied_files})
add_custom_target(haloex_mutated_sources DEPENDS ${copied_files})

add_executable(simulated_protocol protocol.cpp)
target_include_directories(simulated_protocol PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(simulated_protocol PRIVATE haloex_simulated_grids)
add_dependencies(simulated_protocol haloex_mutated_sources)
add_test(NAME the_kernels_keep_the_protocol_under_random_schedules COMMAND simulated_protocol)
foreach(mutant IN ITEMS no_count_of_blocks no_wait_for_own_grid no_release no_doorbell no_doorbell_reset
    no_verdict no_doubt no_live_round no_claim no_wait_for_the_copy no_look_after_the_claim
    no_second_mark no_clearing_of_marks no_patience_for_a_value no_release_for_a_value
    no_count_of_gather_blocks no_barrier_before_the_count no_wait_for_all_peers)
  add_test(NAME random_schedules_find_${mutant} COMMAND simulated_protocol 20000)
  set_tests_properties(random_schedules_find_${mutant} PROPERTIES
    ENVIRONMENT HALOEX_TEST_MUTANT=${mutant} PASS_REGULAR_EXPRESSION "FAILED with seed")
endforeach()
