#include "codegen/gpu/access_plan.h"

#include <algorithm>
#include <numeric>

namespace hilo {
namespace {

// Lanes and unrolling copy a thread's code, and stop short of this many instructions.
constexpr int64_t kMostOperations = 1024;
constexpr int64_t kOperationsOfMathFunction = 16;
constexpr int kLoadsInFlight = 4;
// An array this many times smaller than the largest stays in cache, however it is read.
constexpr int64_t kNegligibleRatio = 8;

int64_t SizeOf(const Work& load) { return load.instruction->shape().element_count(); }

// A position whose `lanes` neighbours are told apart by a variable of their own.
struct LaneProbe {
  LaneProbe(IndexContext& context, int64_t size, int64_t lanes) {
    const Index run = context.Variable(size / lanes);
    lane = context.Variable(lanes);
    position = context.MultiplyAdd(run, lanes, lane);
  }

  bool IsUniform(Index index) const { return Stride(index, lane) == 0; }

  bool IsOneAccess(Index index) const {
    const int64_t lanes = lane->max + 1;
    const IndexAtom* const lane_atom = lane->terms[0].atom;
    const auto is_aligned = [&](const IndexTerm& term) {
      if (term.atom == lane_atom) return term.coefficient == 1;
      return term.coefficient % lanes == 0 && (!term.atom->of || IsUniform(term.atom->of));
    };
    return Stride(index, lane) == 1 && index->constant % lanes == 0 &&
           std::ranges::all_of(index->terms, is_aligned);
  }

  Index lane;
  Index position;
};

bool SuitsLanes(ElementalEmitter& emitter, int64_t size, DemandAt demand_at, int lanes) {
  const LaneProbe probe(emitter.context(), size, lanes);
  const Demand demand = demand_at(probe.position);
  if (!std::ranges::all_of(demand.stores, [&](Index at) { return probe.IsOneAccess(at); })) {
    return false;
  }
  int64_t largest = size;
  int64_t largest_split = 0;
  for (const Work& work : SurveyDemand(emitter, demand).work) {
    if (!IsLoad(work) || probe.IsUniform(work.index)) continue;
    int64_t& record = probe.IsOneAccess(work.index) ? largest : largest_split;
    record = std::max(record, SizeOf(work));
  }
  return largest_split * kNegligibleRatio <= largest;
}

}  // namespace

bool IsLoad(const Work& work) { return work.instruction->is(Opcode::kParameter); }

Workload MeasureWorkload(ElementalEmitter& emitter, int64_t size, DemandAt demand_at) {
  const Index position = emitter.context().Variable(size);
  const Demand demand = demand_at(position);
  const Survey survey = SurveyDemand(emitter, demand);
  Workload workload = {.has_loops = !survey.step_variables.empty()};
  const auto note_access = [&](const Instruction* array) {
    workload.widest_bytes = std::max(workload.widest_bytes, ByteWidth(FirstArray(*array).type()));
  };
  for (const Work& work : survey.work) {
    if (work.index->is_constant()) continue;
    const Opcode opcode = work.instruction->opcode();
    workload.operations += IsExpensive(opcode) ? kOperationsOfMathFunction : IsElementwise(opcode);
    if (!IsLoad(work)) continue;
    ++workload.operations;
    ++workload.loads;
    if (Stride(work.index, position) != 0) note_access(work.instruction);
  }
  if (!demand.stores.empty()) {
    for (const ElementAt& element : demand.elements) {
      if (KindOf(*element.instruction) != FusionKind::kRow) note_access(element.instruction);
    }
  }
  return workload;
}

int ChooseLanes(ElementalEmitter& emitter, int64_t size, DemandAt demand, int most) {
  if (std::gcd(size, most) == 1) return 1;
  const Workload workload = MeasureWorkload(emitter, size, demand);
  int lanes = std::min(most, emitter.builder().target().vector_bytes / workload.widest_bytes);
  while (lanes > 1 && (size % lanes != 0 || lanes * workload.operations > kMostOperations ||
                       !SuitsLanes(emitter, size, demand, lanes))) {
    lanes /= 2;
  }
  return lanes;
}

int LongestAlignedRun(IndexContext& context, int64_t size, int most,
                      absl::FunctionRef<Position(Index)> position_at) {
  for (int lanes = static_cast<int>(std::gcd(size, most)); lanes > 1; lanes /= 2) {
    const LaneProbe probe(context, size, lanes);
    const Position position = position_at(probe.position);
    const auto is_uniform = [&](const InRange& condition) {
      return probe.IsUniform(condition.index);
    };
    if (probe.IsOneAccess(position.index) && std::ranges::all_of(position.conditions, is_uniform)) {
      return lanes;
    }
  }
  return 1;
}

int LanesToSpare(const Target& target, int64_t positions) {
  int lanes = kMostLanes;
  while (lanes > 1 && positions / lanes < ThreadsToStart(target)) lanes /= 2;
  return lanes;
}

int64_t ContiguousElements(ElementalEmitter& emitter, int64_t size, DemandAt demand) {
  if (size == 1) return 0;
  // Neighbours within the innermost loop, so that no division hides their order.
  const LaneProbe probe(emitter.context(), size, SplitLoops(emitter, size, demand).back());
  int64_t elements = 0;
  for (const Work& work : SurveyDemand(emitter, demand(probe.position)).work) {
    if (IsLoad(work) && Stride(work.index, probe.lane) == 1) elements += SizeOf(work);
  }
  return elements;
}

int ChooseUnroll(const Workload& workload, int lanes) {
  if (workload.has_loops) return 1;
  int unroll = 1;
  while (unroll * std::max<int64_t>(workload.loads, 1) < kLoadsInFlight &&
         2 * unroll * lanes * workload.operations <= kMostOperations) {
    unroll *= 2;
  }
  return unroll;
}

MapPlan PlanMap(ElementalEmitter& emitter, int64_t size, DemandAt demand, int most_lanes) {
  const Target& target = emitter.builder().target();
  MapPlan plan = {.size = size};
  plan.lanes = ChooseLanes(emitter, size, demand, std::min(most_lanes, LanesToSpare(target, size)));
  const int64_t runs = size / plan.lanes;
  if (runs >= 2 * ThreadsToFill(target)) {
    plan.unroll = ChooseUnroll(MeasureWorkload(emitter, size, demand), plan.lanes);
    while (runs / plan.unroll < ThreadsToFill(target)) plan.unroll /= 2;
  }
  plan.threads = BlockSizeFor(target, runs);
  return plan;
}

MaskedIndices ItemsOfThread(FusionKernel& kernel, const MapPlan& plan, Value block) {
  const int64_t per_block = int64_t{plan.threads} * plan.unroll;
  const Value first = block * per_block + ThreadId(kernel.builder());
  MaskedIndices items;
  for (int i = 0; i < plan.unroll; ++i) {
    const int64_t reach = plan.blocks() * per_block - int64_t{plan.unroll - 1 - i} * plan.threads;
    items.push_back(
        kernel.Bind(first + i * plan.threads, plan.size / plan.lanes, reach, plan.lanes));
  }
  return items;
}

}  // namespace hilo
