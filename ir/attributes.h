// The attributes of an instruction, under typed keys:
//
//   const Int64s& dimensions = reduce.Get(attr::kDimensions);
#ifndef HILO_IR_ATTRIBUTES_H_
#define HILO_IR_ATTRIBUTES_H_

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "ir/literal.h"
#include "ir/shape.h"

namespace hilo {

enum class Direction : uint8_t { kEq, kNe, kLt, kLe, kGt, kGe };
std::string_view Name(Direction direction);  // "EQ"

// The least precision that a dot or convolution may use for an operand.
enum class Precision : uint8_t { kDefault, kHigh, kHighest, kPackedNibble };
using Precisions = std::vector<Precision>;

// The arithmetic of a dot: the types of its two operands and of its sums. With the suffix Xn, each
// operand is split into parts of that type, and n of their products are added.
enum class DotAlgorithm : uint8_t {
  kUnset,
  kF8F8F32,
  kF8F8F32FastAccumulation,
  kF16F16F16,
  kF16F16F32,
  kBF16BF16BF16,
  kBF16BF16F32,
  kBF16BF16F32X3,
  kBF16BF16F32X6,
  kTF32TF32F32,
  kTF32TF32F32X3,
  kF32F32F32,
  kF64F64F64,
  kBF16BF16F32X9,
};

// What an algorithm rounds float operands to before it multiplies them.
struct OperandRounding {
  std::optional<ElementType> type;  // Nothing if they stay as they are.
  bool is_tf32 = false;             // To f32, and then to 10 bits of mantissa.
};
OperandRounding RoundingOf(DotAlgorithm algorithm);

enum class RngAlgorithm : uint8_t { kDefault, kThreeFry, kPhilox };

// How exact a math function must be.
struct ResultAccuracy {
  // A result is good if it meets any one of the three.
  struct Tolerance {
    double atol = 0;
    double rtol = 0;
    int64_t ulps = 0;
    bool operator==(const Tolerance&) const = default;
  };

  std::optional<Tolerance> tolerance;
  bool is_highest = false;  // `mode=highest`, which stands in place of a tolerance.
  bool operator==(const ResultAccuracy&) const = default;
};

struct Sharding;  // In ir/sharding.h.

struct SliceRange {
  int64_t start = 0;
  int64_t limit = 0;
  int64_t stride = 1;
  bool operator==(const SliceRange&) const = default;
};

struct PaddingDimension {
  int64_t low = 0;
  int64_t high = 0;
  int64_t interior = 0;
  bool operator==(const PaddingDimension&) const = default;
};

struct WindowDimension {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t padding_low = 0;
  int64_t padding_high = 0;
  int64_t base_dilation = 1;    // lhs_dilate
  int64_t window_dilation = 1;  // rhs_dilate
  bool reversal = false;        // rhs_reversal
  bool operator==(const WindowDimension&) const = default;
};

// Which dimension of a convolution's arrays is which.
struct ConvolutionDimensions {
  int64_t input_batch = 0;
  int64_t input_feature = 0;
  Int64s input_spatial;
  int64_t kernel_input_feature = 0;
  int64_t kernel_output_feature = 0;
  Int64s kernel_spatial;
  int64_t output_batch = 0;
  int64_t output_feature = 0;
  Int64s output_spatial;
  bool operator==(const ConvolutionDimensions&) const = default;
};

using Int64Lists = std::vector<Int64s>;

struct ReplicaGroups {
  Int64Lists groups;     // The ids in each group. No groups means one group of all devices.
  std::string spelling;  // The iota or mesh form that they were written in, if any.
  bool operator==(const ReplicaGroups&) const = default;
};

// A part of a result that shares its buffer with a part of an operand or parameter.
struct Alias {
  Int64s output_index;
  int64_t operand = 0;
  Int64s operand_index;
  bool must_alias = false;
  bool operator==(const Alias&) const = default;
};

using SliceRanges = std::vector<SliceRange>;
using Padding = std::vector<PaddingDimension>;
using Window = std::vector<WindowDimension>;
using Shapes = std::vector<Shape>;
using Aliases = std::vector<Alias>;
using StringPairs = std::vector<std::pair<std::string, std::string>>;

enum class AttributeId : uint8_t {
#define HILO_ATTRIBUTE(key, name, type, codec) k##key,
#include "ir/attributes.def"
};

std::string_view Name(AttributeId id);

template <typename T>
struct AttributeKey {
  AttributeId id;
};

namespace attr {
#define HILO_ATTRIBUTE(key, name, type, codec) \
  inline constexpr AttributeKey<type> k##key{AttributeId::k##key};
#include "ir/attributes.def"
}  // namespace attr

// One key with its value. The value is immutable, so clones share it.
class Attribute {
 public:
  template <typename T>
  Attribute(AttributeKey<T> key, std::type_identity_t<T> value)
      : id_(key.id), value_(Box<T>(std::move(value))) {}

  AttributeId id() const { return id_; }
  // T must be the type in the attribute's row.
  template <typename T>
  const T& value() const {
    return *static_cast<const T*>(value_.get());
  }

  bool operator==(const Attribute& other) const;
  size_t Hash() const;

 private:
  template <typename T>
  static std::shared_ptr<const void> Box(T&& value);

  AttributeId id_;
  std::shared_ptr<const void> value_;
};

// A set of attributes, in the order of their rows.
class Attributes {
 public:
  Attributes() = default;
  Attributes(std::initializer_list<Attribute> attributes);

  template <typename T>
  const T* Find(AttributeKey<T> key) const {
    const Attribute* found = Find(key.id);
    return found ? &found->value<T>() : nullptr;
  }
  // An absent attribute reads as T(): false, 0 or empty.
  template <typename T>
  const T& Get(AttributeKey<T> key) const {
    const T* found = Find(key);
    return found ? *found : Default<T>();
  }

  const Attribute* Find(AttributeId id) const;
  void Set(Attribute attribute);
  void Erase(AttributeId id);

  auto begin() const { return attributes_.begin(); }
  auto end() const { return attributes_.end(); }
  bool empty() const { return attributes_.empty(); }
  bool operator==(const Attributes&) const = default;

 private:
  template <typename T>
  static const T& Default();

  std::vector<Attribute> attributes_;
};

}  // namespace hilo

#endif  // HILO_IR_ATTRIBUTES_H_
