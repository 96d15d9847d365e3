// What a compiled module does, as a tree of plain data. Devices know how to run commands, directly
// or by recording them into a graph; commands know no device, and hold no state of a run.
#ifndef HILO_RUNTIME_COMMANDS_COMMAND_H_
#define HILO_RUNTIME_COMMANDS_COMMAND_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "ir/attributes.h"
#include "ir/metadata.h"
#include "ir/opcode.h"
#include "runtime/buffer_use.h"

namespace hilo {

// How to start one kernel.
//
// A CPU kernel is `void(void* const* arguments, int64_t begin, int64_t end, void* thread_scratch)`
// and does the tasks from `begin` to `end`; any split of the tasks gives the same result. A GPU
// kernel has one parameter for each argument. The arguments are the addresses of the command's
// buffers, in order, and then the immediates, each 64 bits wide.
struct Launch {
  int32_t kernel = 0;                // Into Program::kernels.
  int64_t tasks = 1;                 // On a GPU, the blocks.
  int32_t threads_per_block = 1;     // GPU.
  int64_t thread_scratch_bytes = 0;  // CPU: private to the thread, and aligned to 64.
  int64_t cost = 0;  // CPU: roughly the cycles of all tasks, which decides if workers help.
  Int64s immediates;
  int32_t dynamic_shared_bytes = 0;  // GPU: for each block, beside what the kernel declares.
  // GPU: if not empty, only these of the command's buffers are arguments. A kernel with more
  // buffers than a launch has room for finds their addresses in a table, which other launches fill.
  Int64s passed_buffers;
};

struct KernelCommand {
  Launch launch;
  BufferUses buffers;
};

// The two have the same size and do not overlap.
struct CopyCommand {
  ShapedSlice source;
  ShapedSlice target;
};

struct MemsetCommand {
  ShapedSlice target;
  uint8_t byte = 0;
};

// out[b, m, n] = sum over k of lhs[b, m, k] * rhs[b, k, n], by cuBLAS or rocBLAS. `out` is
// row-major. The command's one child computes the same with generated kernels, and runs instead
// where the library is missing.
struct MatmulCommand {
  struct Matrix {
    ShapedSlice buffer;
    int64_t batch_stride = 0;  // All three in elements. The last or the one before is 1.
    int64_t row_stride = 0;
    int64_t column_stride = 0;
  };
  int64_t batch = 1;
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  Matrix lhs;
  Matrix rhs;
  ShapedSlice out;
  bool allow_tf32 = false;
};

// Calls what the user, or Hilo's own host library, registered under `target`.
struct CustomCallCommand {
  std::string target;
  std::string backend_config;
  std::vector<ShapedSlice> operands;
  std::vector<ShapedSlice> results;
  bool has_side_effect = false;
};

// Its children, with the effect of running them in order.
struct SequenceCommand {};

// Says that the trips of a counted loop may run at the same time. A trip reads nothing that another
// one writes, except the counters. It writes its own part of each output, and all else that it
// writes is dead when it ends. A device may ignore this and run the trips in order.
struct IndependentTrips {
  // An integer scalar that holds `first + trip * step` when a trip begins.
  struct Counter {
    ShapedSlice slice;
    int64_t first = 0;
    int64_t step = 1;
  };
  std::vector<Counter> counters;
  std::vector<ShapedSlice> outputs;
};

// Children: the condition, which writes `predicate`, and the body. With a known trip count the
// condition is not run.
struct WhileCommand {
  ShapedSlice predicate;
  std::optional<int64_t> trip_count;
  std::optional<IndependentTrips> independent_trips;
};

// Children: the branches. A pred selector takes the first if true; an s32 that is out of range
// takes the last.
struct ConditionalCommand {
  ShapedSlice selector;
};

// Its one child may run at any time up to the done with the same id, later in the same sequence.
struct AsyncStartCommand {
  int32_t id = 0;
};

struct AsyncDoneCommand {
  int32_t id = 0;
};

// An exchange among ranks, where rank = replica * partitions + partition. Gathers, scatters and
// all-to-all cut or join along the outermost dimension, so their pieces are contiguous.
struct CollectiveCommand {
  Opcode opcode = Opcode::kAllReduce;  // A collective that is no start, replica-id or partition-id.
  Int64Lists groups;                   // Of ranks. For collective-permute, the pairs.
  Opcode reduction = Opcode::kAdd;
  std::vector<ShapedSlice> operands;
  std::vector<ShapedSlice> results;
};

enum class CheckKind : uint8_t { kFloat, kChecksum };

// Runs a checker kernel over `buffer`, which appends what it finds to the log. The log is a buffer
// like any other, so a device launches this as it does any kernel, on the buffer uses.
struct CheckCommand {
  CheckKind kind = CheckKind::kFloat;
  ShapedSlice buffer;
  int32_t site = 0;  // Tells the log's reader which buffer of which command this is.
  Launch launch;
  ShapedSlice record;  // The site's part of the log.
  ShapedSlice trips;   // The trip of each enclosing loop, which other commands count.
};

struct Command {
  std::variant<SequenceCommand, KernelCommand, CopyCommand, MemsetCommand, MatmulCommand,
               CustomCallCommand, WhileCommand, ConditionalCommand, AsyncStartCommand,
               AsyncDoneCommand, CollectiveCommand, CheckCommand>
      kind;
  std::vector<Command> children;

  std::string name;  // Of the compiled instruction.
  // The instructions of the input module that it works for. The first is the one to name.
  std::vector<std::shared_ptr<const Origin>> origins;
  // For each buffer that it writes, the input instruction with exactly that value, or null.
  std::vector<std::shared_ptr<const Origin>> equals;

  template <typename Kind>
  const Kind* As() const {
    return std::get_if<Kind>(&kind);
  }

  // Of a kernel or a check, or else null. Its buffers are those of buffer_uses(), in order.
  const Launch* launch() const;

  // The command's own uses, in a stable order. Walk reaches those of its children.
  BufferUses buffer_uses() const;
  ResourceUses resource_uses() const;
};

// "kernel", "async-start"
std::string_view KindName(const Command& command);

enum class WalkOrder : uint8_t { kBeforeChildren, kAfterChildren };

// Visits `root` and every command nested in it, and stops at the first error.
absl::Status Walk(const Command& root, absl::FunctionRef<absl::Status(const Command&)> visit,
                  WalkOrder order = WalkOrder::kBeforeChildren);
// `visit` may change the command that it is given, its list of children too.
absl::Status WalkMutable(Command& root, absl::FunctionRef<absl::Status(Command&)> visit,
                         WalkOrder order = WalkOrder::kBeforeChildren);

}  // namespace hilo

#endif  // HILO_RUNTIME_COMMANDS_COMMAND_H_
