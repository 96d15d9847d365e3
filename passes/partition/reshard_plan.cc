#include "passes/partition/reshard_plan.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "ir/status.h"

namespace hilo::partition {
namespace {

using enum ReshardStep::Kind;

class Planner {
 public:
  Planner(const AxisTable& axes, const Shape& global, Axis manual, const Placement& from)
      : axes_(axes), global_(global), manual_(manual), now_(from), padded_(PaddedSizes(from)) {}

  // Two placements that pad a dimension differently have no shard boundary in common. Such a
  // dimension is made whole, and is padded anew before it is split again.
  ReshardPlan Plan(const Placement& to) && {
    const Int64s padded = PaddedSizes(to);
    Placement halfway = to;
    Resize(padded);
    for (int64_t d = 0; d < rank(); ++d) {
      if (padded_[d] != padded[d]) halfway.dimensions[d].clear();
    }
    Reach(halfway);
    Resize(padded);
    Reach(to);
    const Axes added = Without(to.partial, now_.partial);
    now_ = to;
    if (!added.empty()) Add({kMakePartial, added}, 0);
    return std::move(plan_);
  }

 private:
  int64_t rank() const { return global_.rank(); }

  static Axes Without(Axes axes, AxisSpan others) {
    std::erase_if(axes, [&](Axis axis) { return Contains(others, axis); });
    return axes;
  }

  Int64s PaddedSizes(const Placement& placement) const {
    Int64s sizes = global_.dimensions();
    for (int64_t d = 0; d < rank(); ++d) {
      sizes[d] = RoundUp(sizes[d], axes_.Size(placement.dimensions[d]));
    }
    return sizes;
  }

  Int64s ShardSizes() const {
    Int64s sizes = padded_;
    for (int64_t d = 0; d < rank(); ++d) sizes[d] /= axes_.Size(now_.dimensions[d]);
    return sizes;
  }

  // Records a step that has led to `now_`, and moves `shards` times the size of its result.
  void Add(ReshardStep step, double shards) {
    step.result = now_;
    step.sizes = ShardSizes();
    plan_.bytes += shards * static_cast<double>(Product(step.sizes)) * ByteWidth(global_.type());
    plan_.steps.push_back(std::move(step));
  }

  // The share of an array that is split along `axes` that the other partitions have.
  double Others(AxisSpan axes) const { return 1 - 1 / static_cast<double>(axes_.Size(axes)); }

  void Resize(Int64Span padded) {
    const Int64s before = padded_;
    for (int64_t d = 0; d < rank(); ++d) {
      if (now_.dimensions[d].empty()) padded_[d] = padded[d];
    }
    if (padded_ != before) Add({kResize}, 0);
  }

  void Reach(const Placement& target) {
    target_ = target;
    while (Slice() || ReduceScatter() || AllReduce() || Embed() || Permute() || AllToAll() ||
           AllGather()) {
    }
    HILO_CHECK(now_.dimensions == target.dimensions);
  }

  // The minor axes of a dimension that the target does not have there.
  AxisSpan Surplus(int64_t d) const {
    const Axes& now = now_.dimensions[d];
    return AxisSpan(now).subspan(std::ranges::mismatch(now, target_.dimensions[d]).in1 -
                                 now.begin());
  }
  // The axes that a dimension can take next. There are none until its surplus is gone.
  AxisSpan Missing(int64_t d) const {
    if (!Surplus(d).empty()) return {};
    return AxisSpan(target_.dimensions[d]).subspan(now_.dimensions[d].size());
  }
  bool IsFree(const Placement& placement, Axis axis) const {
    return axes_.AreIndependent(Concatenated({manual_, axis}, placement.AllAxes()));
  }

  bool Slice() {
    for (int64_t d = 0; d < rank(); ++d) {
      Axes taken;
      while (!Missing(d).empty() && IsFree(now_, Missing(d).front())) {
        now_.dimensions[d].push_back(taken.emplace_back(Missing(d).front()));
      }
      if (taken.empty()) continue;
      Add({.kind = kSlice, .axes = taken, .to_dimension = d}, 0);
      return true;
    }
    return false;
  }

  bool ReduceScatter() {
    for (int64_t d = 0; d < rank(); ++d) {
      Axes taken;
      while (!Missing(d).empty() && std::erase(now_.partial, Missing(d).front()) > 0) {
        now_.dimensions[d].push_back(taken.emplace_back(Missing(d).front()));
      }
      if (taken.empty()) continue;
      Add({.kind = kReduceScatter, .axes = taken, .to_dimension = d},
          static_cast<double>(axes_.Size(taken) - 1));
      return true;
    }
    return false;
  }

  bool AllReduce() {
    const bool may_stay = now_.reduction == target_.reduction;
    const Axes reduced = may_stay ? Without(now_.partial, target_.partial) : now_.partial;
    if (reduced.empty()) return false;
    now_.partial = Without(now_.partial, reduced);
    Add({kAllReduce, reduced}, 2 * Others(reduced));
    return true;
  }

  bool Embed() {
    for (int64_t d = 0; d < rank(); ++d) {
      if (Surplus(d).empty() || !Contains(target_.partial, Surplus(d).back())) continue;
      const Axis axis = now_.partial.emplace_back(Surplus(d).back());
      now_.reduction = target_.reduction;
      now_.dimensions[d].pop_back();
      Add({kEmbed, {axis}, d}, 0);
      return true;
    }
    return false;
  }

  // If every shard of the target lies within one of the present shards, then any free axes can cut
  // them to size, and one permute takes each to its place.
  bool Permute() {
    if (now_.dimensions == target_.dimensions) return false;
    Placement cut = now_;
    for (int64_t d = 0; d < rank(); ++d) {
      const int64_t tiles = axes_.Size(target_.dimensions[d]);
      for (Axis axis : target_.AllAxes()) {
        const int64_t more = axes_.Size(cut.dimensions[d]) * axes_.Size({axis});
        if (tiles % more == 0 && IsFree(cut, axis)) cut.dimensions[d].push_back(axis);
      }
      if (axes_.Size(cut.dimensions[d]) != tiles) return false;
    }
    for (int64_t d = 0; d < rank(); ++d) {
      const Axes taken = Without(cut.dimensions[d], now_.dimensions[d]);
      now_.dimensions[d] = cut.dimensions[d];
      if (!taken.empty()) Add({.kind = kSlice, .axes = taken, .to_dimension = d}, 0);
    }
    now_.dimensions = target_.dimensions;
    Add({kPermute}, 1);
    return true;
  }

  bool AllToAll() {
    for (int64_t from = 0; from < rank(); ++from) {
      for (AxisSpan rest = Surplus(from); !rest.empty(); rest.remove_prefix(1)) {
        for (int64_t to = 0; to < rank(); ++to) {
          if (!StartsWith(Missing(to), rest)) continue;
          const Axes moved(rest.begin(), rest.end());
          now_.dimensions[to] = Concatenated(now_.dimensions[to], moved);
          now_.dimensions[from].resize(now_.dimensions[from].size() - moved.size());
          Add({kAllToAll, moved, from, to}, Others(moved));
          return true;
        }
      }
    }
    return false;
  }

  // Axes that the target has no use for go first. An axis that it wants elsewhere is gathered only
  // to let the others move, and then it is the smallest.
  bool AllGather() {
    const Axes wanted = target_.AllAxes();
    std::optional<ReshardStep> best;
    for (int64_t d = 0; d < rank(); ++d) {
      const AxisSpan surplus = Surplus(d);
      const auto* unwanted = surplus.end();
      while (unwanted != surplus.begin() && !Contains(wanted, unwanted[-1])) --unwanted;
      if (unwanted != surplus.end()) {
        best = {kAllGather, Axes(unwanted, surplus.end()), d};
        break;
      }
      if (!surplus.empty() && (!best || axes_.Size(surplus) < axes_.Size(best->axes))) {
        best = {kAllGather, Axes(surplus.begin(), surplus.end()), d};
      }
    }
    if (!best) return false;
    Axes& dimension = now_.dimensions[best->from_dimension];
    dimension.resize(dimension.size() - best->axes.size());
    Add(*best, Others(best->axes));
    return true;
  }

  const AxisTable& axes_;
  const Shape& global_;
  const Axis manual_;
  Placement now_;
  Int64s padded_;  // The global sizes with the present padding.
  Placement target_;
  ReshardPlan plan_;
};

}  // namespace

ReshardPlan PlanReshard(const AxisTable& axes, const Shape& global, Axis manual,
                        const Placement& from, const Placement& to) {
  return from == to ? ReshardPlan() : Planner(axes, global, manual, from).Plan(to);
}

}  // namespace hilo::partition
