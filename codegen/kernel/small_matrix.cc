#include "codegen/kernel/small_matrix.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <optional>
#include <string>
#include <utility>

#include "codegen/kernel/butterflies.h"
#include "codegen/kernel/elementwise.h"
#include "codegen/kernel/real_math.h"
#include "ir/builtin_calls.h"
#include "ir/small_matrices.h"

namespace hilo {
namespace {

// Up to this many cycles of arithmetic, the loops are unrolled and a matrix can stay in registers.
// That is a real LU of order 4, or a Cholesky of order 6. The bound is for compile time.
constexpr double kMostUnrolledCycles = 100;
// A shorter row of a lone matrix is not worth a vector.
constexpr int64_t kShortestRun = 4;

// Arithmetic on real and complex elements alike.

ComplexValue Parts(const Element& z) { return {z.real, z.imag}; }
Element Conjugate(const Element& z) { return {z.type, z.real, z.imag ? -z.imag : Value()}; }
Element Negate(const Element& z) { return {z.type, -z.real, z.imag ? -z.imag : Value()}; }

// The real number `x` with the type of `like`.
Element RealLike(const Element& like, Operand x) {
  return {like.type, Splat(x.As(like.real), like.lanes()),
          like.imag ? Splat(Like(like.real, 0), like.lanes()) : Value()};
}

Element Multiply(const Element& x, const Element& y) {
  if (!x.imag) return {x.type, x.real * y.real};
  const ComplexValue product = Parts(x) * Parts(y);
  return {x.type, product.real, product.imag};
}

// sum + x * y
Element AddProduct(const Element& sum, const Element& x, const Element& y) {
  if (!x.imag) return {x.type, MultiplyAdd(x.real, y.real, sum.real)};
  const ComplexValue all =
      ScaleAndAdd({-y.imag, y.real}, x.imag, ScaleAndAdd(Parts(y), x.real, Parts(sum)));
  return {x.type, all.real, all.imag};
}

Element SubtractProduct(const Element& sum, const Element& x, const Element& y) {
  return AddProduct(sum, Negate(x), y);
}

Element Subtract(const Element& x, const Element& y) {
  return {x.type, x.real - y.real, x.imag ? x.imag - y.imag : Value()};
}

Element Divide(const Element& x, const Element& y) {
  const int lanes = std::max(x.lanes(), y.lanes());
  return EmitElementwise(Opcode::kDivide, {SplatElement(x, lanes), SplatElement(y, lanes)});
}

Element DivideByReal(const Element& x, Value y) {
  return {x.type, x.real / y, x.imag ? x.imag / y : Value()};
}

Value IsZero(const Element& z) {
  return z.imag ? Equal(z.real, 0) & Equal(z.imag, 0) : Equal(z.real, 0);
}
// LAPACK compares pivots by this.
Value SumOfParts(const Element& z) { return z.imag ? Abs(z.real) + Abs(z.imag) : Abs(z.real); }
Value LargestPart(const Element& z) {
  return z.imag ? Maximum(Abs(z.real), Abs(z.imag)) : Abs(z.real);
}
Value SquaredMagnitude(const Element& z) {
  return z.imag ? MultiplyAdd(z.real, z.real, z.imag * z.imag) : z.real * z.real;
}

// A view of one matrix in each lane, in the kernel's own memory. A vector has one row.
//
// A lone matrix leaves the lanes free to run along its rows, `run_length` entries at a time. Its
// rows are then padded to whole runs.
class Matrix {
 public:
  struct Layout {
    int64_t rows = 1;
    int64_t columns = 1;
    int lanes = 1;
    int run_length = 1;

    int64_t padded_columns() const { return RoundUp(columns, run_length); }
  };

  Matrix(RegisterArray memory, ElementType type, const Layout& layout)
      : memory_(memory),
        type_(type),
        lanes_(layout.lanes),
        run_length_(layout.run_length),
        rows_(layout.rows),
        columns_(layout.columns),
        row_stride_(layout.padded_columns()) {}

  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }
  int run_length() const { return run_length_; }

  Matrix Transposed() const {
    Matrix view = *this;
    std::swap(view.rows_, view.columns_);
    std::swap(view.row_stride_, view.column_stride_);
    view.run_length_ = 1;
    return view;
  }

  // The view in which the entry at (i, j) is the `count` entries from there on.
  Matrix InRuns(int count) const {
    Matrix view = *this;
    if (count > 1) view.lanes_ = count;
    return view;
  }

  Element operator()(Operand i, Operand j) const { return Entry(EntryAt(i, j)); }
  void Set(Operand i, Operand j, const Element& x) const { SetEntry(EntryAt(i, j), x); }

  // Entries count in the order of memory, whatever the view, and with any padding.
  Element Entry(Value entry) const {
    KernelBuilder& b = memory_.data.builder();
    const Type type = RegisterType(type_).WithLanes(lanes_);
    const Value at = Address(entry);
    return {type_, b.Load(type, at, 0),
            IsComplex(type_) ? b.Load(type, at, memory_.pitch) : Value()};
  }

  void SetEntry(Value entry, const Element& x) const {
    KernelBuilder& b = memory_.data.builder();
    b.Store(Splat(x.real, lanes_), Address(entry), 0);
    if (x.imag) b.Store(Splat(x.imag, lanes_), Address(entry), memory_.pitch);
  }

 private:
  Value EntryAt(Operand i, Operand j) const {
    const Value index = memory_.data.builder().Index(0);
    return i.As(index) * row_stride_ + j.As(index) * column_stride_;
  }
  Value Address(Value entry) const {
    return memory_.data.builder().Offset(memory_.data, RegisterType(type_),
                                         entry * ((IsComplex(type_) ? 2 : 1) * memory_.pitch));
  }

  RegisterArray memory_;
  ElementType type_;
  int lanes_;
  int run_length_;
  int64_t rows_;
  int64_t columns_;
  int64_t row_stride_;
  int64_t column_stride_ = 1;
};

// Consecutive columns, which are one unless a matrix has runs.
struct Run {
  Value first;
  int count = 1;

  Element Of(const Matrix& matrix, Operand row) const { return matrix.InRuns(count)(row, first); }
};

int64_t Rows(const Instruction* x) { return x->shape().dimensions().rbegin()[1]; }
int64_t Columns(const Instruction* x) { return x->shape().dimensions().back(); }

// The number of systems that a triangular solve has for each triangle.
int64_t RightSides(const Instruction& solve) {
  return solve.Get(attr::kLeftSide) ? Columns(&solve) : Rows(&solve);
}

class Algorithms {
 public:
  Algorithms(const Instruction& hero, const ItemBatch& batch, ItemBlock& block,
             AllocateRegisters allocate)
      : b_(block.builder()),
        hero_(hero),
        arrays_(batch.arrays),
        block_(block),
        allocate_(allocate),
        type_(hero.operand(0)->shape().type()),
        is_unrolled_(IsUnrolled(batch)) {}

  // x a = b is solved as a^T x^T = b^T. An upper triangle is solved from the last row up.
  void TriangularSolve() {
    const std::string& mode = hero_.Get(attr::kTransposeA);
    const bool is_left = hero_.Get(attr::kLeftSide);
    const bool is_transposed = (mode == "TRANSPOSE" || mode == "ADJOINT") == is_left;
    const bool is_lower = hero_.Get(attr::kLower) != is_transposed;
    const int64_t n = Rows(hero_.operand(0));
    const bool has_one_side = arrays_[1].length == n;

    // An entry of the triangle that serves many lanes, or only one, is read where it is needed.
    std::optional<Matrix> copy;
    if (arrays_[0].repeats == 1 && block_.lanes() > 1) copy = LoadMatrix(arrays_[0]);
    const auto a = [&](Value i, Value j) {
      const Value entry = is_transposed ? j * n + i : i * n + j;
      const Element stored = copy ? copy->Entry(entry) : block_.Get(arrays_[0], entry);
      return mode == "ADJOINT" ? Conjugate(stored) : stored;
    };
    Matrix x = has_one_side ? Load(arrays_[1], n, 1) : LoadMatrix(arrays_[1]);
    if (!has_one_side && !is_left) x = x.Transposed();

    const auto row_at = [&](Value step) { return is_lower ? step : n - 1 - step; };
    Loop(0, n, [&](Value step) {
      const Value j = row_at(step);
      if (!hero_.Get(attr::kUnitDiagonal)) {
        const Element diagonal = a(j, j);
        Loop(0, x.columns(), [&](Value c) { x.Set(j, c, Divide(x(j, c), diagonal)); });
      }
      Loop(step + 1, n, [&](Value later) {
        const Value i = row_at(later);
        SubtractRow(x, i, a(i, j), x, j, 0, x.columns());
      });
    });
    Store(arrays_[2], x);
  }

  // Finds each column of L in turn, and subtracts its outer product from the rest. A matrix that is
  // not positive definite gives only NaNs.
  void Cholesky() {
    const Matrix stored = LoadMatrix(arrays_[0]);
    const Matrix l = hero_.Get(attr::kLower) ? stored : stored.Transposed();
    const Matrix column = NewMatrix(type_, 1, l.columns());  // Its conjugate, as a row.
    const Value all = Splat(b_.Bool(true), block_.lanes());
    const Value is_definite = Loop(0, l.rows(), {all}, [&](Value j, ValueSpan so_far) {
      const Element square = l(j, j);
      const Value root = Sqrt(square.real);
      l.Set(j, j, RealLike(square, root));
      Loop(j + 1, l.rows(), [&](Value i) {
        column.Set(0, i, Conjugate(DivideByReal(l(i, j), root)));
        l.Set(j, i, RealLike(square, 0));
      });
      Loop(j + 1, l.rows(), [&](Value i) {
        const Element entry = Conjugate(column(0, i));
        SubtractRow(l, i, entry, column, 0, j + 1, i + 1);
        l.Set(i, j, entry);
      });
      return Values{so_far[0] & (square.real > 0)};
    })[0];
    Store(arrays_[1], stored, is_definite);
  }

  // Gaussian elimination with partial pivoting. It goes on past a pivot of zero, as LAPACK does.
  void Lu() {
    const Matrix a = LoadMatrix(arrays_[0]);
    const Matrix pivots = NewMatrix(ElementType::kS32, 1, arrays_[2].length);
    const Matrix permutation = NewMatrix(ElementType::kS32, a.rows(), 1);
    Loop(0, a.rows(), [&](Value i) { permutation.Set(i, 0, {ElementType::kS32, ToS32(i)}); });
    Loop(0, pivots.columns(), [&](Value j) {
      const Value pivot_row = FindPivot(a, j);
      pivots.Set(0, j, {ElementType::kS32, pivot_row});
      ExchangeRows({a, permutation}, j, pivot_row);
      const Element pivot = a(j, j);
      const Element divisor = SelectElement(IsZero(pivot), RealLike(pivot, 1), pivot);
      Loop(j + 1, a.rows(), [&](Value i) {
        const Element factor = Divide(a(i, j), divisor);
        SubtractRow(a, i, factor, a, j, j + 1, a.columns());
        a.Set(i, j, factor);
      });
    });
    Store(arrays_[1], a);
    Store(arrays_[2], pivots);
    Store(arrays_[3], permutation);
  }

  // Householder's method, with the signs and the storage of LAPACK's geqrf.
  void Qr() {
    const Matrix a = LoadMatrix(arrays_[0]);
    const Matrix taus = NewMatrix(type_, 1, arrays_[2].length);
    Loop(0, taus.columns(), [&](Value j) {
      const Element tau = MakeReflector(a, j);
      taus.Set(0, j, tau);
      Reflect(a, j, Conjugate(tau), a, j + 1);
    });
    Store(arrays_[1], a);
    Store(arrays_[2], taus);
  }

  // Applies the reflectors to the identity, the last first. Reflector j then changes no column
  // before j.
  void HouseholderProduct() {
    const Matrix reflectors = LoadMatrix(arrays_[0]);
    const Matrix taus = Load(arrays_[1], 1, arrays_[1].length);
    const Matrix q = NewMatrix(type_, reflectors.rows(), reflectors.columns());
    const Element like = taus(0, 0);
    Loop(0, q.rows(), [&](Value i) {
      UpdateRow(q, i, 0, q.columns(), [&](const Element&, Run) { return RealLike(like, 0); });
    });
    Loop(0, q.columns(), [&](Value j) { q.Set(j, j, RealLike(like, 1)); });
    Loop(0, taus.columns(), [&](Value step) {
      const Value j = taus.columns() - 1 - step;
      Reflect(reflectors, j, taus(0, j), q, j);
    });
    Store(arrays_[2], q);
  }

 private:
  static Value ToS32(Value i) { return Convert(i, Type::Signed(32)); }

  Values Loop(Operand begin, Operand end, Values carried,
              absl::FunctionRef<Values(Value, ValueSpan)> body) {
    if (!is_unrolled_) return b_.For(begin, end, 1, carried, body);
    const auto known = [&](Operand x) {
      return static_cast<int64_t>(*KnownNumber(x.As(b_.Index(0))));
    };
    for (int64_t i = known(begin); i < known(end); ++i) carried = body(b_.Index(i), carried);
    return carried;
  }

  void Loop(Operand begin, Operand end, absl::FunctionRef<void(Value)> body) {
    Loop(begin, end, {}, [&](Value i, ValueSpan) { return body(i), Values(); });
  }

  Element Accumulate(Operand begin, Operand end, const Element& initial,
                     absl::FunctionRef<Element(Value, const Element&)> step) {
    const Values last = Loop(begin, end, Flatten({initial}), [&](Value i, ValueSpan carried) {
      return Flatten({step(i, Unflatten({initial}, carried)[0])});
    });
    return Unflatten({initial}, last)[0];
  }

  int RunLength(ElementType type, int64_t columns) const {
    if (block_.lanes() > 1 || is_unrolled_ || b_.target().is_gpu() || !IsFloat(type) ||
        columns < kShortestRun) {
      return 1;
    }
    const auto register_lanes = static_cast<uint64_t>(b_.target().vector_bytes / ByteWidth(type));
    return static_cast<int>(std::min(std::bit_ceil<uint64_t>(columns), register_lanes));
  }

  Matrix NewMatrix(ElementType type, int64_t rows, int64_t columns) {
    const Matrix::Layout layout = {rows, columns, block_.lanes(), RunLength(type, columns)};
    const int64_t registers = rows * layout.padded_columns() * (IsComplex(type) ? 2 : 1);
    const Matrix matrix(allocate_(RegisterType(type).WithLanes(layout.lanes), registers), type,
                        layout);
    // What the padding holds is never used, but a denormal there would slow some processors down.
    if (layout.padded_columns() > columns) {
      const Element zero = {type, b_.Float(RegisterType(type), 0)};
      Loop(0, rows, [&](Value i) {
        matrix.InRuns(layout.run_length).Set(i, layout.padded_columns() - layout.run_length, zero);
      });
    }
    return matrix;
  }

  // Visits the rows of a lone matrix in runs that hold no padding, so the last two may overlap.
  void ForEachFullRun(const Matrix& matrix, absl::FunctionRef<void(Value i, Run)> body) {
    const int count = static_cast<int>(std::min<int64_t>(matrix.run_length(), matrix.columns()));
    Loop(0, matrix.rows(), [&](Value i) {
      b_.For(0, matrix.columns(), count,
             [&](Value c) { body(i, {Min(c, matrix.columns() - count), count}); });
    });
  }

  Matrix Load(const ItemArray& operand, int64_t rows, int64_t columns) {
    const Matrix matrix = NewMatrix(type_, rows, columns);
    if (matrix.run_length() == 1) {
      block_.Load(operand, [&](Value entry, const Element& x) { matrix.SetEntry(entry, x); });
      return matrix;
    }
    ForEachFullRun(matrix, [&](Value i, Run run) {
      matrix.InRuns(run.count).Set(i, run.first,
                                   block_.GetRun(operand, i * columns + run.first, run.count));
    });
    return matrix;
  }

  Matrix LoadMatrix(const ItemArray& operand) {
    return Load(operand, Rows(operand.instruction), Columns(operand.instruction));
  }

  // Stores NaNs in the lanes where `is_valid` is given and false.
  void Store(const ItemArray& result, const Matrix& matrix, Value is_valid = {}) {
    const auto checked = [&](const Element& element) {
      return MapRegisters(element, [&](Value x) {
        return is_valid ? Select(is_valid, x, std::numeric_limits<double>::quiet_NaN()) : x;
      });
    };
    if (matrix.run_length() == 1) {
      return block_.Store(result, [&](Value entry) { return checked(matrix.Entry(entry)); });
    }
    ForEachFullRun(matrix, [&](Value i, Run run) {
      block_.SetRun(result, i * matrix.columns() + run.first, checked(run.Of(matrix, i)));
    });
  }

  // Sets target[i, first:end] to `update` of its old value. With runs, that may also change the
  // entries after `end`.
  void UpdateRow(const Matrix& target, Operand i, Operand first, Operand end,
                 absl::FunctionRef<Element(const Element& old, Run)> update) {
    const int count = target.run_length();
    if (count == 1) {
      return Loop(first, end, [&](Value c) { target.Set(i, c, update(target(i, c), {c, 1})); });
    }
    const Value begin = first.As(b_.Index(0));
    b_.For(begin & -count, end, count, [&](Value c) {
      const Run run = {c, count};
      const Element old = run.Of(target, i);
      const Value is_before = b_.LaneNumbers(Type::Signed(32).WithLanes(count)) < ToS32(begin - c);
      target.InRuns(count).Set(i, c, SelectElement(is_before, old, update(old, run)));
    });
  }

  // target[i, first:end] -= factor * source[j, first:end]
  void SubtractRow(const Matrix& target, Operand i, const Element& factor, const Matrix& source,
                   Operand j, Operand first, Operand end) {
    UpdateRow(target, i, first, end, [&](const Element& old, Run run) {
      return SubtractProduct(old, factor, run.Of(source, j));
    });
  }

  // In each lane, the first row from j on in which column j is largest.
  Value FindPivot(const Matrix& a, Value j) {
    const Values first = {Splat(ToS32(j), block_.lanes()), SumOfParts(a(j, j))};
    return Loop(j + 1, a.rows(), first, [&](Value i, ValueSpan best) {
      const Value size = SumOfParts(a(i, j));
      const Value is_larger = size > best[1];
      return Values{Select(is_larger, ToS32(i), best[0]), Select(is_larger, size, best[1])};
    })[0];
  }

  // Exchanges row j with `other_row`, which differs between the lanes. So each later row that some
  // lane names is exchanged in those lanes.
  void ExchangeRows(absl::Span<const Matrix> matrices, Value j, Value other_row) {
    const auto exchange = [&](Value i, Value in_lanes) {
      for (const Matrix& matrix : matrices) {
        UpdateRow(matrix, j, 0, matrix.columns(), [&](const Element& upper, Run run) {
          const Element lower = run.Of(matrix, i);
          matrix.InRuns(run.count).Set(i, run.first, SelectElement(in_lanes, upper, lower));
          return SelectElement(in_lanes, lower, upper);
        });
      }
    };
    if (block_.lanes() == 1 && !is_unrolled_) {
      return exchange(Convert(other_row, b_.index_type()), b_.Bool(true));
    }
    Loop(j + 1, matrices[0].rows(), [&](Value i) {
      const Value in_lanes = Equal(other_row, ToS32(i));
      b_.If(is_unrolled_ ? b_.Bool(true) : AnyLane(in_lanes), [&] { exchange(i, in_lanes); });
    });
  }

  // Finds the reflector I - tau v v^H that makes column j real on the diagonal and zero below it,
  // and returns tau. The new diagonal entry goes into `a`, with v below it. v starts with a 1.
  Element MakeReflector(const Matrix& a, Value j) {
    const Element alpha = a(j, j);
    const Value zero = RealLike(alpha, 0).real;
    const Value largest_below = Loop(j + 1, a.rows(), {zero}, [&](Value i, ValueSpan largest) {
      return Values{Maximum(LargestPart(a(i, j)), largest[0])};
    })[0];
    Value is_done = Equal(largest_below, 0);
    if (alpha.imag) is_done = is_done & Equal(alpha.imag, 0);

    // Scaling by the largest entry keeps the squares from overflowing or vanishing.
    const Value scale = Maximum(largest_below, LargestPart(alpha));
    const Value squares = Loop(j, a.rows(), {zero}, [&](Value i, ValueSpan sum) {
      return Values{sum[0] + SquaredMagnitude(DivideByReal(a(i, j), scale))};
    })[0];
    const Element beta = RealLike(alpha, -CopySign(scale * Sqrt(squares), alpha.real));

    const Element divisor = SelectElement(is_done, RealLike(alpha, 1), Subtract(alpha, beta));
    Loop(j + 1, a.rows(), [&](Value i) { a.Set(i, j, Divide(a(i, j), divisor)); });
    a.Set(j, j, SelectElement(is_done, alpha, beta));
    return SelectElement(is_done, RealLike(alpha, 0),
                         DivideByReal(Subtract(beta, alpha), beta.real));
  }

  // Applies I - tau v v^H to the columns of `target` from `first` on. v is column j of `reflectors`
  // below the diagonal, under an implied 1.
  void Reflect(const Matrix& reflectors, Value j, const Element& tau, const Matrix& target,
               Value first) {
    const int64_t end = target.columns();
    const Matrix along = NewMatrix(type_, 1, end);  // tau v^H target
    UpdateRow(along, 0, 0, end, [&](const Element&, Run run) { return run.Of(target, j); });
    Loop(j + 1, target.rows(), [&](Value i) {
      SubtractRow(along, 0, Negate(Conjugate(reflectors(i, j))), target, i, first, end);
    });
    // A reflector with a tau of zero leaves even an infinity as it is.
    UpdateRow(along, 0, first, end, [&](const Element& old, Run) {
      return SelectElement(IsZero(tau), tau, Multiply(tau, old));
    });
    UpdateRow(target, j, first, end,
              [&](const Element& old, Run run) { return Subtract(old, run.Of(along, 0)); });
    Loop(j + 1, target.rows(),
         [&](Value i) { SubtractRow(target, i, reflectors(i, j), along, 0, first, end); });
  }

  KernelBuilder& b_;
  const Instruction& hero_;
  const std::vector<ItemArray>& arrays_;
  ItemBlock& block_;
  AllocateRegisters allocate_;
  ElementType type_;
  bool is_unrolled_;
};

// Gives each right-hand side of a solve an item of its own.
void SplitRightSides(const Instruction& solve, ItemBatch& batch) {
  const int64_t sides = RightSides(solve);
  batch.items *= sides;
  batch.arrays[0].repeats = sides;
  for (ItemArray* array : {&batch.arrays[1], &batch.arrays[2]}) {
    array->length /= sides;
    array->stride = solve.Get(attr::kLeftSide) ? sides : 1;
  }
}

// Roughly the cycles of one block of real matrices: two for each multiply-add, and more in LU for
// the exchanges of rows.
double ArithmeticCycles(const Instruction& hero, const ItemBatch& batch) {
  const auto rows = static_cast<double>(Rows(hero.operand(0)));
  const auto columns = static_cast<double>(Columns(hero.operand(0)));
  const double cube = rows * columns * std::min(rows, columns);
  if (hero.is(Opcode::kTriangularSolve)) return rows * static_cast<double>(batch.arrays[1].length);
  if (hero.is(Opcode::kCholesky)) return cube / 3;
  return cube * (BuiltinCallOf(hero) == BuiltinCall::kLu ? 1.5 : 2);
}

}  // namespace

ItemBatch SmallMatrixBatch(const KernelPlan& kernel_plan, int lanes) {
  const Instruction& hero = *kernel_plan.hero;
  const Instruction* matrices = hero.operand(0);
  ItemBatch batch = {.items =
                         matrices->shape().element_count() / (Rows(matrices) * Columns(matrices))};
  const auto add = [&](const Instruction* array) {
    batch.arrays.push_back({array, array->shape().element_count() / batch.items});
  };
  std::ranges::for_each(hero.operands(), add);
  if (hero.shape().is_tuple()) {
    std::ranges::for_each(kernel_plan.results, add);
  } else {
    add(&hero);
  }
  if (hero.is(Opcode::kTriangularSolve) &&
      (RightSides(hero) >= std::min<int64_t>(batch.items, lanes) ||
       !HoldsSmallMatrices(hero.shape()))) {
    SplitRightSides(hero, batch);
  }
  // A complex division has so much code that only the very smallest complex problem is unrolled.
  constexpr double kComplexFactor = 8;
  batch.cycles =
      ArithmeticCycles(hero, batch) * (IsComplex(matrices->shape().type()) ? kComplexFactor : 1);
  return batch;
}

bool IsUnrolled(const ItemBatch& batch) { return batch.cycles <= kMostUnrolledCycles; }

// The results are computed in memory, with a row to spare. Only the product of
// reflectors keeps its operands beside its result. A solve of one lane does not copy its triangle.
int64_t BytesPerItem(const Instruction& hero, const ItemBatch& batch) {
  constexpr int64_t kAlignmentBytes = 16;
  const bool keeps_operands = BuiltinCallOf(hero) == BuiltinCall::kHouseholderProduct;
  int64_t bytes = Columns(hero.operand(0)) * ByteWidth(hero.operand(0)->shape().type());
  for (size_t i = keeps_operands ? 0 : hero.operand_count(); i < batch.arrays.size(); ++i) {
    const ItemArray& array = batch.arrays[i];
    bytes += array.length * ByteWidth(array.instruction->shape().type()) + kAlignmentBytes;
  }
  return bytes;
}

void EmitSmallMatrixBlock(const Instruction& hero, const ItemBatch& batch, ItemBlock& block,
                          AllocateRegisters allocate) {
  Algorithms algorithms(hero, batch, block, allocate);
  if (hero.is(Opcode::kTriangularSolve)) return algorithms.TriangularSolve();
  if (hero.is(Opcode::kCholesky)) return algorithms.Cholesky();
  if (BuiltinCallOf(hero) == BuiltinCall::kLu) return algorithms.Lu();
  if (BuiltinCallOf(hero) == BuiltinCall::kQr) return algorithms.Qr();
  algorithms.HouseholderProduct();
}

}  // namespace hilo
