# All of running a module: hilo-run and hilo-exec are its mains, and the debugger builds on it. Only
# compiler.cc needs the compiler, which hilo-exec does without.
hilo_library(run SOURCES *.cc EXCLUDE "_main\\.cc$" PUBLIC hilo_cli hilo_runtime hilo_codegen
  PRIVATE nlohmann_json::nlohmann_json)
set_source_files_properties(team.cc PROPERTIES
  COMPILE_DEFINITIONS HILO_VERSION="${PROJECT_VERSION}")
