// Each tool's program is this file, compiled with the name of its function as HILO_MAIN.
#include "tools/library/mains.h"

int main(int argc, char** argv) { return hilo::HILO_MAIN(argc, argv); }
