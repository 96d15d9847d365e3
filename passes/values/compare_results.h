// Tells whether two versions of a module give other values, or only round differently.
#ifndef HILO_PASSES_VALUES_COMPARE_RESULTS_H_
#define HILO_PASSES_VALUES_COMPARE_RESULTS_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/compare_literals.h"
#include "ir/module.h"

namespace hilo::values {

using Arguments = std::vector<std::vector<Literal>>;  // By rank, and then by parameter.

// Runs a module on arguments that are fixed, and gives the tuple of the results of its ranks.
using Runner = std::function<absl::StatusOr<Literal>(const Module&)>;

// What the second version may do differently.
struct Freedom {
  // Whether an instruction of the first version may round in another way.
  std::function<bool(const Instruction&)> is_free;
  double sum_epsilons = 0;  // See PerturbRounding.
  // Regrouping a sum can change the sign of a zero. So signs are compared only if no sum is free,
  // unless this is set.
  bool always_signed_zeros = false;
};

// Judges other results against those of one module. It runs perturbed copies of the module
// (perturb.h), but only once, and only if some result differs at all.
class ResultJudge {
 public:
  // `result` is what `run` gives for `module`, which outlives this.
  ResultJudge(const Module& module, Literal result, Runner run, Freedom freedom);

  const Literal& result() const { return result_; }
  bool compares_signed_zeros() const { return signed_zeros_; }
  bool allows_rounding() const { return allows_rounding_; }

  // Whether `other` is the same in every bit, but for the payloads of NaNs.
  bool IsIdentical(const Literal& other) const;

  // How `other` differs by more than rounding explains, or nothing:
  // "result 1 f32[4]: 2 of 4 elements differ, first at [2]: inf became 100"
  std::optional<std::string> FindChangeOfValue(const Literal& other);

  // Likewise, where some element has not one digit left, whatever the reason.
  std::optional<std::string> FindTotalLoss(const Literal& other, double absolute) const;

 private:
  // What the perturbed runs did to one leaf of the result.
  struct Noise {
    double largest_change = 0;
    int64_t jumps = 0;  // The most elements that changed their integer value, or their finiteness.
  };

  const std::vector<Noise>& MeasureNoise();
  std::string NameOfLeaf(size_t leaf) const;

  const Module& module_;
  const Literal result_;
  const Runner run_;
  const Freedom freedom_;
  bool allows_rounding_ = false;
  bool signed_zeros_ = true;
  std::optional<std::vector<Noise>> noise_;
};

// A rule of thumb for what rounding can do to `array`, which needs no further run. Values inside a
// module have any scale, so unlike `given`, these bounds follow the array's.
ErrorBounds RoundingBounds(const Literal& array, const ErrorBounds& given);

// "2 of 4 elements differ, first at [2]: inf became 100", or nothing if all are within `bounds`.
std::optional<std::string> DescribeChange(const Literal& before, const Literal& after,
                                          const ErrorBounds& bounds);

}  // namespace hilo::values

#endif  // HILO_PASSES_VALUES_COMPARE_RESULTS_H_
