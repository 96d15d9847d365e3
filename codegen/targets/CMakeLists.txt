# The back ends: the only code that sees LLVM's targets and lld.
hilo_library(targets PCH mlir SOURCES *.cc PUBLIC hilo_runtime PRIVATE hilo_llvm)
target_sources(hilo_targets PRIVATE ${HILO_UNUSED_LLVM_TARGETS})

# A build from source can compile with the toolkits that it was built with, wherever they lie.
if(NOT HILO_PORTABLE)
  set_property(SOURCE toolkits.cc PROPERTY COMPILE_DEFINITIONS
    $<$<BOOL:${HILO_HAVE_CUDA}>:HILO_BUILT_WITH_CUDA_ROOT="${HILO_CUDA_ROOT}">
    $<$<BOOL:${HILO_OCML_DIRECTORY}>:HILO_BUILT_WITH_OCML_DIRECTORY="${HILO_OCML_DIRECTORY}">)
endif()
