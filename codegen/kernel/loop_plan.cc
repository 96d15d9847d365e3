#include "codegen/kernel/loop_plan.h"

#include <algorithm>
#include <bit>
#include <iterator>
#include <set>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "ir/computation.h"

namespace hilo {
namespace {

constexpr size_t kMostLoops = 8;
// A light loop with no more trips than this is unrolled.
constexpr int64_t kMostUnrolledTrips = 4;
// So is one over a concatenate this small. Each trip then knows its piece, and needs no mask.
constexpr int64_t kMostUnrolledPieces = 8;
constexpr double kCostToCollectLane = 1.5;
constexpr double kHeavyOperations = 40;
constexpr int64_t kLargeLoop = 1 << 16;

Indices VariablesFor(IndexContext& context, Int64Span extents) {
  Indices variables;
  for (int64_t extent : extents) variables.push_back(context.Variable(extent));
  return variables;
}

bool IsLoad(const Work& work) { return work.instruction->is(Opcode::kParameter); }

// Cycles for one register, roughly. Moves are only index arithmetic.
double CostOf(const Instruction& instruction) {
  if (IsExpensive(instruction.opcode())) return 10;
  return IsElementwise(instruction.opcode()) || instruction.is(Opcode::kPad) ||
                 instruction.is(Opcode::kConcatenate)
             ? 1
             : 0;
}

// Cycles for an access of `lanes` elements, `stride` apart.
double AccessCost(std::optional<int64_t> stride, int lanes, bool is_store) {
  if (stride == 1 || (stride == 0 && !is_store)) return 2;
  if (stride && std::abs(*stride) <= 4 && !is_store)
    return 3.0 * std::abs(static_cast<double>(*stride));
  return (is_store ? 4.0 : stride ? 1.25 : 2.5) * lanes;
}

// Compares the choices of a lane loop by the work for one position.
class LaneChooser {
 public:
  LaneChooser(ElementalEmitter& emitter, const Demand& demand, const LoopOptions& options)
      : demand_(demand),
        survey_(SurveyDemand(emitter, demand)),
        options_(options),
        has_spare_registers_(emitter.builder().target().vector_registers > 16) {
    double wide_operations = 0;
    for (const Work& work : survey_.work) {
      if (work.index->is_constant()) continue;
      const double cost = CostOf(*work.instruction) + IsLoad(work);
      operations_ += cost;
      for (const Computation* reducer : work.instruction->called_computations())
        reducer_cost_ = std::max<double>(reducer_cost_, reducer->instruction_count() - 1);
      if (ByteWidth(ComponentType(FirstArray(*work.instruction).type())) == 8)
        wide_operations += cost;
    }
    // A few 64-bit values take two registers each, so that the rest can fill theirs.
    const int width = wide_operations > operations_ / 8 ? 8 : 4;
    register_lanes_ = std::max(emitter.builder().target().vector_bytes / width, 1);
  }

  bool ConcatenatesWithoutLoops() const {
    return survey_.step_variables.empty() &&
           std::ranges::any_of(survey_.work, [](const Work& work) {
             return work.instruction->is(Opcode::kConcatenate) && !work.index->is_constant();
           });
  }

  // A short loop is one vector. Light work that accumulates takes several registers at a time. So
  // does much heavy work, whose chains are too long for the processor to overlap two trips.
  int LanesFor(int64_t extent, int64_t size) const {
    int lanes = register_lanes_;
    int most = operations_ > kHeavyOperations && size >= kLargeLoop && has_spare_registers_ ? 2 : 1;
    if (options_.accumulates || !survey_.step_variables.empty())
      most = operations_ > 24 ? 1 : operations_ > 8 || options_.accumulates ? 2 : 4;
    while (lanes < most * register_lanes_ && extent % (2 * lanes) == 0) lanes *= 2;
    return static_cast<int>(std::min<int64_t>(lanes, extent));
  }

  // With no lanes but those of reductions inside.
  double ScalarCost(bool steps_have_lanes) const {
    double outside = 1 + static_cast<double>(demand_.stores.size());
    double inside = 0;
    for (const Work& work : survey_.work) {
      if (!work.index->is_constant())
        (work.steps > 1 ? inside : outside) +=
            Steps(work) * (CostOf(*work.instruction) + IsLoad(work));
    }
    return outside + (steps_have_lanes ? std::min(inside, CostAlongSteps()) : inside);
  }

  // With lanes along `variable`. Loads that are contiguous along `tile` come in transposed tiles.
  // Reductions inside take lanes along their steps instead, if that is cheaper.
  double Cost(Index variable, Index tile) const {
    const double share = Share(variable);
    double cost = share + WorkCost(variable, tile, /*inside=*/false, share);
    for (Index store : demand_.stores) {
      const std::optional<int64_t> stride = Stride(store, variable);
      if (options_.contiguous_stores && stride != 1) return HUGE_VAL;
      cost += share * AccessCost(stride, LanesAlong(variable), /*is_store=*/true);
    }
    return cost + std::min(CostAcrossSteps(variable), CostAlongSteps() + kCostToCollectLane);
  }

  // Of the work inside reductions.
  double CostAcrossSteps(Index variable) const {
    return WorkCost(variable, nullptr, /*inside=*/true, Share(variable));
  }
  double CostAlongSteps() const {
    double best = HUGE_VAL;
    for (Index step : survey_.step_variables) {
      const double combining = reducer_cost_ * std::bit_width<unsigned>(LanesAlong(step));
      best = std::min(best, combining + WorkCost(step, nullptr, /*inside=*/true, 1));
    }
    return best;
  }

  int register_lanes() const { return register_lanes_; }

 private:
  static double Steps(const Work& work) { return static_cast<double>(work.steps); }

  int LanesAlong(Index variable) const {
    return static_cast<int>(std::min<int64_t>(register_lanes_, variable->max + 1));
  }
  // Of a vector operation, for one position.
  double Share(Index variable) const {
    const int64_t extent = variable->max + 1;
    return static_cast<double>(CeilDiv(extent, LanesAlong(variable))) / static_cast<double>(extent);
  }

  // Of the work inside reductions or of the rest. What is the same in all lanes has
  // `uniform_share`.
  double WorkCost(Index variable, Index tile, bool inside, double uniform_share) const {
    double cost = 0;
    for (const Work& work : survey_.work) {
      if (work.index->is_constant() || (work.steps > 1) != inside) continue;
      const std::optional<int64_t> stride = Stride(work.index, variable);
      double each = CostOf(*work.instruction);
      if (IsLoad(work)) {
        each = AccessCost(stride, LanesAlong(variable), /*is_store=*/false);
        if (tile && stride && Stride(work.index, tile) == 1) each = std::min(each, 8.0);
      }
      cost += Steps(work) * each * (stride == 0 ? uniform_share : Share(variable));
    }
    return cost;
  }

  const Demand& demand_;
  const Survey survey_;
  const LoopOptions& options_;
  const bool has_spare_registers_;
  int register_lanes_;
  double operations_ = 0;
  double reducer_cost_ = 2;  // With the shuffles that bring its operands together.
};

// Adds to `cuts` the places in the flat position at which a digit in `index` begins or ends.
void FindCuts(Index index, const Indices& variables, Int64Span strides, std::set<int64_t>& cuts) {
  ForEachAtom(index, [&](const IndexAtom& atom) {
    if (atom.kind != IndexAtom::Kind::kDigit) return;
    for (const auto& [inner, coefficient] : atom.of->terms) {
      for (size_t i = 0; i < variables.size(); ++i) {
        if (variables[i]->terms[0].atom != inner) continue;
        for (int64_t boundary : {atom.divisor, atom.divisor * atom.modulus}) {
          const int64_t trips = boundary % coefficient == 0 ? boundary / std::abs(coefficient) : 0;
          if (trips > 1 && trips <= inner->max && (inner->max + 1) % trips == 0)
            cuts.insert(trips * strides[i]);
        }
      }
    }
  });
}

// Splits `extents` at each of `cuts` that falls evenly within one of them.
Int64s ApplyCuts(Int64s extents, const std::set<int64_t>& cuts) {
  for (int64_t cut : cuts) {
    const Int64s strides = RowMajorStrides(extents);
    for (size_t i = 0; i < extents.size() && extents.size() < kMostLoops; ++i) {
      const int64_t inner = cut / strides[i];
      if (cut % strides[i] != 0 || inner <= 1 || inner >= extents[i] || extents[i] % inner != 0)
        continue;
      extents[i] /= inner;
      extents.insert(extents.begin() + static_cast<int64_t>(i) + 1, inner);
      break;
    }
  }
  return extents;
}

// An outer and an inner variable for the steps, such that no read divides the inner one.
Indices VariablesOfSteps(IndexContext& context, const Instruction& instruction, Index at) {
  const int64_t count = StepCount(instruction);
  const Index step = context.Variable(count);
  std::set<int64_t> cuts = {count};
  if (count > 1) {
    for (const OperandRead& read : ReadsOf(context, instruction, at, step))
      FindCuts(read.position.index, {step}, {1}, cuts);
  }
  return VariablesFor(context, {count / *cuts.begin(), *cuts.begin()});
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
  Survey survey;
  Indices all_steps;
  absl::flat_hash_set<std::pair<const Instruction*, Index>> seen;
  const auto add = [&](const Instruction* instruction, Index index, int64_t steps) {
    if (seen.insert({instruction, index}).second && !emitter.IsKnown(instruction, index)) {
      survey.work.push_back({instruction, index, steps});
    }
  };
  for (const auto& [instruction, index] : demand.elements) add(instruction, index, 1);
  for (Index store : demand.stores) {
    ForEachAtom(store, [&](const IndexAtom& atom) {
      if (atom.source) add(atom.source, atom.of, 1);
    });
  }
  for (size_t i = 0; i < survey.work.size(); ++i) {
    const auto [instruction, index, steps] = survey.work[i];
    Index step = nullptr;
    if (HasSteps(*instruction)) {
      if (KindOf(*instruction) != FusionKind::kLoop) continue;
      const Indices parts = VariablesOfSteps(emitter.context(), *instruction, index);
      step = emitter.context().MultiplyAdd(parts[0], parts[1]->max + 1, parts[1]);
      if (!parts[1]->is_constant()) survey.step_variables.push_back(parts[1]);
      std::ranges::copy_if(parts, std::back_inserter(all_steps),
                           [](Index part) { return !part->is_constant(); });
    }
    for (const OperandRead& read : ReadsOf(emitter.context(), *instruction, index, step)) {
      const bool is_hoisted = std::ranges::all_of(
          all_steps, [&](Index variable) { return Stride(read.position.index, variable) == 0; });
      add(instruction->operand(read.operand), read.position.index,
          is_hoisted          ? 1
          : read.at_each_step ? Product({steps, step->max + 1})
                              : steps);
    }
  }
  return survey;
}

Int64s SplitLoops(ElementalEmitter& emitter, int64_t size, DemandAt demand_at) {
  if (size == 1) return {};
  Int64s extents = {size};
  while (true) {
    const Indices variables = VariablesFor(emitter.context(), extents);
    const Int64s strides = RowMajorStrides(extents);
    const Demand demand = demand_at(emitter.context().Linearize(variables, extents));
    std::set<int64_t> cuts;
    for (Index store : demand.stores) FindCuts(store, variables, strides, cuts);
    for (const auto& [instruction, index, steps] : SurveyDemand(emitter, demand).work) {
      if (index->depth > 0) FindCuts(index, variables, strides, cuts);
      // These use coordinates that need not show in any operand's index.
      if (instruction->is(Opcode::kIota)) {
        const int64_t dimension = instruction->Get(attr::kIotaDimension);
        FindCuts(emitter.context().Delinearize(index, instruction->shape().dimensions())[dimension],
                 variables, strides, cuts);
      } else if (instruction->is(Opcode::kPad) || instruction->is(Opcode::kConcatenate)) {
        for (const OperandRead& read : ReadsOf(emitter.context(), *instruction, index)) {
          for (const InRange& condition : read.position.conditions)
            FindCuts(condition.index, variables, strides, cuts);
        }
      }
    }
    Int64s finer = ApplyCuts(extents, cuts);
    if (finer == extents) return extents;
    extents = std::move(finer);
  }
}

LoopPlan PlanLoops(ElementalEmitter& emitter, int64_t size, DemandAt demand_at,
                   const LoopOptions& options) {
  if (size > 1 && size <= kMostUnrolledPieces) {
    const Demand whole = demand_at(emitter.context().Variable(size));
    const LaneChooser chooser(emitter, whole, options);
    if (chooser.ConcatenatesWithoutLoops()) {
      return {.extents = {size},
              .is_unrolled = true,
              .cost = chooser.ScalarCost(false) * static_cast<double>(size)};
    }
  }
  LoopPlan plan = {.extents = SplitLoops(emitter, size, demand_at)};
  const Indices variables = VariablesFor(emitter.context(), plan.extents);
  const Demand demand = demand_at(emitter.context().Linearize(variables, plan.extents));
  const LaneChooser chooser(emitter, demand, options);
  double best = chooser.ScalarCost(options.use_lanes);
  if (options.use_lanes && chooser.register_lanes() > 1) {
    // Inner loops win a tie.
    const int innermost = static_cast<int>(variables.size()) - 1;
    for (int loop = innermost; loop >= 0; --loop) {
      if (options.keeps_order && loop != innermost) break;
      for (int tile = -1; tile < (options.may_tile ? static_cast<int>(variables.size()) : 0);
           ++tile) {
        constexpr int64_t kShortestTile = 4;
        if (tile == loop ||
            (tile >= 0 && std::min(plan.extents[tile], plan.extents[loop]) < kShortestTile))
          continue;
        const double cost = chooser.Cost(variables[loop], tile < 0 ? nullptr : variables[tile]);
        if (cost >= best) continue;
        best = cost;
        plan.lane_loop = loop;
        plan.tile_loop = tile;
        plan.lanes =
            tile < 0 ? chooser.LanesFor(plan.extents[loop], size)
                     : std::min<int>(chooser.register_lanes(),
                                     static_cast<int>(std::bit_floor<uint64_t>(std::min(
                                         {plan.extents[tile], plan.extents[loop], int64_t{64}}))));
      }
    }
  }
  plan.cost = best * static_cast<double>(size);
  plan.is_unrolled = options.unrolls_lanes && plan.extents.size() == 1 && plan.lane_loop == 0 &&
                     size <= kMostUnrolledTrips * chooser.register_lanes();
  if (plan.is_unrolled) plan.lanes = std::min(plan.lanes, chooser.register_lanes());
  return plan;
}

bool PrefersLanesAlongSteps(ElementalEmitter& emitter, const ElementAt& element, Index variable) {
  const Demand demand = {{element}};
  const LoopOptions options;
  const LaneChooser chooser(emitter, demand, options);
  return chooser.CostAlongSteps() + kCostToCollectLane < chooser.CostAcrossSteps(variable);
}

Values EmitLoopsFrom(ElementalEmitter& emitter, const LoopPlan& plan, size_t loop, Index outer,
                     Value mask, ValueSpan initial, LoopBody body) {
  if (loop == plan.extents.size()) return body(outer, mask, initial);
  const int64_t extent = plan.extents[loop];
  const auto inner = [&](Index variable, Value own_mask, ValueSpan carried) {
    return EmitLoopsFrom(emitter, plan, loop + 1,
                         emitter.context().MultiplyAdd(outer, extent, variable),
                         BothMasks(mask, own_mask), carried, body);
  };
  constexpr double kMostUnrolledCost = 200;
  const int64_t trips_within = Product(Int64Span(plan.extents).subspan(loop));
  const double cost_within =
      plan.cost * static_cast<double>(trips_within) / static_cast<double>(Product(plan.extents));
  if (plan.is_unrolled ||
      (loop != plan.lane_loop && extent <= kMostUnrolledTrips && cost_within <= kMostUnrolledCost &&
       trips_within <= kMostUnrolledTrips * kMostUnrolledTrips * plan.lanes)) {
    Values carried(initial.begin(), initial.end());
    const int lanes = loop == plan.lane_loop ? plan.lanes : 1;
    for (int64_t i = 0; i < extent; i += lanes) {
      const Value first = emitter.builder().Index(i);
      const Value tail = i + lanes > extent ? LanesBelow(extent - first, lanes) : Value();
      carried = inner(
          lanes > 1 ? emitter.Bind(first, extent, lanes, tail) : emitter.context().Constant(i),
          tail, carried);
    }
    return carried;
  }
  return EmitLaneLoop(emitter, 0, extent, extent, loop == plan.lane_loop ? plan.lanes : 1, initial,
                      inner);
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
  const int64_t whole = extent / lanes * lanes;
  // Where masks cost little, one masked loop is half the code of a loop and a tail. They do not
  // in a loop that accumulates, where each trip waits for them.
  const bool has_cheap_masks = b.target().has_lane_masks && initial.empty();
  if (whole == extent || has_cheap_masks) return loop(begin, end, whole != extent, initial);
  const Value first = begin.As(b.Index(0));
  const Value last = end.As(b.Index(0));
  return loop(Max(first, whole), last, true, loop(first, Min(last, whole), false, initial));
}

}  // namespace hilo
