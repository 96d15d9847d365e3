// Where the arguments of a run come from.
#ifndef HILO_TOOLS_RUN_INPUTS_H_
#define HILO_TOOLS_RUN_INPUTS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/literal.h"
#include "ir/module.h"
#include "tools/run/options.h"

namespace hilo::run {

struct Request;

using Arguments = std::vector<std::vector<Literal>>;  // By rank, and then by parameter.

// Those of --inputs, or else the ones that a snapshot `recorded`, or else seeded random values,
// which differ from rank to rank. Under MPI those of the other ranks are left empty, unless
// request.share_results. For a module that Hilo has partitioned, those are arrays of the whole
// program, and each rank gets its shards of them.
absl::StatusOr<Arguments> LoadArguments(
    const Request& request, const Module& module, int64_t ranks,
    const std::optional<std::vector<Literal>>& recorded = std::nullopt);

}  // namespace hilo::run

#endif  // HILO_TOOLS_RUN_INPUTS_H_
