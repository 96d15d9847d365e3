// Every elementwise opcode on every type that it takes, against the interpreter.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <complex>
#include <numbers>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "ir/compare_literals.h"
#include "ir/formats/parser.h"
#include "ir/interpreter/interpreter.h"
#include "tests/codegen/math/harness.h"
#include "tests/support/parse.h"
#include "tests/support/status_macros.h"

namespace hilo {
namespace {

using enum ElementType;

// Compiling for a simulator is slow, and these cover each kind of code that differs by target.
constexpr ElementType kTypesForAllTargets[] = {kF32, kF64, kBF16, kF16, kF8E4M3FN, kS32, kC64};

struct Case {
  std::string expression;
  bool is_exact = true;
};

class Cases {
 public:
  explicit Cases(std::vector<Literal> arguments) : arguments_(std::move(arguments)) {}

  // Leaves out what the verifier refuses.
  void Add(ElementType result, const std::string& operation, bool is_exact = true) {
    cases_.push_back({StrCat(arguments_[0].shape().WithType(result), " ", operation), is_exact});
    if (!ParseModule(Text()).ok()) cases_.pop_back();
  }

  // Gives the name of an array like x that is `value` throughout.
  std::string AddConstant(double value) {
    const Literal scalar = Literal::Scalar(arguments_[0].shape().type(), value);
    cases_.push_back({StrCat(scalar.shape(), " constant(", FormatElement(scalar, 0), ")")});
    cases_.push_back(
        {StrCat(arguments_[0].shape(), " broadcast(r", cases_.size() - 1, "), dimensions={}")});
    return StrCat("r", cases_.size() - 1);
  }

  void Check(const std::vector<CompileOptions>& targets) const {
    ASSERT_FALSE(cases_.empty());
    const std::unique_ptr<Module> module = ParseOrDie(Text());
    ASSERT_OK_AND_ASSIGN(const Literal want, Interpret(*module, arguments_));
    for (const CompileOptions& target : targets) {
      SCOPED_TRACE(Describe(target));
      ASSERT_OK_AND_ASSIGN(const Literal got, CompileAndRun(*module, target, arguments_));
      for (size_t i = 0; i < cases_.size(); ++i)
        Compare(cases_[i], got.elements()[i], want.elements()[i]);
    }
  }

 private:
  std::string Text() const {
    std::vector<std::string> expressions;
    for (const Case& c : cases_) expressions.push_back(c.expression);
    return ModuleText(arguments_, expressions);
  }

  static bool IsSame(double x, double y) {
    return std::isnan(x) ? std::isnan(y) : x == y && std::signbit(x) == std::signbit(y);
  }

  // A function may miss by a few values of its type, which for a narrow type is one.
  static bool RealsAgree(const Literal& got, const Literal& want, int64_t i, bool is_exact) {
    if (IsSame(got.GetDouble(i), want.GetDouble(i))) return true;
    if (is_exact || std::isnan(got.GetDouble(i)) || std::isnan(want.GetDouble(i))) return false;
    const uint64_t steps =
        std::max(got.GetBits(i), want.GetBits(i)) - std::min(got.GetBits(i), want.GetBits(i));
    return steps <= (BitWidth(got.shape().type()) < 32 ? 1 : 4) &&
           got.GetDouble(i) + want.GetDouble(i) != 0;
  }

  // By the error beside the magnitude. Where the answer is not finite, ours must not be.
  bool ComplexesAgree(const Case& c, const Literal& got, const Literal& want, int64_t i) const {
    const std::complex<long double> g = got.GetComplex(i);
    const std::complex<long double> w = want.GetComplex(i);
    if (IsSame(g.real(), w.real()) && IsSame(g.imag(), w.imag())) return true;
    if (c.is_exact) return false;
    if (!std::isfinite(abs(w))) return !std::isfinite(abs(g));
    const ElementType real = ComponentType(got.shape().type());
    const double epsilon = std::ldexp(1.0, -FormatOf(real).mantissa_bits);
    // A power is exp(y log x), which magnifies the rounding of that exponent, an f64, by its size.
    long double magnified = 0;
    if (absl::StrContains(c.expression, "power(")) {
      const std::complex<long double> x = arguments_[0].GetComplex(i);
      const std::complex<long double> y = arguments_[1].GetComplex(i);
      if (std::isfinite(abs(y * log(x)))) magnified = 0x1p-51 * abs(y * log(x));
    }
    if (absl::StrContains(c.expression, "exp2(")) {
      const long double size = abs(std::complex<long double>(arguments_[0].GetComplex(i)));
      if (std::isfinite(size)) magnified = 0x1p-51 * size * std::numbers::ln2;
    }
    return abs(g - w) <= (16 * epsilon + magnified) * abs(w) + 16 * DecodeFloat(real, 1);
  }

  void Compare(const Case& c, const Literal& got, const Literal& want) const {
    const ElementType type = want.shape().type();
    int64_t wrong = 0;
    std::string examples;
    for (int64_t i = 0; got != want && i < want.shape().element_count(); ++i) {
      const bool agree = IsComplex(type) ? ComplexesAgree(c, got, want, i)
                         : IsFloat(type) ? RealsAgree(got, want, i, c.is_exact)
                                         : got.GetBits(i) == want.GetBits(i);
      if (agree || ++wrong > 3) continue;
      StrAppend(examples, "\n  x = ", FormatElement(arguments_[0], i),
                ", y = ", FormatElement(arguments_[1], i), ": ", FormatElement(got, i), " for ",
                FormatElement(want, i));
    }
    EXPECT_TRUE(wrong == 0) << c.expression << " is wrong " << wrong << " times" << examples;
  }

  std::vector<Literal> arguments_;
  std::vector<Case> cases_;
};

bool IsExact(Opcode opcode, ElementType type) {
  if (IsComplex(type))
    return !IsExpensive(opcode) && opcode != Opcode::kAbs && opcode != Opcode::kSign;
  return !IsExpensive(opcode) || opcode == Opcode::kDivide || opcode == Opcode::kSqrt ||
         opcode == Opcode::kRemainder;
}

class ElementwiseTest : public ::testing::TestWithParam<ElementType> {
 protected:
  static std::vector<CompileOptions> Targets() {
    if (std::ranges::count(kTypesForAllTargets, GetParam()) == 0) return {{}};
    std::vector<CompileOptions> targets = PlatformTargets();
    for (const CompileOptions& cpu : CpuTargets()) {
      if (!cpu.arch.empty()) targets.push_back(cpu);
    }
    return targets;
  }
};

TEST_P(ElementwiseTest, Arithmetic) {
  const ElementType type = GetParam();
  Cases cases(OperandPair(type));
  for (const Opcode opcode : AllOpcodes()) {
    if (!IsElementwise(opcode) || opcode == Opcode::kConvert ||
        opcode == Opcode::kStochasticConvert)
      continue;
    const std::string operation = StrCat(opcode, Arity(opcode) == 1   ? "(x)"
                                                 : Arity(opcode) == 2 ? "(x, y)"
                                                                      : "(y, x, y)");
    const ElementType result =
        opcode == Opcode::kIsFinite  ? kPred
        : opcode == Opcode::kComplex ? ComplexType(type)
        : opcode == Opcode::kAbs || opcode == Opcode::kReal || opcode == Opcode::kImag
            ? ComponentType(type)
            : type;
    cases.Add(result, operation, IsExact(opcode, type));
  }
  cases.Add(type, "fma(x, x, y)");
  for (const char* direction : {"EQ", "NE", "LT", "LE", "GT", "GE"}) {
    cases.Add(kPred, StrCat("compare(x, y), direction=", direction));
    cases.Add(kPred, StrCat("compare(x, y), type=TOTALORDER, direction=", direction));
  }
  for (const auto& [exponent, mantissa] :
       {std::pair{8, 7}, {5, 10}, {4, 3}, {2, 1}, {1, 0}, {11, 30}}) {
    cases.Add(type, StrCat("reduce-precision(x), exponent_bits=", exponent,
                           ", mantissa_bits=", mantissa));
  }
  cases.Check(Targets());
}

TEST_P(ElementwiseTest, Conversions) {
  const Literal x = OperandPair(GetParam())[0];
  const int width = std::clamp(BitWidth(GetParam()), 4, 64);
  Cases cases({x, AwkwardValues(x.shape().WithType(UnsignedType(width)), 3)});
  for (const ElementType type : AllArrayTypes()) {
    cases.Add(type, "convert(x)");
    if (ByteWidth(type) == ByteWidth(GetParam())) cases.Add(type, "bitcast-convert(x)");
    if (type == kS32 || type == kU8) cases.Add(type, "stochastic-convert(x, y)");
  }
  cases.Check(Targets());
}

// These have formulas of their own. The operand is a broadcast, and so is known in each lane.
TEST(ConstantOperandTest, AgreesWithTheGeneralFormula) {
  for (const ElementType type : {kF32, kBF16, kS32}) {
    Cases cases(OperandPair(type));
    for (const double constant : {0.0, -0.0, 0.5, -0.5, 1.0, -1.0, 2.0, 3.0, -8.0, 7.0}) {
      const std::string c = cases.AddConstant(constant);
      for (const Opcode opcode : {Opcode::kMaximum, Opcode::kMinimum, Opcode::kDivide,
                                  Opcode::kRemainder, Opcode::kPower}) {
        cases.Add(type, StrCat(opcode, "(x, ", c, ")"), IsExact(opcode, type));
      }
    }
    cases.Check({{}});
  }
}

INSTANTIATE_TEST_SUITE_P(Types, ElementwiseTest,
                         ::testing::ValuesIn(AllArrayTypes().begin(), AllArrayTypes().end()),
                         [](const auto& info) { return std::string(Name(info.param)); });

}  // namespace
}  // namespace hilo
