hilo_library(opt SOURCES *.cc EXCLUDE "/main\\.cc$" PUBLIC hilo_cli hilo_codegen hilo_debugger hilo_html)
