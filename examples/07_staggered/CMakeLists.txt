cmake_minimum_required(VERSION 3.20)
project(staggered LANGUAGES Fortran)

if(NOT TARGET haloex::haloex)
  find_package(haloex REQUIRED)
endif()

add_executable(staggered staggered.f90)
target_link_libraries(staggered PRIVATE haloex::fortran)
