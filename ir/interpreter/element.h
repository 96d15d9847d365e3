// One element of any type, and the elementwise opcodes on elements.
//
// Each operation widens its operands to int64, double or complex<double>, computes there, and
// rounds or wraps once to the type of its result.
#ifndef HILO_IR_INTERPRETER_ELEMENT_H_
#define HILO_IR_INTERPRETER_ELEMENT_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "absl/status/statusor.h"
#include "ir/instruction.h"

namespace hilo::interpreter {

// The bytes of an element as they are stored, padded with zeros. Only c128 reaches `high`.
struct Element {
  uint64_t low = 0;
  uint64_t high = 0;
};

// Fixed sizes let the compiler turn each copy into one move.
inline void CopyElement(void* target, const void* source, int width) {
  switch (width) {
    case 1: std::memcpy(target, source, 1); break;
    case 2: std::memcpy(target, source, 2); break;
    case 4: std::memcpy(target, source, 4); break;
    case 8: std::memcpy(target, source, 8); break;
    default: std::memcpy(target, source, 16);
  }
}

// The elements of an array by their row-major position. The array must outlive it.
class Reader {
 public:
  explicit Reader(const Literal& array)
      : data_(array.bytes().data()), width_(ByteWidth(array.shape().type())) {}
  Element operator[](int64_t i) const {
    Element element;
    CopyElement(&element, data_ + i * width_, width_);
    return element;
  }

 private:
  const std::byte* data_;
  int width_;
};

class Writer {
 public:
  explicit Writer(Literal& array)
      : data_(array.mutable_bytes().data()), width_(ByteWidth(array.shape().type())) {}
  void Set(int64_t i, Element element) const { CopyElement(data_ + i * width_, &element, width_); }

 private:
  std::byte* data_;
  int width_;
};

// An element type with the facts that are needed for every element looked up once.
struct TypeFacts {
  enum class Domain : uint8_t { kUnsigned, kSigned, kFloat, kComplex };  // pred is unsigned.

  TypeFacts() = default;
  explicit TypeFacts(ElementType type);

  ElementType type = ElementType::kPred;
  Domain domain = Domain::kUnsigned;
  int bits = 1;
};

Element ConvertElement(Element x, const TypeFacts& from, const TypeFacts& to);

// A number whose order is the total order of the elements: -NaN < -inf < -0 < 0 < inf < NaN.
int64_t TotalOrderKey(Element x, const TypeFacts& type);

// An elementwise instruction, ready to apply.
class ElementOperation {
 public:
  // Fails for a stochastic-convert to anything but integers.
  static absl::StatusOr<ElementOperation> For(const Instruction& instruction);

  Element operator()(Element x, Element y, Element z) const;

 private:
  Element ChangeSign(Element x) const;
  Element Arithmetic(Element x, Element y) const;
  Element Extremum(bool maximum, Element x, Element y) const;
  bool Compare(Direction direction, Element x, Element y) const;
  Element ReducePrecision(Element x) const;
  Element StochasticConvert(Element x, Element random) const;

  Opcode opcode_ = Opcode::kConvert;
  std::array<TypeFacts, 3> operands_;
  TypeFacts result_;
  TypeFacts common_;  // What operands of mixed precision are widened to.
  bool is_mixed_ = false;
  Direction direction_ = Direction::kEq;
  bool total_order_ = false;
  int64_t exponent_bits_ = 0;
  int64_t mantissa_bits_ = 0;
};

}  // namespace hilo::interpreter

#endif  // HILO_IR_INTERPRETER_ELEMENT_H_
