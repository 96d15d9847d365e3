// The attributes that are one field of an instruction's proto each: numbers, lists of them,
// strings and keywords. A table gives the field, and protobuf's reflection does the rest.
#ifndef HILO_IR_FORMATS_PROTO_PLAIN_FIELDS_H_
#define HILO_IR_FORMATS_PROTO_PLAIN_FIELDS_H_

#include "absl/status/status.h"
#include "ir/attributes.h"
#include "ir/formats/hlo.pb.h"
#include "ir/opcode.h"

namespace hilo {

bool IsPlainField(AttributeId id);

// Sets the attribute, unless the field has the value that stands for its absence.
absl::Status ReadPlainField(AttributeId id, Opcode opcode, const hlo::Instruction& proto,
                            Attributes& attributes);
// Writes that value if `attributes` lacks it.
absl::Status WritePlainField(AttributeId id, Opcode opcode, const Attributes& attributes,
                             hlo::Instruction& proto);

}  // namespace hilo

#endif  // HILO_IR_FORMATS_PROTO_PLAIN_FIELDS_H_
