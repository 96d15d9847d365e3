#include "passes/fusion/pack_weights.h"

#include <cstring>
#include <map>
#include <optional>
#include <utility>

#include "ir/builder.h"
#include "ir/status.h"
#include "passes/rewritable.h"
#include "passes/simplify/loop.h"
#include "passes/simplify/trip_count.h"
#include "passes/simplify/tuple_editing.h"

namespace hilo {
namespace {

// The widest panel that the matmul kernel reads in place. The other constants are estimates.
constexpr int64_t kPanelBytes = 256;
constexpr int64_t kLargestWeightBytes = 16 << 20;
constexpr int64_t kLeastWeights = 1024;
constexpr int64_t kLeastColumns = 16;
// The kernel reads weights that fit the L1 cache in place, if they lie along n.
constexpr int64_t kLargestUnpackedBytes = 16 << 10;
// With fewer rows it streams the weights, and with more its packing costs under 1%.
constexpr int64_t kLeastPackingRows = 16;
constexpr int64_t kMostPackingRows = 1024;
// Few rows stream weights that lie along k too, but add up a register's lanes for each result.
constexpr int64_t kLeastStepsToStreamAlongK = 256;
constexpr int64_t kLeastTrips = 3;

// Weights as [panel][contracting dimensions...][column of the panel].
struct PanelLayout {
  Int64s contracting;  // These two are dimensions of the weights as they were.
  Int64s free;
  Int64s sizes;

  auto operator<=>(const PanelLayout&) const = default;
};

std::optional<PanelLayout> ChooseLayout(const Instruction& dot) {
  if (!dot.is(Opcode::kDot) || IsPinned(dot) || !dot.Get(attr::kRhsBatchDims).empty())
    return std::nullopt;
  const Shape& weights = dot.operand(1)->shape();
  const ElementType type = weights.type();
  if (IsComplex(type) || weights.element_count() < kLeastWeights ||
      weights.byte_size() > kLargestWeightBytes) {
    return std::nullopt;
  }
  PanelLayout layout = {.contracting = dot.Get(attr::kRhsContractingDims)};
  layout.free = Complement(weights.rank(), layout.contracting);
  const int64_t n = Product(Select(weights.dimensions(), layout.free));
  const int64_t k = weights.element_count() / n;
  const int64_t m = dot.shape().element_count() / n;
  if (n < kLeastColumns || k == 1 || m == 0 || m > kMostPackingRows) return std::nullopt;

  // The kernel copies narrow weights in any case, to widen or to interleave them.
  const int64_t panel = kPanelBytes / ByteWidth(type);
  const bool has_panels = ByteWidth(type) >= 4 && n % panel == 0 && n > panel;
  const bool lies_along_k = Contains(layout.contracting, weights.rank() - 1);
  const bool gains =
      m < kLeastPackingRows
          ? lies_along_k && k < kLeastStepsToStreamAlongK
          : lies_along_k || (has_panels && weights.byte_size() > kLargestUnpackedBytes);
  if (!gains) return std::nullopt;
  const int64_t width = has_panels ? panel : n;
  layout.sizes =
      Concatenated({n / width}, Select(weights.dimensions(), layout.contracting), {width});
  return layout;
}

Instruction* PackWithTransposes(Builder& b, Instruction* weights, const PanelLayout& layout) {
  const int64_t panels = layout.sizes.front();
  const int64_t width = layout.sizes.back();
  const int64_t k = weights->shape().element_count() / (panels * width);
  Instruction* by_steps = b.Transpose(weights, Concatenated(layout.contracting, layout.free));
  if (panels > 1) by_steps = b.Transpose(b.Reshape(by_steps, {k, panels, width}), {1, 0, 2});
  return b.Reshape(by_steps, layout.sizes);
}

// The byte offset of each position in `dimensions` of an array, in row-major order.
Int64s OffsetsAlong(const Shape& shape, const Int64s& dimensions) {
  const Int64s strides = RowMajorStrides(shape.dimensions());
  Int64s offsets = {0};
  for (int64_t dimension : dimensions) {
    Int64s finer;
    for (int64_t offset : offsets) {
      for (int64_t i = 0; i < shape.dimension(dimension); ++i)
        finer.push_back(offset + i * strides[dimension] * ByteWidth(shape.type()));
    }
    offsets = std::move(finer);
  }
  return offsets;
}

absl::StatusOr<Literal> PackLiteral(const Literal& weights, const PanelLayout& layout) {
  const Shape& shape = weights.shape();
  HILO_ASSIGN_OR_RETURN(Literal packed, Literal::Create(Shape(shape.type(), layout.sizes)));
  const Int64s steps = OffsetsAlong(shape, layout.contracting);
  const Int64s columns = OffsetsAlong(shape, layout.free);
  const int64_t width = layout.sizes.back();
  const bool has_contiguous_columns = layout.free == Int64s{shape.rank() - 1};
  const int64_t run = has_contiguous_columns ? width : 1;
  const int64_t run_bytes = run * ByteWidth(shape.type());
  std::byte* to = packed.mutable_bytes().data();
  for (int64_t first = 0; first < std::ssize(columns); first += width) {
    for (int64_t step : steps) {
      for (int64_t i = 0; i < width; i += run, to += run_bytes)
        std::memcpy(to, weights.bytes().data() + step + columns[first + i], run_bytes);
    }
  }
  return packed;
}

void UsePackedWeights(Instruction& dot, Instruction* packed, const PanelLayout& layout) {
  const Int64s& result = dot.shape().dimensions();
  const Int64s row_sizes(result.begin(), result.end() - std::ssize(layout.free));
  const Int64s sizes = Concatenated(row_sizes, {layout.sizes.front(), layout.sizes.back()});
  Builder b(dot);
  Instruction* by_panels = b.Make(Opcode::kDot, Shape(dot.shape().type(), sizes),
                                  {dot.operand(0), packed}, dot.attributes());
  by_panels->Set(attr::kRhsContractingDims,
                 Complement(packed->shape().rank(), {0, packed->shape().rank() - 1}));
  dot.parent().Replace(&dot, b.Reshape(by_panels, result));
}

absl::StatusOr<bool> PackConstants(Computation& computation) {
  bool changed = false;
  for (Instruction* dot : computation.PostOrder()) {
    const std::optional<PanelLayout> layout = ChooseLayout(*dot);
    if (!layout) continue;
    // With another user, the program would hold the constant twice.
    const Instruction* weights = dot->operand(1);
    if (!weights->is(Opcode::kConstant) || weights->literal().is_elided() ||
        weights->uses().size() > 1) {
      continue;
    }
    HILO_ASSIGN_OR_RETURN(Literal packed, PackLiteral(weights->literal(), *layout));
    UsePackedWeights(*dot, Builder(*weights).Constant(std::move(packed)), *layout);
    changed = true;
  }
  return changed;
}

// The carry that `value` is, or is a reshape of, if the loop never changes it.
std::optional<int64_t> UnchangedCarryOf(const Loop& loop, const Instruction* value) {
  while (value->is(Opcode::kReshape)) value = value->operand(0);
  const int64_t carry = value->tuple_index();
  return loop.Reads(value, carry) && loop.IsUnchanged(carry) ? std::optional(carry) : std::nullopt;
}

struct LoopWeights {
  int64_t carry;
  Int64s sizes;  // As the dot sees them.
  PanelLayout layout;

  auto operator<=>(const LoopWeights&) const = default;
};

// Gives the loop a further carry for each layout of each of its weights.
bool PackUnchangedCarries(Loop& loop) {
  std::map<LoopWeights, Instructions> dots_of;
  for (Instruction* dot : loop.body().PostOrder()) {
    const std::optional<PanelLayout> layout = ChooseLayout(*dot);
    if (!layout) continue;
    if (const std::optional<int64_t> carry = UnchangedCarryOf(loop, dot->operand(1)))
      dots_of[{*carry, dot->operand(1)->shape().dimensions(), *layout}].push_back(dot);
  }
  if (dots_of.empty() || KnownTripCount(loop.instruction()).value_or(kLeastTrips) < kLeastTrips)
    return false;
  if (loop.Unshare()) return PackUnchangedCarries(loop);

  // Until the loop has the new carries, an array of zeros stands in for each.
  int64_t carry = loop.size();
  Instructions first = loop.AllFirst();
  Instructions next = loop.AllNext();
  for (const auto& [weights, dots] : dots_of) {
    Builder before(loop.instruction().parent(), *first[weights.carry]);
    first.push_back(PackWithTransposes(before, before.Reshape(first[weights.carry], weights.sizes),
                                       weights.layout));
    next.push_back(Builder(*dots[0]).Zeros(first.back()->shape()));
  }
  ReturnTuple(loop.body(), next);
  loop.SetCarries(first, Unpack);
  for (const auto& [weights, dots] : dots_of) {
    Builder b(*dots[0]);
    Instruction* packed = Unpack(b, loop.body().parameter(0), carry);
    loop.body().Replace(next[carry++], packed);
    for (Instruction* dot : dots) UsePackedWeights(*dot, packed, weights.layout);
  }
  return true;
}

}  // namespace

absl::StatusOr<bool> PackWeights(Module& module) {
  bool changed = false;
  for (Computation* computation : RewritableComputations(module)) {
    HILO_ASSIGN_OR_RETURN(const bool packed, PackConstants(*computation));
    changed |= packed;
  }
  return EditLoops(module, PackUnchangedCarries) || changed;
}

}  // namespace hilo
