// Decides which values go through memory. Each of those is the root of a group, which computes it
// from other such values.
//
// A producer joins the groups of its users if they would compute each of its elements about once,
// or if it is cheap. That is counted with the index maps that the emitters use.
#ifndef HILO_PASSES_FUSION_GROUPS_H_
#define HILO_PASSES_FUSION_GROUPS_H_

#include <cstdint>
#include <vector>

#include "ir/computation.h"
#include "ir/fusion.h"

namespace hilo {

struct GroupInput {
  Instruction* value;
  // The group reads it at position / `period` only, where a position is one of the group's `size`.
  // So 1 means element by element. 0 means in any other way.
  int64_t period;
};

struct Group {
  Instruction* root = nullptr;
  FusionKind kind = FusionKind::kLoop;
  int64_t size = 0;        // The positions that its loops run over.
  int64_t row_length = 0;  // Of a row reduce.
  int64_t operations = 0;  // Pairs of instruction and index, beside those that only move data.
  int64_t arguments = 0;   // At least the number of arrays that it reads.
  bool transposes = false;
  bool has_steps = false;
  bool is_scalar = false;  // It takes one element at a time, so costly work is better done before.
  std::vector<GroupInput> inputs;
};

struct Grouping {
  std::vector<Group> groups;  // Consumers before producers.
  // By the id of an instruction:
  std::vector<int32_t> group_of;        // The group that puts it in memory, or -1.
  std::vector<bool> is_fused;           // Each group that reads it computes it for itself.
  std::vector<bool> is_needed_outside;  // By a command, or as the root.
};

// The most operations in one kernel. It bounds compile time and recursion.
inline constexpr int64_t kMostOperations = 320;
// Fusion lets no kernel grow far past this many buffers. A GPU's launch has room for 512.
inline constexpr int64_t kMostArguments = 400;

// Whether a kernel can compute it.
bool IsFusible(const Instruction& instruction);
// How many of its first operands it updates in place.
int64_t TiedOperandCount(const Instruction& instruction);
// The instruction whose buffer holds `value`, behind any reshapes.
const Instruction* BufferOf(const Instruction* value);

// `order` is the computation's. Only get-tuple-elements may use a fusible instruction with a tuple.
Grouping GrowGroups(const Computation& computation, const Instructions& order);

}  // namespace hilo

#endif  // HILO_PASSES_FUSION_GROUPS_H_
