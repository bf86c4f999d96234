# The gslib baseline, which `haloex bench` loads if it is there. It is built if CMAKE_PREFIX_PATH leads to a gslib.
find_path(HALOEX_BENCH_GSLIB_INCLUDE_DIR gslib.h PATH_SUFFIXES gslib DOC "The headers of the gslib that bench times")
find_library(HALOEX_BENCH_GSLIB_LIBRARY gs DOC "The gslib that bench times")
if(NOT HALOEX_BENCH_GSLIB_INCLUDE_DIR OR NOT HALOEX_BENCH_GSLIB_LIBRARY)
  return()
endif()

# gslib's default build is an archive that a shared library cannot hold, and Ghostscript has a libgs too.
include(CheckCSourceCompiles)
set(CMAKE_REQUIRED_QUIET ON)
set(CMAKE_REQUIRED_FLAGS "-fPIC -w")
set(CMAKE_REQUIRED_LINK_OPTIONS -shared LINKER:--no-undefined)
set(CMAKE_REQUIRED_INCLUDES "${HALOEX_BENCH_GSLIB_INCLUDE_DIR}")
set(CMAKE_REQUIRED_LIBRARIES "${HALOEX_BENCH_GSLIB_LIBRARY}" MPI::MPI_C m)
check_c_source_compiles("#include \"${CMAKE_CURRENT_SOURCE_DIR}/gather.c\"" HALOEX_BENCH_GSLIB_FITS)
if(NOT HALOEX_BENCH_GSLIB_FITS)
  message(STATUS "haloex: ${HALOEX_BENCH_GSLIB_LIBRARY} is not a gslib built with -fPIC for this MPI, "
    "so `haloex bench` goes without it")
  return()
endif()

add_library(haloex_bench_gslib MODULE gather.c)
target_include_directories(haloex_bench_gslib SYSTEM PRIVATE ${CMAKE_REQUIRED_INCLUDES})
target_link_libraries(haloex_bench_gslib PRIVATE ${CMAKE_REQUIRED_LIBRARIES})
set_target_properties(haloex_bench_gslib PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY "$<1:${HALOEX_LIBRARY_DIR}>" INSTALL_RPATH_USE_LINK_PATH ON)
if(HALOEX_INSTALL)
  install(TARGETS haloex_bench_gslib LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}")
endif()
