// Finds the arrays that have an element for each pair of two things, such as a query and a key or
// two bodies. They are large, but follow from small ones, so they need never be stored.
#ifndef HILO_PASSES_FUSION_PAIR_REGIONS_H_
#define HILO_PASSES_FUSION_PAIR_REGIONS_H_

#include <cstdint>
#include <vector>

#include "ir/computation.h"
#include "passes/fusion/fuse_stages.h"

namespace hilo {

// How such an array comes about. An array that has operands of both kinds is a product.
enum class PairKind : uint8_t {
  kNone,
  kFormula,  // Of broadcasts and iotas, as x[:, None] - x or a causal mask is.
  kProduct,  // From a dot that has few steps and a large result.
};

// Arrays of one kind that are computed from each other, and whose only other users are sinks. A
// sink is a reduce or dot that sums such an array to a small one. Both lists are in post order.
struct PairRegion {
  PairKind kind = PairKind::kNone;
  Instructions members;
  Instructions sinks;
};

// What is known of a computation's instructions. Those that are made later are of no kind.
class PairArrays {
 public:
  PairArrays(const Computation& computation, const FuseStagesOptions& options);

  PairKind KindOf(const Instruction& instruction) const { return FactsOf(instruction).kind; }
  // Of a formula, the operations for one element. Shared ones count at each use.
  int64_t OperationsOf(const Instruction& formula) const { return FactsOf(formula).operations; }

  // Which operand of a sink holds the pairs.
  int64_t SummedOperand(const Instruction& sink) const;

  std::vector<PairRegion> Regions(PairKind kind) const;

 private:
  struct Facts {
    PairKind kind = PairKind::kNone;
    int64_t source_size = 0;  // The largest array from which moves and formulas make it.
    int64_t operations = 0;
  };

  Facts FactsOf(const Instruction& instruction) const;
  Facts Classify(const Instruction& instruction) const;
  bool IsOuterMatmul(const Instruction& dot) const;
  bool IsSink(const Instruction& user, int64_t operand) const;

  const FuseStagesOptions& options_;
  const Instructions order_;
  std::vector<Facts> facts_;  // By id.
};

}  // namespace hilo

#endif  // HILO_PASSES_FUSION_PAIR_REGIONS_H_
