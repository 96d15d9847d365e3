// Compares other versions of a module with a reference, on one set of arguments.
#ifndef HILO_TOOLS_DEBUGGER_MISCOMPILE_MODULE_COMPARER_H_
#define HILO_TOOLS_DEBUGGER_MISCOMPILE_MODULE_COMPARER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "passes/values/compare_results.h"
#include "passes/values/first_change.h"
#include "passes/values/trials.h"
#include "tools/debugger/finding.h"
#include "tools/run/options.h"

namespace hilo::debug {

// From the least to the worst.
enum class Change : uint8_t {
  kNone,
  kRounding,           // Rounding explains the difference.
  kMagnifiedRounding,  // It does, but the module magnifies it until some result has no digit left.
  kValue,              // It does not.
};

std::string_view Name(Change change);  // The `verdict` of a report.
inline bool IsFault(Change change) { return change >= Change::kMagnifiedRounding; }

struct ResultChange {
  Change change = Change::kNone;
  std::string description;  // Of a fault.
};

struct ComparerOptions {
  run::Options run;           // Its absolute error bound is a change that is never a total loss.
  bool signed_zeros = false;  // See values::Freedom::always_signed_zeros.
  // The arguments are edge values. Modules then run on the interpreter, within a budget.
  bool is_invented = false;
};

class ModuleComparer {
 public:
  // Runs the reference. It compiles each module for the platform, or else interprets it.
  static absl::StatusOr<std::unique_ptr<ModuleComparer>> Create(
      std::shared_ptr<const Module> reference, values::Arguments arguments,
      ComparerOptions options);

  const Module& reference() const { return *reference_; }
  const values::Arguments& arguments() const { return arguments_; }

  // `results` has one element for each rank.
  ResultChange Compare(const Literal& results);
  absl::StatusOr<ResultChange> Compare(const Module& other);

  absl::StatusOr<values::FirstChange> FindFirstChange(const Module& before,
                                                      const Module& after) const;

 private:
  ModuleComparer(std::shared_ptr<const Module> reference, values::Arguments arguments,
                 ComparerOptions options)
      : reference_(std::move(reference)),
        arguments_(std::move(arguments)),
        options_(std::move(options)) {}

  absl::StatusOr<Literal> Run(const Module& module) const;
  values::Freedom freedom() const;

  const std::shared_ptr<const Module> reference_;
  const values::Arguments arguments_;
  ComparerOptions options_;
  values::TrialOptions trial_;
  std::optional<values::ResultJudge> judge_;
};

// With the keys `verdict` and `mismatch`, and `rank` if there are several.
Finding FindingOf(std::string kind, const values::FirstChange& first, const ResultChange& result);

// Says what a fault means, in a sentence.
std::string Explain(Change change);

}  // namespace hilo::debug

#endif  // HILO_TOOLS_DEBUGGER_MISCOMPILE_MODULE_COMPARER_H_
