# A project of its own: the program of docs/library.md, with every stable header included, and the
# programs of each release. ./run builds it against an installed Hilo. With HILO_GIT_URL it fetches
# Hilo instead.
cmake_minimum_required(VERSION 3.25)
project(uses_hilo CXX)

if(HILO_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(hilo GIT_REPOSITORY ${HILO_GIT_URL} GIT_TAG HEAD)
  FetchContent_MakeAvailable(hilo)
else()
  find_package(Hilo REQUIRED COMPONENTS codegen)
endif()

# The manual's own list, so that a header which it promises cannot go missing.
set(docs ${PROJECT_SOURCE_DIR}/../../docs)
file(READ ${docs}/compatibility.md promises)
string(REGEX MATCHALL "hilo/[a-z_/]+\\.h" headers "${promises}")
list(TRANSFORM headers REPLACE ".+" "#include \"\\0\"\n")
file(WRITE ${PROJECT_BINARY_DIR}/all_headers.h ${headers})

execute_process(COMMAND sed -n "/^```cpp/,/^```/{/^```/!p}" ${docs}/library.md
                OUTPUT_FILE ${PROJECT_BINARY_DIR}/manual.cc COMMAND_ERROR_IS_FATAL ANY)
add_executable(manual ${PROJECT_BINARY_DIR}/manual.cc)
target_compile_options(manual PRIVATE -include ${PROJECT_BINARY_DIR}/all_headers.h)
target_link_libraries(manual PRIVATE Hilo::codegen)

enable_testing()
add_test(NAME manual COMMAND manual)
set_tests_properties(manual PROPERTIES PASS_REGULAR_EXPRESSION "^f32\\[3\\] {9, 18, 27}\n$")

# released/vX_Y_NAME.cc links Hilo::NAME.
file(GLOB programs released/*.cc)
foreach(source IN LISTS programs)
  cmake_path(GET source STEM program)
  string(REGEX MATCH "[a-z]+$" library ${program})
  add_executable(${program} ${source})
  target_link_libraries(${program} PRIVATE Hilo::${library})
  add_test(NAME ${program} COMMAND ${program})
endforeach()
