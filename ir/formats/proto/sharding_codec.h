// What says which device has what, to and from its protos: shardings and replica groups.
#ifndef HILO_IR_FORMATS_PROTO_SHARDING_CODEC_H_
#define HILO_IR_FORMATS_PROTO_SHARDING_CODEC_H_

#include "absl/status/statusor.h"
#include "ir/formats/proto/metadata_codec.h"
#include "ir/formats/text/device_list.h"
#include "ir/sharding.h"

namespace hilo {

absl::StatusOr<Sharding> FromProto(const hlo::Sharding& proto, const Payloads& payloads);
absl::Status ToProto(const Sharding& sharding, hlo::Sharding& proto);

// Protos have four encodings of replica groups. The one written follows the spelling.
absl::StatusOr<Attribute> ReplicaGroupsFromProto(const hlo::Instruction& proto,
                                                 ReplicaGroupExpander& expander);
void ToProto(const ReplicaGroups& groups, hlo::Instruction& proto);

}  // namespace hilo

#endif  // HILO_IR_FORMATS_PROTO_SHARDING_CODEC_H_
