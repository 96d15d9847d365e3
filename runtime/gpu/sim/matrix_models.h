// What the matrix instructions compute, for the simulator.
//
// These models are written from the vendors' manuals, and share nothing with the compiler's table
// in codegen/targets/matrix_instructions.cc. If they did, a wrong layout would be wrong on both
// sides and every test would pass. tests/gpu/check_matrix_models.cc holds them to the layouts that
// the vendors' own tools print.
#ifndef HILO_RUNTIME_GPU_SIM_MATRIX_MODELS_H_
#define HILO_RUNTIME_GPU_SIM_MATRIX_MODELS_H_

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "ir/element_type.h"

namespace hilo::sim {

// D = A B + C, where A is m by k and B is k by n. Each lane of a wave holds a few elements of each.
struct MatrixModel {
  struct Coordinates {
    int row;
    int column;
  };
  struct Operand {
    int count;  // Of the elements in each lane.
    Coordinates (*place)(int lane, int element);
  };
  enum class Arithmetic : uint8_t {
    kExact,      // The products and their sum are exact, and are rounded once.
    kFused,      // One fused multiply-add for each step.
    kTf32,       // As kExact, without the low 13 bits of each input.
    kShortSums,  // As kExact, but the result keeps only 13 bits of its mantissa.
  };

  std::string_view intrinsic;  // As LLVM names it, with any type suffixes.
  std::string_view name;       // The vendor's, for the instruction whose layout this one has.
  int lanes;
  int m;
  int n;
  int k;
  ElementType input;
  ElementType sum;
  Operand a;
  Operand b;
  Operand d;  // C is laid out as D.
  Arithmetic arithmetic = Arithmetic::kExact;

  int a_bytes() const { return a.count * ByteWidth(input); }
  int b_bytes() const { return b.count * ByteWidth(input); }
  int d_bytes() const { return d.count * ByteWidth(sum); }
};

// Compiled kernels name a model by its place in this list, so new ones go at the end.
std::span<const MatrixModel> MatrixModels();

// Each lane's `registers` hold its elements of A, B and C, one after another, and then those of D.
// With `flushes_16_bit_denormals`, an instruction on 16-bit floats treats denormals as zeros.
// Gives false if two lanes that must hold the same element disagree.
bool RunMatrixModel(const MatrixModel& model, std::span<std::byte* const> registers,
                    bool flushes_16_bit_denormals = false);

// ldmatrix, for one matrix of 8 by 8 elements of 16 bits: the word that `lane` receives.
uint32_t WordOfLoadedMatrix(std::span<const std::byte* const, 8> rows, int lane, bool transposes);

}  // namespace hilo::sim

#endif  // HILO_RUNTIME_GPU_SIM_MATRIX_MODELS_H_
