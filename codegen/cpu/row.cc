#include "codegen/cpu/row.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "codegen/cpu/loop_nest.h"
#include "codegen/kernel/narrow_float.h"
#include "codegen/kernel/reduction.h"

namespace hilo {
namespace {

constexpr int64_t kBytesOfWidestFloat = 8;
// For combining the lanes at the end of a row's sweeps. An estimate, not measured.
constexpr double kCyclesPerRow = 50;

// Emits one row. Its stages are the sweeps of the plan, and then a pass that writes the results.
// For a softmax:
//
//   stage 0   m = max of x
//   stage 1   s = sum of exp(x - m), and each exp is kept in the thread's scratch
//   stage 2   y = the kept exp / s
class RowEmitter {
 public:
  RowEmitter(ElementalEmitter& emitter, const KernelPlan& kernel_plan, Index row)
      : emitter_(emitter),
        kernel_plan_(kernel_plan),
        row_(row),
        count_(kernel_plan.rows * kernel_plan.row_length) {}

  // Returns the cycles for one row.
  double Emit() {
    ChooseKept();
    for (size_t stage = 0; stage < kernel_plan_.stages.size(); ++stage) EmitSweep(stage);
    emitter_.StoreResults(kernel_plan_.results, kernel_plan_.rows, row_);
    const size_t last = kernel_plan_.stages.size();
    if (!DemandOf(last, emitter_.context().Constant(0)).stores.empty()) {
      EmitStage(last, Plan(last), {}, {}, [&](Index column, Value, ValueSpan) {
        emitter_.StoreResults(kernel_plan_.results, count_, At(column));
        return Values();
      });
    }
    return cycles_;
  }

 private:
  // An expensive value that later stages load instead of computing it again.
  struct Kept {
    const Instruction* instruction;
    size_t stage;
    Value memory;
  };

  Index At(Index column) {
    return emitter_.context().MultiplyAdd(row_, kernel_plan_.row_length, column);
  }

  Demand DemandOf(size_t stage, Index column) {
    if (stage == kernel_plan_.stages.size())
      return DemandOfResults(kernel_plan_.results, count_, At(column));
    Demand demand;
    for (const Instruction* reduce : kernel_plan_.stages[stage].instructions) {
      for (const ElementAt& element :
           DemandOfStep(emitter_.context(), *reduce, row_, column).elements) {
        demand.elements.push_back(element);
      }
    }
    return demand;
  }

  void ChooseKept() {
    KernelBuilder& b = emitter_.builder();
    // A short row is unrolled, and the builder then shares its values between the stages.
    if (Plan(0).is_unrolled) return;
    const bool fits_cache = kernel_plan_.row_length * kBytesOfWidestFloat <= b.target().l2_bytes;
    if (!fits_cache) return;
    const Index column = emitter_.context().Variable(kernel_plan_.row_length);
    absl::flat_hash_map<const Instruction*, size_t> first_stage;
    for (size_t stage = 0; stage <= kernel_plan_.stages.size(); ++stage) {
      for (const Work& work : SurveyDemand(emitter_, DemandOf(stage, column)).work) {
        const Instruction* instruction = work.instruction;
        if (work.index != At(column) || !IsWorthKeeping(*instruction)) continue;
        const size_t first = first_stage.try_emplace(instruction, stage).first->second;
        if (first == stage || std::ranges::count(kept_, instruction, &Kept::instruction)) continue;
        kept_.push_back(
            {instruction, first,
             b.AllocateThreadScratch(kernel_plan_.row_length * ByteWidth(KeptType(*instruction)))});
      }
    }
  }

  // Rounding makes even the arithmetic of a narrow float cost more than a load.
  static bool IsWorthKeeping(const Instruction& instruction) {
    const ElementType type = instruction.shape().type();
    const bool rounds = IsNarrowFloat(type) && IsElementwise(instruction.opcode()) &&
                        instruction.operand_count() == 2;
    return IsFloat(type) && (rounds || IsExpensive(instruction.opcode()) || HasSteps(instruction));
  }

  static ElementType KeptType(const Instruction& instruction) {
    return instruction.shape().type() == ElementType::kF64 ? ElementType::kF64 : ElementType::kF32;
  }

  LoopPlan Plan(size_t stage) {
    const auto commutes = [](const Instruction* reduce) {
      return AnalyzeReducer(*reduce->called_computation()).commutes;
    };
    const bool is_sweep = stage < kernel_plan_.stages.size();
    return PlanLoops(
        emitter_, kernel_plan_.row_length, [&](Index column) { return DemandOf(stage, column); },
        {.accumulates = is_sweep,
         .unrolls_lanes = true,
         .keeps_order =
             is_sweep && !std::ranges::all_of(kernel_plan_.stages[stage].instructions, commutes)});
  }

  Values EmitStage(size_t stage, const LoopPlan& plan, ValueSpan initial,
                   const PartialSums& partial, LoopBody body) {
    cycles_ += plan.cost;
    IndexEmitter& indices = emitter_.indices();
    const auto trip = [&](Index column, Value mask, ValueSpan carried) {
      for (const auto& [instruction, first, memory] : kept_) {
        if (first >= stage) continue;
        const Value value =
            indices.Load(KeptType(*instruction), memory, column, /*invariant=*/false).real;
        emitter_.Define(instruction, At(column), {{instruction->shape().type(), value}});
      }
      for (const auto& [instruction, first, memory] : kept_) {
        if (first != stage) continue;
        indices.Store({KeptType(*instruction), emitter_.Get(instruction, At(column)).real}, memory,
                      column);
      }
      return body(column, mask, carried);
    };
    return EmitLoopsInBlocks(emitter_, plan, initial, partial, trip);
  }

  void EmitSweep(size_t stage) {
    const LoopPlan plan = Plan(stage);
    std::vector<ElementAt> elements;
    for (const Instruction* reduce : kernel_plan_.stages[stage].instructions)
      elements.push_back({reduce, row_});
    const Sweep sweep(emitter_, std::move(elements), plan.lanes);
    const Values sums = EmitStage(
        stage, plan, sweep.Start(), sweep.partial_sums(),
        [&](Index column, Value mask, ValueSpan sum) { return sweep.Step(sum, column, mask); });
    sweep.Finish(sweep.CombineStepLanes(sums));
  }

  ElementalEmitter& emitter_;
  const KernelPlan& kernel_plan_;
  const Index row_;
  const int64_t count_;
  std::vector<Kept> kept_;
  double cycles_ = kCyclesPerRow;
};

}  // namespace

FusionCode EmitRowFusion(ElementalEmitter& emitter, const KernelPlan& kernel_plan) {
  KernelBuilder& b = emitter.builder();
  double cycles = 0;
  b.For(b.TaskBegin(), b.TaskEnd(), 1, [&](Value row) {
    cycles = RowEmitter(emitter, kernel_plan, emitter.Bind(row, kernel_plan.rows)).Emit();
  });
  return OneLaunch(b, kernel_plan.rows, cycles * static_cast<double>(kernel_plan.rows));
}

}  // namespace hilo
