// The PJRT plugin: the one name that a host looks for. Its table is in libhilo.so.
extern "C" const void* HiloPjrtApi();

extern "C" const void* GetPjrtApi() { return HiloPjrtApi(); }
