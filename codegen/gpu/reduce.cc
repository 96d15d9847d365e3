// Kernels in which a team of threads shares the steps of each reduction.
//
// In a row fusion the team lies along the row, and keeps a row of moderate length in registers from
// the first sweep to the results. In a loop fusion it lies whichever way the data is contiguous:
// along the steps, as in a matrix times a vector, or across them, as in the sums of columns.
#include <algorithm>
#include <bit>
#include <map>
#include <optional>
#include <vector>

#include "codegen/gpu/access_plan.h"
#include "codegen/gpu/emitters.h"
#include "codegen/gpu/teams.h"
#include "codegen/kernel/reduction.h"
#include "ir/computation.h"
#include "ir/contraction.h"

namespace hilo {
namespace {

constexpr int64_t kFewestSharedSteps = 16;
constexpr int64_t kLongestFilter = 128;
// What a thread may keep of a row. A block of kWidestTeam leaves it 128 registers.
constexpr int64_t kMostResidentElements = 32;
constexpr int64_t kMostResidentBytes = 256;
constexpr int64_t kMostResidentOperations = 4096;
constexpr int kWidestTeam = 512;

// Afterwards every member of the team knows the elements.
void EmitSweep(ElementalEmitter& emitter, std::vector<ElementAt> elements, const Teams& teams,
               const ThreadShare& thread_share) {
  const Sweep sweep(emitter, std::move(elements), thread_share.lanes());
  const auto take_steps = [&](const MaskedIndices& steps, ValueSpan carried) {
    Values sums(carried.begin(), carried.end());
    for (const MaskedIndex& step : steps) sums = sweep.Step(sums, step.at, step.mask);
    return sums;
  };
  const ThreadShare share = sweep.commutes() ? thread_share : thread_share.InOnePiece();
  const Values own =
      sweep.CombineStepLanes(share.Walk(sweep.Start(), take_steps, sweep.partial_sums()));
  const auto combine = [&](ValueSpan left, ValueSpan right) { return sweep.Combine(left, right); };
  sweep.Finish(ReduceAcrossThreads(own, teams.width, teams.threads, combine, teams.spacing));
}

Demand DemandOfSteps(IndexContext& context, absl::Span<const ElementAt> reductions, Index step) {
  Demand all;
  for (const auto& [instruction, at] : reductions) {
    for (const ElementAt& element : DemandOfStep(context, *instruction, at, step).elements) {
      all.elements.push_back(element);
    }
  }
  return all;
}

std::vector<ElementAt> InRow(absl::Span<const Instruction* const> reduces, Index row) {
  std::vector<ElementAt> elements;
  for (const Instruction* reduce : reduces) elements.push_back({reduce, row});
  return elements;
}

// The long reductions that the results at `at` need outside any loop, in sweeps: those of a sweep
// have the same number of steps and need only those of earlier sweeps.
std::vector<std::vector<ElementAt>> FindSweeps(FusionKernel& kernel, int64_t size, Index at) {
  const Computation& body = *kernel.job().fusion.called_computation();
  std::vector<int64_t> depths(body.id_bound());
  for (const Instruction* instruction : body.PostOrder()) {
    for (const Instruction* operand : instruction->operands()) {
      depths[instruction->id()] =
          std::max(depths[instruction->id()], depths[operand->id()] + HasSteps(*operand));
    }
  }
  std::map<std::pair<int64_t, int64_t>, std::vector<ElementAt>> by_depth_and_steps;
  for (const Work& work : SurveyDemand(kernel.emitter(), kernel.DemandOfResults(size, at)).work) {
    const Instruction& instruction = *work.instruction;
    // Windows are many and mostly short, and neighbouring threads read neighbouring ones.
    if (work.steps != 1 || instruction.is(Opcode::kReduceWindow)) continue;
    if (StepCount(instruction) < kFewestSharedSteps) continue;
    // So are those of a filter over an image.
    if (instruction.is(Opcode::kConvolution) && StepCount(instruction) <= kLongestFilter &&
        size >= ThreadsToStart(kernel.target())) {
      continue;
    }
    by_depth_and_steps[{depths[instruction.id()], StepCount(instruction)}].push_back(
        {&instruction, work.index});
  }
  std::vector<std::vector<ElementAt>> sweeps;
  for (auto& [key, sweep] : by_depth_and_steps) sweeps.push_back(std::move(sweep));
  return sweeps;
}

int64_t StepsOf(const std::vector<ElementAt>& sweep) { return StepCount(*sweep[0].instruction); }

int64_t RegisterBytes(ElementType type) { return std::max(ByteWidth(type), 4); }

// The most lanes with which a block's accumulators fit in shared memory, where its warps meet. It
// is 0 if they never do.
int LanesThatFit(const Target& target, absl::Span<const std::vector<ElementAt>> sweeps) {
  int64_t bytes = 0;
  for (const std::vector<ElementAt>& sweep : sweeps) {
    for (const auto& [reduction, at] : sweep) {
      for (const Shape& array : reduction->shape().Leaves()) {
        bytes += RegisterBytes(reduction->is(Opcode::kReduce) ? array.type()
                                                              : AccumulatorType(*reduction));
      }
      // The sum of a reducer that does not commute says whether it is empty.
      if (reduction->is(Opcode::kReduce))
        bytes += !AnalyzeReducer(*reduction->called_computation()).commutes;
    }
  }
  const int64_t lanes = target.shared_memory_bytes / kThreadsPerBlock / bytes;
  return static_cast<int>(std::bit_floor<uint64_t>(std::min<int64_t>(lanes, kMostLanes)));
}

// The registers that one position of a row takes, for the arrays that have all the rows.
int64_t BytesOfColumn(const FusionJob& job) {
  int64_t bytes = 0;
  for (const Instruction* operand : job.fusion.operands()) {
    if (operand->shape().element_count() >= job.kernel_plan.rows * job.kernel_plan.row_length) {
      bytes += RegisterBytes(operand->shape().type());
    }
  }
  return std::max<int64_t>(bytes, 4);
}

// The warps of a team meet in shared memory, with an array for each accumulator. If the fusion has
// so many that those might not fit, a team is one warp.
int WidestTeam(const FusionJob& job, int threads) {
  constexpr int64_t kLargestAccumulator = 16;
  int64_t accumulators = 0;
  for (const Instruction* instruction : job.fusion.called_computation()->PostOrder()) {
    if (HasSteps(*instruction)) accumulators += instruction->shape().leaf_count();
  }
  const int64_t bytes = accumulators * kLargestAccumulator * (threads / job.target().warp_size);
  return bytes > job.target().shared_memory_bytes ? job.target().warp_size : threads;
}

// What a row fusion reads and writes at one column of a row.
Demand DemandOfColumn(FusionKernel& kernel, Index row, Index column) {
  const auto& plan = kernel.job().kernel_plan;
  IndexContext& context = kernel.context();
  Demand all = kernel.DemandOfResults(plan.rows * plan.row_length,
                                      context.MultiplyAdd(row, plan.row_length, column));
  for (const KernelStage& sweep : plan.stages) {
    const Demand steps = DemandOfSteps(context, InRow(sweep.instructions, row), column);
    all.elements.insert(all.elements.end(), steps.elements.begin(), steps.elements.end());
  }
  return all;
}

// How many of its `trips` along a row a thread makes without a loop. If that is all of them, the
// row stays in registers between the sweeps.
int UnrollAlongRow(Workload workload, int64_t trips, int lanes, int64_t bytes_of_column) {
  const int64_t elements = trips * lanes;
  if (elements <= kMostResidentElements && elements * bytes_of_column <= kMostResidentBytes &&
      elements * workload.operations <= kMostResidentOperations) {
    return static_cast<int>(trips);
  }
  workload.has_loops = false;  // Those that it has seen are the sweeps.
  return ChooseUnroll(workload, lanes);
}

}  // namespace

void EmitGpuRows(FusionJob& job) {
  const int64_t rows = job.kernel_plan.rows;
  const int64_t length = job.kernel_plan.row_length;
  const int most_threads =
      length > kThreadsPerBlock * kTripsOfThread * 4 ? kWidestTeam : kThreadsPerBlock;
  const int widest = WidestTeam(job, most_threads);
  FusionKernel kernel(job, {.most_threads = most_threads});
  IndexContext& context = kernel.context();

  const Index any_row = context.Variable(rows);
  const auto demand = [&](Index column) { return DemandOfColumn(kernel, any_row, column); };
  const int most_lanes = length > widest ? kMostLanes : LanesToSpare(job.target(), rows * length);
  const int lanes = ChooseLanes(kernel.emitter(), length, demand, most_lanes);
  // With several arrays, fewer trips have as many loads in flight.
  const int64_t bytes = BytesOfColumn(job);
  const Teams teams = TeamsAlongRows(job.target(), rows, length / lanes, widest,
                                     CeilDiv(4 * kTripsOfThread, bytes));
  const int unroll = UnrollAlongRow(MeasureWorkload(kernel.emitter(), length, demand),
                                    CeilDiv(length / lanes, teams.width), lanes, bytes);

  job.Add(kernel.ForEachBlock(teams.blocks(), teams.threads, [&](Value block) {
    const MaskedIndex row = teams.Unit(kernel, block, 1);
    const ThreadShare thread_share(kernel, teams, length, lanes, unroll);
    for (const KernelStage& sweep : job.kernel_plan.stages) {
      EmitSweep(kernel.emitter(), InRow(sweep.instructions, row.at), teams, thread_share);
    }
    kernel.WriteResults(rows, {teams.ForLeader(kernel.builder(), row)});
    if (kernel.DemandOfResults(rows * length, row.at).stores.empty()) return;
    thread_share.Walk({}, [&](MaskedIndices items, ValueSpan) {
      for (MaskedIndex& item : items) {
        item = {context.MultiplyAdd(row.at, length, item.at), BothMasks(row.mask, item.mask)};
      }
      kernel.WriteResults(rows * length, items);
      return Values();
    });
  }));
}

namespace {

// How the threads of a loop fusion share its reductions.
struct SharedStepsPlan {
  Teams teams;
  int lanes = 1;       // The results of one team.
  int step_lanes = 1;  // The steps that a thread takes at once.
};

// For data that is contiguous along the steps, as in a matrix times a vector.
SharedStepsPlan PlanAlongSteps(FusionKernel& kernel, int64_t size, int64_t steps, DemandAt at_step,
                               int most_lanes) {
  const int spare = LanesToSpare(kernel.target(), size * steps / kTripsOfThread);
  const int lanes = ChooseLanes(kernel.emitter(), steps, at_step, std::clamp(most_lanes, 1, spare));
  return {.teams = TeamsAlongRows(kernel.target(), size, steps / lanes,
                                  WidestTeam(kernel.job(), kThreadsPerBlock)),
          .step_lanes = lanes};
}

// For data that is contiguous along the results, as in the sums of columns.
SharedStepsPlan PlanAcrossSteps(FusionKernel& kernel, int64_t size, int64_t steps,
                                DemandAt at_position, int most_lanes) {
  const int spare = LanesAcrossColumns(kernel.target(), size, steps);
  const int lanes = ChooseLanes(kernel.emitter(), size, at_position, std::min(most_lanes, spare));
  return {.teams = TeamsAcrossColumns(kernel.target(), size / lanes, steps), .lanes = lanes};
}

}  // namespace

std::optional<Launch> TryEmitSharedSteps(FusionKernel& kernel) {
  ElementalEmitter& emitter = kernel.emitter();
  IndexContext& context = kernel.context();
  const int64_t size = kernel.job().kernel_plan.results[0]->shape().element_count();
  const auto sweeps = FindSweeps(kernel, size, context.Variable(size));
  if (sweeps.empty()) return std::nullopt;

  const std::vector<ElementAt>& longest = *std::ranges::max_element(sweeps, {}, StepsOf);
  const int64_t steps = StepsOf(longest);
  const auto at_position = [&](Index at) { return kernel.DemandOfResults(size, at); };
  const auto at_step = [&](Index step) { return DemandOfSteps(context, longest, step); };
  const bool along_steps =
      longest[0].instruction->opcode() != Opcode::kConvolution &&
      ContiguousElements(emitter, steps, at_step) > ContiguousElements(emitter, size, at_position);
  const int fitting = LanesThatFit(kernel.target(), sweeps);
  if (fitting == 0 && !along_steps) return std::nullopt;
  const SharedStepsPlan plan = along_steps
                                   ? PlanAlongSteps(kernel, size, steps, at_step, fitting)
                                   : PlanAcrossSteps(kernel, size, steps, at_position, fitting);
  const Teams& teams = plan.teams;
  const int unroll =
      ChooseUnroll(MeasureWorkload(emitter, steps, at_step), plan.lanes * plan.step_lanes);

  return kernel.ForEachBlock(teams.blocks(), teams.threads, [&](Value block) {
    const MaskedIndex unit = teams.Unit(kernel, block, plan.lanes);
    for (const std::vector<ElementAt>& sweep : FindSweeps(kernel, size, unit.at)) {
      const int64_t own_steps = StepsOf(sweep);
      const int own_lanes = static_cast<int>(std::gcd(own_steps, plan.step_lanes));
      EmitSweep(emitter, sweep, teams, ThreadShare(kernel, teams, own_steps, own_lanes, unroll));
    }
    kernel.WriteResults(size, {teams.ForLeader(kernel.builder(), unit)});
  });
}

}  // namespace hilo
