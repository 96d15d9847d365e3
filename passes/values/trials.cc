#include "passes/values/trials.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "ir/random_literal.h"
#include "ir/status.h"
#include "passes/values/edge_values.h"
#include "passes/values/perturb.h"

namespace hilo::values {
namespace {

using enum Opcode;

// An estimate of what it costs the interpreter to start an instruction.
constexpr int64_t kElementsPerInstruction = 64;

struct Extremes {
  bool has_nan = false;
  bool has_infinity = false;
  // A finite value of which a product of two, or a long sum of those, may overflow or underflow.
  bool has_extreme = false;
};

Extremes FindExtremes(const Literal& value) {
  Extremes found;
  for (const Literal& leaf : value.Leaves()) {
    const ElementType type = ComponentType(leaf.shape().type());
    if (!IsFloat(type)) continue;
    const double limit = type == ElementType::kF64 ? 0x1p500 : 0x1p50;
    for (int64_t i = 0; i < leaf.shape().element_count(); ++i) {
      const std::complex<double> element = leaf.GetComplex(i);
      for (const double x : {std::abs(element.real()), std::abs(element.imag())}) {
        found.has_nan |= std::isnan(x);
        found.has_infinity |= std::isinf(x);
        found.has_extreme |= std::isfinite(x) && x != 0 && (x > limit || x < 1 / limit);
      }
    }
  }
  return found;
}

// Whether the result of `x` can show the sign or the payload of a NaN that it reads.
bool ReadsBitsOfNan(const Instruction& x) {
  return x.is(kBitcastConvert) || x.is(kSort) || x.is(kTopK) ||
         (x.is(kCompare) && x.Has(attr::kComparisonType));
}

// The extremes for which some instruction's result is unspecified, if one value has them.
class UnspecifiedCases {
 public:
  UnspecifiedCases(const Module& module, const Freedom& freedom) {
    for (const Instruction* x : ExecutedInstructions(module)) {
      const Rounding rounding = freedom.is_free(*x) ? RoundingOfInstruction(*x) : Rounding::kNone;
      const bool is_complex_function =
          rounding == Rounding::kFunction && IsComplex(x->operand(0)->shape().type());
      const bool needs_finite = rounding == Rounding::kAlgorithm || is_complex_function;
      if (needs_finite) must_lack_[x] = {true, true, true};
      for (const Instruction* operand : x->operands()) {
        if (needs_finite) must_lack_[operand] = {true, true, true};
        if (rounding == Rounding::kSum) must_lack_[operand].has_extreme = true;
        if (ReadsBitsOfNan(*x)) must_lack_[operand].has_nan = true;
      }
    }
  }

  bool Includes(const Instruction& instruction, const Literal& value) const {
    const auto entry = must_lack_.find(&instruction);
    if (entry == must_lack_.end()) return false;
    const Extremes& bad = entry->second;
    const Extremes found = FindExtremes(value);
    return (bad.has_nan && found.has_nan) || (bad.has_infinity && found.has_infinity) ||
           (bad.has_extreme && found.has_extreme);
  }

 private:
  absl::flat_hash_map<const Instruction*, Extremes> must_lack_;
};

}  // namespace

InterpreterOptions ToInterpreterOptions(const TrialOptions& trial) {
  return {.work_limit = trial.operations,
          .custom_call = trial.custom_call,
          .elided_constant =
              [seed = trial.seed](const Instruction& x) { return RandomLiteral(x.shape(), seed); },
          .seed = trial.seed};
}

absl::StatusOr<Literal> RunTrial(const Module& module, const Arguments& arguments,
                                 const TrialOptions& trial, RunCost* cost) {
  absl::flat_hash_map<const Instruction*, const Instruction*> loop_of_body_root;
  for (const Instruction* x : ExecutedInstructions(module)) {
    if (x->is(kWhile)) loop_of_body_root[x->while_body()->root()] = x;
  }
  RunCost spent;
  InterpreterOptions options = ToInterpreterOptions(trial);
  options.observer = [&](const Observation& seen) {
    spent.elements += seen.value.shape().element_count() + kElementsPerInstruction;
    if (seen.iterations.empty() || seen.rank > 0) return absl::OkStatus();
    const auto loop = loop_of_body_root.find(&seen.instruction);
    if (loop == loop_of_body_root.end() || ++spent.trips <= trial.trips.value_or(INT64_MAX)) {
      return absl::OkStatus();
    }
    return ResourceExhausted("the loop ", loop->second->origins()[0]->instruction,
                             " runs past the budget of ", *trial.trips, " trips");
  };
  absl::StatusOr<std::vector<Literal>> results =
      InterpretOnMesh(module, module.mesh(), arguments, options);
  if (cost != nullptr) *cost = spent;
  HILO_RETURN_IF_ERROR(results.status());
  return Literal::Tuple(*std::move(results));
}

absl::StatusOr<Arguments> SeededArguments(const Module& module, uint64_t seed) {
  const InstructionSpan parameters = module.entry()->parameters();
  Arguments arguments(module.mesh().size());
  std::vector<Shape> shapes;
  for (size_t rank = 0; rank < arguments.size(); ++rank) {
    for (const Instruction* parameter : parameters)
      shapes.push_back(parameter->shape().WithoutLayouts());
  }
  HILO_ASSIGN_OR_RETURN(const std::vector<Literal> all, RandomLiterals(shapes, seed));
  for (size_t i = 0; i < all.size(); ++i) arguments[i / parameters.size()].push_back(all[i]);
  return arguments;
}

Arguments EdgeArguments(const Arguments& arguments, int trial, uint64_t seed) {
  Arguments planted;
  for (const std::vector<Literal>& rank : arguments) {
    planted.push_back(WithEdgeValues(rank, trial, seed + planted.size()));
  }
  return planted;
}

bool HaveSameSignature(const Module& a, const Module& b) {
  return a.mesh().size() == b.mesh().size() &&
         a.entry()->root()->shape() == b.entry()->root()->shape() &&
         std::ranges::equal(a.entry()->parameters(), b.entry()->parameters(), {},
                            &Instruction::shape, &Instruction::shape);
}

bool MeetsUnspecifiedCase(const Module& module, const Arguments& arguments, const Freedom& freedom,
                          InterpreterOptions options) {
  const UnspecifiedCases cases(module, freedom);
  options.observer = [&](const Observation& seen) {
    return cases.Includes(seen.instruction, seen.value) ? absl::CancelledError("it has met one")
                                                        : absl::OkStatus();
  };
  return absl::IsCancelled(InterpretOnMesh(module, module.mesh(), arguments, options).status());
}

}  // namespace hilo::values
