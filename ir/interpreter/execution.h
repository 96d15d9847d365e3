// One computation running on one rank, with all that it calls.
#ifndef HILO_IR_INTERPRETER_EXECUTION_H_
#define HILO_IR_INTERPRETER_EXECUTION_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "ir/interpreter/interpreter.h"
#include "ir/interpreter/scalar_function.h"

namespace hilo::interpreter {

// The order of a computation, and when each value dies.
struct Plan {
  const Computation* computation;
  Instructions order;
  std::vector<size_t> last_use;  // By id, a place in `order`. Past its end for the root.
};

// What the executions on one rank share.
struct Device {
  const InterpreterOptions& options;
  std::optional<Mesh> mesh;  // None while folding constants.
  int64_t rank = 0;
  __uint128_t rng_counter = 0;
  double work = 0;
  int nesting = 0;  // Of reducers within reducers, which alone use the native stack.
  absl::flat_hash_map<const Computation*, std::unique_ptr<Plan>> plans;
  WideReducers wide_reducers;
};

// Runs a computation on `device` to its end, unobserved.
Evaluator EvaluatorOn(Device& device);

// It keeps its own stack of calls. So nests may be of any depth, and it can stop at a collective
// to let the other ranks catch up.
class Execution {
 public:
  Execution(Device& device, bool is_observed);

  void Start(const Computation& computation, Literals arguments);
  absl::Status Start(const Instruction& instruction, Literals operands);
  // Until the end or the next collective.
  absl::Status Run();

  const std::optional<Literal>& result() const { return result_; }
  const Instruction* pending_collective() const { return collective_; }
  const Literals& pending_operands() const { return collective_operands_; }
  absl::Status FinishCollective(Literal value);

 private:
  struct Frame {
    const Plan* plan;
    const Instruction* caller;  // Null for the outermost.
    Literals arguments;
    std::vector<std::optional<Literal>> values;  // By id.
    size_t next = 0;
    Literals held;  // The state of a loop during its condition, or the operands of an async body.
    bool is_condition = false;
  };

  Frame& Enter(const Instruction* caller, const Computation& callee, Literals arguments);
  void EnterCondition(const Instruction& loop, Literal state);
  absl::Status Return();
  absl::Status Step();
  absl::Status Charge(const Instruction& instruction);
  absl::Status Begin(const Instruction& instruction, Literals operands);
  absl::StatusOr<Literal> Compute(const Instruction& instruction, Literals operands);
  absl::Status Finish(const Instruction& instruction, Literal value);
  void Drop(Frame& frame, const Instruction& instruction);
  absl::Status Reserve(const Instruction& instruction, int64_t bytes) const;
  void Count(const Literal& value, int change);

  Device& device_;
  const bool is_observed_;
  const Evaluator evaluator_;
  std::vector<Frame> frames_;
  Int64s trips_;
  const Instruction* collective_ = nullptr;
  Literals collective_operands_;
  std::optional<Literal> result_;
  // With a memory limit: how many values hold each array, and the bytes of those arrays.
  absl::flat_hash_map<const void*, int64_t> holders_;
  int64_t bytes_in_use_ = 0;
};

}  // namespace hilo::interpreter

#endif  // HILO_IR_INTERPRETER_EXECUTION_H_
