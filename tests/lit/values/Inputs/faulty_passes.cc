// Passes that each make one mistake of a kind that real simplifiers have made.
#include "passes/plugin.h"
#include "passes/rewrite.h"

namespace hilo {
namespace {

using enum Opcode;

bool IsZeros(const Instruction* x) {
  while (x->is(kBroadcast)) x = x->operand(0);
  return x->is(kConstant) && x->shape().is_scalar() && x->literal().GetDouble(0) == 0;
}

// x + 0 => x, but -0 + 0 is 0.
Instruction* DropZero(Rewriter&, const Instruction& x) {
  return x.is(kAdd) && IsZeros(x.operand(1)) ? x.operand(0) : nullptr;
}

// |x * x| => x * x, but the square of an integer can wrap around.
Instruction* DropAbs(Rewriter&, const Instruction& x) {
  if (!x.is(kAbs) || !x.operand(0)->is(kMultiply)) return nullptr;
  Instruction* product = x.operand(0);
  return product->operand(0) == product->operand(1) ? product : nullptr;
}

// -x + y => x - y, which should be y - x.
Instruction* MakeSubtract(Rewriter& r, const Instruction& x) {
  if (!x.is(kAdd) || !x.operand(0)->is(kNegate)) return nullptr;
  return r->Subtract(x.operand(0)->operand(0), x.operand(1));
}

// max(x, y) => x > y ? x : y, which drops a NaN in x. It does keep the order of the zeros.
Instruction* MakeSelect(Rewriter& r, const Instruction& x) {
  if (!x.is(kMaximum) || !IsZeros(x.operand(1))) return nullptr;
  return r->Select(r->Compare(Direction::kGt, x.operand(0), x.operand(1)), x.operand(0),
                   x.operand(1));
}

// x[a:b][c:d] => x[a + c - 1:a + d - 1], which is off by one.
Instruction* MergeSlices(Rewriter& r, const Instruction& x) {
  if (!x.is(kSlice) || !x.operand(0)->is(kSlice) || x.shape().rank() != 1) return nullptr;
  const SliceRange outer = x.Get(attr::kSlice)[0];
  const int64_t offset = x.operand(0)->Get(attr::kSlice)[0].start - 1;
  if (offset < 0) return nullptr;
  return r->Slice(x.operand(0)->operand(0), {{outer.start + offset, outer.limit + offset}});
}

// The sum of x[0:n] as the sum of its last n - `skipped` elements, added one by one from the end.
// That is allowed if none is skipped.
template <int64_t skipped>
Instruction* UnrollSum(Rewriter& r, const Instruction& x) {
  if (!x.is(kReduce) || x.operand(0)->shape().rank() != 1) return nullptr;
  Instruction* sum = x.operand(1);
  for (int64_t i = x.operand(0)->shape().dimension(0); i-- > skipped;) {
    sum = r->Add(sum, r->Reshape(r->Slice(x.operand(0), {{i, i + 1}}), {}));
  }
  return sum;
}

template <Instruction* (*rule)(Rewriter&, const Instruction&)>
absl::StatusOr<bool> Apply(Module& module) {
  return Rewrite(module, rule);
}

absl::StatusOr<bool> DropZeroSilently(Module& module) {
  Rewrite(module, DropZero);
  return false;
}

absl::Status RegisterFaultyPasses(PassRegistry& registry) {
  for (const PassDefinition& pass : {
           PassDefinition{"drop-zero", "Loses the sign of a zero", Apply<DropZero>},
           PassDefinition{"drop-zero-silently", "Does so, and reports no change", DropZeroSilently},
           PassDefinition{"drop-abs", "Forgets that integers wrap", Apply<DropAbs>},
           PassDefinition{"make-subtract", "Swaps two operands", Apply<MakeSubtract>},
           PassDefinition{"make-select", "Drops a NaN", Apply<MakeSelect>},
           PassDefinition{"merge-slices", "Is off by one", Apply<MergeSlices>},
           PassDefinition{"unroll-sum", "Regroups a sum, which is allowed", Apply<UnrollSum<0>>},
           PassDefinition{"shorten-sum", "Regroups a sum, and loses a term", Apply<UnrollSum<1>>},
       }) {
    if (absl::Status status = registry.Register(pass); !status.ok()) return status;
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace hilo

HILO_PASS_PLUGIN(registry) { return hilo::RegisterFaultyPasses(registry); }
