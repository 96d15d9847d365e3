# Each subdirectory is one ctest test, lit_AREA. To run one file:
#   /usr/lib/llvm-22/bin/lit -v build/tests/lit/passes/cse.hlo
find_program(HILO_LIT NAMES lit llvm-lit HINTS ${HILO_LLVM_ROOT}/bin REQUIRED)
configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)

file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*.hlo */*.test)
list(TRANSFORM files REPLACE "/.*" "" OUTPUT_VARIABLE areas)
list(REMOVE_DUPLICATES areas)
foreach(area IN LISTS areas)
  add_test(NAME lit_${area} COMMAND ${HILO_LIT} -sv ${CMAKE_CURRENT_BINARY_DIR}/${area})
endforeach()

# A plugin of passes with planted faults. Like a user's, it takes Hilo's code from hilo-opt.
add_library(faulty_passes MODULE values/Inputs/faulty_passes.cc)
target_include_directories(faulty_passes PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(faulty_passes PRIVATE hilo_plugin)
set_target_properties(faulty_passes PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
