// The operations that apply a computation to elements, and top-k.
#include <algorithm>
#include <bit>
#include <span>
#include <utility>

#include "absl/functional/function_ref.h"
#include "ir/interpreter/compensated_sum.h"
#include "ir/interpreter/formulas.h"
#include "ir/interpreter/long_sums.h"
#include "ir/interpreter/operations.h"
#include "ir/interpreter/window.h"
#include "ir/reducer.h"
#include "ir/status.h"

namespace hilo::interpreter {
namespace {

// Folds elements of the inputs into results, in their order, one result position at a time. A plain
// sum of floats is compensated in double precision, so that it is at least as good as any order.
// Any other reducer that rounds takes the elements by blocks, and combines those in pairs.
class Accumulator {
 public:
  explicit Accumulator(ScalarFunction& reducer)
      : reducer_(reducer),
        is_sum_(reducer.IsFloatOperation(Opcode::kAdd)),
        takes_blocks_(reducer.NeedsBlocks()) {}

  // `operands` has the inputs and then their initial values.
  absl::Status Start(Operands operands, Int64Span result_sizes) {
    count_ = operands.size() / 2;
    for (size_t i = 0; i < count_; ++i) {
      const ElementType type = reducer_.parameter_type(i);
      HILO_ASSIGN_OR_RETURN(inputs_.emplace_back(), reducer_.AsArgument(count_ + i, operands[i]));
      HILO_ASSIGN_OR_RETURN(const Literal init, reducer_.AsArgument(i, operands[count_ + i]));
      HILO_ASSIGN_OR_RETURN(results_.emplace_back(), Literal::Create(Shape(type, result_sizes)));
      readers_.emplace_back(inputs_.back());
      writers_.emplace_back(results_.back());
      inits_.push_back(Reader(init)[0]);
    }
    accumulator_type_ = TypeFacts(reducer_.parameter_type(0));
    input_type_ = TypeFacts(reducer_.parameter_type(count_));
    Reset();
    return absl::OkStatus();
  }

  void Add(int64_t position) {
    if (is_sum_) return sum_.Add(Widened(readers_[0][position], input_type_));
    if (takes_blocks_ && ++terms_ % kLongestChain == 1 && terms_ > 1) {
      CloseBlock();
      for (size_t i = 0; i < count_; ++i) accumulators_[i] = readers_[i][position];
      return;
    }
    for (size_t i = 0; i < count_; ++i) {
      reducer_.SetArgument(i, accumulators_[i]);
      reducer_.SetArgument(count_ + i, readers_[i][position]);
    }
    Accumulate();
  }

  void Store(int64_t position) {
    if (is_sum_) {
      accumulators_[0] =
          ConvertElement(std::bit_cast<Element>(sum_.value()), wide_, accumulator_type_);
    }
    while (!blocks_.empty()) TakeLastBlock();
    for (size_t i = 0; i < count_; ++i) writers_[i].Set(position, accumulators_[i]);
    Reset();
  }

  absl::StatusOr<Literal> Finish(const Shape& shape) {
    HILO_RETURN_IF_ERROR(reducer_.status());
    for (size_t i = 0; i < count_; ++i) {
      HILO_ASSIGN_OR_RETURN(results_[i], reducer_.AsDeclared(i, results_[i]));
    }
    return Packed(shape, std::move(results_));
  }

 private:
  Complex Widened(Element x, const TypeFacts& type) const {
    return std::bit_cast<Complex>(ConvertElement(x, type, wide_));
  }
  void Reset() {
    accumulators_ = inits_;
    terms_ = 0;
    if (is_sum_) sum_ = CompensatedSum(Widened(inits_[0], accumulator_type_));
  }
  void Accumulate() {
    reducer_.Run();
    for (size_t i = 0; i < count_; ++i) accumulators_[i] = reducer_.accumulated(i);
  }
  void TakeLastBlock() {
    for (size_t i = 0; i < count_; ++i) {
      reducer_.SetArgument(i, blocks_.back()[i]);
      reducer_.SetArgument(count_ + i, accumulators_[i]);
    }
    blocks_.pop_back();
    Accumulate();
  }
  // As a binary counter carries: after 6 blocks, `blocks_` holds the sums of 4 and of 2.
  void CloseBlock() {
    for (int64_t closed = terms_ / kLongestChain; closed % 2 == 0; closed /= 2) TakeLastBlock();
    blocks_.push_back(accumulators_);
  }

  ScalarFunction& reducer_;
  const bool is_sum_;
  const bool takes_blocks_;
  const TypeFacts wide_{ElementType::kC128};
  TypeFacts accumulator_type_;
  TypeFacts input_type_;
  size_t count_ = 0;
  Literals inputs_;
  Literals results_;
  std::vector<Reader> readers_;
  std::vector<Writer> writers_;
  std::vector<Element> inits_;
  std::vector<Element> accumulators_;
  std::vector<std::vector<Element>> blocks_;  // What precedes the accumulators.
  int64_t terms_ = 0;
  CompensatedSum sum_;
};

const Shape& FirstLeaf(const Shape& shape) { return shape.is_tuple() ? shape.element(0) : shape; }

// The positions at which the lines along `dimension` start.
Odometer LineStarts(const Shape& array, int64_t dimension) {
  Int64s sizes = array.dimensions();
  sizes[dimension] = std::min<int64_t>(sizes[dimension], 1);
  return Odometer(sizes);
}

absl::StatusOr<Literal> ScanSumOfFloats(const Instruction& scan, Operands operands) {
  HILO_ASSIGN_OR_RETURN(Literal sums, Converted(operands[0], ElementType::kC128));
  HILO_ASSIGN_OR_RETURN(Literal carries, Converted(operands[1], ElementType::kC128));
  const std::span<Complex> values = sums.mutable_data<Complex>();
  const int64_t dimension = scan.dimensions()[0];
  const int64_t length = sums.shape().dimension(dimension);
  const View view = View::Of(sums.shape());
  for (Odometer line = LineStarts(sums.shape(), dimension); !line.done(); line.Advance()) {
    Complex& carry = carries.mutable_data<Complex>()[line.position()];
    CompensatedSum sum(carry);
    for (int64_t step = 0; step < length; ++step) {
      const int64_t i = scan.Get(attr::kIsReverse) ? length - 1 - step : step;
      Complex& value = values[view.At(line.index()) + i * view.strides[dimension]];
      sum.Add(value);
      carry = value = sum.value();
    }
  }
  return Packed(scan.shape(), {std::move(sums), std::move(carries)});
}

// Stable, and safe with a comparator that is no order, as `<` is among NaNs.
void MergeSort(Int64s& items, absl::FunctionRef<bool(int64_t, int64_t)> less) {
  Int64s merged(items.size());
  for (size_t run = 1; run < items.size(); run *= 2) {
    const auto at = [&](size_t i) { return items.begin() + std::min(i, items.size()); };
    for (size_t i = 0; i < items.size(); i += 2 * run) {
      std::merge(at(i), at(i + run), at(i + run), at(i + 2 * run), merged.begin() + i, less);
    }
    items.swap(merged);
  }
}

}  // namespace

absl::StatusOr<Literal> Map(const Shape& shape, Operands operands, ScalarFunction& function) {
  HILO_ASSIGN_OR_RETURN(Literal result, Literal::Create(shape.WithType(function.result_type())));
  Literals inputs;
  std::vector<Reader> readers;
  for (const Literal& operand : operands) {
    HILO_ASSIGN_OR_RETURN(inputs.emplace_back(),
                          Converted(operand, function.parameter_type(readers.size())));
    readers.emplace_back(inputs.back());
  }
  const Writer out(result);
  for (int64_t position = 0; position < shape.element_count(); ++position) {
    for (size_t i = 0; i < readers.size(); ++i) function.SetArgument(i, readers[i][position]);
    function.Run();
    out.Set(position, function.result());
  }
  HILO_RETURN_IF_ERROR(function.status());
  return Converted(result, shape.type());
}

absl::StatusOr<Literal> Reduce(const Instruction& reduce, Operands operands,
                               ScalarFunction reducer) {
  const Shape& input = operands[0].shape();
  const Int64s kept = Complement(input.rank(), reduce.dimensions());
  const Int64s reduced = Complement(input.rank(), kept);
  const Int64s strides = RowMajorStrides(input.dimensions());
  const View rows{Select(strides, kept)};
  View row{Select(strides, reduced)};
  Accumulator accumulator(reducer);
  HILO_RETURN_IF_ERROR(accumulator.Start(operands, FirstLeaf(reduce.shape()).dimensions()));
  Odometer at(Select(input.dimensions(), reduced));
  for (Odometer out(Select(input.dimensions(), kept)); !out.done(); out.Advance()) {
    row.offset = rows.At(out.index());
    for (at.Restart(); !at.done(); at.Advance()) accumulator.Add(row.At(at.index()));
    accumulator.Store(out.position());
  }
  return accumulator.Finish(reduce.shape());
}

absl::StatusOr<Literal> ReduceWindow(const Instruction& reduce, Operands operands,
                                     ScalarFunction reducer) {
  const Shape& input = operands[0].shape();
  const View view = View::Of(input);
  const Window& window = reduce.Get(attr::kWindow);
  const Int64s& sizes = FirstLeaf(reduce.shape()).dimensions();
  Accumulator accumulator(reducer);
  HILO_RETURN_IF_ERROR(accumulator.Start(operands, sizes));
  Odometer tap(WindowSizes(window));
  for (Odometer out(sizes); !out.done(); out.Advance()) {
    for (tap.Restart(); !tap.done(); tap.Advance()) {
      const int64_t at = TapPosition(window, input.dimensions(), view, out.index(), tap.index());
      if (at != kInPadding) accumulator.Add(at);
    }
    accumulator.Store(out.position());
  }
  return accumulator.Finish(reduce.shape());
}

absl::StatusOr<Literal> SelectAndScatter(const Instruction& instruction, Operands operands,
                                         ScalarFunction select, ScalarFunction scatter) {
  const Int64s& sizes = instruction.shape().dimensions();
  HILO_ASSIGN_OR_RETURN(const Literal input, Converted(operands[0], select.parameter_type(0)));
  HILO_ASSIGN_OR_RETURN(const Literal rival, Converted(operands[0], select.parameter_type(1)));
  HILO_ASSIGN_OR_RETURN(const Literal source, scatter.AsArgument(1, operands[1]));
  HILO_ASSIGN_OR_RETURN(const Literal init, scatter.AsArgument(0, operands[2]));
  HILO_ASSIGN_OR_RETURN(Literal result, Filled(sizes, init));
  const Writer out(result);
  const Reader inputs(input), rivals(rival), sources(source), results(result);
  const View view = View::Of(input.shape());
  const Window& window = instruction.Get(attr::kWindow);
  const bool has_long_sums = LongSums::AreNeeded(scatter, source.shape().element_count());
  LongSums sums(scatter);
  Odometer tap(WindowSizes(window));
  for (Odometer from(source.shape().dimensions()); !from.done(); from.Advance()) {
    int64_t selected = kInPadding;
    for (tap.Restart(); !tap.done(); tap.Advance()) {
      const int64_t at = TapPosition(window, sizes, view, from.index(), tap.index());
      if (at == kInPadding) continue;
      if (selected != kInPadding) {
        select.SetArgument(0, inputs[selected]);
        select.SetArgument(1, rivals[at]);
        select.Run();
        if (select.result().low) continue;
      }
      selected = at;
    }
    if (selected == kInPadding) continue;
    if (has_long_sums) {
      sums.Add(selected, results[selected], sources[from.position()]);
      continue;
    }
    scatter.SetArgument(0, results[selected]);
    scatter.SetArgument(1, sources[from.position()]);
    scatter.Run();
    out.Set(selected, scatter.accumulated());
  }
  HILO_RETURN_IF_ERROR(select.status());
  HILO_RETURN_IF_ERROR(scatter.status());
  sums.Store(out);
  return scatter.AsDeclared(0, result);
}

// The operands are the inputs and then the carries. The computation takes a slice of each input
// and the carries, and gives a slice of each output and the next carries.
absl::StatusOr<Literal> Scan(const Instruction& scan, Operands operands,
                             const Evaluator& evaluator) {
  if (IsSumOfFloats(scan)) return ScanSumOfFloats(scan, operands);
  const int64_t dimension = scan.dimensions()[0];
  const size_t carry_count = scan.Get(attr::kNumCarries);
  const Operands inputs = operands.first(operands.size() - carry_count);
  Literals carries(operands.end() - carry_count, operands.end());
  Literals outputs;
  const Shapes shapes = scan.shape().is_tuple() ? scan.shape().elements() : Shapes{scan.shape()};
  for (size_t i = 0; i + carry_count < shapes.size(); ++i) {
    HILO_ASSIGN_OR_RETURN(outputs.emplace_back(), Literal::Create(shapes[i]));
  }
  const auto slice_of = [&](const Shape& array, int64_t i) {
    const Int64s others = Complement(array.rank(), {dimension});
    const Int64s strides = RowMajorStrides(array.dimensions());
    return std::pair(Select(array.dimensions(), others),
                     View{Select(strides, others), i * strides[dimension]});
  };
  const int64_t length = inputs[0].shape().dimension(dimension);
  for (int64_t step = 0; step < length; ++step) {
    const int64_t i = scan.Get(attr::kIsReverse) ? length - 1 - step : step;
    Literals arguments;
    for (const Literal& input : inputs) {
      const auto [sizes, view] = slice_of(input.shape(), i);
      HILO_ASSIGN_OR_RETURN(arguments.emplace_back(), ReadBox(sizes, input, view));
    }
    arguments.insert(arguments.end(), carries.begin(), carries.end());
    for (size_t k = 0; k < arguments.size(); ++k) {
      HILO_ASSIGN_OR_RETURN(
          arguments[k],
          Converted(arguments[k], scan.called_computation()->parameter(k)->shape().type()));
    }
    HILO_ASSIGN_OR_RETURN(const Literal value,
                          evaluator(*scan.called_computation(), std::move(arguments)));
    const Literals parts = Unpacked(value);
    for (size_t k = 0; k < outputs.size(); ++k) {
      const auto [sizes, view] = slice_of(outputs[k].shape(), i);
      HILO_ASSIGN_OR_RETURN(const Literal part, Converted(parts[k], outputs[k].shape().type()));
      CopyBox(sizes, part, View::Of(part.shape()), outputs[k], view);
    }
    carries.assign(parts.end() - carry_count, parts.end());
  }
  outputs.insert(outputs.end(), carries.begin(), carries.end());
  return Packed(scan.shape(), std::move(outputs));
}

absl::StatusOr<Literal> Sort(const Instruction& sort, Operands operands, ScalarFunction less) {
  Literals results;
  for (const Literal& operand : operands) {
    HILO_ASSIGN_OR_RETURN(results.emplace_back(), Literal::Create(operand.shape()));
  }
  // One for each of the comparator's parameters: the two of a pair may differ in precision.
  Literals keys;
  std::vector<Reader> readers;
  for (size_t i = 0; i < 2 * operands.size(); ++i) {
    HILO_ASSIGN_OR_RETURN(keys.emplace_back(), Converted(operands[i / 2], less.parameter_type(i)));
    readers.emplace_back(keys.back());
  }
  const Shape& shape = operands[0].shape();
  if (shape.element_count() == 0) return Packed(sort.shape(), std::move(results));
  const int64_t dimension = sort.dimensions()[0];
  const View view = View::Of(shape);
  const int64_t stride = view.strides[dimension];
  Int64s order(shape.dimension(dimension));
  for (Odometer line = LineStarts(shape, dimension); !line.done(); line.Advance()) {
    const int64_t start = view.At(line.index());
    for (size_t i = 0; i < order.size(); ++i) order[i] = start + i * stride;
    MergeSort(order, [&](int64_t a, int64_t b) {
      for (size_t k = 0; k < readers.size(); ++k) less.SetArgument(k, readers[k][k % 2 ? b : a]);
      less.Run();
      return less.result().low != 0;
    });
    for (size_t k = 0; k < operands.size(); ++k) {
      const Reader in(operands[k]);
      const Writer out(results[k]);
      for (size_t i = 0; i < order.size(); ++i) out.Set(start + i * stride, in[order[i]]);
    }
  }
  HILO_RETURN_IF_ERROR(less.status());
  return Packed(sort.shape(), std::move(results));
}

absl::StatusOr<Literal> TopK(const Shape& shape, const Literal& x, bool largest) {
  HILO_ASSIGN_OR_RETURN(Literal values,
                        Literal::Create(shape.element(0).WithType(x.shape().type())));
  HILO_ASSIGN_OR_RETURN(Literal indices, Literal::Create(shape.element(1)));
  const int64_t n = x.shape().dimensions().back();
  const int64_t k = values.shape().dimensions().back();
  const TypeFacts type(x.shape().type());
  const Reader in(x);
  const Writer out(values);
  std::vector<std::pair<int64_t, int64_t>> ranked;  // A key, and the index to break ties.
  for (int64_t row = 0; row * k < values.shape().element_count(); ++row) {
    ranked.clear();
    for (int64_t i = 0; i < n; ++i) {
      const int64_t key = TotalOrderKey(in[row * n + i], type);
      ranked.emplace_back(largest ? ~key : key, i);
    }
    std::partial_sort(ranked.begin(), ranked.begin() + k, ranked.end());
    for (int64_t i = 0; i < k; ++i) {
      out.Set(row * k + i, in[row * n + ranked[i].second]);
      indices.SetInteger(row * k + i, ranked[i].second);
    }
  }
  return Packed(shape, {std::move(values), std::move(indices)});
}

}  // namespace hilo::interpreter
