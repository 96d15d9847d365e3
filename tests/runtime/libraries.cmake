# These tests run the programs of gpu/test_programs.h, on the CPU too.
add_library(hilo_test_cpu_kernels MODULE ${CMAKE_CURRENT_LIST_DIR}/libraries/cpu_kernels.cc)
target_link_libraries(hilo_test_cpu_kernels PRIVATE hilo_pch_base)
target_sources(runtime_test PRIVATE ${CMAKE_CURRENT_LIST_DIR}/gpu/test_programs.cc)
target_link_libraries(runtime_test PRIVATE hilo_z)
add_dependencies(runtime_test hilo_test_cpu_kernels hilo_test_kernels)
