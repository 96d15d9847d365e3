#include "ir/contraction.h"

#include <algorithm>
#include <array>

namespace hilo {

// Each dimension of the result gets a role. A dot of [8,5,3] and [8,3,7] with one batch dimension
// has the result [8,5,7], whose roles are batch, row and column. In a convolution the groups are
// the batch, the features of a group are the columns, and the images and pixels are the rows.
Contraction::Contraction(const Instruction& instruction) : instruction_(instruction) {
  const auto add = [&](int64_t size, Role role) {
    if (size == 1) return;
    sizes_.push_back(size);
    roles_.push_back(role);
  };
  const Int64s& sizes = instruction.shape().dimensions();
  if (instruction.is(Opcode::kDot)) {
    const int64_t batch_rank = static_cast<int64_t>(instruction.Get(attr::kLhsBatchDims).size());
    const int64_t lhs_end = instruction.operand(0)->shape().rank() -
                            static_cast<int64_t>(instruction.Get(attr::kLhsContractingDims).size());
    for (int64_t i = 0; i < sizes.size(); ++i) {
      add(sizes[i], i < batch_rank ? Role::kBatch : i < lhs_end ? Role::kRow : Role::kColumn);
    }
  } else {
    const int64_t groups = instruction.GetOr(attr::kFeatureGroupCount, 1) *
                           instruction.GetOr(attr::kBatchGroupCount, 1);
    for (int64_t i = 0; i < sizes.size(); ++i) {
      if (i == instruction.Get(attr::kDimLabels).output_feature) {
        add(groups, Role::kBatch);
        add(sizes[i] / groups, Role::kColumn);
      } else {
        add(sizes[i], Role::kRow);
      }
    }
  }
  if (!roles_.empty() && roles_.back() == Role::kRow) ExchangeRoles();
}

void Contraction::ExchangeRoles() {
  column_operand_ = 1 - column_operand_;
  for (Role& role : roles_) {
    if (role != Role::kBatch) role = role == Role::kRow ? Role::kColumn : Role::kRow;
  }
}

Contraction Contraction::Transposed() const {
  Contraction transposed = *this;
  transposed.ExchangeRoles();
  return transposed;
}

Contraction Contraction::WithOuterColumnsAsBatch() const {
  Contraction batched = *this;
  const auto last_row = std::find(batched.roles_.rbegin(), batched.roles_.rend(), Role::kRow);
  std::replace(last_row, batched.roles_.rend(), Role::kColumn, Role::kBatch);
  return batched;
}

Int64s Contraction::SizesOf(Role role) const {
  Int64s sizes;
  for (size_t i = 0; i < sizes_.size(); ++i) {
    if (roles_[i] == role) sizes.push_back(sizes_[i]);
  }
  return sizes;
}

Index Contraction::ResultIndex(IndexContext& context, Index b, Index m, Index n) const {
  const std::array<Indices, 3> by_role = {context.Delinearize(m, SizesOf(Role::kRow)),
                                          context.Delinearize(n, SizesOf(Role::kColumn)),
                                          context.Delinearize(b, SizesOf(Role::kBatch))};
  std::array<size_t, 3> taken = {};
  Indices coordinates;
  for (Role role : roles_) {
    const int r = static_cast<int>(role);
    coordinates.push_back(by_role[r][taken[r]++]);
  }
  return context.Linearize(coordinates, sizes_);
}

Position Contraction::RowPosition(IndexContext& context, Index b, Index m, Index k) const {
  const Index at = ResultIndex(context, b, m, context.Constant(0));
  return ReadsOf(context, instruction_, at, k)[row_operand()].position;
}

Position Contraction::ColumnPosition(IndexContext& context, Index b, Index k, Index n) const {
  const Index at = ResultIndex(context, b, context.Constant(0), n);
  return ReadsOf(context, instruction_, at, k)[column_operand()].position;
}

bool Contraction::IsWorthTiling() const {
  // These are estimates. The work is in multiply-adds, for one matmul of the batch.
  constexpr int64_t kLeastWork = 1024;
  constexpr int64_t kLeastColumns = 4;
  // Two or three columns, such as the colours of an image, pay with long sums over many rows.
  constexpr int64_t kLeastStepsOfNarrow = 32;
  constexpr int64_t kLeastRowsOfNarrow = 1024;
  const bool is_long = k() >= kLeastStepsOfNarrow && m() >= kLeastRowsOfNarrow;
  const ElementType type = AccumulatorType(instruction_);
  if (IsComplex(type) || BitWidth(type) < 32) return false;
  if (k() < 2 || n() < (is_long ? 2 : kLeastColumns) || Product({m(), n(), k()}) < kLeastWork)
    return false;
  if (m() > 1) return true;
  // With one row, nothing is reused. Tiles only help to stream a matrix whose rows lie along n.
  if (!instruction_.is(Opcode::kDot)) return false;
  const Int64s& contracting =
      instruction_.Get(column_operand_ ? attr::kRhsContractingDims : attr::kLhsContractingDims);
  return !Contains(contracting, instruction_.operand(column_operand_)->shape().rank() - 1);
}

ElementType AccumulatorType(const Instruction& contraction) {
  ElementType type = contraction.shape().type();
  if (!IsFloat(type)) return type;
  for (const Instruction* operand : contraction.operands()) {
    if (operand->shape().type() == ElementType::kF64) type = ElementType::kF64;
  }
  return type == ElementType::kF64 ? type : ElementType::kF32;
}

}  // namespace hilo
