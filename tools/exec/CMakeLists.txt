# All of running a module that needs no compiler. hilo-run and hilo-debug build on the library.
hilo_library(exec SOURCES *.cc EXCLUDE "/main\\.cc$" PUBLIC hilo_cli hilo_runtime
  PRIVATE nlohmann_json::nlohmann_json)
set_source_files_properties(team.cc PROPERTIES
  COMPILE_DEFINITIONS HILO_VERSION="${PROJECT_VERSION}")
