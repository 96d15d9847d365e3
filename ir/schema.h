// What opcodes.def and attributes.def say of the form of an instruction, for the code that reads,
// writes and verifies one.
#ifndef HILO_IR_SCHEMA_H_
#define HILO_IR_SCHEMA_H_

#include <cstdint>
#include <span>

#include "ir/attributes.h"
#include "ir/opcode.h"

namespace hilo {

// How a value is spelled. Four codecs hold a std::string: kKeyword is a bare word, kString is
// quoted in text and held unquoted, kOpaque is held as written (braces included), and
// kBackendConfig is held as its bytes, whether it was quoted or a bare dictionary. kEnum is
// a bare word too, held as the case of an enum.
enum class AttributeCodec : uint8_t {
  kBoolean,
  kInteger,
  kFloat,
  kIntegers,
  kIntegerLists,
  kKeyword,
  kString,
  kOpaque,
  kBackendConfig,
  kStringPairs,
  kEnum,
  kPrecisions,
  kResultAccuracy,
  kSharding,
  kSlice,
  kPadding,
  kWindow,
  kDimLabels,
  kReplicaGroups,
  kAliases,
  kLiteral,
  kShape,
  kShapes,
};

AttributeCodec CodecOf(AttributeId id);

// For the codec kEnum: between an attribute and the number of its case.
Attribute EnumAttribute(AttributeId id, size_t number);
size_t EnumNumber(const Attribute& attribute);

inline constexpr int kAttributeCount = static_cast<int>(AttributeId::kBackendConfig) + 1;

// Whether any instruction may have it.
constexpr bool IsCommonAttribute(AttributeId id) {
  return id >= AttributeId::kParameterReplication;
}

std::span<const AttributeId> RequiredAttributes(Opcode opcode);
std::span<const AttributeId> OptionalAttributes(Opcode opcode);  // Beside the common ones.

// Whether an elementwise opcode is defined for values of `type`.
bool TakesType(Opcode opcode, ElementType type);

}  // namespace hilo

#endif  // HILO_IR_SCHEMA_H_
