// A value on the host: an array with its data, a token, or a tuple of literals.
#ifndef HILO_IR_LITERAL_H_
#define HILO_IR_LITERAL_H_

#include <complex>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/shape.h"

namespace hilo {

// Data is row-major whatever the shape's layout says, with ByteWidth() bytes to an element, and
// aligned to 64 bytes. Copies share their data until one of them is written.
class Literal {
 public:
  Literal() = default;  // The empty tuple.

  // All bits zero. Fails when the host lacks the memory.
  static absl::StatusOr<Literal> Create(const Shape& shape);
  static absl::StatusOr<Literal> FromBytes(const Shape& array, std::span<const std::byte> bytes);
  // For small values that are written in a program. Each element is converted to the type.
  static Literal FromDoubles(const Shape& array, absl::Span<const double> values);
  static Literal FromIntegers(const Shape& array, Int64Span values);
  static Literal Scalar(ElementType type, double value);
  static Literal Token();
  static Literal Tuple(std::vector<Literal> elements);
  // The inverse of Leaves().
  static Literal FromLeaves(const Shape& shape, std::span<const Literal> leaves);
  // An array written `{...}`: its values are gone, and it has no data.
  static Literal Elided(const Shape& array);

  const Shape& shape() const { return shape_; }
  bool is_elided() const;  // In any leaf.
  const std::vector<Literal>& elements() const { return elements_; }
  std::vector<Literal> Leaves() const;
  // The same data under another array shape of the same size in bytes.
  Literal WithShape(Shape shape) const;

  std::span<const std::byte> bytes() const;
  std::span<std::byte> mutable_bytes();
  template <typename T>
  std::span<const T> data() const {
    return {reinterpret_cast<const T*>(bytes().data()), bytes().size() / sizeof(T)};
  }
  template <typename T>
  std::span<T> mutable_data() {
    const std::span<std::byte> all = mutable_bytes();
    return {reinterpret_cast<T*>(all.data()), all.size() / sizeof(T)};
  }

  // One element by its row-major position, for any type.
  uint64_t GetBits(int64_t i) const;    // As stored. Not for c128.
  int64_t GetInteger(int64_t i) const;  // Of an integer or pred array. A u64 wraps.
  double GetDouble(int64_t i) const;    // Of a complex array, the real part.
  std::complex<double> GetComplex(int64_t i) const;
  void SetBits(int64_t i, uint64_t bits);
  void SetInteger(int64_t i, int64_t value);  // Wraps, or rounds to a float type.
  void SetDouble(int64_t i, double value);    // Rounds, or saturates to an integer type.
  void SetComplex(int64_t i, std::complex<double> value);

  // Whether this is an array of one or more elements that all have the same bits.
  bool IsSplat() const;

  // Shapes and bits agree. An elided array equals only its own copies.
  bool operator==(const Literal& other) const;
  size_t Hash() const;

 private:
  Shape shape_;
  std::shared_ptr<std::byte> data_;  // Of an elided array, one byte that gives it an identity.
  std::vector<Literal> elements_;
  bool elided_ = false;
};

}  // namespace hilo

#endif  // HILO_IR_LITERAL_H_
