#include "passes/loops/lanes.h"

#include <algorithm>
#include <utility>

#include "absl/container/inlined_vector.h"
#include "ir/builtin_calls.h"
#include "ir/fusion.h"
#include "passes/loops/masked_loop.h"
#include "passes/pattern.h"
#include "passes/rewritable.h"
#include "passes/simplify/side_effects.h"
#include "passes/simplify/trip_count.h"
#include "passes/simplify/tuple_editing.h"

namespace hilo {
namespace {

// These bound the time of the analysis, and the depth of its recursion and of the cloner's.
constexpr int64_t kMostInstructions = 50'000;
constexpr int kDeepestNesting = 8;
constexpr size_t kMostClassesTried = 6;

using Node = int32_t;  // One dimension of one array.

// The dimensions of an array are consecutive nodes.
struct Array {
  Node first = 0;
  int32_t rank = 0;

  Node operator[](int64_t dimension) const { return first + static_cast<Node>(dimension); }
};
using Arrays = absl::InlinedVector<Array, 1>;

struct Reduction {
  const Instruction* instruction;
  Axis axis;
  Node node;
};

// One computation, as one instruction calls it.
struct Visit {
  const Instruction* caller = nullptr;
  const Computation* computation = nullptr;
  std::vector<Arrays> arrays;  // By the id of an instruction.
  std::vector<Reduction> reductions;
  std::map<int32_t, std::vector<Visit>> callees;
};

// Whether each chunk of the lanes may have a copy of `instruction`.
bool CanBeRepeated(const Instruction& instruction) {
  const Shape& shape = instruction.shape();
  const auto is_full_array = [](const Shape& leaf) { return leaf.element_count() > 0; };
  const bool has_plain_shape = shape.is_tuple()
                                   ? std::ranges::all_of(shape.elements(), is_full_array)
                                   : is_full_array(shape);
  if (!has_plain_shape || IsPinned(instruction)) return false;
  switch (instruction.opcode()) {
    case Opcode::kCall:
    case Opcode::kFusion: return false;
    // An elided constant gets its values when the module is loaded, and a copy might get others.
    case Opcode::kConstant: return shape.is_array() && !instruction.literal().is_elided();
    case Opcode::kCustomCall: return BuiltinCallOf(instruction) != BuiltinCall::kNone;
    default: return true;
  }
}

// Narrow floats are left out, since each part of the sum would be rounded to the narrow type.
bool CanBeSummedInParts(const Instruction& instruction) {
  const ElementType type = instruction.shape().type();
  const bool is_wide_float = type == ElementType::kF32 || type == ElementType::kF64;
  const auto has_type = [&](const Instruction* operand) { return operand->shape().type() == type; };
  if (!(is_wide_float || IsInteger(type)) ||
      !std::ranges::all_of(instruction.operands(), has_type)) {
    return false;
  }
  if (instruction.is(Opcode::kDot)) return true;
  return MatchBinaryReducer(*instruction.called_computation()) == Opcode::kAdd &&
         IsSplatOf(*instruction.operand(1), 0);
}

// Marks what depends on the lane sums, over any number of trips. False if another lane sum does.
bool MarkUsersOfSums(const Computation& body, LoopLanes& lanes) {
  LoopPart& part = lanes.awaits_sums;
  std::vector<const Instruction*> pending(lanes.sums.begin(), lanes.sums.end());
  const auto mark = [&](const Instruction* user) {
    if (!part.instructions[user->id()]) pending.push_back(user);
    part.instructions[user->id()] = true;
  };
  for (const auto& [inner, inner_lanes] : lanes.inner_loops) {
    for (const Use& read : inner->uses()) {
      if (inner_lanes.awaits_sums.carries[read.user->tuple_index()]) mark(read.user);
    }
  }
  while (!pending.empty()) {
    const Instruction* instruction = pending.back();
    pending.pop_back();
    for (const Use& use : instruction->uses()) {
      if (!use.user->is_root()) {
        mark(use.user);
        continue;
      }
      part.carries[use.index] = true;
      for (const Use& read : body.parameter(0)->uses()) {
        if (read.user->tuple_index() == use.index) mark(read.user);
      }
    }
  }
  return std::ranges::none_of(lanes.sums,
                              [&](const Instruction* sum) { return part.instructions[sum->id()]; });
}

// Marks what the users of the sums and the condition need, up to the sums. False if that has lanes.
bool MarkPartAfterLanes(const Instruction& loop, LoopLanes& lanes) {
  const Computation& body = *loop.while_body();
  const ComputationLanes& body_lanes = lanes.callees[1];
  LoopPart& part = lanes.after_lanes;
  std::vector<const Instruction*> pending;
  const auto mark_carry = [&](int64_t carry) {
    part.carries[carry] = true;
    pending.push_back(body.root()->operand(carry));
  };
  const std::vector<bool> is_in_condition = ReadElements(*loop.while_condition()->parameter(0));
  for (int64_t carry = 0; carry < std::ssize(lanes.carries); ++carry) {
    if (is_in_condition[carry] && lanes.awaits_sums.carries[carry]) return false;
    if (is_in_condition[carry] || lanes.awaits_sums.carries[carry]) mark_carry(carry);
  }
  for (const Instruction* instruction : body.PostOrder()) {
    if (lanes.awaits_sums.instructions[instruction->id()]) pending.push_back(instruction);
  }
  while (!pending.empty()) {
    const Instruction* instruction = pending.back();
    pending.pop_back();
    if (part.instructions[instruction->id()]) continue;
    part.instructions[instruction->id()] = true;
    if (HasLanes(body_lanes.dimensions[instruction->id()])) return false;
    if (body_lanes.reductions.contains(instruction->id())) continue;
    const Instruction* tuple =
        instruction->is(Opcode::kGetTupleElement) ? instruction->operand(0) : nullptr;
    if (tuple == body.parameter(0)) {
      mark_carry(instruction->tuple_index());
    } else if (tuple && lanes.inner_loops.contains(tuple)) {
      // The inner loop's own part after the lanes gives it, from that part's first values.
      const std::vector<bool>& carries = lanes.inner_loops.at(tuple).after_lanes.carries;
      if (!carries[instruction->tuple_index()]) return false;
      for (int64_t i = 0; i < std::ssize(carries); ++i) {
        if (carries[i]) pending.push_back(tuple->operand(0)->operand(i));
      }
    } else {
      pending.insert(pending.end(), instruction->operands().begin(), instruction->operands().end());
    }
  }
  for (int64_t carry = 0; carry < std::ssize(lanes.carries); ++carry) {
    if (part.carries[carry] && lanes.carries[carry] != kNoDimension) return false;
  }
  return true;
}

// Whether the lane sums can be finished, and used, after all lanes have run all of their trips.
bool PostponeSums(const Instruction& loop, LoopLanes& lanes) {
  const Computation& body = *loop.while_body();
  lanes.awaits_sums = {std::vector<bool>(body.id_bound()), std::vector<bool>(lanes.carries.size())};
  lanes.after_lanes = lanes.awaits_sums;
  if (!lanes.has_sums()) return true;
  return KnownTripCount(loop).value_or(0) > 0 && body.root()->is(Opcode::kTuple) &&
         !IsReadWhole(*body.parameter(0)) && MarkUsersOfSums(body, lanes) &&
         MarkPartAfterLanes(loop, lanes);
}

}  // namespace

// A union-find over the dimensions of all arrays in a loop.
class LaneAnalysis::Classes {
 public:
  explicit Classes(const Instruction& loop) : loop_(loop) {}

  // False if the loop cannot be divided at all.
  bool Build() {
    carries_ = NewArrays(loop_.shape());
    return VisitLoop(loop_, carries_, 0, visits_);
  }

  // A class with few dimensions has little of the loop's work, so only the largest are tried.
  std::vector<LoopLanes> All() {
    std::vector<Candidate> candidates = FindCandidates();
    std::ranges::sort(candidates);
    candidates.resize(std::min(candidates.size(), kMostClassesTried));
    std::vector<LoopLanes> all;
    for (const Candidate& candidate : candidates) {
      std::optional<LoopLanes> lanes = Along(candidate.carry, candidate.dimension);
      if (lanes) all.push_back(*std::move(lanes));
    }
    return all;
  }

  std::optional<LoopLanes> Along(int64_t carry, int64_t dimension) {
    const Node lane_class = Find(carries_[carry][dimension]);
    LoopLanes lanes = {.count = loop_.shape().element(carry).dimension(dimension)};
    if (lanes.count < 2 || is_mixed_[lane_class]) return std::nullopt;
    const auto has_lanes_twice = [&](Array array) { return CountIn(array, lane_class) > 1; };
    if (std::ranges::any_of(all_arrays_, has_lanes_twice)) return std::nullopt;
    lanes.carries = DimensionsIn(carries_, lane_class);
    if (!DescribeLoop(visits_, lane_class, lanes)) return std::nullopt;
    return lanes;
  }

 private:
  // A class, by one of its dimensions. The largest sorts first.
  struct Candidate {
    int64_t negated_size = 0;
    int64_t carry = 0;
    int64_t dimension = 0;

    auto operator<=>(const Candidate&) const = default;
  };

  // The classes that are not mixed, and that a carry which changes has a dimension in.
  std::vector<Candidate> FindCandidates() {
    Int64s sizes(parent_.size());
    for (Node node = 0; node < std::ssize(parent_); ++node) ++sizes[Find(node)];
    std::vector<Candidate> candidates;
    const Instruction* next_state = loop_.while_body()->root();
    for (int64_t carry = 0; carry < std::ssize(carries_); ++carry) {
      const Instruction* next =
          next_state->is(Opcode::kTuple) ? next_state->operand(carry) : nullptr;
      if (next && next->is(Opcode::kGetTupleElement) && next->operand(0)->is(Opcode::kParameter)) {
        continue;
      }
      for (int64_t i = 0; i < carries_[carry].rank; ++i) {
        const Node root = Find(carries_[carry][i]);
        const int64_t size = std::exchange(sizes[root], 0);  // So each class is taken once.
        if (size > 0 && !is_mixed_[root] && loop_.shape().element(carry).dimension(i) > 1) {
          candidates.push_back({-size, carry, i});
        }
      }
    }
    return candidates;
  }

  Array NewArray(int64_t rank) {
    const Array array = {static_cast<Node>(parent_.size()), static_cast<int32_t>(rank)};
    for (int64_t i = 0; i < rank; ++i) parent_.push_back(array[i]);
    is_mixed_.resize(parent_.size());
    return all_arrays_.emplace_back(array);
  }

  Arrays NewArrays(const Shape& shape) {
    Arrays arrays;
    for (const Shape& leaf : shape.Leaves()) arrays.push_back(NewArray(leaf.rank()));
    return arrays;
  }

  Node Find(Node node) {
    while (parent_[node] != node) node = parent_[node] = parent_[parent_[node]];
    return node;
  }

  void Join(Node a, Node b) {
    a = Find(a);
    b = Find(b);
    parent_[b] = a;
    if (is_mixed_[b]) is_mixed_[a] = true;
  }

  void Join(const Arrays& a, const Arrays& b) {
    for (size_t leaf = 0; leaf < a.size(); ++leaf) {
      for (int64_t i = 0; i < a[leaf].rank; ++i) Join(a[leaf][i], b[leaf][i]);
    }
  }

  // The arrays of `operand`, for one use of it.
  Arrays Read(const Visit& visit, const Instruction& operand) {
    if (!IsRemadeForEachUse(operand)) return visit.arrays[operand.id()];
    const Array copy = NewArray(operand.shape().rank());
    if (operand.is(Opcode::kBroadcast)) {
      const Array source = Read(visit, *operand.operand(0))[0];
      for (const Axis& axis : AxesOf(operand)) {
        if (axis.operands[0] != kNoDimension) Join(copy[axis.result], source[axis.operands[0]]);
      }
    }
    return {copy};
  }

  bool VisitLoop(const Instruction& loop, const Arrays& state, int depth,
                 std::vector<Visit>& visits) {
    visits.resize(2);
    if (!VisitCallee(loop, 0, state, depth, visits[0]) ||
        !VisitCallee(loop, 1, state, depth, visits[1])) {
      return false;
    }
    Join(state, Read(visits[1], *loop.while_body()->root()));
    return true;
  }

  bool VisitConditional(const Instruction& conditional, int depth, Visit& visit) {
    const Arrays results = visit.arrays[conditional.id()] = NewArrays(conditional.shape());
    std::vector<Visit>& branches = visit.callees[conditional.id()];
    branches.resize(conditional.called_computations().size());
    for (int64_t i = 0; i < std::ssize(branches); ++i) {
      const Arrays argument = Read(visit, *conditional.operand(i + 1));
      if (!VisitCallee(conditional, i, argument, depth, branches[i])) return false;
      Join(results, Read(branches[i], *conditional.called_computation(i)->root()));
    }
    return true;
  }

  bool VisitCallee(const Instruction& caller, int64_t callee, const Arrays& argument, int depth,
                   Visit& visit) {
    const Computation& computation = *caller.called_computation(callee);
    instructions_ += computation.instruction_count();
    if (depth > kDeepestNesting || instructions_ > kMostInstructions) return false;
    visit = {&caller, &computation, std::vector<Arrays>(computation.id_bound())};
    visit.arrays[computation.parameter(0)->id()] = argument;
    return std::ranges::all_of(computation.PostOrder(), [&](const Instruction* instruction) {
      return CanBeRepeated(*instruction) && VisitInstruction(*instruction, depth, visit);
    });
  }

  bool VisitInstruction(const Instruction& instruction, int depth, Visit& visit) {
    Arrays& results = visit.arrays[instruction.id()];
    switch (instruction.opcode()) {
      case Opcode::kParameter: return true;
      case Opcode::kGetTupleElement:
        results = {visit.arrays[instruction.operand(0)->id()][instruction.tuple_index()]};
        return true;
      case Opcode::kOptimizationBarrier:
        results = Read(visit, *instruction.operand(0));
        return true;
      case Opcode::kTuple:
        for (const Instruction* element : instruction.operands()) {
          results.push_back(Read(visit, *element)[0]);
        }
        return true;
      case Opcode::kWhile:
        results = Read(visit, *instruction.operand(0));
        return VisitLoop(instruction, results, depth + 1, visit.callees[instruction.id()]);
      case Opcode::kConditional: return VisitConditional(instruction, depth + 1, visit);
      default: return IsRemadeForEachUse(instruction) || LinkAxes(instruction, visit);
    }
  }

  // Joins the dimensions of each axis, and marks those that are in no axis as mixed.
  bool LinkAxes(const Instruction& instruction, Visit& visit) {
    Arrays operands;
    for (const Instruction* operand : instruction.operands()) {
      if (operand->shape().is_tuple()) return false;
      operands.push_back(Read(visit, *operand)[0]);
    }
    const Arrays results = visit.arrays[instruction.id()] = NewArrays(instruction.shape());
    const std::vector<Axis> axes = AxesOf(instruction);
    for (const Axis& axis : axes) {
      const Node node = NewArray(1)[0];
      for (size_t i = 0; i < operands.size(); ++i) {
        if (axis.operands[i] != kNoDimension) Join(node, operands[i][axis.operands[i]]);
      }
      if (axis.is_reduced()) {
        visit.reductions.push_back({&instruction, axis, node});
      } else {
        for (const Array result : results) Join(node, result[axis.result]);
      }
    }
    const auto mix_others = [&](Array array, auto dimension_of) {
      for (int64_t i = 0; i < array.rank; ++i) {
        if (std::ranges::count(axes, i, dimension_of) == 0) is_mixed_[Find(array[i])] = true;
      }
    };
    for (const Array result : results) mix_others(result, &Axis::result);
    for (size_t i = 0; i < operands.size(); ++i) {
      mix_others(operands[i], [i](const Axis& axis) { return axis.operands[i]; });
    }
    return true;
  }

  int CountIn(Array array, Node lane_class) {
    int count = 0;
    for (int64_t i = 0; i < array.rank; ++i) count += Find(array[i]) == lane_class;
    return count;
  }

  Int64s DimensionsIn(const Arrays& arrays, Node lane_class) {
    Int64s dimensions(arrays.size(), kNoDimension);
    for (size_t leaf = 0; leaf < arrays.size(); ++leaf) {
      for (int64_t i = 0; i < arrays[leaf].rank; ++i) {
        if (Find(arrays[leaf][i]) == lane_class) dimensions[leaf] = i;
      }
    }
    return dimensions;
  }

  // These three fill in `lanes`. They are false if something reduces over the lanes in a way that
  // is not allowed.
  bool DescribeLoop(const std::vector<Visit>& visits, Node lane_class, LoopLanes& lanes) {
    const Instruction& loop = *visits[0].caller;
    lanes.callees.resize(2);
    ComputationLanes& condition = lanes.callees[0];
    ComputationLanes& body = lanes.callees[1];
    if (!Describe(visits[0], lane_class, condition, nullptr) ||
        !Describe(visits[1], lane_class, body, &lanes) ||
        (!condition.reductions.empty() && !IsMaskedAlongLanes(loop, condition, body))) {
      return false;
    }
    for (Instruction* instruction : loop.while_body()->PostOrder()) {
      if (!body.reductions.contains(instruction->id())) continue;
      if (!CanBeSummedInParts(*instruction)) return false;
      lanes.sums.push_back(instruction);
    }
    return PostponeSums(loop, lanes);
  }

  bool DescribeBranches(const std::vector<Visit>& visits, Node lane_class,
                        std::vector<ComputationLanes>& lanes) {
    for (const Visit& visit : visits) {
      ComputationLanes& branch = lanes.emplace_back();
      if (!Describe(visit, lane_class, branch, nullptr) || !branch.reductions.empty()) return false;
    }
    return true;
  }

  // `owner` is the loop whose body it is, if any. Only there may an inner loop have lane sums.
  bool Describe(const Visit& visit, Node lane_class, ComputationLanes& lanes, LoopLanes* owner) {
    for (const Arrays& arrays : visit.arrays) {
      lanes.dimensions.push_back(DimensionsIn(arrays, lane_class));
    }
    for (const Reduction& reduction : visit.reductions) {
      if (Find(reduction.node) != lane_class) continue;
      const int32_t id = reduction.instruction->id();
      if (HasLanes(lanes.dimensions[id])) return false;
      lanes.reductions[id] = reduction.axis;
    }
    for (const auto& [id, visits] : visit.callees) {
      const Instruction& caller = *visits[0].caller;
      if (caller.is(Opcode::kConditional)) {
        if (!DescribeBranches(visits, lane_class, lanes.callees[id])) return false;
        continue;
      }
      LoopLanes inner = {.carries = lanes.dimensions[id]};
      if (!DescribeLoop(visits, lane_class, inner)) return false;
      lanes.callees[id] = inner.callees;
      if (!inner.has_sums()) continue;
      if (!owner || !caller.operand(0)->is(Opcode::kTuple) || IsReadWhole(caller)) return false;
      owner->inner_loops.emplace(&caller, std::move(inner));
    }
    return true;
  }

  // Whether the condition's only reduction is the "any" of a masked loop, and each lane is masked
  // by its own element of what that reduces.
  static bool IsMaskedAlongLanes(const Instruction& loop, const ComputationLanes& condition,
                                 const ComputationLanes& body) {
    const auto any = condition.reductions.find(loop.while_condition()->root()->id());
    if (condition.reductions.size() != 1 || any == condition.reductions.end()) return false;
    const std::optional<Instructions> masks = MatchMaskedLoop(loop);
    return masks && std::ranges::all_of(*masks, [&](const Instruction* mask) {
             return body.dimensions[mask->id()] == Int64s{any->second.operands[0]};
           });
  }

  const Instruction& loop_;
  Arrays carries_;
  std::vector<Visit> visits_;  // The condition and the body.
  std::vector<Node> parent_;
  std::vector<bool> is_mixed_;  // For the root of each class.
  std::vector<Array> all_arrays_;
  int64_t instructions_ = 0;
};

Shapes StackedSumShapes(const Instruction& loop, const LoopLanes& lanes) {
  Shapes shapes;
  for (const Instruction* sum : lanes.sums) shapes.push_back(sum->shape());
  for (const auto& [inner, inner_lanes] : lanes.inner_loops) {
    for (const Shape& shape : StackedSumShapes(*inner, inner_lanes)) shapes.push_back(shape);
  }
  for (Shape& shape : shapes) {
    shape = Shape(shape.type(), Concatenated({*KnownTripCount(loop)}, shape.dimensions()));
  }
  return shapes;
}

bool HasLanes(Int64Span dimensions) {
  return std::ranges::any_of(dimensions, [](int64_t i) { return i != kNoDimension; });
}

Axis LaneAxisOf(const Instruction& instruction, const ComputationLanes& lanes) {
  const auto reduction = lanes.reductions.find(instruction.id());
  if (reduction != lanes.reductions.end()) return reduction->second;
  return LaneAxisOf(instruction, lanes.dimensions[instruction.id()][0]);
}

Axis LaneAxisOf(const Instruction& instruction, int64_t result_dimension) {
  if (result_dimension != kNoDimension) return *AxisOfResult(instruction, result_dimension);
  return {kNoDimension, Int64s(instruction.operand_count(), kNoDimension)};
}

bool IsRemadeForEachUse(const Instruction& instruction) {
  return instruction.is(Opcode::kBroadcast) || instruction.is(Opcode::kIota) ||
         instruction.is(Opcode::kConstant);
}

LaneAnalysis::LaneAnalysis(const Instruction& loop) {
  if (!loop.shape().is_tuple() || !CanBeRepeated(loop)) return;
  classes_ = std::make_unique<Classes>(loop);
  if (!classes_->Build() || !SideEffects().IsPure(loop)) classes_.reset();
}

LaneAnalysis::~LaneAnalysis() = default;

std::vector<LoopLanes> LaneAnalysis::All() {
  return classes_ ? classes_->All() : std::vector<LoopLanes>();
}

std::optional<LoopLanes> LaneAnalysis::Along(int64_t carry, int64_t dimension) {
  return classes_ ? classes_->Along(carry, dimension) : std::nullopt;
}

}  // namespace hilo
