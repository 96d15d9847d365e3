#include "passes/expand/dots.h"

#include <algorithm>
#include <string>

#include "passes/expand/expander.h"

namespace hilo {
namespace {

using enum ElementType;

// The attributes of a relative of dot that a dot has too.
Attributes DotAttributes(const Instruction& dot) {
  Attributes attributes = dot.attributes();
  attributes.Erase(AttributeId::kLhsRaggedDims);
  attributes.Erase(AttributeId::kRhsGroupDims);
  return attributes;
}

// A ragged dot as lhs[batch, rows, depth] and rhs[groups, batch, depth, columns], where either the
// rows or the depth are [outer, length, inner] and the groups cut `length`.
struct Ragged {
  Instruction* lhs;
  Instruction* rhs;
  bool is_free;
  int64_t batch, outer, length, inner;
};

Ragged Arrange(Builder& b, const Instruction& dot) {
  const Int64s& lhs_sizes = dot.operand(0)->shape().dimensions();
  const Int64s& rhs_sizes = dot.operand(1)->shape().dimensions();
  const Int64s& batch = dot.Get(attr::kLhsBatchDims);
  const Int64s& contracting = dot.Get(attr::kLhsContractingDims);
  const Int64s lhs_free = Complement(std::ssize(lhs_sizes), Concatenated(batch, contracting));
  const Int64s leading = Concatenated(dot.Get(attr::kRhsGroupDims), dot.Get(attr::kRhsBatchDims),
                                      dot.Get(attr::kRhsContractingDims));
  const Int64s rhs_free = Complement(std::ssize(rhs_sizes), leading);
  const auto size = [&](Int64Span dimensions) { return Product(Select(lhs_sizes, dimensions)); };
  const int64_t ragged = dot.Get(attr::kLhsRaggedDims)[0];
  const bool is_free = Contains(lhs_free, ragged);
  const Int64Span peers = is_free ? lhs_free : contracting;
  const size_t place = std::ranges::find(peers, ragged) - peers.begin();
  return {b.Reshape(b.Transpose(dot.operand(0), Concatenated(batch, lhs_free, contracting)),
                    {size(batch), size(lhs_free), size(contracting)}),
          b.Reshape(b.Transpose(dot.operand(1), Concatenated(leading, rhs_free)),
                    {Product(Select(rhs_sizes, dot.Get(attr::kRhsGroupDims))), size(batch),
                     size(contracting), Product(Select(rhs_sizes, rhs_free))}),
          is_free,
          size(batch),
          size(peers.first(place)),
          lhs_sizes[ragged],
          size(peers.subspan(place + 1))};
}

Instruction* ExpandRagged(Builder& b, const Instruction& dot) {
  if (Contains(dot.Get(attr::kLhsBatchDims), dot.Get(attr::kLhsRaggedDims)[0])) {
    return b.Make(Opcode::kDot, dot.shape(), dot.operands().first(2), DotAttributes(dot));
  }
  const Ragged r = Arrange(b, dot);
  const int64_t groups = dot.operand(2)->shape().dimensions().back();
  Instruction* sizes = b.Convert(dot.operand(2), kS64);
  sizes = sizes->shape().rank() == 1 ? b.Broadcast(sizes, {r.batch, r.outer, groups}, {2})
                                     : b.Reshape(sizes, {r.batch, r.outer, groups});
  sizes = b.Binary(Opcode::kMinimum, b.Binary(Opcode::kMaximum, sizes, b.Integer(kS64, 0)),
                   b.Integer(kS64, r.length));
  const Shape product(dot.shape().type(),
                      {r.batch, r.lhs->shape().dimension(1), r.rhs->shape().dimension(3)});
  Attributes attributes = DotAttributes(dot);
  for (const Attribute& plain : Attributes{{attr::kLhsBatchDims, {0}},
                                           {attr::kRhsBatchDims, {0}},
                                           {attr::kLhsContractingDims, {2}},
                                           {attr::kRhsContractingDims, {1}}}) {
    attributes.Set(plain);
  }
  Instruction* zeros =
      b.Broadcast(b.Scalar(product.type(), 0),
                  Concatenated(r.is_free ? Int64s{} : Int64s{groups}, product.dimensions()));
  const auto trip = [&](Builder& b, Instruction* g, Instructions state) -> Instructions {
    Instruction* lhs = state[0];
    Instruction* rhs = TakeAt(b, state[1], 0, g);  // With one entry, the index is clamped to it.
    Instruction* end = b.Add(state[3], TakeAt(b, state[2], 2, g));
    const Int64s box = {r.batch, r.outer, r.length, r.inner};
    Instruction* position = b.Iota(Shape(kS64, box), 2);
    Instruction* inside =
        b.And(b.Compare(Direction::kGe, position, b.Broadcast(state[3], box, {0, 1})),
              b.Compare(Direction::kLt, position, b.Broadcast(end, box, {0, 1})));
    inside = b.Reshape(inside, {r.batch, r.outer * r.length * r.inner});
    const auto masked = [&](Instruction* x, int64_t dimension, Instruction* otherwise) {
      return b.Select(b.Broadcast(inside, x->shape().dimensions(), {0, dimension}), x, otherwise);
    };
    if (!r.is_free) {  // Both, so that a NaN outside the group does not meet a zero.
      lhs = masked(lhs, 2, b.Zeros(lhs->shape()));
      rhs = masked(rhs, 1, b.Zeros(rhs->shape()));
    }
    Instruction* part = b.Make(Opcode::kDot, product, {lhs, rhs}, attributes);
    return {state[0], state[1], state[2], end,
            r.is_free ? masked(part, 1, state[4]) : PutAt(b, state[4], 0, g, part)};
  };
  const Instructions state = {r.lhs, r.rhs, sizes, b.Zeros(Shape(kS64, {r.batch, r.outer})), zeros};
  return Pack(b, dot.shape(), {ForLoop(b, groups, state, trip).back()});
}

Instruction* Scaled(Builder& b, Instruction* x, Instruction* scales, ElementType type) {
  Int64s blocks;  // Each dimension split in two: which block, and where in it.
  Int64s mapping;
  for (int64_t d = 0; d < x->shape().rank(); ++d) {
    const int64_t count = scales->shape().is_scalar() ? 1 : scales->shape().dimension(d);
    if (!scales->shape().is_scalar()) mapping.push_back(2 * d);
    blocks.insert(blocks.end(), {count, x->shape().dimension(d) / std::max<int64_t>(count, 1)});
  }
  Instruction* factors =
      b.Reshape(b.Broadcast(b.Convert(scales, type), blocks, mapping), x->shape().dimensions());
  return b.Multiply(b.Convert(x, type), factors);
}

Instruction* ExpandScaled(Builder& b, const Instruction& dot) {
  const ElementType type = dot.shape().type() == kF64 ? kF64 : kF32;
  return b.Make(Opcode::kDot, dot.shape(),
                {Scaled(b, dot.operand(0), dot.operand(2), type),
                 Scaled(b, dot.operand(1), dot.operand(3), type)},
                DotAttributes(dot));
}

Instruction* RoundedToTf32(Builder& b, Instruction* x) {
  constexpr int64_t kExponentBits = 8;
  constexpr int64_t kMantissaBits = 10;
  x = b.Convert(x, kF32);
  if (x->is(Opcode::kReducePrecision) && x->Get(attr::kMantissaBits) <= kMantissaBits &&
      x->Get(attr::kExponentBits) <= kExponentBits) {
    return x;
  }
  return b.Make(Opcode::kReducePrecision, {x},
                {{attr::kExponentBits, kExponentBits}, {attr::kMantissaBits, kMantissaBits}});
}

Instruction* RoundedFor(Builder& b, DotAlgorithm algorithm, Instruction* x) {
  const OperandRounding rounding = RoundingOf(algorithm);
  if (!IsFloat(x->shape().type()) || !rounding.type) return x;
  return rounding.is_tf32 ? RoundedToTf32(b, x) : b.Convert(x, *rounding.type);
}

Instruction* ExpandAlgorithm(Builder& b, const Instruction& dot) {
  const DotAlgorithm algorithm = dot.Get(attr::kAlgorithm);
  const Instructions operands = {RoundedFor(b, algorithm, dot.operand(0)),
                                 RoundedFor(b, algorithm, dot.operand(1))};
  if (operands == dot.operands()) return nullptr;
  return b.Make(dot.opcode(), dot.shape(), operands, dot.attributes());
}

}  // namespace

absl::StatusOr<bool> ExpandRaggedDots(Module& module) {
  return ExpandEach(module, Opcode::kRaggedDot, ExpandRagged);
}

absl::StatusOr<bool> ExpandScaledDots(Module& module) {
  return ExpandEach(module, Opcode::kScaledDot, ExpandScaled);
}

absl::StatusOr<bool> ExpandDotAlgorithms(Module& module) {
  const auto wanted = [](const Instruction& dot) {
    return (dot.is(Opcode::kDot) || dot.is(Opcode::kConvolution)) && dot.Has(attr::kAlgorithm);
  };
  return ExpandEach(module, wanted, ExpandAlgorithm);
}

}  // namespace hilo
