#include "codegen/kernel/lane_cost.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "ir/computation.h"

namespace hilo {
namespace {

// Cycles for one register. These are estimates from the instructions that each case needs, and were
// not measured one by one.
constexpr double kExpensiveOperationCost = 10;  // exp, divide, ...
constexpr double kContiguousAccessCost = 2;
constexpr double kShuffledLoadCostPerStride = 3;
constexpr double kTransposedLoadCost = 8;
// Cycles for one lane, estimated likewise.
constexpr double kStridedLoadCost = 1.25;
constexpr double kGatherCost = 2.5;
constexpr double kScatterCost = 4;
constexpr double kCostToCollectLane = 1.5;  // The result of a reduction, into a vector.

// As IndexEmitter::Load has it.
constexpr int64_t kWidestShuffledStride = 4;

// Operations in a trip. The first two follow from having 16 registers; none has a measurement.
constexpr double kLightOperations = 8;
constexpr double kSpillingOperations = 24;
constexpr double kLongChainOperations = 40;
// The positions from which a second copy of a long body repays the time to compile it.
constexpr int64_t kLargeLoop = 1 << 16;

// Math functions of which each waits for the one before, as exp, log1p and exp do in the gradient
// of softplus. A sampler that is mostly that loop took 0.75 of its time with four registers on a
// Zen 5, and 0.8 with AVX2.
constexpr int kLongSeries = 3;
constexpr int64_t kTripsForTail = 4;  // Such a loop may end in a partial trip if it has this many.

bool IsMathFunction(Opcode opcode) {
  return IsExpensive(opcode) && opcode != Opcode::kDivide && opcode != Opcode::kRemainder &&
         opcode != Opcode::kSqrt && opcode != Opcode::kRsqrt;
}

// Whether one path through the instructions of `survey` has kLongSeries math functions.
bool HasLongSeries(const Survey& survey) {
  absl::flat_hash_map<const Instruction*, int> counts;
  int functions = 0;
  for (const Work& work : survey.work) {
    if (work.index->is_constant()) continue;
    counts[work.instruction] = 0;
    functions += IsMathFunction(work.instruction->opcode());
  }
  if (functions < kLongSeries) return false;
  for (const Instruction* instruction : survey.work[0].instruction->parent().PostOrder()) {
    const auto own = counts.find(instruction);
    if (own == counts.end()) continue;
    for (const Instruction* operand : instruction->operands()) {
      const auto before = counts.find(operand);
      if (before != counts.end()) own->second = std::max(own->second, before->second);
    }
    own->second += IsMathFunction(instruction->opcode());
    if (own->second >= kLongSeries) return true;
  }
  return false;
}

bool IsLoad(const Work& work) { return work.instruction->is(Opcode::kParameter); }
// An element at a constant index is computed once, before the loops.
bool IsHoisted(const Work& work) { return work.index->is_constant(); }
bool IsInsideReduction(const Work& work) { return work.steps > 1; }

bool Is64Bit(const Instruction& instruction) {
  return ByteWidth(ComponentType(FirstArray(instruction).type())) == 8;
}

// What only moves elements is index arithmetic, and counts as free.
double ArithmeticCost(const Instruction& instruction) {
  if (IsExpensive(instruction.opcode())) return kExpensiveOperationCost;
  const bool selects = instruction.is(Opcode::kPad) || instruction.is(Opcode::kConcatenate);
  return IsElementwise(instruction.opcode()) || selects ? 1 : 0;
}

double ScalarCostOf(const Work& work) {
  return IsLoad(work) ? 1 : ArithmeticCost(*work.instruction);
}

// `stride` is the distance between the lanes' elements, if that is constant.
double LoadCost(std::optional<int64_t> stride, int lanes) {
  if (!stride) return kGatherCost * lanes;
  if (*stride == 0 || *stride == 1) return kContiguousAccessCost;
  const int64_t distance = std::abs(*stride);
  if (distance > kWidestShuffledStride) return kStridedLoadCost * lanes;
  return kShuffledLoadCostPerStride * static_cast<double>(distance);
}

double StoreCost(std::optional<int64_t> stride, int lanes) {
  return stride == 1 ? kContiguousAccessCost : kScatterCost * lanes;
}

}  // namespace

LaneCostModel::LaneCostModel(ElementalEmitter& emitter, const Demand& demand,
                             const LoopOptions& options)
    : demand_(demand),
      survey_(SurveyDemand(emitter, demand)),
      options_(options),
      has_spare_registers_(emitter.builder().target().vector_registers > 16),
      has_long_series_(HasLongSeries(survey_)) {
  double operations_on_64_bits = 0;
  for (const Work& work : survey_.work) {
    if (IsHoisted(work)) continue;
    operations_ += ScalarCostOf(work);
    if (Is64Bit(*work.instruction)) operations_on_64_bits += ScalarCostOf(work);
    for (const Computation* reducer : work.instruction->called_computations()) {
      reducer_cost_ = std::max<double>(reducer_cost_, reducer->instruction_count() - 1);
    }
  }
  // A few 64-bit values take two registers each, so that the rest can fill theirs.
  const int element_bytes = operations_on_64_bits > operations_ / 8 ? 8 : 4;
  register_lanes_ = std::max(emitter.builder().target().vector_bytes / element_bytes, 1);
}

// How many registers one trip of the loop fills. More of them hide latency, until they spill.
int LaneCostModel::RegistersPerTrip(int64_t size) const {
  const bool carries_sum = options_.accumulates || !survey_.step_variables.empty();
  if (!carries_sum) {
    // The processor overlaps short trips by itself, but cannot look past a long chain.
    if (has_long_series_) return 4;
    const bool is_long_chain = operations_ > kLongChainOperations && size >= kLargeLoop;
    return is_long_chain && has_spare_registers_ ? 2 : 1;
  }
  if (operations_ > kSpillingOperations) return 1;
  if (operations_ > kLightOperations || options_.accumulates) return 2;
  return 4;  // A bare sum waits for its own additions.
}

// A short loop is one vector. Loads that take their lanes one by one gain nothing from more lanes,
// and their code grows with each.
int LaneCostModel::LanesFor(Index variable, int64_t size) const {
  const int64_t extent = variable->max + 1;
  const int most_lanes = (HasGathers(variable) ? 1 : RegistersPerTrip(size)) * register_lanes_;
  const auto fits = [&](int lanes) {
    const bool tail_is_small = has_long_series_ && extent >= kTripsForTail * lanes;
    return extent % lanes == 0 || tail_is_small;
  };
  int lanes = register_lanes_;
  while (lanes < most_lanes && fits(2 * lanes)) lanes *= 2;
  return static_cast<int>(std::min<int64_t>(lanes, extent));
}

bool LaneCostModel::HasGathers(Index variable) const {
  return std::ranges::any_of(survey_.work, [&](const Work& work) {
    if (!IsLoad(work)) return false;
    const std::optional<int64_t> stride = Stride(work.index, variable);
    const int64_t widest = IsComplex(work.instruction->shape().type()) ? 1 : kWidestShuffledStride;
    return !stride || std::abs(*stride) > widest;
  });
}

bool LaneCostModel::HasConcatenateAndNoReduction() const {
  const auto concatenates = [](const Work& work) {
    return work.instruction->is(Opcode::kConcatenate) && !IsHoisted(work);
  };
  return survey_.step_variables.empty() && std::ranges::any_of(survey_.work, concatenates);
}

double LaneCostModel::ScalarCost(bool steps_may_have_lanes) const {
  double outside = 1 + static_cast<double>(demand_.stores.size());  // The 1 is the loop's own.
  double inside = 0;
  for (const Work& work : survey_.work) {
    if (IsHoisted(work)) continue;
    double& part = IsInsideReduction(work) ? inside : outside;
    part += static_cast<double>(work.steps) * ScalarCostOf(work);
  }
  if (steps_may_have_lanes) inside = std::min(inside, ReductionCostAlongSteps());
  return outside + inside;
}

double LaneCostModel::VectorCost(Index variable, Index tile) const {
  const double vectors = VectorsPerPosition(variable);
  double cost = vectors + CostOfPart(Part::kOutsideReductions, variable, tile, vectors);
  for (Index store : demand_.stores) {
    const std::optional<int64_t> stride = Stride(store, variable);
    if (options_.contiguous_stores && stride != 1) return HUGE_VAL;
    cost += vectors * StoreCost(stride, LanesAlong(variable));
  }
  return cost + std::min(ReductionCostAcrossSteps(variable),
                         ReductionCostAlongSteps() + kCostToCollectLane);
}

bool LaneCostModel::PrefersLanesAlongSteps(Index variable) const {
  return ReductionCostAlongSteps() + kCostToCollectLane < ReductionCostAcrossSteps(variable);
}

int LaneCostModel::LanesAlong(Index variable) const {
  return static_cast<int>(std::min<int64_t>(register_lanes_, variable->max + 1));
}

// 1/16 for a long loop with 16 lanes, but 2/20 for a loop of 20, whose tail costs a whole vector.
double LaneCostModel::VectorsPerPosition(Index variable) const {
  const int64_t extent = variable->max + 1;
  return static_cast<double>(CeilDiv(extent, LanesAlong(variable))) / static_cast<double>(extent);
}

double LaneCostModel::ReductionCostAcrossSteps(Index variable) const {
  return CostOfPart(Part::kInsideReductions, variable, nullptr, VectorsPerPosition(variable));
}

// Infinite if there is no reduction.
double LaneCostModel::ReductionCostAlongSteps() const {
  double best = HUGE_VAL;
  for (Index step : survey_.step_variables) {
    const double adding_lanes = reducer_cost_ * std::bit_width<unsigned>(LanesAlong(step));
    best = std::min(best, adding_lanes + CostOfPart(Part::kInsideReductions, step, nullptr, 1));
  }
  return best;
}

// Work that is the same in all lanes is done `uniform_weight` times for each position.
double LaneCostModel::CostOfPart(Part part, Index variable, Index tile,
                                 double uniform_weight) const {
  double cost = 0;
  for (const Work& work : survey_.work) {
    if (IsHoisted(work) || IsInsideReduction(work) != (part == Part::kInsideReductions)) continue;
    const std::optional<int64_t> stride = Stride(work.index, variable);
    double each = ArithmeticCost(*work.instruction);
    if (IsLoad(work)) {
      each = LoadCost(stride, LanesAlong(variable));
      const bool comes_in_tiles = tile && stride && Stride(work.index, tile) == 1;
      if (comes_in_tiles) each = std::min(each, kTransposedLoadCost);
    }
    const double weight = stride == 0 ? uniform_weight : VectorsPerPosition(variable);
    cost += static_cast<double>(work.steps) * each * weight;
  }
  return cost;
}

}  // namespace hilo
