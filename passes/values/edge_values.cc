#include "passes/values/edge_values.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <random>

namespace hilo::values {
namespace {

constexpr int kEdges = 14;
constexpr int kMildEdges = 5;  // They come first.
constexpr int kFirstUniformTrial = 3;

// A type that lacks one of these rounds it to a value that it has.
std::array<double, kEdges> FloatEdges(ElementType type) {
  const double denormal = DecodeFloat(type, 1);
  const double normal = DecodeFloat(type, uint64_t{1} << FormatOf(type).mantissa_bits);
  const double largest = LargestFinite(type);
  return {0.0,     -0.0,     1,        -1,        denormal, -denormal, normal,
          largest, -largest, INFINITY, -INFINITY, NAN,      0.5,       2 * std::sqrt(largest)};
}

// These wrap to the type, so the top bit is the least value of a signed type. The width is an edge
// for shifts, and the square of 2^(width/2) - 1 overflows a signed type.
std::array<uint64_t, kEdges> IntegerEdges(ElementType type) {
  const uint64_t width = BitWidth(type);
  const uint64_t top = uint64_t{1} << (width - 1);
  const uint64_t half = uint64_t{1} << (width / 2);
  const uint64_t ones = ~uint64_t{0};
  return {0,       1,       2,       3,     ones,      ones - 1, top,
          top + 1, top - 1, top - 2, width, width - 1, half,     half - 1};
}

// Which elements a trial replaces, and by which edge values.
struct Recipe {
  uint64_t one_in = 1;
  int first_edge = 0;
  int edge_count = kEdges;
};

Recipe RecipeFor(int trial, int64_t elements) {
  if (trial == 0) return {.one_in = 4, .edge_count = kMildEdges};
  if (trial == 1) return {};
  if (trial == 2) return {.one_in = static_cast<uint64_t>(std::max<int64_t>(elements, 1))};
  if (trial < kFirstUniformTrial + kEdges) {
    return {.first_edge = trial - kFirstUniformTrial, .edge_count = 1};
  }
  return {.one_in = trial % 2 == 0 ? 1U : 2U};
}

void Plant(Literal& array, int trial, std::mt19937_64& random) {
  const ElementType type = ComponentType(array.shape().type());
  const Recipe recipe = RecipeFor(trial, array.shape().element_count());
  const auto choose = [&] { return recipe.first_edge + random() % recipe.edge_count; };
  const auto floats = IsFloat(type) ? FloatEdges(type) : std::array<double, kEdges>();
  const auto integers = IntegerEdges(type);
  for (int64_t i = 0; i < array.shape().element_count(); ++i) {
    if (random() % recipe.one_in != 0) continue;
    if (IsComplex(array.shape().type())) {
      array.SetComplex(i, {floats[choose()], floats[choose()]});
    } else if (IsFloat(type)) {
      array.SetDouble(i, floats[choose()]);
    } else if (type == ElementType::kPred) {
      array.SetBits(i, choose() % 2);
    } else {
      array.SetInteger(i, static_cast<int64_t>(integers[choose()]));
    }
  }
}

}  // namespace

std::vector<Literal> WithEdgeValues(std::span<const Literal> arguments, int trial, uint64_t seed) {
  std::mt19937_64 random(seed * kEdgeTrials + trial);
  std::vector<Literal> planted;
  for (const Literal& argument : arguments) {
    std::vector<Literal> leaves = argument.Leaves();
    for (Literal& leaf : leaves) {
      if (leaf.shape().is_array()) Plant(leaf, trial, random);
    }
    planted.push_back(Literal::FromLeaves(argument.shape(), leaves));
  }
  return planted;
}

}  // namespace hilo::values
