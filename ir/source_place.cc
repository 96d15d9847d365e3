#include "ir/source_place.h"

#include "ir/module.h"

namespace hilo {

SourcePlace SourcePlaceOf(const Origin& origin, const StackFrameIndex& frames) {
  return {.instruction = origin.instruction,
          .computation = origin.computation,
          .op_name = origin.metadata ? origin.metadata->op_name : "",
          .call_stack = CallStack(origin, frames)};
}

SourcePlace SourcePlaceOf(const Instruction& instruction) {
  return SourcePlaceOf(*instruction.origins()[0], instruction.module().header().stack_frames);
}

}  // namespace hilo
