#include "codegen/cpu/sort.h"

#include <bit>
#include <vector>

#include "codegen/cpu/key_sort.h"
#include "codegen/cpu/lines.h"
#include "codegen/kernel/sort_key_emitter.h"

namespace hilo {
namespace {

// Rough cycles for each element and doubling of the length. They are estimates, not measured.
constexpr int64_t kKeyedCycles = 1;
constexpr int64_t kMergeCycles = 16;

// Sorts the positions of one line, and then moves each operand's elements once.
class LineSorter {
 public:
  LineSorter(ElementalEmitter& emitter, const KernelPlan& kernel_plan, const Lines& lines,
             Value line)
      : emitter_(emitter),
        b_(emitter.builder()),
        kernel_plan_(kernel_plan),
        lines_(lines),
        line_(emitter.Bind(line, lines.count())) {}

  void SortByKeys(const Instruction& fusion, const std::vector<SortKey>& keys) const {
    LineKeys line_keys = {.length = lines_.length, .get = [&](int key, Index along) {
                            return EmitSortKey(fusion, keys[key], ElementsAt(along));
                          }};
    for (const SortKey& key : keys)
      line_keys.bits.push_back(8 * ByteWidth(key.value->shape().type()));
    ForEachInOrder(emitter_, EmitKeySort(emitter_, line_keys), lines_.length, lines_.length,
                   [&](Index rank, Index along) { Move(along, rank); });
  }

  // Bottom up, between two arrays of positions. It stays within them whatever the comparator says.
  void SortByMerging() const {
    const int64_t length = lines_.length;
    const Value first = b_.AllocateThreadScratch(length * sizeof(int64_t));
    const Value second = b_.AllocateThreadScratch(length * sizeof(int64_t));
    b_.For(0, length, 1, [&](Value i) { b_.Store(i, first, i); });
    const int levels = std::bit_width<uint64_t>(length - 1);
    const Value order = b_.For(0, levels, 1, {first, second}, [&](Value level, ValueSpan arrays) {
      const Value run = 1 << level;
      b_.For(0, length, run * 2, [&](Value begin) {
        Merge(arrays[0], arrays[1], begin, Min(begin + run, length), Min(begin + run * 2, length));
      });
      return Values{arrays[1], arrays[0]};
    })[0];
    b_.For(0, length, 1, [&](Value rank) { Move(Along(PositionAt(order, rank)), Along(rank)); });
  }

 private:
  Index Along(Value position) const { return emitter_.Bind(position, lines_.length); }
  Value PositionAt(Value order, Value rank) const { return b_.Load(b_.index_type(), order, rank); }

  Elements ElementsAt(Index along) const {
    return GetOperands(emitter_, *kernel_plan_.hero, kernel_plan_.hero->operand_count(),
                       lines_.Position(emitter_.context(), line_, along));
  }

  void Move(Index from, Index to) const {
    StoreHeroResults(emitter_, kernel_plan_, lines_.Position(emitter_.context(), line_, to),
                     ElementsAt(from));
  }

  Value GoesBefore(Value x, Value y) const {
    const Elements first = ElementsAt(Along(x));
    const Elements second = ElementsAt(Along(y));
    Elements arguments;
    for (size_t i = 0; i < first.size(); ++i)
      arguments.insert(arguments.end(), {first[i], second[i]});
    return EmitScalarComputation(b_, *kernel_plan_.hero->called_computation(), arguments)[0].real;
  }

  void Merge(Value from, Value to, Value begin, Value middle, Value end) const {
    b_.For(begin, end, 1, {begin, middle}, [&](Value out, ValueSpan next) {
      const Value left = PositionAt(from, Min(next[0], middle - 1));
      const Value right = PositionAt(from, Min(next[1], end - 1));
      const Value takes_right = (next[1] < end) & ((next[0] >= middle) | GoesBefore(right, left));
      b_.Store(Select(takes_right, right, left), to, out);
      const Value step = Convert(takes_right, b_.index_type());
      return Values{next[0] + 1 - step, next[1] + step};
    });
  }

  ElementalEmitter& emitter_;
  KernelBuilder& b_;
  const KernelPlan& kernel_plan_;
  const Lines& lines_;
  Index line_;
};

}  // namespace

absl::StatusOr<FusionCode> EmitSort(KernelModule& module, const Instruction& fusion) {
  const KernelPlan& kernel_plan = PlanOf(fusion);
  const Instruction& sort = *kernel_plan.hero;
  const Lines lines(sort.operand(0)->shape(), sort.dimensions()[0]);
  const std::vector<SortKey> keys = MatchSortKeys(*sort.called_computation());
  const bool by_keys = !keys.empty() && lines.length > 1 && lines.length <= kLongestKeyedLine;
  const int64_t cost = lines.count() * lines.length * std::bit_width<uint64_t>(lines.length) *
                       (by_keys ? kKeyedCycles : kMergeCycles);
  return EmitTasks(module, fusion, lines.count(), cost, [&](ElementalEmitter& emitter, Value line) {
    const LineSorter sorter(emitter, kernel_plan, lines, line);
    by_keys ? sorter.SortByKeys(fusion, keys) : sorter.SortByMerging();
  });
}

}  // namespace hilo
