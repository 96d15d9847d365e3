// Lets a staged kernel skip the columns that a mask hides, where that changes no value.
//
// Skipping is not always right. A row that is hidden as a whole has a softmax of 1 / C everywhere,
// and a hidden infinite value makes 0 * inf, which is NaN. So a kernel first runs its sweeps over
// the visible columns, and then bounds what any hidden column would have added:
//
//   s = q k'                  in [-B, B], where B = 2 * K * max|q| * max|k|
//   x = s + mask              in [-1e9 - B, -1e9 + B]
//   m = max of x              stays, if that is all below the m of the visible columns
//   e = exp(x - m)            in [0, 0], so the sum of e stays
//   o = (e / sum) v           stays, if e / sum is in [0, 0] and v is finite
//
// If a bound fails, the kernel runs the sweeps again over all columns.
#ifndef HILO_CODEGEN_KERNEL_STAGE_MASK_H_
#define HILO_CODEGEN_KERNEL_STAGE_MASK_H_

#include <optional>

#include "absl/container/flat_hash_map.h"
#include "codegen/kernel/elemental.h"
#include "ir/stage_walk.h"

namespace hilo {

class StageMask {
 public:
  // The largest magnitude in an operand of a matmul, or NaN if it holds one. A scalar of the dot's
  // accumulator type, which covers at least the current rows and all columns.
  using Magnitude = absl::FunctionRef<Value(const Instruction& dot, int64_t operand)>;

  // Finds a select that gives a constant where its condition, which needs no stage, says so, and
  // behind which all terms of the stages can be bounded. `any` is from AnyPoint.
  static std::optional<StageMask> Find(IndexContext& context, const KernelPlan& plan,
                                       const StagePoint& any);

  Value IsVisible(ElementalEmitter& emitter, const StagePoint& point) const;

  // For each row of `point`, whose column is not used, whether hidden columns add nothing to any
  // stage. The emitter must know the row's sweeps, as taken over the visible columns.
  Value HiddenAddNothing(ElementalEmitter& emitter, const StagePoint& point,
                         Magnitude magnitude) const;

 private:
  // What is known of an element over the hidden columns of one row.
  enum class Knowledge : uint8_t { kExact, kBounded, kNone };
  // If the element may be NaN, so is one of the two.
  struct Bounds {
    Element low;
    Element high;
  };
  using BoundsTable = absl::flat_hash_map<ElementRef, Bounds>;

  StageMask(IndexContext& context, const KernelPlan& plan, const StagePoint& any,
            ElementRef condition, bool hides_if);

  bool IsSameInAllColumns(const ElementRef& element) const;
  // Of a select on the mask, what it gives where that hides.
  std::optional<ElementRef> HiddenBranch(const ElementRef& element) const;
  Knowledge Classify(const ElementRef& element) const;
  Bounds EmitBounds(ElementalEmitter& emitter, const ElementRef& element, const StagePoint& point,
                    const BoundsTable& known, Magnitude magnitude) const;
  Bounds EmitFormula(const ElementRef& element, const BoundsTable& known) const;

  IndexContext* context_;
  const KernelPlan* plan_;
  StagePoint any_;
  ElementRef condition_;
  bool hides_if_;
  ElementRefs needed_;  // By all terms, in post order.
  absl::flat_hash_map<ElementRef, Knowledge> knowledge_;
};

}  // namespace hilo

#endif  // HILO_CODEGEN_KERNEL_STAGE_MASK_H_
