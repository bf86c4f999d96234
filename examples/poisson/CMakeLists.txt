cmake_minimum_required(VERSION 3.20)
project(poisson LANGUAGES Fortran)

if(NOT TARGET haloex::haloex)
  find_package(haloex REQUIRED)
endif()
if(NOT MPI_Fortran_HAVE_F08_MODULE)
  message(STATUS "haloex: the Poisson example needs the module mpi_f08, and is left out")
  return()
endif()

add_library(haloex_poisson STATIC basis.f90 laplacian.f90 mesh.f90 plain_mpi.f90 solver.f90)
set_target_properties(haloex_poisson PROPERTIES Fortran_MODULE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/modules")
target_include_directories(haloex_poisson PUBLIC "${CMAKE_CURRENT_BINARY_DIR}/modules")
target_link_libraries(haloex_poisson PUBLIC haloex::fortran)

add_executable(haloex_demo_poisson main.f90)
set_target_properties(haloex_demo_poisson PROPERTIES OUTPUT_NAME poisson)
target_link_libraries(haloex_demo_poisson PRIVATE haloex_poisson)

if(COMMAND haloex_add_mpi_test) # inside haloex's own build
  haloex_add_mpi_test(NAME poisson_example_checks_its_answer_and_prints_both_times
    COMMAND haloex_demo_poisson --order 4 --elements=2 RANKS 2 PRINTS "largest error" "exchange +[0-9]" "whole step +[0-9]"
      "whole step.*all-reduces +[0-9]")
  haloex_add_mpi_test(NAME poisson_example_names_a_bad_argument
    COMMAND haloex_demo_poisson --order seven RANKS 1 FAILS_WITH "order needs a whole number, not 'seven'")
endif()
