// The sums of a scatter or select-and-scatter, which do not drift however many updates meet.
#ifndef HILO_IR_INTERPRETER_LONG_SUMS_H_
#define HILO_IR_INTERPRETER_LONG_SUMS_H_

#include <bit>
#include <cstdint>

#include "absl/container/flat_hash_map.h"
#include "ir/interpreter/compensated_sum.h"
#include "ir/interpreter/formulas.h"
#include "ir/interpreter/scalar_function.h"
#include "ir/reducer.h"

namespace hilo::interpreter {

// The places of one array of a scatter that may add or subtract more floats than one chain should.
class LongSums {
 public:
  // Whether a scatter of that many windows with `combine` needs them.
  static bool AreNeeded(const ScalarFunction& combine, int64_t windows) {
    return windows > kLongestChain &&
           (combine.AddsFloats() || combine.IsFloatOperation(Opcode::kSubtract));
  }

  // For array `i` of the `count` that `combine` updates.
  explicit LongSums(const ScalarFunction& combine, size_t i = 0, size_t count = 1)
      : type_(combine.parameter_type(i)),
        update_type_(combine.parameter_type(count + i)),
        subtracts_(combine.IsFloatOperation(Opcode::kSubtract)) {}

  // `start` is what the place holds before any update.
  void Add(int64_t place, Element start, Element update) {
    const Complex term = Widened(update, update_type_);
    sums_.try_emplace(place, Widened(start, type_)).first->second.Add(subtracts_ ? -term : term);
  }

  void Store(const Writer& result) const {
    for (const auto& [place, sum] : sums_)
      result.Set(place, ConvertElement(std::bit_cast<Element>(sum.value()), wide_, type_));
  }

 private:
  Complex Widened(Element x, const TypeFacts& type) const {
    return std::bit_cast<Complex>(ConvertElement(x, type, wide_));
  }

  TypeFacts wide_{ElementType::kC128};
  TypeFacts type_;
  TypeFacts update_type_;
  bool subtracts_;
  absl::flat_hash_map<int64_t, CompensatedSum> sums_;
};

}  // namespace hilo::interpreter

#endif  // HILO_IR_INTERPRETER_LONG_SUMS_H_
