#include "ir/interpreter/execution.h"

#include <utility>

#include "ir/interpreter/operations.h"
#include "ir/status.h"

namespace hilo::interpreter {
namespace {

using enum Opcode;

constexpr int kMostNestedReducers = 200;

const Plan& PlanOf(const Computation& computation, Device& device) {
  std::unique_ptr<Plan>& plan = device.plans[&computation];
  if (plan) return *plan;
  plan = std::make_unique<Plan>(Plan{&computation, computation.PostOrder(), {}});
  plan->last_use.resize(computation.id_bound());
  for (size_t i = 0; i < plan->order.size(); ++i) {
    plan->last_use[plan->order[i]->id()] = i;
    for (const Instruction* operand : plan->order[i]->operands()) plan->last_use[operand->id()] = i;
  }
  plan->last_use[computation.root()->id()] = plan->order.size();
  return *plan;
}

// An async-start has run its body, and gives (operands, result, context...).
absl::StatusOr<Literal> AsyncStartValue(const Shape& shape, Literals operands, Literal result) {
  Literals parts = {Literal::Tuple(std::move(operands)), std::move(result)};
  for (size_t i = 2; i < shape.elements().size(); ++i) {
    HILO_ASSIGN_OR_RETURN(parts.emplace_back(), Literal::Create(shape.element(i)));
  }
  return Literal::Tuple(std::move(parts));
}

bool MakesNoArray(Opcode opcode) {
  return opcode == kParameter || opcode == kTuple || opcode == kGetTupleElement ||
         opcode == kCopy || opcode == kReshape || opcode == kFusion ||
         opcode == kOptimizationBarrier || IsControlFlow(opcode) || IsAsyncStart(opcode) ||
         IsAsyncDone(opcode);
}

}  // namespace

Evaluator EvaluatorOn(Device& device) {
  return [&device](const Computation& computation, Literals arguments) -> absl::StatusOr<Literal> {
    if (device.nesting == kMostNestedReducers) {
      return Unimplemented(computation.name(), " is inside more than ", kMostNestedReducers,
                           " reducers, maps and scans");
    }
    Execution execution(device, /*is_observed=*/false);
    execution.Start(computation, std::move(arguments));
    ++device.nesting;
    const absl::Status status = execution.Run();
    --device.nesting;
    HILO_RETURN_IF_ERROR(status);
    if (execution.result()) return *execution.result();
    return Unimplemented(execution.pending_collective()->name(),
                         ": a collective inside a reducer or scan is not supported");
  };
}

Execution::Execution(Device& device, bool is_observed)
    : device_(device), is_observed_(is_observed), evaluator_(EvaluatorOn(device)) {}

void Execution::Start(const Computation& computation, Literals arguments) {
  if (is_observed_) {  // The caller holds them to the end.
    for (const Literal& argument : arguments) Count(argument, 1);
  }
  Enter(nullptr, computation, std::move(arguments));
}

absl::Status Execution::Start(const Instruction& instruction, Literals operands) {
  HILO_RETURN_IF_ERROR(Charge(instruction));
  return Begin(instruction, std::move(operands));
}

absl::Status Execution::Run() {
  const std::atomic<bool>* const cancel = device_.options.cancel;
  while (!result_ && !collective_) {
    if (cancel != nullptr && *cancel) return absl::CancelledError("the run was cancelled");
    const Frame& frame = frames_.back();
    HILO_RETURN_IF_ERROR(frame.next == frame.plan->order.size() ? Return() : Step());
  }
  return absl::OkStatus();
}

absl::Status Execution::FinishCollective(Literal value) {
  collective_operands_.clear();
  return Finish(*std::exchange(collective_, nullptr), std::move(value));
}

Execution::Frame& Execution::Enter(const Instruction* caller, const Computation& callee,
                                   Literals arguments) {
  Frame& frame =
      frames_.emplace_back(Frame{&PlanOf(callee, device_), caller, std::move(arguments)});
  frame.values.resize(callee.id_bound());
  return frame;
}

void Execution::EnterCondition(const Instruction& loop, Literal state) {
  Frame& frame = Enter(&loop, *loop.while_condition(), {state});
  frame.held.push_back(std::move(state));
  frame.is_condition = true;
}

absl::Status Execution::Return() {
  Frame frame = std::move(frames_.back());
  frames_.pop_back();
  Literal value = *std::move(frame.values[frame.plan->computation->root()->id()]);
  Count(value, -1);
  const Instruction* caller = frame.caller;
  if (!caller) {
    result_ = std::move(value);
    return absl::OkStatus();
  }
  if (caller->is(kAsyncStart)) {
    HILO_ASSIGN_OR_RETURN(value, AsyncStartValue(caller->shape(), frame.held, std::move(value)));
  }
  if (!caller->is(kWhile)) return Finish(*caller, std::move(value));
  if (!frame.is_condition) {
    ++trips_.back();
    EnterCondition(*caller, std::move(value));
  } else if (value.GetBits(0)) {
    Enter(caller, *caller->while_body(), std::move(frame.held));
  } else {
    trips_.pop_back();
    return Finish(*caller, std::move(frame.held[0]));
  }
  return absl::OkStatus();
}

absl::Status Execution::Step() {
  Frame& frame = frames_.back();
  const Instruction& instruction = *frame.plan->order[frame.next];
  HILO_RETURN_IF_ERROR(Charge(instruction));
  if (instruction.is(kParameter)) {
    return Finish(instruction, std::move(frame.arguments[instruction.parameter_number()]));
  }
  Literals operands;
  operands.reserve(instruction.operand_count());
  for (const Instruction* operand : instruction.operands()) {
    const Literal& value = *frame.values[operand->id()];
    // Copying a wide tuple for each of its elements would be quadratic.
    operands.push_back(
        instruction.is(kGetTupleElement) ? value.elements()[instruction.tuple_index()] : value);
  }
  // Dropping dead operands first lets the instruction update them in place.
  for (const Instruction* operand : instruction.operands()) Drop(frame, *operand);
  if (instruction.is(kGetTupleElement)) return Finish(instruction, std::move(operands[0]));
  return Begin(instruction, std::move(operands));
}

absl::Status Execution::Charge(const Instruction& instruction) {
  if (!instruction.shape().is_static()) {
    return Unimplemented(instruction.name(), " has the dynamic shape ", instruction.shape(),
                         "; dynamic shapes are not supported");
  }
  if (const std::optional<int64_t> limit = device_.options.work_limit) {
    device_.work += EstimateWork(instruction);
    if (device_.work > static_cast<double>(*limit)) {
      return ResourceExhausted(instruction.name(), " takes the work past the limit of ", *limit);
    }
  }
  return Reserve(instruction,
                 MakesNoArray(instruction.opcode()) ? 0 : instruction.shape().byte_size());
}

absl::Status Execution::Begin(const Instruction& instruction, Literals operands) {
  const Opcode opcode = instruction.opcode();
  if (!device_.mesh && (IsCollective(opcode) || opcode == kReplicaId || opcode == kPartitionId ||
                        instruction.HasSideEffect())) {
    return FailedPrecondition(instruction.name(), " depends on more than its operands");
  }
  if (opcode == kCall || opcode == kFusion) {
    Enter(&instruction, *instruction.called_computation(), std::move(operands));
  } else if (opcode == kAsyncStart) {
    Enter(&instruction, *instruction.called_computation(), operands).held = operands;
  } else if (opcode == kWhile) {
    trips_.push_back(0);
    EnterCondition(instruction, std::move(operands[0]));
  } else if (opcode == kConditional) {
    const uint64_t index = operands[0].GetInteger(0);  // Out of range means the last branch.
    const size_t branch = operands[0].shape().type() == ElementType::kPred
                              ? !index
                              : std::min<uint64_t>(index, operands.size() - 2);
    Enter(&instruction, *instruction.called_computation(branch), {std::move(operands[branch + 1])});
  } else if (IsCollective(opcode)) {
    collective_ = &instruction;
    collective_operands_ = std::move(operands);
  } else {
    HILO_ASSIGN_OR_RETURN(Literal value, Compute(instruction, std::move(operands)));
    if (value.shape().type() != instruction.shape().type()) {  // Mixed precision.
      HILO_ASSIGN_OR_RETURN(value, Converted(value, instruction.shape().type()));
    }
    return Finish(instruction, std::move(value));
  }
  return absl::OkStatus();
}

absl::StatusOr<Literal> Execution::Compute(const Instruction& instruction, Literals operands) {
  const InterpreterOptions& options = device_.options;
  switch (instruction.opcode()) {
    case kConstant:
      if (!instruction.literal().is_elided()) return instruction.literal();
      if (options.elided_constant) return options.elided_constant(instruction);
      return FailedPrecondition("the values of constant ", instruction.name(), " ",
                                instruction.shape(), " were elided as {...}; dump the module with",
                                " large constants, or pass --elided_constants=zeros or random");
    case kReplicaId:
      return Literal::FromIntegers(instruction.shape(), {device_.mesh->ReplicaOf(device_.rank)});
    case kPartitionId:
      return Literal::FromIntegers(instruction.shape(), {device_.mesh->PartitionOf(device_.rank)});
    case kRng: return Rng(instruction, operands, device_.rng_counter);
    case kRngGetAndUpdateState: return RngGetAndUpdateState(instruction, device_.rng_counter);
    case kCustomCall:
      if (options.custom_call) {
        HILO_ASSIGN_OR_RETURN(std::optional<Literal> value,
                              options.custom_call(instruction, operands));
        if (value && value->shape() != instruction.shape()) {
          return InvalidArgument(instruction.name(), " has the shape ", instruction.shape(),
                                 ", but its target gave ", value->shape());
        }
        if (value) return *std::move(value);
      }
      [[fallthrough]];
    default: return Evaluate(instruction, std::move(operands), evaluator_, device_.wide_reducers);
  }
}

absl::Status Execution::Finish(const Instruction& instruction, Literal value) {
  if (is_observed_ && device_.options.observer) {
    HILO_RETURN_IF_ERROR(device_.options.observer({instruction, value, trips_, device_.rank}));
  }
  if (frames_.empty()) {
    result_ = std::move(value);
    return absl::OkStatus();
  }
  Frame& frame = frames_.back();
  Count(value, 1);
  frame.values[instruction.id()] = std::move(value);
  Drop(frame, instruction);
  ++frame.next;
  return absl::OkStatus();
}

void Execution::Drop(Frame& frame, const Instruction& instruction) {
  std::optional<Literal>& value = frame.values[instruction.id()];
  if (!value || frame.plan->last_use[instruction.id()] != frame.next) return;
  Count(*value, -1);
  value.reset();
}

absl::Status Execution::Reserve(const Instruction& instruction, int64_t bytes) const {
  const std::optional<int64_t> limit = device_.options.memory_limit;
  if (!limit || bytes <= *limit - bytes_in_use_) return absl::OkStatus();
  const int64_t wanted = bytes > 0 ? bytes : bytes_in_use_;  // Arguments alone may be too much.
  return ResourceExhausted("Out of memory allocating ", wanted,
                           " bytes on interpreter:", device_.rank, " for ", instruction.name(), " ",
                           instruction.shape(), ": ", bytes > 0 ? bytes_in_use_ : 0,
                           " bytes are in use and --memory_limit is ", *limit, " bytes");
}

void Execution::Count(const Literal& value, int change) {
  if (!device_.options.memory_limit) return;
  for (const Literal& leaf : value.Leaves()) {
    const int64_t holders = holders_[leaf.bytes().data()] += change;
    if (holders == (change > 0)) bytes_in_use_ += change * leaf.shape().byte_size();
    if (holders == 0) holders_.erase(leaf.bytes().data());
  }
}

}  // namespace hilo::interpreter
