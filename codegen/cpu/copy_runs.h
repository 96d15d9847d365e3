// A concatenate of arrays that lie in memory, as one loop that calls memcpy. Its code has the same
// size for any number of pieces, where a loop nest for each piece takes a millisecond to compile.
#ifndef HILO_CODEGEN_CPU_COPY_RUNS_H_
#define HILO_CODEGEN_CPU_COPY_RUNS_H_

#include "codegen/fusion_code.h"
#include "codegen/kernel/elemental.h"

namespace hilo {

// Whether all pieces are operands of the fusion, and their contiguous runs are worth a call each.
bool OnlyCopiesLongRuns(const Instruction& concatenate);
FusionCode EmitCopiesOfRuns(ElementalEmitter& emitter, const Instruction& concatenate);

}  // namespace hilo

#endif  // HILO_CODEGEN_CPU_COPY_RUNS_H_
