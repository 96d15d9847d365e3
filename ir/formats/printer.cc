#include "ir/formats/printer.h"

#include <limits>

#include "ir/formats/text/attribute_text.h"
#include "ir/formats/text/header_text.h"
#include "ir/formats/text/literal_text.h"
#include "ir/formats/text/metadata_text.h"
#include "ir/formats/text/shape_text.h"
#include "ir/formats/text/vocabulary.h"
#include "ir/schema.h"

namespace hilo {
namespace {

constexpr int64_t kMostElementsOfSmallConstant = 64;

void AppendName(std::string& out, const std::string& name) {
  out += '%';
  out += name;
}

void AppendKey(std::string& out, std::string_view key) {
  out += ", ";
  out += key;
  out += '=';
}

template <typename Named>
void AppendNameList(std::string& out, std::string_view key, absl::Span<Named* const> list) {
  if (list.empty()) return;
  AppendKey(out, key);
  for (size_t i = 0; i < list.size(); ++i) {
    out += i ? ", " : "{";
    AppendName(out, list[i]->name());
  }
  out += '}';
}

void AppendOperands(std::string& out, const Instruction& instruction, const PrintOptions& options) {
  out += '(';
  if (instruction.is(Opcode::kParameter)) AppendInteger(out, instruction.parameter_number());
  if (instruction.is(Opcode::kConstant)) {
    AppendValues(out, instruction.literal(),
                 options.large_constants ? std::numeric_limits<int64_t>::max()
                                         : kMostElementsOfSmallConstant);
  }
  for (int64_t i = 0; i < instruction.operand_count(); ++i) {
    AppendSeparator(out, i);
    AppendName(out, instruction.operand(i)->name());
  }
  out += ')';
}

void AppendCallees(std::string& out, const Instruction& instruction) {
  const absl::Span<Computation* const> called = instruction.called_computations();
  if (called.empty()) return;
  const CalleeKeys keys = CalleeKeysOf(instruction.opcode());
  const bool on_predicate = instruction.is(Opcode::kConditional) &&
                            instruction.operand_count() > 0 &&
                            instruction.operand(0)->shape().type() == ElementType::kPred;
  if (called.size() != keys.single.size() || (!keys.list.empty() && !on_predicate)) {
    return AppendNameList(out, keys.list.empty() ? "called_computations" : keys.list, called);
  }
  for (size_t i = 0; i < called.size(); ++i) {
    AppendKey(out, keys.single[i]);
    AppendName(out, called[i]->name());
  }
}

void AppendAttribute(std::string& out, const Attribute& attribute) {
  AppendKey(out, Name(attribute.id()));
  AppendValue(out, attribute);
}

void AppendInstruction(std::string& out, const Instruction& instruction,
                       const PrintOptions& options) {
  AppendName(out, instruction.name());
  out += " = ";
  AppendShape(out, instruction.shape());
  out += ' ';
  out += Name(instruction.opcode());
  AppendOperands(out, instruction, options);
  if (!instruction.is(Opcode::kParameter) && !instruction.is(Opcode::kConstant)) {
    for (const Attribute& attribute : instruction.attributes()) {
      if (!IsCommonAttribute(attribute.id())) AppendAttribute(out, attribute);
    }
  }
  AppendCallees(out, instruction);
  for (const Attribute& attribute : instruction.attributes()) {
    if (IsCommonAttribute(attribute.id())) AppendAttribute(out, attribute);
  }
  AppendNameList(out, "control-predecessors", instruction.control_predecessors());
  if (options.metadata && instruction.metadata() && *instruction.metadata() != Metadata()) {
    AppendKey(out, "metadata");
    AppendMetadata(out, *instruction.metadata());
  }
}

void AppendSignature(std::string& out, const Computation& computation) {
  if (!computation.root()) return;
  out += " (";
  for (const Instruction* parameter : computation.parameters()) {
    if (!parameter) continue;
    StrAppend(out, out.back() == '(' ? "" : ", ", parameter->name(), ": ");
    AppendShape(out, parameter->shape(), /*layouts=*/false);
  }
  out += ") -> ";
  AppendShape(out, computation.root()->shape(), /*layouts=*/false);
}

void AppendComputation(std::string& out, const Computation& computation,
                       const PrintOptions& options) {
  if (computation.parent().entry() == &computation) out += "ENTRY ";
  AppendName(out, computation.name());
  AppendSignature(out, computation);
  out += " {\n";
  for (const Instruction* instruction : computation.PostOrder()) {
    out += instruction->is_root() ? "  ROOT " : "  ";
    AppendInstruction(out, *instruction, options);
    out += '\n';
  }
  out += '}';
  if (!computation.execution_thread().empty()) {
    AppendKey(out, "execution_thread");
    AppendString(out, computation.execution_thread());
  }
  out += '\n';
}

}  // namespace

std::string Print(const Module& module, const PrintOptions& options) {
  std::string out;
  AppendHeader(out, module);
  out += "\n\n";
  if (options.metadata) AppendStackFrameTables(out, module.header().stack_frames);
  for (const Computation* computation : module.PostOrder()) {
    AppendComputation(out, *computation, options);
    out += '\n';
  }
  out.pop_back();
  return out;
}

std::string Print(const Computation& computation, const PrintOptions& options) {
  std::string out;
  AppendComputation(out, computation, options);
  return out;
}

std::string Print(const Instruction& instruction, const PrintOptions& options) {
  std::string out;
  AppendInstruction(out, instruction, options);
  return out;
}

std::string Print(const Shape& shape) {
  std::string out;
  AppendShape(out, shape);
  return out;
}

std::string Print(const Literal& literal) {
  std::string out;
  AppendLiteral(out, literal, /*layouts=*/false);
  return out;
}

}  // namespace hilo
