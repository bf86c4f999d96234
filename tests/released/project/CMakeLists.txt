# A project written for release 0.1.0, which uses every target and function. With HALOEX_SOURCE it builds haloex
# itself and looks for every option; without, it takes an installed haloex.
cmake_minimum_required(VERSION 3.20)
project(solver LANGUAGES C Fortran)

find_package(MPI REQUIRED)
if(HALOEX_SOURCE)
  add_subdirectory("${HALOEX_SOURCE}" haloex)
  foreach(option IN ITEMS FORTRAN NVSHMEM TESTS INSTALL TEST_FOLDERS Fortran_FLAGS CARGO CARGO_PROFILE CARGO_TARGET_DIR)
    get_property(help CACHE HALOEX_${option} PROPERTY HELPSTRING)
    if(NOT help OR help MATCHES "^No help")
      message(FATAL_ERROR "HALOEX_${option} is no longer an option")
    endif()
  endforeach()
else()
  find_package(haloex 0.1 REQUIRED)
endif()

add_executable(shared ../exports.c)
target_link_libraries(shared PRIVATE haloex::haloex MPI::MPI_C)
add_executable(static ../exports.c)
target_link_libraries(static PRIVATE haloex::static MPI::MPI_C)
add_executable(fortran ../names.F90)
target_link_libraries(fortran PRIVATE haloex::fortran)
add_custom_target(version ALL COMMAND haloex::program --version)

# The adapters compile only inside their solvers. Generating the build proves that their names and files exist.
set(HALOEX_NEKO_2024 ON)
foreach(adapter IN ITEMS x3d2-omp x3d2-cuda neko adam)
  add_library(${adapter} STATIC EXCLUDE_FROM_ALL)
  haloex_add_adapter(${adapter} ${adapter})
endforeach()
