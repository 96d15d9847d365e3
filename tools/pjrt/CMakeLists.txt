# The PJRT plugin. Its host has an abseil, a protobuf and an LLVM of its own, so it exports one name.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(hilo_pjrt MODULE ${sources})
target_link_libraries(hilo_pjrt PRIVATE hilo_nan hilo_pch_base)
set_source_files_properties(api.cc PROPERTIES COMPILE_DEFINITIONS HILO_VERSION="${PROJECT_VERSION}")
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(hilo_pjrt PRIVATE LINKER:--version-script=${exports})
if(NOT HILO_SANITIZE)  # A sanitizer's functions come from the host.
  target_link_options(hilo_pjrt PRIVATE LINKER:-z,defs)
endif()
set_target_properties(hilo_pjrt PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
  LINK_DEPENDS ${exports}
  INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS hilo_pjrt LIBRARY DESTINATION lib COMPONENT programs)
