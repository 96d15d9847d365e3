#include "codegen/cpu/matmul.h"

#include <algorithm>
#include <vector>

#include "codegen/cpu/loop_nest.h"
#include "codegen/cpu/matmul_blocking.h"
#include "codegen/kernel/elementwise.h"
#include "codegen/kernel/reduction.h"
#include "ir/contraction.h"

namespace hilo {
namespace {

// Twice the usual, as it costs a tile much to end a chain. A 1024 by 1024 matmul on a Zen 5 is then
// within 2% of one without blocks.
constexpr int64_t kChainOfTile = 2 * kLongestChain;

// Whether each array that `element` reads is the same or contiguous along `variable`.
bool IsContiguous(ElementalEmitter& emitter, const ElementAt& element, Index variable) {
  return std::ranges::all_of(SurveyDemand(emitter, {{element}}).work, [&](const Work& work) {
    const std::optional<int64_t> stride = Stride(work.index, variable);
    return !work.instruction->is(Opcode::kParameter) || stride == 0 || stride == 1;
  });
}

// Whether the values of `operand`, as the 32-bit integers that are summed, are those of an s16.
bool FitsS16(const Instruction* operand) {
  if (operand->is(Opcode::kConvert) && BitWidth(operand->shape().type()) == 32) {
    if (!IsInteger(operand->shape().type())) return false;
    operand = operand->operand(0);
  }
  const ElementType type = operand->shape().type();
  return IsInteger(type) && (BitWidth(type) <= 8 || type == ElementType::kS16);
}

// Small integers take two steps in one instruction. That needs whole registers and both operands
// packed, which few rows do not repay.
bool TakesStepsInPairs(const Instruction& hero, const MatmulProblem& problem,
                       const Target& target) {
  constexpr int64_t kLeastRows = 8;
  const ElementType type = AccumulatorType(hero);
  return !target.s16_dot_intrinsic.empty() && IsInteger(type) && BitWidth(type) == 32 &&
         std::ranges::all_of(hero.operands(), FitsS16) && problem.m >= kLeastRows &&
         problem.n >= target.vector_bytes / problem.element_bytes && !problem.k_loops.empty() &&
         (problem.k_loops.size() == 1 || problem.k_loops.back() % 2 == 0);
}

MatmulProblem Describe(ElementalEmitter& emitter, const Instruction& hero,
                       const Contraction& matmul) {
  IndexContext& context = emitter.context();
  const ElementType type = AccumulatorType(hero);
  MatmulProblem problem = {matmul.batch(), matmul.m(), matmul.n(), {}, {}, ByteWidth(type)};
  const Index b = context.Variable(matmul.batch());
  const Index m = context.Variable(matmul.m());
  const Index n = context.Variable(matmul.n());
  const auto demand = [&](Index k) -> Demand {
    return {
        {{hero.operand(matmul.row_operand()), matmul.RowPosition(context, b, m, k).index},
         {hero.operand(matmul.column_operand()), matmul.ColumnPosition(context, b, k, n).index}}};
  };
  problem.k_loops = SplitLoops(emitter, matmul.k(), demand);
  Indices steps;
  for (int64_t extent : problem.k_loops) steps.push_back(context.Variable(extent));
  const std::vector<ElementAt> reads = demand(context.Linearize(steps, problem.k_loops)).elements;
  problem.m_loops = SplitLoops(emitter, matmul.m(), [&](Index row) -> Demand {
    return {
        {{reads[0].instruction, matmul.RowPosition(context, b, row, context.Constant(0)).index}}};
  });
  problem.columns_are_contiguous = IsContiguous(emitter, reads[1], n);
  problem.rows_are_contiguous = IsContiguous(emitter, reads[0], steps.back());
  for (const Work& work : SurveyDemand(emitter, {{reads[0]}}).work) {
    problem.rows_need_work |=
        work.instruction->shape().type() != type && work.index == reads[0].index;
  }
  if (TakesStepsInPairs(hero, problem, emitter.builder().target())) {
    problem.steps_per_element = 2;
    problem.k_loops.back() = CeilDiv(problem.k_loops.back(), 2);
  }
  return problem;
}

bool ShouldTranspose(ElementalEmitter& emitter, const Instruction& hero) {
  const Contraction matmul(hero);
  return matmul.m() > 1 && IsBetterTransposed(Describe(emitter, hero, matmul),
                                              Describe(emitter, hero, matmul.Transposed()),
                                              emitter.builder().target());
}

class MatmulEmitter {
 public:
  MatmulEmitter(ElementalEmitter& emitter, const FusionAnalysis& analysis, bool transposed)
      : emitter_(emitter),
        b_(emitter.builder()),
        context_(emitter.context()),
        analysis_(analysis),
        transposed_(transposed),
        matmul_(transposed ? Contraction(*analysis.hero).Transposed()
                           : Contraction(*analysis.hero)),
        rows_(analysis.hero->operand(matmul_.row_operand())),
        columns_(analysis.hero->operand(matmul_.column_operand())),
        type_(AccumulatorType(*analysis.hero)),
        problem_(Describe(emitter, *analysis.hero, matmul_)),
        blocking_(ChooseBlocking(problem_, transposed, b_.target())),
        depth_blocks_(CeilDiv(Product(problem_.k_loops), blocking_.depth)),
        panels_(blocking_.task_columns / blocking_.tile_columns()) {}

  FusionCode Emit() {
    const int bytes = ByteWidth(type_);
    const int64_t rows = RoundUp(blocking_.block_rows, blocking_.tile_rows);
    sums_ = AllocateSums();
    if (blocking_.packs_columns)
      packed_columns_ = b_.AllocateThreadScratch(blocking_.depth * blocking_.task_columns * bytes);
    if (blocking_.packs_rows) {
      packed_rows_ = b_.AllocateThreadScratch(rows * PackedRowStride() * bytes);
    }
    const Int64s tasks = {matmul_.batch(), CeilDiv(matmul_.m(), blocking_.task_rows),
                          CeilDiv(matmul_.n(), blocking_.task_columns)};
    b_.For(b_.TaskBegin(), b_.TaskEnd(), 1, [&](Value task) {
      const Values coordinates = Coordinates(task, tasks);
      batch_ = emitter_.Bind(coordinates[0], tasks[0]);
      first_column_ =
          context_.Multiply(emitter_.Bind(coordinates[2], tasks[2]), blocking_.task_columns);
      EmitTask(coordinates[1] * blocking_.task_rows);
    });
    // With few rows, reading the columns takes longer than the arithmetic.
    const double work =
        static_cast<double>(Product({matmul_.batch(), matmul_.m() + 4, matmul_.n(), matmul_.k()}));
    return OneLaunch(b_, Product(tasks), work * bytes / b_.target().vector_bytes);
  }

 private:
  void EmitTask(Value first_row) {
    const Index start = context_.Constant(0);
    if (blocking_.packs_columns && depth_blocks_ == 1) PackColumns(start);
    const Value end_row = Min(first_row + blocking_.task_rows, matmul_.m());
    b_.For(first_row, end_row, blocking_.block_rows, [&](Value block_row) {
      const Value height = Min(end_row - block_row, blocking_.block_rows);
      SumBlockOfRows(block_row, height);
      if (transposed_) return EmitEpilogueByColumns(block_row, height);
      b_.For(0, height, 1, [&](Value row) { EmitEpilogue(block_row, row); });
    });
  }

  int64_t SumsSize() const {
    return RoundUp(blocking_.block_rows, blocking_.tile_rows) * blocking_.task_columns;
  }
  Value AllocateSums() { return b_.AllocateThreadScratch(SumsSize() * ByteWidth(type_)); }

  int64_t ChainsPerDepthBlock() const {
    return IsFloat(type_) ? CeilDiv(blocking_.depth, kChainOfTile) : 1;
  }

  // Leaves the products in `sums_`. Each chain of steps adds one term to an array of sums. If those
  // terms are too many for one chain in turn, a further array collects them.
  void SumBlockOfRows(Value block_row, Value height) {
    const Type type = RegisterType(type_).WithLanes(blocking_.lanes);
    const auto for_sums = [&](absl::FunctionRef<void(Value)> body) {
      return b_.For(0, SumsSize(), blocking_.lanes, body), Values();
    };
    Values levels = {sums_};
    const auto clear = [&] {
      return for_sums([&](Value i) { b_.Store(b_.Integer(type, 0), levels.back(), i); });
    };
    const auto open = [&](ValueSpan) { return levels.push_back(AllocateSums()), clear(); };
    const auto close = [&](ValueSpan, ValueSpan) {
      const Value inner = levels.back();
      levels.pop_back();
      return for_sums([&](Value i) {
        const Value sum = b_.Load(type, levels.back(), i);
        b_.Store(sum + b_.Load(type, inner, i), levels.back(), i);
      });
    };
    const int64_t blocks_in_chain = CeilDiv(kLongestChain, ChainsPerDepthBlock());
    const bool has_levels = IsFloat(type_) && depth_blocks_ > blocks_in_chain;
    if (has_levels) clear();
    SumInBlocks(WholeRange(b_, depth_blocks_), blocks_in_chain, {},
                has_levels ? PartialSums{open, close} : PartialSums(),
                [&](Value begin, Value end, ValueSpan) {
                  b_.For(begin, end, 1, [&](Value block) {
                    EmitDepthBlock(block_row, height, block, {levels.back(), block > begin});
                  });
                  return Values();
                });
  }

  // An array like `sums_`, and whether it holds terms already.
  struct Sums {
    Value array;
    Value resumes;
  };

  void EmitDepthBlock(Value block_row, Value height, Value depth_block, const Sums& sums) {
    const Index first_step =
        context_.Multiply(emitter_.Bind(depth_block, depth_blocks_), blocking_.depth);
    if (blocking_.packs_columns && depth_blocks_ > 1) PackColumns(first_step);
    if (blocking_.packs_rows) PackRows(block_row, first_step);
    b_.For(0, panels_, 1, [&](Value panel) {
      b_.For(0, height, blocking_.tile_rows,
             [&](Value row) { EmitTile(block_row, row, panel, first_step, sums); });
    });
  }

  // Step `k` may lie past the end in the last block, where both operands then read as 0.
  Position WithinDepth(Position position, Index k) const {
    if (k->max >= matmul_.k()) position.conditions.push_back({k, matmul_.k()});
    return position;
  }

  Position RowAt(Index m, Index k) {
    return WithinDepth(matmul_.RowPosition(context_, batch_, m, context_.Guard(k, matmul_.k())), k);
  }

  Position ColumnAt(Index k, Index panel, Index lane) {
    const Index n =
        context_.Add(first_column_, context_.MultiplyAdd(panel, blocking_.tile_columns(), lane));
    return WithinDepth(matmul_.ColumnPosition(context_, batch_, context_.Guard(k, matmul_.k()),
                                              context_.Guard(n, matmul_.n())),
                       k);
  }

  Element Zero() { return ConstantElement(b_, Literal::Scalar(type_, 0)); }

  Element Read(const Instruction* operand, const Position& position) {
    const Element element = EmitConvert(emitter_.Get(operand, position.index), type_);
    const Value exists = emitter_.indices().Holds(position.conditions);
    return exists ? SelectElement(exists, element, Zero()) : element;
  }

  Index PackedIndex(Index step, Index panel, Index lane) {
    return context_.Linearize({panel, step, lane},
                              {panels_, blocking_.depth, blocking_.tile_columns()});
  }

  // Where the steps in a packed element come from, and where it goes.
  struct Move {
    std::vector<Position> from;
    Index to;
  };

  Move MoveOf(Index step, absl::FunctionRef<Position(Index k)> source, Index to) {
    Move move = {.to = to};
    const Index first = context_.Multiply(step, problem_.steps_per_element);
    for (int i = 0; i < problem_.steps_per_element; ++i)
      move.from.push_back(source(context_.Add(first, i)));
    return move;
  }

  // `locate` gives the move for each of `size` positions.
  void Pack(const Instruction* operand, int64_t size, absl::FunctionRef<Move(Index)> locate,
            Value packed) {
    const auto demand = [&](Index position) {
      const Move move = locate(position);
      Demand all = {.stores = {move.to}};
      for (const Position& from : move.from) all.elements.push_back({operand, from.index});
      return all;
    };
    LoopNest(emitter_, size, demand).EmitAll([&](Index position) {
      const auto [from, to] = locate(position);
      Element element = Read(operand, from[0]);
      if (from.size() == 2)
        element.real = (element.real & 0xffff) | (Read(operand, from[1]).real << 16);
      emitter_.indices().Store(element, packed, to);
    });
  }

  Value Accumulate(const Element& row, const Element& column, Value sum) {
    if (problem_.steps_per_element == 1) return MultiplyAdd(row, column, {type_, sum}).real;
    const auto pairs = [&](const Element& x) {
      return Reinterpret(Splat(x.real, sum.lanes()), Type::Signed(16).WithLanes(2 * sum.lanes()));
    };
    return sum +
           b_.Intrinsic(b_.target().s16_dot_intrinsic, sum.type(), {pairs(row), pairs(column)});
  }

  void PackColumns(Index first_step) {
    const Int64s sizes = {blocking_.depth, panels_, blocking_.tile_columns()};
    const auto locate = [&](Index position) {
      const Indices at = context_.Delinearize(position, sizes);
      const auto source = [&](Index k) { return ColumnAt(k, at[1], at[2]); };
      return MoveOf(context_.Add(first_step, at[0]), source, PackedIndex(at[0], at[1], at[2]));
    };
    Pack(columns_, Product(sizes), locate, packed_columns_);
  }

  // An odd number of cache lines, so that the rows of a tile fall into different sets.
  int64_t PackedRowStride() const {
    const int64_t line = 64 / ByteWidth(type_);
    return (CeilDiv(blocking_.depth, line) | 1) * line;
  }

  void PackRows(Value block_row, Index first_step) {
    const Int64s sizes = {blocking_.block_rows, blocking_.depth};
    const Index first_row = context_.Multiply(
        emitter_.Bind(block_row / blocking_.block_rows, CeilDiv(matmul_.m(), blocking_.block_rows)),
        blocking_.block_rows);
    const auto locate = [&](Index position) {
      const Indices at = context_.Delinearize(position, sizes);
      const Index m = context_.Guard(context_.Add(first_row, at[0]), matmul_.m());
      const auto source = [&](Index k) { return RowAt(m, k); };
      return MoveOf(context_.Add(first_step, at[1]), source,
                    context_.MultiplyAdd(at[0], PackedRowStride(), at[1]));
    };
    Pack(rows_, Product(sizes), locate, packed_rows_);
  }

  // Takes one block of steps for the tile at `row` of the block and `panel` of the task.
  void EmitTile(Value block_row, Value row, Value panel, Index first_step, const Sums& into) {
    const int lanes = blocking_.lanes;
    const int vectors = blocking_.tile_vectors;
    const int count = blocking_.tile_rows * vectors;
    const Index panel_index = emitter_.Bind(panel, panels_);
    const Index lane = emitter_.Bind(b_.Index(0), lanes, lanes);
    const Type type = RegisterType(type_).WithLanes(lanes);
    const Value tile = b_.Offset(into.array, type,
                                 row * blocking_.task_columns + panel * blocking_.tile_columns());
    const auto place = [&](int i) {
      return i / vectors * blocking_.task_columns + i % vectors * lanes;
    };
    Indices m;
    for (int i = 0; i < blocking_.tile_rows; ++i) {
      // A tile that hangs over the last row does that row again.
      const Value own = block_row + row + i;
      m.push_back(emitter_.Bind(matmul_.m() % blocking_.tile_rows ? Min(own, matmul_.m() - 1) : own,
                                matmul_.m()));
    }

    const auto row_element = [&](int i, Index step) -> Element {
      if (!blocking_.packs_rows) return Read(rows_, RowAt(m[i], context_.Add(first_step, step)));
      const Value own = b_.Offset(packed_rows_, type, row * PackedRowStride());
      return emitter_.indices().Load(type_, own, context_.Add(step, i * PackedRowStride()),
                                     /*invariant=*/false);
    };
    const auto column_vector = [&](int i, Index step) -> Element {
      const Index column = context_.Add(lane, i * lanes);
      if (!blocking_.packs_columns) {
        return Read(columns_, ColumnAt(context_.Add(first_step, step), panel_index, column));
      }
      return emitter_.indices().Load(type_, packed_columns_, PackedIndex(step, panel_index, column),
                                     /*invariant=*/false);
    };
    const auto demand = [&](Index step) {
      const Index k = context_.Add(first_step, step);
      Demand reads;
      if (!blocking_.packs_rows) reads.elements.push_back({rows_, RowAt(m[0], k).index});
      if (!blocking_.packs_columns)
        reads.elements.push_back({columns_, ColumnAt(k, panel_index, lane).index});
      return reads;
    };
    LoopPlan plan = PlanLoops(emitter_, blocking_.depth, demand, {.use_lanes = false});
    plan.cost *= count;  // The demand leaves out the other rows and the arithmetic.
    const auto take_step = [&](Index step, Value, ValueSpan carried) {
      Elements columns;
      for (int i = 0; i < vectors; ++i) columns.push_back(column_vector(i, step));
      Values next;
      for (int i = 0; i < blocking_.tile_rows; ++i) {
        const Element factor = row_element(i, step);
        for (const Element& column : columns) {
          next.push_back(Accumulate(factor, column, carried[next.size()]));
        }
      }
      return next;
    };
    const Values zeros(count, b_.Integer(type, 0));
    const auto add_to_tile = [&](ValueSpan own, Value resumes) {
      const auto add_earlier = [&] {
        Values sums;
        for (int i = 0; i < count; ++i) sums.push_back(b_.Load(type, tile, place(i)) + own[i]);
        return sums;
      };
      const Values sums =
          b_.If(resumes, add_earlier, [&] { return Values(own.begin(), own.end()); });
      for (int i = 0; i < count; ++i) b_.Store(sums[i], tile, place(i));
    };
    if (ChainsPerDepthBlock() == 1 || plan.extents.size() > 1) {
      const PartialSums partial = IsFloat(type_) ? PlainPartialSums() : PartialSums();
      return add_to_tile(EmitLoopsInBlocks(emitter_, plan, zeros, partial, take_step),
                         into.resumes);
    }
    // The tile has taken the registers, so the array collects the chains for less than spills
    // would.
    b_.For(0, blocking_.depth, kChainOfTile, [&](Value first) {
      const Value end = Min(first + kChainOfTile, blocking_.depth);
      add_to_tile(EmitLaneLoop(emitter_, first, end, blocking_.depth, 1, zeros, take_step),
                  into.resumes | (first > 0));
    });
  }

  Index ResultAt(Index m, Index column) {
    return matmul_.ResultIndex(context_, batch_, m,
                               context_.Guard(context_.Add(first_column_, column), matmul_.n()));
  }

  void StoreResults(Index at, const Element& sum) {
    const Shape& shape = analysis_.hero->shape();
    emitter_.Define(analysis_.hero, at, {EmitConvert(sum, shape.type())});
    emitter_.StoreResults(analysis_.results, shape.element_count(), at);
  }

  void EmitEpilogue(Value block_row, Value row) {
    const int64_t count = analysis_.hero->shape().element_count();
    const Index m = emitter_.Bind(block_row + row, matmul_.m());
    const Value sums = b_.Offset(sums_, RegisterType(type_), row * blocking_.task_columns);
    const auto demand = [&](Index column) {
      return DemandOfResults(analysis_.results, count, ResultAt(m, column));
    };
    EmitLoops(emitter_, PlanLoops(emitter_, blocking_.task_columns, demand), {},
              [&](Index column, Value, ValueSpan) {
                StoreResults(ResultAt(m, column),
                             emitter_.indices().Load(type_, sums, column, /*invariant=*/false));
                return Values();
              });
  }

  // The results lie along the rows, so each vector gathers its sums.
  void EmitEpilogueByColumns(Value block_row, Value height) {
    const int lanes = b_.target().vector_bytes / ByteWidth(type_);
    b_.For(0, std::min(blocking_.task_columns, matmul_.n()), 1, [&](Value i) {
      const Index column = emitter_.Bind(i, blocking_.task_columns);
      b_.For(0, height, lanes, [&](Value row) {
        const Value mask = LanesBelow(height - row, lanes);
        const Index from = context_.MultiplyAdd(
            emitter_.Bind(row, blocking_.block_rows, lanes, mask), blocking_.task_columns, column);
        StoreResults(ResultAt(emitter_.Bind(block_row + row, matmul_.m(), lanes, mask), column),
                     emitter_.indices().Load(type_, sums_, from, /*invariant=*/false));
      });
    });
  }

  ElementalEmitter& emitter_;
  KernelBuilder& b_;
  IndexContext& context_;
  const FusionAnalysis& analysis_;
  const bool transposed_;
  const Contraction matmul_;
  const Instruction* rows_;
  const Instruction* columns_;
  const ElementType type_;
  const MatmulProblem problem_;
  const MatmulBlocking blocking_;
  const int64_t depth_blocks_;
  const int64_t panels_;  // In one task.

  Value sums_;             // [block_rows][task_columns]
  Value packed_columns_;   // [panels][depth][tile_columns]
  Value packed_rows_;      // [block_rows][depth, padded]
  Index batch_ = nullptr;  // These two are the current task's.
  Index first_column_ = nullptr;
};

}  // namespace

FusionCode EmitMatmul(ElementalEmitter& emitter, const FusionAnalysis& analysis) {
  return MatmulEmitter(emitter, analysis, ShouldTranspose(emitter, *analysis.hero)).Emit();
}

}  // namespace hilo
