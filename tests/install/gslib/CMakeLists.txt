# A caller of gslib that enables Fortran alone.
cmake_minimum_required(VERSION 3.20)
project(solver LANGUAGES Fortran)

find_package(MPI REQUIRED)
find_package(haloex REQUIRED)
add_executable(solver fortran.f90)
target_link_libraries(solver PRIVATE haloex::gslib MPI::MPI_Fortran)
