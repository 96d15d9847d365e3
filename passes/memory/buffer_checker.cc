#include "passes/memory/buffer_checker.h"

#include <algorithm>
#include <list>
#include <map>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "ir/status.h"
#include "passes/memory/leaves.h"

namespace hilo {
namespace {

using Allocation = BufferAssignment::Allocation;
using Slice = BufferAssignment::Slice;
using PointSlices = BufferAssignment::PointSlices;
using Symbol = int32_t;
constexpr Symbol kJunk = -1;

// Slices that do not overlap, each with a symbol.
class Memory {
 public:
  struct Cell {
    Slice slice;
    Symbol symbol;
  };

  Symbol Read(const Slice& slice) const {
    const auto cell = cells_.find({slice.allocation, slice.offset});
    return cell != cells_.end() && cell->second.slice == slice ? cell->second.symbol : kJunk;
  }

  bool Overlaps(const Slice& slice) const { return FindOverlap(slice) != cells_.end(); }

  // Destroys all of every cell that it touches, and returns those.
  std::vector<Cell> Write(const Slice& slice, Symbol symbol) {
    std::vector<Cell> destroyed;
    for (auto cell = FindOverlap(slice); cell != cells_.end(); cell = FindOverlap(slice)) {
      destroyed.push_back(cells_.extract(cell).mapped());
    }
    if (slice.size > 0) cells_[{slice.allocation, slice.offset}] = {slice, symbol};
    return destroyed;
  }

  // For a memory that is used as a set of bytes.
  void Cover(Slice slice) {
    for (const Cell& cell : Write(slice, kJunk)) {
      const int64_t end = std::max(slice.offset + slice.size, cell.slice.offset + cell.slice.size);
      slice.offset = std::min(slice.offset, cell.slice.offset);
      slice.size = end - slice.offset;
    }
    Write(slice, kJunk);
  }

 private:
  using Cells = std::map<std::pair<int32_t, int64_t>, Cell>;

  Cells::const_iterator FindOverlap(const Slice& slice) const {
    auto cell = cells_.lower_bound({slice.allocation, slice.offset + slice.size});
    if (slice.size == 0 || cell == cells_.begin()) return cells_.end();
    const Slice& before = (--cell)->second.slice;
    return before.allocation == slice.allocation && before.offset + before.size > slice.offset
               ? cell
               : cells_.end();
  }

  Cells cells_;
};

struct AsyncAccesses {
  const Instruction* start = nullptr;
  bool is_replaying = true;  // False from the end of its body to its done.
  Memory reads;
  Memory writes;
};

struct Frame {
  LeafTable leaves;
  std::vector<LeafIds> arguments;

  // Of the loop or conditional that is running in this computation.
  const PointSlices* top = nullptr;
  LeafIds carried;                      // The carries, or what the first branch returned.
  size_t journal_start = 0;             // Of the present branch.
  std::vector<Slice> lost_in_branches;  // Cells that the earlier branches destroyed.
};

class Checker {
 public:
  Checker(const Module& module, const BufferAssignment& assignment, const BufferOptions& options)
      : module_(module), assignment_(assignment), options_(options) {}

  absl::Status Replay(const PointSlices& step) {
    for (const BufferAssignment::Copy& copy : step.copies) {
      if (copy.source.size != copy.target.size) return Internal("a copy changes size");
      const Symbol symbol = Content(copy.source);
      HILO_RETURN_IF_ERROR(Access(copy.source, /*writes=*/false));
      HILO_RETURN_IF_ERROR(Write(copy.target, symbol));
      if (Content(copy.source) != symbol) return Internal("a copy overlaps its source");
    }
    switch (step.point.kind) {
      case Point::Kind::kInstruction: return Visit(*step.point.instruction, step);
      case Point::Kind::kEnter: return step.point.instruction ? Enter(step) : EnterEntry();
      case Point::Kind::kLeave: break;
    }
    const LeafIds returned = std::move(frames_.back().leaves[step.point.computation->root()]);
    frames_.pop_back();
    return step.point.instruction ? Leave(step, returned) : LeaveEntry(returned);
  }

 private:
  struct Change {
    Slice written;
    std::vector<Memory::Cell> destroyed;
  };

  Symbol NewSymbol(int64_t size) {
    sizes_.push_back(size);
    return static_cast<Symbol>(sizes_.size()) - 1;
  }

  const LeafIds& SymbolsOfConstant(const Instruction& constant) {
    LeafIds& symbols = constants_[&constant];
    if (!symbols.empty()) return symbols;
    for (const Shape& leaf : constant.shape().Leaves()) {
      symbols.push_back(NewSymbol(leaf.byte_size()));
    }
    return symbols;
  }

  Symbol Content(const Slice& slice) {
    const Allocation& allocation = assignment_.allocations[slice.allocation];
    if (allocation.kind != Allocation::Kind::kConstant) return memory_.Read(slice);
    return SymbolsOfConstant(*allocation.instruction)[allocation.leaf];
  }

  absl::Status Access(const Slice& slice, bool writes) {
    if (slice.size == 0) return absl::OkStatus();
    const Allocation& allocation = assignment_.allocations[slice.allocation];
    if (slice.offset < 0 || slice.offset + slice.size > allocation.size ||
        slice.offset % options_.alignment != 0) {
      return Internal("a slice is out of bounds or not aligned");
    }
    if (writes && (allocation.kind == Allocation::Kind::kConstant ||
                   (allocation.kind == Allocation::Kind::kParameter && !allocation.is_donated))) {
      return Internal("it writes to the read-only ", allocation.instruction->name());
    }
    for (AsyncAccesses& async : asyncs_) {
      if (async.is_replaying) {
        (writes ? async.writes : async.reads).Cover(slice);
      } else if (async.writes.Overlaps(slice) || (writes && async.reads.Overlaps(slice))) {
        return Internal("it races with ", async.start->name());
      }
    }
    return absl::OkStatus();
  }

  void Store(const Slice& slice, Symbol symbol) {
    std::vector<Memory::Cell> destroyed = memory_.Write(slice, symbol);
    if (open_branches_ > 0) journal_.push_back({slice, std::move(destroyed)});
  }

  absl::Status Write(const Slice& slice, Symbol symbol) {
    Store(slice, symbol);
    return Access(slice, /*writes=*/true);
  }

  absl::Status Expect(const Slice& slice, Symbol symbol, std::string_view what, size_t i) {
    if (slice.size != sizes_[symbol] || (slice.size > 0 && Content(slice) != symbol)) {
      return Internal(what, " ", i, " is not in its buffer");
    }
    return absl::OkStatus();
  }

  absl::Status ExpectAll(const std::vector<Slice>& slices, const LeafIds& symbols,
                         std::string_view what) {
    if (slices.size() != symbols.size()) return Internal("not every ", what, " has a slice");
    for (size_t i = 0; i < slices.size(); ++i) {
      HILO_RETURN_IF_ERROR(Expect(slices[i], symbols[i], what, i));
    }
    return absl::OkStatus();
  }

  absl::Status ReadOperands(const PointSlices& step, const LeafIds& symbols) {
    for (const Slice& slice : step.operands) HILO_RETURN_IF_ERROR(Access(slice, /*writes=*/false));
    return ExpectAll(step.operands, symbols, "operand");
  }

  absl::Status Visit(const Instruction& instruction, const PointSlices& step) {
    Frame& frame = frames_.back();
    if (instruction.is(Opcode::kParameter)) {
      frame.leaves[&instruction] = frame.arguments[instruction.parameter_number()];
    } else if (instruction.is(Opcode::kConstant)) {
      frame.leaves[&instruction] = SymbolsOfConstant(instruction);
    } else if (IsView(instruction)) {
      frame.leaves.AddView(instruction);
      if (!instruction.is(Opcode::kAsyncDone)) return absl::OkStatus();
      const Instruction* start = instruction.operand(0);
      while (start->is(Opcode::kAsyncUpdate)) start = start->operand(0);
      asyncs_.remove_if([&](const AsyncAccesses& async) { return async.start == start; });
    } else {
      return Compute(instruction, step);
    }
    return absl::OkStatus();
  }

  absl::Status Compute(const Instruction& instruction, const PointSlices& step) {
    LeafTable& leaves = frames_.back().leaves;
    const LeafIds operands = leaves.Concatenate(instruction.operands());
    HILO_RETURN_IF_ERROR(ReadOperands(step, operands));
    LeafIds& results = leaves[&instruction];
    for (const Shape& leaf : instruction.shape().Leaves()) {
      results.push_back(NewSymbol(leaf.byte_size()));
    }
    for (size_t i = 0; i < std::min(results.size(), step.results.size()); ++i) {
      HILO_RETURN_IF_ERROR(Write(step.results[i], results[i]));
    }
    HILO_RETURN_IF_ERROR(Write(step.scratch, kJunk));
    HILO_RETURN_IF_ERROR(ExpectAll(step.results, results, "result"));

    // An operand survives the step, unless a result that may do so has taken exactly its place.
    std::vector<bool> may_go;
    if (options_.overwritable_operands && instruction.is(Opcode::kFusion)) {
      may_go = options_.overwritable_operands(instruction);
    }
    may_go.resize(operands.size());
    for (const Tie& tie : Ties(instruction)) {
      if (step.results[tie.result] != step.operands[tie.operand]) {
        return Internal("result ", tie.result, " is not in the buffer of the operand it updates");
      }
      may_go[tie.operand] = true;
    }
    for (size_t i = 0; i < operands.size(); ++i) {
      if (may_go[i] && Content(step.operands[i]) != kJunk) continue;
      HILO_RETURN_IF_ERROR(Expect(step.operands[i], operands[i], "while it runs, operand", i));
    }
    return absl::OkStatus();
  }

  absl::Status EnterEntry() {
    const std::vector<bool> donated = DonatedLeaves(module_);
    Frame& frame = frames_.emplace_back(Frame{LeafTable(*module_.entry())});
    LeafIds all;
    for (const Instruction* parameter : module_.entry()->parameters()) {
      LeafIds& symbols = frame.arguments.emplace_back();
      for (const Shape& leaf : parameter->shape().Leaves()) {
        symbols.push_back(all.emplace_back(NewSymbol(leaf.byte_size())));
      }
    }
    for (int32_t i = 0; i < std::ssize(assignment_.allocations); ++i) {
      const Allocation& allocation = assignment_.allocations[i];
      if (allocation.kind != Allocation::Kind::kParameter) continue;
      if (allocation.is_donated && !donated[allocation.leaf]) {
        return Internal(allocation.instruction->name(), " is not the program's to take");
      }
      Store({i, 0, allocation.size}, all[allocation.leaf]);
    }
    return absl::OkStatus();
  }

  absl::Status LeaveEntry(const LeafIds& returned) {
    std::vector<Slice> slices;
    std::vector<bool> is_taken(assignment_.allocations.size());
    for (int32_t index : assignment_.results) {
      const Allocation& allocation = assignment_.allocations[index];
      if (is_taken[index] ||
          (allocation.kind != Allocation::Kind::kResult && !allocation.is_donated)) {
        return Internal("result ", slices.size(), " has no allocation of its own");
      }
      is_taken[index] = true;
      slices.push_back({index, 0, allocation.size});
    }
    HILO_RETURN_IF_ERROR(ExpectAll(slices, returned, "result"));
    for (const Tie& tie : EntryTies(module_)) {
      const Allocation& allocation = assignment_.allocations[assignment_.results[tie.result]];
      if (allocation.kind != Allocation::Kind::kParameter || allocation.leaf != tie.operand) {
        return Internal("result ", tie.result, " is not in the parameter that it aliases");
      }
    }
    return absl::OkStatus();
  }

  // Gives new symbols to the results of a loop or conditional that are not forwarded.
  void Renew(Frame& frame) {
    for (size_t i = 0; i < frame.carried.size(); ++i) {
      if (frame.top->is_forwarded[i]) continue;
      frame.carried[i] = NewSymbol(sizes_[frame.carried[i]]);
      Store(frame.top->results[i], frame.carried[i]);
    }
  }

  // A loop is checked by induction: from any carries at the top, one trip leaves the next in place.
  absl::Status Enter(const PointSlices& step) {
    const Point& point = step.point;
    Frame& caller = frames_.back();
    std::vector<LeafIds> arguments = caller.leaves.Arguments(*point.instruction, point.callee);
    if (point.callee == 0) caller.top = &step;
    if (point.is(Opcode::kWhile)) {
      if (point.callee == 0) {
        caller.carried = arguments[0];
        HILO_RETURN_IF_ERROR(ExpectAll(step.results, caller.carried, "initial carry"));
        Renew(caller);
      }
      arguments = {caller.carried};
    } else if (point.is(Opcode::kConditional)) {
      if (point.callee == 0) {
        HILO_RETURN_IF_ERROR(ReadOperands(step, caller.leaves[point.instruction->operand(0)]));
      }
      caller.journal_start = journal_.size();
      ++open_branches_;
    } else if (point.is(Opcode::kAsyncStart)) {
      asyncs_.push_back({.start = point.instruction});
    }
    frames_.push_back({LeafTable(*point.computation), std::move(arguments)});
    return absl::OkStatus();
  }

  absl::Status Leave(const PointSlices& step, const LeafIds& returned) {
    const Point& point = step.point;
    Frame& caller = frames_.back();
    if (point.is(Opcode::kWhile) && point.callee == 0) {
      HILO_RETURN_IF_ERROR(ReadOperands(step, returned));
      return ExpectAll(caller.top->results, caller.carried, "after the condition, carry");
    }
    if (point.is(Opcode::kWhile)) {
      HILO_RETURN_IF_ERROR(ExpectAll(caller.top->results, returned, "next carry"));
      HILO_RETURN_IF_ERROR(ExpectForwarded(caller, returned));
    } else if (point.is(Opcode::kConditional)) {
      HILO_RETURN_IF_ERROR(LeaveBranch(point, caller, returned));
      if (!point.is_last_callee()) return absl::OkStatus();
    } else {
      for (AsyncAccesses& async : asyncs_) async.is_replaying &= async.start != point.instruction;
      caller.leaves[point.instruction] = returned;
      return absl::OkStatus();
    }
    Renew(caller);
    caller.leaves[point.instruction] = caller.carried;
    return absl::OkStatus();
  }

  absl::Status ExpectForwarded(const Frame& frame, const LeafIds& returned) const {
    for (size_t i = 0; i < returned.size(); ++i) {
      if (frame.top->is_forwarded[i] && sizes_[returned[i]] > 0 &&
          returned[i] != frame.carried[i]) {
        return Internal("result ", i, " is taken to be forwarded, but it changes");
      }
    }
    return absl::OkStatus();
  }

  // Each branch starts from the same memory, and afterwards what any of them destroyed is gone.
  absl::Status LeaveBranch(const Point& point, Frame& caller, const LeafIds& returned) {
    if (point.callee == 0) caller.carried = returned;
    HILO_RETURN_IF_ERROR(ExpectForwarded(caller, returned));
    for (size_t i = 0; i < returned.size(); ++i) {
      if (caller.top->is_forwarded[i]) continue;
      HILO_RETURN_IF_ERROR(Expect(caller.top->results[i], returned[i], "branch result", i));
    }
    for (; journal_.size() > caller.journal_start; journal_.pop_back()) {
      memory_.Write(journal_.back().written, kJunk);
      for (const Memory::Cell& cell : journal_.back().destroyed) {
        memory_.Write(cell.slice, cell.symbol);
        if (cell.symbol != kJunk) caller.lost_in_branches.push_back(cell.slice);
      }
    }
    --open_branches_;
    if (!point.is_last_callee()) return absl::OkStatus();
    for (const Slice& slice : std::exchange(caller.lost_in_branches, {})) {
      if (memory_.Read(slice) != kJunk) Store(slice, kJunk);
    }
    return absl::OkStatus();
  }

  const Module& module_;
  const BufferAssignment& assignment_;
  const BufferOptions& options_;
  Memory memory_;
  Int64s sizes_;  // By symbol.
  absl::flat_hash_map<const Instruction*, LeafIds> constants_;
  std::vector<Frame> frames_;
  std::list<AsyncAccesses> asyncs_;  // Started, and not yet done.
  std::vector<Change> journal_;      // Of the writes in open branches, to undo them.
  int64_t open_branches_ = 0;
};

}  // namespace

absl::Status CheckBufferAssignment(const Module& module, const BufferAssignment& assignment,
                                   const BufferOptions& options) {
  HILO_ASSIGN_OR_RETURN(const std::vector<Point> timeline, Timeline(module));
  if (!std::ranges::equal(timeline, assignment.steps, {}, {}, &PointSlices::point)) {
    return Internal("the buffer assignment does not follow the schedule of ", module.name());
  }
  Checker checker(module, assignment, options);
  for (const PointSlices& step : assignment.steps) {
    const absl::Status status = checker.Replay(step);
    if (status.ok()) continue;
    const Instruction* instruction = step.point.instruction;
    return WithContext(status, StrCat("the buffer assignment is wrong at ",
                                      instruction ? instruction->name() : module.entry()->name()));
  }
  return absl::OkStatus();
}

}  // namespace hilo
