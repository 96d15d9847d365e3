# The debugger, for hilo-debug, for hilo-run's checks and for the PJRT plugin.
hilo_library(debugger SOURCES *.cc EXCLUDE "/main\\.cc$" PUBLIC hilo_run
  PRIVATE nlohmann_json::nlohmann_json)
