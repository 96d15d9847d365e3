#include "passes/fusion/library_dots.h"

#include <algorithm>
#include <limits>

#include "ir/builder.h"
#include "ir/contraction.h"
#include "ir/fusion.h"
#include "ir/gemm_types.h"
#include "passes/fusion/groups.h"

namespace hilo {
namespace {

using enum Opcode;

// Estimates from an H100's data sheet, not measured.
// These multiply-adds keep its plain cores busy for about as long as one more launch takes.
constexpr int64_t kWorkThatPaysForCopy = int64_t{1} << 26;
// Such cores do about this many multiply-adds while memory copies one element.
constexpr int64_t kReuseThatPaysForCopy = 64;
constexpr int64_t kLargestExtent = std::numeric_limits<int32_t>::max();

bool OnlyReorders(const Instruction& array) { return array.is(kReshape) || array.is(kTranspose); }

// A product of two f16 or two bf16 is the same whether they are widened before or within the dot.
bool DropWideningConverts(Instruction& dot) {
  const auto narrow = [&](int64_t i) { return dot.operand(i)->operand(0); };
  if (!dot.operand(0)->is(kConvert) || !dot.operand(1)->is(kConvert) ||
      dot.operand(0)->shape().type() != ElementType::kF32) {
    return false;
  }
  const ElementType type = narrow(0)->shape().type();
  if (type != narrow(1)->shape().type() || !IsGemmType(type, ElementType::kF32)) return false;
  dot.SetOperands({narrow(0), narrow(1)});
  return true;
}

// A copy of the reshapes and transposes in front of `source`, which reads it through a barrier.
Instruction* BehindBarrier(Builder& b, Instruction* operand, const Instruction* source) {
  Instructions views;
  for (; operand != source; operand = operand->operand(0)) views.push_back(operand);
  Instruction* array = b.Unary(kOptimizationBarrier, operand);
  for (auto view = views.rbegin(); view != views.rend(); ++view) {
    array = (*view)->is(kReshape) ? b.Reshape(array, (*view)->shape().dimensions())
                                  : b.Transpose(array, (*view)->dimensions());
  }
  return array;
}

// Puts the batch dimensions first, and keeps innermost what is so already.
void WriteAsMatrices(Builder& b, Instruction& dot, int64_t operand) {
  const auto batch_key = operand == 0 ? attr::kLhsBatchDims : attr::kRhsBatchDims;
  const auto steps_key = operand == 0 ? attr::kLhsContractingDims : attr::kRhsContractingDims;
  const Int64s batch = dot.Get(batch_key);
  const Int64s steps = dot.Get(steps_key);
  const int64_t rank = dot.operand(operand)->shape().rank();
  const Int64s free = Complement(rank, Concatenated(batch, steps));
  const Int64s order = Concatenated(
      batch, Contains(steps, rank - 1) ? Concatenated(free, steps) : Concatenated(steps, free));
  const auto moved = [&](Int64s dimensions) {
    for (int64_t& each : dimensions) each = std::ranges::find(order, each) - order.begin();
    return dimensions;
  };
  dot.SetOperand(operand, b.Unary(kOptimizationBarrier, b.Transpose(dot.operand(operand), order)));
  if (!batch.empty()) dot.Set(batch_key, moved(batch));
  if (!steps.empty()) dot.Set(steps_key, moved(steps));
}

bool Isolate(Instruction& dot) {
  bool changed = DropWideningConverts(dot);
  Builder b(dot);
  const Contraction contraction(dot);
  for (const int64_t operand : {0, 1}) {
    const int64_t reuse = operand == contraction.row_operand() ? contraction.n() : contraction.m();
    if (reuse < kReuseThatPaysForCopy) continue;
    const std::optional<StridedOperand> strided = MatchStrides(dot, operand);
    if (!strided) {
      WriteAsMatrices(b, dot, operand);
      changed = true;
    } else if (IsFusible(*strided->source) && KindOf(*strided->source) == FusionKind::kLoop) {
      dot.SetOperand(operand, BehindBarrier(b, dot.operand(operand), strided->source));
      changed = true;
    }
  }
  // A complex dot has no tiled kernel, so it would join its users.
  if (!IsComplex(dot.shape().type()) || dot.is_root()) return changed;
  const Instructions users = dot.Users();
  Instruction* const barrier = b.Unary(kOptimizationBarrier, &dot);
  for (Instruction* user : users) {
    for (int64_t i = 0; i < user->operand_count(); ++i) {
      if (user->operand(i) == &dot) user->SetOperand(i, barrier);
    }
  }
  return true;
}

}  // namespace

bool SuitsLibrary(const Instruction& dot, int64_t least_work) {
  if (!dot.is(kDot)) return false;
  const ElementType type = dot.operand(0)->shape().type();
  if (type != dot.operand(1)->shape().type() || !IsGemmType(type, dot.shape().type())) {
    return false;
  }
  const Contraction contraction(dot);
  const Int64s sizes = {contraction.batch(), contraction.m(), contraction.n(), contraction.k()};
  // With one row, the generated kernel streams the matrix as well as any.
  return contraction.m() > 1 && Product(sizes) >= least_work &&
         std::ranges::max(sizes) <= kLargestExtent;
}

std::optional<StridedOperand> MatchStrides(const Instruction& dot, int64_t operand) {
  const Contraction contraction(dot);
  const bool is_rows = operand == contraction.row_operand();
  IndexContext context;
  const Index batch = context.Variable(contraction.batch());
  const Index row = context.Variable(is_rows ? contraction.m() : contraction.k());
  const Index column = context.Variable(is_rows ? contraction.k() : contraction.n());
  Index at = is_rows ? contraction.RowPosition(context, batch, row, column).index
                     : contraction.ColumnPosition(context, batch, row, column).index;
  const Instruction* source = dot.operand(operand);
  for (; OnlyReorders(*source); source = source->operand(0)) {
    at = ReadsOf(context, *source, at)[0].position.index;
  }
  if (at->depth > 0) return std::nullopt;
  StridedOperand matrix = {.source = source,
                           .batch_stride = *Stride(at, batch),
                           .row_stride = *Stride(at, row),
                           .column_stride = *Stride(at, column)};
  // A dimension of one element may have any stride that the libraries accept.
  if (column->is_constant()) matrix.column_stride = matrix.row_stride == 1 ? row->max + 1 : 1;
  if (row->is_constant()) matrix.row_stride = matrix.column_stride == 1 ? column->max + 1 : 1;
  const auto [least, most] = std::minmax(matrix.row_stride, matrix.column_stride);
  if (least != 1 || most > kLargestExtent) return std::nullopt;
  return matrix;
}

absl::StatusOr<bool> IsolateLibraryDots(Module& module) {
  bool changed = false;
  for (const Computation* computation : module.PostOrder()) {
    if (computation->kernel_plan()) continue;
    for (Instruction* dot : computation->PostOrder()) {
      if (SuitsLibrary(*dot, kWorkThatPaysForCopy)) changed |= Isolate(*dot);
    }
  }
  return changed;
}

}  // namespace hilo
