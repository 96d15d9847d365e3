#include "codegen/cpu/top_k.h"

#include <algorithm>
#include <bit>

#include "codegen/cpu/key_sort.h"
#include "codegen/cpu/lines.h"
#include "codegen/cpu/word_sort.h"
#include "codegen/kernel/elementwise.h"
#include "codegen/kernel/loop_plan.h"
#include "ir/status.h"

namespace hilo {
namespace {

constexpr int kVectorsPerBlock = 8;

// Finds the k least keys of a long row.
//
// The row is cut into blocks of a few vectors. One pass keeps the least key in each lane of each
// block, and folds those into at least 2k groups. The kth least of the groups' keys is a threshold
// that k elements reach, and in a shuffled row few more do. A second pass visits only the blocks
// that have such an element, and lists them. If the list fills up, as when many keys are equal, it
// is sorted and cut to k, which also tightens the threshold.
class Selection {
 public:
  Selection(ElementalEmitter& emitter, const LineKeys& keys, int64_t k)
      : emitter_(emitter),
        b_(emitter.builder()),
        keys_(keys),
        k_(k),
        vector_(Type::Unsigned(keys.bits[0])
                    .WithLanes(b_.target().vector_bytes / std::max(keys.bits[0] / 8, 2))),
        block_size_(kVectorsPerBlock * vector_.lanes),
        blocks_(CeilDiv(keys.length, block_size_)),
        groups_(std::max<int64_t>(std::bit_ceil<uint64_t>(2 * k), vector_.lanes)) {}

  // With fewer blocks than this asks for, some groups would be empty and the threshold of no use.
  bool Pays() const { return blocks_ * vector_.lanes >= groups_ && blocks_ > 1; }

  // Gives the address of the k positions, in order.
  Value Emit() {
    least_ = b_.AllocateThreadScratch(blocks_ * vector_.lanes * vector_.bits / 8);
    const int64_t capacity = groups_ + block_size_;
    list_ = AllocateList(b_, capacity);
    const auto has_blocks_left = [&](ValueSpan state) { return state[0] < blocks_; };
    const auto fill_and_sort = [&](ValueSpan state) -> Values {
      const Values filled = FillList(state[0], state[1], state[2]);
      EmitKeySortOfList(emitter_, keys_, list_, filled[1], capacity);
      const Value last = b_.Load(RegisterType(kPositionType), list_, k_ - 1);
      // Later elements lose ties, so they must be below this key. None is below 0.
      const Value kth = keys_.get(0, emitter_.Bind(last, keys_.length));
      return {Select(Equal(kth, 0), blocks_, filled[0]), b_.Index(k_), kth - 1};
    };
    b_.While({b_.Index(0), b_.Index(0), FindThreshold()}, has_blocks_left, fill_and_sort);
    return list_;
  }

 private:
  Values ForEachVector(Value block, ValueSpan initial, LoopBody body) const {
    const Value begin = block * block_size_;
    const Value end = keys_.length % block_size_ == 0 ? begin + block_size_
                                                      : Min(begin + block_size_, keys_.length);
    return EmitLaneLoop(emitter_, begin, end, keys_.length, vector_.lanes, initial, body);
  }

  Value FindThreshold() const {
    const WordSorter groups(b_, vector_.scalar(), groups_);
    const Value greatest = b_.Integer(vector_, -1);
    b_.For(0, groups_, vector_.lanes, [&](Value i) { b_.Store(greatest, groups.words(), i); });
    b_.For(0, blocks_, 1, [&](Value block) {
      const Value least =
          ForEachVector(block, {greatest}, [&](Index along, Value mask, ValueSpan so_far) {
            const Value key = keys_.get(0, along);
            return Values{Min(so_far[0], mask ? Select(mask, key, greatest) : key)};
          })[0];
      b_.Store(least, least_, block * vector_.lanes);
      const Value group = (block * vector_.lanes) & (groups_ - 1);
      b_.Store(Min(b_.Load(vector_, groups.words(), group), least), groups.words(), group);
    });
    return b_.Load(vector_.scalar(), groups.Sort(b_.Index(groups_), 0, vector_.bits), k_ - 1);
  }

  // Lists the elements up to `threshold`, while there is room for a whole block. Gives the next
  // block and the new count.
  Values FillList(Value first_block, Value count, Value threshold) const {
    const auto list_vector = [&](Index along, Value mask, ValueSpan listed) {
      const Value passes = Splat(BothMasks(keys_.get(0, along) <= threshold, mask), vector_.lanes);
      const Type type = RegisterType(kPositionType).WithLanes(vector_.lanes);
      const Value positions =
          Convert(emitter_.indices().Emit(along).base, type) + b_.LaneNumbers(type);
      // One register at a time: LLVM splits a wider compress with a store that it wrongly takes
      // for aligned.
      const int lanes =
          std::min<int>(b_.target().vector_bytes / ByteWidth(kPositionType), vector_.lanes);
      Value end = listed[0];
      for (int first = 0; first < vector_.lanes; first += lanes) {
        const Value some = ExtractLanes(positions, first, lanes);
        const Value kept = ExtractLanes(passes, first, lanes);
        b_.Store(b_.Intrinsic("llvm.experimental.vector.compress", type.WithLanes(lanes),
                              {some, kept, some}),
                 list_, end);
        end = end +
              PopulationCount(Convert(Reinterpret(kept, Type::Unsigned(lanes)), b_.index_type()));
      }
      return Values{end};
    };
    return b_.While(
        {first_block, count},
        [&](ValueSpan state) { return (state[0] < blocks_) & (state[1] <= groups_); },
        [&](ValueSpan state) {
          const Value block = state[0];
          const Value least = b_.Load(vector_, least_, block * vector_.lanes);
          const Values listed = b_.If(
              AnyLane(least <= threshold),
              [&] { return ForEachVector(block, {state[1]}, list_vector); },
              [&] { return Values{state[1]}; });
          return Values{block + 1, listed[0]};
        });
  }

  ElementalEmitter& emitter_;
  KernelBuilder& b_;
  const LineKeys& keys_;
  int64_t k_;
  Type vector_;
  int64_t block_size_;
  int64_t blocks_;
  int64_t groups_;  // A power of two.
  Value least_;
  Value list_;
};

// The address of the positions of the k least keys, in order.
Value EmitLeast(ElementalEmitter& emitter, const LineKeys& keys, int64_t k) {
  KernelBuilder& b = emitter.builder();
  if (keys.length == 1) {
    const Value order = AllocateList(b, 1);
    b.Store(b.Integer(RegisterType(kPositionType), 0), order, 0);
    return order;
  }
  Selection selection(emitter, keys, k);
  return selection.Pays() ? selection.Emit() : EmitKeySort(emitter, keys);
}

}  // namespace

absl::StatusOr<FusionCode> EmitTopK(KernelModule& module, const Instruction& fusion) {
  const KernelPlan& kernel_plan = PlanOf(fusion);
  const Instruction& top_k = *kernel_plan.hero;
  const Instruction* operand = top_k.operand(0);
  const Lines rows(operand->shape(), operand->shape().rank() - 1);
  const Lines results(top_k.shape().element(0), operand->shape().rank() - 1);
  if (rows.length > kLongestKeyedLine) {
    return Unimplemented(top_k.name(),
                         ": topk of rows of more than 2^30 elements is not supported");
  }
  const bool largest = top_k.GetOr(attr::kLargest, true);
  const int64_t cost = rows.count() * (rows.length / 2 + 64 * results.length);
  return EmitTasks(module, fusion, rows.count(), cost, [&](ElementalEmitter& emitter, Value task) {
    IndexContext& context = emitter.context();
    const Index row = emitter.Bind(task, rows.count());
    const auto element = [&](Index along) {
      return emitter.Get(operand, rows.Position(context, row, along));
    };
    const LineKeys keys = {
        rows.length, {8 * ByteWidth(operand->shape().type())}, [&](int, Index along) {
          const Value key = TotalOrderKey(element(along));
          return largest ? ~key : key;
        }};
    const auto store = [&](Index rank, Index along) {
      const Value position = emitter.indices().Emit(along).PerLane();
      StoreHeroResults(
          emitter, kernel_plan, results.Position(context, row, rank),
          {element(along), {kPositionType, Convert(position, RegisterType(kPositionType))}});
    };
    ForEachInOrder(emitter, EmitLeast(emitter, keys, results.length), results.length, rows.length,
                   store);
  });
}

}  // namespace hilo
