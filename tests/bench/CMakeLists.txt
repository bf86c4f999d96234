# `haloex bench` checks every candidate's values itself, so short runs test it. No test judges a time.
add_subdirectory("${PROJECT_SOURCE_DIR}/csrc/bench/petsc" petsc)
add_subdirectory("${PROJECT_SOURCE_DIR}/csrc/bench/gslib" gslib)

set(bench haloex::program bench --seconds 0.0001)
set(time " +[0-9][0-9.]*")

# Runs the benchmark with the remaining arguments, then has check-report.cmake read its JSON and its plot.
function(add_report_test name ranks rows candidates)
  set(stem "${CMAKE_CURRENT_BINARY_DIR}/${name}.np${ranks}")
  haloex_add_mpi_test(NAME ${name} RANKS ${ranks} COMMAND ${bench} --json "${stem}.json" --plot "${stem}.svg" ${ARGN}
    ENV OMPI_MCA_mpi_yield_when_idle=1) # other tests may be using the cores
  add_test(NAME ${name}.report.np${ranks} COMMAND "${CMAKE_COMMAND}" "-Dstem=${stem}" -Dranks=${ranks} -Drows=${rows}
    -Dcandidates=${candidates} -P "${CMAKE_CURRENT_SOURCE_DIR}/check-report.cmake")
  set_tests_properties(${name}.np${ranks} PROPERTIES FIXTURES_SETUP ${name}.np${ranks})
  set_tests_properties(${name}.report.np${ranks} PROPERTIES FIXTURES_REQUIRED ${name}.np${ranks})
endfunction()

set(exchanges --patterns ring,indexed,shuffled,mesh,irregular,grid,gather)
set(on_host "haloex,mpi,persistent,neighbour,limit$<$<TARGET_EXISTS:haloex_bench_petsc>:$<COMMA>petsc>")
string(APPEND on_host ",plan$<$<TARGET_EXISTS:haloex_bench_gslib>:$<COMMA>gslib>")
add_report_test(bench_times_every_host_baseline 2 20 "${on_host}" ${exchanges}
  --sizes 1,300 --elements 12 --edges 9 --components 1,3)
add_report_test(bench_times_every_host_baseline 4 7 "${on_host}" ${exchanges}
  --sizes 300 --elements 12 --edges 9 --components 2)
add_report_test(bench_times_the_allreduce 3 3 haloex,mpi --patterns allreduce --sizes 1,8,5000)

if(TARGET haloex_simulated_cuda)
  set(simulated "LD_LIBRARY_PATH=$<TARGET_FILE_DIR:haloex_simulated_cuda>")
  add_report_test(bench_times_every_simulated_gpu_baseline 3 21 haloex,mpi,staged,limit,two-pass,fused,plan
    ${exchanges} --memory device --sizes 300 --elements 12 --edges 9 --components 2 --graph-rounds 2
    ENV "${simulated}" HALOEX_CUDA_AWARE=1)
  add_report_test(bench_times_the_allreduce_on_a_simulated_gpu 2 8 haloex,mpi,staged
    --memory device --patterns allreduce,allreduce-to-host --sizes 1,300 --graph-rounds 2
    ENV "${simulated}" HALOEX_CUDA_AWARE=1)
  haloex_add_mpi_test(NAME bench_times_gather_scatters_without_cuda_aware_mpi RANKS 1 4
    COMMAND ${bench} --memory device --patterns gather --elements 1,27 --components 3 --modes queued --baselines two-pass,fused
    ENV "${simulated}" HALOEX_CUDA_AWARE=0 OMPI_MCA_mpi_yield_when_idle=1
    PRINTS "gather +1 +3 +queued${time}${time}${time}" "gather +27 +3 +queued${time}${time}${time}")
  haloex_add_mpi_test(NAME bench_says_why_a_candidate_cannot_run RANKS 2
    COMMAND ${bench} --memory device --patterns indexed --sizes 9 --components 1 --modes graph --transport auto
      --transport staged --baselines mpi,mpi-streams,staged
    ENV "${simulated}" HALOEX_CUDA_AWARE=0
    PRINTS "graph${time} +\\[1\\] +\\[2\\] +\\[3\\]${time}" "\\[1\\] haloex:staged: " "\\[2\\] mpi: this MPI is not CUDA-aware")
  haloex_add_mpi_test(NAME bench_takes_both_memories RANKS 1 COMMAND ${bench} --memory both --patterns ring --sizes 9 --baselines
    ENV "${simulated}" PRINTS "Host memory.*ring +9.*Device memory.*ring +9")
  haloex_add_mpi_test(NAME bench_refuses_device_memory_without_a_gpu RANKS 2 COMMAND ${bench} --memory gpu
    ENV "${simulated}" HALOEX_SIMULATED_CARDS=0 FAILS_WITH "no usable GPU")
  haloex_add_mpi_test(NAME bench_fails_rather_than_time_wrong_values RANKS 1
    COMMAND ${bench} --memory device --patterns indexed --sizes 9 --baselines
    ENV "${simulated}" HALOEX_SIMULATED_CORRUPT=1 FAILS_WITH "haloex gave wrong values on device indexed 9 x 1")
endif()

function(add_refusal name message)
  haloex_add_mpi_test(NAME bench_refuses_${name} RANKS 2 COMMAND ${bench} ${ARGN} FAILS_WITH "${message}")
endfunction()
add_refusal(an_unknown_pattern "'rnig' for '--patterns.*possible values: ring" --patterns rnig)
add_refusal(a_size_past_its_limit "'5000000' for '--sizes.*4194304" --sizes 64,5000000)
add_refusal(an_unknown_transport "pigeon" --transport pigeon)
add_refusal(a_baseline_for_other_memory "--baselines has staged, which is not for this --memory" --baselines staged)
add_refusal(a_pattern_for_other_memory "allreduce-to-host, which needs --memory device" --patterns allreduce-to-host)
add_refusal(a_file_it_cannot_write "--plot is .*no/such.svg.*cannot be written" --plot no/such.svg)
add_refusal(one_file_for_two_results "--json and --plot are both .result." --json result --plot result)
add_refusal(a_size_that_is_too_large_for_a_grid "--sizes has 4096, but grid takes 2 to 256" --patterns grid --sizes 4096)

haloex_add_mpi_test(NAME bench_gives_sizes_to_a_grid RANKS 1 COMMAND ${bench} --patterns grid --sizes 5 --baselines
  PRINTS "grid +5 +1${time}")
set_tests_properties(bench_gives_sizes_to_a_grid.np1 PROPERTIES FAIL_REGULAR_EXPRESSION warning)

file(STRINGS /proc/self/status allowed_cores REGEX "^Cpus_allowed_list")
string(REGEX MATCH "[0-9]+" first_core "${allowed_cores}")
haloex_add_mpi_test(NAME bench_warns_when_ranks_outnumber_cores RANKS 2 ENV OMPI_MCA_mpi_yield_when_idle=1
  COMMAND taskset -c ${first_core} $<TARGET_FILE:haloex::program> bench --seconds 0.0001 --patterns ring --sizes 1 --baselines
  PRINTS "warning: the ranks of a node outnumber its cores, 2 to 1")
