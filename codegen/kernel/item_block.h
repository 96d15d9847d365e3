// Loads and stores for a kernel that does the same to each *item* of a batch, such as each line of
// an FFT or each small matrix. Every lane has an item of its own, so the algorithm is written as
// for one item, and needs no shuffles.
//
// An item's *entries* often lie side by side in memory. A block then reads along each item, and
// transposes square tiles:
//
//   memory     a0 a1 a2 a3           registers    entry 0:  a0 b0 c0 d0
//              b0 b1 b2 b3                        entry 1:  a1 b1 c1 d1
//              c0 c1 c2 c3     =>                 entry 2:  a2 b2 c2 d2
//              d0 d1 d2 d3                        entry 3:  a3 b3 c3 d3
//
// Loading computes whatever is fused before the hero, and storing whatever is fused after it.
#ifndef HILO_CODEGEN_KERNEL_ITEM_BLOCK_H_
#define HILO_CODEGEN_KERNEL_ITEM_BLOCK_H_

#include <cstdint>
#include <vector>

#include "absl/functional/function_ref.h"
#include "codegen/kernel/loop_plan.h"

namespace hilo {

// An array as [outer, length, stride], which has `length` entries for each of its items.
struct ItemArray {
  // An operand of the hero, the hero itself, or a get-tuple-element of the hero.
  const Instruction* instruction = nullptr;
  int64_t length = 1;
  int64_t stride = 1;
  int64_t repeats = 1;  // So many consecutive items of the batch share one item of this array.

  Index PositionOf(IndexContext& context, Index item, Index entry) const;
};

struct ItemBatch {
  int64_t items = 1;
  std::vector<ItemArray> arrays;  // All that the kernel loads, and then all that it stores.
  double cycles = 0;              // Roughly, for one block, beside its loads and stores.
};

// What the kernel computes and writes to load or store the element of `array` at `position`.
Demand DemandOfEntry(ElementalEmitter& emitter, const KernelPlan& kernel_plan,
                     const ItemArray& array, Index position);

// Roughly the cycles to load or store all entries of one block, in either way.
struct ItemAccessCost {
  double direct = 0;      // With the lanes across the items.
  double transposed = 0;  // With the lanes along each item.
};
// `item` depends on `lane`, which is the variable that runs across the lanes.
ItemAccessCost EstimateItemAccess(ElementalEmitter& emitter, const KernelPlan& kernel_plan,
                                  const ItemArray& array, Index item, Index lane, int lanes);

// The items `base + i * step`, for `count` values of i from `first` on. All lie below `extent`.
struct ItemRange {
  Index base = nullptr;
  int64_t step = 1;
  int64_t extent = 1;
  Value first;
  int count = 1;
};

class ItemBlock {
 public:
  using Put = absl::FunctionRef<void(Value entry, const Element&)>;
  using Take = absl::FunctionRef<Element(Value entry)>;

  ItemBlock(ElementalEmitter& emitter, const KernelPlan& kernel_plan, const ItemRange& items);

  KernelBuilder& builder() const { return emitter_.builder(); }
  // A power of two. The lanes past the last item repeat that item.
  int lanes() const { return lanes_; }

  // One entry of each item. It has one lane if it is the same in all.
  Element Get(const ItemArray& operand, Value entry);
  void Set(const ItemArray& result, Value entry, const Element& element);
  // For a block of one item: `count` consecutive entries, with one in each lane.
  Element GetRun(const ItemArray& operand, Value first_entry, int count);
  void SetRun(const ItemArray& result, Value first_entry, const Element& run);
  // These call `put` or `take` for every entry, and for some entries twice.
  void Load(const ItemArray& operand, Put put);
  void Store(const ItemArray& result, Take take);

 private:
  class Tile;

  Index PositionAcrossItems(const ItemArray& array, Value entry);
  Index PositionAlongItem(const ItemArray& array, Value lane, Value first_entry, int entries);
  bool PrefersTiles(const ItemArray& array);
  void ForEachEntry(const ItemArray& array, absl::FunctionRef<void(Value entry)> body);
  void ForEachTile(const ItemArray& array,
                   absl::FunctionRef<void(Value first_entry, int entries)> body);
  Element GetAlongItem(const ItemArray& operand, Index position);
  void StoreAt(const ItemArray& result, Index position, const Element& element);

  ElementalEmitter& emitter_;
  const KernelPlan& kernel_plan_;
  ItemRange items_;
  int lanes_;
};

}  // namespace hilo

#endif  // HILO_CODEGEN_KERNEL_ITEM_BLOCK_H_
