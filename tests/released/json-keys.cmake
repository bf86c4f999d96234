# Checks that `file`, from `haloex bench --json`, has each key of release 0.1.0, with a value of the same type.
cmake_minimum_required(VERSION 3.20)
file(READ "${file}" report)

# expect(<path of an object, with slashes> <type> <key>...)
function(expect path type)
  string(REPLACE "/" ";" path "${path}")
  foreach(key IN LISTS ARGN)
    string(JSON found TYPE "${report}" ${path} ${key})
    if(NOT found MATCHES "^(${type})$")
      message(FATAL_ERROR "${path} ${key} is ${found}, and was ${type}")
    endif()
  endforeach()
endfunction()

expect("" STRING version mpi)
expect("" NUMBER ranks nodes)
expect("" BOOLEAN debug_build)
expect(gpu STRING name)
expect(gpu NUMBER ranks_per_card copy_bytes_per_second)
expect(gpu BOOLEAN mps)
expect(rows/0 STRING memory pattern mode)
expect(rows/0 NUMBER size components peers bytes speedup over_limit)
expect(rows/0 NULL share_of_copy_rate)
expect(rows/0/figures/0 STRING name kind)
expect(rows/0/figures/0 NUMBER microseconds samples)
expect(rows/0/figures/0 "NUMBER|NULL" host_microseconds)
expect(rows/0/figures/0 ARRAY transports)

# Scripts select rows by these values.
foreach(pair IN ITEMS memory:host memory:device mode:queued mode:wait mode:graph kind:haloex kind:baseline kind:limit
    pattern:ring pattern:indexed pattern:shuffled pattern:mesh pattern:irregular pattern:grid pattern:gather name:haloex
    name:haloex.mpi name:mpi name:persistent name:neighbour name:petsc name:mpi-streams name:staged name:nvshmem
    name:nvshmem-host name:limit "unavailable:[^\"]+")
  string(REPLACE ":" "\": *\"" pattern "${pair}")
  if(NOT report MATCHES "\"${pattern}\"")
    message(FATAL_ERROR "the report has no ${pair}")
  endif()
endforeach()
