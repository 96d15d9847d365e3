#include "ir/reducer.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "ir/selection.h"
#include "ir/worklist.h"

namespace hilo {
namespace {

using enum Opcode;

// `reducer` first, and then all that it calls.
std::vector<const Computation*> WithCallees(const Computation& reducer) {
  std::vector<const Computation*> all;
  UniqueWorklist<const Computation*> pending(&reducer);
  while (const Computation* computation = pending.Pop()) {
    all.push_back(computation);
    for (const Instruction* instruction : computation->PostOrder()) {
      for (const Computation* callee : instruction->called_computations()) pending.Push(callee);
    }
  }
  return all;
}

bool AnyWithin(const Computation& reducer, absl::FunctionRef<bool(const Instruction*)> holds) {
  return std::ranges::any_of(WithCallees(reducer), [&](const Computation* computation) {
    return std::ranges::any_of(computation->PostOrder(), holds);
  });
}

bool Rounds(const Instruction* instruction) {
  constexpr Opcode kExact[] = {kSelect, kMaximum, kMinimum, kClamp, kNegate, kAbs, kConvert};
  const ElementType type = instruction->shape().type();
  return (IsFloat(type) || IsComplex(type)) &&
         (IsElementwise(instruction->opcode()) || instruction->is(kDot)) &&
         !std::ranges::count(kExact, instruction->opcode());
}

std::vector<Opcode> MatchOperations(const Computation& reducer) {
  Instruction* root = reducer.root();
  const InstructionSpan results = root->is(kTuple) ? root->operands() : InstructionSpan(&root, 1);
  if (reducer.parameters().size() != 2 * results.size()) return {};
  std::vector<Opcode> operations;
  for (int64_t i = 0; i < std::ssize(results); ++i) {
    const Instruction& result = *results[i];
    const Instructions own = {reducer.parameter(i), reducer.parameter(std::ssize(results) + i)};
    // A complex product has no exact identity, and a complex maximum prefers its first operand.
    if (!IsCommutative(result.opcode()) || result.is(kMulhi) ||
        (IsComplex(result.shape().type()) && !result.is(kAdd)) ||
        !std::ranges::is_permutation(result.operands(), own)) {
      return {};
    }
    operations.push_back(result.opcode());
  }
  return operations;
}

// Copies computations with f32 in place of some types.
class Widener {
 public:
  explicit Widener(const Computation& reducer) {
    for (const Instruction* parameter : reducer.parameters()) {
      const ElementType type = parameter->shape().type();
      if (IsFloat(type) && BitWidth(type) < 32) narrow_.push_back(type);
    }
  }

  bool has_narrow_types() const { return !narrow_.empty(); }

  // Whether the instruction would mean something else in f32, or cannot be copied.
  bool IsObstacle(const Instruction& instruction) const {
    const auto is_narrow = [&](const Instruction* x) { return Widened(x->shape()) != x->shape(); };
    const bool depends_on_type = instruction.is(kBitcastConvert) || instruction.is(kBitcast) ||
                                 instruction.is(kStochasticConvert) ||
                                 instruction.is(kCustomCall) ||
                                 (instruction.is(kConstant) && instruction.shape().is_tuple());
    return instruction.HasSideEffect() ||
           (depends_on_type &&
            (is_narrow(&instruction) || std::ranges::any_of(instruction.operands(), is_narrow)));
  }

  Computation* Copy(const Computation& reducer, Module& module) {
    const std::vector<const Computation*> models = WithCallees(reducer);
    for (const Computation* model : models) {
      copies_[model] = module.AddComputation(module.FreshName(model->name()));
      copies_[model]->set_execution_thread(model->execution_thread());
    }
    for (const Computation* model : models) {
      Computation& copy = *copies_.at(model);
      Instructions values(model->id_bound());
      for (const Instruction* instruction : model->PostOrder()) {
        Instructions operands;
        for (const Instruction* x : instruction->operands()) operands.push_back(values[x->id()]);
        values[instruction->id()] = CopyOne(*instruction, operands, copy);
      }
      copy.set_root(values[model->root()->id()]);
    }
    return copies_.at(&reducer);
  }

 private:
  Shape Widened(const Shape& shape) const {
    if (!shape.is_tuple()) {
      return std::ranges::count(narrow_, shape.type()) ? shape.WithType(ElementType::kF32) : shape;
    }
    std::vector<Shape> elements;
    for (const Shape& element : shape.elements()) elements.push_back(Widened(element));
    return Shape::Tuple(std::move(elements));
  }

  Instruction* CopyOne(const Instruction& model, InstructionSpan operands, Computation& into) {
    const Shape shape = Widened(model.shape());
    if (model.is(kConvert) && operands[0]->shape() == shape) return operands[0];
    Instruction* copy = into.AddClone(model, operands);
    if (model.is(kConstant) && shape != model.shape()) copy = into.Add(kConvert, shape, {copy});
    copy->set_shape(shape);
    copy->SetProvenance(model.origins(), nullptr);
    for (int64_t i = 0; i < std::ssize(model.called_computations()); ++i)
      copy->SetCalledComputation(i, copies_.at(model.called_computation(i)));
    return copy;
  }

  std::vector<ElementType> narrow_;
  absl::flat_hash_map<const Computation*, Computation*> copies_;
};

}  // namespace

ReducerFacts AnalyzeReducer(const Computation& reducer) {
  ReducerFacts facts = {.operations = MatchOperations(reducer),
                        .rounds = AnyWithin(reducer, Rounds)};
  facts.commutes = !facts.operations.empty() || IsSymmetricSelection(reducer);
  return facts;
}

bool AddsFloats(const Computation& reducer) {
  const std::vector<Opcode> operations = MatchOperations(reducer);
  const auto is_float = [](const Instruction* parameter) {
    return IsFloat(ComponentType(parameter->shape().type()));
  };
  return !operations.empty() && std::ranges::count(operations, kAdd) == std::ssize(operations) &&
         std::ranges::all_of(reducer.parameters(), is_float);
}

bool IsSumOfFloats(const Instruction& scan) {
  const Computation& step = *scan.called_computation();
  const Instruction& root = *step.root();
  if (!scan.Get(attr::kIsAssociative) || scan.operand_count() != 2 ||
      scan.Get(attr::kNumCarries) != 1 || !root.is(kTuple) || root.operand_count() != 2) {
    return false;
  }
  const Instruction* sum = root.operand(0);
  return sum == root.operand(1) && sum->is(kAdd) && IsFloat(ComponentType(sum->shape().type())) &&
         std::ranges::is_permutation(sum->operands(), step.parameters());
}

std::optional<Literal> IdentityOf(const ReducerFacts& facts, int64_t i, ElementType type) {
  if (facts.operations.empty()) return std::nullopt;
  const Opcode operation = facts.operations[i];
  if (operation == kMultiply) return Literal::FromIntegers(Shape::Scalar(type), {1});
  if (operation != kAdd && operation != kXor) return std::nullopt;
  Literal zero = Literal::Scalar(type, -0.0);  // 0 + -0 is not -0.
  if (IsComplex(type)) zero.SetComplex(0, {-0.0, -0.0});
  return zero;
}

Computation* WidenReducer(const Computation& reducer, Module& module) {
  Widener widener(reducer);
  const auto is_obstacle = [&](const Instruction* any) { return widener.IsObstacle(*any); };
  if (!widener.has_narrow_types() || !AnyWithin(reducer, Rounds) || AnyWithin(reducer, is_obstacle))
    return nullptr;
  return widener.Copy(reducer, module);
}

}  // namespace hilo
