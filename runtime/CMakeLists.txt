file(GLOB_RECURSE protos CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.proto)
hilo_library(runtime SOURCES *.cc PROTOS ${protos} PUBLIC hilo_ir
  PRIVATE hilo_re2 hilo_z ${CMAKE_DL_LIBS})
include(gpu/vendors.cmake OPTIONAL)

set_property(SOURCE cpu/library/fft.cc APPEND PROPERTY COMPILE_OPTIONS
  -isystem${HILO_EIGEN_INCLUDE_DIR})

# This check reads the bytes before a function that is called, and a kernel may begin its page.
if(HILO_SANITIZE MATCHES undefined)
  target_compile_options(hilo_runtime PRIVATE -fno-sanitize=function)
endif()
