#include "tools/debugger/values/rerun.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <utility>

#include "ir/status.h"
#include "ir/worklist.h"
#include "passes/values/compare_results.h"
#include "tools/run/compiler.h"

namespace hilo::debug {
namespace {

using Literals = std::vector<Literal>;
using Execution = std::pair<const Instruction*, int64_t>;  // With its run.
using ByRank = std::map<int64_t, Literal>;
using Captured = absl::flat_hash_map<Execution, ByRank>;

// The value on one rank, or null.
const Literal* Find(const Captured& values, const Execution& execution, int64_t rank) {
  const auto found = values.find(execution);
  return found == values.end() || !found->second.contains(rank) ? nullptr : &found->second.at(rank);
}

// Where terms cancel, or a result jumps, rounding can do any amount of harm. Perturbing the inputs
// shows how much. Types of 32 bits and more are summed in themselves, so they get a larger change.
// These numbers were chosen, not measured.
constexpr int kPerturbations = 2;
constexpr int kWidePerturbedBits = 6;
constexpr double kMarginOverNoise = 4;

// Changes the last bits of each float by a hash of its value. So equal elements stay equal, and
// zeros stay zero.
Literal Perturbed(const Literal& value, uint64_t seed) {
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
      const uint64_t changed = code ^ hash >> (64 - (width >= 4 ? kWidePerturbedBits : 1));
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

// An excerpt, and what the reference makes of it. It runs on all ranks, since it may hold a
// collective, and is judged on the rank of one difference.
class IsolatedRun {
 public:
  static absl::StatusOr<IsolatedRun> Create(const PlatformPair& platforms, Excerpt excerpt,
                                            const Captured& values, const Difference& difference) {
    IsolatedRun isolated(platforms, std::move(excerpt.module), difference.rank);
    for (int64_t rank = 0; rank < std::ssize(platforms.arguments); ++rank) {
      Literals& own = isolated.arguments_.emplace_back();
      for (const Instruction* input : excerpt.inputs) {
        // A rank that took another branch has no value of its own.
        const Literal* value = Find(values, {input, difference.run}, rank);
        if (value == nullptr) value = Find(values, {input, difference.run}, difference.rank);
        if (value == nullptr) return Internal("the reference did not compute ", input->name());
        own.push_back(*value);
      }
    }
    HILO_ASSIGN_OR_RETURN(isolated.reference_,
                          run::CompileFor(platforms.reference, *isolated.module_));
    HILO_ASSIGN_OR_RETURN(isolated.wanted_, run::RunOnce(*isolated.reference_, isolated.arguments_,
                                                         platforms.reference));
    return isolated;
  }

  const Literals& wanted() const { return wanted_on(rank_); }
  const Literals& wanted_on(int64_t rank) const { return wanted_[rank].elements(); }

  // A flipped bit stands for a faulty kernel, so it goes wherever its instruction goes.
  absl::StatusOr<Literals> RunTested() const {
    run::Options request = platforms_->tested;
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
    const Literals want_leaves = wanted()[i].Leaves();
    for (size_t leaf = 0; leaf < want_leaves.size(); ++leaf) {
      const Literal& want = want_leaves[leaf];
      ErrorBounds bounds = values::RoundingBounds(want, platforms_->tested.bounds);
      const std::optional<std::string> mismatch = FindArrayMismatch(got_leaves[leaf], want, bounds);
      if (!mismatch) continue;
      if (!may_magnify) return mismatch;
      HILO_ASSIGN_OR_RETURN(const double noise, Noise(i, leaf));
      bounds.absolute += kMarginOverNoise * noise;
      const bool is_excused = IsFloat(ComponentType(want.shape().type()))
                                  ? !FindMismatch(got_leaves[leaf], want, bounds)
                                  : noise > 0;
      if (!is_excused) return mismatch;
    }
    return std::nullopt;
  }

  void SaveReproducerIn(RerunResult& rerun) const {
    rerun.module = module_;
    rerun.arguments = arguments_;
  }

 private:
  IsolatedRun(const PlatformPair& platforms, std::shared_ptr<const Module> module, int64_t rank)
      : platforms_(&platforms), module_(std::move(module)), rank_(rank) {}

  absl::StatusOr<Literals> Run(const Executable& executable, const run::Options& request,
                               const run::Arguments& arguments) const {
    HILO_ASSIGN_OR_RETURN(const Literals results, run::RunOnce(executable, arguments, request));
    return results[rank_].elements();
  }

  absl::StatusOr<double> Noise(size_t i, size_t leaf) {
    while (perturbed_.size() < kPerturbations) {
      run::Arguments arguments = arguments_;
      for (Literals& own : arguments) {
        for (Literal& value : own) value = Perturbed(value, perturbed_.size());
      }
      HILO_ASSIGN_OR_RETURN(Literals results, Run(*reference_, platforms_->reference, arguments));
      perturbed_.push_back(std::move(results));
    }
    double noise = 0;
    for (const Literals& results : perturbed_) {
      noise = std::max(noise, LargestChange(results[i].Leaves()[leaf], wanted()[i].Leaves()[leaf]));
    }
    return noise;
  }

  const PlatformPair* platforms_;
  std::shared_ptr<const Module> module_;
  int64_t rank_;
  run::Arguments arguments_;
  std::optional<Executable> reference_;
  Literals wanted_;  // By rank.
  std::vector<Literals> perturbed_;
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

class CauseFinder {
 public:
  explicit CauseFinder(PlatformPair& platforms) : platforms_(platforms) {}

  // One more run of each platform gets the values around all the groups.
  absl::Status Capture(std::span<const Difference> suspects, std::span<const Group> groups) {
    absl::flat_hash_set<Execution> wanted;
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
      return [&](const WatchedValue& s) -> absl::Status {
        if (!wanted.contains({s.instruction, s.run})) return absl::OkStatus();
        HILO_ASSIGN_OR_RETURN((values[{s.instruction, s.run}][s.rank]), s.Copy());
        return absl::OkStatus();
      };
    };
    HILO_RETURN_IF_ERROR(WatchCommands(platforms_.flat, platforms_.executable, platforms_.tested,
                                       platforms_.arguments, into(tested_))
                             .status());
    return WatchInstructions(platforms_.flat, inputs, platforms_.reference, platforms_.arguments,
                             into(reference_))
        .status();
  }

  // Asks three questions in turn, and stops at the first that shows a fault:
  //   1. Does the group, compiled by itself, differ from the reference on equal inputs?
  //   2. If it differs widely, does one of its instructions differ when it is compiled alone?
  //   3. Did the group write something else in the module than it does by itself?
  absl::StatusOr<RerunResult> Decide(const Difference& difference, const Group& group) {
    RerunResult rerun = {
        .difference = difference, .culprit = difference.instruction, .members = group.members};

    Captured values;
    const bool is_as_in_module = ChooseInputs(group, difference, values);
    HILO_ASSIGN_OR_RETURN(
        IsolatedRun isolated,
        IsolatedRun::Create(platforms_, platforms_.flat.Extract(group.members, difference.outputs),
                            values, difference));
    isolated.SaveReproducerIn(rerun);
    HILO_ASSIGN_OR_RETURN(const Literals got, isolated.RunTested());
    const auto blame = [&](Cause cause, size_t output, std::string mismatch) {
      rerun.cause = cause;
      rerun.culprit = difference.outputs[output];
      rerun.mismatch = std::move(mismatch);
    };

    bool is_large = false;
    for (size_t i = 0; i < got.size() && !IsFault(rerun.cause); ++i) {
      HILO_ASSIGN_OR_RETURN(const auto large, isolated.FindFault(got[i], i, /*may_magnify=*/false));
      HILO_ASSIGN_OR_RETURN(const auto fault, isolated.FindFault(got[i], i, /*may_magnify=*/true));
      is_large |= large.has_value();
      if (fault) {
        blame(Cause::kWrongFusion, i, *fault);
      } else if (difference.outputs[i] == difference.instruction) {
        const auto small =
            FindArrayMismatch(got[i], isolated.wanted()[i], platforms_.tested.bounds);
        if (small) blame(Cause::kRounding, i, *small);
      }
    }
    if (is_large) HILO_RETURN_IF_ERROR(TryEachAlone(group, values, rerun));

    for (size_t i = 0; is_as_in_module && i < got.size() && !IsFault(rerun.cause); ++i) {
      const Literal* written =
          Find(tested_, {difference.outputs[i], difference.run}, difference.rank);
      if (written == nullptr) continue;
      HILO_ASSIGN_OR_RETURN(const auto fault,
                            isolated.FindFault(*written, i, /*may_magnify=*/true));
      if (fault) blame(Cause::kWrongInModule, i, *fault);
    }
    return rerun;
  }

 private:
  // Takes each input from the tested platform if it was seen there, and otherwise, as for the carry
  // of a loop, from the reference. Returns whether the group then has just the inputs that it had.
  bool ChooseInputs(const Group& group, const Difference& difference, Captured& values) const {
    bool is_whole = std::ranges::none_of(
        group.members, [](const Instruction* member) { return HasSideEffectWithin(*member); });
    for (const Instruction* input : group.inputs) {
      const Execution execution = {input, difference.run};
      const bool is_argument =
          input->is(Opcode::kParameter) && &input->parent() == input->module().entry();
      is_whole &= Find(tested_, execution, difference.rank) != nullptr || is_argument;
      for (const Captured* source : {&tested_, &reference_}) {
        const auto found = source->find(execution);
        if (found != source->end())
          values[execution].insert(found->second.begin(), found->second.end());
      }
    }
    return is_whole;
  }

  // Runs each member on the reference's values of its operands. One module holds them all side by
  // side, so that it takes one compile.
  absl::Status TryEachAlone(const Group& group, Captured& values, RerunResult& rerun) {
    const Difference& difference = rerun.difference;
    FlatModule& flat = platforms_.flat;
    HILO_ASSIGN_OR_RETURN(
        const IsolatedRun all,
        IsolatedRun::Create(platforms_, flat.Extract(group.members, group.members), values,
                            difference));
    Instructions members;
    for (size_t i = 0; i < group.members.size(); ++i) {
      Instruction* member = group.members[i];
      for (int64_t rank = 0; rank < std::ssize(platforms_.arguments); ++rank) {
        values[{member, difference.run}][rank] = all.wanted_on(rank)[i];
      }
      if (!member->is(Opcode::kTuple) && !member->is(Opcode::kGetTupleElement)) {
        members.push_back(member);
      }
    }
    HILO_ASSIGN_OR_RETURN(
        IsolatedRun each,
        IsolatedRun::Create(platforms_, flat.Extract(members, members, /*apart=*/true), values,
                            difference));
    HILO_ASSIGN_OR_RETURN(const Literals got, each.RunTested());
    for (size_t i = 0; i < members.size(); ++i) {
      HILO_ASSIGN_OR_RETURN(const auto fault,
                            each.FindFault(got[i], i, !IsElementwise(members[i]->opcode())));
      if (!fault) continue;
      rerun.cause = Cause::kWrongKernel;
      rerun.culprit = members[i];
      rerun.mismatch = *fault;
      HILO_ASSIGN_OR_RETURN(
          const IsolatedRun one,
          IsolatedRun::Create(platforms_, flat.Extract({members[i]}, {members[i]}), values,
                              difference));
      one.SaveReproducerIn(rerun);
      break;
    }
    return absl::OkStatus();
  }

  PlatformPair& platforms_;
  Captured tested_;
  Captured reference_;
};

}  // namespace

absl::StatusOr<std::vector<RerunResult>> RerunAlone(PlatformPair& platforms,
                                                    const ValueComparison& comparison,
                                                    std::span<const Difference> suspects) {
  std::vector<RerunResult> reruns;
  if (suspects.empty()) return reruns;
  std::vector<Group> groups;
  for (const Difference& suspect : suspects) groups.push_back(GroupOf(suspect, comparison));
  CauseFinder finder(platforms);
  HILO_RETURN_IF_ERROR(finder.Capture(suspects, groups));
  for (size_t i = 0; i < suspects.size(); ++i) {
    absl::StatusOr<RerunResult> rerun = finder.Decide(suspects[i], groups[i]);
    HILO_RETURN_IF_ERROR(WithContext(
        rerun.status(), StrCat("rerunning ", suspects[i].instruction->origins()[0]->instruction)));
    reruns.push_back(*std::move(rerun));
    if (IsFault(reruns.back().cause)) break;
  }
  return reruns;
}

}  // namespace hilo::debug
