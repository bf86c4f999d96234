# The stand-ins come first on the link line, as Nek5000's own code does, so the tests fail unless haloex still wins.
add_executable(test_gslib_fortran fortran.f90 stock.c)
target_link_libraries(test_gslib_fortran PRIVATE haloex::gslib MPI::MPI_Fortran)
haloex_add_mpi_test(NAME gslib_fortran_calls_and_gop_match_a_serial_computation COMMAND test_gslib_fortran RANKS 1 3
  PRINTS "haloex [0-9.]+ serves gslib's gather-scatter" "haloex [0-9.]+ serves Nek5000's gop" "is right")
haloex_add_mpi_test(NAME gslib_fortran_calls_and_gop_match_a_serial_computation_over_mpi COMMAND test_gslib_fortran
  RANKS 2 ENV HALOEX_TRANSPORT=mpi PRINTS "is right")

add_executable(test_gslib_c c.c stock.c)
target_link_libraries(test_gslib_c PRIVATE haloex::gslib MPI::MPI_C)
haloex_add_mpi_test(NAME gslib_c_calls_go_to_haloex_unless_they_name_a_method COMMAND test_gslib_c RANKS 2)

function(add_refusal mistake message)
  haloex_add_mpi_test(NAME gslib_ends_the_job_naming_${mistake} COMMAND test_gslib_c ${mistake} RANKS 1
    FAILS_WITH "haloex: ${message}")
endfunction()
add_refusal(an_unknown_handle "gs_op on rank 0: handle is 7, which no call has returned")
add_refusal(a_freed_handle "gs_op on rank 0: handle is 0, which gs_free has freed")
add_refusal(a_bad_type "gs_op on rank 0: type is 4")
add_refusal(a_bad_op "gs_op on rank 0: op is 0")
add_refusal(seven_arrays "gs_op_many on rank 0: the number of arrays is 7")
add_refusal(a_second_wait "gs_op_wait on rank 0: the wait handle is 0, for which no round is open")
add_refusal(a_wrong_size "gs_setup on rank 0: np is 5 but the communicator has 1 ranks")
add_refusal(a_null_array "gs_op on rank 0: .*u is a null pointer")
add_refusal(a_bad_reduction "gop on rank 0: op is 'max'")
