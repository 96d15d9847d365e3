// Each program is this file. HILO_MAIN names the tool's function in libhilo.so.
int HILO_MAIN(int argc, char** argv);

int main(int argc, char** argv) { return HILO_MAIN(argc, argv); }
