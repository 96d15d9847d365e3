#include "passes/values/first_change.h"

#include <algorithm>
#include <limits>
#include <map>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "ir/builder.h"
#include "ir/source_place.h"
#include "ir/status.h"
#include "passes/values/perturb.h"

namespace hilo::values {
namespace {

constexpr int64_t kMostHeldBytes = int64_t{1} << 30;
constexpr int64_t kBytesToHoldValue = 256;  // Beside its elements.
constexpr int64_t kNever = std::numeric_limits<int64_t>::max();

// Holds the values of the first module, in the order of its run, and compares those of the second.
class ValueLog {
 public:
  ValueLog(const PairedModules& modules, const ChangeSearch& search) : search_(search) {
    for (const Instruction* before : ExecutedInstructions(*modules.before)) {
      const auto partner = modules.partners.find(before);
      if (partner == modules.partners.end() || !before->shape().is_array()) continue;
      is_paired_.insert(before);
      paired_with_[partner->second].push_back(before);
    }
  }

  bool IsPaired(const Instruction* before) const { return is_paired_.contains(before); }
  bool is_full() const { return held_bytes_ > kMostHeldBytes; }
  bool has_change() const { return any_.time != kNever; }
  bool has_wanted_change() const {
    return search_.allows_rounding ? large_.time != kNever : has_change();
  }

  void Hold(const Instruction& before, int64_t rank, Int64Span iterations, const Literal& value) {
    if (!IsPaired(&before)) return;
    held_[{&before, rank}].values.push_back(
        {next_time_++, Int64s(iterations.begin(), iterations.end()), value});
    held_bytes_ += value.shape().byte_size() + kBytesToHoldValue;
  }

  // The n-th value of an instruction is compared with the n-th of its partner.
  void Compare(const Instruction& after, int64_t rank, const Literal& value) {
    const auto partners = paired_with_.find(&after);
    if (partners == paired_with_.end()) return;
    for (const Instruction* before : partners->second) {
      History& history = held_[{before, rank}];
      if (history.compared == history.values.size()) continue;
      const size_t execution = history.compared++;
      const HeldValue& held = history.values[execution];
      if (held.value == value) continue;
      const auto note = [&](Difference& earliest, ErrorBounds bounds) {
        bounds.signed_zeros = search_.signed_zeros;
        if (held.time > earliest.time) return;
        if (std::optional<std::string> change = DescribeChange(held.value, value, bounds)) {
          earliest = {held.time, before, rank, execution, *std::move(change), value};
        }
      };
      note(any_, {});
      if (search_.allows_rounding) note(large_, RoundingBounds(held.value, {}));
    }
  }

  // Frees the values that are held, and keeps the differences.
  void Clear() {
    held_.clear();
    held_bytes_ = 0;
  }

  void Report(FirstChange& change) const {
    const Difference& first = large_.time != kNever ? large_ : any_;
    change.instruction = first.instruction;
    change.rank = first.rank;
    change.description = first.description;
    change.changed_value = first.value;
    for (const Instruction* neighbour : first.instruction->parent().PostOrder()) {
      const auto history = held_.find({neighbour, first.rank});
      if (history == held_.end() || first.execution >= history->second.values.size()) continue;
      const HeldValue& held = history->second.values[first.execution];
      change.values[neighbour] = held.value;
      if (neighbour == first.instruction) change.iterations = held.iterations;
    }
  }

 private:
  struct HeldValue {
    int64_t time = 0;
    Int64s iterations;
    Literal value;
  };
  struct History {
    std::vector<HeldValue> values;
    size_t compared = 0;
  };
  struct Difference {
    int64_t time = kNever;
    const Instruction* instruction = nullptr;
    int64_t rank = 0;
    size_t execution = 0;
    std::string description;
    Literal value;
  };

  const ChangeSearch& search_;
  absl::flat_hash_set<const Instruction*> is_paired_;
  absl::flat_hash_map<const Instruction*, std::vector<const Instruction*>> paired_with_;
  absl::flat_hash_map<std::pair<const Instruction*, int64_t>, History> held_;
  int64_t held_bytes_ = 0;
  int64_t next_time_ = 0;
  Difference any_;
  Difference large_;  // Beyond RoundingBounds.
};

// Returns whether both modules ran to their ends. What came before a failure is still compared.
bool CompareOnInterpreter(const PairedModules& modules, const Arguments& arguments,
                          InterpreterOptions options, ValueLog& log) {
  options.observer = [&](const Observation& seen) {
    log.Hold(seen.instruction, seen.rank, seen.iterations, seen.value);
    return log.is_full() ? absl::CancelledError("the log is full") : absl::OkStatus();
  };
  const bool before_ends =
      InterpretOnMesh(*modules.before, modules.before->mesh(), arguments, options).ok();
  options.observer = [&](const Observation& seen) {
    log.Compare(seen.instruction, seen.rank, seen.value);
    return absl::OkStatus();
  };
  return InterpretOnMesh(*modules.after, modules.after->mesh(), arguments, options).ok() &&
         before_ends;
}

// The values of some instructions of the entry, by rank and then by instruction.
absl::StatusOr<Literal> RunWithResults(Module& module, InstructionSpan results, const Runner& run) {
  Computation& entry = *module.entry();
  Instruction* root = entry.root();
  Instruction* tuple = Builder(*root).Tuple(results);
  entry.set_root(tuple);
  const std::unique_ptr<Module> copy = module.Clone();
  entry.set_root(root);
  entry.Remove(tuple);
  copy->header().entry_computation_layout.reset();
  copy->header().input_output_alias.clear();
  return run(*copy);
}

// Makes the paired values of the entries into results, as many at a time as the log can hold.
absl::Status CompareAsResults(PairedModules& modules, const Runner& run, ValueLog& log) {
  const Instructions order = modules.before->entry()->PostOrder();
  for (auto next = order.begin(); next != order.end() && !log.has_wanted_change();) {
    Instructions before;
    Instructions after;
    for (int64_t bytes = 0; next != order.end() && bytes < kMostHeldBytes; ++next) {
      if (!log.IsPaired(*next)) continue;
      before.push_back(*next);
      after.push_back(modules.partners.at(*next));
      bytes += (*next)->shape().byte_size();
    }
    HILO_ASSIGN_OR_RETURN(const Literal old_values, RunWithResults(*modules.before, before, run));
    HILO_ASSIGN_OR_RETURN(const Literal new_values, RunWithResults(*modules.after, after, run));
    log.Clear();
    for (size_t i = 0; i < before.size(); ++i) {
      for (int64_t rank = 0; rank < std::ssize(old_values.elements()); ++rank) {
        log.Hold(*before[i], rank, {}, old_values.elements()[rank].elements()[i]);
        log.Compare(*after[i], rank, new_values.elements()[rank].elements()[i]);
      }
    }
  }
  return absl::OkStatus();
}

// "x = {0, -0, inf, ...}"
std::string DescribeValue(const Instruction& instruction, const Literal& value) {
  constexpr int64_t kElementsShown = 8;
  const int64_t count = value.shape().element_count();
  std::vector<std::string> elements;
  for (int64_t i = 0; i < std::min(count, kElementsShown); ++i) {
    elements.push_back(FormatElement(value, i));
  }
  if (count > kElementsShown) elements.emplace_back("...");
  const std::string name = SourcePlaceOf(instruction).instruction;
  if (value.shape().is_scalar()) return StrCat(name, " = ", elements[0]);
  return StrCat(name, " = {", StrJoin(elements, ", "), "}");
}

// The nearest values behind the changed instruction that both modules have.
std::vector<std::string> DescribeInputs(const FirstChange& change) {
  constexpr size_t kMostShown = 4;
  std::vector<std::string> lines;
  std::vector<const Instruction*> queue = {change.instruction};
  absl::flat_hash_set<const Instruction*> is_queued;
  for (size_t i = 0; i < queue.size() && lines.size() < kMostShown; ++i) {
    if (i > 0 && change.values.contains(queue[i])) {
      lines.push_back(DescribeValue(*queue[i], change.values.at(queue[i])));
      continue;
    }
    for (const Instruction* operand : queue[i]->operands()) {
      if (is_queued.insert(operand).second) queue.push_back(operand);
    }
  }
  return lines;
}

}  // namespace

absl::StatusOr<FirstChange> FindFirstChange(const Module& before, const Module& after,
                                            const Arguments& arguments,
                                            const ChangeSearch& search) {
  FirstChange change;
  HILO_ASSIGN_OR_RETURN(change.modules, PairInstructions(before, after));
  change.instruction = change.modules.before->entry()->root();
  ValueLog log(change.modules, search);
  const bool is_complete = CompareOnInterpreter(change.modules, arguments, search.interpreter, log);
  if (!is_complete && !log.has_wanted_change() && search.run) {
    HILO_RETURN_IF_ERROR(CompareAsResults(change.modules, search.run, log));
  }
  if (log.has_change()) log.Report(change);
  return change;
}

std::string DescribeFirstChange(const FirstChange& change) {
  const Instruction& instruction = *change.instruction;
  const SourcePlace place = SourcePlaceOf(instruction);
  std::string text =
      StrCat("  ", place.instruction, " = ", instruction.shape(), " ", instruction.opcode());
  if (!place.call_stack.empty()) StrAppend(text, " at ", place.SourceLine());
  if (!change.iterations.empty()) StrAppend(text, ", in trip ", StrJoin(change.iterations));
  if (instruction.module().mesh().size() > 1) StrAppend(text, ", on rank ", change.rank);
  if (change.description.empty()) return text + "\n";
  StrAppend(text, ": ", change.description, "\n");
  for (const std::string& input : DescribeInputs(change)) StrAppend(text, "    from ", input, "\n");
  return text;
}

}  // namespace hilo::values
