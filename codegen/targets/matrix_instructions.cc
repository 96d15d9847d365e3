#include "codegen/targets/matrix_instructions.h"

#include <algorithm>
#include <string>

namespace hilo {
namespace {

using enum ElementType;
using enum MatrixInstruction::Caveat;
using enum MatrixInstruction::Convention;
using Offsets = std::vector<MatrixOffset>;

struct Row {
  std::vector<std::string_view> architectures;
  MatrixInstruction instruction;
};

// The offsets {0,1} {0,2} ... that make a run of `count` columns.
Offsets Run(int count) {
  Offsets offsets;
  for (int column = 1; column < count; column *= 2) offsets.push_back({0, column});
  return offsets;
}

Offsets operator+(Offsets first, const Offsets& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

// Four threads share a line, and each holds a run of `run` elements of it.
Offsets QuadsOfThreads(int run) { return {{0, run}, {0, 2 * run}, {1, 0}, {2, 0}, {4, 0}}; }

// mma.sync.m16n8, whose k is 32 bytes.
MatrixInstruction Mma(std::string_view intrinsic, ElementType input, ElementType sum,
                      Type parameter, MatrixInstruction::Caveat caveat = kNone) {
  const int run = 4 / ByteWidth(input);
  return {.intrinsic = intrinsic,
          .m = 16,
          .n = 8,
          .k = 8 * run,
          .input = input,
          .sum = sum,
          .a = {QuadsOfThreads(run), Run(run) + Offsets{{8, 0}, {0, 4 * run}}},
          .b = {QuadsOfThreads(run), Run(run) + Offsets{{0, 4 * run}}},
          .sums = {QuadsOfThreads(2), {{0, 1}, {8, 0}}},
          .convention = kRegisterLists,
          .input_parameter = parameter,
          .caveat = caveat};
}

MatrixInstruction MmaF64() {
  return {.intrinsic = "llvm.nvvm.mma.m8n8k4.row.col.f64",
          .m = 8,
          .n = 8,
          .k = 4,
          .input = kF64,
          .sum = kF64,
          .a = {QuadsOfThreads(1), {}},
          .b = {QuadsOfThreads(1), {}},
          .sums = {QuadsOfThreads(2), {{0, 1}}},
          .convention = kRegisterLists,
          .input_parameter = Type::Float(64)};
}

// In all of AMD's, the first 16 threads have a row of each input and a column of the sums.
Offsets SixteenRows() { return {{1, 0}, {2, 0}, {4, 0}, {8, 0}}; }

// v_mfma 16x16, in which each thread has `run` steps.
MatrixInstruction Mfma(std::string_view intrinsic, int run, ElementType input, ElementType sum,
                       Type parameter, MatrixInstruction::Caveat caveat = kNone) {
  const FragmentLayout inputs = {SixteenRows() + Offsets{{0, run}, {0, 2 * run}}, Run(run)};
  const FragmentLayout sums =
      sum == kF64 ? FragmentLayout{Run(16) + Offsets{{1, 0}, {2, 0}}, {{4, 0}, {8, 0}}}
                  : FragmentLayout{Run(16) + Offsets{{4, 0}, {8, 0}}, {{1, 0}, {2, 0}}};
  return {intrinsic, 16,    16, 4 * run, input, sum, inputs, inputs, sums, kVectorsAndModifiers,
          parameter, caveat};
}

MatrixInstruction WmmaOfGfx11(std::string_view intrinsic, ElementType input, Type element) {
  const FragmentLayout inputs = {SixteenRows() + Offsets{{0, 0}}, Run(16)};
  const FragmentLayout sums = {Run(16) + Offsets{{1, 0}}, {{2, 0}, {4, 0}, {8, 0}}};
  return {
      intrinsic, 16, 16, 16, input, kF32, inputs, inputs, sums, kVectors, element.WithLanes(16)};
}

MatrixInstruction WmmaOfGfx12(std::string_view intrinsic, ElementType input, Type element) {
  const FragmentLayout inputs = {SixteenRows() + Offsets{{0, 4}}, {{0, 1}, {0, 2}, {0, 8}}};
  const FragmentLayout sums = {Run(16) + Offsets{{8, 0}}, {{1, 0}, {2, 0}, {4, 0}}};
  return {intrinsic, 16, 16, 16, input, kF32, inputs, inputs, sums, kVectors, element.WithLanes(8)};
}

std::vector<Row> MakeRows() {
  using Names = std::vector<std::string_view>;
  const Names from_sm_89 = {"sm_89", "sm_90", "sm_100", "sm_103", "sm_120", "sm_121"};
  Names from_sm_80 = {"sm_80", "sm_86", "sm_87"};
  from_sm_80.insert(from_sm_80.end(), from_sm_89.begin(), from_sm_89.end());
  const Names from_gfx942 = {"gfx942", "gfx950"};
  const Names from_gfx90a = {"gfx90a", "gfx942", "gfx950"};
  const Names gfx11 = {"gfx1100", "gfx1101", "gfx1102", "gfx1151"};
  const Names gfx12 = {"gfx1200", "gfx1201"};

  constexpr Type kWord = Type::Unsigned(32);
  constexpr Type kTwoWords = Type::Unsigned(64);
  constexpr Type kHalf = Type::Float(16);
  constexpr Type kCode = Type::Unsigned(16);  // The intrinsics take a bf16 as its bits.
  constexpr std::string_view kMfmaF16 = "llvm.amdgcn.mfma.f32.16x16x16f16";
  constexpr std::string_view kMfmaBF16 = "llvm.amdgcn.mfma.f32.16x16x16bf16.1k";
  constexpr std::string_view kWmmaF16 = "llvm.amdgcn.wmma.f32.16x16x16.f16";
  constexpr std::string_view kWmmaBF16 = "llvm.amdgcn.wmma.f32.16x16x16.bf16";
  return {
      {from_sm_80, Mma("llvm.nvvm.mma.m16n8k32.row.col.s8", kS8, kS32, kWord)},
      {from_sm_89,
       Mma("llvm.nvvm.mma.m16n8k32.row.col.f32.e4m3.e4m3.f32", kF8E4M3FN, kF32, kWord, kShortSums)},
      {from_sm_89,
       Mma("llvm.nvvm.mma.m16n8k32.row.col.f32.e5m2.e5m2.f32", kF8E5M2, kF32, kWord, kShortSums)},
      {from_sm_80, Mma("llvm.nvvm.mma.m16n8k16.row.col.bf16", kBF16, kF32, kWord)},
      {from_sm_80, Mma("llvm.nvvm.mma.m16n8k16.row.col.f32.f32", kF16, kF32, kHalf.WithLanes(2))},
      {from_sm_80, Mma("llvm.nvvm.mma.m16n8k8.row.col.tf32", kF32, kF32, kWord, kRoundsToTf32)},
      {from_sm_80, MmaF64()},

      {from_gfx942, Mfma("llvm.amdgcn.mfma.i32.16x16x32.i8", 8, kS8, kS32, kTwoWords)},
      {{"gfx942"}, Mfma("llvm.amdgcn.mfma.f32.16x16x32.fp8.fp8", 8, kF8E4M3FNUZ, kF32, kTwoWords)},
      {{"gfx942"}, Mfma("llvm.amdgcn.mfma.f32.16x16x32.bf8.bf8", 8, kF8E5M2FNUZ, kF32, kTwoWords)},
      {from_gfx942, Mfma(kMfmaBF16, 4, kBF16, kF32, kCode.WithLanes(4))},
      {from_gfx942, Mfma(kMfmaF16, 4, kF16, kF32, kHalf.WithLanes(4))},
      {{"gfx90a"}, Mfma(kMfmaBF16, 4, kBF16, kF32, kCode.WithLanes(4), kFlushesDenormals)},
      {{"gfx90a"}, Mfma(kMfmaF16, 4, kF16, kF32, kHalf.WithLanes(4), kFlushesDenormals)},
      {from_gfx90a, Mfma("llvm.amdgcn.mfma.f32.16x16x4f32", 1, kF32, kF32, Type::Float(32))},
      {from_gfx90a, Mfma("llvm.amdgcn.mfma.f64.16x16x4f64", 1, kF64, kF64, Type::Float(64))},

      {gfx11, WmmaOfGfx11(kWmmaBF16, kBF16, kCode)},
      {gfx11, WmmaOfGfx11(kWmmaF16, kF16, kHalf)},
      {gfx12, WmmaOfGfx12(kWmmaBF16, kBF16, kCode)},
      {gfx12, WmmaOfGfx12(kWmmaF16, kF16, kHalf)},
  };
}

}  // namespace

MatrixOffset FragmentLayout::OffsetOf(int element) const {
  MatrixOffset offset;
  for (size_t bit = 0; bit < element_bits.size(); ++bit) {
    if ((element >> bit & 1) != 0) offset = offset + element_bits[bit];
  }
  return offset;
}

FragmentLayout FragmentLayout::Transposed() const {
  FragmentLayout transposed = *this;
  for (MatrixOffset& offset : transposed.thread_bits) offset = offset.Transposed();
  for (MatrixOffset& offset : transposed.element_bits) offset = offset.Transposed();
  return transposed;
}

std::vector<const MatrixInstruction*> MatrixInstructionsOf(std::string_view arch) {
  static const std::vector<Row>& rows = *new std::vector<Row>(MakeRows());
  std::vector<const MatrixInstruction*> found;
  for (const Row& row : rows) {
    if (std::ranges::count(row.architectures, arch) > 0) found.push_back(&row.instruction);
  }
  return found;
}

}  // namespace hilo
