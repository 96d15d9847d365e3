// What the kernel of a fusion is. The fusion passes decide that once and store it with the fusion's
// body. Buffer assignment, the emitters and the debugger read it with PlanOf.
#ifndef HILO_IR_KERNEL_PLAN_H_
#define HILO_IR_KERNEL_PLAN_H_

#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "ir/instruction.h"

namespace hilo {

// A few instructions of a fusion decide the loops of its kernel: one hero, or several stages. All
// others are elemental: any element can be computed on its own, with a loop if it has steps.
enum class FusionKind : uint8_t {
  kLoop,  // All results have one element count, and each is elemental.
  // The stages are sweeps over each row, with a scalar for each row between them. A result has an
  // element for each row, or one for each position in each row.
  kRow,
  // The stages make and consume a matrix that never reaches memory, as attention does its scores.
  // Each result is an instruction of a stage. See KernelStage.
  kStaged,
  // The hero is a dot or convolution. Results have its element count, and read it where they write.
  kContraction,
  kFft,  // The hero is a transform along one axis (ir/dft.h). Results are as for kContraction.
  // The hero is a solve or factorization (ir/small_matrices.h). Likewise, if it gives one array.
  kSmallMatrices,
  // In the rest, the results are those of the hero.
  kUpdateSlice,
  kConcatenate,
  kScatter,
  kSort,
  kTopK,
  kRunningSum,
};

// One pass over a block of rows. A stage needs only earlier stages, and only in its own rows.
//
// In a kStaged fusion the matrix is [B, R, C]: batch, rows and row length. The instructions of the
// stages have exactly the shapes below, and the elemental instructions between them read an outer
// matmul only at the same (b, r, c), and a sweep only at the same (b, r). Attention is:
//
//   kOuterMatmul   s = q k'
//   kSweep         m = max over c of mask(s)
//   kSweep         l = sum over c of exp(mask(s) - m)
//   kRowMatmul     o = (exp(mask(s) - m) / l) v
struct KernelStage {
  // Stages come in the order of their kinds.
  enum class Kind : uint8_t {
    kOuterMatmul,  // dot([B, R, K], [B, C, K]) -> [B, R, C]. Its operands need no stage.
    // Reduces along the row. In a kStaged fusion: reduce([B, R, E, C]) -> [B, R, E], of one array,
    // with a reducer that is one commutative operation. E is 1, or a few, as for a force in 3D.
    kSweep,
    kRowMatmul,     // dot([B, R, C], [B, C, N]) -> [B, R, N]. Its second operand needs no stage.
    kColumnMatmul,  // dot([B, R, C], [B, R, N]) -> [B, C, N]. Likewise. It sums across blocks.
  };

  Kind kind = Kind::kSweep;
  std::vector<const Instruction*> instructions;  // A matmul has one.
};

struct KernelPlan {
  FusionKind kind = FusionKind::kLoop;
  // The arrays that the kernel writes. Those of a tuple-shaped instruction are get-tuple-elements.
  std::vector<const Instruction*> results;
  const Instruction* hero = nullptr;  // Null for kLoop, kRow and kStaged.

  // The operands whose buffer any one result of the same element count and width may take over,
  // because the kernel reads them only where it is about to write. One entry for each, or none.
  std::vector<bool> overwritable_operands;

  // For kRow and kStaged.
  int64_t batch = 1;  // 1 for kRow.
  int64_t rows = 0;   // In each batch.
  int64_t row_length = 0;
  std::vector<KernelStage> stages;
};

// The plan of a fusion that a fusion pass has made. One that was read from a file has none.
const KernelPlan& PlanOf(const Instruction& fusion);
bool HasPlan(const Instruction& instruction);
void SetPlan(Instruction& fusion, KernelPlan plan);

// The plan for a copy of the body, in which `copy_of` finds each instruction.
KernelPlan CopyPlan(const KernelPlan& plan,
                    absl::FunctionRef<const Instruction*(const Instruction*)> copy_of);

}  // namespace hilo

#endif  // HILO_IR_KERNEL_PLAN_H_
