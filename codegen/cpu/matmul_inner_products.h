// A matmul with few rows, where the large operand lies along k: a few vectors times a matrix that
// is stored as [output][input], or a query times a cache of keys.
//
// The register tile of matmul_tile.h has its lanes along the result, so it would have to transpose
// the large operand or leave most lanes idle. Here the lanes run along k instead. Each result has a
// register of partial sums, whose lanes are added up at the end.
#ifndef HILO_CODEGEN_CPU_MATMUL_INNER_PRODUCTS_H_
#define HILO_CODEGEN_CPU_MATMUL_INNER_PRODUCTS_H_

#include "codegen/cpu/matmul_arrays.h"
#include "codegen/fusion_code.h"

namespace hilo {

// Either the rows or the columns may be the few.
bool SuitsInnerProducts(const MatmulProblem& problem, const Target& target);

FusionCode EmitInnerProducts(const MatmulArrays& arrays, const MatmulProblem& problem);

}  // namespace hilo

#endif  // HILO_CODEGEN_CPU_MATMUL_INNER_PRODUCTS_H_
