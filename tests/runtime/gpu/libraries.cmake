# Shared libraries that these tests open: kernels written by hand for the simulator, and the
# simulator itself under the vendors' library and symbol names. With build/tests/vendors on
# LD_LIBRARY_PATH, --platform=cuda and rocm run through the real loaders and bindings.
set(vendors ${CMAKE_CURRENT_BINARY_DIR}/vendors)
add_library(hilo_test_kernels MODULE ${CMAKE_CURRENT_LIST_DIR}/libraries/kernels.cc)
target_link_libraries(hilo_test_kernels PRIVATE hilo_pch_base)
target_include_directories(hilo_test_kernels PRIVATE ${PROJECT_SOURCE_DIR})

# One file answers to all of a vendor's names, so that its libraries share one simulator.
function(hilo_vendor_library vendor)
  set(sources ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/libraries)
  add_library(hilo_fake_${vendor} MODULE ${sources}/${vendor}.cc ${sources}/nccl.cc)
  target_link_libraries(hilo_fake_${vendor} PRIVATE hilo_runtime hilo_vendor_headers hilo_pch_base)
  target_link_options(hilo_fake_${vendor} PRIVATE LINKER:--exclude-libs,ALL LINKER:-Bsymbolic)
  set_target_properties(hilo_fake_${vendor} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${vendors})
  file(MAKE_DIRECTORY ${vendors})
  foreach(soname IN LISTS ARGN)
    file(CREATE_LINK libhilo_fake_${vendor}.so ${vendors}/${soname} SYMBOLIC)
  endforeach()
  add_dependencies(runtime_gpu_test hilo_fake_${vendor})
endfunction()

hilo_vendor_library(hip libamdhip64.so.7 librocblas.so.5 librccl.so.1)
# rocBLAS keeps its kernels in files beside it, and aborts on a GPU that has none.
foreach(arch gfx90a gfx942 gfx950 gfx1100 gfx1200)
  file(WRITE ${vendors}/rocblas/library/TensileLibrary_lazy_${arch}.dat "")
endforeach()

# The folders below are installations with something amiss.
file(MAKE_DIRECTORY ${vendors}/old ${vendors}/stub ${vendors}/mixed)
file(CREATE_LINK ../libhilo_fake_hip.so ${vendors}/old/libamdhip64.so.4 SYMBOLIC)
file(CREATE_LINK ../libhilo_fake_hip.so ${vendors}/mixed/libamdhip64.so.7 SYMBOLIC)

function(hilo_unfit_library kind path)
  string(TOLOWER hilo_fake_${kind} target)
  add_library(${target} MODULE ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/libraries/unfit_cuda.cc)
  target_compile_definitions(${target} PRIVATE ${kind})
  set_target_properties(${target} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${vendors}
                        CXX_VISIBILITY_PRESET default)
  file(CREATE_LINK ../lib${target}.so ${vendors}/${path} SYMBOLIC)
  add_dependencies(runtime_gpu_test ${target})
endfunction()

if(HILO_HAVE_CUDA)
  hilo_vendor_library(cuda libcuda.so.1 libcublas.so.13 libnccl.so.2)
  # NCCL's packages put its header there, where conda's compiler does not look.
  target_compile_options(hilo_fake_cuda PRIVATE -idirafter/usr/include)
  hilo_unfit_library(OLD_DRIVER old/libcuda.so.1)
  hilo_unfit_library(STUB_DRIVER stub/libcuda.so.1)
  hilo_unfit_library(NEW_CUBLAS mixed/libcublas.so.13)
  file(CREATE_LINK ../libhilo_fake_cuda.so ${vendors}/mixed/libcuda.so.1 SYMBOLIC)
  file(CREATE_LINK ../libhilo_fake_cuda.so ${vendors}/mixed/libcublas.so.12 SYMBOLIC)
endif()
add_dependencies(runtime_gpu_test hilo_test_kernels)
target_compile_definitions(runtime_gpu_test PRIVATE HILO_HAVE_CUDA=$<BOOL:${HILO_HAVE_CUDA}>)
target_link_libraries(runtime_gpu_test PRIVATE hilo_re2)
