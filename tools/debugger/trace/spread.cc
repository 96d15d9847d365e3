#include "tools/debugger/trace/spread.h"

#include <algorithm>
#include <map>

#include "ir/status.h"
#include "tools/debugger/trace/shadows.h"

namespace hilo::trace {
namespace {

using enum Opcode;

constexpr ElementType kSetType = ElementType::kU64;

bool OnlyChangesShape(const Instruction& instruction) {
  constexpr Opcode kViews[] = {kBroadcast, kCopy, kReshape, kReverse, kTranspose};
  return std::ranges::count(kViews, instruction.opcode()) > 0;
}

// The result is one vector: what Record was given, combined over trips and ranks.
class Follower : public Instrumenter {
 protected:
  // Brood `first + i` gets bit i. The last bit stands for all the other broods.
  static constexpr size_t kOwnBits = 63;

  Follower(const Module& prepared, Special special, absl::Span<const Brood> broods, size_t first,
           Opcode combine)
      : Instrumenter(prepared, kSetType), labels_{special, kSetType, kOr}, combine_(combine) {
    for (size_t i = 0; i < broods.size(); ++i) {
      broods_.insert({broods[i].site, {broods[i], uint64_t{1} << std::min(i - first, kOwnBits)}});
    }
  }

  virtual void Observe(Builder& b, SiteId site, const Leaves& operands, const Leaves& results) = 0;

  void Record(Builder& b, SiteId site, Instruction* scalar) {
    recorded_.push_back(site);
    Accumulate(b, records_.emplace_back(NewRegister(scalar->shape())), combine_, scalar);
  }

  Instructions Finish(Builder& b, const Leaves& result) override {
    Instructions scalars;
    for (const Register record : records_) scalars.push_back(Read(record));
    return {MergeOverRanks(b, combine_, kSetType, scalars)};
  }

  // The set of all the broods in some arrays, or null.
  Instruction* Union(Builder& b, const Leaves& leaves) const {
    Instruction* all = nullptr;
    for (const Leaf& leaf : leaves) {
      if (!leaf.shadow) continue;
      Instruction* own = MergeAll(b, labels_, leaf.shadow);
      all = all ? b.Or(all, own) : own;
    }
    return all;
  }

  const std::vector<SiteId>& recorded() const { return recorded_; }

 private:
  void Visit(Builder& b, SiteId site, const Leaves& operands, Leaves& results) final {
    const auto fresh = [&](int64_t leaf) -> Instruction* {
      const auto constant = [&](uint64_t x) {
        return b.Integer(kSetType, static_cast<int64_t>(x));
      };
      Instruction* label = nullptr;
      for (auto [entry, end] = broods_.equal_range(site); entry != end; ++entry) {
        const auto& [brood, bit] = entry->second;
        Instruction* begun = b.Compare(Direction::kGe, Epoch(b), constant(brood.first_epoch));
        Instruction* lasts = b.Compare(Direction::kLe, Epoch(b), constant(brood.last_epoch));
        if (!label) label = constant(0);
        label = b.Select(b.And(begun, lasts), constant(bit), label);
      }
      return label ? b.Broadcast(label, results[leaf].value->shape().dimensions()) : nullptr;
    };
    AddShadows(b, labels_, model(site), operands, fresh, results);
    if (!OnlyChangesShape(model(site))) Observe(b, site, operands, results);
  }

  const Labels labels_;
  const Opcode combine_;
  std::multimap<SiteId, std::pair<Brood, uint64_t>> broods_;
  std::vector<SiteId> recorded_;
  std::vector<Register> records_;
};

// Records the set that vanishes in each site, and last the set in the result.
class FateFinder final : public Follower {
 public:
  using Follower::kOwnBits;

  FateFinder(const Module& prepared, Special special, absl::Span<const Brood> broods, size_t first)
      : Follower(prepared, special, broods, first, kOr), special_(special) {}

  Fate Decode(const Literal& sets, size_t bit) const {
    Fate fate;
    for (size_t i = 0; i < recorded().size(); ++i) {
      if ((sets.GetBits(i) >> bit & 1) == 0) continue;
      if (recorded()[i] == kNoSite) {
        fate.reaches_result = true;
      } else {
        fate.vanishes_in.push_back(recorded()[i]);
      }
    }
    return fate;
  }

 private:
  // Whether an element that `model` reads is sure to make one of its results special.
  bool PassesAllOn(const Instruction& model) const {
    if (model.shape().is_tuple() || !CanHoldSpecials(model.shape().type())) return false;
    constexpr Opcode kKeepBoth[] = {kAdd, kConcatenate, kDot, kMultiply, kNegate, kSubtract};
    constexpr Opcode kLoseNans[] = {kImag, kPower, kReal, kReducePrecision, kSelect};
    if (std::ranges::count(kKeepBoth, model.opcode()) || IsCollective(model.opcode())) return true;
    return special_ == Special::kNan && IsElementwise(model.opcode()) &&
           !std::ranges::count(kLoseNans, model.opcode());
  }

  // An argmax computes the maximum too, and drops it.
  static Leaves UsedLeaves(const Instruction& model, const Leaves& results) {
    const auto is_element = [](const Use& use) { return use.user->is(kGetTupleElement); };
    if (model.shape().nesting() != 1 || model.is_root() ||
        !std::ranges::all_of(model.uses(), is_element)) {
      return results;
    }
    Leaves used;
    for (const Use& use : model.uses()) used.push_back(results[use.user->tuple_index()]);
    return used;
  }

  void Observe(Builder& b, SiteId site, const Leaves& operands, const Leaves& results) override {
    if (PassesAllOn(model(site))) return;
    Instruction* read = Union(b, operands);
    if (!read) return;
    Instruction* kept = Union(b, UsedLeaves(model(site), results));
    Record(b, site, kept ? b.And(read, b.Not(kept)) : read);
  }

  Instructions Finish(Builder& b, const Leaves& result) override {
    if (Instruction* reached = Union(b, result)) Record(b, kNoSite, reached);
    return Follower::Finish(b, result);
  }

  const Special special_;
};

// Records how many elements of each site have the one brood, and last which results do.
class PathFinder final : public Follower {
 public:
  PathFinder(const Module& prepared, Special special, const Event& origin)
      : Follower(prepared, special, {Brood{origin.site, origin.epoch, origin.epoch}}, 0, kMaximum),
        origin_(origin.site) {}

  std::vector<Stop> Decode(const Literal& counts) const {
    constexpr int64_t kUnknown = -1;  // Of a view or a join, which the search may pass.
    Int64s elements(node_count(), kUnknown);
    std::vector<bool> is_end(node_count());
    for (size_t i = 0, end = 0; i < recorded().size(); ++i) {
      if (recorded()[i] != kNoSite) {
        elements[recorded()[i]] = counts.GetInteger(i);
      } else if (const int32_t node = ends_[end++]; counts.GetInteger(i) > 0) {
        is_end[node] = true;
      }
    }
    std::vector<std::vector<int32_t>> successors(node_count());
    for (const auto& [from, to] : flows()) {
      if (elements[to] != 0) successors[from].push_back(to);
    }

    std::vector<int32_t> previous(node_count(), kNoSite);
    std::vector<int32_t> queue = {origin_};
    size_t next = 0;
    for (; next < queue.size() && !is_end[queue[next]]; ++next) {
      for (const int32_t to : successors[queue[next]]) {
        if (to == origin_ || previous[to] != kNoSite) continue;
        previous[to] = queue[next];
        queue.push_back(to);
      }
    }
    std::vector<Stop> path;
    for (int32_t node = next < queue.size() ? queue[next] : kNoSite; node != kNoSite;
         node = previous[node]) {
      if (elements[node] != kUnknown) path.push_back({node, elements[node]});
    }
    std::ranges::reverse(path);
    return path;
  }

 private:
  // The one label is 1, so a sum is a count.
  static Instruction* Count(Builder& b, const Leaves& leaves) {
    Instruction* all = nullptr;
    for (const Leaf& leaf : leaves) {
      if (!leaf.shadow) continue;
      Instruction* flat = b.Reshape(leaf.shadow, {leaf.shadow->shape().element_count()});
      Instruction* own = b.ReduceSum(flat, {0});
      all = all ? b.Add(all, own) : own;
    }
    return all;
  }

  void Observe(Builder& b, SiteId site, const Leaves& operands, const Leaves& results) override {
    if (Instruction* count = Count(b, results)) Record(b, site, count);
  }

  Instructions Finish(Builder& b, const Leaves& result) override {
    for (const Leaf& leaf : result) {
      if (!leaf.shadow) continue;
      ends_.push_back(leaf.node);
      Record(b, kNoSite, Count(b, {leaf}));
    }
    return Follower::Finish(b, result);
  }

  const SiteId origin_;
  std::vector<int32_t> ends_;
};

}  // namespace

absl::StatusOr<std::vector<Fate>> FindFates(const Module& prepared, const ModuleRunner& run,
                                            Special special, absl::Span<const Brood> broods) {
  std::vector<Fate> fates;
  while (fates.size() < broods.size()) {
    FateFinder finder(prepared, special, broods, fates.size());
    HILO_ASSIGN_OR_RETURN(const Literal result, run(*finder.Run()));
    for (size_t bit = 0; bit < FateFinder::kOwnBits && fates.size() < broods.size(); ++bit) {
      fates.push_back(finder.Decode(result.elements()[0], bit));
    }
  }
  return fates;
}

absl::StatusOr<std::vector<Stop>> FindPath(const Module& prepared, const ModuleRunner& run,
                                           Special special, const Event& origin) {
  PathFinder finder(prepared, special, origin);
  HILO_ASSIGN_OR_RETURN(const Literal result, run(*finder.Run()));
  return finder.Decode(result.elements()[0]);
}

}  // namespace hilo::trace
