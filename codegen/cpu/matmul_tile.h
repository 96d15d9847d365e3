// The register tile of a matmul on a CPU: a small part of the result that stays in registers while
// the steps of the sum go by. Each step loads a few vectors of the column operand, broadcasts one
// element of each row, and adds their outer product.
//
//                  vector 0   vector 1
//                 [ b b b b ][ b b b b ]    step k of the column operand
//     row 0   a   [ sums[0] ][ sums[1] ]
//     row 1   a   [ sums[2] ][ sums[3] ]
//     row 2   a   [ sums[4] ][ sums[5] ]
//
// The caller says where the operands come from and what becomes of the sums.
#ifndef HILO_CODEGEN_CPU_MATMUL_TILE_H_
#define HILO_CODEGEN_CPU_MATMUL_TILE_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "codegen/kernel/kernel_builder.h"
#include "codegen/target.h"

namespace hilo {

// No float sum in a tile takes more steps than this before it is added to a sum in memory, which
// keeps the error bound of docs/numerics.md.
inline constexpr int64_t kLongestTileChain = 512;

struct TileShape {
  int rows = 1;
  int vectors = 1;  // In each row.
  int lanes = 1;

  int64_t columns() const { return int64_t{vectors} * lanes; }
  int sums() const { return rows * vectors; }
};

// The tile that covers an m by n result in the fewest cycles, and fits the target's registers.
TileShape ChooseTileShape(int64_t m, int64_t n, int element_bytes, const Target& target);

// sum + a * b, with an FMA for floats where the target has one.
Value AddProduct(Value a, Value b, Value sum);

// One step: gives `sums` with row(r) * column(v) added to sums[r * vectors + v]. A row is a scalar
// and a column a vector, both of the sums' type unless `add_product` takes another.
Values AddOuterProduct(
    const TileShape& tile, absl::FunctionRef<Value(int row)> row,
    absl::FunctionRef<Value(int vector)> column, ValueSpan sums,
    absl::FunctionRef<Value(Value row, Value column, Value sum)> add_product = AddProduct);

// A loop of such steps from `begin` to `end`, which starts from sums of zero. `type` is a scalar.
Values MultiplyTile(KernelBuilder& b, Type type, const TileShape& tile, Operand begin, Operand end,
                    absl::FunctionRef<Value(int row, Value step)> row,
                    absl::FunctionRef<Value(int vector, Value step)> column);

}  // namespace hilo

#endif  // HILO_CODEGEN_CPU_MATMUL_TILE_H_
