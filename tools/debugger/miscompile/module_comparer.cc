#include "tools/debugger/miscompile/module_comparer.h"

#include <utility>

#include "ir/status.h"
#include "tools/debugger/miscompile/library_calls.h"
#include "tools/run/compiler.h"
#include "tools/run/json.h"
#include "tools/run/session.h"

namespace hilo::debug {
namespace {

// Both versions run on Hilo, whose sums are taken by blocks, and so are rarely further off than
// this.
// None of the numbers here was tuned.
constexpr double kSumEpsilons = 2;
// A wrong pass, or a perturbation, can make a loop endless.
constexpr double kLeastTimeout = 10;  // In seconds.
constexpr double kTimeoutOverFirstRun = 50;
// The budget of a run on edge values.
constexpr int64_t kMostInventedTrips = 1 << 16;
constexpr int64_t kMostInventedOperations = 10'000'000'000;
// Beyond this the search for the first change leaves the interpreter for compiled code.
constexpr int64_t kMostInterpretedOperations = 2'000'000'000;

}  // namespace

std::string_view Name(Change change) {
  constexpr std::string_view kNames[] = {"identical", "rounding", "magnified_rounding",
                                         "changed_value"};
  return kNames[static_cast<int>(change)];
}

absl::StatusOr<std::unique_ptr<ModuleComparer>> ModuleComparer::Create(
    std::shared_ptr<const Module> reference, values::Arguments arguments, ComparerOptions options) {
  std::unique_ptr<ModuleComparer> comparer(
      new ModuleComparer(std::move(reference), std::move(arguments), std::move(options)));
  comparer->trial_ = {kMostInventedTrips, kMostInventedOperations,
                      comparer->options_.run.load.seed};
  HILO_ASSIGN_OR_RETURN(comparer->trial_.custom_call, HostLibraryCalls());
  const run::Stopwatch stopwatch;
  HILO_ASSIGN_OR_RETURN(Literal result, comparer->Run(*comparer->reference_));
  double& timeout = comparer->options_.run.timeout_seconds;
  if (timeout == 0) timeout = kLeastTimeout + kTimeoutOverFirstRun * stopwatch.Seconds();
  comparer->judge_.emplace(
      *comparer->reference_, std::move(result),
      [self = comparer.get()](const Module& module) { return self->Run(module); },
      comparer->freedom());
  return comparer;
}

// XLA promises no particular rounding of any instruction.
values::Freedom ModuleComparer::freedom() const {
  return {[](const Instruction&) { return true; }, kSumEpsilons, options_.signed_zeros};
}

absl::StatusOr<Literal> ModuleComparer::Run(const Module& module) const {
  if (options_.is_invented) {
    return values::RunTrial(module, arguments_, trial_);
  }
  run::Options options = options_.run;
  absl::StatusOr<Executable> executable = run::CompileFor(options, module);
  if (absl::IsUnimplemented(executable.status())) {
    options.compile.platform = Platform::kInterpreter;
    executable = run::CompileFor(options, module);
  }
  HILO_RETURN_IF_ERROR(executable.status());
  HILO_ASSIGN_OR_RETURN(std::vector<Literal> results,
                        run::RunOnce(*executable, arguments_, options));
  return Literal::Tuple(std::move(results));
}

ResultChange ModuleComparer::Compare(const Literal& results) {
  if (judge_->IsIdentical(results)) return {};
  if (options_.is_invented && values::MeetsUnspecifiedCase(*reference_, arguments_, freedom(),
                                                           values::ToInterpreterOptions(trial_))) {
    return {Change::kRounding};
  }
  if (std::optional<std::string> change = judge_->FindChangeOfValue(results)) {
    return {Change::kValue, *std::move(change)};
  }
  // Edge values are made to cancel and to overflow, so a loss there says nothing of the user's.
  if (options_.is_invented) return {Change::kRounding};
  std::optional<std::string> loss = judge_->FindTotalLoss(results, options_.run.bounds.absolute);
  return loss ? ResultChange{Change::kMagnifiedRounding, *std::move(loss)}
              : ResultChange{Change::kRounding};
}

absl::StatusOr<ResultChange> ModuleComparer::Compare(const Module& other) {
  if (!values::HaveSameSignature(*reference_, other)) {
    return InvalidArgument("its parameters, its result or its number of ranks are not those of ",
                           reference_->name());
  }
  HILO_ASSIGN_OR_RETURN(const Literal results, Run(other));
  return Compare(results);
}

absl::StatusOr<values::FirstChange> ModuleComparer::FindFirstChange(const Module& before,
                                                                    const Module& after) const {
  InterpreterOptions interpreter = values::ToInterpreterOptions(trial_);
  interpreter.work_limit = kMostInterpretedOperations;
  return values::FindFirstChange(before, after, arguments_,
                                 {.allows_rounding = judge_->allows_rounding(),
                                  .signed_zeros = judge_->compares_signed_zeros(),
                                  .interpreter = interpreter,
                                  .run = [this](const Module& module) { return Run(module); }});
}

Finding FindingOf(std::string kind, const values::FirstChange& first, const ResultChange& result) {
  Finding finding = {std::move(kind), SourcePlaceOf(*first.instruction), first.iterations};
  finding.AddDetails({{"verdict", Name(result.change)}, {"mismatch", result.description}});
  if (first.modules.before->mesh().size() > 1) finding.AddDetails({{"rank", first.rank}});
  return finding;
}

std::string Explain(Change change) {
  if (change == Change::kValue) return "Rounding does not explain this.";
  return "It is a change of rounding, which the module magnifies until no digit is left.";
}

}  // namespace hilo::debug
