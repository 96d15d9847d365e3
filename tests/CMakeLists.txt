# Each directory that holds *_test.cc files makes one googletest program: tests/ir/formats makes
# build/tests/ir_formats_test. It links the library of its layer, hilo_ir in that case, and the
# helpers in tests/support; tests/tools/X links hilo_X. The files below tests/lit are run by lit.

file(GLOB support CONFIGURE_DEPENDS support/*.cc)
add_library(hilo_test_support STATIC ${support})
target_link_libraries(hilo_test_support PUBLIC hilo_ir hilo_pch_test GTest::gmock)

file(GLOB_RECURSE tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.cc)
list(TRANSFORM tests REPLACE "/[^/]*$" "" OUTPUT_VARIABLE directories)
list(REMOVE_DUPLICATES directories)
foreach(directory IN LISTS directories)
  string(REPLACE / _ name ${directory}_test)
  string(REGEX MATCH "^(tools/)?([^/]+)" match ${directory})
  set(layer ${CMAKE_MATCH_2})
  file(GLOB sources CONFIGURE_DEPENDS ${directory}/*.cc)
  add_executable(${name} ${sources})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(${name} PRIVATE hilo_test_support hilo_${layer} GTest::gmock_main)
  add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  include(${directory}/libraries.cmake OPTIONAL)  # What else its tests link or open.
endforeach()

foreach(directory lit fuzz bench bench/parse bench/race bench/collectives gpu)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${directory}/CMakeLists.txt)
    add_subdirectory(${directory})
  endif()
endforeach()

find_package(Python3 REQUIRED COMPONENTS Interpreter)
add_test(NAME layers_test COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/layers_test.py)

# A user's project would need the sanitizers' flags too.
if(NOT HILO_SANITIZE)
  add_test(NAME docs_test COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/docs_test.py
           --bin ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
  set(compilers --no-warn-unused-cli -DCMAKE_CXX_COMPILER=${CMAKE_CXX_COMPILER})
  add_test(NAME install_test COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/install/run ${PROJECT_BINARY_DIR}
           -G ${CMAKE_GENERATOR} ${compilers})
  add_test(NAME fetch_test COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/install/fetch ${PROJECT_BINARY_DIR}
           ${compilers} -DHILO_WITH_CUDA=${HILO_WITH_CUDA})
endif()
