#include "ir/verifier.h"

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "ir/inference/checks.h"
#include "ir/inference/rules.h"
#include "ir/partitioning.h"
#include "ir/schema.h"
#include "ir/shape_inference.h"
#include "ir/status.h"
#include "ir/worklist.h"

namespace hilo {
namespace {

using inference::Braced;
using inference::FindSubshape;
using inference::kLargestSize;

using ComputationSet = absl::flat_hash_set<const Computation*>;

absl::Status CheckLayout(const Shape& array) {
  const Layout* layout = array.layout();
  if (!layout || (std::ssize(layout->minor_to_major) == array.rank() &&
                  inference::ExpectDimensions("", layout->minor_to_major, array.rank()).ok())) {
    return absl::OkStatus();
  }
  return InvalidArgument("has the layout ", Braced(layout->minor_to_major),
                         ", which is not an order of the dimensions of ", array);
}

// The readers bound how deep tuples nest.
absl::Status CheckShape(const Shape& shape) {
  for (const Shape& element : shape.elements()) HILO_RETURN_IF_ERROR(CheckShape(element));
  // Sizes of zero are left out, so that no product of some of the sizes overflows either.
  inference::Wide extent = std::max(1, ByteWidth(shape.type()));
  for (int64_t size : shape.dimensions()) {
    if (size < 0 && size != Shape::kUnbounded) {
      return InvalidArgument("has a dimension of negative size in ", shape);
    }
    extent *= std::max<int64_t>(size, 1);
    if (extent > kLargestSize) break;
  }
  if (extent > kLargestSize || shape.byte_size() > kLargestSize) {
    return InvalidArgument("is too large: the size of ", shape, " overflows 62 bits");
  }
  if (!shape.is_array() && shape.rank() > 0) {
    return InvalidArgument("has dimensions on ", shape.type(), ", which is not an array type");
  }
  return CheckLayout(shape);
}

absl::Status CheckAttributes(const Instruction& instruction) {
  const Opcode opcode = instruction.opcode();
  for (const Attribute& attribute : instruction.attributes()) {
    const AttributeId id = attribute.id();
    if (!IsCommonAttribute(id) && std::ranges::count(RequiredAttributes(opcode), id) == 0 &&
        std::ranges::count(OptionalAttributes(opcode), id) == 0) {
      return InvalidArgument("has the attribute ", id, ", which ", opcode, " does not take");
    }
  }
  return absl::OkStatus();
}

// Whether the operation hands values on as they are, and so cannot change their precision.
bool ForwardsValues(const Instruction& instruction) {
  using enum Opcode;
  const Opcode opcode = instruction.opcode();
  switch (opcode) {
    case kBitcast:
    case kCopy:
    case kRngBitGenerator: return instruction.shape().is_tuple();
    case kAddDependency:
    case kAsyncUpdate:
    case kConstant:
    case kDomain:
    case kFusion:
    case kGetTupleElement:
    case kOptimizationBarrier:
    case kTuple: return true;
    default:
      return IsControlFlow(opcode) || IsAsyncStart(opcode) || IsAsyncDone(opcode) ||
             AlwaysHasSideEffect(opcode);
  }
}

enum class CheckLevel : uint8_t { kStructure, kStructureAndShapes };

absl::Status CheckResult(const Instruction& instruction, CheckLevel level) {
  const Shape& declared = instruction.shape();
  const Operation operation = {instruction.opcode(), instruction.operands(),
                               instruction.attributes(), instruction.called_computations(),
                               &declared};
  if (level == CheckLevel::kStructure && !ForwardsValues(instruction))
    return inference::CheckForm(operation);
  HILO_ASSIGN_OR_RETURN(const Shape inferred, InferShape(operation));
  if (inferred == declared ||
      (!ForwardsValues(instruction) && inference::SameUpToPrecision(inferred, declared))) {
    return absl::OkStatus();
  }
  return InvalidArgument("is declared as ", declared, ", but this ", instruction.opcode(),
                         " gives ", inferred);
}

// Whether `next` may follow `previous` in an async chain of start, updates and done.
bool Continues(Opcode previous, Opcode next) {
  using enum Opcode;
  switch (previous) {
    case kAsyncStart:
    case kAsyncUpdate: return next == kAsyncUpdate || next == kAsyncDone;
    case kAllGatherStart: return next == kAllGatherDone;
    case kAllReduceStart: return next == kAllReduceDone;
    case kCollectivePermuteStart: return next == kCollectivePermuteDone;
    case kCopyStart: return next == kCopyDone;
    default: return false;
  }
}

absl::Status CheckAsyncPair(const Instruction& instruction) {
  const Opcode opcode = instruction.opcode();
  const bool is_update = opcode == Opcode::kAsyncUpdate;
  if ((is_update || IsAsyncDone(opcode)) && !Continues(instruction.operand(0)->opcode(), opcode)) {
    return InvalidArgument("needs the matching start as its operand, but ",
                           instruction.operand(0)->name(), " is ",
                           instruction.operand(0)->opcode());
  }
  if ((is_update || IsAsyncStart(opcode)) &&
      (instruction.is_root() || instruction.uses().size() != 1 ||
       !Continues(opcode, instruction.uses()[0].user->opcode()))) {
    return InvalidArgument("starts async work, so its one use must be the matching done");
  }
  return absl::OkStatus();
}

// `earlier` has, by id, the instructions before this one. The order is a post-order wherever the
// graph has one, so an edge from anything else closes a cycle.
absl::Status CheckEdges(const Instruction& instruction, const std::vector<bool>& earlier,
                        const ComputationSet& verified) {
  for (InstructionSpan sources : {instruction.operands(), instruction.control_predecessors()}) {
    for (const Instruction* source : sources) {
      if (&source->parent() != &instruction.parent()) {
        return InvalidArgument("uses ", source->name(), " of another computation, ",
                               source->parent().name());
      }
      if (source->is_removed()) return InvalidArgument("uses the removed ", source->name());
      if (!earlier[source->id()]) {
        return InvalidArgument("depends on itself, in a cycle through ", source->name());
      }
    }
  }
  for (const Computation* callee : instruction.called_computations()) {
    if (!verified.contains(callee)) {
      return InvalidArgument("calls ", callee->name(), " recursively, which HLO does not allow");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckParameter(const Instruction& parameter, int64_t first_missing) {
  const int64_t number = parameter.parameter_number();
  const InstructionSpan all = parameter.parent().parameters();
  if (number >= std::ssize(all) || all[number] != &parameter) {
    return InvalidArgument("is parameter ", number, ", but so is another instruction of ",
                           parameter.parent().name());
  }
  if (number > first_missing) {
    return InvalidArgument("is parameter ", number, ", but ", parameter.parent().name(),
                           " has no parameter ", first_missing);
  }
  return absl::OkStatus();
}

std::optional<Diagnostic> FindFault(const Computation& computation, const ComputationSet& verified,
                                    CheckLevel level) {
  const Instruction* root = computation.root();
  if (!root || root->is_removed() || &root->parent() != &computation) {
    return Diagnostic{{}, StrCat("computation ", computation.name(), " has no root instruction")};
  }
  const InstructionSpan parameters = computation.parameters();
  const int64_t first_missing = std::ranges::find(parameters, nullptr) - parameters.begin();
  std::vector<bool> earlier(computation.id_bound());
  const auto check = [&](const Instruction& instruction) {
    HILO_RETURN_IF_ERROR(CheckEdges(instruction, earlier, verified));
    HILO_RETURN_IF_ERROR(CheckShape(instruction.shape()));
    HILO_RETURN_IF_ERROR(CheckAttributes(instruction));
    HILO_RETURN_IF_ERROR(CheckResult(instruction, level));
    return instruction.is(Opcode::kParameter) ? CheckParameter(instruction, first_missing)
                                              : CheckAsyncPair(instruction);
  };
  for (const Instruction* instruction : computation.PostOrder()) {
    if (const absl::Status status = check(*instruction); !status.ok()) {
      return Diagnostic{instruction->position(),
                        StrCat(instruction->name(), " ", status.message())};
    }
    earlier[instruction->id()] = true;
  }
  if (first_missing < std::ssize(parameters)) {
    return Diagnostic{root->position(), StrCat("computation ", computation.name(),
                                               " has no parameter ", first_missing)};
  }
  return std::nullopt;
}

absl::Status CheckEntryLayout(const ProgramShape& layout, const Computation& entry) {
  if (layout.parameters.size() != entry.parameters().size()) {
    return InvalidArgument("has ", inference::Counted(std::ssize(layout.parameters), "parameter"),
                           ", but ", entry.name(), " has ", entry.parameters().size());
  }
  for (int64_t i = 0; i < std::ssize(layout.parameters); ++i) {
    HILO_RETURN_IF_ERROR(CheckShape(layout.parameters[i]));
    if (!inference::SameUpToPrecision(layout.parameters[i], entry.parameter(i)->shape())) {
      return InvalidArgument("has ", layout.parameters[i], " for parameter ", i, ", but ",
                             entry.parameter(i)->name(), " is ", entry.parameter(i)->shape());
    }
  }
  if (!inference::SameUpToPrecision(layout.result, entry.root()->shape())) {
    return InvalidArgument("has the result ", layout.result, ", but ", entry.name(), " returns ",
                           entry.root()->shape());
  }
  return CheckShape(layout.result);
}

absl::StatusOr<Shape> ParameterPart(const Computation& entry, int64_t number, Int64Span index) {
  if (number < 0 || number >= std::ssize(entry.parameters())) {
    return InvalidArgument("names parameter ", number, ", but ", entry.name(), " has ",
                           entry.parameters().size());
  }
  const Shape& whole = entry.parameter(number)->shape();
  if (const Shape* part = FindSubshape(whole, index)) return *part;
  return InvalidArgument("names part ", Braced(index), " of parameter ", number, ", which is ",
                         whole);
}

absl::Status CheckAliases(const Aliases& aliases, const Computation& entry) {
  std::set<Int64s> outputs;
  std::set<std::pair<int64_t, Int64s>> inputs;
  for (const Alias& alias : aliases) {
    const Shape* output = FindSubshape(entry.root()->shape(), alias.output_index);
    if (!output) {
      return InvalidArgument("names output ", Braced(alias.output_index), ", but the result is ",
                             entry.root()->shape());
    }
    HILO_ASSIGN_OR_RETURN(const Shape input,
                          ParameterPart(entry, alias.operand, alias.operand_index));
    if (input.byte_size() != output->byte_size() || input.leaf_count() != output->leaf_count()) {
      return InvalidArgument("pairs an output ", *output, " with a parameter ", input,
                             " of another size");
    }
    if (!outputs.insert(alias.output_index).second) {
      return InvalidArgument("names output ", Braced(alias.output_index), " twice");
    }
    if (!inputs.emplace(alias.operand, alias.operand_index).second) {
      return InvalidArgument("names part ", Braced(alias.operand_index), " of parameter ",
                             alias.operand, " twice");
    }
  }
  return absl::OkStatus();
}

// Puts `subject` before the message, which is written to continue it: "dot.7 contracts ...".
absl::Status About(std::string_view subject, const absl::Status& status) {
  return status.ok() ? status : InvalidArgument(subject, " ", status.message());
}

absl::Status CheckHeader(const ModuleHeader& header, const Computation& entry) {
  if (header.replica_count < 1 || header.num_partitions < 1) {
    return InvalidArgument("replica_count and num_partitions must be positive");
  }
  for (const auto& [key, value] : header.frontend_attributes) {
    if (key == kPartitionedKey && value != "true" && value != "false") {
      return InvalidArgument("the frontend attribute ", key, " must be \"true\" or \"false\"");
    }
  }
  if (header.entry_computation_layout) {
    HILO_RETURN_IF_ERROR(About("entry_computation_layout",
                               CheckEntryLayout(*header.entry_computation_layout, entry)));
  }
  for (const BufferDonor& donor : header.buffer_donors) {
    HILO_RETURN_IF_ERROR(
        About("buffer_donor", ParameterPart(entry, donor.parameter, donor.index).status()));
  }
  return About("input_output_alias", CheckAliases(header.input_output_alias, entry));
}

UniqueWorklist<Computation*> Reach(const Module& module) {
  UniqueWorklist<Computation*> reached(module.entry());
  while (const Computation* computation = reached.Pop()) {
    for (const Instruction* instruction : computation->PostOrder()) {
      reached.Push(instruction->called_computations());
    }
  }
  return reached;
}

}  // namespace

std::optional<Diagnostic> FindFault(const Module& module) {
  const TextPosition position = module.header().position;
  if (!module.entry()) return Diagnostic{position, "the module has no entry computation"};
  ComputationSet verified;
  std::optional<UniqueWorklist<Computation*>> reached;  // Only a module with a fault needs it.
  for (Computation* computation : module.PostOrder()) {
    std::optional<Diagnostic> fault =
        FindFault(*computation, verified, CheckLevel::kStructureAndShapes);
    if (fault && !reached) reached = Reach(module);
    if (fault && !reached->WasPushed(computation)) {
      fault = FindFault(*computation, verified, CheckLevel::kStructure);
    }
    if (fault) return fault;
    verified.insert(computation);
  }
  const absl::Status status = CheckHeader(module.header(), *module.entry());
  if (status.ok()) return std::nullopt;
  return Diagnostic{position, std::string(status.message())};
}

absl::Status Verify(const Module& module) {
  const std::optional<Diagnostic> fault = FindFault(module);
  return fault ? InvalidArgument(fault->message) : absl::OkStatus();
}

bool internal::HasFaultInUnreachableCode(const Module& module) {
  const UniqueWorklist<Computation*> reached = Reach(module);
  const std::vector<Computation*> computations = module.PostOrder();
  const ComputationSet all(computations.begin(), computations.end());
  return std::ranges::any_of(computations, [&](Computation* computation) {
    return !reached.WasPushed(computation) &&
           FindFault(*computation, all, CheckLevel::kStructureAndShapes);
  });
}

}  // namespace hilo
