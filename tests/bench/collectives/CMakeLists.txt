# docs/distributed.md has the commands and the figures.
add_executable(overlap_benchmark overlap_benchmark.cc)
target_link_libraries(overlap_benchmark PRIVATE hilo_codegen hilo_pch_base)

add_executable(bare_all_reduce bare_all_reduce.cc)
target_include_directories(bare_all_reduce SYSTEM PRIVATE ${HILO_MPI_INCLUDE_DIR})
find_library(HILO_MPI_LIBRARY mpi HINTS ${HILO_MPI_INCLUDE_DIR}/../lib REQUIRED)
target_link_libraries(bare_all_reduce PRIVATE ${HILO_MPI_LIBRARY})

set_target_properties(overlap_benchmark bare_all_reduce PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
