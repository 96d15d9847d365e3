hilo_library(debug SOURCES *.cc EXCLUDE "/main\\.cc$" PUBLIC hilo_nan
  PRIVATE nlohmann_json::nlohmann_json)
