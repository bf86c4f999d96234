# haloex::gslib: gslib's gather-scatter and Nek5000's reductions over haloex. It is an archive, so that a program takes
# only the parts that it calls: gop.c needs Nek5000, and c.c needs gslib itself.

set(haloex_gslib_names gop_ igop_ i8gop_)
foreach(name IN ITEMS gs_setup gs_setup_pick gs_op gs_op_vec gs_op_many gs_op_fields
    igs_op igs_op_vec igs_op_many gs_op_wait gs_free gs_unique)
  list(APPEND haloex_gslib_names fgslib_${name}_)
endforeach()
foreach(name IN ITEMS gs_setup gs_hf2c gs gs_vec gs_many igs igs_vec igs_many gs_wait gs_free)
  list(APPEND haloex_gslib_names gslib_${name})
endforeach()
# Nek5000's own gop comes first on its link line, and gslib's definitions may too. The linker's --wrap wins in any order.
list(TRANSFORM haloex_gslib_names PREPEND "--wrap=" OUTPUT_VARIABLE haloex_gslib_flags)
list(JOIN haloex_gslib_flags "," haloex_gslib_flags)

add_library(haloex_gslib STATIC c.c fortran.c gop.c handle.c job.c)
add_library(haloex::gslib ALIAS haloex_gslib)
set_target_properties(haloex_gslib PROPERTIES EXPORT_NAME gslib C_STANDARD 11 POSITION_INDEPENDENT_CODE ON)
# A project that has enabled only Fortran has no MPI::MPI_C, so it is given the libraries themselves.
target_link_libraries(haloex_gslib PUBLIC haloex::haloex ${MPI_C_LIBRARIES} PRIVATE "$<BUILD_INTERFACE:MPI::MPI_C>")
target_link_options(haloex_gslib INTERFACE "LINKER:${haloex_gslib_flags}")

if(HALOEX_INSTALL)
  install(TARGETS haloex_gslib EXPORT haloex-gslib ARCHIVE DESTINATION "${CMAKE_INSTALL_LIBDIR}")
  install(EXPORT haloex-gslib NAMESPACE haloex:: DESTINATION "${CMAKE_INSTALL_LIBDIR}/cmake/haloex")
  configure_file(haloex-gslib.pc.in haloex-gslib.pc @ONLY)
  install(FILES "${CMAKE_CURRENT_BINARY_DIR}/haloex-gslib.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
endif()
