#include "passes/verify_values.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "ir/formats/printer.h"
#include "ir/status.h"
#include "passes/values/compare_results.h"
#include "passes/values/edge_values.h"
#include "passes/values/first_change.h"
#include "passes/values/perturb.h"
#include "passes/values/trials.h"

namespace hilo {
namespace {

using values::Arguments;
using values::Rounding;
using values::TrialOptions;

// Within the bound that docs/numerics.md gives for a sum of four terms or more.
constexpr double kSumEpsilons = 64;
// A small module gets all the edge trials, and a large one gets fewer, so that they have about this
// many elements together. The number was chosen, not measured.
constexpr int64_t kElementsOfEdgeTrials = 4'000'000;
constexpr int64_t kLeastEdgeTrials = 3;
// An expansion may turn one instruction into a loop. A module that takes this many times the budget
// after a pass is given up, since a wrong pass may have made a loop endless.
constexpr int64_t kGrowthOfBudget = 64;

// One set of arguments, and what the module last gave for it.
struct Trial {
  Arguments arguments;
  std::string name;  // "the seeded inputs"
  bool is_bounded = true;
  bool has_edge_values = false;
  Literal result;
  int64_t trips = 0;
};

bool HaveSameOpcodes(const Computation* a, const Computation* b) {
  return std::ranges::equal(a->PostOrder(), b->PostOrder(), {}, &Instruction::opcode,
                            &Instruction::opcode);
}

// Whether the pass has left the instruction as it was, but perhaps for where its operands come
// from.
bool IsKept(const Instruction& before, const Instruction* after) {
  return after != nullptr && before.opcode() == after->opcode() &&
         before.shape() == after->shape() && before.attributes() == after->attributes() &&
         std::ranges::equal(before.called_computations(), after->called_computations(),
                            HaveSameOpcodes) &&
         std::ranges::equal(before.operands(), after->operands(), {}, &Instruction::shape,
                            &Instruction::shape);
}

// The instructions that numerics.md lets round differently, as far as the pass has rewritten them.
values::Freedom FreedomOfPass(const Module& before, const Module& after) {
  absl::flat_hash_map<std::string, const Instruction*> by_name;
  for (const Instruction* x : values::ExecutedInstructions(after)) by_name[x->name()] = x;
  auto rewritten = std::make_shared<absl::flat_hash_set<std::string>>();
  for (const Instruction* x : values::ExecutedInstructions(before)) {
    if (values::RoundingOfInstruction(*x) > Rounding::kCorrect && !IsKept(*x, by_name[x->name()])) {
      rewritten->insert(x->name());
    }
  }
  return {[rewritten](const Instruction& x) { return rewritten->contains(x.name()); },
          kSumEpsilons};
}

class ValueVerifier {
 public:
  explicit ValueVerifier(VerifyValuesOptions options) : options_(std::move(options)) {}

  // The results after one pass serve as those before the next, unless the module is another one.
  void BeforePass(const Module& module) {
    std::string text = TextOf(module);
    if (text == text_) return;
    Remember(module, std::move(text));
    trials_.reset();
  }

  // It compares the text, so it also checks a pass that claims to have changed nothing.
  absl::Status AfterPass(std::string_view pass, const Module& module) {
    std::string text = TextOf(module);
    if (text == text_) return absl::OkStatus();
    if (values::HaveSameSignature(*before_, module)) {
      if (!trials_) trials_ = StartTrials();
      HILO_RETURN_IF_ERROR(RunTrials(pass, module));
      // A later pass may remove what the interpreter lacks, as the padder does dynamic shapes.
      if (trials_->empty() && std::exchange(met_unimplemented_, false)) trials_.reset();
    } else {
      NoteUnchecked(StrCat("the pass ", pass, " changes the parameters, the result or the ranks"));
      trials_.reset();
    }
    Remember(module, std::move(text));
    return absl::OkStatus();
  }

 private:
  static std::string TextOf(const Module& module) { return Print(module, {.metadata = false}); }

  void Remember(const Module& module, std::string text) {
    before_ = module.Clone();
    text_ = std::move(text);
  }

  void NoteUnchecked(const std::string& reason) {
    if (options_.on_unchecked && noted_.insert(reason).second) options_.on_unchecked(reason);
  }

  void NoteUnchecked(const Trial& trial, std::string_view reason) {
    NoteUnchecked(StrCat("on ", trial.name, ", ", reason));
  }

  bool TakesGivenArguments() const {
    const auto fits = [&](const std::vector<Literal>& own) {
      return std::ranges::equal(own, before_->entry()->parameters(), {}, &Literal::shape,
                                &Instruction::shape);
    };
    return std::ssize(*options_.arguments) == before_->mesh().size() &&
           std::ranges::all_of(*options_.arguments, fits);
  }

  absl::StatusOr<Trial> FirstTrial() {
    if (options_.arguments) {
      if (TakesGivenArguments())
        return Trial{*options_.arguments, "the given inputs", options_.bounds_all_runs};
      NoteUnchecked("the given inputs no longer fit the module, so seeded ones stand in");
    }
    int64_t bytes = 0;
    for (const Instruction* parameter : before_->entry()->parameters()) {
      bytes += std::min(parameter->shape().byte_size(), options_.most_operations);
    }
    if (bytes >= options_.most_operations / before_->mesh().size()) {
      return ResourceExhausted("the arguments alone take the work past the limit of ",
                               options_.most_operations);
    }
    HILO_ASSIGN_OR_RETURN(Arguments arguments, values::SeededArguments(*before_, options_.seed));
    return Trial{std::move(arguments), "the seeded inputs"};
  }

  // Runs the module as it is before the pass, and adds the trial to `trials` if that succeeds.
  values::RunCost Start(Trial trial, std::vector<Trial>& trials) {
    TrialOptions budget = {.seed = options_.seed, .custom_call = options_.custom_call};
    if (trial.is_bounded) {
      budget.trips = options_.most_trips;
      budget.operations = options_.most_operations;
    }
    values::RunCost cost;
    absl::StatusOr<Literal> result = values::RunTrial(*before_, trial.arguments, budget, &cost);
    if (!result.ok()) {
      NoteUnchecked(trial, ToStd(result.status().message()));
      met_unimplemented_ |= absl::IsUnimplemented(result.status());
      return cost;
    }
    trial.result = *std::move(result);
    trial.trips = cost.trips;
    trials.push_back(std::move(trial));
    return cost;
  }

  std::vector<Trial> StartTrials() {
    std::vector<Trial> trials;
    const absl::StatusOr<Trial> first = FirstTrial();
    if (!first.ok()) {
      NoteUnchecked(std::string(first.status().message()));
      return trials;
    }
    int64_t elements = Start(*first, trials).elements;
    if (!options_.edge_values || before_->entry()->parameters().empty()) return trials;
    const int64_t most_elements = std::min(kElementsOfEdgeTrials, options_.most_operations);
    for (int i = 0; i < values::kEdgeTrials && (i < kLeastEdgeTrials || elements < most_elements);
         ++i) {
      elements += Start({values::EdgeArguments(first->arguments, i, options_.seed), "edge values",
                         true, true},
                        trials)
                      .elements;
    }
    return trials;
  }

  TrialOptions BudgetAfterPass(const Trial& trial) const {
    const auto grown = [](int64_t bound) {
      return kGrowthOfBudget * std::min(bound, INT64_MAX / kGrowthOfBudget);
    };
    TrialOptions budget = {.trips = grown(std::max(trial.trips, options_.most_trips)),
                           .seed = options_.seed,
                           .custom_call = options_.custom_call};
    if (trial.is_bounded) budget.operations = grown(options_.most_operations);
    return budget;
  }

  // A trial that can no longer run is dropped.
  absl::Status RunTrials(std::string_view pass, const Module& after) {
    for (Trial& trial : std::exchange(*trials_, {})) {
      absl::StatusOr<Literal> result =
          values::RunTrial(after, trial.arguments, BudgetAfterPass(trial));
      if (!result.ok()) {
        NoteUnchecked(trial, StrCat("from the pass ", pass, " on, ", result.status().message()));
        continue;
      }
      if (FindMismatch(*result, trial.result, {.signed_zeros = true})) {
        HILO_RETURN_IF_ERROR(ExplainDifference(pass, after, trial, *result));
      }
      trial.result = *std::move(result);
      trials_->push_back(std::move(trial));
    }
    return absl::OkStatus();
  }

  // Fails unless numerics.md allows that `result` differs from the trial's.
  absl::Status ExplainDifference(std::string_view pass, const Module& after, const Trial& trial,
                                 const Literal& result) {
    const TrialOptions budget = BudgetAfterPass(trial);
    const values::Runner run = [&](const Module& module) {
      return values::RunTrial(module, trial.arguments, budget);
    };
    const values::Freedom freedom = FreedomOfPass(*before_, after);
    const InterpreterOptions interpreter = values::ToInterpreterOptions(budget);
    // Edge values often meet such a case, and it takes less to see that than to measure the noise.
    const bool is_unspecified =
        values::MeetsUnspecifiedCase(*before_, trial.arguments, freedom, interpreter);
    if (is_unspecified && trial.has_edge_values) return absl::OkStatus();
    values::ResultJudge judge(*before_, trial.result, run, freedom);
    const std::optional<std::string> change = judge.FindChangeOfValue(result);
    if (!change) return absl::OkStatus();
    if (is_unspecified) {
      NoteUnchecked(trial,
                    StrCat("the pass ", pass, " changes a result that is unspecified: ", *change));
      return absl::OkStatus();
    }
    HILO_ASSIGN_OR_RETURN(const values::FirstChange first,
                          values::FindFirstChange(*before_, after, trial.arguments,
                                                  {judge.allows_rounding(),
                                                   judge.compares_signed_zeros(), interpreter}));
    const std::string instruction = first.instruction->origins()[0]->instruction;
    if (options_.on_change)
      options_.on_change({std::string(pass), instruction, before_, trial.arguments});
    return FailedPrecondition("the pass ", pass, " changed the value of ", instruction, ", on ",
                              trial.name, "\n", values::DescribeFirstChange(first), "  ", *change);
  }

  const VerifyValuesOptions options_;
  std::shared_ptr<const Module> before_;
  std::string text_;                          // Of `before_`.
  std::optional<std::vector<Trial>> trials_;  // They start when a pass first changes the module.
  bool met_unimplemented_ = false;
  absl::flat_hash_set<std::string> noted_;
};

}  // namespace

PassHook VerifyValuesAfterEachPass(VerifyValuesOptions options) {
  const auto verifier = std::make_shared<ValueVerifier>(std::move(options));
  return {.before =
              [verifier](const PassRun&, const Module& module) {
                verifier->BeforePass(module);
                return absl::OkStatus();
              },
          .after = [verifier](const PassRun& pass, const Module& module,
                              bool /*changed*/) { return verifier->AfterPass(pass.name, module); }};
}

}  // namespace hilo
