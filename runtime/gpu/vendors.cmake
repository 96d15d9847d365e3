# The vendors' headers type the driver tables. Their libraries are opened at run time, never linked.
# hilo_vendor_headers also serves the tests that build the simulator under the vendors' names.
add_library(hilo_vendor_headers INTERFACE)
target_compile_definitions(hilo_vendor_headers INTERFACE HILO_HAVE_CUDA=$<BOOL:${HILO_HAVE_CUDA}>)
target_include_directories(hilo_vendor_headers SYSTEM INTERFACE ${HILO_CUDA_INCLUDE_DIR})

# Only the tables see them.
file(GLOB tables CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/vendors/*.cc)
set_source_files_properties(${tables} PROPERTIES
  COMPILE_DEFINITIONS "$<TARGET_PROPERTY:hilo_vendor_headers,INTERFACE_COMPILE_DEFINITIONS>")
if(HILO_HAVE_CUDA)
  set_property(SOURCE ${tables} APPEND PROPERTY COMPILE_OPTIONS -isystem${HILO_CUDA_INCLUDE_DIR})
endif()

target_link_libraries(hilo_runtime PRIVATE absl::cord)  # A status keeps the driver's code in one.
