// Arguments on which a wrong rewrite shows: zeros of both signs, denormals, extremes, infinities,
// NaN.
#ifndef HILO_PASSES_VALUES_EDGE_VALUES_H_
#define HILO_PASSES_VALUES_EDGE_VALUES_H_

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/literal.h"

namespace hilo::values {

// How many different kinds of trial there are, and so the most that are worth running.
inline constexpr int kEdgeTrials = 64;

// `arguments`, with edge values in some or all of their elements. `trial` counts from 0. The first
// three are the ones to run if there is time for no more:
//
//   0        a quarter of the elements are 0, -0, 1, -1 or a denormal, which overflow nowhere
//   1        every element is some edge value
//   2        about one element of each array is, so that most results stay finite
//   3 to 16  all elements are the same edge value, one trial for each
//   later    as 1, or with every other element left as it is
std::vector<Literal> WithEdgeValues(std::span<const Literal> arguments, int trial, uint64_t seed);

}  // namespace hilo::values

#endif  // HILO_PASSES_VALUES_EDGE_VALUES_H_
