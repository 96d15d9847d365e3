// Measures each math function against long double on each platform, holds it to its bound, and
// prints the table of docs/numerics.md.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <iostream>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "tests/codegen/math/harness.h"
#include "tests/support/parse.h"
#include "tests/support/status_macros.h"

namespace hilo {
namespace {

using Real = long double;

constexpr int64_t kSamples = 1 << 16;

struct Function {
  Opcode opcode;
  double bound;  // In ULPs, for both types on all platforms.
  Real (*exact)(Real x, Real y);
};

constexpr Function kFunctions[] = {
    {Opcode::kExp, 1.5, [](Real x, Real) { return std::exp(x); }},
    {Opcode::kExp2, 1.5, [](Real x, Real) { return std::exp2(x); }},
    {Opcode::kExpm1, 2, [](Real x, Real) { return std::expm1(x); }},
    {Opcode::kLog, 1.5, [](Real x, Real) { return std::log(x); }},
    {Opcode::kLog1p, 2, [](Real x, Real) { return std::log1p(x); }},
    {Opcode::kLog2, 2.5, [](Real x, Real) { return std::log2(x); }},
    {Opcode::kTanh, 3, [](Real x, Real) { return std::tanh(x); }},
    {Opcode::kLogistic, 3, [](Real x, Real) { return 1 / (1 + std::exp(-x)); }},
    {Opcode::kErf, 3, [](Real x, Real) { return std::erf(x); }},
    {Opcode::kSin, 2, [](Real x, Real) { return std::sin(x); }},
    {Opcode::kCos, 2, [](Real x, Real) { return std::cos(x); }},
    {Opcode::kTan, 4, [](Real x, Real) { return std::tan(x); }},
    {Opcode::kPower, 4, [](Real x, Real y) { return std::pow(x, y); }},
    {Opcode::kSqrt, 0.5, [](Real x, Real) { return std::sqrt(x); }},
    {Opcode::kRsqrt, 1.5, [](Real x, Real) { return 1 / std::sqrt(x); }},
    {Opcode::kCbrt, 4, [](Real x, Real) { return std::cbrt(x); }},
    {Opcode::kAtan2, 4, [](Real x, Real y) { return std::atan2(x, y); }},
    {Opcode::kAsin, 4, [](Real x, Real) { return std::asin(x); }},
    {Opcode::kAcos, 4, [](Real x, Real) { return std::acos(x); }},
    {Opcode::kSinh, 4, [](Real x, Real) { return std::sinh(x); }},
    {Opcode::kCosh, 4, [](Real x, Real) { return std::cosh(x); }},
    {Opcode::kAsinh, 4, [](Real x, Real) { return std::asinh(x); }},
    {Opcode::kAcosh, 4, [](Real x, Real) { return std::acosh(x); }},
    {Opcode::kAtanh, 4, [](Real x, Real) { return std::atanh(x); }},
};

// A quarter have random bits, and so cover the whole range. The rest are where functions bend.
Literal Samples(ElementType type, uint64_t seed) {
  Literal x = *Literal::Create(Shape(type, {kSamples}));
  std::mt19937_64 random(seed);
  for (int64_t i = 0; i < kSamples; ++i) {
    const uint64_t bits = random();
    const double unit = static_cast<double>(bits >> 11) * 0x1p-52 - 1;
    const int exponent = static_cast<int>(random() % 2 ? random() % 3 : random() % 24 - 5);
    random() % 4 == 0 ? x.SetBits(i, bits >> (64 - BitWidth(type)))
                      : x.SetDouble(i, std::ldexp(unit, exponent));
  }
  return x;
}

// In units of the last place of `exact`. Infinity counts as the number after the largest.
double UlpError(double got, Real exact, const FloatFormat& format) {
  if (std::isnan(got) || std::isnan(exact))
    return std::isnan(got) == std::isnan(exact) ? 0 : HUGE_VAL;
  const Real limit = std::ldexp(Real{1}, format.bias + 1);
  const Real want = std::clamp(exact, -limit, limit);
  const int exponent = std::clamp(std::ilogb(want), 1 - format.bias, format.bias);
  const Real error = std::abs(std::clamp<Real>(got, -limit, limit) - want);
  return static_cast<double>(std::ldexp(error, format.mantissa_bits - exponent));
}

// Appends a cell for each target to the row of each function.
void Measure(ElementType type, const std::vector<CompileOptions>& targets,
             std::vector<std::string>& rows) {
  const std::vector<Literal> arguments = {Samples(type, 1), Samples(type, 2)};
  std::vector<std::string> expressions;
  for (const Function& f : kFunctions) {
    expressions.push_back(
        StrCat(arguments[0].shape(), " ", f.opcode, Arity(f.opcode) == 1 ? "(x)" : "(x, y)"));
  }
  const std::unique_ptr<Module> module = ParseOrDie(ModuleText(arguments, expressions));
  std::vector<Literal> results;
  for (const CompileOptions& target : targets) {
    ASSERT_OK_AND_ASSIGN(results.emplace_back(), CompileAndRun(*module, target, arguments));
  }
  for (size_t f = 0; f < std::size(kFunctions); ++f) {
    std::vector<double> worst(targets.size());
    for (int64_t i = 0; i < kSamples; ++i) {
      const Real exact = kFunctions[f].exact(arguments[0].GetDouble(i), arguments[1].GetDouble(i));
      for (size_t t = 0; t < targets.size(); ++t) {
        worst[t] = std::max(worst[t],
                            UlpError(results[t].elements()[f].GetDouble(i), exact, FormatOf(type)));
      }
    }
    for (size_t t = 0; t < targets.size(); ++t) {
      EXPECT_LE(worst[t], kFunctions[f].bound) << expressions[f] << " on " << Describe(targets[t]);
      StrAppend(rows[f], absl::StrFormat(" %.2f |", worst[t]));
    }
  }
}

TEST(AccuracyTest, EachFunctionIsWithinItsBound) {
  const std::vector<CompileOptions> targets = PlatformTargets();
  std::string heading = "| Opcode | Bound |";
  std::string rule = "|---|--:|";
  std::vector<std::string> rows;
  for (const Function& f : kFunctions)
    rows.push_back(StrCat("| `", f.opcode, "` | ", f.bound, " |"));
  for (const ElementType type : {ElementType::kF32, ElementType::kF64}) {
    for (const CompileOptions& target : targets) {
      StrAppend(heading, " ", type, " ", Describe(target), " |");
      StrAppend(rule, "--:|");
    }
    Measure(type, targets, rows);
  }
  std::cout << heading << '\n' << rule << '\n' << StrJoin(rows, "\n") << '\n';
}

}  // namespace
}  // namespace hilo
