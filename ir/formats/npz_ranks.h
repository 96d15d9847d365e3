// What npz.h does, for a run on several devices: each array has a leading axis with an entry for
// each rank.
#ifndef HILO_IR_FORMATS_NPZ_RANKS_H_
#define HILO_IR_FORMATS_NPZ_RANKS_H_

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/formats/npy.h"
#include "ir/formats/npz.h"

namespace hilo {

// As ReadArrays, but each array is cut down to `slice`. The rest of an archive passes by, for its
// checksum, and is not kept in memory.
absl::StatusOr<std::vector<NamedArray>> ReadArraySlices(const std::string& path, RankSlice slice);

struct NamedShape {
  std::string name;
  Shape shape;
};

std::vector<NamedShape> NamedParameters(const Computation& computation);

// The arguments of each replica: result[replica][parameter]. With one there is no leading axis.
absl::StatusOr<std::vector<std::vector<Literal>>> MatchArguments(
    std::span<const NamedArray> arrays, std::span<const NamedShape> parameters,
    int64_t replicas = 1);

// `values` has one value for each replica, all of one shape.
absl::StatusOr<std::string> SerializeNpz(std::span<const Literal> values);
absl::Status WriteNpz(const std::string& path, std::span<const Literal> values);

}  // namespace hilo

#endif  // HILO_IR_FORMATS_NPZ_RANKS_H_
