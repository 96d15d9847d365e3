#include "passes/loops/sparse_term.h"

#include <algorithm>
#include <utility>

#include "passes/loops/extension.h"
#include "passes/loops/footprint.h"
#include "passes/loops/negative_zeros.h"
#include "passes/loops/sparse_moves.h"
#include "passes/rewritable.h"

namespace hilo {
namespace {

// Below this size a pass over the array costs less than the kernels that would replace it. The two
// figures are estimates, and were not measured.
constexpr int64_t kLeastElements = 256;
constexpr double kLeastSparsity = 8;
constexpr int kMostParts = 64;  // Of one term. It bounds the search and the recursion.

bool IsPaddedWithZeros(const Instruction& value) {
  const auto only_adds_edges = [](const PaddingDimension& padding) {
    return padding.low >= 0 && padding.high >= 0 && padding.interior == 0;
  };
  return value.is(Opcode::kPad) && IsZeros(*value.operand(1)) &&
         std::ranges::all_of(value.Get(attr::kPadding), only_adds_edges);
}

// A conditional, and which of its arrays a value is.
struct BranchResult {
  Instruction* conditional = nullptr;
  int64_t index = 0;

  Instruction* In(int64_t branch) const {
    Instruction* root = conditional->called_computation(branch)->root();
    return root->is(Opcode::kTuple) ? root->operand(index) : root;
  }
  int64_t branches() const { return conditional->operand_count() - 1; }
};

std::optional<BranchResult> MatchBranchResult(Instruction* value) {
  const bool is_element = value->is(Opcode::kGetTupleElement);
  Instruction* conditional = is_element ? value->operand(0) : value;
  if (!conditional->is(Opcode::kConditional) || conditional->shape().nesting() > 1 ||
      IsPinned(*conditional)) {
    return std::nullopt;
  }
  for (const Computation* branch : conditional->called_computations()) {
    if (is_element != branch->root()->is(Opcode::kTuple)) return std::nullopt;
  }
  return BranchResult{conditional, is_element ? value->tuple_index() : 0};
}

bool HasLoop(Instruction* end, const Chain& chain) {
  for (; end != chain.start; end = end->operand(0)) {
    if (end->is(Opcode::kGetTupleElement)) return true;
  }
  return false;
}

// How many elements `term` writes, or nothing if it is no sparse term. `parts_left` bounds the
// search.
std::optional<double> ElementsWritten(Instruction* term, bool is_in_branch, int& parts_left) {
  if (IsZeros(*term)) return 0;
  if (IsMove(*term)) return ElementsWrittenUnderMoves(*term, parts_left);
  if (--parts_left < 0 || IsPinned(*term)) return std::nullopt;
  const auto with = [&](std::optional<double> count, Instruction* other, bool other_is_in_branch) {
    const std::optional<double> more =
        count ? ElementsWritten(other, other_is_in_branch, parts_left) : std::nullopt;
    return more ? std::optional(*count + *more) : std::nullopt;
  };
  if (IsPaddedWithZeros(*term)) return term->operand(0)->shape().element_count();
  if (term->is(Opcode::kAdd)) {
    return with(with(0, term->operand(0), is_in_branch), term->operand(1), is_in_branch);
  }
  if (const std::optional<BranchResult> result = MatchBranchResult(term)) {
    std::optional<double> count = 0;
    for (int64_t i = 0; i < result->branches(); ++i) count = with(count, result->In(i), true);
    return count;
  }
  // A chain is moved onto another start, so it may start only from zeros, whose signs are known.
  const Chain chain = FindChain(term);
  if (!IsZeros(*chain.start) || (is_in_branch && HasLoop(term, chain))) return std::nullopt;
  return chain.elements_written;
}

// Whether each place of `term` is written once, so that it can be added as it is written.
bool IsOneUpdate(const Instruction& term) {
  if (term.is(Opcode::kReshape)) return IsOneUpdate(*term.operand(0));
  if (IsPaddedWithZeros(term)) return true;
  const bool is_unique = term.is(Opcode::kScatter) && term.Get(attr::kUniqueIndices);
  return IsUpdate(term) && (is_unique || term.is(Opcode::kDynamicUpdateSlice)) &&
         IsZeros(*term.operand(0));
}

bool LiesInMemory(const Instruction& value) {
  switch (value.opcode()) {
    case Opcode::kConditional:
    case Opcode::kDynamicUpdateSlice:
    case Opcode::kGetTupleElement:
    case Opcode::kParameter:
    case Opcode::kReshape:
    case Opcode::kScatter: return true;
    default: return false;
  }
}

Instruction* SparseOperand(const Instruction& add) {
  const Shape& shape = add.shape();
  if (!add.is(Opcode::kAdd) || shape.element_count() < kLeastElements ||
      !HasKnownZeros(shape.type()) || IsPinned(add) || add.operand(0)->shape() != shape ||
      add.operand(1)->shape() != shape) {
    return nullptr;
  }
  for (Instruction* term : {add.operand(1), add.operand(0)}) {
    if (term->uses().size() != 1 || IsZeros(*term)) continue;
    int parts_left = kMostParts;
    const std::optional<double> written = ElementsWritten(term, /*is_in_branch=*/false, parts_left);
    if (written && *written * kLeastSparsity <= static_cast<double>(shape.element_count())) {
      return term;
    }
  }
  return nullptr;
}

// The signs of the zeros in a term do not matter, since the array that it is added to has no -0.
class SparseAdder {
 public:
  SparseAdder(Builder& b, Instruction* loop) : b_(b), loop_(loop) {}

  Instruction* Add(Instruction* dense, Instruction* term) {
    if (IsZeros(*term)) return dense;
    if (IsOneUpdate(*term)) return AddOneUpdate(dense, *term);
    if (IsMove(*term)) return Add(dense, WithoutMoves(term));
    if (MatchBranchResult(term)) return Add(dense, OutOfBranches(term));
    if (term->is(Opcode::kAdd)) {
      Instruction* first = Add(b_.Zeros(term->shape()), term->operand(0));
      return Add(dense, Add(first, term->operand(1)));
    }
    return IsZeros(*dense) ? term : AddThroughScratch(dense, term);
  }

 private:
  Instruction* AddOneUpdate(Instruction* dense, const Instruction& term) {
    if (term.is(Opcode::kReshape)) {
      const Instruction& source = *term.operand(0);
      Instruction* sum = AddOneUpdate(b_.Reshape(dense, source.shape().dimensions()), source);
      return b_.Reshape(sum, term.shape().dimensions());
    }
    if (term.is(Opcode::kScatter)) {
      return b_.Make(Opcode::kScatter, dense->shape(), {dense, term.operand(1), term.operand(2)},
                     term.attributes(), {b_.ScalarBinary(Opcode::kAdd, term.shape().type())});
    }
    Instruction* window = term.operand(term.is(Opcode::kPad) ? 0 : 1);
    Instructions starts(term.operands().begin() + 2, term.operands().end());
    for (const PaddingDimension& padding : term.Get(attr::kPadding)) {
      starts.push_back(b_.Integer(ElementType::kS64, padding.low));
    }
    Instruction* old = b_.DynamicSlice(dense, starts, window->shape().dimensions());
    return b_.DynamicUpdateSlice(dense, b_.Add(old, window), starts);
  }

  // Runs the chain on scratch in place of fresh zeros, and then for each of its footprints:
  //
  //   dense[places] = dense[places] + scratch[places];  scratch[places] = 0
  //
  // A place that is twice in one footprint is given the same sum twice. One that is in two
  // footprints has 0 added the second time.
  Instruction* AddThroughScratch(Instruction* dense, Instruction* term) {
    const std::vector<UpdateFootprint> footprints = RecordFootprints(term);
    const Chain chain = FindChain(term);
    Instruction* carry = AddCarry(*loop_, Builder(*loop_).Zeros(chain.start->shape()));
    chain.first_use.user->SetOperand(chain.first_use.index, carry);
    Instruction* scratch = term;
    for (const UpdateFootprint& footprint : footprints) {
      Instruction* old = ReadPlaces(b_, dense, footprint);
      dense = WritePlaces(b_, dense, footprint, b_.Add(old, ReadPlaces(b_, scratch, footprint)));
      scratch = WritePlaces(b_, scratch, footprint, b_.Zeros(old->shape()));
    }
    SetNextValue(*loop_, *carry, b_.Reshape(scratch, carry->shape().dimensions()));
    return dense;
  }

  // Lets a conditional give the updates and their places, and builds the term from those after it.
  // The branches that do not run give zeros as their updates.
  static Instruction* OutOfBranches(Instruction* term) {
    const BranchResult result = *MatchBranchResult(term);
    OwnCallees(*result.conditional);
    Instructions in_branches;
    for (int64_t i = 0; i < result.branches(); ++i) in_branches.push_back(result.In(i));
    Builder b(*result.conditional);
    Instruction* sum = nullptr;
    for (Instruction* part : in_branches) {
      if (IsZeros(*part)) continue;
      Instruction* outside = CopyOut(b, *result.conditional, part);
      sum = sum ? b.Add(sum, outside) : outside;
    }
    return sum ? sum : b.Zeros(in_branches[0]->shape());
  }

  static Instruction* CopyOut(Builder& b, Instruction& conditional, Instruction* term) {
    if (IsZeros(*term)) return b.Zeros(term->shape());
    if (IsMove(*term)) return CopyOut(b, conditional, WithoutMoves(term));
    if (MatchBranchResult(term)) return CopyOut(b, conditional, OutOfBranches(term));
    Instructions operands;
    for (int64_t i = 0; i < term->operand_count(); ++i) {
      const bool is_term = term->is(Opcode::kAdd) || (i == (term->is(Opcode::kPad) ? 1 : 0));
      Instruction* operand = term->operand(i);
      operands.push_back(is_term ? CopyOut(b, conditional, operand)
                                 : AddResult(conditional, operand));
    }
    Instruction* copy = b.Make(term->opcode(), term->shape(), operands, term->attributes(),
                               term->called_computations());
    // The indices of a branch that does not run are all 0.
    copy->mutable_attributes().Erase(AttributeId::kUniqueIndices);
    return copy;
  }

  Builder& b_;
  Instruction* const loop_;
};

}  // namespace

std::optional<SparseSum> MatchSparseSum(const Instruction& add) {
  Instruction* term = SparseOperand(add);
  if (!term) return std::nullopt;
  Instruction* dense = add.operand(add.operand(1) == term ? 0 : 1);
  if (!LiesInMemory(*dense) && !SparseOperand(*dense)) return std::nullopt;
  return SparseSum{dense, term, !IsOneUpdate(*term)};
}

Instruction* AddInPlace(Builder& b, const SparseSum& sum, Instruction* loop) {
  return SparseAdder(b, loop).Add(sum.dense, sum.term);
}

}  // namespace hilo
