#include "passes/fusion/clusters.h"

#include <algorithm>
#include <numeric>
#include <optional>

#include "absl/container/flat_hash_map.h"
#include "ir/contraction.h"
#include "passes/fusion/library_dots.h"

namespace hilo {
namespace {

// These limits are estimates. None was measured on its own.
//
// Starting a kernel costs more than running over an array this small, so any two may share one.
constexpr int64_t kTinyArray = 64;
// More streams than this defeat the prefetchers. Tiny arrays do not count.
constexpr size_t kMostArrays = 40;
// A search for a cycle that takes longer gives up, and the merge is not made.
constexpr int kLongestSearch = 1000;

struct Read {
  const Instruction* value;
  int64_t size;    // Of the group that reads.
  int64_t period;  // As in GroupInput.
};

// A kernel in the making, or an instruction that stays outside. It is known by an instruction's id.
struct Node {
  bool is_kernel = false;
  FusionKind kind = FusionKind::kLoop;
  int64_t size = 0;
  int64_t row_length = 0;
  int64_t operations = 0;
  bool transposes = false;
  bool has_steps = false;
  bool stays_alone = false;
  size_t results = 1;
  std::vector<Read> reads;
  std::vector<int32_t> successors;
  int32_t visited_in = -1;
};

// Whether `other` can run in the loops of `leader`, whose kind the two would have.
bool Fits(const Node& leader, const Node& other) {
  if (other.kind == FusionKind::kRow) {
    return leader.kind == FusionKind::kRow && other.size == leader.size &&
           other.row_length == leader.row_length;
  }
  if (other.kind != FusionKind::kLoop) return false;
  if (leader.kind == FusionKind::kLoop) return other.size == leader.size;
  // A row kernel or a hero chooses its own lanes, which would not suit a transpose or a reduction.
  if (other.transposes || other.has_steps) return false;
  return other.size == leader.size ||
         (leader.kind == FusionKind::kRow && other.size * leader.row_length == leader.size);
}

// Visits the groups in order, and merges each with its producers and siblings where it can. Merged
// nodes form the sets of a union-find, and the edges between the sets stay free of cycles.
class Merger {
 public:
  Merger(const Computation& computation, const Grouping& grouping, const FusionOptions& options)
      : grouping_(grouping),
        options_(options),
        nodes_(computation.id_bound()),
        parent_(computation.id_bound()) {
    std::iota(parent_.begin(), parent_.end(), 0);
  }

  void Visit(const Instruction& instruction) {
    const int32_t id = instruction.id();
    const int32_t group = grouping_.group_of[id];
    if (group >= 0 && grouping_.groups[group].root != &instruction) {
      parent_[id] = instruction.operand(0)->id();  // An element of its group's tuple.
    } else if (group >= 0) {
      AddGroup(grouping_.groups[group]);
    } else {
      for (const Instruction* operand : instruction.operands()) AddEdge(operand->id(), id);
      for (const Instruction* before : instruction.control_predecessors())
        AddEdge(before->id(), id);
    }
  }

  int32_t Find(int32_t id) {
    while (parent_[id] != id) id = parent_[id] = parent_[parent_[id]];
    return id;
  }

 private:
  void AddEdge(int32_t from, int32_t to) {
    std::vector<int32_t>& successors = nodes_[Find(from)].successors;
    if (successors.empty() || Find(successors.back()) != to) successors.push_back(to);
  }

  bool StaysAlone(const Group& group) const {
    const FusionRules rules = RulesOf(group.kind);
    if (!rules.has_hero) return false;
    if (!rules.takes_epilogue || group.root->shape().is_tuple()) return true;
    return !options_.dot_epilogues && SuitsLibrary(*group.root, kLeastLibraryWork);
  }

  void AddGroup(const Group& group) {
    const int32_t id = group.root->id();
    nodes_[id] = {.is_kernel = true,
                  .kind = group.kind,
                  .size = group.size,
                  .row_length = group.row_length,
                  .operations = group.operations,
                  .transposes = group.transposes,
                  .has_steps = group.has_steps,
                  .stays_alone = StaysAlone(group)};
    std::vector<int32_t> producers;
    std::vector<int32_t> siblings;
    for (const auto& [value, period] : group.inputs) {
      nodes_[id].reads.push_back(
          {value, group.size, RulesOf(group.kind).takes_epilogue ? 0 : period});
      AddEdge(value->id(), id);
      if (period > 0) producers.push_back(value->id());
      std::vector<int32_t>& readers = readers_[BufferOf(value)];
      if (period == 1 && !readers.empty()) siblings.push_back(readers.back());
      readers.push_back(id);
    }
    // Readers come before the update in place, so none of them merges with what comes after it.
    for (const Instruction* tied : group.root->operands().first(TiedOperandCount(*group.root))) {
      for (int32_t reader : readers_[BufferOf(tied)]) {
        if (reader != id) AddEdge(reader, id);
      }
    }
    if (nodes_[id].stays_alone) return;
    if (group.kind == FusionKind::kLoop && group.size <= kTinyArray) {
      const auto [last, is_first] = last_tiny_.try_emplace(group.size, id);
      if (!is_first) siblings.push_back(std::exchange(last->second, id));
    }
    for (int32_t producer : producers) TryMerge(Find(producer), Find(id), /*as_siblings=*/false);
    for (int32_t sibling : siblings) TryMerge(Find(sibling), Find(id), /*as_siblings=*/true);
  }

  // Whether each value that `consumer` takes from `producer` is at hand in the loops of `leader`.
  bool ReadsInStep(int32_t consumer, int32_t producer, const Node& leader) {
    return std::ranges::all_of(nodes_[consumer].reads, [&](const Read& read) {
      return Find(read.value->id()) != producer || read.period == 1 ||
             (leader.kind == FusionKind::kRow && read.size == leader.size &&
              read.period == leader.row_length);
    });
  }

  // Whether a path through a third node may lead from one to the other.
  bool MayReachIndirectly(int32_t from, int32_t to) {
    ++searches_;
    nodes_[from].visited_in = searches_;
    int budget = kLongestSearch;
    for (std::vector<int32_t> pending = {from}; !pending.empty();) {
      const int32_t at = pending.back();
      pending.pop_back();
      for (int32_t successor : nodes_[at].successors) {
        const int32_t next = Find(successor);
        if (--budget < 0 || (next == to && at != from)) return true;
        if (next != to && std::exchange(nodes_[next].visited_in, searches_) != searches_)
          pending.push_back(next);
      }
    }
    return false;
  }

  // The reads of the two together, without those from each other.
  std::vector<Read> OuterReads(int32_t a, int32_t b) {
    std::vector<Read> reads;
    for (int32_t id : {a, b}) {
      for (const Read& read : nodes_[id].reads) {
        const int32_t source = Find(read.value->id());
        const auto same = [&](const Read& other) {
          return other.value == read.value && other.size == read.size &&
                 other.period == read.period;
        };
        if (source != a && source != b && std::ranges::none_of(reads, same)) reads.push_back(read);
      }
    }
    return reads;
  }

  bool CanShareLoops(int32_t leader_id, int32_t other_id, bool as_siblings) {
    const Node& leader = nodes_[leader_id];
    if (!Fits(leader, nodes_[other_id])) return false;
    if (as_siblings && RulesOf(leader.kind).has_hero) return false;
    return ReadsInStep(leader_id, other_id, leader) && ReadsInStep(other_id, leader_id, leader);
  }

  static bool IsTooLarge(const Node& leader, const Node& other, const std::vector<Read>& reads,
                         size_t results) {
    const int64_t operations = leader.operations + other.operations;
    if (operations > kMostOperations || std::ssize(reads) + operations > kMostArguments)
      return true;
    const size_t streams = std::ranges::count_if(
        reads, [](const Read& read) { return read.value->shape().element_count() > kTinyArray; });
    return leader.size > kTinyArray && streams + results > kMostArrays;
  }

  void TryMerge(int32_t a, int32_t b, bool as_siblings) {
    if (a == b || !nodes_[a].is_kernel || nodes_[a].stays_alone) return;
    if (nodes_[a].kind == FusionKind::kLoop) std::swap(a, b);
    if (!CanShareLoops(a, b, as_siblings)) return;
    Node& leader = nodes_[a];
    Node& other = nodes_[b];
    std::vector<Read> reads = OuterReads(a, b);
    const size_t results =
        as_siblings ? leader.results + other.results : std::max(leader.results, other.results);
    if (IsTooLarge(leader, other, reads, results)) return;
    // A third node between the two would have to run both before and after the merged kernel.
    if (MayReachIndirectly(a, b) || MayReachIndirectly(b, a)) return;
    parent_[b] = a;
    leader.operations += std::max<int64_t>(other.operations, 1);
    leader.transposes |= other.transposes;
    leader.has_steps |= other.has_steps;
    leader.results = results;
    leader.reads = std::move(reads);
    leader.successors.insert(leader.successors.end(), other.successors.begin(),
                             other.successors.end());
    std::erase_if(leader.successors, [&](int32_t successor) { return Find(successor) == a; });
    other = {};
  }

  const Grouping& grouping_;
  const FusionOptions& options_;
  std::vector<Node> nodes_;
  std::vector<int32_t> parent_;
  absl::flat_hash_map<const Instruction*, std::vector<int32_t>> readers_;
  absl::flat_hash_map<int64_t, int32_t> last_tiny_;
  int32_t searches_ = 0;
};

}  // namespace

std::vector<int32_t> MergeGroups(const Computation& computation, const Instructions& order,
                                 const Grouping& grouping, const FusionOptions& options) {
  Merger merger(computation, grouping, options);
  for (const Instruction* instruction : order) merger.Visit(*instruction);
  std::vector<int32_t> kernels;
  for (const Group& group : grouping.groups) kernels.push_back(merger.Find(group.root->id()));
  return kernels;
}

}  // namespace hilo
