// The instructions with which a warp multiplies small matrices: NVIDIA's mma.sync, and AMD's MFMA
// and WMMA. Each is a row of data, so one emitter serves them all.
#ifndef HILO_CODEGEN_TARGETS_MATRIX_INSTRUCTIONS_H_
#define HILO_CODEGEN_TARGETS_MATRIX_INSTRUCTIONS_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "codegen/kernel/value.h"
#include "ir/element_type.h"

namespace hilo {

struct MatrixOffset {
  int row = 0;
  int column = 0;

  MatrixOffset Transposed() const { return {column, row}; }
  MatrixOffset operator+(MatrixOffset other) const {
    return {row + other.row, column + other.column};
  }
  bool operator==(const MatrixOffset&) const = default;
};

// Which thread holds which elements of a matrix. A thread's elements are its fragment.
//
// Each bit that is set in a thread's number, or in an element's place in the fragment, adds an
// offset. With the thread bits {0,2} {1,0} and the element bit {0,1}, four threads hold:
//
//   t0[0] t0[1] t1[0] t1[1]
//   t2[0] t2[1] t3[0] t3[1]
//
// An offset is a power of two in one direction. A thread bit may instead be {0,0}: the threads that
// differ in it then hold the same elements.
struct FragmentLayout {
  std::vector<MatrixOffset> thread_bits;
  std::vector<MatrixOffset> element_bits;

  int size() const { return 1 << element_bits.size(); }  // Of a fragment.
  MatrixOffset OffsetOf(int element) const;
  FragmentLayout Transposed() const;
  bool operator==(const FragmentLayout&) const = default;
};

// sums[m, n] += sum over k of a[m, k] * b[n, k]
struct MatrixInstruction {
  // How the result may differ from a sum of exact products in the type `sum`.
  enum class Caveat : uint8_t {
    kNone,
    kFlushesDenormals,
    kRoundsToTf32,  // The inputs keep 10 bits of their mantissa.
    kShortSums,     // The sums keep about 13 bits of theirs.
  };
  // How the intrinsic takes a, b and the sums, and gives the new sums.
  enum class Convention : uint8_t {
    kRegisterLists,        // A parameter for each register, and a structure for the result.
    kVectors,              // A parameter for each matrix.
    kVectorsAndModifiers,  // The same, and three modifiers that are 0.
  };

  std::string_view intrinsic;
  int m = 0;
  int n = 0;
  int k = 0;
  ElementType input = ElementType::kF32;
  ElementType sum = ElementType::kF32;
  FragmentLayout a;
  FragmentLayout b;  // Its columns are the steps, as those of `a` are.
  FragmentLayout sums;
  Convention convention = Convention::kVectors;
  Type input_parameter;  // The type of each parameter that holds inputs.
  Caveat caveat = Caveat::kNone;
};

// Those of an architecture such as "sm_90" or "gfx942", the fastest first.
std::vector<const MatrixInstruction*> MatrixInstructionsOf(std::string_view arch);

}  // namespace hilo

#endif  // HILO_CODEGEN_TARGETS_MATRIX_INSTRUCTIONS_H_
