#include "codegen/cpu/matmul_arrays.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "codegen/cpu/prefetch.h"
#include "codegen/kernel/elementwise.h"

namespace hilo {
namespace {

// Whether the instruction costs more than index arithmetic.
bool Computes(const Instruction& instruction) {
  return IsElementwise(instruction.opcode()) || instruction.is(Opcode::kPad) ||
         instruction.is(Opcode::kConcatenate);
}

bool IsSymmetric(const Instruction& hero) {
  return hero.is(Opcode::kDot) && hero.operand(0) == hero.operand(1) &&
         hero.Get(attr::kLhsBatchDims) == hero.Get(attr::kRhsBatchDims) &&
         hero.Get(attr::kLhsContractingDims) == hero.Get(attr::kRhsContractingDims);
}

bool IsSameOrNext(Index index, Index variable) {
  const std::optional<int64_t> stride = Stride(index, variable);
  return stride == 0 || stride == 1;
}

// A position in the nest `loops`, and the variable of its innermost loop.
struct NestPosition {
  Index position;
  Index innermost;
};

NestPosition AnyPositionIn(IndexContext& context, const Int64s& loops) {
  Indices variables;
  for (int64_t extent : loops) variables.push_back(context.Variable(extent));
  return {context.Linearize(variables, loops),
          variables.empty() ? context.Constant(0) : variables.back()};
}

}  // namespace

Element ReadOperand(ElementalEmitter& emitter, const OperandElement& element, ElementType type) {
  const Element value = EmitConvert(emitter.Get(element.operand, element.position.index), type);
  const Value exists = emitter.indices().Holds(element.position.conditions);
  if (!exists) return value;
  return SelectElement(exists, value, ConstantElement(emitter.builder(), Literal::Scalar(type, 0)));
}

MatmulArrays::MatmulArrays(ElementalEmitter& emitter, const KernelPlan& kernel_plan,
                           Contraction matmul)
    : emitter_(emitter), kernel_plan_(kernel_plan), matmul_(std::move(matmul)) {}

MatmulProblem MatmulArrays::Describe() const {
  IndexContext& context = emitter_.context();
  MatmulProblem problem = {.batch = matmul_.batch(),
                           .m = matmul_.m(),
                           .n = matmul_.n(),
                           .k = matmul_.k(),
                           .element_bytes = ByteWidth(sum_type()),
                           .is_symmetric = IsSymmetric(hero()) && exchanged_rows_.empty()};
  const Index batch = context.Variable(problem.batch);
  const Index any_m = context.Variable(problem.m);
  const Index any_n = context.Variable(problem.n);
  const Index zero = context.Constant(0);
  problem.k_loops = SplitLoops(emitter_, problem.k, [&](Index k) -> Demand {
    return {{Row(batch, any_m, k), Column(batch, k, any_n)}};
  });
  problem.m_loops =
      SplitLoops(emitter_, problem.m, [&](Index m) -> Demand { return {{Row(batch, m, zero)}}; });
  Int64s n_loops = SplitLoops(emitter_, problem.n,
                              [&](Index n) -> Demand { return {{Column(batch, zero, n)}}; });
  // Runs of columns count as contiguous only if no vector straddles two of them.
  const int64_t lanes = emitter_.builder().target().vector_bytes / problem.element_bytes;
  if (n_loops.size() > 1 && n_loops.back() % lanes != 0) n_loops = {problem.n};

  const NestPosition k = AnyPositionIn(context, problem.k_loops);
  const NestPosition m = AnyPositionIn(context, problem.m_loops);
  const NestPosition n = AnyPositionIn(context, n_loops);
  problem.rows = DescribeOperand(Row(batch, m.position, k.position), m.innermost, k.innermost);
  problem.columns =
      DescribeOperand(Column(batch, k.position, n.position), n.innermost, k.innermost);
  return problem;
}

MatmulOperand MatmulArrays::DescribeOperand(const ElementAt& element, Index across,
                                            Index step) const {
  MatmulOperand operand;
  for (const Work& work : SurveyDemand(emitter_, {{element}}).work) {
    const Shape& shape = FirstArray(*work.instruction);
    const bool varies = Stride(work.index, step) != 0 || Stride(work.index, across) != 0;
    operand.needs_work |= varies && (shape.type() != sum_type() || Computes(*work.instruction));
    if (!varies || !work.instruction->is(Opcode::kParameter)) continue;
    operand.is_contiguous_along_k &= IsSameOrNext(work.index, step);
    operand.is_contiguous_across_k &= IsSameOrNext(work.index, across);
    if (shape.byte_size() <= operand.array_bytes) continue;
    operand.array_bytes = shape.byte_size();
    operand.element_bytes = ByteWidth(shape.type());
    operand.step_bytes =
        std::abs(Stride(work.index, step).value_or(shape.element_count())) * operand.element_bytes;
  }
  return operand;
}

std::optional<MatmulArrays> MatmulArrays::Renumbered(const MatmulProblem& problem) const {
  // As in a 1 by 1 convolution of [image][feature][pixel], whose columns are all images' pixels. A
  // vector that straddles two images would be gathered.
  constexpr int64_t kLeastColumns = 48;
  if (!problem.columns.is_contiguous_across_k && !problem.columns.is_contiguous_along_k) {
    const MatmulArrays batched(emitter_, kernel_plan_, matmul_.WithOuterColumnsAsBatch());
    if (batched.matmul_.n() >= kLeastColumns && batched.Describe().columns.is_contiguous_across_k)
      return batched;
  }
  // As after a transpose of the rows among themselves, which would have to be gathered too.
  if (!problem.rows.is_contiguous_across_k && !problem.rows.is_contiguous_along_k) {
    if (const std::optional<size_t> loop = FindContiguousLoopOfRows(problem.m_loops)) {
      const Int64Span loops = problem.m_loops;
      MatmulArrays exchanged = *this;
      exchanged.exchanged_rows_ = {Product(loops.first(*loop)), loops[*loop],
                                   Product(loops.subspan(*loop + 1))};
      return exchanged;
    }
  }
  return std::nullopt;
}

std::optional<size_t> MatmulArrays::FindContiguousLoopOfRows(const Int64s& m_loops) const {
  IndexContext& context = emitter_.context();
  Indices variables;
  for (int64_t extent : m_loops) variables.push_back(context.Variable(extent));
  const Index zero = context.Constant(0);
  const OperandElement row = Row(zero, context.Linearize(variables, m_loops), zero);
  for (size_t loop = 0; loop < variables.size(); ++loop) {
    if (DescribeOperand(row, variables[loop], zero).is_contiguous_across_k) return loop;
  }
  return std::nullopt;
}

Index MatmulArrays::OriginalRow(Index m) const {
  IndexContext& context = emitter_.context();
  m = context.Guard(m, matmul_.m());
  if (exchanged_rows_.empty()) return m;
  const Indices at =
      context.Delinearize(m, {exchanged_rows_[0], exchanged_rows_[2], exchanged_rows_[1]});
  return context.Linearize({at[0], at[2], at[1]}, exchanged_rows_);
}

Position MatmulArrays::ZeroPastLastStep(Position position, Index k) const {
  if (k->max >= matmul_.k()) position.conditions.push_back({k, matmul_.k()});
  return position;
}

OperandElement MatmulArrays::Row(Index batch, Index m, Index k) const {
  IndexContext& context = emitter_.context();
  const Position position =
      matmul_.RowPosition(context, batch, OriginalRow(m), context.Guard(k, matmul_.k()));
  return {&row_operand(), ZeroPastLastStep(position, k)};
}

OperandElement MatmulArrays::Column(Index batch, Index k, Index n) const {
  IndexContext& context = emitter_.context();
  const Position position = matmul_.ColumnPosition(context, batch, context.Guard(k, matmul_.k()),
                                                   context.Guard(n, matmul_.n()));
  return {&column_operand(), ZeroPastLastStep(position, k)};
}

Index MatmulArrays::Result(Index batch, Index m, Index n) const {
  IndexContext& context = emitter_.context();
  return matmul_.ResultIndex(context, batch, OriginalRow(m), context.Guard(n, matmul_.n()));
}

void MatmulArrays::StoreResults(Index result, const Element& sums) const {
  const Shape& shape = hero().shape();
  emitter_.Define(&hero(), result, {EmitConvert(sums, shape.type())});
  emitter_.StoreResults(kernel_plan_.results, shape.element_count(), result);
}

Demand MatmulArrays::DemandOfResults(Index result) const {
  return hilo::DemandOfResults(kernel_plan_.results, hero().shape().element_count(), result);
}

void MatmulArrays::Prefetch(const OperandElement& first, int64_t count) const {
  PrefetchForElement(emitter_, first, count);
}

void MatmulArrays::PrefetchResults(Index first, int64_t count) const {
  PrefetchForResults(emitter_, kernel_plan_, first, count);
}

}  // namespace hilo
