hilo_library(passes SOURCES *.cc PUBLIC hilo_ir PRIVATE hilo_re2 ${CMAKE_DL_LIBS})
set_source_files_properties(plugin.cc PROPERTIES
  COMPILE_DEFINITIONS HILO_VERSION="${PROJECT_VERSION}")
