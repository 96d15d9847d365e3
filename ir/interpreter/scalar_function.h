// A reducer or comparator, applied to elements.
#ifndef HILO_IR_INTERPRETER_SCALAR_FUNCTION_H_
#define HILO_IR_INTERPRETER_SCALAR_FUNCTION_H_

#include <array>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "ir/interpreter/arrays.h"
#include "ir/interpreter/element.h"
#include "ir/module.h"
#include "ir/reducer.h"

namespace hilo::interpreter {

// Runs any computation, the slow way.
using Evaluator = std::function<absl::StatusOr<Literal>(const Computation&, Literals)>;

// The twins in f32 of reducers of narrow floats (see WidenReducer). They live as long as whatever
// an evaluator remembers of them.
class WideReducers {
 public:
  // The twin, or `reducer` itself if it has none.
  const Computation& Of(const Computation& reducer);

 private:
  std::unique_ptr<Module> module_ = std::make_unique<Module>();
  absl::flat_hash_map<const Computation*, const Computation*> twins_;
};

// The usual computation, a few elementwise instructions, runs as a list of steps over elements.
// Any other goes through the evaluator.
class ScalarFunction {
 public:
  ScalarFunction(const Computation& computation, Evaluator evaluator);
  // For a reducer, which accumulates narrow floats in f32.
  ScalarFunction(const Computation& reducer, Evaluator evaluator, WideReducers& wide);

  // `array` as parameter i is declared, and then in the type that the function works in.
  absl::StatusOr<Literal> AsArgument(size_t i, const Literal& array) const;
  // An array of accumulators i, rounded to the type that the reducer declares for them.
  absl::StatusOr<Literal> AsDeclared(size_t i, const Literal& accumulators) const;

  void SetArgument(size_t i, Element value) { slots_[i] = value; }
  void Run();
  Element result(size_t i = 0) const { return slots_[result_slots_[i]]; }
  // In the type of parameter i, which in a reducer of mixed precision may be another.
  Element accumulated(size_t i = 0) const {
    return ConvertElement(result(i), result_types_[i], parameter_types_[i]);
  }

  ElementType parameter_type(size_t i) const { return parameter_types_[i].type; }
  ElementType result_type() const { return result_types_[0].type; }
  // Whether it applies `opcode` to its two floating-point parameters and does nothing else.
  bool IsFloatOperation(Opcode opcode) const;
  bool AddsFloats() const { return hilo::AddsFloats(computation_); }
  // Whether it rounds, and can take its own results in place of inputs.
  bool NeedsBlocks() const;
  // The first failure of any Run, after which results mean nothing.
  const absl::Status& status() const { return status_; }

 private:
  struct ScalarOperation {
    ElementOperation operation;
    std::array<size_t, 3> operands;
    size_t result;
  };

  bool PlanSteps();
  absl::Status Evaluate();

  const Computation& computation_;
  const Computation* declared_ = &computation_;
  Evaluator evaluator_;
  std::vector<TypeFacts> parameter_types_;
  std::vector<TypeFacts> result_types_;
  bool has_steps_;
  std::vector<ScalarOperation> steps_;
  std::vector<Element> slots_;  // The parameters come first.
  std::vector<size_t> result_slots_;
  absl::Status status_;
};

}  // namespace hilo::interpreter

#endif  // HILO_IR_INTERPRETER_SCALAR_FUNCTION_H_
