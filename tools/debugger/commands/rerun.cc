#include "tools/debugger/commands/rerun.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "ir/status.h"
#include "ir/worklist.h"
#include "tools/run/compiler.h"

namespace hilo::debug {
namespace {

using Literals = std::vector<Literal>;
using Moment = std::pair<const Instruction*, int64_t>;  // With its run.
using Captured = absl::flat_hash_map<Moment, Literal>;

// Where terms cancel, or a result jumps, rounding can do any amount of harm. Jittering the inputs
// shows how much. Types of 32 bits and more are summed in themselves, so they get a larger jitter.
constexpr int kJitters = 2;
constexpr int kWideJitterBits = 6;
constexpr double kMarginOverJitter = 4;

// Equal elements stay equal, and zeros stay zero.
Literal Jittered(const Literal& value, uint64_t seed) {
  Literals leaves = value.Leaves();
  for (Literal& leaf : leaves) {
    const ElementType type = ComponentType(leaf.shape().type());
    if (!IsFloat(type)) continue;
    const int width = ByteWidth(type);
    const std::span<std::byte> bytes = leaf.mutable_bytes();
    for (size_t at = 0; at < bytes.size(); at += width) {
      uint64_t code = 0;
      std::memcpy(&code, &bytes[at], width);
      const uint64_t hash = (code ^ code >> 7) * (0x9e3779b97f4a7c15 + (seed << 59) + 2 * seed);
      const uint64_t changed = code ^ hash >> (64 - (width >= 4 ? kWideJitterBits : 1));
      const double ratio = DecodeFloat(type, code) / DecodeFloat(type, changed);
      if (std::isnormal(ratio)) std::memcpy(&bytes[at], &changed, width);
    }
  }
  return Literal::FromLeaves(value.shape(), leaves);
}

double LargestChange(const Literal& a, const Literal& b) {
  double largest = 0;
  for (int64_t i = 0; i < a.shape().element_count(); ++i) {
    const double change = std::abs(a.GetComplex(i) - b.GetComplex(i));
    if (std::isfinite(change)) largest = std::max(largest, change);
  }
  return largest;
}

// An excerpt, and what the reference makes of it.
class Trial {
 public:
  static absl::StatusOr<Trial> Create(const Contest& contest, Excerpt excerpt,
                                      const Captured& values, int64_t run) {
    Trial trial(contest, std::move(excerpt.module));
    for (const Instruction* input : excerpt.inputs) {
      trial.arguments_.push_back(values.at({input, run}));
    }
    HILO_ASSIGN_OR_RETURN(trial.reference_, run::CompileFor(contest.reference, *trial.module_));
    HILO_ASSIGN_OR_RETURN(trial.wanted_,
                          Run(*trial.reference_, contest.reference, trial.arguments_));
    return trial;
  }

  const Literals& wanted() const { return wanted_; }

  // A flipped bit stands for a faulty kernel, so it goes wherever its instruction goes.
  absl::StatusOr<Literals> RunTested() const {
    run::Request request = contest_->tested;
    HILO_ASSIGN_OR_RETURN(const Executable executable, run::CompileFor(request, *module_));
    absl::StatusOr<Literals> results = Run(executable, request, arguments_);
    if (!absl::IsNotFound(results.status())) return results;
    request.load.flip_instruction.clear();
    return Run(executable, request, arguments_);
  }

  // How `got` differs from result `i`, if rounding cannot explain it.
  absl::StatusOr<std::optional<std::string>> FindFault(const Literal& got, size_t i,
                                                       bool may_magnify) {
    const Literals got_leaves = got.Leaves();
    const Literals want_leaves = wanted_[i].Leaves();
    for (size_t leaf = 0; leaf < want_leaves.size(); ++leaf) {
      const Literal& want = want_leaves[leaf];
      ErrorBounds bounds = RoundingBounds(want, contest_->tested.bounds);
      const std::optional<std::string> mismatch = FindArrayMismatch(got_leaves[leaf], want, bounds);
      if (!mismatch) continue;
      if (!may_magnify) return mismatch;
      HILO_ASSIGN_OR_RETURN(const double noise, Noise(i, leaf));
      bounds.absolute += kMarginOverJitter * noise;
      const bool is_excused = IsFloat(ComponentType(want.shape().type()))
                                  ? !FindMismatch(got_leaves[leaf], want, bounds)
                                  : noise > 0;
      if (!is_excused) return mismatch;
    }
    return std::nullopt;
  }

  void ShowIn(Verdict& verdict) const {
    verdict.module = module_;
    verdict.arguments = arguments_;
  }

 private:
  Trial(const Contest& contest, std::shared_ptr<const Module> module)
      : contest_(&contest), module_(std::move(module)) {}

  static absl::StatusOr<Literals> Run(const Executable& executable, const run::Request& request,
                                      const Literals& arguments) {
    HILO_ASSIGN_OR_RETURN(const Literals results, run::RunOnce(executable, {arguments}, request));
    return results[0].elements();
  }

  absl::StatusOr<double> Noise(size_t i, size_t leaf) {
    while (jittered_.size() < kJitters) {
      Literals arguments;
      for (const Literal& value : arguments_) {
        arguments.push_back(Jittered(value, jittered_.size()));
      }
      HILO_ASSIGN_OR_RETURN(Literals results, Run(*reference_, contest_->reference, arguments));
      jittered_.push_back(std::move(results));
    }
    double noise = 0;
    for (const Literals& results : jittered_) {
      noise = std::max(noise, LargestChange(results[i].Leaves()[leaf], wanted_[i].Leaves()[leaf]));
    }
    return noise;
  }

  const Contest* contest_;
  std::shared_ptr<const Module> module_;
  Literals arguments_;
  std::optional<Executable> reference_;
  Literals wanted_;
  std::vector<Literals> jittered_;
};

// A command's outputs, and all that leads to them from the values that were compared.
struct Group {
  Instructions members;
  Instructions inputs;
};

Group GroupOf(const Difference& difference, const ValueComparison& comparison) {
  const auto is_input = [&](const Instruction* operand) {
    const Opcode opcode = operand->opcode();
    return !std::ranges::count(difference.outputs, operand) &&
           (comparison.compared.contains(operand) || opcode == Opcode::kParameter ||
            IsControlFlow(opcode) || IsAsyncDone(opcode));
  };
  Group group;
  UniqueWorklist<Instruction*> pending;
  pending.Push(difference.outputs);
  while (Instruction* instruction = pending.Pop()) {
    if (is_input(instruction)) {
      group.inputs.push_back(instruction);
    } else {
      pending.Push(instruction->operands());
    }
  }
  for (Instruction* instruction : difference.instruction->parent().PostOrder()) {
    if (pending.WasPushed(instruction) && !is_input(instruction)) {
      group.members.push_back(instruction);
    }
  }
  return group;
}

class Judge {
 public:
  explicit Judge(Contest& contest) : contest_(contest) {}

  // One more run of each platform gets the values around all the groups.
  absl::Status Capture(std::span<const Difference> suspects, std::span<const Group> groups) {
    absl::flat_hash_set<Moment> wanted;
    Instructions inputs;
    absl::flat_hash_set<const Instruction*> is_listed;
    for (size_t i = 0; i < groups.size(); ++i) {
      for (const Instruction* output : suspects[i].outputs) wanted.emplace(output, suspects[i].run);
      for (Instruction* input : groups[i].inputs) {
        wanted.emplace(input, suspects[i].run);
        if (is_listed.insert(input).second) inputs.push_back(input);
      }
    }
    const auto into = [&](Captured& values) {
      return [&](const Sighting& s) -> absl::Status {
        if (!wanted.contains({s.instruction, s.run})) return absl::OkStatus();
        HILO_ASSIGN_OR_RETURN((values[{s.instruction, s.run}]), s.Copy());
        return absl::OkStatus();
      };
    };
    HILO_RETURN_IF_ERROR(WatchCommands(contest_.flat, contest_.executable, contest_.tested,
                                       contest_.arguments, into(tested_))
                             .status());
    return WatchInstructions(contest_.flat, inputs, contest_.reference, contest_.arguments,
                             into(reference_))
        .status();
  }

  absl::StatusOr<Verdict> Decide(const Difference& difference, const Group& group) {
    Verdict verdict = {
        .difference = difference, .culprit = difference.instruction, .rerun = group.members};
    const int64_t run = difference.run;
    Captured values;
    const bool is_as_in_module = ChooseInputs(group, run, values);
    HILO_ASSIGN_OR_RETURN(
        Trial trial,
        Trial::Create(contest_, contest_.flat.Extract(group.members, difference.outputs), values,
                      run));
    trial.ShowIn(verdict);
    HILO_ASSIGN_OR_RETURN(const Literals got, trial.RunTested());
    const auto blame = [&](Cause cause, size_t output, std::string mismatch) {
      verdict.cause = cause;
      verdict.culprit = difference.outputs[output];
      verdict.mismatch = std::move(mismatch);
    };

    bool is_large = false;
    for (size_t i = 0; i < got.size() && !IsFault(verdict.cause); ++i) {
      HILO_ASSIGN_OR_RETURN(const auto large, trial.FindFault(got[i], i, /*may_magnify=*/false));
      HILO_ASSIGN_OR_RETURN(const auto fault, trial.FindFault(got[i], i, /*may_magnify=*/true));
      is_large |= large.has_value();
      if (fault) {
        blame(Cause::kWrongFusion, i, *fault);
      } else if (difference.outputs[i] == difference.instruction) {
        const auto small = FindArrayMismatch(got[i], trial.wanted()[i], contest_.tested.bounds);
        if (small) blame(Cause::kRounding, i, *small);
      }
    }
    if (is_large) HILO_RETURN_IF_ERROR(TryEachAlone(group, run, values, verdict));

    for (size_t i = 0; is_as_in_module && i < got.size() && !IsFault(verdict.cause); ++i) {
      const auto written = tested_.find({difference.outputs[i], run});
      if (written == tested_.end()) continue;
      HILO_ASSIGN_OR_RETURN(const auto fault,
                            trial.FindFault(written->second, i, /*may_magnify=*/true));
      if (fault) blame(Cause::kWrongInModule, i, *fault);
    }
    return verdict;
  }

 private:
  // The tested platform's own values where they were seen, as a loop's carries are not. Returns
  // whether the group then has all that it had in the module.
  bool ChooseInputs(const Group& group, int64_t run, Captured& values) const {
    bool is_whole = std::ranges::none_of(
        group.members, [](const Instruction* member) { return HasSideEffectWithin(*member); });
    for (const Instruction* input : group.inputs) {
      const auto seen = tested_.find({input, run});
      const bool is_argument =
          input->is(Opcode::kParameter) && &input->parent() == input->module().entry();
      is_whole &= seen != tested_.end() || is_argument;
      values[{input, run}] = seen != tested_.end() ? seen->second : reference_.at({input, run});
    }
    return is_whole;
  }

  // One module has them all side by side, so that it takes one compile.
  absl::Status TryEachAlone(const Group& group, int64_t run, Captured& values, Verdict& verdict) {
    FlatModule& flat = contest_.flat;
    HILO_ASSIGN_OR_RETURN(
        const Trial all,
        Trial::Create(contest_, flat.Extract(group.members, group.members), values, run));
    Instructions members;
    for (size_t i = 0; i < group.members.size(); ++i) {
      Instruction* member = group.members[i];
      values[{member, run}] = all.wanted()[i];
      if (!member->is(Opcode::kTuple) && !member->is(Opcode::kGetTupleElement)) {
        members.push_back(member);
      }
    }
    HILO_ASSIGN_OR_RETURN(
        Trial each,
        Trial::Create(contest_, flat.Extract(members, members, /*apart=*/true), values, run));
    HILO_ASSIGN_OR_RETURN(const Literals got, each.RunTested());
    for (size_t i = 0; i < members.size(); ++i) {
      HILO_ASSIGN_OR_RETURN(const auto fault,
                            each.FindFault(got[i], i, !IsElementwise(members[i]->opcode())));
      if (!fault) continue;
      verdict.cause = Cause::kWrongKernel;
      verdict.culprit = members[i];
      verdict.mismatch = *fault;
      HILO_ASSIGN_OR_RETURN(
          const Trial one,
          Trial::Create(contest_, flat.Extract({members[i]}, {members[i]}), values, run));
      one.ShowIn(verdict);
      break;
    }
    return absl::OkStatus();
  }

  Contest& contest_;
  Captured tested_;
  Captured reference_;
};

}  // namespace

absl::StatusOr<std::vector<Verdict>> RerunAlone(Contest& contest, const ValueComparison& comparison,
                                                std::span<const Difference> suspects) {
  std::vector<Verdict> verdicts;
  if (suspects.empty()) return verdicts;
  std::vector<Group> groups;
  for (const Difference& suspect : suspects) groups.push_back(GroupOf(suspect, comparison));
  Judge judge(contest);
  HILO_RETURN_IF_ERROR(judge.Capture(suspects, groups));
  for (size_t i = 0; i < suspects.size(); ++i) {
    absl::StatusOr<Verdict> verdict = judge.Decide(suspects[i], groups[i]);
    HILO_RETURN_IF_ERROR(
        WithContext(verdict.status(),
                    StrCat("rerunning ", suspects[i].instruction->origins()[0]->instruction)));
    verdicts.push_back(*std::move(verdict));
    if (IsFault(verdicts.back().cause)) break;
  }
  return verdicts;
}

}  // namespace hilo::debug
