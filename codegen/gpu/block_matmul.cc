#include "codegen/gpu/block_matmul.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <optional>
#include <utility>

#include "codegen/kernel/element.h"
#include "ir/contraction.h"
#include "ir/status.h"

namespace hilo {
namespace {

using Caveat = MatrixInstruction::Caveat;
using Convention = MatrixInstruction::Convention;
using Offsets = std::vector<MatrixOffset>;

constexpr int kWidestLoad = 16;

// The narrowest type that an operand's values are known to have.
ElementType ValueTypeOf(const Instruction* operand) {
  while (KeepsValues(*operand)) operand = operand->operand(0);
  return operand->shape().type();
}

bool IsAllowed(Caveat caveat, const Instruction& contraction, const Target& target) {
  const DotAlgorithm algorithm = contraction.GetOr(attr::kAlgorithm, DotAlgorithm::kUnset);
  const bool may_be_rough =
      target.fast_math && algorithm == DotAlgorithm::kUnset &&
      std::ranges::count(contraction.Get(attr::kOperandPrecision), Precision::kHighest) == 0;
  switch (caveat) {
    case Caveat::kNone: return true;
    case Caveat::kFlushesDenormals: return target.fast_math;
    case Caveat::kRoundsToTf32: return may_be_rough || algorithm == DotAlgorithm::kTF32TF32F32;
    case Caveat::kShortSums:
      return may_be_rough || algorithm == DotAlgorithm::kF8F8F32FastAccumulation;
  }
  HILO_UNREACHABLE();
}

// Adds the offsets that make `count` copies of something of `size`, along `direction`.
void AddCopies(Offsets& offsets, MatrixOffset direction, int size, int count) {
  for (int copies = 1; copies < count; copies *= 2) {
    offsets.push_back({direction.row * size * copies, direction.column * size * copies});
  }
}

constexpr MatrixOffset kDown = {1, 0};
constexpr MatrixOffset kAcross = {0, 1};
constexpr MatrixOffset kSame = {0, 0};

// A renumbering of rows, columns or steps that moves whole bits: from a bit's weight in the
// instruction's numbering to its weight in the tile.
using BitOrder = std::map<int, int>;

// Gives the weights below `size` that `order` lacks the free places, in their order.
BitOrder Completed(BitOrder order, int size) {
  int place = 1;
  const auto is_taken = [&](const auto& entry) { return entry.second == place; };
  for (int weight = 1; weight < size; weight *= 2) {
    if (order.contains(weight)) continue;
    while (std::ranges::any_of(order, is_taken)) place *= 2;
    order[weight] = place;
  }
  return order;
}

// Makes up to `run` of the elements that a thread holds along `direction` neighbours. It extends
// `order`, which has the lowest places already.
BitOrder GatherRuns(const FragmentLayout& layout, int MatrixOffset::* direction, int run,
                    BitOrder order = {}) {
  for (const MatrixOffset offset : layout.element_bits) {
    const int place = 1 << order.size();
    if (offset.*direction != 0 && place < run) order.try_emplace(offset.*direction, place);
  }
  return order;
}

bool UsesMatrixLoads(const MatrixInstruction& instruction, const Target& target) {
  return target.has_matrix_loads && !instruction.intrinsic.empty() &&
         ByteWidth(instruction.input) <= 4;
}

// The order of the steps with which each thread needs just those elements that it has in `held`.
std::optional<BitOrder> MatchSteps(const FragmentLayout& needed, const FragmentLayout& held,
                                   int steps) {
  BitOrder order;
  for (size_t bit = 0; bit < needed.thread_bits.size(); ++bit) {
    const MatrixOffset need = needed.thread_bits[bit];
    const MatrixOffset have = held.thread_bits[bit];
    if (need.row != have.row || (need.column == 0) != (have.column == 0) || have.column >= steps) {
      return std::nullopt;
    }
    if (need.column != 0) order[need.column] = have.column;
  }
  return order;
}

void Reorder(FragmentLayout& layout, const BitOrder& rows, const BitOrder& columns) {
  for (Offsets* offsets : {&layout.thread_bits, &layout.element_bits}) {
    for (MatrixOffset& offset : *offsets) {
      if (offset.row != 0) offset.row = rows.at(offset.row);
      if (offset.column != 0) offset.column = columns.at(offset.column);
    }
  }
}

Value AsVector(ValueSpan scalars) {
  const Type type = scalars[0].type().WithLanes(static_cast<int>(scalars.size()));
  Value vector = scalars[0].builder().Integer(type, 0);
  for (int i = 0; i < type.lanes; ++i) vector = InsertLane(vector, i, scalars[i]);
  return vector;
}

}  // namespace

bool HoldsAllValuesOf(ElementType wide, ElementType narrow) {
  if (wide == narrow) return true;
  if (IsComplex(wide) || IsComplex(narrow) || BitWidth(wide) <= BitWidth(narrow)) return false;
  if (!IsFloat(wide)) return !IsFloat(narrow) && (IsSigned(wide) || !IsSigned(narrow));
  if (!IsFloat(narrow))
    return BitWidth(wide) >= 16 && BitWidth(narrow) <= FormatOf(wide).mantissa_bits + 1;
  if (BitWidth(narrow) > 8) return true;
  for (uint64_t code = 0; code < uint64_t{1} << BitWidth(narrow); ++code) {
    const double value = DecodeFloat(narrow, code);
    const double held = DecodeFloat(wide, EncodeFloat(wide, value));
    if (std::isnan(value) ? !std::isnan(held)
                          : std::bit_cast<uint64_t>(held) != std::bit_cast<uint64_t>(value)) {
      return false;
    }
  }
  return true;
}

bool KeepsValues(const Instruction& instruction) {
  switch (instruction.opcode()) {
    case Opcode::kBroadcast:
    case Opcode::kCopy:
    case Opcode::kDynamicSlice:
    case Opcode::kGather:
    case Opcode::kReshape:
    case Opcode::kReverse:
    case Opcode::kSlice:
    case Opcode::kTranspose: return true;
    case Opcode::kConvert:
      return HoldsAllValuesOf(instruction.shape().type(), instruction.operand(0)->shape().type());
    default: return false;
  }
}

const MatrixInstruction* ChooseMatrixInstruction(const Instruction& contraction,
                                                 const Target& target) {
  for (const MatrixInstruction* instruction : target.matrix_instructions) {
    const auto fits = [&](const Instruction* operand) {
      return HoldsAllValuesOf(instruction->input, ValueTypeOf(operand));
    };
    if (instruction->sum == AccumulatorType(contraction) &&
        std::ranges::all_of(contraction.operands(), fits) &&
        IsAllowed(instruction->caveat, contraction, target)) {
      return instruction;
    }
  }
  return nullptr;
}

// Each thread has four neighbouring columns of a few rows, and four steps of each input.
MatrixInstruction MultiplyAddsAsMatrixInstruction(ElementType type, const Target& target,
                                                  int columns) {
  MatrixInstruction instruction = {
      .m = 16, .n = std::min(columns, 32), .k = 4, .input = type, .sum = type};
  const int column_threads = instruction.n / 4;
  const int row_threads = target.warp_size / column_threads;
  for (FragmentLayout* input : {&instruction.a, &instruction.b})
    AddCopies(input->element_bits, kAcross, 1, 4);
  AddCopies(instruction.a.thread_bits, kSame, 0, column_threads);
  AddCopies(instruction.a.thread_bits, kDown, 1, row_threads);
  AddCopies(instruction.a.element_bits, kDown, row_threads, instruction.m / row_threads);
  AddCopies(instruction.b.thread_bits, kDown, 4, column_threads);
  AddCopies(instruction.b.thread_bits, kSame, 0, row_threads);
  AddCopies(instruction.b.element_bits, kDown, 1, 4);
  AddCopies(instruction.sums.thread_bits, kAcross, 4, column_threads);
  AddCopies(instruction.sums.thread_bits, kDown, 1, row_threads);
  AddCopies(instruction.sums.element_bits, kAcross, 1, 4);
  AddCopies(instruction.sums.element_bits, kDown, row_threads, instruction.m / row_threads);
  return instruction;
}

BlockMatmul::BlockMatmul(MatrixInstruction instruction, const Target& target, const Side& rows,
                         const Side& columns, int most_steps, const FragmentLayout* left)
    : instruction_(std::move(instruction)) {
  // AMD's instructions give a thread part of a column of the sums. With the operands exchanged it
  // has part of a row, as on NVIDIA's, which suits both a store and a further matmul.
  swaps_operands_ = instruction_.sums.element_bits[0].row != 0;
  left_ = swaps_operands_ ? instruction_.b : instruction_.a;
  right_ = swaps_operands_ ? instruction_.a : instruction_.b;
  sums_ = swaps_operands_ ? instruction_.sums.Transposed() : instruction_.sums;
  const int m = swaps_operands_ ? instruction_.n : instruction_.m;
  const int n = swaps_operands_ ? instruction_.m : instruction_.n;

  step_copies_ = std::min(PreferredSteps(instruction_, target), most_steps) / instruction_.k;
  const int warp_rows = rows.size / rows.warps;
  const int warp_columns = columns.size / columns.warps;
  row_copies_ = warp_rows / m;
  column_copies_ = warp_columns / n;
  HILO_CHECK(row_copies_ > 0 && column_copies_ > 0 && steps() <= most_steps);
  AddCopies(left_.element_bits, kAcross, instruction_.k, step_copies_);
  AddCopies(left_.element_bits, kDown, m, row_copies_);
  AddCopies(right_.element_bits, kAcross, instruction_.k, step_copies_);
  AddCopies(right_.element_bits, kDown, n, column_copies_);
  AddCopies(sums_.element_bits, kAcross, n, column_copies_);
  AddCopies(sums_.element_bits, kDown, m, row_copies_);

  AddCopies(left_.thread_bits, kSame, 0, columns.warps);
  AddCopies(left_.thread_bits, kDown, warp_rows, rows.warps);
  AddCopies(right_.thread_bits, kDown, warp_columns, columns.warps);
  AddCopies(right_.thread_bits, kSame, 0, rows.warps);
  AddCopies(sums_.thread_bits, kAcross, warp_columns, columns.warps);
  AddCopies(sums_.thread_bits, kDown, warp_rows, rows.warps);

  Renumber(target, rows, columns, left);
}

// Without ldmatrix, a thread takes the steps of several instructions with one load.
int BlockMatmul::PreferredSteps(const MatrixInstruction& instruction, const Target& target) {
  if (UsesMatrixLoads(instruction, target)) return instruction.k;
  const int steps_of_thread =
      1 << std::ranges::count(instruction.a.element_bits, 0, &MatrixOffset::row);
  return instruction.k * std::max(kWidestLoad / ByteWidth(instruction.input) / steps_of_thread, 1);
}

void BlockMatmul::Renumber(const Target& target, const Side& rows, const Side& columns,
                           const FragmentLayout* left) {
  // ldmatrix deals out just what the instruction needs, though it transposes only 16-bit elements.
  const bool loads_matrices = UsesMatrixLoads(instruction_, target);
  const int run = kWidestLoad / ByteWidth(instruction_.input);
  const auto for_loads = [&](const Side& side, const FragmentLayout& operand) {
    const bool is_served =
        side.is_contiguous_along_steps || (loads_matrices && ByteWidth(instruction_.input) == 2);
    return side.may_be_permuted && !is_served ? GatherRuns(operand, &MatrixOffset::row, run)
                                              : BitOrder();
  };
  BitOrder column_order = for_loads(columns, right_);
  if (columns.may_be_permuted && !loads_matrices) {  // The sums are stored by runs too.
    column_order = GatherRuns(sums_, &MatrixOffset::column,
                              kWidestLoad / ByteWidth(instruction_.sum), column_order);
  }
  BitOrder step_order = loads_matrices ? BitOrder() : GatherRuns(left_, &MatrixOffset::column, run);
  if (left != nullptr) step_order = MatchSteps(left_, *left, steps()).value_or(step_order);

  const BitOrder row_order = Completed(for_loads(rows, left_), rows.size);
  column_order = Completed(column_order, columns.size);
  step_order = Completed(step_order, steps());
  Reorder(left_, row_order, step_order);
  Reorder(right_, column_order, step_order);
  Reorder(sums_, row_order, column_order);
}

Values BlockMatmul::Zeros(KernelBuilder& b) const {
  return Values(sums_.size(), b.Integer(RegisterType(instruction_.sum), 0));
}

Values BlockMatmul::Multiply(ValueSpan left, ValueSpan right, ValueSpan sums) const {
  // The part of a fragment that belongs to the i-th of `count` copies of the instruction.
  const auto part = [](auto all, int i, int count) {
    return all.subspan(i * all.size() / count, all.size() / count);
  };
  Values next(sums.begin(), sums.end());
  for (int step = 0; step < step_copies_; ++step) {
    for (int row = 0; row < row_copies_; ++row) {
      for (int column = 0; column < column_copies_; ++column) {
        ValueSpan a = part(part(left, row, row_copies_), step, step_copies_);
        ValueSpan b = part(part(right, column, column_copies_), step, step_copies_);
        if (swaps_operands_) std::swap(a, b);
        const absl::Span<Value> own =
            part(part(absl::MakeSpan(next), row, row_copies_), column, column_copies_);
        std::ranges::copy(
            instruction_.intrinsic.empty() ? RunMultiplyAdds(a, b, own) : RunInstruction(a, b, own),
            own.begin());
      }
    }
  }
  return next;
}

// Unrolled, a load's address is a constant away from the last. But plain multiply-adds are too
// many.
Values BlockMatmul::MultiplyTiles(const SharedTile& left, Value left_memory,
                                  const SharedTile& right, Value right_memory, int count,
                                  ValueSpan sums) const {
  KernelBuilder& b = left_memory.builder();
  const int unrolled = instruction_.intrinsic.empty() ? steps() : count;
  return b.For(0, count, unrolled, sums, [&](Value first, ValueSpan carried) {
    Values next(carried.begin(), carried.end());
    for (int step = 0; step < unrolled; step += steps()) {
      const Values rows = left.Load(left_memory, left_, first + step);
      next = Multiply(rows, right.Load(right_memory, right_, first + step), next);
    }
    return next;
  });
}

Values BlockMatmul::RunInstruction(ValueSpan a, ValueSpan b, ValueSpan sums) const {
  KernelBuilder& builder = sums[0].builder();
  const Type parameter = instruction_.input_parameter;
  Values arguments;
  if (instruction_.convention == Convention::kRegisterLists) {
    for (const ValueSpan input : {a, b}) {
      for (Value word : input) {
        arguments.push_back(instruction_.caveat == Caveat::kRoundsToTf32
                                ? RoundToTf32(Bitcast(word, Type::Float(32)))
                                : Reinterpret(word, parameter));
      }
    }
    arguments.insert(arguments.end(), sums.begin(), sums.end());
    return builder.IntrinsicWithResults(instruction_.intrinsic,
                                        std::vector<Type>(sums.size(), sums[0].type()), arguments);
  }
  arguments = {Reinterpret(AsVector(a), parameter), Reinterpret(AsVector(b), parameter),
               AsVector(sums)};
  const Type type = arguments.back().type();
  if (instruction_.convention == Convention::kVectorsAndModifiers) {
    arguments.insert(arguments.end(), 3, builder.Integer(Type::Signed(32), 0));
  }
  const Value result = builder.EffectfulIntrinsic(instruction_.intrinsic, &type, arguments);
  Values next;
  for (int i = 0; i < type.lanes; ++i) next.push_back(ExtractLane(result, i));
  return next;
}

// See MultiplyAddsAsMatrixInstruction for the layouts.
Values BlockMatmul::RunMultiplyAdds(ValueSpan a, ValueSpan b, ValueSpan sums) const {
  const Type type = sums[0].type();
  const size_t steps = instruction_.k;
  const size_t columns = b.size() / steps;
  Values next(sums.begin(), sums.end());
  for (size_t step = 0; step < steps; ++step) {
    for (size_t i = 0; i < next.size(); ++i) {
      next[i] = Fma(Bitcast(a[i / columns * steps + step], type),
                    Bitcast(b[i % columns * steps + step], type), next[i]);
    }
  }
  return next;
}

}  // namespace hilo
