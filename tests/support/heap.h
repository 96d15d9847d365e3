// The size of malloc's heap, for the tests and benchmarks that look for growth.
#ifndef HILO_TESTS_SUPPORT_HEAP_H_
#define HILO_TESTS_SUPPORT_HEAP_H_

#include <malloc.h>

#include <cstddef>

namespace hilo {

inline size_t HeapBytesInUse() {
#if __GLIBC_PREREQ(2, 33)
  const struct mallinfo2 heap = mallinfo2();
#else
  const struct mallinfo heap = mallinfo();
#endif
  return heap.uordblks + heap.hblkhd;
}

}  // namespace hilo

#endif  // HILO_TESTS_SUPPORT_HEAP_H_
