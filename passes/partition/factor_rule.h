// Each opcode described once, as in an einsum. Propagation, the choice of a split, the local
// instruction and its collectives all follow from this description.
//
// A *factor* is a loop of the instruction. Each dimension of each operand and result is a product
// of factors, the major one first:
//
//   dot       [i, k], [k, j] -> [i, j]     k is reduced
//   reshape   [i j, k]       -> [i, j k]
//   sort      [i, k]         -> [i, k]     k must stay whole
//
// To partition an instruction is to give each factor some axes.
#ifndef HILO_PASSES_PARTITION_FACTOR_RULE_H_
#define HILO_PASSES_PARTITION_FACTOR_RULE_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "ir/instruction.h"
#include "passes/partition/placement.h"

namespace hilo::partition {

struct Factor {
  enum class Kind : uint8_t {
    kParallel,  // Each partition computes its part of the results.
    kReduced,   // The results lack it, so the partitions' results have to be combined.
    kWhole,     // It cannot be split.
    kManual,    // At the edge of a shard_map: it is split by `manual_axes`, and by no others.
  };

  Kind kind = Kind::kParallel;
  // Along a window or a slice, where the arrays differ in size, this is the least size.
  int64_t size = 1;
  bool allows_padding = true;  // Whether it may be split into parts that do not divide it.
  Axes manual_axes;
};

// For each dimension of an array, the numbers of its factors. A dimension with none stays whole.
using ArrayFactors = std::vector<Int64s>;
// The axes of each factor.
using Split = std::vector<Axes>;

struct FactorRule {
  std::vector<Factor> factors;
  std::vector<ArrayFactors> arrays;  // The operands, and then the leaves of the result.
  int64_t operand_count = 0;
  // What combines the results along a reduced factor. Nothing means the instruction's own reducer.
  std::optional<Opcode> reduction;
};

// Nothing if the instruction can only be computed whole. Tuples, control flow and the edges of a
// shard_map are not described here, but in sharding_graph.h.
std::optional<FactorRule> RuleOf(const Instruction& instruction);

// For one operand and one result of the same shape.
FactorRule IdentityRule(const Shape& shape);

// For the edge of a shard_map, where `outer` has the placement `outside`. The array of the global
// shape is the operand if `enters`, and else the result. Nothing if the shapes do not fit.
std::optional<FactorRule> ManualEdgeRule(const AxisTable& axes, const Shape& outer,
                                         const Shape& inner, const Placement& outside, bool enters);

// The axes that the placement of array number `array` gives to its factors. Those that do not fit
// the factors' sizes are left out.
Split SplitOf(const AxisTable& axes, const FactorRule& rule, int64_t array,
              const Placement& placement);

// Takes the axes from each factor that follows, in any dimension, one that is not split completely.
void DropDiscontiguous(const AxisTable& axes, const FactorRule& rule, Split& split);

// The placement that a split gives to an array. A factor's axes count only if all the factors
// before it in the dimension are split completely, since a shard must be contiguous.
Placement PlacementOf(const AxisTable& axes, const FactorRule& rule, int64_t array,
                      const Split& split);

}  // namespace hilo::partition

#endif  // HILO_PASSES_PARTITION_FACTOR_RULE_H_
