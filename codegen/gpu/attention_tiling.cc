#include "codegen/gpu/attention_tiling.h"

#include <algorithm>
#include <numeric>

#include "codegen/gpu/fusion_kernel.h"
#include "ir/contraction.h"
#include "ir/reducer.h"
#include "ir/status.h"
#include "ir/worklist.h"

namespace hilo {
namespace {

using Kind = KernelStage::Kind;
using Matmul = AttentionTiling::Matmul;
using Pass = AttentionTiling::Pass;

constexpr int kMostWarps = 4;
constexpr int kMostColumns = 64;
constexpr int kFewestColumns = 16;
// Of a thread's 255 registers. The rest hold operands, addresses and the elementwise work.
constexpr int kMostSumRegisters = 128;
constexpr int kMostSumAndScoreRegisters = 128;
constexpr int kMostRunsOfThread = 8;  // Of one operand, for one tile.
// Two blocks then fit on a multiprocessor of sm_90, and code for sm_80 also runs on sm_86.
constexpr int64_t kMostSharedBytes = 99 << 10;
// Each launch of a split kernel combines the partial sums of the one before, in every block.
// Splits may be half as long where multiprocessors would otherwise be idle.
constexpr int64_t kFewestColumnsOfSplit = 128;
constexpr int64_t kMostSplits = 64;

Matmul Describe(const Instruction* dot, int64_t features, const MatrixInstruction* instruction) {
  const int least = std::max(kFewestColumns, instruction != nullptr ? instruction->k : 0);
  return {dot, instruction, features, std::max(least, static_cast<int>(CeilPowerOfTwo(features)))};
}

std::vector<Matmul> DescribeOuterMatmuls(const KernelPlan& plan, const Target& target) {
  std::vector<const Instruction*> dots;
  std::vector<const MatrixInstruction*> instructions;
  for (const KernelStage& stage : plan.stages) {
    if (stage.kind != Kind::kOuterMatmul) continue;
    dots.push_back(stage.instructions[0]);
    instructions.push_back(ChooseMatrixInstruction(*dots.back(), target));
  }
  // Their sums meet element by element, so they must lie alike.
  const bool lie_alike = std::ranges::all_of(instructions, [&](const MatrixInstruction* each) {
    return each != nullptr && each->sums == instructions[0]->sums;
  });
  std::vector<Matmul> matmuls;
  for (size_t i = 0; i < dots.size(); ++i) {
    matmuls.push_back(
        Describe(dots[i], StepCount(*dots[i]), lie_alike ? instructions[i] : nullptr));
  }
  return matmuls;
}

// The outer matmuls that a pass reads, other than through the finished sweeps.
std::vector<int> ScoresOf(const Pass& pass, const KernelPlan& plan,
                          absl::Span<const Matmul> outer) {
  UniqueWorklist<const Instruction*> pending;
  for (const Instruction* reduce : pass.reduces) pending.Push(reduce->operand(0));
  for (const Matmul& matmul : pass.row_matmuls) pending.Push(matmul.dot->operand(0));
  const auto is_in_stage = [&](const Instruction* instruction) {
    return std::ranges::any_of(plan.stages, [&](const KernelStage& stage) {
      return std::ranges::count(stage.instructions, instruction) > 0;
    });
  };
  std::vector<int> scores;
  while (const Instruction* instruction = pending.Pop()) {
    const auto found = std::ranges::find(outer, instruction, &Matmul::dot);
    if (found != outer.end()) scores.push_back(static_cast<int>(found - outer.begin()));
    if (is_in_stage(instruction)) continue;
    for (const Instruction* operand : instruction->operands()) pending.Push(operand);
  }
  std::ranges::sort(scores);
  return scores;
}

int RegistersOfThread(const Matmul& matmul, int columns, const Target& target) {
  return AttentionTiling::kRowsOfWarp * columns * ByteWidth(AccumulatorType(*matmul.dot)) / 4 /
         target.warp_size;
}

int SumRegisters(const Pass& pass, const KernelPlan& plan, const Target& target) {
  int registers = 0;
  for (const Matmul& matmul : pass.row_matmuls)
    registers += RegistersOfThread(matmul, matmul.padded_features, target);
  return plan.row_length > kLongestChain ? 2 * registers : registers;  // A long sum has two levels.
}

// Two row matmuls share a pass, and so the scores, if their sums fit in the registers.
std::vector<Pass> MakePasses(const KernelPlan& plan, const Target& target,
                             absl::Span<const Matmul> outer) {
  std::vector<Pass> passes;
  for (const KernelStage& stage : plan.stages) {
    HILO_CHECK(stage.kind != Kind::kColumnMatmul);
    if (stage.kind == Kind::kSweep) passes.push_back({.reduces = stage.instructions});
    if (stage.kind != Kind::kRowMatmul) continue;
    const Instruction* dot = stage.instructions[0];
    const MatrixInstruction* instruction = ChooseMatrixInstruction(*dot, target);
    if (instruction != nullptr && instruction->k > kFewestColumns) instruction = nullptr;
    const Pass own = {
        .row_matmuls = {Describe(dot, dot->shape().dimensions().back(), instruction)}};
    const bool joins =
        !passes.empty() && passes.back().row_matmuls.size() == 1 &&
        SumRegisters(passes.back(), plan, target) + SumRegisters(own, plan, target) <=
            kMostSumRegisters;
    if (!joins) passes.emplace_back();
    passes.back().row_matmuls.push_back(own.row_matmuls[0]);
  }
  if (passes.empty()) passes.emplace_back();
  for (Pass& pass : passes) pass.scores = ScoresOf(pass, plan, outer);
  // The first pass also writes the scores that are wanted in memory.
  passes[0].scores.resize(outer.size());
  std::iota(passes[0].scores.begin(), passes[0].scores.end(), 0);
  return passes;
}

bool FitsRegisters(const AttentionTiling& tiling, const KernelPlan& plan, const Target& target) {
  const auto is_quick_to_load = [&](const Matmul& matmul) {
    const int64_t run =
        std::gcd<int64_t>(matmul.features, target.vector_bytes / ByteWidth(matmul.input()));
    return tiling.columns * matmul.padded_features / run <=
           kMostRunsOfThread * tiling.warps * target.warp_size;
  };
  return std::ranges::all_of(tiling.outer_matmuls, is_quick_to_load) &&
         std::ranges::all_of(tiling.passes, [&](const Pass& pass) {
           int scores = 0;
           for (const int i : pass.scores)
             scores += RegistersOfThread(tiling.outer_matmuls[i], tiling.columns, target);
           return SumRegisters(pass, plan, target) + scores <= kMostSumAndScoreRegisters &&
                  std::ranges::all_of(pass.row_matmuls, is_quick_to_load);
         });
}

bool FitsSharedMemory(const AttentionTiling& tiling, const Target& target) {
  return std::ranges::all_of(tiling.passes, [&](const Pass& pass) {
    return tiling.ResidentBytes(pass) + tiling.WorkingBytes(pass, target) <=
           std::min(target.max_shared_memory_bytes, kMostSharedBytes);
  });
}

int64_t BlocksOf(const AttentionTiling& tiling, const KernelPlan& plan) {  // Of one split.
  return plan.batch * CeilDiv(plan.rows, tiling.rows());
}

// It starts from the largest tile, and gives up first columns, then the second stage, then rows.
void ChooseTile(AttentionTiling& tiling, const KernelPlan& plan, const Target& target) {
  tiling.warps = static_cast<int>(std::min<int64_t>(
      CeilPowerOfTwo(CeilDiv(plan.rows, AttentionTiling::kRowsOfWarp)), kMostWarps));
  tiling.columns = static_cast<int>(
      std::clamp<int64_t>(CeilPowerOfTwo(plan.row_length), kFewestColumns, kMostColumns));
  tiling.stages = 2;
  // Fewer rows share each key, but no multiprocessor is idle.
  while (tiling.warps > 1 && BlocksOf(tiling, plan) < target.multiprocessors) tiling.warps /= 2;
  while (tiling.columns > kFewestColumns &&
         !(FitsRegisters(tiling, plan, target) && FitsSharedMemory(tiling, target))) {
    tiling.columns /= 2;
  }
  if (!FitsSharedMemory(tiling, target)) tiling.stages = 1;
  while (tiling.warps > 1 && !FitsSharedMemory(tiling, target)) tiling.warps /= 2;
}

// A step of decoding has few rows, and too few blocks unless they divide the keys.
void ChooseSplits(AttentionTiling& tiling, const KernelPlan& plan, const Target& target) {
  const int64_t blocks = BlocksOf(tiling, plan);
  const int64_t tiles = CeilDiv(plan.row_length, tiling.columns);
  int64_t splits = 1;
  if (blocks * tiling.warps * target.warp_size < ThreadsToStart(target)) {
    const int64_t wanted = CeilDiv(ThreadsToFill(target), blocks * tiling.warps * target.warp_size);
    const int64_t columns = kFewestColumnsOfSplit / (blocks < target.multiprocessors ? 2 : 1);
    splits = std::clamp<int64_t>(plan.row_length / columns, 1, std::min(wanted, kMostSplits));
  }
  tiling.tiles_of_split = CeilDiv(tiles, splits);
  tiling.splits = CeilDiv(tiles, tiling.tiles_of_split);
  if (tiling.splits == 1) return;

  // A sweep's total is known only in the launch after it.
  if (!tiling.passes.back().reduces.empty()) tiling.passes.emplace_back();
  // With so few rows the scores are smaller than the keys, and cheaper to read again.
  const auto is_smaller = [&](const Matmul& matmul) {
    return plan.rows * ByteWidth(AccumulatorType(*matmul.dot)) <=
           matmul.features * ByteWidth(matmul.input());
  };
  if (!std::ranges::all_of(tiling.outer_matmuls, is_smaller)) return;
  for (size_t i = 1; i < tiling.passes.size(); ++i) tiling.passes[i].loads_scores = true;
}

MatrixInstruction InstructionOf(const Matmul& matmul, const Target& target, int columns) {
  return matmul.instruction != nullptr
             ? *matmul.instruction
             : MultiplyAddsAsMatrixInstruction(matmul.input(), target, columns);
}

}  // namespace

ElementType AttentionTiling::Matmul::input() const {
  return instruction != nullptr ? instruction->input : AccumulatorType(*dot);
}

BlockMatmul AttentionTiling::OuterMatmul(const Matmul& matmul, const Target& target) const {
  return {InstructionOf(matmul, target, columns),
          target,
          {.size = rows(), .warps = warps, .may_be_permuted = false},
          {.size = columns, .may_be_permuted = false},
          matmul.padded_features};
}

BlockMatmul AttentionTiling::RowMatmul(const Matmul& matmul, const Target& target,
                                       bool is_along_steps) const {
  const FragmentLayout scores = OuterMatmul(outer_matmuls[0], target).sum_layout();
  return {InstructionOf(matmul, target, matmul.padded_features),
          target,
          {.size = rows(), .warps = warps, .may_be_permuted = false},
          {.size = matmul.padded_features, .is_contiguous_along_steps = is_along_steps},
          columns,
          &scores};
}

bool AttentionTiling::FeedsFromRegisters(const BlockMatmul& row_matmul,
                                         const Target& target) const {
  return row_matmul.left_layout().thread_bits ==
         OuterMatmul(outer_matmuls[0], target).sum_layout().thread_bits;
}

int AttentionTiling::ResidentBytes(const Pass& pass) const {
  int bytes = 0;
  for (const Matmul& matmul : outer_matmuls) bytes += rows() * matmul.line_bytes();
  return pass.loads_scores ? 0 : bytes;
}

int AttentionTiling::WorkingBytes(const Pass& pass, const Target& target) const {
  int in_loop = 0;
  int afterwards = 0;
  for (const int i : pass.scores) {
    if (!pass.loads_scores) in_loop += stages * columns * outer_matmuls[i].line_bytes();
  }
  for (const Matmul& matmul : pass.row_matmuls) {
    in_loop += stages * columns * matmul.line_bytes();
    if (!FeedsFromRegisters(RowMatmul(matmul, target, /*is_along_steps=*/false), target)) {
      in_loop += rows() * columns * ByteWidth(matmul.input());
    }
    afterwards = std::max(
        afterwards, kRowsOfWarp * matmul.padded_features * ByteWidth(AccumulatorType(*matmul.dot)));
  }
  return std::max(in_loop, afterwards);
}

AttentionTiling ChooseAttentionTiling(const KernelPlan& plan, const Target& target) {
  AttentionTiling tiling = {.outer_matmuls = DescribeOuterMatmuls(plan, target)};
  HILO_CHECK(!tiling.outer_matmuls.empty());
  tiling.passes = MakePasses(plan, target, tiling.outer_matmuls);
  ChooseTile(tiling, plan, target);
  ChooseSplits(tiling, plan, target);
  return tiling;
}

}  // namespace hilo
