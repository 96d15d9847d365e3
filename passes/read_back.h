// Lets the checks of a loop that fills an array slice by slice take linear time.
#ifndef HILO_PASSES_READ_BACK_H_
#define HILO_PASSES_READ_BACK_H_

#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "ir/module.h"

namespace hilo {

// After each fusion in a loop that updates a small slice of a large array, adds one that copies
// that slice out again, to be checked in the array's stead. Nothing uses the copy, so the kernels
// that compute the results stay as they are. Runs after fusion.
absl::StatusOr<bool> ReadBackUpdates(Module& module);

// For CheckOptions::read_backs.
absl::flat_hash_map<std::string, std::string> FindReadBacks(const Module& module);

}  // namespace hilo

#endif  // HILO_PASSES_READ_BACK_H_
