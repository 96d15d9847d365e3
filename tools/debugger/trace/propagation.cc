#include "tools/debugger/trace/propagation.h"

#include <algorithm>
#include <map>

#include "ir/status.h"
#include "tools/debugger/trace/shadow_rules.h"

namespace hilo::debug::trace {
namespace {

using enum Opcode;

constexpr ElementType kSetType = ElementType::kU64;

bool OnlyChangesShape(const Instruction& instruction) {
  constexpr Opcode kViews[] = {kBroadcast, kCopy, kReshape, kReverse, kTranspose};
  return std::ranges::count(kViews, instruction.opcode()) > 0;
}

// The result is one vector: what Record was given, combined over trips and ranks.
class TaintTracker : public Instrumenter {
 protected:
  // Source `first + i` gets bit i. The last bit stands for all the other sources.
  static constexpr size_t kOwnBits = 63;

  TaintTracker(const Module& prepared, Special special, absl::Span<const TaintSource> sources,
               size_t first, Opcode combine)
      : Instrumenter(prepared, kSetType), labels_{special, kSetType, kOr}, combine_(combine) {
    for (size_t i = 0; i < sources.size(); ++i) {
      sources_.insert(
          {sources[i].site, {sources[i], uint64_t{1} << std::min(i - first, kOwnBits)}});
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

  // The set of all the sources in some arrays, or null.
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
    const auto new_labels = [&](int64_t leaf) -> Instruction* {
      const auto constant = [&](uint64_t x) {
        return b.Integer(kSetType, static_cast<int64_t>(x));
      };
      Instruction* label = nullptr;
      for (auto [entry, end] = sources_.equal_range(site); entry != end; ++entry) {
        const auto& [source, bit] = entry->second;
        Instruction* begun = b.Compare(Direction::kGe, Epoch(b), constant(source.first_epoch));
        Instruction* lasts = b.Compare(Direction::kLe, Epoch(b), constant(source.last_epoch));
        if (!label) label = constant(0);
        label = b.Select(b.And(begun, lasts), constant(bit), label);
      }
      return label ? b.Broadcast(label, results[leaf].value->shape().dimensions()) : nullptr;
    };
    AddShadows(b, labels_, original(site), operands, new_labels, results);
    if (!OnlyChangesShape(original(site))) Observe(b, site, operands, results);
  }

  const Labels labels_;
  const Opcode combine_;
  std::multimap<SiteId, std::pair<TaintSource, uint64_t>> sources_;
  std::vector<SiteId> recorded_;
  std::vector<Register> records_;
};

// Records the set that vanishes in each site, and last the set in the result.
class ReachFinder final : public TaintTracker {
 public:
  using TaintTracker::kOwnBits;

  ReachFinder(const Module& prepared, Special special, absl::Span<const TaintSource> sources,
              size_t first)
      : TaintTracker(prepared, special, sources, first, kOr), special_(special) {}

  Reach Decode(const Literal& sets, size_t bit) const {
    Reach reach;
    for (size_t i = 0; i < recorded().size(); ++i) {
      if ((sets.GetBits(i) >> bit & 1) == 0) continue;
      if (recorded()[i] == kNoSite) {
        reach.reaches_result = true;
      } else {
        reach.vanishes_in.push_back(recorded()[i]);
      }
    }
    return reach;
  }

 private:
  // Whether an element that `original` reads is sure to make one of its results special.
  bool PassesAllOn(const Instruction& original) const {
    if (original.shape().is_tuple() || !CanHoldSpecials(original.shape().type())) return false;
    constexpr Opcode kKeepBoth[] = {kAdd, kConcatenate, kDot, kMultiply, kNegate, kSubtract};
    constexpr Opcode kLoseNans[] = {kImag, kPower, kReal, kReducePrecision, kSelect};
    if (std::ranges::count(kKeepBoth, original.opcode()) || IsCollective(original.opcode()))
      return true;
    return special_ == Special::kNan && IsElementwise(original.opcode()) &&
           !std::ranges::count(kLoseNans, original.opcode());
  }

  // An argmax computes the maximum too, and drops it.
  static Leaves UsedLeaves(const Instruction& original, const Leaves& results) {
    const auto is_element = [](const Use& use) { return use.user->is(kGetTupleElement); };
    if (original.shape().nesting() != 1 || original.is_root() ||
        !std::ranges::all_of(original.uses(), is_element)) {
      return results;
    }
    Leaves used;
    for (const Use& use : original.uses()) used.push_back(results[use.user->tuple_index()]);
    return used;
  }

  void Observe(Builder& b, SiteId site, const Leaves& operands, const Leaves& results) override {
    if (PassesAllOn(original(site))) return;
    Instruction* read = Union(b, operands);
    if (!read) return;
    Instruction* kept = Union(b, UsedLeaves(original(site), results));
    Record(b, site, kept ? b.And(read, b.Not(kept)) : read);
  }

  Instructions Finish(Builder& b, const Leaves& result) override {
    if (Instruction* reached = Union(b, result)) Record(b, kNoSite, reached);
    return TaintTracker::Finish(b, result);
  }

  const Special special_;
};

// Records how many elements of each site have the one source, and last which results do.
class PathFinder final : public TaintTracker {
 public:
  PathFinder(const Module& prepared, Special special, const Event& origin)
      : TaintTracker(prepared, special, {TaintSource{origin.site, origin.epoch, origin.epoch}}, 0,
                     kMaximum),
        origin_(origin.site) {}

  std::vector<PathSite> Decode(const Literal& counts) const {
    Int64s elements(node_count(), kUnknown);
    std::vector<bool> is_end(node_count());
    for (size_t i = 0, end = 0; i < recorded().size(); ++i) {
      if (recorded()[i] != kNoSite) {
        elements[recorded()[i]] = counts.GetInteger(i);
      } else if (const int32_t node = ends_[end++]; counts.GetInteger(i) > 0) {
        is_end[node] = true;
      }
    }
    return ShortestPath(elements, is_end);
  }

 private:
  // The element count of a view or a join, which is not recorded. A path may pass through it.
  static constexpr int64_t kUnknown = -1;

  // A breadth-first search from the origin, over the nodes that have some of its elements.
  std::vector<PathSite> ShortestPath(const Int64s& elements,
                                     const std::vector<bool>& is_end) const {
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
    std::vector<PathSite> path;
    for (int32_t node = next < queue.size() ? queue[next] : kNoSite; node != kNoSite;
         node = previous[node]) {
      if (elements[node] != kUnknown) path.push_back({node, elements[node]});
    }
    std::ranges::reverse(path);
    return path;
  }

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
    return TaintTracker::Finish(b, result);
  }

  const SiteId origin_;
  std::vector<int32_t> ends_;
};

}  // namespace

absl::StatusOr<std::vector<Reach>> FindReaches(const Module& prepared, const ModuleRunner& run,
                                               Special special,
                                               absl::Span<const TaintSource> sources) {
  std::vector<Reach> reaches;
  while (reaches.size() < sources.size()) {
    ReachFinder finder(prepared, special, sources, reaches.size());
    HILO_ASSIGN_OR_RETURN(const Literal result, run(*finder.Run()));
    for (size_t bit = 0; bit < ReachFinder::kOwnBits && reaches.size() < sources.size(); ++bit) {
      reaches.push_back(finder.Decode(result.elements()[0], bit));
    }
  }
  return reaches;
}

absl::StatusOr<std::vector<PathSite>> FindPath(const Module& prepared, const ModuleRunner& run,
                                               Special special, const Event& origin) {
  PathFinder finder(prepared, special, origin);
  HILO_ASSIGN_OR_RETURN(const Literal result, run(*finder.Run()));
  return finder.Decode(result.elements()[0]);
}

}  // namespace hilo::debug::trace
