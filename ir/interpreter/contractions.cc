// Dots and convolutions. Products are summed in a wide type, and the sum is converted once.
#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <string>
#include <utility>

#include "ir/interpreter/compensated_sum.h"
#include "ir/interpreter/formulas.h"
#include "ir/interpreter/operations.h"
#include "ir/interpreter/window.h"
#include "ir/status.h"

namespace hilo::interpreter {
namespace {

// A matrix inside a wide array, whose rows are `stride` elements apart.
struct Block {
  int64_t offset;
  int64_t stride;
};

struct BlockProduct {
  int64_t rows, depth, columns;
  Block lhs, rhs, result;
};

// An array of sums in a wide type. For an f64 result there is no wider type, so those sums are
// compensated instead.
class Sums {
 public:
  static absl::StatusOr<Sums> Create(const Shape& wide, ElementType result) {
    Sums sums;
    HILO_ASSIGN_OR_RETURN(sums.values_, Literal::Create(wide));
    if (ComponentType(result) == ElementType::kF64) {
      HILO_ASSIGN_OR_RETURN(sums.lost_, Literal::Create(wide));
    }
    return sums;
  }

  // Adds lhs * rhs.
  void MultiplyAdd(const BlockProduct& p, const Literal& lhs, const Literal& rhs) {
    switch (values_.shape().type()) {
      case ElementType::kF64: return MultiplyAddAs<double>(p, lhs, rhs);
      case ElementType::kC128: return MultiplyAddAs<Complex>(p, lhs, rhs);
      default: return MultiplyAddAs<uint64_t>(p, lhs, rhs);
    }
  }

  absl::StatusOr<Literal> Finish(ElementType result) {
    if (lost_) {
      const std::span<double> values = values_.mutable_data<double>();
      std::ranges::transform(values, lost_->data<double>(), values.begin(), Compensated);
    }
    return Converted(values_, result);
  }

 private:
  template <typename T>
  void MultiplyAddAs(const BlockProduct& p, const Literal& lhs, const Literal& rhs) {
    for (int64_t i = 0; i < p.rows; ++i) {
      const T* left = lhs.data<T>().data() + p.lhs.offset + i * p.lhs.stride;
      const T* right = rhs.data<T>().data() + p.rhs.offset;
      const int64_t first = p.result.offset + i * p.result.stride;
      T* out = values_.mutable_data<T>().data() + first;
      T* lost = lost_ ? lost_->mutable_data<T>().data() + first : nullptr;
      for (int64_t k = 0; k < p.depth; ++k) {
        const T factor = left[k];
        const T* row = right + k * p.rhs.stride;
        if (lost) {
          for (int64_t j = 0; j < p.columns; ++j)
            AddCompensated(Times(factor, row[j]), out[j], lost[j]);
        } else {
          for (int64_t j = 0; j < p.columns; ++j) out[j] += Times(factor, row[j]);
        }
      }
    }
  }

  Literal values_;
  std::optional<Literal> lost_;
};

// The wide type of the richest kind among the operands and the result.
ElementType SumType(const Instruction& instruction, const Literal& lhs, const Literal& rhs) {
  const std::array types = {lhs.shape().type(), rhs.shape().type(), instruction.shape().type()};
  if (std::ranges::any_of(types, IsComplex)) return ElementType::kC128;
  return std::ranges::any_of(types, IsFloat) ? ElementType::kF64 : ElementType::kU64;
}

// The operand as the instruction's algorithm sees it, in `type` and with its dimensions in `order`.
absl::StatusOr<Literal> Prepared(const Instruction& instruction, Literal x, ElementType type,
                                 Int64Span order) {
  const OperandRounding rounding =
      IsFloat(x.shape().type()) ? RoundingOf(instruction.Get(attr::kAlgorithm)) : OperandRounding();
  if (rounding.type) {
    HILO_ASSIGN_OR_RETURN(x, Converted(x, *rounding.type));
  }
  if (rounding.is_tf32) {
    for (float& value : x.mutable_data<float>()) {
      if (!std::isfinite(value) || value == 0) continue;
      const int unit = std::max(std::ilogb(value), -126) - 10;
      value = std::ldexp(std::nearbyint(std::ldexp(value, -unit)), unit);
    }
  }
  HILO_ASSIGN_OR_RETURN(x, Transposed(x, order));
  return Converted(x, type);
}

// The operands of a dot as lhs[batch, rows, depth] and rhs[groups, batch, depth, columns].
struct Matrices {
  ElementType type;
  Literal lhs, rhs;
  int64_t batch, rows, depth, columns;
  Int64s lhs_free;
};

absl::StatusOr<Matrices> AsMatrices(const Instruction& dot, const Literal& lhs,
                                    const Literal& rhs) {
  const Int64s& lhs_batch = dot.Get(attr::kLhsBatchDims);
  const Int64s& lhs_contracting = dot.Get(attr::kLhsContractingDims);
  const Int64s rhs_leading =
      Concatenated(dot.Get(attr::kRhsGroupDims), dot.Get(attr::kRhsBatchDims),
                   dot.Get(attr::kRhsContractingDims));
  const Int64s rhs_free = Complement(rhs.shape().rank(), rhs_leading);
  Matrices m;
  m.type = SumType(dot, lhs, rhs);
  m.lhs_free = Complement(lhs.shape().rank(), Concatenated(lhs_batch, lhs_contracting));
  HILO_ASSIGN_OR_RETURN(
      m.lhs, Prepared(dot, lhs, m.type, Concatenated(lhs_batch, m.lhs_free, lhs_contracting)));
  HILO_ASSIGN_OR_RETURN(m.rhs, Prepared(dot, rhs, m.type, Concatenated(rhs_leading, rhs_free)));
  m.batch = Product(Select(lhs.shape().dimensions(), lhs_batch));
  m.rows = Product(Select(lhs.shape().dimensions(), m.lhs_free));
  m.depth = Product(Select(lhs.shape().dimensions(), lhs_contracting));
  m.columns = Product(Select(rhs.shape().dimensions(), rhs_free));
  return m;
}

BlockProduct WholeProduct(const Matrices& m, int64_t b) {
  return {m.rows,
          m.depth,
          m.columns,
          {b * m.rows * m.depth, m.depth},
          {b * m.depth * m.columns, m.columns},
          {b * m.rows * m.columns, m.columns}};
}

bool IsFinite(const Literal& wide) {
  const ElementType type = wide.shape().type();
  return ComponentType(type) != ElementType::kF64 ||
         std::ranges::all_of(wide.data<double>(), [](double x) { return std::isfinite(x); });
}

// Multiplies each block of `x` by its entry of `scale`.
absl::StatusOr<Literal> Scaled(const Literal& x, const Literal& scale) {
  HILO_ASSIGN_OR_RETURN(Literal result, Converted(x, ElementType::kF64));
  const std::span<double> values = result.mutable_data<double>();
  const View view = View::Of(scale.shape());
  Int64s block(scale.shape().rank());
  for (Odometer at(x.shape().dimensions()); !at.done(); at.Advance()) {
    for (size_t d = 0; d < block.size(); ++d) {
      block[d] = at[d] * scale.shape().dimension(d) / x.shape().dimension(d);
    }
    values[at.position()] *= scale.GetDouble(view.At(block));
  }
  return result;
}

// Where the weights of one tap start in the kernel.
int64_t KernelPosition(const Window& window, const View& kernel, const Odometer& tap) {
  int64_t position = 0;
  for (size_t d = 0; d < window.size(); ++d) {
    position += (window[d].reversal ? window[d].size - 1 - tap[d] : tap[d]) * kernel.strides[d];
  }
  return position;
}

}  // namespace

absl::StatusOr<Literal> Dot(const Instruction& dot, Operands operands) {
  HILO_ASSIGN_OR_RETURN(const Matrices m, AsMatrices(dot, operands[0], operands[1]));
  HILO_ASSIGN_OR_RETURN(Sums sums, Sums::Create(dot.shape().WithType(m.type), dot.shape().type()));
  if (dot.shape().element_count() > 0) {
    for (int64_t b = 0; b < m.batch; ++b) sums.MultiplyAdd(WholeProduct(m, b), m.lhs, m.rhs);
  }
  return sums.Finish(dot.shape().type());
}

absl::StatusOr<Literal> ScaledDot(const Instruction& dot, Operands operands) {
  HILO_ASSIGN_OR_RETURN(Literal lhs, Scaled(operands[0], operands[2]));
  HILO_ASSIGN_OR_RETURN(Literal rhs, Scaled(operands[1], operands[3]));
  return Dot(dot, Literals{std::move(lhs), std::move(rhs)});
}

// The group sizes cut the ragged dimension into runs. Where that is a free dimension, run g meets
// rhs[g]; where it is contracted, run g gives result[g]. What is in no run gives nothing.
absl::StatusOr<Literal> RaggedDot(const Instruction& dot, Operands operands) {
  const int64_t ragged = dot.Get(attr::kLhsRaggedDims)[0];
  if (Contains(dot.Get(attr::kLhsBatchDims), ragged)) return Dot(dot, operands);
  HILO_ASSIGN_OR_RETURN(const Matrices m, AsMatrices(dot, operands[0], operands[1]));
  HILO_ASSIGN_OR_RETURN(Sums sums, Sums::Create(dot.shape().WithType(m.type), dot.shape().type()));
  const bool is_free = Contains(m.lhs_free, ragged);
  const Int64s& peers = is_free ? m.lhs_free : dot.Get(attr::kLhsContractingDims);
  const Int64s peer_sizes = Select(operands[0].shape().dimensions(), peers);
  const size_t place = std::ranges::find(peers, ragged) - peers.begin();
  const int64_t outer = Product(Int64Span(peer_sizes).first(place));
  const int64_t length = peer_sizes[place];
  const int64_t inner = Product(Int64Span(peer_sizes).subspan(place + 1));
  const Literal& sizes = operands[2];
  const int64_t groups = sizes.shape().dimensions().back();
  for (int64_t line = 0; line < m.batch * outer; ++line) {
    int64_t start = 0;
    for (int64_t g = 0; g < groups; ++g) {
      const int64_t size = std::clamp<int64_t>(
          IndexAt(sizes, sizes.shape().rank() == 1 ? g : line * groups + g), 0, length - start);
      const int64_t first = (line % outer * length + start) * inner;
      BlockProduct p = WholeProduct(m, line / outer);
      if (is_free) {
        p.rows = size * inner;
        p.lhs.offset += first * m.depth;
        p.rhs.offset += g * m.batch * m.depth * m.columns;
        p.result.offset += first * m.columns;
      } else {
        p.depth = size * inner;
        p.lhs.offset += first;
        p.rhs.offset += first * m.columns;
        p.result.offset += g * m.batch * m.rows * m.columns;
      }
      sums.MultiplyAdd(p, m.lhs, m.rhs);
      start += size;
    }
  }
  return sums.Finish(dot.shape().type());
}

// With the arrays as input[space, batch, feature], kernel[space, in, out] and result[space, batch,
// out], each tap of each window is one matrix product for each group.
absl::StatusOr<Literal> Convolution(const Instruction& convolution, Operands operands) {
  const Shape& shape = convolution.shape();
  if (shape.element_count() == 0) return Literal::Create(shape);
  const ConvolutionDimensions& labels = convolution.Get(attr::kDimLabels);
  const Window& window = convolution.Get(attr::kWindow);
  const ElementType type = SumType(convolution, operands[0], operands[1]);
  HILO_ASSIGN_OR_RETURN(
      const Literal input,
      Prepared(convolution, operands[0], type,
               Concatenated(labels.input_spatial, {labels.input_batch, labels.input_feature})));
  HILO_ASSIGN_OR_RETURN(
      const Literal kernel,
      Prepared(convolution, operands[1], type,
               Concatenated(labels.kernel_spatial,
                            {labels.kernel_input_feature, labels.kernel_output_feature})));
  const Int64s order =
      Concatenated(labels.output_spatial, {labels.output_batch, labels.output_feature});
  HILO_ASSIGN_OR_RETURN(Sums sums,
                        Sums::Create(Shape(type, Select(shape.dimensions(), order)), shape.type()));

  const int64_t feature_groups = convolution.GetOr(attr::kFeatureGroupCount, 1);
  const int64_t batch_groups = convolution.GetOr(attr::kBatchGroupCount, 1);
  const int64_t batch = shape.dimension(labels.output_batch);
  const int64_t outputs = shape.dimension(labels.output_feature);
  const int64_t features = input.shape().dimensions().back();
  const int64_t depth = features / feature_groups;
  const int64_t columns = outputs / (feature_groups * batch_groups);
  const int64_t group_stride = batch_groups > 1 ? batch * features : depth;
  const View input_view = View::Of(input.shape());
  const View kernel_view = View::Of(kernel.shape());
  // Padding and the holes of a dilation are zeros, which an infinite weight turns into NaN.
  HILO_ASSIGN_OR_RETURN(const Literal zeros, Literal::Create(Shape(type, {depth})));
  const bool zeros_add_nothing = IsFinite(kernel);
  Odometer tap(WindowSizes(window));
  for (Odometer out(Select(shape.dimensions(), labels.output_spatial)); !out.done();
       out.Advance()) {
    for (tap.Restart(); !tap.done(); tap.Advance()) {
      const int64_t at =
          TapPosition(window, input.shape().dimensions(), input_view, out.index(), tap.index());
      if (at == kInPadding && zeros_add_nothing) continue;
      const int64_t weights = KernelPosition(window, kernel_view, tap);
      for (int64_t g = 0; g < feature_groups * batch_groups; ++g) {
        const Block rows = at == kInPadding ? Block{0, 0} : Block{at + g * group_stride, features};
        sums.MultiplyAdd({batch,
                          depth,
                          columns,
                          rows,
                          {weights + g * columns, outputs},
                          {out.position() * batch * outputs + g * columns, outputs}},
                         at == kInPadding ? zeros : input, kernel);
      }
    }
  }
  HILO_ASSIGN_OR_RETURN(const Literal result, sums.Finish(shape.type()));
  return Transposed(result, InversePermutation(order));
}

}  // namespace hilo::interpreter
