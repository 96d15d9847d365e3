#include "passes/expand/scalar_computations.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "ir/reducer.h"
#include "passes/expand/expander.h"

namespace hilo {
namespace {

using enum Opcode;

bool AppliesScalarComputations(const Instruction& instruction) {
  return CallsKernelComputations(instruction.opcode()) && !instruction.is(kFusion) &&
         !instruction.is(kCustomCall) && !instruction.is(kScan);
}

// Copies a flat computation onto `arguments`, which are arrays of `sizes`. Gives its leaves.
Instructions Apply(Builder& b, const Computation& flat, InstructionSpan arguments,
                   Int64Span sizes) {
  Instructions values(flat.id_bound());
  for (const Instruction* model : flat.PostOrder()) {
    Instruction*& value = values[model->id()];
    if (model->is(kParameter)) {
      value = b.Convert(arguments[model->parameter_number()], model->shape().type());
      continue;
    }
    Instructions operands;
    for (const Instruction* operand : model->operands()) operands.push_back(values[operand->id()]);
    if (model->is(kTuple)) continue;
    value = model->is(kConstant) ? b.Broadcast(b.Constant(model->literal()), sizes)
                                 : b.Make(model->opcode(), Shape(model->shape().type(), sizes),
                                          operands, model->attributes());
  }
  if (!flat.root()->is(kTuple)) return {values[flat.root()->id()]};
  Instructions leaves;
  for (const Instruction* leaf : flat.root()->operands()) leaves.push_back(values[leaf->id()]);
  return leaves;
}

// Makes a flat copy of each computation that allows it: a computation from the leaves of the
// parameters to the leaves of the result, where an array of one element is a scalar.
class Flattener {
 public:
  explicit Flattener(Module& module) {
    const auto needed = ComputationsUnder(module, AppliesScalarComputations);
    for (Computation* computation : module.PostOrder()) {
      if (!needed.contains(computation)) continue;
      Computation* twin = IsFlat(*computation) ? computation : Flatten(*computation);
      twins_[computation] = twin;
    }
  }

  Computation* TwinOf(const Computation* computation) const {
    const auto found = twins_.find(computation);
    return found == twins_.end() ? nullptr : found->second;
  }

 private:
  static bool KeepsTheElement(Opcode opcode) {
    return opcode == kReshape || opcode == kBroadcast || opcode == kCopy || opcode == kTranspose ||
           opcode == kSlice || opcode == kReverse || opcode == kTuple ||
           opcode == kOptimizationBarrier;
  }

  bool CanFlatten(const Instruction& instruction) const {
    const auto is_single = [](const Shape& leaf) { return leaf.element_count() == 1; };
    const auto has_twin = [&](const Computation* callee) { return TwinOf(callee) != nullptr; };
    const Opcode opcode = instruction.opcode();
    return std::ranges::all_of(instruction.shape().Leaves(), is_single) &&
           std::ranges::all_of(instruction.called_computations(), has_twin) &&
           (IsElementwise(opcode) || KeepsTheElement(opcode) || opcode == kBitcastConvert ||
            opcode == kParameter || opcode == kConstant || opcode == kGetTupleElement ||
            opcode == kCall || opcode == kFusion || opcode == kMap || opcode == kConditional);
  }

  Instructions FlattenConditional(Builder& b, const Instruction& conditional,
                                  const std::vector<Instructions>& leaves) const {
    Instruction* index = leaves[conditional.operand(0)->id()][0];
    Instructions chosen;
    for (int64_t branch = conditional.operand_count() - 2; branch >= 0; --branch) {
      Instructions values = Apply(b, *TwinOf(conditional.called_computation(branch)),
                                  leaves[conditional.operand(branch + 1)->id()], {});
      for (size_t i = 0; i < chosen.size(); ++i) {
        const ElementType type = index->shape().type();
        Instruction* taken = type == ElementType::kPred
                                 ? index
                                 : b.Compare(Direction::kEq, index, b.Integer(type, branch));
        values[i] = b.Select(taken, values[i], chosen[i]);
      }
      chosen = std::move(values);
    }
    return chosen;
  }

  Instructions FlattenOne(Builder& b, const Instruction& instruction,
                          const std::vector<Instructions>& leaves) const {
    Instructions operands;
    for (const Instruction* operand : instruction.operands()) {
      operands.insert(operands.end(), leaves[operand->id()].begin(), leaves[operand->id()].end());
    }
    if (KeepsTheElement(instruction.opcode())) return operands;
    if (instruction.is(kConditional)) return FlattenConditional(b, instruction, leaves);
    if (!instruction.called_computations().empty()) {
      return Apply(b, *TwinOf(instruction.called_computation()), operands, {});
    }
    if (instruction.is(kGetTupleElement)) {
      auto first = operands.begin();
      for (int64_t i = 0; i < instruction.tuple_index(); ++i)
        first += instruction.operand(0)->shape().element(i).leaf_count();
      return {first, first + instruction.shape().leaf_count()};
    }
    if (!instruction.is(kConstant)) {
      return {b.Make(instruction.opcode(), Shape::Scalar(instruction.shape().type()), operands,
                     instruction.attributes())};
    }
    for (const Literal& leaf : instruction.literal().Leaves()) {
      operands.push_back(b.Constant(leaf.WithShape(Shape::Scalar(leaf.shape().type()))));
    }
    return operands;
  }

  Computation* Flatten(const Computation& computation) const {
    const Instructions order = computation.PostOrder();
    if (!std::ranges::all_of(order, [&](const Instruction* i) { return CanFlatten(*i); }))
      return nullptr;
    const Instruction& root = *computation.root();
    Builder twin = Builder(root).NewComputation(computation.name());
    std::vector<Instructions> leaves(computation.id_bound());
    for (const Instruction* parameter : computation.parameters()) {
      for (const Shape& leaf : parameter->shape().Leaves()) {
        leaves[parameter->id()].push_back(twin.Parameter(Shape::Scalar(leaf.type())));
      }
    }
    for (const Instruction* instruction : order) {
      if (instruction->is(kParameter)) continue;
      Builder b(twin.computation(), *instruction);
      leaves[instruction->id()] = FlattenOne(b, *instruction, leaves);
    }
    return twin.Return(root.shape().is_tuple() ? twin.Tuple(leaves[root.id()])
                                               : leaves[root.id()][0]);
  }

  absl::flat_hash_map<const Computation*, Computation*> twins_;
};

// The carry plus a running sum, which kernels take by blocks.
Instruction* ExpandSumOfFloats(Builder& b, const Instruction& scan) {
  const int64_t dimension = scan.dimensions()[0];
  const Shape& shape = scan.operand(0)->shape();
  const ElementType type =
      ComputeType(scan.called_computation()->root()->operand(0)->shape().type());
  const int64_t length = shape.dimension(dimension);
  const bool is_reverse = scan.Get(attr::kIsReverse);
  Window window(shape.rank());
  window[dimension].size = length;
  (is_reverse ? window[dimension].padding_high : window[dimension].padding_low) = length - 1;
  Computation* add = b.ScalarBinary(kAdd, type);
  Instruction* zero = b.Constant(*IdentityOf(AnalyzeReducer(*add), 0, type));
  Instruction* sums = b.Make(kReduceWindow, {b.Convert(scan.operand(0), type), zero},
                             {{attr::kWindow, window}}, {add});
  sums = b.Add(b.Broadcast(b.Convert(scan.operand(1), type), shape.dimensions(),
                           Complement(shape.rank(), {dimension})),
               sums);
  const int64_t last = is_reverse ? 0 : length - 1;
  return Pack(b, scan.shape(), {sums, b.SliceInDimension(sums, dimension, {last, last + 1})});
}

Instruction* ExpandScan(Builder& b, const Instruction& scan) {
  if (IsSumOfFloats(scan) && !IsEmpty(scan.operand(0))) return ExpandSumOfFloats(b, scan);
  const int64_t dimension = scan.dimensions()[0];
  const int64_t length = scan.operand(0)->shape().dimension(dimension);
  const size_t operands = scan.operands().size();
  const size_t carries = scan.Get(attr::kNumCarries);
  const Shapes results = scan.shape().is_tuple() ? scan.shape().elements() : Shapes{scan.shape()};
  const size_t outputs = results.size() - carries;
  Instructions state(scan.operands().begin(), scan.operands().end());  // Inputs, carries, outputs.
  for (size_t k = 0; k < outputs; ++k) state.push_back(b.Zeros(results[k]));
  state = ForLoop(b, length, state, [&](Builder& b, Instruction* i, Instructions state) {
    if (scan.Get(attr::kIsReverse)) i = b.Subtract(b.Integer(i->shape().type(), length - 1), i);
    Instructions arguments(state.begin(), state.begin() + operands);
    for (size_t k = 0; k < operands - carries; ++k)
      arguments[k] = TakeAt(b, state[k], dimension, i);
    const Instructions values = Inlined(b, *scan.called_computation(), arguments);
    for (size_t k = 0; k < values.size(); ++k) {
      Instruction*& slot = state[k < outputs ? operands + k : operands - carries + k - outputs];
      Instruction* value = b.Convert(values[k], slot->shape().type());
      slot = k < outputs ? PutAt(b, slot, dimension, i, value) : value;
    }
    return state;
  });
  std::rotate(state.begin(), state.begin() + operands, state.end());
  state.erase(state.begin() + outputs, state.end() - carries);
  return Pack(b, scan.shape(), state);
}

}  // namespace

bool IsFlat(const Computation& computation) {
  return std::ranges::all_of(computation.PostOrder(), [](const Instruction* instruction) {
    if (instruction->is(kTuple)) return instruction->is_root() && instruction->uses().empty();
    return instruction->shape().is_scalar() &&
           (IsElementwise(instruction->opcode()) || instruction->is(kParameter) ||
            instruction->is(kConstant) || instruction->is(kBitcastConvert));
  });
}

absl::StatusOr<bool> FlattenScalarComputations(Module& module) {
  const Flattener flattener(module);
  bool changed = false;
  for (const Computation* computation : module.PostOrder()) {
    for (Instruction* instruction : computation->PostOrder()) {
      if (!AppliesScalarComputations(*instruction)) continue;
      for (size_t i = 0; i < instruction->called_computations().size(); ++i) {
        Computation* twin = flattener.TwinOf(instruction->called_computation(i));
        if (!twin || twin == instruction->called_computation(i)) continue;
        instruction->SetCalledComputation(i, twin);
        changed = true;
      }
    }
  }
  changed |= ExpandEach(module, kMap, [](Builder& b, const Instruction& map) -> Instruction* {
    const Computation& callee = *map.called_computation();
    if (!IsFlat(callee)) return nullptr;
    return Pack(b, map.shape(), Apply(b, callee, map.operands(), map.shape().dimensions()));
  });
  if (changed) module.RemoveUnreachableComputations();
  return changed;
}

absl::StatusOr<bool> ExpandScans(Module& module) { return ExpandEach(module, kScan, ExpandScan); }

}  // namespace hilo
