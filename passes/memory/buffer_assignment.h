// Gives every array of a scheduled module a place in memory, and decides on the copies that loops,
// branches, updates in place and results need. docs/memory.md describes how.
#ifndef HILO_PASSES_MEMORY_BUFFER_ASSIGNMENT_H_
#define HILO_PASSES_MEMORY_BUFFER_ASSIGNMENT_H_

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/module.h"
#include "passes/memory/timeline.h"

namespace hilo {

struct BufferOptions {
  int64_t alignment = 64;
  // The bytes that an instruction needs only while it runs. Unset means none.
  std::function<int64_t(const Instruction&)> scratch_bytes;
  // For a fusion, its KernelPlan::overwritable_operands. Unset or empty means none.
  std::function<std::vector<bool>(const Instruction&)> overwritable_operands;
};

// It points into the module, which must outlive it.
struct BufferAssignment {
  struct Allocation {
    enum class Kind : uint8_t { kParameter, kConstant, kResult, kArena };

    Kind kind = Kind::kArena;
    int64_t size = 0;
    const Instruction* instruction = nullptr;  // Null for the arena.
    int64_t leaf = 0;         // Of the constant or the result, or among those of all parameters.
    bool is_donated = false;  // A parameter that is written, or handed back as a result.
  };

  // An array without bytes, or a token, has the slice {kArena, 0, 0}.
  struct Slice {
    int32_t allocation = kArena;
    int64_t offset = 0;
    int64_t size = 0;
    bool operator==(const Slice&) const = default;
  };

  struct Copy {
    Slice source;
    Slice target;
    Shape shape;
  };

  // What happens at one point of the timeline: first the copies, in order, then the rest.
  //
  //                         operands            results
  //   an instruction        its operands'       its own leaves; a view has neither
  //   entering a condition                      the loop's carries
  //   leaving a condition   the predicate
  //   entering branch 0     the selector        the conditional's
  struct PointSlices {
    Point point;
    std::vector<Copy> copies;
    std::vector<Slice> operands;
    std::vector<Slice> results;
    Slice scratch;
    // For each result of a loop or conditional, whether it is an operand that stays where it is.
    std::vector<bool> is_forwarded;
  };

  // A stretch of steps, ends included, in which a slice holds an array that is still needed.
  struct LiveRange {
    const Instruction* instruction = nullptr;
    Shape shape;
    Slice slice;
    int32_t first_step = 0;
    int32_t last_step = 0;
  };

  static constexpr int32_t kArena = 0;

  std::vector<Allocation> allocations;
  std::vector<int32_t> results;    // The allocation of each leaf of the entry's result.
  std::vector<PointSlices> steps;  // One for each point of the timeline.
  std::vector<LiveRange> live_ranges;

  int64_t arena_bytes() const { return allocations[kArena].size; }
  // For each step. Parameters alone may pass what an int64_t holds.
  std::vector<double> LiveBytes() const;
  // The first step at which the most bytes are live, and the arrays live there, largest first.
  int32_t PeakStep() const;
  std::vector<LiveRange> LiveAt(int32_t step) const;
  std::string ToString() const;
};

// Follows the order that each computation has. Any instruction that is no view, parameter,
// constant, control flow or async pair is taken to read its operands and write its results.
absl::StatusOr<BufferAssignment> AssignBuffers(const Module& module,
                                               const BufferOptions& options = {});

}  // namespace hilo

#endif  // HILO_PASSES_MEMORY_BUFFER_ASSIGNMENT_H_
