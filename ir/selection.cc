#include "ir/selection.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "ir/status.h"

namespace hilo {
namespace {

using enum Opcode;
using Doubles = std::vector<double>;

// The number of samples is kPairs to the power of the number of arrays, so that is limited.
constexpr size_t kMostArrays = 3;
// Each value in the reducer is traced to the array that it is an element of. This marks a value
// that is the result of a comparison instead.
constexpr int64_t kTruthValue = -1;

// Every way in which two elements can be related. Only floats have those after the first four.
constexpr std::pair<double, double> kPairs[] = {{0, 0},   {0, 1},     {1, 0},    {1, 1},   {NAN, 0},
                                                {0, NAN}, {NAN, NAN}, {-0.0, 0}, {0, -0.0}};
constexpr size_t kPairsOfIntegers = 4;

Instructions ResultsOf(const Computation& reducer) {
  Instruction* root = reducer.root();
  if (!root->is(kTuple)) return {root};
  return {root->operands().begin(), root->operands().end()};
}

// Whether the reducer only compares and selects. That needs three things: each value is a truth
// value or an element of one array, no comparison mixes two arrays, and result i comes from array
// i.
bool OnlySelects(const Computation& reducer, const Instructions& order) {
  const Instructions results = ResultsOf(reducer);
  if (results.size() > kMostArrays || reducer.parameters().size() != 2 * results.size())
    return false;
  Int64s arrays(reducer.id_bound(), kTruthValue);
  for (const Instruction* step : order) {
    if (step->is(kTuple) && step->is_root()) continue;
    const ElementType type = step->shape().type();
    const bool is_pred = type == ElementType::kPred;
    if (!step->shape().is_scalar() || IsComplex(type)) return false;
    const auto array = [&](int64_t operand) { return arrays[step->operand(operand)->id()]; };
    int64_t& own = arrays[step->id()];
    switch (step->opcode()) {
      case kParameter:
        if (!is_pred) own = step->parameter_number() % std::ssize(results);
        break;
      case kCompare:
        if (step->Get(attr::kComparisonType) == "TOTALORDER" || array(0) != array(1)) return false;
        break;
      case kSelect:
      case kMaximum:
      case kMinimum:
        own = array(step->operand_count() - 1);
        if (own != array(step->operand_count() - 2)) return false;
        break;
      case kConstant:
        if (!is_pred || step->literal().is_elided()) return false;
        break;
      case kAnd:
      case kOr:
      case kXor:
      case kNot:
        if (!is_pred) return false;
        break;
      default: return false;
    }
  }
  for (int64_t i = 0; i < std::ssize(results); ++i) {
    if (arrays[results[i]->id()] != arrays[reducer.parameter(i)->id()]) return false;
  }
  return true;
}

bool Compare(Direction direction, double x, double y) {
  switch (direction) {
    case Direction::kEq: return x == y;
    case Direction::kNe: return x != y;
    case Direction::kLt: return x < y;
    case Direction::kLe: return x <= y;
    case Direction::kGt: return x > y;
    case Direction::kGe: return x >= y;
  }
  HILO_UNREACHABLE();
}

double Maximum(double x, double y) {
  return std::isnan(x) || x > y || (x == y && std::signbit(y)) ? x : y;
}

Doubles Apply(const Computation& reducer, const Instructions& order, const Doubles& left,
              const Doubles& right) {
  Doubles values(reducer.id_bound());
  for (const Instruction* step : order) {
    const auto x = [&](int64_t operand) { return values[step->operand(operand)->id()]; };
    double& value = values[step->id()];
    switch (step->opcode()) {
      case kParameter: {
        const size_t number = step->parameter_number();
        value = number < left.size() ? left[number] : right[number - left.size()];
        break;
      }
      case kConstant: value = step->literal().GetDouble(0); break;
      case kCompare: value = Compare(step->Get(attr::kDirection), x(0), x(1)); break;
      case kSelect: value = x(0) != 0 ? x(1) : x(2); break;
      case kOr:
      case kMaximum: value = Maximum(x(0), x(1)); break;
      case kAnd:
      case kMinimum: value = -Maximum(-x(0), -x(1)); break;
      case kXor: value = x(0) != x(1); break;
      case kNot: value = x(0) == 0; break;
      default: break;
    }
  }
  Doubles results;
  for (const Instruction* result : ResultsOf(reducer)) results.push_back(values[result->id()]);
  return results;
}

bool AreSame(const Doubles& a, const Doubles& b) {
  return std::ranges::equal(a, b, [](double x, double y) {
    return std::isnan(x) ? std::isnan(y) : x == y && std::signbit(x) == std::signbit(y);
  });
}

}  // namespace

bool IsSymmetricSelection(const Computation& reducer) {
  const Instructions order = reducer.PostOrder();
  if (!OnlySelects(reducer, order)) return false;
  const InstructionSpan parameters = reducer.parameters().first(reducer.parameters().size() / 2);
  const bool has_indices = std::ranges::any_of(parameters, [](const Instruction* parameter) {
    return IsInteger(parameter->shape().type());
  });
  Int64s choices;
  for (const Instruction* parameter : parameters)
    choices.push_back(IsFloat(parameter->shape().type()) ? std::size(kPairs) : kPairsOfIntegers);

  for (int64_t sample = 0; sample < Product(choices); ++sample) {
    Doubles left, right;
    for (int64_t rest = sample; const int64_t count : choices) {
      left.push_back(kPairs[rest % count].first);
      right.push_back(kPairs[rest % count].second);
      rest /= count;
    }
    if (!AreSame(Apply(reducer, order, left, left), left)) return false;
    // Equal values with equal indices are one element, not a -0 and a 0.
    if (has_indices && left == right) continue;
    if (!AreSame(Apply(reducer, order, left, right), Apply(reducer, order, right, left)))
      return false;
  }
  return true;
}

}  // namespace hilo
