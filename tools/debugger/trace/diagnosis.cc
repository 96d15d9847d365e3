#include "tools/debugger/trace/diagnosis.h"

#include <algorithm>
#include <span>

#include "absl/strings/str_format.h"
#include "ir/str_cat.h"

namespace hilo {
namespace {

std::string Spell(const OperandValues& operand) {
  if (!operand.value.empty()) return operand.value;
  const ValueSummary& values = operand.summary;
  std::string text = StrCat(values.count, " values");
  if (values.min) absl::StrAppendFormat(&text, " from %.6g to %.6g", *values.min, *values.max);
  if (values.infinities > 0) StrAppend(text, " with ", values.infinities, " infinite");
  if (values.nans > 0) StrAppend(text, values.infinities ? " and " : " with ", values.nans, " NaN");
  return text;
}

// "log.3 (train.py:41)"
std::string Brief(const Place& place) {
  if (place.call_stack.empty()) return place.instruction;
  return StrCat(place.instruction, " (", place.call_stack[0], ")");
}

// " at train.py:41, in trip 37"
std::string Situation(const Birth& birth) {
  const std::string text = WhereAndWhen(birth);
  return text.empty() ? "" : StrCat(birth.place.call_stack.empty() ? " " : " at ", text);
}

// "was made by log.3 at train.py:41, in trip 37"
std::string HowBorn(const Birth& birth) {
  const Place& place = birth.place;
  if (birth.parameter) {
    return StrCat("arrived in parameter ", *birth.parameter, " (",
                  place.op_name.empty() ? place.instruction : place.op_name, ")", Situation(birth));
  }
  if (birth.is_fill) {
    const bool names_function = !birth.function.empty() && birth.function != birth.operation;
    return StrCat("was filled in by ", birth.operation, names_function ? " in " : "",
                  names_function ? birth.function : "", " (", place.instruction, ")",
                  Situation(birth));
  }
  return StrCat(place.opcode == "constant" ? "comes from the constant " : "was made by ",
                place.instruction, Situation(birth));
}

void AddLine(std::string& text, std::string_view key, const std::string& value) {
  absl::StrAppendFormat(&text, "  %-12s%s\n", ToAbsl(key), value);
}

void AddDetails(std::string& text, const Birth& birth) {
  constexpr size_t kMostFrames = 8;
  if (!birth.reason.empty()) AddLine(text, "because", birth.reason);
  if (!birth.operands.empty()) {
    AddLine(text, birth.element ? "computed" : "in a step", Formula(birth));
    std::vector<std::string> names;
    for (const OperandValues& operand : birth.operands) names.push_back(operand.instruction);
    if (birth.element) AddLine(text, "operands", StrJoin(names, ", "));
  }
  if (birth.element && !birth.element->empty()) {
    AddLine(text, "element", StrCat("[", StrJoin(*birth.element, ", "), "] of ", birth.shape));
  }
  if (!birth.readers.empty()) AddLine(text, "used at", StrJoin(birth.readers, ", "));
  if (!birth.parameter && !birth.place.op_name.empty()) AddLine(text, "op", birth.place.op_name);
  for (size_t i = 0; i < birth.loops.size(); ++i) {
    AddLine(text, i == 0 ? "loop" : "",
            StrCat("trip ", birth.iterations[i], " of ", Brief(birth.loops[i])));
  }
  const std::vector<SourceLocation>& stack = birth.place.call_stack;
  for (size_t i = 0; i < std::min(stack.size(), kMostFrames); ++i) {
    AddLine(text, i == 0 ? "call stack" : "",
            StrCat(stack[i], stack[i].function.empty() ? "" : " in ", stack[i].function));
  }
  if (stack.size() > kMostFrames) AddLine(text, "", StrCat(stack.size() - kMostFrames, " more"));
}

void AddOthers(std::string& text, const Diagnosis& diagnosis, bool reach_result) {
  constexpr size_t kMostPlaces = 3;
  std::string lines;
  for (const OtherBirth& other : diagnosis.others) {
    if (other.reaches_result != reach_result) continue;
    StrAppend(lines, "  ", other.first.place.instruction, Situation(other.first), ": ",
              Formula(other.first), "\n");
    if (reach_result || other.vanishes_in.empty()) continue;
    std::vector<std::string> places;
    for (const Place& place : other.vanishes_in) {
      if (places.size() < kMostPlaces) places.push_back(StrCat(place.opcode, " ", Brief(place)));
    }
    StrAppend(lines, "    vanishes in ", StrJoin(places, ", "));
    const size_t more = other.vanishes_in.size() - places.size();
    StrAppend(lines, more > 0 ? StrCat(" and ", more, " more") : "", "\n");
  }
  if (lines.empty()) return;
  StrAppend(text, reach_result ? "These reach the result too" : "These never reach the result",
            " (the first from each instruction):\n", lines);
}

}  // namespace

std::string Formula(const Birth& birth) {
  if (birth.parameter) return StrCat("parameter ", *birth.parameter, " holds ", birth.value);
  std::vector<std::string> operands;
  for (const OperandValues& operand : birth.operands) operands.push_back(Spell(operand));
  if (operands.empty()) return StrCat(birth.operation, " ", birth.value);
  const auto is_range = [](const OperandValues& operand) { return operand.value.empty(); };
  return StrCat(birth.operation, "(",
                StrJoin(operands, std::ranges::any_of(birth.operands, is_range) ? "; " : ", "),
                ") = ", birth.value);
}

std::string WhereAndWhen(const Birth& birth) {
  std::vector<std::string> parts;
  if (!birth.place.call_stack.empty()) parts.push_back(birth.place.call_stack[0].ToString());
  if (!birth.iterations.empty()) {
    parts.push_back(StrCat(birth.iterations.size() == 1 ? "in trip " : "in trips ",
                           StrJoin(birth.iterations, ", ")));
  }
  if (birth.replica) parts.push_back(StrCat("on replica ", *birth.replica));
  if (birth.partition) parts.push_back(StrCat("on partition ", *birth.partition));
  return StrJoin(parts, ", ");
}

std::string Headline(const Diagnosis& diagnosis) {
  const Birth& origin = *diagnosis.origin;
  if (!diagnosis.fallback.empty()) {
    return StrCat("The result is not finite. The first ", Noun(origin.kind), " seen is in ",
                  origin.place.instruction, Situation(origin), ", which may not be its origin");
  }
  return StrCat("The ", Noun(origin.kind), origin.kind == Special::kNan ? " in" : " that reaches",
                " result ", diagnosis.results[0], " ", HowBorn(diagnosis.fill.value_or(origin)));
}

std::string Describe(const Diagnosis& diagnosis) {
  std::string text;
  if (diagnosis.origin) {
    StrAppend(text, Headline(diagnosis), "\n");
    if (!diagnosis.fallback.empty()) AddLine(text, "because", diagnosis.fallback);
    AddDetails(text, diagnosis.fill.value_or(*diagnosis.origin));
  }
  if (diagnosis.cause) {
    StrAppend(text, "The ", Noun(diagnosis.cause->kind), " behind it ", HowBorn(*diagnosis.cause),
              "\n");
    AddDetails(text, *diagnosis.cause);
  }
  AddOthers(text, diagnosis, /*reach_result=*/true);
  AddOthers(text, diagnosis, /*reach_result=*/false);
  return text;
}

}  // namespace hilo
