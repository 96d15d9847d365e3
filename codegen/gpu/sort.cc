// Sort and top-k. Only the keys move, together with their positions, which break all ties and at
// the end say where to read each result.
#include <algorithm>
#include <vector>

#include "codegen/gpu/bitonic.h"
#include "codegen/gpu/emitters.h"
#include "codegen/kernel/elementwise.h"
#include "codegen/kernel/sort_key_emitter.h"
#include "ir/computation.h"

namespace hilo {
namespace {

Type PositionType(int64_t length) { return Type::Unsigned(length < int64_t{1} << 31 ? 32 : 64); }

// An array as rows of `length` elements that lie `stride` apart.
struct Rows {
  int64_t count;
  int64_t length;
  int64_t stride = 1;

  Index At(FusionKernel& kernel, Value row, Value position) const {
    const Index outer = kernel.emitter().Bind(Quotient(row, stride), count / stride);
    const Index inner = kernel.emitter().Bind(Remainder(row, stride), stride);
    return kernel.context().Linearize({outer, kernel.emitter().Bind(position, length), inner},
                                      {count / stride, length, stride});
  }
};

class Comparator {
 public:
  explicit Comparator(const Instruction& sort) : sort_(sort) {
    const auto parameters = sort.called_computation()->parameters();
    for (int64_t i = 0; i < sort.operand_count(); ++i) {
      if (IsUsed(*parameters[2 * i]) || IsUsed(*parameters[2 * i + 1])) operands_.push_back(i);
    }
  }

  // Those that it looks at.
  const Int64s& operands() const { return operands_; }

  // The later record comes first only if it is less, so one call decides a pair and is stable.
  Value Precedes(ValueSpan a, ValueSpan b) const {
    KernelBuilder& builder = a.back().builder();
    const Value a_is_later = a.back() > b.back();
    Elements arguments;
    size_t field = 0;
    for (int64_t i = 0; i < sort_.operand_count(); ++i) {
      const ElementType type = sort_.operand(i)->shape().type();
      if (!Contains(operands_, i)) {
        arguments.insert(arguments.end(), 2, ConstantElement(builder, Literal::Scalar(type, 0)));
        continue;
      }
      const Element of_a = Unflatten({{type}}, a.subspan(field))[0];
      const Element of_b = Unflatten({{type}}, b.subspan(field))[0];
      arguments.push_back(SelectElement(a_is_later, of_a, of_b));
      arguments.push_back(SelectElement(a_is_later, of_b, of_a));
      field += IsComplex(type) ? 2 : 1;
    }
    const Value later_is_less =
        EmitScalarComputation(builder, *sort_.called_computation(), arguments)[0].real;
    return Equal(later_is_less, a_is_later);
  }

 private:
  static bool IsUsed(const Instruction& parameter) {
    return parameter.is_root() || !parameter.uses().empty();
  }

  const Instruction& sort_;
  Int64s operands_;
};

// Stores those of the hero's arrays that are results of the fusion.
void WriteArrays(FusionKernel& kernel, Index at, int64_t count, Elements elements) {
  kernel.emitter().Define(&kernel.job().hero(), at, std::move(elements));
  kernel.WriteResults(count, {{at}});
}

// No narrower than a bank of shared memory.
Type KeyType(ElementType type) { return Type::Unsigned(std::max(8 * ByteWidth(type), 32)); }

Value PrecedesByFields(ValueSpan a, ValueSpan b) {
  Value less = a.back() < b.back();
  for (size_t i = a.size() - 1; i-- > 0;) less = (a[i] < b[i]) | (Equal(a[i], b[i]) & less);
  return less;
}

// Sorts each tile of each row of `sorting`, and makes its rows the first `kept` of every tile.
void KeepBestOfTiles(FusionJob& job, Sorting& sorting, int64_t tile) {
  const int64_t tiles = CeilDiv(sorting.length, tile);
  const int64_t kept = sorting.kept;
  const ScratchRecords best(job, sorting.record, sorting.rows * tiles * kept);
  Sorting round = sorting;
  round.rows *= tiles;
  round.length = tile;
  round.read = [&](FusionKernel& kernel, Value row, Value within) {
    const Value position = Remainder(row, tiles) * tile + within;
    Values record = sorting.read(kernel, Quotient(row, tiles), Min(position, sorting.length - 1));
    // Past the end lie records that come after all others.
    for (Value& field : record) field = Select(position < sorting.length, field, -1);
    return record;
  };
  round.write = [&](FusionKernel& kernel, Value row, Value position, ValueSpan record) {
    best.Store(kernel, record, row * kept + position);
  };
  EmitSorting(job, round);
  sorting.length = tiles * kept;
  sorting.read = [best, length = sorting.length](FusionKernel& kernel, Value row, Value position) {
    return best.Load(kernel, row * length + position);
  };
}

}  // namespace

void EmitGpuSort(FusionJob& job) {
  const Instruction& sort = job.hero();
  const Shape& shape = FirstArray(sort);
  const int64_t dimension = sort.dimensions()[0];
  const int64_t length = shape.dimension(dimension);
  const Rows rows = {shape.element_count() / length, length,
                     RowMajorStrides(shape.dimensions())[dimension]};
  // Keys that are recognized are computed once. Otherwise each pair calls the comparator.
  const std::vector<SortKey> keys = MatchSortKeys(*sort.called_computation());
  const Comparator comparator(sort);
  const auto get_operands = [&](FusionKernel& kernel, Value row, Value position) {
    const Index at = rows.At(kernel, row, position);
    Elements elements;
    for (const Instruction* operand : sort.operands()) {
      elements.push_back(kernel.emitter().Get(operand, at));
    }
    return elements;
  };

  Sorting sorting = {.rows = rows.count, .length = length, .kept = length};
  const Int64s compared = keys.empty() ? comparator.operands() : Int64s();
  for (const SortKey& key : keys) {
    const ElementType type = key.value->shape().type();
    sorting.keys.push_back({static_cast<int>(sorting.record.size()), 8 * ByteWidth(type)});
    sorting.record.push_back(KeyType(type));
  }
  for (int64_t i : compared) AddFields(sorting.record, sort.operand(i)->shape().type());
  sorting.record.push_back(PositionType(length));
  sorting.read = [&](FusionKernel& kernel, Value row, Value position) {
    const Elements elements = get_operands(kernel, row, position);
    Values record;
    for (const SortKey& key : keys) {
      record.push_back(
          Convert(EmitSortKey(job.fusion, key, elements), KeyType(key.value->shape().type())));
    }
    for (int64_t i : compared) {
      for (Value field : Flatten({elements[i]})) record.push_back(field);
    }
    record.push_back(Convert(position, PositionType(length)));
    return record;
  };
  sorting.precedes = [&](ValueSpan a, ValueSpan b) {
    return keys.empty() ? comparator.Precedes(a, b) : PrecedesByFields(a, b);
  };
  sorting.write = [&](FusionKernel& kernel, Value row, Value position, ValueSpan record) {
    const Elements elements = get_operands(kernel, row, record.back());
    WriteArrays(kernel, rows.At(kernel, row, position), shape.element_count(), elements);
  };
  EmitSorting(job, sorting);
}

void EmitGpuTopK(FusionJob& job) {
  const Instruction* operand = job.hero().operand(0);
  const int64_t length = operand->shape().dimensions().back();
  const int64_t k = job.hero().Get(attr::kK);
  const Rows rows = {operand->shape().element_count() / length, length};

  Sorting sorting = {.rows = rows.count, .length = length, .kept = k};
  sorting.record = {KeyType(operand->shape().type()), PositionType(length)};
  sorting.read = [&](FusionKernel& kernel, Value row, Value position) {
    const Element x = kernel.emitter().Get(operand, rows.At(kernel, row, position));
    const Value key = job.hero().GetOr(attr::kLargest, true) ? ~TotalOrderKey(x) : TotalOrderKey(x);
    return Values{Convert(key, KeyType(x.type)), Convert(position, PositionType(length))};
  };
  sorting.precedes = PrecedesByFields;
  sorting.keys = {{.field = 0, .bits = 8 * ByteWidth(operand->shape().type())}};
  sorting.write = [&](FusionKernel& kernel, Value row, Value position, ValueSpan record) {
    const Element value = kernel.emitter().Get(operand, rows.At(kernel, row, record[1]));
    const Element place = {ElementType::kS32, Convert(record[1], Type::Signed(32))};
    WriteArrays(kernel, Rows{rows.count, k}.At(kernel, row, position), rows.count * k,
                {value, place});
  };
  // A round that keeps more than a quarter would not pay for itself.
  const int64_t tile = LongestTile(job.target(), sorting.record);
  while (sorting.length > tile && 4 * k <= tile) KeepBestOfTiles(job, sorting, tile);
  EmitSorting(job, sorting);
}

}  // namespace hilo
