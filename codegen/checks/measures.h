// What the checker kernels compute of each element, for every target and any number of lanes.
#ifndef HILO_CODEGEN_CHECKS_MEASURES_H_
#define HILO_CODEGEN_CHECKS_MEASURES_H_

#include <functional>
#include <vector>

#include "codegen/kernel/kernel_builder.h"
#include "runtime/commands/command.h"

namespace hilo {

// A check is a few unsigned integers of each unit of a buffer, which are then combined. All the
// combinations are associative and commutative, and 0 is their identity. So any division of the
// work gives the same bits.
struct Measure {
  Type unit;  // As it lies in memory.
  // In the order of a log entry's values.
  std::vector<AtomicOperation> combinations;
  // `units` has been widened to at least 32 bits, and `position` is that of its first lane. The
  // lanes are a power of two, and `position` is a multiple of them.
  using Formula = std::function<Values(Value units, Value position)>;
  Formula of;
  // Optional. A cheaper formula that holds if every element is finite, and a test of that on its
  // totals.
  Formula assuming_finite;
  std::function<Value(ValueSpan totals)> were_all_finite;
};

// `type` is a real float type. A checksum ignores it.
Measure MeasureFor(CheckKind kind, ElementType type);

// The values of a float check of f32, and then those of a checksum, from one load of each word.
Measure FloatAndChecksumMeasure();

}  // namespace hilo

#endif  // HILO_CODEGEN_CHECKS_MEASURES_H_
