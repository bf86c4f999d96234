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

haloex_add_simulated_objects(haloex_mutated_kernels "${copy}/exchange.cu")
target_compile_options(haloex_mutated_kernels PRIVATE -include "${CMAKE_CURRENT_SOURCE_DIR}/mutant.h")
add_dependencies(haloex_mutated_kernels haloex_mutated_sources)
haloex_add_simulated_driver(haloex_mutated_cuda driver haloex_mutated_kernels)

# The engine's own tests must notice each fault, and must pass on the same driver without one.
if(TARGET engine_tests)
  function(add_mutant_test name mutant seconds)
    haloex_add_mpi_test(NAME ${name} COMMAND engine_tests device long_messages_of_every_form_are_exact stress RANKS 2
      ENV HALOEX_TEST_MUTANT=${mutant} HALOEX_TIMEOUT=${seconds} HALOEX_SIMULATED_MPS=1 OMPI_MCA_mpi_yield_when_idle=1
      "LD_LIBRARY_PATH=$<TARGET_FILE_DIR:haloex_mutated_cuda>:$ENV{LD_LIBRARY_PATH}" LABELS simulated ${ARGN})
  endfunction()
  # A wrong value, a sequence flag of the wrong round, or a deadlock.
  set(found "entry [0-9]+ of [0-9]+ is|Mismatch|Timeout")
  add_mutant_test(tests_pass_without_a_mutant none 30)
  add_mutant_test(tests_fail_without_the_count_of_blocks no_count_of_blocks 2 FAILS_WITH "${found}")
  add_mutant_test(tests_fail_without_the_wait_for_the_own_grid no_wait_for_own_grid 2 FAILS_WITH "${found}")
endif()
