// The fixed words of HLO text that opcodes.def and attributes.def do not list.
#ifndef HILO_IR_FORMATS_TEXT_VOCABULARY_H_
#define HILO_IR_FORMATS_TEXT_VOCABULARY_H_

#include <span>
#include <string_view>

#include "ir/attributes.h"
#include "ir/opcode.h"

namespace hilo {

using Words = std::span<const std::string_view>;

// The values that an attribute with the codec kKeyword or kEnum may take. Where protos hold
// an enum, a word's position is its number, and an empty word is a number that means "unset".
Words KeywordsOf(AttributeId id);

// The keys that name an instruction's computations.
struct CalleeKeys {
  Words single;           // One computation each, in the order of called_computations().
  std::string_view list;  // All of them at once, if the opcode has such a form.
  bool required = true;
};
CalleeKeys CalleeKeysOf(Opcode opcode);

}  // namespace hilo

#endif  // HILO_IR_FORMATS_TEXT_VOCABULARY_H_
