file(GLOB protos CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.proto)
hilo_library(runtime SOURCES *.cc PROTOS ${protos} PUBLIC hilo_ir
  PRIVATE PkgConfig::re2 ZLIB::ZLIB ${CMAKE_DL_LIBS})
include(gpu/vendors.cmake OPTIONAL)

# Open MPI's header types our calls. Its library is opened at run time.
list(TRANSFORM openmpi_INCLUDE_DIRS PREPEND -isystem OUTPUT_VARIABLE mpi_includes)
set_property(SOURCE mpi/library.cc mpi/world.cc APPEND PROPERTY COMPILE_OPTIONS ${mpi_includes})

# This check reads the bytes before a function that is called, and a kernel may begin its page.
if(HILO_SANITIZE MATCHES undefined)
  target_compile_options(hilo_runtime PRIVATE -fno-sanitize=function)
endif()
