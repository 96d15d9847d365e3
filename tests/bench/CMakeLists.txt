# Benchmarks. They are built with the tests, and no test asserts a time.
add_executable(execute_benchmark execute_benchmark.cc)
target_link_libraries(execute_benchmark PRIVATE hilo_codegen hilo_pch_base benchmark::benchmark_main)
set_target_properties(execute_benchmark PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_executable(scaling_model scaling_model.cc)
target_link_libraries(scaling_model PRIVATE hilo_codegen hilo_pch_base)
set_target_properties(scaling_model PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
