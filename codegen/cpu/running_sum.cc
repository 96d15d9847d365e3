#include "codegen/cpu/running_sum.h"

#include <algorithm>
#include <bit>
#include <vector>

#include "codegen/cpu/lines.h"
#include "codegen/kernel/reduction.h"

namespace hilo {
namespace {

// The columns of one task, when the dimension is not the last: a page of f32.
constexpr int64_t kColumnsPerTask = 1024;

Values ShuffleAll(Values values, const std::vector<int>& lanes) {
  for (Value& x : values) x = x.lanes() == 1 ? x : Shuffle(x, x, lanes);
  return values;
}

// The sums of a task's columns, with an array in scratch memory for each register.
class ColumnSums {
 public:
  explicit ColumnSums(ValueSpan like) {
    for (Value value : like) {
      types_.push_back(value.type());
      arrays_.push_back(
          value.builder().AllocateThreadScratch(kColumnsPerTask * InMemory(value.type()).bits / 8));
    }
  }

  Values Load(Value slot) const {
    Values sum;
    for (size_t i = 0; i < types_.size(); ++i)
      sum.push_back(Convert(slot.builder().Load(InMemory(types_[i]), arrays_[i], slot), types_[i]));
    return sum;
  }

  void Store(ValueSpan sum, Value slot) const {
    for (size_t i = 0; i < types_.size(); ++i) {
      slot.builder().Store(Convert(Splat(sum[i], types_[i].lanes), InMemory(types_[i])), arrays_[i],
                           slot);
    }
  }

 private:
  static Type InMemory(Type type) {
    return type.kind == Type::kBool ? Type::Unsigned(8).WithLanes(type.lanes) : type;
  }

  std::vector<Type> types_;
  Values arrays_;
};

// A line is summed by blocks. A result is the sum so far in its own block, to which those of the
// blocks around it are added from the inside out. The last result of a block is then just what the
// next block builds on, so the sums of positive numbers never fall, and a zero changes nothing.
class Scanner {
 public:
  Scanner(ElementalEmitter& emitter, const KernelPlan& kernel_plan, const Lines& lines,
          bool backwards)
      : emitter_(emitter),
        b_(emitter.builder()),
        kernel_plan_(kernel_plan),
        lines_(lines),
        backwards_(backwards),
        reduction_(emitter, *kernel_plan.hero),
        begins_with_initial_(!backwards || reduction_.commutes()) {}

  // A contiguous line: whole vectors, and then single elements.
  void ScanRow(Value task) const {
    const Index row = emitter_.Bind(task, lines_.count());
    std::vector<Values> enclosing;  // The sums of the blocks around this one, outermost first.
    const auto scan = [&](Value begin, Value end, int lanes, ValueSpan start) {
      return b_.For(begin, end, lanes, start, [&](Value done, ValueSpan sum) {
        const Index at = lines_.Position(emitter_.context(), row, Along(done, lanes));
        const Values prefix = PrefixOfLanes(reduction_.Input(at), lanes);
        Values result = Extend(sum, prefix);
        for (size_t i = enclosing.size(); i-- > 0;) result = Extend(enclosing[i], result);
        Write(at, result);
        // Not a shuffle of what was written, so that a trip waits only for one reducer.
        return Extend(sum, ShuffleAll(prefix, std::vector(lanes, backwards_ ? 0 : lanes - 1)));
      });
    };
    const int lanes = LanesFor(lines_.length);
    const int64_t whole = lines_.length / lanes * lanes;
    const PartialSums blocks = IfItRounds({[&](ValueSpan outer) {
                                             enclosing.emplace_back(outer.begin(), outer.end());
                                             return reduction_.Start(lanes);
                                           },
                                           [&](ValueSpan outer, ValueSpan inner) {
                                             enclosing.pop_back();
                                             return Extend(outer, inner);
                                           }});
    const Values sum = SumInBlocks(
        WholeRange(b_, whole), kLongestChain * lanes, Beginning(lanes), blocks,
        [&](Value begin, Value end, ValueSpan start) { return scan(begin, end, lanes, start); });
    scan(b_.Index(whole), b_.Index(lines_.length), 1, ShuffleAll(sum, {0}));
  }

  // Neighbouring lines advance together, with their sums in scratch memory.
  void ScanColumns(Value task) const {
    const int64_t chunks = CeilDiv(lines_.inner, kColumnsPerTask);
    const Index outer = emitter_.Bind(task / chunks, lines_.outer);
    const Value first = task % chunks * kColumnsPerTask;
    const int lanes = LanesFor(lines_.inner);
    const auto for_columns = [&](absl::FunctionRef<void(Index column, Value slot)> body) {
      EmitLaneLoop(emitter_, first, Min(first + kColumnsPerTask, lines_.inner), lines_.inner, lanes,
                   {}, [&](Index column, Value, ValueSpan) {
                     return body(column, emitter_.indices().Emit(column).base - first), Values();
                   });
    };
    std::vector<ColumnSums> levels;  // Of the open blocks, outermost first.
    const auto open = [&](const Values& start) {
      levels.emplace_back(start);
      for_columns([&](Index, Value slot) { levels.back().Store(start, slot); });
      return Values();
    };
    const auto close = [&](ValueSpan, ValueSpan) {
      const ColumnSums inner = levels.back();
      levels.pop_back();
      for_columns([&](Index, Value slot) {
        const Values sum = levels.back().Load(slot);
        levels.back().Store(Extend(sum, inner.Load(slot)), slot);
      });
      return Values();
    };
    const auto advance = [&](Value done) {
      const Index along = Along(done, 1);
      for_columns([&](Index column, Value slot) {
        const Index at = lines_.Position(emitter_.context(), outer, along, column);
        const Values input = reduction_.Input(at);
        Values sum = Extend(levels.back().Load(slot), input);
        levels.back().Store(sum, slot);
        for (size_t i = levels.size() - 1; i-- > 0;) sum = Extend(levels[i].Load(slot), sum);
        Write(at, sum);
      });
    };
    open(Beginning(lanes));
    SumInBlocks(WholeRange(b_, lines_.length), kLongestChain, {},
                IfItRounds({[&](ValueSpan) { return open(reduction_.Start(lanes)); }, close}),
                [&](Value begin, Value end, ValueSpan) {
                  return b_.For(begin, end, 1, advance), Values();
                });
  }

 private:
  int LanesFor(int64_t extent) const {
    int bytes = 4;
    for (const Shape& array : kernel_plan_.hero->shape().Leaves())
      bytes = std::max(bytes, ByteWidth(ComponentType(array.type())));
    return static_cast<int>(
        std::min<int64_t>(b_.target().vector_bytes / bytes, std::bit_floor<uint64_t>(extent)));
  }

  // The next `lanes` positions after `done` of them.
  Index Along(Value done, int lanes) const {
    return emitter_.Bind(backwards_ ? lines_.length - lanes - done : done, lines_.length, lanes);
  }

  PartialSums IfItRounds(const PartialSums& blocks) const {
    return reduction_.partial_sums().open ? blocks : PartialSums();
  }

  Values Beginning(int lanes) const {
    return begins_with_initial_ ? reduction_.Initial(lanes) : reduction_.Start(lanes);
  }

  void Write(Index at, ValueSpan sum) const {
    StoreHeroResults(emitter_, kernel_plan_, at,
                     begins_with_initial_ ? reduction_.Result(sum) : reduction_.Finish(sum));
  }

  // The reducer gets the elements of lower positions first, whichever way the sum runs.
  Values Extend(ValueSpan so_far, ValueSpan next) const {
    Values sum = backwards_ ? reduction_.Combine(next, so_far) : reduction_.Combine(so_far, next);
    sum.resize(so_far.size());
    return sum;
  }

  // Runs of lanes double: the later half of each takes in the total of the earlier half. The
  // earlier half takes in the sum of nothing where that is known, which saves choosing between the
  // two.
  Values PrefixOfLanes(Values x, int lanes) const {
    const Value numbers = b_.LaneNumbers(Type::Signed(32).WithLanes(lanes));
    const Values nothing = reduction_.Start(lanes);
    for (int half = 1; half < lanes; half *= 2) {
      const int later = backwards_ ? 0 : half;
      std::vector<int> totals(lanes);
      for (int i = 0; i < lanes; ++i) {
        totals[i] = (i & half) != later ? lanes + i : (i & -2 * half) + half - !backwards_;
      }
      Values earlier;
      for (size_t i = 0; i < x.size(); ++i)
        earlier.push_back(Shuffle(Splat(x[i], lanes), nothing[i], totals));
      const Values combined = Extend(earlier, x);
      for (size_t i = 0; i < x.size(); ++i) {
        x[i] = reduction_.commutes() ? combined[i]
                                     : Select(Equal(numbers & half, later), combined[i], x[i]);
      }
    }
    return x;
  }

  ElementalEmitter& emitter_;
  KernelBuilder& b_;
  const KernelPlan& kernel_plan_;
  const Lines& lines_;
  const bool backwards_;
  const Reduction reduction_;
  // The initial value comes before the lowest position, which a sum that runs backwards meets last.
  const bool begins_with_initial_;
};

}  // namespace

absl::StatusOr<FusionCode> EmitRunningSum(KernelModule& module, const Instruction& fusion) {
  const KernelPlan& kernel_plan = PlanOf(fusion);
  const RunningSum sum = *MatchRunningSum(*kernel_plan.hero);
  const Shape& shape = kernel_plan.hero->operand(0)->shape();
  const Lines lines(shape, sum.dimension);
  const int64_t tasks = lines.outer * CeilDiv(lines.inner, kColumnsPerTask);
  return EmitTasks(module, fusion, tasks, shape.element_count(),
                   [&](ElementalEmitter& emitter, Value task) {
                     const Scanner scanner(emitter, kernel_plan, lines, sum.backwards);
                     lines.inner == 1 ? scanner.ScanRow(task) : scanner.ScanColumns(task);
                   });
}

}  // namespace hilo
