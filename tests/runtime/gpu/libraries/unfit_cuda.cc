// Three libraries that a user may have under NVIDIA's names, and that cannot do the work. Each has
// only what Hilo asks of it. No header declares them, since each contradicts the real one.

extern "C" {

#if defined(OLD_DRIVER)

// A driver of CUDA 11.4, from before cuGetProcAddress_v2.
int cuDriverGetVersion(int* version) {
  *version = 11040;
  return 0;
}

#elif defined(STUB_DRIVER)

// What the toolkit has for linking against. Every call gives CUDA_ERROR_STUB_LIBRARY.
int cuDriverGetVersion() { return 34; }
int cuGetProcAddress_v2() { return 34; }

#elif defined(NEW_CUBLAS)

// cuBLAS 13 on a driver of CUDA 12. Every call gives CUBLAS_STATUS_NOT_INITIALIZED.
const char* cublasGetStatusString() { return "the library was not initialized"; }
int cublasCreate_v2() { return 1; }
int cublasDestroy_v2() { return 1; }
int cublasSetMathMode() { return 1; }
int cublasSetStream_v2() { return 1; }
int cublasSetWorkspace_v2() { return 1; }
int cublasGemmStridedBatchedEx() { return 1; }

#endif
}
