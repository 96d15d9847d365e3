// Calls the CPU's built-in custom calls directly, on seeded arrays.
#ifndef HILO_TESTS_RUNTIME_LIBRARY_HOST_CALLS_H_
#define HILO_TESTS_RUNTIME_LIBRARY_HOST_CALLS_H_

#include <gtest/gtest.h>

#include <complex>
#include <random>
#include <string_view>
#include <vector>

#include "ir/literal.h"
#include "runtime/cpu/library/host_library.h"

namespace hilo {

using Complex = std::complex<double>;
using Literals = std::vector<Literal>;
using Shapes = std::vector<Shape>;

constexpr int64_t kBatch = 2;

inline absl::StatusOr<Literals> TryCall(std::string_view target, std::string_view config,
                                        Literals operands, const Shapes& shapes) {
  CustomCallRegistry registry;
  EXPECT_TRUE(RegisterHostLibrary(registry).ok());
  Literals results;
  for (const Shape& shape : shapes) results.push_back(*Literal::Create(shape));
  const auto views = [](Literals& literals) {
    std::vector<ArrayView> all;
    for (Literal& literal : literals)
      all.push_back({literal.mutable_bytes().data(), literal.shape()});
    return all;
  };
  const absl::Status status =
      registry.Find(target, Platform::kCpu)->host({views(operands), views(results), config});
  if (!status.ok()) return status;
  return results;
}

inline Literal Random(const Shape& shape, int seed = 1) {
  std::mt19937 random(seed);
  std::uniform_real_distribution<double> uniform(-1, 1);
  Literal literal = *Literal::Create(shape);
  for (int64_t i = 0; i < shape.element_count(); ++i) {
    literal.SetComplex(i, {uniform(random), uniform(random)});
  }
  return literal;
}

}  // namespace hilo

#endif  // HILO_TESTS_RUNTIME_LIBRARY_HOST_CALLS_H_
