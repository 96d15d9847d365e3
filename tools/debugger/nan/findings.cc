#include "tools/debugger/nan/findings.h"

#include <string>
#include <utility>

#include "nlohmann/json.hpp"

namespace hilo::run {
namespace {

using Json = nlohmann::ordered_json;

Json Encode(const Place& place) {
  const SourceLocation source = place.call_stack.empty() ? SourceLocation() : place.call_stack[0];
  return {{"instruction", place.instruction}, {"computation", place.computation},
          {"op_name", place.op_name},         {"source_file", source.file},
          {"source_line", source.line},       {"opcode", place.opcode}};
}

// JSON has no NaN and no infinity, so a value is a string.
Json Encode(const OperandValues& operand) {
  if (!operand.value.empty()) {
    return {{"instruction", operand.instruction}, {"value", operand.value}};
  }
  const ValueSummary& values = operand.summary;
  return {{"instruction", operand.instruction},
          {"count", values.count},
          {"nan_count", values.nans},
          {"inf_count", values.infinities},
          {"min", values.min ? Json(*values.min) : Json()},
          {"max", values.max ? Json(*values.max) : Json()}};
}

Json Encode(const SourceLocation& frame) {
  return {{"file", frame.file}, {"line", frame.line}, {"function", frame.function}};
}

template <typename T>
Json EncodeAll(const std::vector<T>& items) {
  Json json = Json::array();
  for (const T& item : items) json.push_back(Encode(item));
  return json;
}

Json Encode(const Birth& birth) {
  Json json = Encode(birth.place);
  json["kind"] = Name(birth.kind);
  json["iterations"] = birth.iterations;
  if (birth.replica) json["replica"] = *birth.replica;
  if (birth.partition) json["partition"] = *birth.partition;
  if (birth.parameter) json["parameter"] = *birth.parameter;
  json["shape"] = birth.shape.ToString();
  if (birth.element) json["index"] = *birth.element;
  if (!birth.value.empty()) json["value"] = birth.value;
  if (!birth.readers.empty()) json["used_at"] = EncodeAll(birth.readers);
  if (!birth.reason.empty()) json["reason"] = birth.reason;
  if (birth.is_fill) json.update({{"operation", birth.operation}, {"function", birth.function}});
  json["operands"] = EncodeAll(birth.operands);
  json["call_stack"] = EncodeAll(birth.place.call_stack);
  return json;
}

Finding ToFinding(const Birth& birth, const Json& more) {
  Json json = Encode(birth);
  json.update(more);
  return {json["kind"],
          birth.place.instruction,
          birth.place.computation,
          birth.place.op_name,
          json["source_file"],
          json["source_line"],
          birth.iterations,
          json.dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace)};
}

}  // namespace

std::vector<Finding> FindingsOf(const Diagnosis& diagnosis) {
  std::vector<Finding> findings;
  if (diagnosis.origin) {
    Json more = {{"reaches_result", true}, {"results", diagnosis.results}};
    if (diagnosis.fill) more["fill"] = Encode(*diagnosis.fill);
    if (diagnosis.cause) more["cause"] = Encode(*diagnosis.cause);
    if (!diagnosis.fallback.empty()) more["fallback"] = diagnosis.fallback;
    findings.push_back(ToFinding(*diagnosis.origin, more));
  }
  for (const OtherBirth& other : diagnosis.others) {
    findings.push_back(ToFinding(other.first, {{"reaches_result", other.reaches_result},
                                               {"vanishes_in", EncodeAll(other.vanishes_in)}}));
  }
  return findings;
}

}  // namespace hilo::run
