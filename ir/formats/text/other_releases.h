// Hilo's HLO is that of jaxlib 0.10.2, with the opcodes that JAX 0.12.1 adds. Earlier and later
// releases of XLA spell a few things in other ways, which are read here as what they mean.
#ifndef HILO_IR_FORMATS_TEXT_OTHER_RELEASES_H_
#define HILO_IR_FORMATS_TEXT_OTHER_RELEASES_H_

#include <string>
#include <string_view>

#include "ir/formats/text/scanner.h"
#include "ir/instruction.h"

namespace hilo {

// If some release gives `opcode` the attribute `key`, reads its value, puts what that says into
// `attributes` and returns true. A value that Hilo has no way to say fails the scanner.
bool ReadAttributeOfOtherRelease(Scanner& in, std::string_view key, Opcode opcode,
                                 InstructionSpan operands, Attributes& attributes);

// For a name that is none of our opcodes: that a later release has it, or what it may be a slip
// for.
std::string UnknownOpcodeMessage(std::string_view name);

}  // namespace hilo

#endif  // HILO_IR_FORMATS_TEXT_OTHER_RELEASES_H_
