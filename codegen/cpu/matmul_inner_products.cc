#include "codegen/cpu/matmul_inner_products.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "codegen/cpu/loop_nest.h"
#include "codegen/cpu/matmul_packing.h"
#include "codegen/kernel/blocked_sum.h"

namespace hilo {
namespace {

// These are estimates.
constexpr int kMostTileRows = 4;
constexpr int kMostTileColumns = 4;
constexpr int64_t kTaskBytes = 64 << 10;  // Of the columns.
constexpr int64_t kPrefetchDistanceBytes = 4 << 10;
// Packing the few rows takes about as long as multiplying 16 columns by them.
constexpr int64_t kLeastColumnsToPackRows = 256;

// Lane i of the results, laid end to end, is the sum of the lanes of `vectors[i]`. Each round adds
// neighbouring lanes, and so fits two vectors into one:
//
//   [a0 a1 a2 a3] [b0 b1 b2 b3]   ->   [a0+a1 a2+a3 b0+b1 b2+b3]
Values SumLanesOfEach(Values vectors) {
  const int lanes = vectors[0].lanes();
  std::vector<int> even(lanes), odd(lanes);
  for (int i = 0; i < lanes; ++i) {
    even[i] = 2 * i;
    odd[i] = 2 * i + 1;
  }
  for (int summed = 1; summed < lanes; summed *= 2) {
    Values fewer;
    for (size_t i = 0; i < vectors.size(); i += 2) {
      const Value first = vectors[i];
      const Value second = vectors[std::min(i + 1, vectors.size() - 1)];
      fewer.push_back(Shuffle(first, second, even) + Shuffle(first, second, odd));
    }
    vectors = std::move(fewer);
  }
  return vectors;
}

// Here a tile has one "vector" for each of its columns.
TileShape ChooseTile(const MatmulProblem& problem, const Target& target) {
  TileShape tile = {.rows = static_cast<int>(CeilDiv(problem.m, CeilDiv(problem.m, kMostTileRows))),
                    .lanes = target.vector_bytes / problem.element_bytes};
  tile.vectors = std::min(kMostTileColumns, tile.lanes);
  while (tile.sums() + tile.vectors + 1 > target.vector_registers) tile.vectors /= 2;
  return tile;
}

// The rows are the few. A task is a strip of columns, with all rows.
class InnerProductEmitter {
 public:
  InnerProductEmitter(const MatmulArrays& arrays, const MatmulProblem& problem)
      : arrays_(arrays),
        emitter_(arrays.emitter()),
        b_(emitter_.builder()),
        context_(emitter_.context()),
        problem_(problem),
        tile_(ChooseTile(problem, b_.target())),
        sum_type_(RegisterType(arrays.sum_type()).WithLanes(tile_.lanes)),
        column_bytes_(problem.k * problem.columns.element_bytes),
        strip_columns_(ChooseStripColumns()) {}

  FusionCode Emit() {
    sums_ = b_.AllocateThreadScratch(RoundUp(problem_.m, tile_.rows) * strip_columns_ *
                                     problem_.element_bytes);
    if (!problem_.rows.is_contiguous_along_k) PackRows();
    const Int64s tasks = {problem_.batch, CeilDiv(problem_.n, strip_columns_)};
    b_.For(b_.TaskBegin(), b_.TaskEnd(), 1, [&](Value task) {
      const Values at = Coordinates(task, tasks);
      const Index batch = emitter_.Bind(at[0], tasks[0]);
      SumStrip(batch, at[1] * strip_columns_);
      EmitEpilogue(batch, context_.Multiply(emitter_.Bind(at[1], tasks[1]), strip_columns_));
    });
    return OneLaunch(b_, Product(tasks), LaunchCost(problem_, b_.target()));
  }

 private:
  // Whole vectors for the epilogue, and an even part of the columns where there is one.
  int64_t ChooseStripColumns() const {
    const int64_t vectors = CeilDiv(problem_.n, tile_.lanes);
    return LargestDivisor(vectors, kTaskBytes / (column_bytes_ * tile_.lanes)) * tile_.lanes;
  }

  // As [row][k]. There is no batch, so this serves all tasks.
  void PackRows() {
    const Int64s sizes = {problem_.m, problem_.k};
    packed_rows_ = b_.AllocateThreadScratch(Product(sizes) * problem_.element_bytes);
    const auto move = [&](const Indices& at) -> PackingMove {
      return {arrays_.Row(context_.Constant(0), at[0], at[1]), context_.Linearize(at, sizes)};
    };
    PackElements(emitter_, sizes, packed_rows_, move, [&](const OperandElement& element) {
      return arrays_.Read(element, arrays_.sum_type());
    });
  }

  Element ReadRow(Index batch, Index m, Index k) {
    if (!packed_rows_) return arrays_.Read(arrays_.Row(batch, m, k), arrays_.sum_type());
    return emitter_.indices().Load(arrays_.sum_type(), packed_rows_,
                                   context_.MultiplyAdd(m, problem_.k, k), /*invariant=*/false);
  }

  // `count` positions from `first` on. Those past the end repeat the last.
  Indices ClampedRun(Value first, int count, int64_t extent) {
    Indices run;
    if (extent % count == 0) {
      const Value number = Min(first / count, extent / count - 1);
      const Index start = context_.Multiply(emitter_.Bind(number, extent / count), count);
      for (int i = 0; i < count; ++i) run.push_back(context_.Add(start, i));
    } else {
      for (int i = 0; i < count; ++i)
        run.push_back(emitter_.Bind(Min(first + i, extent - 1), extent));
    }
    return run;
  }

  void SumStrip(Index batch, Value first_column) {
    b_.For(0, std::min(strip_columns_, problem_.n), tile_.vectors, [&](Value column) {
      b_.For(0, problem_.m, tile_.rows, [&](Value row) {
        const Values totals = SumLanesOfEach(SumTile(batch, row, first_column + column));
        for (int r = 0; r < tile_.rows; ++r) {
          const int first = r * tile_.vectors;
          b_.Store(ExtractLanes(totals[first / tile_.lanes], first % tile_.lanes, tile_.vectors),
                   sums_, (row + r) * strip_columns_ + column);
        }
      });
    });
  }

  Values SumTile(Index batch, Value first_row, Value first_column) {
    const int64_t distance = RoundUp(CeilDiv(kPrefetchDistanceBytes, column_bytes_), tile_.vectors);
    const Indices rows = ClampedRun(first_row, tile_.rows, problem_.m);
    const Indices columns = ClampedRun(first_column, tile_.vectors, problem_.n);
    const Indices later_columns = ClampedRun(first_column + distance, tile_.vectors, problem_.n);
    const auto take_step = [&](Index k, Value mask, ValueSpan sums) {
      const auto masked = [&](const Element& element) {
        const Value value = Splat(element.real, tile_.lanes);
        return mask ? Select(mask, value, 0) : value;
      };
      const auto row = [&](int r) { return masked(ReadRow(batch, rows[r], k)); };
      const auto column = [&](int c) {
        return masked(arrays_.Read(arrays_.Column(batch, k, columns[c]), arrays_.sum_type()));
      };
      for (Index n : later_columns) arrays_.Prefetch(arrays_.Column(batch, k, n), tile_.lanes);
      return AddOuterProduct(tile_, row, column, sums);
    };
    const LoopPlan steps = {.extents = problem_.k_loops,
                            .lane_loop = static_cast<int>(problem_.k_loops.size()) - 1,
                            .lanes = tile_.lanes,
                            .cost = HUGE_VAL};  // Too costly to unroll.
    return EmitLoopsInBlocks(emitter_, steps, Values(tile_.sums(), b_.Integer(sum_type_, 0)),
                             sum_type_.is_float() ? PlainPartialSums() : PartialSums(), take_step);
  }

  void EmitEpilogue(Index batch, Index first_column) {
    const Int64s sizes = {problem_.m, strip_columns_};
    const auto result = [&](Index position) {
      const Indices at = context_.Delinearize(position, sizes);
      return arrays_.Result(batch, at[0], context_.Add(first_column, at[1]));
    };
    const LoopPlan plan = PlanLoops(emitter_, Product(sizes), [&](Index position) {
      return arrays_.DemandOfResults(result(position));
    });
    EmitLoops(emitter_, plan, {}, [&](Index position, Value, ValueSpan) {
      arrays_.StoreResults(
          result(position),
          emitter_.indices().Load(arrays_.sum_type(), sums_, position, /*invariant=*/false));
      return Values();
    });
  }

  const MatmulArrays& arrays_;
  ElementalEmitter& emitter_;
  KernelBuilder& b_;
  IndexContext& context_;
  const MatmulProblem& problem_;
  const TileShape tile_;
  const Type sum_type_;  // A vector.
  const int64_t column_bytes_;
  const int64_t strip_columns_;
  Value packed_rows_;  // Null if the rows lie along k.
  Value sums_;         // [row][column of the strip]
};

}  // namespace

bool SuitsInnerProducts(const MatmulProblem& problem, const Target& target) {
  const int lanes = target.vector_bytes / problem.element_bytes;
  const bool rows_are_few = problem.m <= problem.n;
  const int64_t few = std::min(problem.m, problem.n);
  const int64_t many = std::max(problem.m, problem.n);
  const int64_t run = problem.k_loops.back();
  if (!(rows_are_few ? problem.columns : problem.rows).is_contiguous_along_k) return false;
  if ((rows_are_few ? problem.rows : problem.columns).is_contiguous_along_k)
    return few < lanes && run >= lanes;
  // The few would have to be packed, and the register tile could do without a transpose.
  return 2 * few <= lanes && run >= 2 * lanes && problem.batch == 1 &&
         many >= kLeastColumnsToPackRows &&
         Product({few, problem.k, problem.element_bytes}) <= target.l1_bytes;
}

FusionCode EmitInnerProducts(const MatmulArrays& arrays, const MatmulProblem& problem) {
  if (problem.m <= problem.n) return InnerProductEmitter(arrays, problem).Emit();
  const MatmulArrays transposed = arrays.Transposed();
  return InnerProductEmitter(transposed, transposed.Describe()).Emit();
}

}  // namespace hilo
