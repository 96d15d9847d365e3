#include "codegen/kernel/loop_plan.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <set>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "codegen/kernel/lane_cost.h"

namespace hilo {
namespace {

// These bound the size of the code, and were not measured.
constexpr size_t kMostLoops = 16;
constexpr int64_t kMostUnrolledTrips = 4;
constexpr double kMostUnrolledCycles = 200;
constexpr int64_t kMostUnrolledPieces = 8;  // Elements of a concatenate.
// The side of a square that is loaded and transposed.
constexpr int64_t kShortestTile = 4;
constexpr int64_t kLongestTile = 64;

Indices VariablesFor(IndexContext& context, Int64Span extents) {
  Indices variables;
  for (int64_t extent : extents) variables.push_back(context.Variable(extent));
  return variables;
}

// Finds where the loops of a nest must be split so that indices need no division.
//
// A transpose of [4, 6] reads (i % 4) * 6 + i / 4 at position i of 24. Both digits change at
// multiples of 4, so that is a cut. The loops {6, 4} over (a, b) then read b * 6 + a.
class CutFinder {
 public:
  // `variables` are those of loops with `extents`, outermost first.
  CutFinder(Indices variables, Int64s extents)
      : variables_(std::move(variables)),
        extents_(std::move(extents)),
        strides_(RowMajorStrides(extents_)) {}

  // The cuts so far, each as a number of positions.
  const std::set<int64_t>& cuts() const { return cuts_; }

  void Add(Index index) {
    ForEachAtom(index, [&](const IndexAtom& atom) {
      if (atom.kind == IndexAtom::Kind::kDigit) AddDigit(atom);
    });
  }

  // Some instructions use coordinates that need not show in any operand's index.
  void AddOwnCoordinates(IndexContext& context, const Instruction& instruction, Index at) {
    if (instruction.is(Opcode::kIota)) {
      const Indices coordinates = context.Delinearize(at, instruction.shape().dimensions());
      Add(coordinates[instruction.Get(attr::kIotaDimension)]);
    } else if (instruction.is(Opcode::kPad) || instruction.is(Opcode::kConcatenate)) {
      for (const OperandRead& read : ReadsOf(context, instruction, at)) {
        for (const InRange& condition : read.position.conditions) Add(condition.index);
      }
    }
  }

  // The loops, split at each cut that falls evenly within one of them.
  Int64s SplitExtents() const {
    Int64s extents = extents_;
    for (int64_t cut : cuts_) {
      if (extents.size() < kMostLoops) SplitAt(cut, extents);
    }
    return extents;
  }

 private:
  // A digit is (x / divisor) % modulus. It steps at the divisor, and wraps at their product.
  void AddDigit(const IndexAtom& digit) {
    for (const auto& [atom, coefficient] : digit.of->terms) {
      for (size_t loop = 0; loop < variables_.size(); ++loop) {
        if (variables_[loop]->terms[0].atom != atom) continue;
        for (int64_t boundary : {digit.divisor, digit.divisor * digit.modulus}) {
          if (boundary % coefficient != 0) continue;
          const int64_t trips = boundary / std::abs(coefficient);
          if (DividesProperly(trips, extents_[loop])) cuts_.insert(trips * strides_[loop]);
        }
      }
    }
  }

  static bool DividesProperly(int64_t trips, int64_t extent) {
    return trips > 1 && trips < extent && extent % trips == 0;
  }

  static void SplitAt(int64_t cut, Int64s& extents) {
    const Int64s strides = RowMajorStrides(extents);
    for (int64_t loop = 0; loop < std::ssize(extents); ++loop) {
      const int64_t inner_trips = cut / strides[loop];
      if (cut % strides[loop] != 0 || !DividesProperly(inner_trips, extents[loop])) continue;
      extents[loop] /= inner_trips;
      extents.insert(extents.begin() + loop + 1, inner_trips);
      return;
    }
  }

  Indices variables_;
  Int64s extents_;
  Int64s strides_;
  std::set<int64_t> cuts_;
};

// Follows a demand back through the operands, breadth first.
class Surveyor {
 public:
  explicit Surveyor(ElementalEmitter& emitter) : emitter_(emitter), context_(emitter.context()) {}

  Survey Run(const Demand& demand) && {
    for (const auto& [instruction, index] : demand.elements) Add({instruction, index, 1});
    // The place of a store may depend on elements too, as on the start of a dynamic-update-slice.
    for (Index store : demand.stores) {
      ForEachAtom(store, [&](const IndexAtom& atom) {
        if (atom.source) Add({atom.source, atom.of, 1});
      });
    }
    for (size_t i = 0; i < survey_.work.size(); ++i) AddOperands(survey_.work[i]);
    return std::move(survey_);
  }

 private:
  void Add(const Work& work) {
    const bool is_new = seen_.insert({work.instruction, work.index}).second;
    if (is_new && !emitter_.IsKnown(work.instruction, work.index)) survey_.work.push_back(work);
  }

  // Takes a copy, since the list that holds `user` grows.
  void AddOperands(Work user) {
    const Instruction& instruction = *user.instruction;
    Index step = nullptr;
    if (HasSteps(instruction)) {
      if (KindOf(instruction) != FusionKind::kLoop) return;  // A hero has its own emitter.
      step = NewStep(instruction, user.index);
    }
    for (const OperandRead& read : ReadsOf(context_, instruction, user.index, step)) {
      int64_t steps = read.at_each_step ? Product({user.steps, step->max + 1}) : user.steps;
      if (IsSameAtAllSteps(read.position.index)) steps = 1;  // The builder will hoist it.
      Add({instruction.operand(read.operand), read.position.index, steps});
    }
  }

  // The step of a reduction, as outer * n + inner, with the largest n for which no read divides the
  // inner variable. That is the one that could have lanes.
  Index NewStep(const Instruction& reduction, Index at) {
    const int64_t count = StepCount(reduction);
    const Index flat = context_.Variable(count);
    CutFinder finder({flat}, {count});
    if (count > 1) {
      for (const OperandRead& read : ReadsOf(context_, reduction, at, flat)) {
        finder.Add(read.position.index);
      }
    }
    const int64_t inner_count = finder.cuts().empty() ? count : *finder.cuts().begin();
    const Index outer = context_.Variable(count / inner_count);
    const Index inner = context_.Variable(inner_count);
    if (!outer->is_constant()) all_step_variables_.push_back(outer);
    if (!inner->is_constant()) {
      all_step_variables_.push_back(inner);
      survey_.step_variables.push_back(inner);
    }
    return context_.MultiplyAdd(outer, inner_count, inner);
  }

  bool IsSameAtAllSteps(Index index) const {
    return std::ranges::all_of(all_step_variables_,
                               [&](Index variable) { return Stride(index, variable) == 0; });
  }

  ElementalEmitter& emitter_;
  IndexContext& context_;
  Survey survey_;
  Indices all_step_variables_;
  absl::flat_hash_set<std::pair<const Instruction*, Index>> seen_;
};

// A tiny concatenate is unrolled into scalars. Each then knows its piece, and needs no mask.
std::optional<LoopPlan> PlanTinyConcatenate(ElementalEmitter& emitter, int64_t size,
                                            DemandAt demand_at, const LoopOptions& options) {
  if (size <= 1 || size > kMostUnrolledPieces) return std::nullopt;
  const Demand demand = demand_at(emitter.context().Variable(size));
  const LaneCostModel model(emitter, demand, options);
  if (!model.HasConcatenateAndNoReduction()) return std::nullopt;
  const double each = model.ScalarCost(/*steps_may_have_lanes=*/false);
  return LoopPlan{.extents = {size}, .is_unrolled = true, .cost = each * static_cast<double>(size)};
}

// Which loops get the lanes and the tiles, as in LoopPlan, and the cycles for one position.
struct LaneChoice {
  int lane_loop = -1;
  int tile_loop = -1;
  double cost = 0;
};

// Of equal choices it keeps the first: scalars before lanes, and inner loops before outer ones.
LaneChoice ChooseLaneLoop(const LaneCostModel& model, const Indices& variables,
                          const LoopOptions& options) {
  LaneChoice best = {.cost = model.ScalarCost(options.use_lanes)};
  if (!options.use_lanes || model.register_lanes() == 1) return best;
  const auto consider = [&](int lane_loop, int tile_loop) {
    const Index tile = tile_loop < 0 ? nullptr : variables[tile_loop];
    const double cost = model.VectorCost(variables[lane_loop], tile);
    if (cost < best.cost) best = {lane_loop, tile_loop, cost};
  };
  const auto fits_tile = [&](int loop) { return variables[loop]->max + 1 >= kShortestTile; };
  const int loops = static_cast<int>(variables.size());
  for (int lane_loop = loops - 1; lane_loop >= 0; --lane_loop) {
    consider(lane_loop, -1);
    for (int tile_loop = 0; options.may_tile && tile_loop < loops; ++tile_loop) {
      if (tile_loop != lane_loop && fits_tile(lane_loop) && fits_tile(tile_loop)) {
        consider(lane_loop, tile_loop);
      }
    }
    if (options.keeps_order) break;
  }
  return best;
}

int CountLanes(const LaneCostModel& model, const LoopPlan& plan, const Indices& variables) {
  if (plan.lane_loop < 0) return 1;
  const int64_t extent = plan.extents[plan.lane_loop];
  if (plan.tile_loop < 0) return model.LanesFor(variables[plan.lane_loop], Product(plan.extents));
  const int64_t side = std::min({extent, plan.extents[plan.tile_loop], kLongestTile});
  return std::min(model.register_lanes(), static_cast<int>(std::bit_floor<uint64_t>(side)));
}

// A loop is unrolled if the plan says so, or if it is short and all that it holds is light.
bool ShouldUnroll(const LoopPlan& plan, size_t loop) {
  if (plan.is_unrolled) return true;
  if (loop == plan.lane_loop || plan.extents[loop] > kMostUnrolledTrips) return false;
  const int64_t positions = Product(Int64Span(plan.extents).subspan(loop));
  const double cycles =
      plan.cost * static_cast<double>(positions) / static_cast<double>(Product(plan.extents));
  return cycles <= kMostUnrolledCycles &&
         positions <= kMostUnrolledTrips * kMostUnrolledTrips * plan.lanes;
}

Values EmitUnrolledLoop(ElementalEmitter& emitter, int64_t extent, int lanes, ValueSpan initial,
                        LoopBody body) {
  Values carried(initial.begin(), initial.end());
  for (int64_t i = 0; i < extent; i += lanes) {
    const Value first = emitter.builder().Index(i);
    const Value mask = i + lanes > extent ? LanesBelow(extent - first, lanes) : Value();
    const Index trip =
        lanes > 1 ? emitter.Bind(first, extent, lanes, mask) : emitter.context().Constant(i);
    carried = body(trip, mask, carried);
  }
  return carried;
}

}  // namespace

Demand DemandOfResults(absl::Span<const Instruction* const> results, int64_t count, Index at) {
  Demand demand;
  for (const Instruction* result : results) {
    if (result->shape().element_count() != count) continue;
    demand.elements.push_back({result, at});
    demand.stores.push_back(at);
  }
  return demand;
}

Demand DemandOfStep(IndexContext& context, const Instruction& instruction, Index at, Index step) {
  Demand demand;
  for (const OperandRead& read : ReadsOf(context, instruction, at, step)) {
    if (read.at_each_step)
      demand.elements.push_back({instruction.operand(read.operand), read.position.index});
  }
  return demand;
}

Survey SurveyDemand(ElementalEmitter& emitter, const Demand& demand) {
  return Surveyor(emitter).Run(demand);
}

// A split can turn a digit of a digit into a plain one, so it goes on until nothing changes.
Int64s SplitLoops(ElementalEmitter& emitter, int64_t size, DemandAt demand_at) {
  if (size == 1) return {};
  IndexContext& context = emitter.context();
  Int64s extents = {size};
  while (true) {
    const Indices variables = VariablesFor(context, extents);
    const Demand demand = demand_at(context.Linearize(variables, extents));
    CutFinder finder(variables, extents);
    for (Index store : demand.stores) finder.Add(store);
    for (const Work& work : SurveyDemand(emitter, demand).work) {
      if (work.index->depth > 0) finder.Add(work.index);
      finder.AddOwnCoordinates(context, *work.instruction, work.index);
    }
    Int64s finer = finder.SplitExtents();
    if (finer == extents) return extents;
    extents = std::move(finer);
  }
}

LoopPlan PlanLoops(ElementalEmitter& emitter, int64_t size, DemandAt demand_at,
                   const LoopOptions& options) {
  if (std::optional<LoopPlan> tiny = PlanTinyConcatenate(emitter, size, demand_at, options)) {
    return *std::move(tiny);
  }
  const Int64s extents = SplitLoops(emitter, size, demand_at);
  const Indices variables = VariablesFor(emitter.context(), extents);
  const Demand demand = demand_at(emitter.context().Linearize(variables, extents));
  const LaneCostModel model(emitter, demand, options);
  const LaneChoice choice = ChooseLaneLoop(model, variables, options);

  LoopPlan plan = {.extents = extents,
                   .lane_loop = choice.lane_loop,
                   .tile_loop = choice.tile_loop,
                   .cost = choice.cost * static_cast<double>(size)};
  plan.lanes = CountLanes(model, plan, variables);
  const bool is_few_vectors = extents.size() == 1 && plan.lane_loop == 0 &&
                              size <= kMostUnrolledTrips * model.register_lanes();
  if (options.unrolls_lanes && is_few_vectors) {
    plan.is_unrolled = true;
    plan.lanes = std::min(plan.lanes, model.register_lanes());
  }
  return plan;
}

bool PrefersLanesAlongSteps(ElementalEmitter& emitter, const ElementAt& element, Index variable) {
  const Demand demand = {{element}};
  const LoopOptions options;
  return LaneCostModel(emitter, demand, options).PrefersLanesAlongSteps(variable);
}

Values EmitLoopsFrom(ElementalEmitter& emitter, const LoopPlan& plan, size_t loop, Index outer,
                     Value mask, ValueSpan initial, LoopBody body) {
  if (loop == plan.extents.size()) return body(outer, mask, initial);
  const int64_t extent = plan.extents[loop];
  const int lanes = loop == plan.lane_loop ? plan.lanes : 1;
  const auto emit_inner_loops = [&](Index trip, Value own_mask, ValueSpan carried) {
    const Index position = emitter.context().MultiplyAdd(outer, extent, trip);
    return EmitLoopsFrom(emitter, plan, loop + 1, position, BothMasks(mask, own_mask), carried,
                         body);
  };
  if (ShouldUnroll(plan, loop)) {
    return EmitUnrolledLoop(emitter, extent, lanes, initial, emit_inner_loops);
  }
  return EmitLaneLoop(emitter, 0, extent, extent, lanes, initial, emit_inner_loops);
}

Values EmitLoops(ElementalEmitter& emitter, const LoopPlan& plan, ValueSpan initial,
                 LoopBody body) {
  return EmitLoopsFrom(emitter, plan, 0, emitter.context().Constant(0), {}, initial, body);
}

Value LanesBelow(Value count, int lanes) {
  const Type narrow = Type::Signed(32);
  return count.builder().LaneNumbers(narrow.WithLanes(lanes)) < Convert(Min(count, lanes), narrow);
}

Values EmitLaneLoop(ElementalEmitter& emitter, Operand begin, Operand end, int64_t extent,
                    int lanes, ValueSpan initial, LoopBody body) {
  KernelBuilder& b = emitter.builder();
  const auto loop = [&](Operand from, Operand to, bool masked, ValueSpan carried) {
    return b.For(from, to, lanes, carried, [&](Value i, ValueSpan values) {
      const Value mask = masked ? LanesBelow(extent - i, lanes) : Value();
      return body(emitter.Bind(i, extent, lanes, mask), mask, values);
    });
  };
  const int64_t tail_begin = extent / lanes * lanes;
  if (tail_begin == extent) return loop(begin, end, /*masked=*/false, initial);
  // Where masks cost little, one masked loop is half the code of a loop and a tail. They cost more
  // in a loop that accumulates, where each trip waits for them.
  const bool has_cheap_masks = b.target().has_lane_masks && initial.empty();
  if (has_cheap_masks) return loop(begin, end, /*masked=*/true, initial);
  const Value first = begin.As(b.Index(0));
  const Value last = end.As(b.Index(0));
  const Values before_tail = loop(first, Min(last, tail_begin), /*masked=*/false, initial);
  return loop(Max(first, tail_begin), last, /*masked=*/true, before_tail);
}

}  // namespace hilo
