// The steps of the FFT of one line, in place in fast memory. The targets' kernels add the loops:
//
//   1. Put each entry of the operand.
//   2. Prepare the line, which only the inverse of a real transform needs.
//   3. Run each pass, which is a number of independent butterflies.
//   4. Take each entry of the result.
//
// The passes decimate in frequency. A pass of radix r splits each group of the line into r groups,
// so the results end in digit-reversed order, which Take undoes. With radices 2 and 3:
//
//   slot              0   1   2   3   4   5
//   radix 2, span 3   +---|---|---+   |   |      Three butterflies. Their second results are
//                         +---|-------+   |      multiplied by the twiddles 1, w and w^2.
//                             +-----------+
//   radix 3, span 1   +---+---+   +---+---+      Two butterflies.
//   frequency         0   2   4   1   3   5
//
// An inverse transform is a forward one with the real and imaginary parts exchanged before and
// after. A real line of an even length is transformed as half as many complex numbers, whose real
// parts are its even entries and whose imaginary parts are its odd ones.
#ifndef HILO_CODEGEN_KERNEL_LINE_FFT_H_
#define HILO_CODEGEN_KERNEL_LINE_FFT_H_

#include <cstdint>
#include <vector>

#include "codegen/kernel/complex_math.h"
#include "codegen/kernel/element.h"
#include "ir/dft.h"

namespace hilo {

// The memory of one line, or of one line in each lane. A *slot* holds one complex number, as two
// registers. Register 2 s is the real part of slot s, and register 2 s + 1 its imaginary part.
class LineMemory {
 public:
  // The registers lie in order. `type` is that of one.
  static LineMemory Dense(Value data, Type type) { return {data, type, /*plane=*/0}; }
  // For a GPU's shared memory. The imaginary parts lie `plane` scalars after the real ones, and
  // there are gaps between the slots, so that slots a power of two apart fall into different banks.
  static LineMemory Banked(Value data, Type type, int64_t plane) { return {data, type, plane}; }
  static int64_t BankedPlaneSize(int64_t slots);

  Value data() const { return data_; }
  Type type() const { return type_; }

  Value LoadRegister(Value i) const;
  void StoreRegister(Value i, Value value) const;
  ComplexValue Load(Value slot) const;
  void Store(Value slot, ComplexValue z) const;
  // The view in which `slot` is slot 0.
  LineMemory From(Value slot) const;

 private:
  LineMemory(Value data, Type type, int64_t plane) : data_(data), type_(type), plane_(plane) {}

  Value SlotAddress(Value slot) const;
  Value RegisterAddress(Value i) const;
  int64_t imaginary_offset() const { return plane_ ? plane_ : type_.lanes; }

  Value data_;
  Type type_;
  int64_t plane_;
  Value first_slot_;  // Of a banked view. Null for 0.
};

struct FftPass {
  int64_t radix = 2;
  int64_t span = 1;    // The distance between the slots of one butterfly.
  int64_t groups = 1;  // Each has `span` butterflies.
  Value twiddles;      // radix - 1 for each butterfly of a group. Null if the span is 1.
};

// One butterfly, on the slots 0, span, 2 span... of `line`. It is number `place` in its group.
void EmitButterfly(const LineMemory& line, int64_t radix, Value span, Value twiddles, Value place);

class LineFft {
 public:
  LineFft(KernelBuilder& b, const Dft& dft);

  // One more than the line has numbers, since a real spectrum has an entry at either end.
  int64_t slots() const { return dft_.complex_length() + 1; }
  int64_t preparations() const;
  const std::vector<FftPass>& passes() const { return passes_; }
  // Roughly, for all preparations and passes.
  double Cycles() const;

  void Put(const LineMemory& line, Value entry, const Element& element) const;
  void Prepare(const LineMemory& line, Value preparation) const;
  Element Take(const LineMemory& line, Value entry) const;

 private:
  Value SlotOfFrequency(Value frequency) const;

  Dft dft_;
  std::vector<FftPass> passes_;
  Value slot_table_;
  Value unpacking_roots_;  // exp(-2 pi i k / length), if the line packs pairs.
};

}  // namespace hilo

#endif  // HILO_CODEGEN_KERNEL_LINE_FFT_H_
