#include "codegen/gpu/library_matmul.h"

#include <optional>

#include "ir/contraction.h"
#include "passes/fusion/fuse.h"
#include "passes/fusion/groups.h"
#include "passes/fusion/library_dots.h"

namespace hilo {
namespace {

using enum Opcode;

MatmulCommand::Matrix MatrixOf(const StridedOperand& operand) {
  return {.batch_stride = operand.batch_stride,
          .row_stride = operand.row_stride,
          .column_stride = operand.column_stride};
}

bool AllowsTf32(const Instruction& dot, const Target& target) {
  if (dot.Has(attr::kAlgorithm)) return RoundingOf(dot.Get(attr::kAlgorithm)).is_tf32;
  return target.fast_math &&
         std::ranges::count(dot.Get(attr::kOperandPrecision), Precision::kHighest) == 0;
}

}  // namespace

std::optional<FusionCode::LibraryMatmul> MatchLibraryMatmul(const Instruction& result,
                                                            const Target& target) {
  const Instruction& dot = *BufferOf(&result);
  if (!SuitsLibrary(dot, kLeastLibraryWork)) return std::nullopt;
  const Contraction contraction(dot);
  const std::optional<StridedOperand> lhs = MatchStrides(dot, contraction.row_operand());
  const std::optional<StridedOperand> rhs = MatchStrides(dot, contraction.column_operand());
  if (!lhs || !rhs || !lhs->source->is(kParameter) || !rhs->source->is(kParameter)) {
    return std::nullopt;
  }
  return FusionCode::LibraryMatmul{.command = {.batch = contraction.batch(),
                                               .m = contraction.m(),
                                               .n = contraction.n(),
                                               .k = contraction.k(),
                                               .lhs = MatrixOf(*lhs),
                                               .rhs = MatrixOf(*rhs),
                                               .allow_tf32 = AllowsTf32(dot, target)},
                                   .lhs_operand = lhs->source->parameter_number(),
                                   .rhs_operand = rhs->source->parameter_number()};
}

}  // namespace hilo
