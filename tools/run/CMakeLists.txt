hilo_library(run SOURCES *.cc EXCLUDE "/main\\.cc$" PUBLIC hilo_exec hilo_codegen)
