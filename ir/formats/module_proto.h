// Writes XLA's HloModuleProto. To read one, see module_file.h.
#ifndef HILO_IR_FORMATS_MODULE_PROTO_H_
#define HILO_IR_FORMATS_MODULE_PROTO_H_

#include <string>

#include "absl/status/statusor.h"
#include "ir/module.h"

namespace hilo {

// The binary form of a verified module. `replica_count` and `num_partitions` become a device
// assignment. The message has no place for the header's flags for sharding propagation. XLA wants
// names to be unique in the whole module, so one that two computations use gets a suffix.
absl::StatusOr<std::string> SerializeModuleProto(const Module& module);

}  // namespace hilo

#endif  // HILO_IR_FORMATS_MODULE_PROTO_H_
