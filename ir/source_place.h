// An instruction of the input module and its source line, as checks, profiles and findings name it.
#ifndef HILO_IR_SOURCE_PLACE_H_
#define HILO_IR_SOURCE_PLACE_H_

#include <string>
#include <vector>

#include "ir/metadata.h"

namespace hilo {

class Instruction;

struct SourcePlace {
  std::string instruction;
  std::string computation;
  std::string op_name;
  std::vector<SourceLocation> call_stack;  // Innermost first. Empty if there is no source line.
  std::string opcode;                      // Empty where only the instruction's name is known.

  // The innermost frame. Its file is empty if there is none.
  SourceLocation source() const { return call_stack.empty() ? SourceLocation() : call_stack[0]; }
  // "train.py:41", or empty.
  std::string SourceLine() const { return call_stack.empty() ? "" : call_stack[0].ToString(); }
};

// `frames` are those of the module that the origin is in.
SourcePlace SourcePlaceOf(const Origin& origin, const StackFrameIndex& frames);

// The place of the first origin of `instruction`.
SourcePlace SourcePlaceOf(const Instruction& instruction);

}  // namespace hilo

#endif  // HILO_IR_SOURCE_PLACE_H_
