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
# A wait does not end when the host releases it.
mutate(link.cuh "fresh(monitor->release)" "(!MUTANT(no_release) && <same>)")
# The doorbell does not ring, or rings on from the last round.
mutate(link.cuh "if (link.peer_doorbell)" "<same> if (!MUTANT(no_doorbell))")
mutate(link.cuh "fresh(link.monitor->doorbell[round & 1]) = 0;" "if (!MUTANT(no_doorbell_reset)) <same>")
# Each block decides alone whether a wait has been given up.
mutate(link.cuh "const u64 before = fresh(state->verdict)" "if (MUTANT(no_verdict)) return gives_up;\n<same>")
# A block that sees the flag at once does not ask whether another is giving up.
mutate(link.cuh "fresh(state->doubted) == round" "<same> && !MUTANT(no_doubt)")
# A block that starts late leaves its part of the message out, since another has already failed.
mutate(link.cuh "failed == round;" "(!MUTANT(no_live_round) && failed == round);")
# A direct copy starts unannounced, or although the peer has gone, or is said to be over before it starts.
mutate(ring.cuh "fresh(monitor->claimed) = side.claim;" "if (!MUTANT(no_claim)) <same>\nif (MUTANT(no_wait_for_the_copy)) fresh(side.link.peer_flags[FINISHED_COPY]) = side.claim;")
mutate(ring.cuh "if (fresh(monitor->abandoned))" "<same> if (!MUTANT(no_look_after_the_claim))")
# A value is taken when only its first word has come, or its mark stays behind.
mutate(flagged.cuh "(pair.high ^ mark_of(round))" "(MUTANT(no_second_mark) ? 0 : <same>)")
mutate(flagged.cuh "*from = {0, 0};" "if (!MUTANT(no_clearing_of_marks)) <same>")
# A wait for a value ends as soon as the host releases it, or never.
mutate(flagged.cuh "polls >= LAST_POLLS" "MUTANT(no_patience_for_a_value) ? polls > SLOW_POLLS : !MUTANT(no_release_for_a_value) && <same>")
# A gather-scatter's count of rounds moves on before every block has read it, or every thread.
mutate(gather_round.cuh "args.shared_blocks == 1 ||" "<same> MUTANT(no_count_of_gather_blocks) ||")
mutate(gather_round.cuh "__syncthreads();" "if (!MUTANT(no_barrier_before_the_count)) <same>")
# A gather-scatter writes the points of one peer's ids, although another peer has not started.
mutate(gather_round.cuh "wait_for_all<Flags>(args.peers, round, !live, false, true)" "(MUTANT(no_wait_for_all_peers) ? live : <same>)")
# Not a fault: a wait looks for its release every few polls, so that a message can come just then.
mutate(link.cuh "SLOW_POLLS = 2048" "SLOW_POLLS = 3")
