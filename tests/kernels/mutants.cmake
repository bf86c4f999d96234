# Copies the kernels from SOURCE to COPY, with faults that HALOEX_TEST_MUTANT switches on by name. A text that is no
# longer found stops the build, so that a changed kernel cannot leave a mutant that changes nothing.
file(REMOVE_RECURSE "${COPY}")
file(COPY "${SOURCE}/" DESTINATION "${COPY}")

function(mutate file original mutated)
  file(READ "${SOURCE}/${file}" pristine)
  string(FIND "${pristine}" "${original}" first)
  string(FIND "${pristine}" "${original}" last REVERSE)
  if(first EQUAL -1 OR NOT first EQUAL last)
    message(FATAL_ERROR "csrc/kernels/${file} no longer holds this text exactly once; update "
      "${CMAKE_CURRENT_LIST_FILE}:\n  ${original}")
  endif()
  file(READ "${COPY}/${file}" text)
  string(REPLACE "<same>" "${original}" mutated "${mutated}")
  string(REPLACE "${original}" "${mutated}" text "${text}")
  file(WRITE "${COPY}/${file}" "${text}")
endfunction()

# The first block signals, and does not know whether the others have finished.
mutate(link.cuh "if (gridDim.x == 1) return true;" "<same>\n    if (MUTANT(no_count_of_blocks)) return blockIdx.x == 0;")
# A block folds while others of its grid may still read what they send.
mutate(link.cuh "packing = packing &&" "<same> !MUTANT(no_wait_for_own_grid) &&")
