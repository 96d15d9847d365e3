// The groups cut the ragged dimension into runs, and so do the tiles. A *piece* is a tile together
// with a group that reaches into it. Pieces are numbered so that piece = tile + group:
//
//   position   0 1 2 3 | 4 5 6 7 | 8 9 10 11
//   tile       0       | 1       | 2
//   group      0 0 0 0 | 0 1 1 2 | 2 2  2  2
//   piece      0       | 1 2   3 | 4
//
// A piece multiplies its whole tile, and what lies outside its group is dropped.
#include "passes/expand/ragged_dots.h"

#include <algorithm>
#include <bit>

#include "passes/expand/dots.h"
#include "passes/expand/expander.h"

namespace hilo {
namespace {

using enum Opcode;
using enum Direction;

// A tile is about this part of a group of the mean size. Smaller tiles waste less arithmetic, and
// read the weights of a group more often.
constexpr int64_t kTilesPerGroup = 2;
constexpr int64_t kShortestTile = 8;

// A ragged dot as independent *problems*, each with groups of its own that cut `length`:
//
//   ragged rows    lhs[problems, length, depth]  rhs[groups, batch, depth, columns]
//   ragged depth   lhs[problems, length, rows]   rhs[problems, length, columns]
//
// A problem is one index into the batch and into the dimensions that precede the ragged one among
// the rows or the depth. Those that follow it are merged into it, which multiplies the sizes.
struct RaggedDot {
  Instruction* lhs;
  Instruction* rhs;
  Instruction* sizes;  // [problems, groups], clamped to the length.
  bool has_ragged_rows;
  int64_t batch;
  int64_t problems;
  int64_t groups;
  int64_t length;
};

RaggedDot Normalize(Builder& b, const Instruction& dot) {
  const Int64s& lhs_sizes = dot.operand(0)->shape().dimensions();
  const Int64s& rhs_sizes = dot.operand(1)->shape().dimensions();
  const Int64s& batch = dot.Get(attr::kLhsBatchDims);
  const Int64s& depth = dot.Get(attr::kLhsContractingDims);
  const Int64s rows = Complement(std::ssize(lhs_sizes), Concatenated(batch, depth));
  const Int64s leading = Concatenated(dot.Get(attr::kRhsGroupDims), dot.Get(attr::kRhsBatchDims),
                                      dot.Get(attr::kRhsContractingDims));
  const Int64s columns = Complement(std::ssize(rhs_sizes), leading);
  const auto size = [&](Int64Span dimensions) { return Product(Select(lhs_sizes, dimensions)); };

  const int64_t ragged = dot.Get(attr::kLhsRaggedDims)[0];
  RaggedDot r = {.has_ragged_rows = Contains(rows, ragged), .batch = size(batch)};
  const Int64Span peers = r.has_ragged_rows ? rows : depth;
  const Int64Span others = r.has_ragged_rows ? depth : rows;
  const size_t place = std::ranges::find(peers, ragged) - peers.begin();
  r.problems = r.batch * size(peers.first(place));
  r.length = size(peers.subspan(place));
  r.groups = dot.operand(2)->shape().dimensions().back();

  r.lhs = b.Reshape(b.Transpose(dot.operand(0), Concatenated(batch, peers, others)),
                    {r.problems, r.length, size(others)});
  const int64_t width = Product(Select(rhs_sizes, columns));
  r.rhs = b.Reshape(b.Transpose(dot.operand(1), Concatenated(leading, columns)),
                    r.has_ragged_rows ? Int64s{r.groups * r.batch, size(depth), width}
                                      : Int64s{r.problems, r.length, width});

  constexpr ElementType kS64 = ElementType::kS64;
  Instruction* sizes = b.Convert(dot.operand(2), kS64);
  sizes = sizes->shape().rank() == 1 ? b.Broadcast(sizes, {r.problems, r.groups}, {1})
                                     : b.Reshape(sizes, {r.problems, r.groups});
  sizes = b.Binary(kMinimum, b.Binary(kMaximum, sizes, b.Integer(kS64, 0)),
                   b.Integer(kS64, lhs_sizes[ragged]));
  r.sizes = b.Multiply(sizes, b.Integer(kS64, size(peers.subspan(place + 1))));
  return r;
}

// x[indices, ...], where an index that is out of range is clamped.
Instruction* Take(Builder& b, Instruction* x, Instruction* indices) {
  Int64s slice = x->shape().dimensions();
  slice[0] = 1;
  return b.Make(kGather, {x, b.Reshape(indices, {indices->shape().element_count()})},
                {{attr::kOffsetDims, Complement(x->shape().rank(), {0})},
                 {attr::kCollapsedSliceDims, {0}},
                 {attr::kStartIndexMap, {0}},
                 {attr::kIndexVectorDim, 1},
                 {attr::kSliceSizes, slice}});
}

// With hardly more positions than groups, each position is a tile, and is a piece too.
int64_t TileLength(const RaggedDot& r) {
  if (r.length <= kTilesPerGroup * r.groups) return 1;
  const auto wanted = static_cast<uint64_t>(CeilDiv(r.length, kTilesPerGroup * r.groups));
  const int64_t tile = std::max(static_cast<int64_t>(std::bit_floor(wanted)), kShortestTile);
  return r.groups == 1 ? r.length : std::min(tile, r.length);
}

// Builds arrays of indices, which have the problem as their first dimension.
class RaggedDotBuilder {
 public:
  RaggedDotBuilder(Builder& b, const Instruction& dot)
      : b_(b),
        dot_(dot),
        r_(Normalize(b, dot)),
        tile_length_(TileLength(r_)),
        tiles_(CeilDiv(r_.length, tile_length_)),
        pieces_(tile_length_ == 1 ? tiles_ : tiles_ + r_.groups - 1),
        type_(IndexType(r_.problems * (pieces_ + 1) * tile_length_ + r_.groups * r_.batch)) {
    ends_ = EndsOfGroups();
    if (tile_length_ == 1) {
      tile_of_piece_ = Count(pieces_);
      group_of_piece_ = GroupOf(tile_of_piece_);
    } else {
      Instruction* last_pieces = b.Add(b.Divide(ends_, Number(tile_length_)), Count(r_.groups));
      group_of_piece_ = CountWhere(last_pieces, kLt, Count(pieces_));
      tile_of_piece_ = b.Subtract(Count(pieces_), group_of_piece_);
    }
  }

  Instruction* Build() { return r_.has_ragged_rows ? WithRaggedRows() : WithRaggedDepth(); }

 private:
  // Each piece is multiplied by the weights of its group, and each row is then read from its piece.
  // The rows after the last group are zero.
  Instruction* WithRaggedRows() {
    Instruction* weights = Take(b_, r_.rhs, GroupAndBatchOfPiece());
    Instruction* products = Dot(TilesOfPieces(r_.lhs), 2, weights, dot_.shape().type());
    const int64_t columns = products->shape().dimension(2);
    products = b_.Reshape(products, {r_.problems * pieces_ * tile_length_, columns});

    Instruction* row = Count(r_.length);
    Instruction* group = GroupOf(row);
    if (tile_length_ > 1) {
      row = b_.Add(row, b_.Multiply(group, Number(tile_length_)));
      products = Take(b_, products, AcrossProblems(row, pieces_ * tile_length_));
    }
    return ZeroUnless(b_.Compare(kLt, group, Number(r_.groups)), products);
  }

  // Each piece gives a partial sum, which is added to the result of its group.
  Instruction* WithRaggedDepth() {
    const Int64s sizes = {r_.problems, pieces_, tile_length_};
    const auto spread = [&](Instruction* of_piece) {
      return b_.Broadcast(of_piece, sizes, {0, 1});
    };
    Instruction* position = b_.Add(spread(b_.Multiply(tile_of_piece_, Number(tile_length_))),
                                   b_.Iota(Shape(type_, sizes), 2));
    Instruction* group = GroupOf(b_.Reshape(position, {r_.problems, pieces_ * tile_length_}));
    Instruction* is_own = b_.Compare(kEq, b_.Reshape(group, sizes), spread(group_of_piece_));
    // Both operands are masked, so that a NaN outside the group does not meet a zero.
    const ElementType wide = ComputeType(dot_.shape().type());
    Instruction* partial_sums = Dot(ZeroUnless(is_own, TilesOfPieces(r_.lhs)), 1,
                                    ZeroUnless(is_own, TilesOfPieces(r_.rhs)), wide);

    // The scatter skips a piece that lies after the last group.
    Int64s result = partial_sums->shape().dimensions();
    result[0] = r_.groups * r_.batch;
    Instruction* targets = b_.Reshape(GroupAndBatchOfPiece(), {r_.problems * pieces_});
    return b_.Make(kScatter, {b_.Zeros(Shape(wide, result)), targets, partial_sums},
                   {{attr::kUpdateWindowDims, {1, 2}},
                    {attr::kInsertedWindowDims, {0}},
                    {attr::kScatterDimsToOperandDims, {0}},
                    {attr::kIndexVectorDim, 1}},
                   {b_.ScalarBinary(kAdd, wide)});
  }

  Instruction* Number(int64_t value) { return b_.Integer(type_, value); }
  // 0, 1, 2... for each problem.
  Instruction* Count(int64_t count) { return b_.Iota(Shape(type_, {r_.problems, count}), 1); }
  Instruction* ProblemOf(const Instruction* like) { return b_.Iota(like->shape(), 0); }
  // Turns indices within each problem into indices among all, of which a problem has `count`.
  Instruction* AcrossProblems(Instruction* indices, int64_t count) {
    return b_.Add(b_.Multiply(ProblemOf(indices), Number(count)), indices);
  }

  Instruction* EndsOfGroups() {
    const Shape pairs(ElementType::kS64, {r_.problems, r_.groups, r_.groups});
    Instruction* is_earlier = b_.Compare(kLe, b_.Iota(pairs, 2), b_.Iota(pairs, 1));
    Instruction* sizes = b_.Broadcast(r_.sizes, pairs.dimensions(), {0, 2});
    Instruction* ends = b_.ReduceSum(b_.Select(is_earlier, sizes, b_.Zeros(pairs)), {2});
    return b_.Convert(b_.Binary(kMinimum, ends, b_.Integer(pairs.type(), r_.length)), type_);
  }

  // For each of `values`, the number of groups whose `bounds` compare so with it.
  Instruction* CountWhere(Instruction* bounds, Direction direction, Instruction* values) {
    const Int64s pairs = {r_.problems, r_.groups, values->shape().dimension(1)};
    Instruction* holds = b_.Compare(direction, b_.Broadcast(bounds, pairs, {0, 1}),
                                    b_.Broadcast(values, pairs, {0, 2}));
    return b_.ReduceSum(b_.Convert(holds, type_), {1});
  }

  // It is the number of groups for a position after the last one.
  Instruction* GroupOf(Instruction* positions) { return CountWhere(ends_, kLe, positions); }

  Instruction* GroupAndBatchOfPiece() {
    Instruction* batch = b_.Divide(ProblemOf(group_of_piece_), Number(r_.problems / r_.batch));
    return b_.Add(b_.Multiply(group_of_piece_, Number(r_.batch)), batch);
  }

  // x[problems, length, width] -> [problems * pieces, tile length, width]
  Instruction* TilesOfPieces(Instruction* x) {
    const int64_t width = x->shape().dimension(2);
    if (const int64_t missing = tiles_ * tile_length_ - r_.length; missing > 0) {
      x = b_.Pad(x, b_.Scalar(x->shape().type(), 0), {{}, {0, missing}, {}});
    }
    x = b_.Reshape(x, {r_.problems * tiles_, tile_length_, width});
    return pieces_ == tiles_ ? x : Take(b_, x, AcrossProblems(tile_of_piece_, tiles_));
  }

  // `keep` has an element for each row of `x`.
  Instruction* ZeroUnless(Instruction* keep, Instruction* x) {
    const Int64Span sizes = x->shape().dimensions();
    keep = b_.Reshape(keep, sizes.first(sizes.size() - 1));
    return b_.Select(b_.Broadcast(keep, sizes, Sequence(x->shape().rank() - 1)), x,
                     b_.Zeros(x->shape()));
  }

  // One product for each piece, over dimension `summed` of `lhs` and dimension 1 of `rhs`.
  Instruction* Dot(Instruction* lhs, int64_t summed, Instruction* rhs, ElementType type) {
    Attributes attributes = DotAttributes(dot_);
    for (const Attribute& dimensions : Attributes{{attr::kLhsBatchDims, {0}},
                                                  {attr::kRhsBatchDims, {0}},
                                                  {attr::kLhsContractingDims, {summed}},
                                                  {attr::kRhsContractingDims, {1}}}) {
      attributes.Set(dimensions);
    }
    const Shape shape(type, {lhs->shape().dimension(0), lhs->shape().dimension(3 - summed),
                             rhs->shape().dimension(2)});
    return b_.Make(kDot, shape, {lhs, rhs}, attributes);
  }

  Builder& b_;
  const Instruction& dot_;
  const RaggedDot r_;
  const int64_t tile_length_;
  const int64_t tiles_;
  const int64_t pieces_;
  const ElementType type_;  // Of indices.
  Instruction* ends_;
  Instruction* tile_of_piece_;
  Instruction* group_of_piece_;
};

Instruction* Expand(Builder& b, const Instruction& dot) {
  if (Contains(dot.Get(attr::kLhsBatchDims), dot.Get(attr::kLhsRaggedDims)[0])) {
    return b.Make(kDot, dot.shape(), dot.operands().first(2), DotAttributes(dot));
  }
  if (std::ranges::any_of(dot.operands(), IsEmpty)) return b.Zeros(dot.shape());
  return Pack(b, dot.shape(), {RaggedDotBuilder(b, dot).Build()});
}

}  // namespace

absl::StatusOr<bool> ExpandRaggedDots(Module& module) {
  return ExpandEach(module, kRaggedDot, Expand);
}

}  // namespace hilo
