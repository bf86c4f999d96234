# A few seconds of seeded faults. `run` makes a long campaign of them.
haloex_add_cargo_example(fault_tests)

set(yield OMPI_MCA_mpi_yield_when_idle=1)
haloex_add_mpi_test(NAME faults_on_the_host_break_no_guarantee
  COMMAND fault_tests host --scenarios 60 --seconds 3 RANKS 3 ENV ${yield})
haloex_add_mpi_test(NAME faults_on_the_gpu_break_no_guarantee
  COMMAND fault_tests device --scenarios 30 --seconds 3 RANKS 3 ENV ${yield} LABELS device)
if(HALOEX_NVSHMEM)
  haloex_add_mpi_test(NAME faults_over_nvshmem_break_no_guarantee
    COMMAND fault_tests device --nvshmem --scenarios 60 --seconds 20 RANKS 4
    ENV ${yield} "HALOEX_NVSHMEM_PLUGIN=${HALOEX_LIBRARY_DIR}/libhaloex_nvshmem.so" LABELS device)
endif()

# A short message would pass for a later ring's, and a longer one is read from the array when the receiver asks.
foreach(entries IN ITEMS 10 5000)
  haloex_add_mpi_test(NAME a_ring_of_${entries}_entries_may_time_out_at_each_message
    COMMAND fault_tests host --front ring --each-timeout --entries ${entries} --scenarios 0 RANKS 2 ENV ${yield})
endforeach()

haloex_add_mpi_test(NAME each_allocation_of_set_up_and_tuning_may_fail_on_the_host
  COMMAND fault_tests host --each-allocation --with-tuning --scenarios 0 RANKS 2 ENV ${yield})
haloex_add_mpi_test(NAME each_allocation_of_set_up_may_fail_on_the_gpu
  COMMAND fault_tests device --each-allocation --scenarios 0 RANKS 2 LABELS simulated
  ENV ${yield} "LD_LIBRARY_PATH=$<TARGET_FILE_DIR:haloex_simulated_cuda>:$ENV{LD_LIBRARY_PATH}")

add_test(NAME a_killed_job_leaves_nothing_in_dev_shm
  COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/run" $<TARGET_FILE:fault_tests> host 3 3 --scenarios 0 --kill)
list(JOIN MPIEXEC_PREFLAGS " " flags)
set_tests_properties(a_killed_job_leaves_nothing_in_dev_shm PROPERTIES
  ENVIRONMENT "HALOEX_TEST_LAUNCHER=${MPIEXEC_EXECUTABLE} ${flags}" LABELS np3 TIMEOUT 120)
