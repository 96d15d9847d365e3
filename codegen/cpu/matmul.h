// Dot and convolution on the CPU. A convolution is a matmul too, whose operands are read through
// index maps (ir/contraction.h). The rest of the fusion, its epilogue, runs on each block of the
// result while that is still in the cache.
//
//   matmul_arrays          reads the operands and stores the results, by (batch, m, n, k)
//   matmul_blocking        chooses the sizes of tiles, blocks and tasks
//   matmul_partition       finds where each of those lies
//   matmul_tile            multiplies in registers
//   matmul_dot_product     does so with instructions for bf16 and small integers
//   matmul_packing         copies operands into the order in which a tile reads them
//   matmul_prefetch        fetches the next operands while a tile multiplies
//   matmul_inner_products  is a kernel of its own, for few rows and columns that lie along k
#ifndef HILO_CODEGEN_CPU_MATMUL_H_
#define HILO_CODEGEN_CPU_MATMUL_H_

#include "codegen/fusion_code.h"
#include "codegen/kernel/elemental.h"

namespace hilo {

FusionCode EmitMatmul(ElementalEmitter& emitter, const KernelPlan& kernel_plan);

}  // namespace hilo

#endif  // HILO_CODEGEN_CPU_MATMUL_H_
