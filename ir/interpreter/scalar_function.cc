#include "ir/interpreter/scalar_function.h"

#include <algorithm>
#include <utility>

#include "ir/status.h"

namespace hilo::interpreter {

const Computation& WideReducers::Of(const Computation& reducer) {
  const auto [known, is_new] = twins_.try_emplace(&reducer);
  if (is_new) known->second = WidenReducer(reducer, *module_);
  return known->second ? *known->second : reducer;
}

ScalarFunction::ScalarFunction(const Computation& computation, Evaluator evaluator)
    : computation_(computation), evaluator_(std::move(evaluator)) {
  for (const Instruction* parameter : computation.parameters())
    parameter_types_.emplace_back(parameter->shape().type());
  for (const Shape& leaf : computation.root()->shape().Leaves())
    result_types_.emplace_back(leaf.type());
  has_steps_ = PlanSteps();
  if (has_steps_) return;
  slots_.resize(computation.parameters().size());
  for (int64_t i = 0; i < computation.root()->shape().leaf_count(); ++i) {
    result_slots_.push_back(slots_.size());
    slots_.emplace_back();
  }
}

ScalarFunction::ScalarFunction(const Computation& reducer, Evaluator evaluator, WideReducers& wide)
    : ScalarFunction(wide.Of(reducer), std::move(evaluator)) {
  declared_ = &reducer;
}

absl::StatusOr<Literal> ScalarFunction::AsArgument(size_t i, const Literal& array) const {
  HILO_ASSIGN_OR_RETURN(const Literal declared, AsDeclared(i, array));
  return Converted(declared, parameter_type(i));
}

absl::StatusOr<Literal> ScalarFunction::AsDeclared(size_t i, const Literal& accumulators) const {
  return Converted(accumulators, declared_->parameters()[i]->shape().type());
}

bool ScalarFunction::PlanSteps() {
  const size_t parameters = computation_.parameters().size();
  slots_.resize(parameters + computation_.id_bound());
  const auto slot = [&](const Instruction* instruction) -> size_t {
    if (instruction->is(Opcode::kParameter)) return instruction->parameter_number();
    return parameters + instruction->id();
  };
  for (const Instruction* instruction : computation_.PostOrder()) {
    if (instruction->is(Opcode::kTuple) && instruction->is_root()) continue;
    if (!instruction->shape().is_scalar()) return false;
    if (instruction->is(Opcode::kParameter)) continue;
    if (instruction->is(Opcode::kConstant) && !instruction->literal().is_elided()) {
      slots_[slot(instruction)] = Reader(instruction->literal())[0];
      continue;
    }
    if (!IsElementwise(instruction->opcode())) return false;
    const absl::StatusOr<ElementOperation> operation = ElementOperation::For(*instruction);
    if (!operation.ok()) return false;
    ScalarOperation& step = steps_.emplace_back(ScalarOperation{*operation, {}, slot(instruction)});
    for (int64_t i = 0; i < 3; ++i) {
      step.operands[i] = slot(instruction->operand(std::min(i, instruction->operand_count() - 1)));
    }
  }
  const Instruction* root = computation_.root();
  if (root->is(Opcode::kTuple)) {
    for (const Instruction* element : root->operands()) result_slots_.push_back(slot(element));
  } else {
    result_slots_ = {slot(root)};
  }
  return true;
}

void ScalarFunction::Run() {
  if (!has_steps_) {
    if (status_.ok()) status_ = Evaluate();
    return;
  }
  for (const ScalarOperation& step : steps_) {
    const auto [x, y, z] = step.operands;
    slots_[step.result] = step.operation(slots_[x], slots_[y], slots_[z]);
  }
}

absl::Status ScalarFunction::Evaluate() {
  Literals arguments;
  for (const Instruction* parameter : computation_.parameters()) {
    HILO_ASSIGN_OR_RETURN(Literal argument, Literal::Create(parameter->shape()));
    Writer(argument).Set(0, slots_[arguments.size()]);
    arguments.push_back(std::move(argument));
  }
  HILO_ASSIGN_OR_RETURN(const Literal value, evaluator_(computation_, std::move(arguments)));
  const Literals leaves = value.Leaves();
  for (size_t i = 0; i < leaves.size(); ++i) slots_[result_slots_[i]] = Reader(leaves[i])[0];
  return absl::OkStatus();
}

bool ScalarFunction::IsFloatOperation(Opcode opcode) const {
  const Instruction& root = *computation_.root();
  const bool takes_both = IsCommutative(opcode) ? std::ranges::is_permutation(
                                                      root.operands(), computation_.parameters())
                                                : root.operands() == computation_.parameters();
  return root.is(opcode) && takes_both && IsFloat(ComponentType(root.shape().type()));
}

bool ScalarFunction::NeedsBlocks() const {
  const size_t count = parameter_types_.size() / 2;
  for (size_t i = 0; i < count; ++i) {
    if (parameter_type(i) != parameter_type(count + i)) return false;
  }
  return AnalyzeReducer(computation_).rounds;
}

}  // namespace hilo::interpreter
