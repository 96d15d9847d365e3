// Brings the annotations of jaxlib's conversion to the forms that HLO has for them.
//
// jaxlib keeps Shardy's attributes as MLIR text in frontend attributes, and its operations as
// custom calls named `xla.sdy.*`. Afterwards:
//
//   - every sharding is in the attribute `sharding`, and a constraint is the custom call Sharding;
//   - a shard_map is a call whose sharding names its manual axes. Each operand goes through
//     Sharding and SPMDFullToShardShape, and each result through Sharding and SPMDShardToFullShape.
#ifndef HILO_PASSES_PARTITION_SHARDY_IMPORT_H_
#define HILO_PASSES_PARTITION_SHARDY_IMPORT_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "ir/builder.h"
#include "ir/sharding.h"

namespace hilo::partition {

absl::StatusOr<bool> ImportShardy(Module& module);

inline constexpr std::string_view kConstraintTarget = "Sharding";
inline constexpr std::string_view kEnterManualTarget = "SPMDFullToShardShape";
inline constexpr std::string_view kLeaveManualTarget = "SPMDShardToFullShape";

inline bool Calls(const Instruction& instruction, std::string_view target) {
  return instruction.Get(attr::kCustomCallTarget) == target;
}

// The custom call Sharding.
Instruction* Constrained(Builder& b, Instruction* x, Sharding sharding);

}  // namespace hilo::partition

#endif  // HILO_PASSES_PARTITION_SHARDY_IMPORT_H_
