#include "codegen/cpu/stage_passes.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "codegen/kernel/narrow_float.h"

namespace hilo {
namespace {

// Cycles for one register. These are estimates, not measurements.
constexpr double kCostOfExpensive = 10;
constexpr double kCostOfKeeping = 8;

class PassPlanner {
 public:
  PassPlanner(IndexContext& context, const KernelPlan& plan, const StagePoint& any)
      : context_(context), plan_(plan), any_(any) {}

  StagePasses Run() && {
    std::vector<StagePass>& passes = result_.passes;
    for (const KernelStage& stage : plan_.stages) {
      if (stage.kind == KernelStage::Kind::kOuterMatmul) continue;
      if (passes.empty() || passes.back().is_sweep()) passes.emplace_back();
      for (const Instruction* consumer : stage.instructions)
        passes.back().consumers.push_back(consumer);
    }
    for (size_t pass = 0; pass < passes.size(); ++pass) Survey(pass);
    for (size_t pass = 0; pass < passes.size(); ++pass) AssignTiles(pass);
    return std::move(result_);
  }

 private:
  struct Computed {
    size_t first_pass = 0;
    size_t last_pass = 0;  // That loads it.
    double cost = 0;       // Of computing it again from what is in memory.
    size_t tile = 0;
  };

  bool VariesAlongColumns(const ElementRef& element) const {
    return Stride(element.index, any_.column) != 0;
  }

  bool IsSource(const ElementRef& element) const {
    if (element.instruction->is(Opcode::kDot)) return true;
    const std::optional<int64_t> stride = Stride(element.index, any_.row);
    return element.instruction->is(Opcode::kParameter) && VariesAlongColumns(element) &&
           stride != 0 && stride != 1;
  }

  // What is the same in all columns is computed outside their loop, and costs nothing.
  double OwnCost(const ElementRef& element) const {
    const Instruction& instruction = *element.instruction;
    if (IsSource(element)) return kCostOfKeeping;
    if (!VariesAlongColumns(element) || OnlyMoves(instruction)) return 0;
    return IsExpensive(instruction.opcode()) ? kCostOfExpensive : 1;
  }

  bool IsLoadedIn(size_t pass, const ElementRef& element) const {
    const auto found = computed_.find(element);
    return found != computed_.end() && found->second.first_pass < pass &&
           found->second.cost >= kCostOfKeeping && !OnlyMoves(*element.instruction);
  }

  void Survey(size_t number) {
    StagePass& pass = result_.passes[number];
    ElementRefs terms;
    for (const Instruction* consumer : pass.consumers) {
      for (const ElementRef& term : TermsAt(context_, plan_, *consumer, any_))
        terms.push_back(term);
    }
    pass.operations = static_cast<double>(terms.size());
    const auto is_leaf = [&](const ElementRef& element) {
      return !VariesAlongColumns(element) || IsLoadedIn(number, element);
    };
    for (const ElementRef& element : ElementsNeeded(context_, terms, is_leaf)) {
      if (IsLoadedIn(number, element)) {
        computed_.at(element).last_pass = number;
        pass.loads.push_back({element});
        continue;
      }
      double cost = OwnCost(element);
      pass.operations += cost;
      if (IsSource(element)) {
        pass.sources.push_back(element);
      } else if (VariesAlongColumns(element)) {
        for (const ElementRef& operand : OperandsOf(context_, element))
          cost += computed_.at(operand).cost;
      }
      if (computed_.try_emplace(element, Computed{number, number, cost}).second)
        order_.push_back(element);
    }
  }

  // In each column a pass loads before it stores, so it may store where it loads for the last time.
  void AssignTiles(size_t number) {
    StagePass& pass = result_.passes[number];
    for (KeptElement& load : pass.loads) load.tile = computed_.at(load.element).tile;
    for (const ElementRef& element : order_) {
      Computed& computed = computed_.at(element);
      if (computed.first_pass != number || computed.last_pass == number) continue;
      const ElementType own = element.instruction->shape().type();
      const ElementType type = IsNarrowFloat(own) ? ElementType::kF32 : own;
      const auto is_free = [&](size_t tile) {
        return result_.tiles[tile] == type && busy_until_[tile] <= number;
      };
      while (computed.tile < result_.tiles.size() && !is_free(computed.tile)) ++computed.tile;
      if (computed.tile == result_.tiles.size()) {
        result_.tiles.push_back(type);
        busy_until_.emplace_back();
      }
      busy_until_[computed.tile] = computed.last_pass;
      pass.stores.push_back({element, computed.tile});
    }
  }

  IndexContext& context_;
  const KernelPlan& plan_;
  const StagePoint& any_;
  absl::flat_hash_map<ElementRef, Computed> computed_;
  ElementRefs order_;  // Of the keys of `computed_`.
  std::vector<size_t> busy_until_;
  StagePasses result_;
};

}  // namespace

StagePasses PlanPasses(IndexContext& context, const KernelPlan& plan, const StagePoint& any) {
  return PassPlanner(context, plan, any).Run();
}

}  // namespace hilo
