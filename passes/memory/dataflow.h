// A module's arrays as values that are each written once, with a move wherever a copy might be
// needed: into a loop's carries, out of a branch, before an update in place, and into the results.
// With every move carried out, the program is right whichever values are given their own buffers.
//
//   y = while(x) { c => f(c) }    becomes    c <- x                  a move, before the loop
//                                            loop { t = f(c)
//                                                   y <- t }         y and c share one buffer
//
// Coalescing then removes a move by giving its two ends one buffer, where their lives allow it.
#ifndef HILO_PASSES_MEMORY_DATAFLOW_H_
#define HILO_PASSES_MEMORY_DATAFLOW_H_

#include <cstdint>
#include <utility>
#include <vector>

#include "passes/memory/buffer_assignment.h"
#include "passes/memory/leaves.h"

namespace hilo {

// A step is a position on the timeline. Each takes four ticks: its moves read, its moves write, it
// reads, and it writes. So the odd ticks are the ones at which something is written.
enum Phase : int32_t { kMovesRead, kMovesWrite, kStepReads, kStepWrites, kPhaseCount };
constexpr int32_t Tick(int32_t step, Phase phase) { return step * kPhaseCount + phase; }

struct Interval {
  int32_t first = 0;
  int32_t last = 0;  // Included.
};

struct Dataflow {
  using ValueId = int32_t;
  static constexpr ValueId kEmpty = 0;  // Stands for every token and array without bytes.

  struct Value {
    enum class Kind : uint8_t { kTemporary, kParameter, kConstant };

    Kind kind = Kind::kTemporary;
    bool is_writable = true;
    Shape shape;
    const Instruction* instruction = nullptr;
    int64_t leaf = 0;  // As in BufferAssignment::Allocation.
    int32_t written_at = 0;
    int32_t region = 0;
  };

  struct Move {
    ValueId source = kEmpty;
    ValueId target = kEmpty;
  };

  // As BufferAssignment::PointSlices, over values. The moves of a step happen all at once.
  struct PointValues {
    Point point;
    std::vector<Move> moves;
    LeafIds operands;
    LeafIds results;
    ValueId scratch = kEmpty;
    std::vector<bool> is_forwarded;
    std::vector<bool> is_overwritable;  // For each operand: it is not needed once writing begins.
    int32_t region = 0;                 // In which the step reads.
    int32_t async = -1;                 // The innermost async body that it is in.
  };

  // The whole module, a loop or a branch.
  struct Region {
    int32_t parent = -1;
    int32_t loop_depth = 0;
    bool is_loop = false;
    int32_t caller_step = 0;  // The first step of the loop or conditional.
    int32_t first_step = 0;
    int32_t last_step = 0;
  };

  // An async body is on the timeline at its start, but may really run until its done.
  struct Async {
    int32_t parent = -1;
    Interval in_flight;
  };

  std::vector<Value> values;
  std::vector<PointValues> steps;
  std::vector<Region> regions;
  std::vector<Async> asyncs;
  std::vector<std::pair<ValueId, ValueId>> same_buffer;  // Pairs that must share one.
  LeafIds parameters;                                    // The leaves of the entry's.
  LeafIds results;
};

Dataflow AnalyzeDataflow(const Module& module, const std::vector<Point>& timeline,
                         const BufferOptions& options);

}  // namespace hilo

#endif  // HILO_PASSES_MEMORY_DATAFLOW_H_
