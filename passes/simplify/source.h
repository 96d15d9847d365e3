// Lets an analysis of loops read a module in the same way before and after fusion.
#ifndef HILO_PASSES_SIMPLIFY_SOURCE_H_
#define HILO_PASSES_SIMPLIFY_SOURCE_H_

#include <cstdint>
#include <optional>

#include "absl/numeric/int128.h"
#include "ir/instruction.h"

namespace hilo {

// What computes a value, behind any copies and the bounds of fusions.
class Source {
 public:
  Source() = default;
  // `fusion` is the one that `value` is inside, if any.
  explicit Source(const Instruction* value, const Instruction* fusion = nullptr);

  explicit operator bool() const { return value_ != nullptr; }
  const Instruction* operator->() const { return value_; }
  Source operand(int64_t i) const { return Source(value_->operand(i), fusion_); }

 private:
  bool LookThrough();

  const Instruction* value_ = nullptr;
  const Instruction* fusion_ = nullptr;
};

using WideInteger = absl::int128;  // Holds every s64 and u64, and their differences.

std::optional<WideInteger> IntegerConstant(Source value);
bool Fits(WideInteger value, ElementType integer_type);

// Which carry `value`, in a loop's body or condition, reads. A state that is no tuple is one carry.
inline constexpr int64_t kWholeState = -1;
std::optional<int64_t> CarryRead(Source value);

// The value of a carry before `loop`, and at the end of its body. Nothing if the state is not
// spelled out as a tuple there.
Source FirstValue(const Instruction& loop, int64_t carry);
Source NextValue(const Instruction& loop, int64_t carry);

// The value of `value`, in the body or the condition, if it is the same constant on every trip.
std::optional<WideInteger> InvariantInteger(const Instruction& loop, Source value);
// The constant that each trip adds to `carry`.
std::optional<WideInteger> Increment(const Instruction& loop, int64_t carry);

}  // namespace hilo

#endif  // HILO_PASSES_SIMPLIFY_SOURCE_H_
