// Copies instructions so that they work on one chunk of the lanes.
#ifndef HILO_PASSES_LOOPS_CHUNK_CLONER_H_
#define HILO_PASSES_LOOPS_CHUNK_CLONER_H_

#include <cstdint>
#include <functional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "passes/loops/chunk_layout.h"
#include "passes/loops/lanes.h"

namespace hilo {

// Copies from one computation into another. A value is kept as the list of its arrays, and tuples
// are made only for loops and branches. Each of those also gets the number of the chunk's first
// lane.
class ChunkCloner {
 public:
  // Gives the whole of an array that has not been copied, as a value of the new computation.
  using Importer = std::function<Instruction*(Instruction& array)>;

  // `first_lane` is an s32 or s64 scalar of `target`.
  ChunkCloner(Computation& target, const ChunkLayout& layout, Instruction* first_lane,
              Importer import = {})
      : target_(target), layout_(layout), first_lane_(first_lane), import_(std::move(import)) {}

  // Copies an instruction whose arrays have the lanes in `dimensions`. It is no control flow.
  void Clone(const Instruction& model, const Int64s& dimensions);

  // Copies a loop that starts from a tuple. What awaits its lane sums is left out. Instead, this
  // gives for each sum the chunk's parts of all trips, stacked along a new first dimension.
  Instructions CloneLoop(const Instruction& loop, const LoopLanes& lanes);

  // The copy of one array of a value that has been copied.
  Instruction* ChunkOf(const Instruction& model, int64_t leaf) const {
    return copies_.at(&model).arrays[leaf];
  }

 private:
  struct Copy {
    Instructions arrays;
    Int64s dimensions;
  };

  Instruction* Get(Instruction& array, int64_t dimension);
  Instructions GetAll(Instruction& value, Int64Span dimensions);
  Instruction* Remake(Instruction& array, int64_t dimension);
  Instruction* CutChunk(Builder& b, Instruction* whole, int64_t dimension) const;
  Instructions Rebuild(const Instruction& model, const Axis& axis);

  void CloneAll(const Computation& source, const ComputationLanes& lanes,
                const LoopLanes* own_loop);
  Instructions CloneWhile(const Instruction& loop, Instructions state, const Int64s& dimensions,
                          const std::vector<ComputationLanes>& callees, const LoopLanes* own_loop);
  Instructions PartsOfSums(const LoopLanes& lanes) const;
  Instructions CloneConditional(const Instruction& conditional, const Int64s& dimensions,
                                const std::vector<ComputationLanes>& branches);
  ChunkCloner Enter(Builder& callee, const Computation& source, const Shape& state,
                    const Int64s& dimensions, Instructions& arguments) const;

  Computation& target_;
  const ChunkLayout& layout_;
  Instruction* const first_lane_;
  const Importer import_;
  absl::flat_hash_map<const Instruction*, Copy> copies_;
  absl::flat_hash_map<std::pair<const Instruction*, int64_t>, Instruction*> remade_;
};

}  // namespace hilo

#endif  // HILO_PASSES_LOOPS_CHUNK_CLONER_H_
