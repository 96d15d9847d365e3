// The contract between the compiler and the simulated GPU driver.
//
// For a simulator the compiler retargets the final device IR to a shared library for the host, and
// appends it to the cubin or code object. The driver loads that library and runs its kernels one
// thread at a time. Generated code reaches the fields below by offsetof.
#ifndef HILO_RUNTIME_GPU_SIM_ABI_H_
#define HILO_RUNTIME_GPU_SIM_ABI_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace hilo::sim {

// An image is laid out as
//
//   | device code | header: magic, version, wave size, arch, library size | host library |
//
// The vendors' loaders take a pointer and no size, so the header is found from the front: it
// follows the last byte that the device code's ELF tables describe.
struct Trailer {
  std::string_view arch;     // "sm_90", "gfx942"
  int32_t wave_size = 0;     // The lanes that the code was compiled for.
  std::string_view library;  // The bytes of the host's shared library.
};

// `image` holds a 64-bit ELF file.
void AppendTrailer(std::string& image, const Trailer& trailer);
// The views point into `image`.
absl::StatusOr<Trailer> SplitTrailer(std::string_view image);

// Why a thread gave up control.
enum class Wait : uint32_t {
  kNone,     // It has finished. The driver sets this before it starts or resumes a thread.
  kBarrier,  // For every live thread of the block.
  kShuffle,  // For every live lane of the wave. Then `value` is what lane `source_lane` offered.
  kTrap,     // The kernel faults, and the thread is never resumed. A plain kernel just returns.
  // These two wait for every lane of the wave, and leave their results in `registers`.
  kMatrixMultiply,  // By the MatrixModels()[value], on the operands in `registers`.
  // ldmatrix, of 1, 2 or 4 matrices. `value` is the address of a row, and `matrix_load` has the
  // rest.
  kMatrixLoad,
  kBallot,  // For every live lane. Then `value` has a bit for each that offered 1.
};

struct MatrixLoad {
  uint32_t matrices;
  uint32_t transposes;
  uint32_t access_site;
};

// One kind, plus one space, describes an access.
enum AccessFlags : uint32_t {
  kLoad = 0,
  kStore = 1,
  kAtomic = 2,

  kGlobal = 0,
  kShared = 4,
  kGeneric = 8,  // The space is not known: it may be the thread's stack or a constant table too.
};

struct Thread {
  uint32_t thread_id[3];
  uint32_t block_id[3];
  uint32_t block_dim[3];
  uint32_t grid_dim[3];
  uint32_t lane;  // The thread's place in the device's wave.

  // Set before suspending. All threads that meet must name one `site`, which is any number that
  // tells the kernel's barriers and shuffles apart. The driver takes `source_lane` modulo the
  // device's wave size, and a lane that has finished offers all ones.
  Wait wait;
  uint32_t site;
  uint32_t source_lane;
  uint64_t value;

  const uint64_t* arguments;  // Addresses are the host's.
  char* shared;               // The block's shared memory, aligned to 256.

  // Called before each load, store or atomic that may touch global or shared memory. The access
  // then goes to the address that this returns, which after a fault is a harmless place.
  // `alignment` is what the IR instruction claims, and `site` tells the kernel's accesses apart,
  // counting from 0. Accesses known to go to the stack or to a constant table need no call.
  void* (*access)(Thread* thread, void* address, uint32_t bytes, uint32_t alignment, uint32_t flags,
                  uint32_t site);
  // Memory for a coroutine's frame, aligned to 64. It lasts as long as the block; nothing frees it.
  void* (*allocate_frame)(Thread* thread, uint64_t bytes);

  // From version 2 on.
  // Set before an access: how many iterations the loop around it has begun since the thread last
  // waited. It tells which accesses of a wave's lanes a GPU would make together.
  uint32_t iteration;
  MatrixLoad matrix_load;
  alignas(16) std::byte registers[128];
  // cp.async: starts to copy `source_bytes` from global to shared memory, followed by zeros up to
  // `bytes`. Its two accesses have the sites `site` and `site + 1`.
  void (*start_copy)(Thread* thread, void* target, void* source, uint32_t bytes,
                     uint32_t source_bytes, uint32_t site);
  // Makes a group of the copies that are in none.
  void (*commit_copies)(Thread* thread);
  // Finishes all groups but the latest `pending_groups`.
  void (*await_copies)(Thread* thread, uint32_t pending_groups);
};

// The library exports one of these, as constant data, under kKernelPrefix + the kernel's symbol.
struct Kernel {
  uint32_t parameters;    // Each is 64 bits wide.
  uint32_t max_threads;   // Of a block, as the kernel declares it. 0 if it declares none.
  uint32_t shared_bytes;  // Static. The dynamic shared memory follows it.
  uint32_t access_sites;  // One more than the largest `site` that it passes to Thread::access.

  // Runs a thread until it finishes or waits, and returns the handle of its coroutine. A plain
  // kernel, which never waits, may return anything.
  void* (*start)(Thread* thread);
  // Continues a thread that waits, with the same Thread. Null for a plain kernel.
  void (*resume)(void* handle);
};

inline constexpr std::string_view kKernelPrefix = "hilo_sim_";

}  // namespace hilo::sim

#endif  // HILO_RUNTIME_GPU_SIM_ABI_H_
