#include "runtime/gpu/sim/matrix_models.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

namespace hilo::sim {
namespace {

using enum ElementType;
using enum MatrixModel::Arithmetic;
using Coordinates = MatrixModel::Coordinates;
using Operand = MatrixModel::Operand;

// NVIDIA. Four neighbouring lanes make a group, which shares a row of A or D, or a column of B. A
// register holds kPacked elements that follow each other along k.

template <int kPacked>
Coordinates MmaA(int lane, int element) {
  const int word = element / kPacked;
  return {lane / 4 + word % 2 * 8, (word / 2 * 4 + lane % 4) * kPacked + element % kPacked};
}

template <int kPacked>
Coordinates MmaB(int lane, int element) {
  return {(element / kPacked * 4 + lane % 4) * kPacked + element % kPacked, lane / 4};
}

Coordinates MmaD(int lane, int element) {
  return {lane / 4 + element / 2 * 8, lane % 4 * 2 + element % 2};
}

template <int kPacked>
constexpr MatrixModel Mma(std::string_view intrinsic, std::string_view name, ElementType input,
                          ElementType sum, MatrixModel::Arithmetic arithmetic = kExact) {
  return {intrinsic,
          name,
          32,
          16,
          8,
          8 * kPacked,
          input,
          sum,
          {4 * kPacked, MmaA<kPacked>},
          {2 * kPacked, MmaB<kPacked>},
          {4, MmaD},
          arithmetic};
}

// AMD. A lane's number modulo 16 is its row of A, and its column of B and D. The quotient says
// which part of that line it holds.

template <int kRun>
Coordinates RunsOfRow(int lane, int element) {
  return {lane % 16, lane / 16 * kRun + element};
}

template <int kRun>
Coordinates RunsOfColumn(int lane, int element) {
  return {lane / 16 * kRun + element, lane % 16};
}

template <int kParts>
Coordinates InterleavedColumn(int lane, int element) {
  return {element * kParts + lane / 16, lane % 16};
}

template <int kRun>
constexpr MatrixModel Mfma(std::string_view intrinsic, std::string_view name, ElementType input,
                           ElementType sum, MatrixModel::Arithmetic arithmetic = kExact) {
  const Operand d = {4, sum == kF64 ? InterleavedColumn<4> : RunsOfColumn<4>};
  return {intrinsic,
          name,
          64,
          16,
          16,
          4 * kRun,
          input,
          sum,
          {kRun, RunsOfRow<kRun>},
          {kRun, RunsOfColumn<kRun>},
          d,
          arithmetic};
}

// On gfx11 both halves of the wave hold all of A and B.
constexpr MatrixModel Wmma11(std::string_view intrinsic, std::string_view name, ElementType input) {
  const Operand a = {16, [](int lane, int element) { return Coordinates{lane % 16, element}; }};
  const Operand b = {16, [](int lane, int element) { return Coordinates{element, lane % 16}; }};
  return {intrinsic, name, 32, 16, 16, 16, input, kF32, a, b, {8, InterleavedColumn<2>}};
}

// On gfx12 the halves take turns, four steps at a time.
constexpr int StepOnGfx12(int lane, int element) {
  return element / 4 * 8 + lane / 16 * 4 + element % 4;
}

constexpr MatrixModel Wmma12(std::string_view intrinsic, std::string_view name, ElementType input) {
  const Operand a = {8,
                     [](int lane, int i) { return Coordinates{lane % 16, StepOnGfx12(lane, i)}; }};
  const Operand b = {8,
                     [](int lane, int i) { return Coordinates{StepOnGfx12(lane, i), lane % 16}; }};
  return {intrinsic, name, 32, 16, 16, 16, input, kF32, a, b, {8, RunsOfColumn<8>}};
}

constexpr MatrixModel kModels[] = {
    Mma<2>("llvm.nvvm.mma.m16n8k16.row.col.bf16", "mma.m16n8k16.bf16", kBF16, kF32),
    Mma<2>("llvm.nvvm.mma.m16n8k16.row.col.f32.f32", "mma.m16n8k16.f16", kF16, kF32),
    Mma<1>("llvm.nvvm.mma.m16n8k8.row.col.tf32", "mma.m16n8k8.tf32", kF32, kF32, kTf32),
    Mma<4>("llvm.nvvm.mma.m16n8k32.row.col.s8", "mma.m16n8k32.s8", kS8, kS32),
    Mma<4>("llvm.nvvm.mma.m16n8k32.row.col.f32.e4m3.e4m3.f32", "mma.m16n8k32.e4m3", kF8E4M3FN, kF32,
           kShortSums),
    Mma<4>("llvm.nvvm.mma.m16n8k32.row.col.f32.e5m2.e5m2.f32", "mma.m16n8k32.e4m3", kF8E5M2, kF32,
           kShortSums),
    {"llvm.nvvm.mma.m8n8k4.row.col.f64",
     "mma.m8n8k4.f64",
     32,
     8,
     8,
     4,
     kF64,
     kF64,
     {1, MmaA<1>},
     {1, MmaB<1>},
     {2, MmaD},
     kFused},

    Mfma<4>("llvm.amdgcn.mfma.f32.16x16x16bf16.1k", "v_mfma_f32_16x16x16_bf16", kBF16, kF32),
    Mfma<4>("llvm.amdgcn.mfma.f32.16x16x16f16", "v_mfma_f32_16x16x16_f16", kF16, kF32),
    Mfma<1>("llvm.amdgcn.mfma.f32.16x16x4f32", "v_mfma_f32_16x16x4_f32", kF32, kF32, kFused),
    Mfma<1>("llvm.amdgcn.mfma.f64.16x16x4f64", "v_mfma_f64_16x16x4_f64", kF64, kF64, kFused),
    Mfma<8>("llvm.amdgcn.mfma.i32.16x16x32.i8", "v_mfma_i32_16x16x32_i8", kS8, kS32),
    // As on gfx942. The same instructions read other formats on gfx950, where Hilo does not use
    // them.
    Mfma<8>("llvm.amdgcn.mfma.f32.16x16x32.fp8.fp8", "v_mfma_f32_16x16x32_fp8_fp8", kF8E4M3FNUZ,
            kF32),
    Mfma<8>("llvm.amdgcn.mfma.f32.16x16x32.bf8.bf8", "v_mfma_f32_16x16x32_fp8_fp8", kF8E5M2FNUZ,
            kF32),

    Wmma11("llvm.amdgcn.wmma.f32.16x16x16.bf16.v8f32.v16i16", "rdna3 v_wmma_f32_16x16x16_bf16",
           kBF16),
    Wmma11("llvm.amdgcn.wmma.f32.16x16x16.f16.v8f32.v16f16", "rdna3 v_wmma_f32_16x16x16_f16", kF16),
    Wmma12("llvm.amdgcn.wmma.f32.16x16x16.bf16.v8f32.v8i16", "rdna4 v_wmma_f32_16x16x16_bf16",
           kBF16),
    Wmma12("llvm.amdgcn.wmma.f32.16x16x16.f16.v8f32.v8f16", "rdna4 v_wmma_f32_16x16x16_f16", kF16),
};

// A double holds every input and every sum exactly, an s32 too.
struct Matrix {
  static constexpr int kSide = 32;
  double& at(Coordinates place) { return elements[place.row * kSide + place.column]; }
  std::array<double, size_t{kSide} * kSide> elements;
};

template <typename T>
T Read(const std::byte* data) {
  T value;
  std::memcpy(&value, data, sizeof(T));
  return value;
}

double Decode(ElementType type, const std::byte* data) {
  switch (type) {
    case kS8: return Read<int8_t>(data);
    case kS32: return Read<int32_t>(data);
    case kF64: return Read<double>(data);
    case kF32: return Read<float>(data);
    case kBF16: return std::bit_cast<float>(uint32_t{Read<uint16_t>(data)} << 16);
    case kF16: return DecodeFloat(type, Read<uint16_t>(data));
    default: return DecodeFloat(type, Read<uint8_t>(data));
  }
}

void Encode(ElementType type, double value, std::byte* data) {
  const auto write = [&](auto bits) { std::memcpy(data, &bits, sizeof(bits)); };
  switch (type) {
    case kS32: return write(static_cast<uint32_t>(static_cast<int64_t>(value)));  // It wraps.
    case kF32: return write(static_cast<float>(value));
    default: return write(value);
  }
}

double FlushDenormal(ElementType type, double value) {
  const double least_normal = std::ldexp(1.0, 1 - FormatOf(type).bias);
  return std::abs(value) < least_normal ? std::copysign(0.0, value) : value;
}

double DropMantissaBits(double value, int count) {
  return std::bit_cast<float>(std::bit_cast<uint32_t>(static_cast<float>(value)) >> count << count);
}

// Collects a matrix from the lanes, in each of which it begins at `offset`.
bool Gather(const Operand& operand, ElementType type, std::span<std::byte* const> registers,
            int offset, Matrix& matrix) {
  std::array<uint32_t, Matrix::kSide> seen = {};  // A bit for each column.
  const int bytes = ByteWidth(type);
  for (int lane = 0; lane < std::ssize(registers); ++lane) {
    for (int i = 0; i < operand.count; ++i) {
      const Coordinates place = operand.place(lane, i);
      const double value = Decode(type, registers[lane] + offset + ptrdiff_t{i} * bytes);
      if ((seen[place.row] >> place.column & 1) != 0 &&
          std::bit_cast<uint64_t>(value) != std::bit_cast<uint64_t>(matrix.at(place))) {
        return false;
      }
      seen[place.row] |= 1U << place.column;
      matrix.at(place) = value;
    }
  }
  return true;
}

void Transform(Matrix& matrix, int rows, int columns, auto function) {
  for (int row = 0; row < rows; ++row) {
    for (int column = 0; column < columns; ++column) {
      matrix.at({row, column}) = function(matrix.at({row, column}));
    }
  }
}

void MultiplyAdd(const MatrixModel& model, Matrix& a, Matrix& b, Matrix& c) {
  for (int row = 0; row < model.m; ++row) {
    double* const sums = &c.at({row, 0});
    for (int step = 0; step < model.k; ++step) {
      const double x = a.at({row, step});
      const double* const y = &b.at({step, 0});
      if (model.arithmetic != kFused) {
        for (int i = 0; i < model.n; ++i) sums[i] += x * y[i];
      } else if (model.sum == kF64) {
        for (int i = 0; i < model.n; ++i) sums[i] = std::fma(x, y[i], sums[i]);
      } else {
        for (int i = 0; i < model.n; ++i) sums[i] = static_cast<float>(sums[i] + x * y[i]);
      }
    }
  }
}

}  // namespace

std::span<const MatrixModel> MatrixModels() { return kModels; }

bool RunMatrixModel(const MatrixModel& model, std::span<std::byte* const> registers,
                    bool flushes_16_bit_denormals) {
  Matrix a;
  Matrix b;
  Matrix c;
  if (!Gather(model.a, model.input, registers, 0, a) ||
      !Gather(model.b, model.input, registers, model.a_bytes(), b) ||
      !Gather(model.d, model.sum, registers, model.a_bytes() + model.b_bytes(), c)) {
    return false;
  }
  const bool flushes = flushes_16_bit_denormals && BitWidth(model.input) == 16;
  if (flushes || model.arithmetic == kTf32) {
    const auto as_read = [&](double x) {
      return flushes ? FlushDenormal(model.input, x) : DropMantissaBits(x, 13);
    };
    Transform(a, model.m, model.k, as_read);
    Transform(b, model.k, model.n, as_read);
  }
  MultiplyAdd(model, a, b, c);
  if (flushes || model.arithmetic == kShortSums) {
    Transform(c, model.m, model.n,
              [&](double x) { return flushes ? FlushDenormal(kF32, x) : DropMantissaBits(x, 10); });
  }
  const ptrdiff_t bytes = ByteWidth(model.sum);
  for (int lane = 0; lane < model.lanes; ++lane) {
    for (int i = 0; i < model.d.count; ++i) {
      Encode(model.sum, c.at(model.d.place(lane, i)), registers[lane] + i * bytes);
    }
  }
  return true;
}

// Four neighbouring lanes receive a row, two elements each. With .trans they receive a column.
uint32_t WordOfLoadedMatrix(std::span<const std::byte* const, 8> rows, int lane, bool transposes) {
  const auto element = [&](ptrdiff_t line, ptrdiff_t within) -> uint32_t {
    return Read<uint16_t>(transposes ? rows[within] + 2 * line : rows[line] + 2 * within);
  };
  const int first = lane % 4 * 2;
  return element(lane / 4, first) | element(lane / 4, first + 1) << 16;
}

}  // namespace hilo::sim
