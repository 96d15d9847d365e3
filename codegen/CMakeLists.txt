# Only two directories include MLIR or LLVM: kernel/mlir and targets.
hilo_library(kernel_mlir PCH mlir SOURCES kernel/mlir/*.cc PUBLIC hilo_runtime PRIVATE hilo_llvm)
add_subdirectory(targets)
target_link_libraries(hilo_targets PUBLIC hilo_kernel_mlir)

hilo_library(codegen SOURCES *.cc EXCLUDE "/codegen/(kernel/mlir|targets)/"
  PUBLIC hilo_passes hilo_runtime PRIVATE hilo_targets hilo_kernel_mlir hilo_re2)
