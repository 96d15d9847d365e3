// Finds the arrays that cannot hold a -0. Adding +0 to such an array changes nothing, whereas
// -0 + +0 is +0.
#ifndef HILO_PASSES_LOOPS_NEGATIVE_ZEROS_H_
#define HILO_PASSES_LOOPS_NEGATIVE_ZEROS_H_

#include <vector>

#include "absl/container/flat_hash_map.h"
#include "ir/builder.h"

namespace hilo {

// For each array of a value, whether it is known to be free of -0. Integers always are.
using ZeroFlags = std::vector<bool>;

// The flags of the instructions of one computation, which are added operands first.
class ZeroAnalysis {
 public:
  // `depth` counts the loops and branches around the computation. Deep ones are not looked into.
  ZeroAnalysis(const Computation& computation, ZeroFlags parameter, int depth);

  void Add(const Instruction& instruction);
  void Set(const Instruction& instruction, ZeroFlags flags) {
    flags_[&instruction] = std::move(flags);
  }
  ZeroFlags Of(const Instruction& instruction) const;
  bool IsFree(const Instruction& array) const { return Of(array)[0]; }

  // Of the carries in `assumed`, those that are free after every trip if they are before the first.
  ZeroFlags Preserved(const Instruction& loop, ZeroFlags assumed) const;

 private:
  ZeroFlags OfResult(const Computation& callee, ZeroFlags parameter) const;
  bool ComputesFreeArray(const Instruction& instruction) const;

  const int depth_;
  absl::flat_hash_map<const Instruction*, ZeroFlags> flags_;
};

// Whether the analysis and AnyNegativeZero know `type`: integers, and IEEE floats real or complex.
bool HasKnownZeros(ElementType type);

// A pred that says whether `array` holds a -0.
Instruction* AnyNegativeZero(Builder& b, Instruction* array);

// Whether the reducer of a scatter of one array adds, and whether it overwrites.
bool ScatterAdds(const Instruction& scatter);
bool ScatterAssigns(const Instruction& scatter);

}  // namespace hilo

#endif  // HILO_PASSES_LOOPS_NEGATIVE_ZEROS_H_
