# The cases are listed in program/main.rs. Few launches run many, since starting a job on a GPU takes seconds.
haloex_add_cargo_example(engine_tests)

# Tests run side by side, so Open MPI cannot tell that cores are short.
set(yield OMPI_MCA_mpi_yield_when_idle=1)

haloex_add_mpi_test(NAME engine_on_the_host COMMAND engine_tests host RANKS 1 2 4 ENV ${yield})
haloex_add_mpi_test(NAME round_numbers_wrap_on_the_host COMMAND engine_tests host wrap RANKS 2 ENV ${yield})
haloex_add_mpi_test(NAME a_tiny_dev_shm_falls_back COMMAND engine_tests host tiny_shm RANKS 3 ENV ${yield})
# The group `large` does the same for plans. It needs 12 GiB, and is run by hand.
haloex_add_mpi_test(NAME a_message_over_two_gibibytes_arrives COMMAND engine_tests host large_ring RANKS 2
  ENV ${yield} LABELS large)

# The simulated card reports MPS in one test only, so that each way of waiting is some test's default.
haloex_add_mpi_test(NAME engine_on_the_card COMMAND engine_tests device RANKS 1 LABELS device)
haloex_add_mpi_test(NAME right_values_on_the_card COMMAND engine_tests device values streams settings stress RANKS 4
  ENV ${yield} LABELS device)
haloex_add_mpi_test(NAME right_values_on_the_card COMMAND engine_tests device values streams settings stress wrap RANKS 2
  ENV ${yield} HALOEX_SIMULATED_MPS=1 LABELS device)
haloex_add_mpi_test(NAME clear_failures_on_the_card COMMAND engine_tests device disagreement limits lifetime hangs
  RANKS 2 4 ENV ${yield} LABELS device)

if(HALOEX_NVSHMEM)
  set(plug_in "HALOEX_NVSHMEM_PLUGIN=${HALOEX_LIBRARY_DIR}/libhaloex_nvshmem.so")
endif()
haloex_add_mpi_test(NAME nvshmem_matches_mpi COMMAND engine_tests device nvshmem RANKS 4 8 ENV ${plug_in} LABELS device)
haloex_add_mpi_test(NAME nvshmem_serves_each_half_of_a_job COMMAND engine_tests device nvshmem_halves RANKS 4
  ENV ${plug_in} LABELS device)

haloex_add_mpi_test(NAME awkward_cards_work_or_say_why COMMAND engine_tests device cards --own-card RANKS 3
  ENV ${yield} HALOEX_SIMULATED_CARDS=3 HALOEX_SIMULATED_HIDDEN=1
  "LD_LIBRARY_PATH=$<TARGET_FILE_DIR:haloex_simulated_cuda>:$ENV{LD_LIBRARY_PATH}"
  LABELS simulated)
