# The debugger, for hilo-debug, for the checks of hilo-run and hilo-exec, and for the PJRT plugin.
hilo_library(debugger SOURCES *.cc EXCLUDE "/main\\.cc$" PUBLIC hilo_run PRIVATE hilo_re2)
