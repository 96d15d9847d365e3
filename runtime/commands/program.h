// All that the compiler hands to the runtime, as plain data.
#ifndef HILO_RUNTIME_COMMANDS_PROGRAM_H_
#define HILO_RUNTIME_COMMANDS_PROGRAM_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "ir/module.h"
#include "runtime/checks/check_site.h"
#include "runtime/commands/command.h"
#include "runtime/compile_options.h"

namespace hilo {

// A block of device memory. But for the flag, it is aligned to 64 bytes on the CPU and 256 on a
// GPU.
struct Allocation {
  enum class Kind : uint8_t {
    kParameter,
    kConstant,
    kResult,      // Made for each run and handed to the caller.
    kTemporary,   // The arena.
    kCheckLog,    // A temporary that the client reads after the run.
    kRngState,    // The u64[2] with which the run starts. Commands only read it.
    kCancelFlag,  // CPU: the byte of ExecuteOptions::cancel, for a kernel that is a whole loop.
  };

  static constexpr int64_t kRngStateBytes = 16;

  Kind kind = Kind::kTemporary;
  int64_t size = 0;
  // kParameter: its place among the leaves of all the parameters.
  int32_t parameter_leaf = -1;
  // kParameter: the program writes to it. The caller donates the buffer, or the runtime copies it.
  bool donated = false;
  Literal constant;  // kConstant. If it is elided, it is filled when the program is loaded.
  std::string name;  // Of the instruction, for messages.
};

// An array that is live when most memory is in use, for out-of-memory messages.
struct LiveArray {
  std::string instruction;
  Shape shape;
  std::string source;  // "model.py:88", or empty.
};

// Machine code. One worker of the compiler makes one image.
struct KernelImage {
  // A shared library, a cubin or an AMD code object. For a simulator it has a trailer.
  std::string binary;
  std::string ptx;  // CUDA: for a GPU that the cubin does not fit.
};

struct Kernel {
  std::string symbol;
  int32_t image = 0;
};

struct Program {
  // The module as it was given. It has the names, parameters and result that users know, and it is
  // all that the interpreter needs.
  std::shared_ptr<const Module> source;
  CompileOptions options;    // With the architecture filled in.
  std::string cpu_features;  // What host code needs of the processor, as in "+avx2,+fma".

  std::vector<Allocation> allocations;
  // For each leaf of the result, the kResult or donated allocation that is all of it. No two
  // leaves share one. A token has one of size 0.
  std::vector<int32_t> results;
  std::vector<LiveArray> peak;  // The largest first.

  Command root;  // A sequence.
  std::vector<KernelImage> images;
  std::vector<Kernel> kernels;
  std::vector<CheckSite> check_sites;
};

}  // namespace hilo

#endif  // HILO_RUNTIME_COMMANDS_PROGRAM_H_
