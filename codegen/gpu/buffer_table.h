// A launch has 4 KiB of parameters, which is room for 512 addresses. The kernels of a fusion with
// more buffers find their addresses in a table at the start of the scratch buffer, which further
// launches fill first. Like any others, those can be recorded in a graph.
#ifndef HILO_CODEGEN_GPU_BUFFER_TABLE_H_
#define HILO_CODEGEN_GPU_BUFFER_TABLE_H_

#include "codegen/gpu/fusion_kernel.h"

namespace hilo {

// Before the fusion's first kernel, and after its last. They do nothing unless it needs a table.
void ReserveBufferTable(FusionJob& job);
void FillBufferTable(FusionJob& job);

}  // namespace hilo

#endif  // HILO_CODEGEN_GPU_BUFFER_TABLE_H_
