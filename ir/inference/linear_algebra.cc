// The shapes of dots, convolutions, factorizations and Fourier transforms.
#include <algorithm>

#include "ir/inference/checks.h"
#include "ir/inference/rules.h"

namespace hilo::inference {
namespace {

// The sizes of a dot's result: batch, then free of the left, then free of the right without
// `rhs_skipped`.
absl::StatusOr<Int64s> DotSizes(const Operation& op, Int64Span rhs_skipped = {}) {
  const Shape& lhs = OperandShape(op, 0);
  const Shape& rhs = OperandShape(op, 1);
  const Int64s& lhs_batch = op.attributes.Get(attr::kLhsBatchDims);
  const Int64s& rhs_batch = op.attributes.Get(attr::kRhsBatchDims);
  const Int64s& lhs_contracting = op.attributes.Get(attr::kLhsContractingDims);
  const Int64s& rhs_contracting = op.attributes.Get(attr::kRhsContractingDims);
  const Int64s lhs_bound = Concatenated(lhs_batch, lhs_contracting);
  const Int64s rhs_bound = Concatenated(rhs_batch, rhs_contracting, rhs_skipped);
  HILO_RETURN_IF_ERROR(
      ExpectDimensions("lhs_batch_dims and lhs_contracting_dims", lhs_bound, lhs.rank()));
  HILO_RETURN_IF_ERROR(
      ExpectDimensions("rhs_batch_dims and rhs_contracting_dims", rhs_bound, rhs.rank()));

  const auto pair_up = [&](std::string_view verb, const Int64s& left, const Int64s& right) {
    if (left.size() != right.size()) {
      return InvalidArgument(verb, " ", Counted(std::ssize(left), "dimension"), " of ", lhs,
                             " with ", right.size(), " of ", rhs);
    }
    for (size_t i = 0; i < left.size(); ++i) {
      if (lhs.dimension(left[i]) == rhs.dimension(right[i])) continue;
      return InvalidArgument(verb, " dimensions of different sizes: ", lhs.dimension(left[i]),
                             " in ", lhs, " and ", rhs.dimension(right[i]), " in ", rhs);
    }
    return absl::OkStatus();
  };
  HILO_RETURN_IF_ERROR(pair_up("contracts", lhs_contracting, rhs_contracting));
  HILO_RETURN_IF_ERROR(pair_up("batches", lhs_batch, rhs_batch));
  return Concatenated(Select(lhs.dimensions(), lhs_batch),
                      Select(lhs.dimensions(), Complement(lhs.rank(), lhs_bound)),
                      Select(rhs.dimensions(), Complement(rhs.rank(), rhs_bound)));
}

// The sizes of a ragged-dot's groups are one list for all, or one for each line along the ragged
// dimension: for each batch, and each index of the dimensions of its kind that precede it.
absl::Status CheckGroupSizes(const Operation& op, int64_t ragged) {
  const Shape& lhs = OperandShape(op, 0);
  const Shape& sizes = OperandShape(op, 2);
  const Int64s& batch = op.attributes.Get(attr::kLhsBatchDims);
  const Int64s& contracting = op.attributes.Get(attr::kLhsContractingDims);
  Int64s lines =
      Concatenated(batch, Contains(contracting, ragged)
                              ? contracting
                              : Complement(lhs.rank(), Concatenated(batch, contracting)));
  lines.erase(std::ranges::find(lines, ragged), lines.end());
  const Int64s each = Concatenated(Select(lhs.dimensions(), lines), {sizes.dimensions().back()});
  if (sizes.rank() == 1 || sizes.dimensions() == each) return absl::OkStatus();
  return InvalidArgument("has the group sizes ", sizes, ", but needs one list of them or ",
                         Shape(sizes.type(), each));
}

ElementType ProductType(const Operation& op) {
  return ChosenType(op, HigherPrecision(OperandShape(op, 0).type(), OperandShape(op, 1).type()));
}

absl::Status CheckDimLabels(const ConvolutionDimensions& labels, const Shape& input,
                            const Shape& kernel) {
  const Int64s orders[] = {
      Concatenated({labels.input_batch, labels.input_feature}, labels.input_spatial),
      Concatenated({labels.kernel_input_feature, labels.kernel_output_feature},
                   labels.kernel_spatial),
      Concatenated({labels.output_batch, labels.output_feature}, labels.output_spatial)};
  for (const Int64s& order : orders) {
    HILO_RETURN_IF_ERROR(ExpectOnePerDimension("dim_labels", order.size(), input));
    HILO_RETURN_IF_ERROR(ExpectOnePerDimension("dim_labels", order.size(), kernel));
    HILO_RETURN_IF_ERROR(ExpectDimensions("dim_labels", order, input.rank()));
  }
  return absl::OkStatus();
}

int64_t GroupCount(const Operation& op, AttributeKey<int64_t> key) {
  const int64_t* count = op.attributes.Find(key);
  return count ? *count : 1;
}

absl::Status CheckGroups(const Operation& op, const ConvolutionDimensions& labels) {
  const Shape& input = OperandShape(op, 0);
  const Shape& kernel = OperandShape(op, 1);
  const int64_t feature_groups = GroupCount(op, attr::kFeatureGroupCount);
  const int64_t batch_groups = GroupCount(op, attr::kBatchGroupCount);
  if (std::min(feature_groups, batch_groups) != 1) {
    return InvalidArgument("has feature_group_count=", feature_groups,
                           " and batch_group_count=", batch_groups,
                           ", but both must be positive and one must be 1");
  }
  const int64_t features = input.dimension(labels.input_feature);
  const int64_t per_group = kernel.dimension(labels.kernel_input_feature);
  if (Wide{per_group} * feature_groups != features) {
    return InvalidArgument("has ", Counted(features, "input feature"), " in ", input,
                           ", but its kernel ", kernel, " takes ", per_group, " in each of ",
                           Counted(feature_groups, "group"));
  }
  const int64_t groups = std::max(feature_groups, batch_groups);
  if (kernel.dimension(labels.kernel_output_feature) % groups != 0) {
    return InvalidArgument("cannot split the output features of ", kernel, " into ", groups,
                           " groups");
  }
  if (input.dimension(labels.input_batch) % batch_groups != 0) {
    return InvalidArgument("cannot split the batch of ", input, " into ", batch_groups, " groups");
  }
  return absl::OkStatus();
}

absl::Status ExpectSquareMatrices(const Shape& a) {
  if (!IsFloat(a.type()) && !IsComplex(a.type())) {
    return InvalidArgument("needs floats or complex numbers, not ", a);
  }
  if (a.rank() < 2 || a.dimension(a.rank() - 1) != a.dimension(a.rank() - 2)) {
    return InvalidArgument("needs square matrices in the last two dimensions, not ", a);
  }
  return absl::OkStatus();
}

// How many frequencies a transform of `length` real numbers keeps.
int64_t HalfSpectrum(int64_t length) { return length == 0 ? 0 : length / 2 + 1; }

}  // namespace

absl::StatusOr<Shape> InferDot(const Operation& op) {
  HILO_ASSIGN_OR_RETURN(const Int64s sizes, DotSizes(op));
  return Shape(ProductType(op), sizes);
}

absl::StatusOr<Shape> InferRaggedDot(const Operation& op) {
  const Int64s& ragged = op.attributes.Get(attr::kLhsRaggedDims);
  const Int64s& group = op.attributes.Get(attr::kRhsGroupDims);
  if (ragged.size() != 1) {
    return InvalidArgument("takes one ragged dimension, not lhs_ragged_dims=", Braced(ragged));
  }
  HILO_RETURN_IF_ERROR(ExpectDimension("lhs_ragged_dims", ragged[0], OperandShape(op, 0).rank()));
  HILO_RETURN_IF_ERROR(ExpectDimensions("rhs_group_dims", group, OperandShape(op, 1).rank()));
  HILO_RETURN_IF_ERROR(ExpectIntegers(op, 2));
  const Shape& group_sizes = OperandShape(op, 2);
  if (group_sizes.is_scalar()) return InvalidArgument("needs a size for each group, not a scalar");
  const int64_t groups = group_sizes.dimensions().back();

  const bool contracted = Contains(op.attributes.Get(attr::kLhsContractingDims), ragged[0]);
  const bool is_free = !contracted && !Contains(op.attributes.Get(attr::kLhsBatchDims), ragged[0]);
  if (Select(OperandShape(op, 1).dimensions(), group) != (is_free ? Int64s{groups} : Int64s{})) {
    return InvalidArgument("has rhs_group_dims=", Braced(group), ", but needs ",
                           is_free ? StrCat("one dimension of size ", groups)
                                   : "none when a batch or contracting dimension is ragged");
  }
  HILO_ASSIGN_OR_RETURN(Int64s sizes, DotSizes(op, group));
  HILO_RETURN_IF_ERROR(CheckGroupSizes(op, ragged[0]));
  if (contracted) sizes.insert(sizes.begin(), groups);
  return Shape(ProductType(op), sizes);
}

absl::StatusOr<Shape> InferScaledDot(const Operation& op) {
  for (int64_t side : {0, 1}) {
    const Shape& values = OperandShape(op, side);
    const Shape& scales = OperandShape(op, side + 2);
    if (IsComplex(values.type()) || IsComplex(scales.type())) {
      return InvalidArgument("needs real numbers, not ", values, " scaled by ", scales);
    }
    const auto divides = [](int64_t blocks, int64_t size) {
      return blocks == 0 ? size == 0 : size % blocks == 0;
    };
    if (!scales.is_scalar() &&
        !std::ranges::equal(scales.dimensions(), values.dimensions(), divides)) {
      return InvalidArgument("has scales ", scales, ", which do not divide ", values,
                             " into blocks");
    }
  }
  return InferDot(op);
}

absl::StatusOr<Shape> InferConvolution(const Operation& op) {
  const Shape& input = OperandShape(op, 0);
  const Shape& kernel = OperandShape(op, 1);
  const ConvolutionDimensions& labels = op.attributes.Get(attr::kDimLabels);
  const Window& window = op.attributes.Get(attr::kWindow);
  HILO_RETURN_IF_ERROR(CheckDimLabels(labels, input, kernel));
  HILO_RETURN_IF_ERROR(CheckGroups(op, labels));
  HILO_ASSIGN_OR_RETURN(const Int64s positions,
                        WindowPositions(Select(input.dimensions(), labels.input_spatial), window));
  Int64s sizes(input.rank());
  for (size_t i = 0; i < window.size(); ++i) {
    if (window[i].size != kernel.dimension(labels.kernel_spatial[i])) {
      return InvalidArgument("has a window of size ", window[i].size, " in spatial dimension ", i,
                             ", which is not that of its kernel ", kernel);
    }
    sizes[labels.output_spatial[i]] = positions[i];
  }
  sizes[labels.output_batch] =
      input.dimension(labels.input_batch) / GroupCount(op, attr::kBatchGroupCount);
  sizes[labels.output_feature] = kernel.dimension(labels.kernel_output_feature);
  return Shape(ProductType(op), sizes);
}

absl::StatusOr<Shape> InferCholesky(const Operation& op) {
  HILO_RETURN_IF_ERROR(ExpectSquareMatrices(OperandShape(op, 0)));
  return OperandShape(op, 0);
}

absl::StatusOr<Shape> InferTriangularSolve(const Operation& op) {
  const Shape& a = OperandShape(op, 0);
  const Shape& b = OperandShape(op, 1);
  HILO_RETURN_IF_ERROR(ExpectSquareMatrices(a));
  HILO_RETURN_IF_ERROR(ExpectSameType(op, 0, 1));
  const std::string* transpose = op.attributes.Find(attr::kTransposeA);
  if (transpose && *transpose != "NO_TRANSPOSE" && *transpose != "TRANSPOSE" &&
      *transpose != "ADJOINT") {
    return InvalidArgument("has transpose_a=", *transpose,
                           ", which is not NO_TRANSPOSE, TRANSPOSE or ADJOINT");
  }
  const bool left = op.attributes.Get(attr::kLeftSide);
  const Int64s shared = Complement(a.rank(), {a.rank() - (left ? 1 : 2)});
  if (b.rank() != a.rank() || Select(a.dimensions(), shared) != Select(b.dimensions(), shared)) {
    return InvalidArgument("cannot solve with ", a, " on the ", left ? "left" : "right", " of ", b);
  }
  return b;
}

absl::StatusOr<Shape> InferFft(const Operation& op) {
  const Shape& operand = OperandShape(op, 0);
  const std::string& kind = op.attributes.Get(attr::kFftType);
  const Int64s& lengths = op.attributes.Get(attr::kFftLength);
  if (kind != "FFT" && kind != "IFFT" && kind != "RFFT" && kind != "IRFFT") {
    return InvalidArgument("has fft_type=", kind, ", which is not FFT, IFFT, RFFT or IRFFT");
  }
  if (lengths.empty() || std::ssize(lengths) > std::min<int64_t>(3, operand.rank())) {
    return InvalidArgument("has fft_length=", Braced(lengths),
                           ", but transforms 1 to 3 of the dimensions of ", operand);
  }
  const ElementType type = operand.type();
  if (kind == "RFFT" ? type != ElementType::kF32 && type != ElementType::kF64 : !IsComplex(type)) {
    return InvalidArgument("cannot take the ", kind, " of ", operand);
  }
  if (kind == "FFT" || kind == "IFFT") return operand;

  HILO_RETURN_IF_ERROR(CheckedSize(lengths.back()).status());
  Int64s real = operand.dimensions();
  std::ranges::copy(lengths, real.end() - std::ssize(lengths));
  Int64s spectrum = real;
  spectrum.back() = HalfSpectrum(real.back());
  const bool empty_input = operand.dimensions().back() == 0;
  Int64s expected = kind == "RFFT" ? real : spectrum;
  if (empty_input) expected.back() = 0;
  if (operand.dimensions() != expected) {
    return InvalidArgument("has fft_length=", Braced(lengths), ", which does not fit ", operand);
  }
  if (kind == "IRFFT") return Shape(ComponentType(type), real);
  return Shape(ComplexType(type), empty_input ? expected : spectrum);
}

}  // namespace hilo::inference
