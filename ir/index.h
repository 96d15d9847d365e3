// Symbolic positions in arrays: sums of multiples of loop variables and of a few other atoms.
//
// An array is always indexed by one row-major position, so a reshape costs nothing. Expressions are
// simplified with the ranges of their atoms and then interned, so equal ones are the same pointer.
//
// With i in [0, 4) and j in [0, 8), the position 8 * i + j of an f32[4,8] has the coordinates
// (8 * i + j) / 8 and (8 * i + j) % 8, which simplify to i and j. If the array is the transpose of
// an f32[8,4], the position there is 4 * j + i. With one flat variable p in place of the two, it is
// 4 * (p % 8) + p / 8, whose atoms are called digits.
#ifndef HILO_IR_INDEX_H_
#define HILO_IR_INDEX_H_

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "ir/shape.h"

namespace hilo {

class Instruction;
struct IndexAtom;
struct IndexSum;

using Index = const IndexSum*;
using Indices = std::vector<Index>;

struct IndexTerm {
  const IndexAtom* atom;
  int64_t coefficient;
};

struct IndexSum {
  absl::InlinedVector<IndexTerm, 3> terms;  // In the order in which their atoms were made.
  int64_t constant = 0;
  int64_t min = 0;
  int64_t max = 0;
  int depth = 0;  // How deeply its atoms nest.

  bool is_constant() const { return terms.empty(); }
  std::string ToString() const;
};

struct IndexAtom {
  enum class Kind : uint8_t {
    kVariable,
    kDigit,  // of / divisor % modulus. A modulus of 0 is none.
    // `of`, assumed to lie in [0, max]. Where it does not, the index means nothing, and an access
    // through it must be masked. So an index carries all that it needs to be safe.
    kGuard,
    kRuntime,  // The element of `source` at `of`, clamped to [min, max].
  };

  Kind kind;
  int32_t id = 0;
  int64_t min = 0;
  int64_t max = 0;
  Index of = nullptr;
  int64_t divisor = 1;
  int64_t modulus = 0;
  const Instruction* source = nullptr;
};

// Makes and owns indices.
class IndexContext {
 public:
  Index Constant(int64_t value);
  // A new one, in [0, extent). An extent of 1 gives the constant 0.
  Index Variable(int64_t extent);
  Index Guard(Index x, int64_t extent);
  Index Runtime(const Instruction* source, Index at, int64_t min, int64_t max);

  Index Add(Index a, Index b) { return MultiplyAdd(a, 1, b); }
  Index Add(Index a, int64_t b) { return Add(a, Constant(b)); }
  Index Multiply(Index a, int64_t factor) { return MultiplyAdd(a, factor, Constant(0)); }
  Index MultiplyAdd(Index a, int64_t factor, Index b);
  // `x` is not negative.
  Index Divide(Index x, int64_t divisor);
  Index Modulo(Index x, int64_t modulus);

  Index Linearize(absl::Span<const Index> coordinates, Int64Span dimensions);
  Indices Delinearize(Index position, Int64Span dimensions);
  // `x` with each of `variables` replaced by its counterpart in `values`, which has no wider range.
  Index Substitute(Index x, absl::Span<const Index> variables, absl::Span<const Index> values);

 private:
  using Key = absl::InlinedVector<int64_t, 8>;
  struct Parts;

  Index Intern(IndexSum sum);
  Index Intern(IndexAtom atom);
  void JoinDigits(IndexSum& sum);
  Parts Separate(Index x, int64_t unit);
  std::optional<Parts> SeparateByFactor(Index x, int64_t multiple);
  Index Digit(Index x, int64_t divisor, int64_t modulus);

  std::deque<IndexSum> sums_;
  std::deque<IndexAtom> atoms_;
  absl::flat_hash_map<Key, Index> known_sums_;
  absl::flat_hash_map<Key, Index> known_atoms_;
};

// How much `x` grows when `variable` grows by one: 0 if it does not depend on it, and nothing if
// that varies.
std::optional<int64_t> Stride(Index x, Index variable);

// Visits each distinct atom in `x`, nested ones too.
void ForEachAtom(Index x, absl::FunctionRef<void(const IndexAtom&)> visit);

}  // namespace hilo

#endif  // HILO_IR_INDEX_H_
