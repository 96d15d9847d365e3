#include "tools/debugger/trace/first_origin.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <utility>

#include "ir/status.h"
#include "tools/debugger/trace/shadow_rules.h"

namespace hilo::debug::trace {
namespace {

using enum Opcode;

// A constant, and the selects that may choose it.
struct FillCandidates {
  // The label of the constant's elements until they are chosen. Every timestamp is greater.
  static constexpr uint64_t kNotChosen = 1;

  SiteId constant = kNoSite;
  std::vector<SiteId> selects;

  bool Has(SiteId site) const { return std::ranges::binary_search(selects, site); }
};

// Within a site, positions go by rank, then by leaf, then by element.
class Positions {
 public:
  Positions(const Module& prepared, int64_t ranks, const FillCandidates& fills = {})
      : sites_(ListSites(prepared)), ranks_(ranks) {
    for (SiteId site = 0; site < std::ssize(sites_); ++site) {
      const Instruction& instruction = *sites_[site].instruction;
      has_loops_ |= instruction.is(kWhile);
      uint64_t count = 0;
      if (!OnlyMoves(instruction) || fills.Has(site)) {
        for (const Shape& leaf : instruction.shape().Leaves()) count += CountIn(leaf);
      }
      firsts_.push_back(firsts_.back() + count * ranks);
    }
  }

  static int64_t CountIn(const Shape& leaf) {
    return CanHoldSpecials(leaf.type()) ? leaf.element_count() : 0;
  }

  uint64_t count() const { return firsts_.back(); }
  uint64_t first(SiteId site) const { return firsts_[site]; }
  uint64_t per_rank(SiteId site) const { return (firsts_[site + 1] - firsts_[site]) / ranks_; }
  bool fits_32_bits() const {
    return !has_loops_ && count() < std::numeric_limits<uint32_t>::max();
  }
  ElementType type() const { return fits_32_bits() ? ElementType::kU32 : ElementType::kU64; }
  uint64_t largest() const { return ~uint64_t{0} >> (64 - BitWidth(type())); }

  Event Decode(uint64_t timestamp) const {
    const uint64_t time = largest() - timestamp;
    Event event = {.epoch = time / count()};
    uint64_t position = time % count();
    event.site = std::ranges::upper_bound(firsts_, position) - firsts_.begin() - 1;
    position -= first(event.site);
    event.rank = position / per_rank(event.site);
    event.element = position % per_rank(event.site);
    for (const Shape& leaf : sites_[event.site].instruction->shape().Leaves()) {
      if (event.element < CountIn(leaf)) break;
      event.element -= CountIn(leaf);
      ++event.leaf;
    }
    return event;
  }

 private:
  const std::vector<Site> sites_;
  const int64_t ranks_;
  bool has_loops_ = false;
  std::vector<uint64_t> firsts_ = {0};  // Of each site, and then the count.
};

// The result is one vector: the greatest timestamp in each leaf of the module's result, and then
// the first origin of each site, if those are wanted.
class OriginTracer final : public Instrumenter {
 public:
  OriginTracer(const Module& prepared, const Positions& positions, const SearchOptions& options,
               FillCandidates fills = {})
      : Instrumenter(prepared, positions.type()),
        positions_(positions),
        options_(options),
        fills_(std::move(fills)),
        // An inherited label is the older one, unless it is from a rank that runs ahead of ours.
        labels_{options.special, positions.type(), kMaximum, mesh().size() == 1} {}

 private:
  void Visit(Builder& b, SiteId site, const Leaves& operands, Leaves& results) override {
    if (fills_.constant != kNoSite) return VisitForFills(b, site, operands, results);
    const bool is_argument = original(site).is(kParameter) && !options_.arguments.empty();
    Instructions timestamps(results.size());
    const auto new_labels = [&](int64_t leaf) -> Instruction* {
      if (is_argument && !options_.arguments[arguments_seen_ + leaf].Has(options_.special)) {
        return nullptr;
      }
      return timestamps[leaf] = Timestamps(b, site, results, leaf);
    };
    AddShadows(b, labels_, original(site), operands, new_labels, results);
    if (is_argument) arguments_seen_ += results.size();
    if (options_.others) RecordFirstCreated(b, results, timestamps);
  }

  // Keeps the earliest timestamp that the site gives out. An element was created here if its label
  // is its own timestamp. A leaf in which nothing can be created has null for its timestamps.
  void RecordFirstCreated(Builder& b, const Leaves& results, const Instructions& timestamps) {
    if (std::ranges::count(timestamps, nullptr) == std::ssize(timestamps)) return;

    first_origins_.push_back(NewRegister(Shape::Scalar(labels_.type)));
    for (size_t i = 0; i < results.size(); ++i) {
      if (!timestamps[i]) continue;
      Instruction* is_created = b.Compare(Direction::kEq, results[i].shadow, timestamps[i]);
      Instruction* created = b.Select(is_created, timestamps[i], b.Integer(labels_.type, 0));
      Accumulate(b, first_origins_.back(), kMaximum, MergeAll(b, labels_, created));
    }
  }

  // Marks the elements of the constant, and gives each a timestamp in the select that chooses it.
  void VisitForFills(Builder& b, SiteId site, const Leaves& operands, Leaves& results) {
    const auto new_labels = [&](int64_t leaf) -> Instruction* {
      if (site != fills_.constant) return nullptr;
      return b.Splat(results[leaf].value->shape().WithType(labels_.type),
                     FillCandidates::kNotChosen);
    };
    AddShadows(b, labels_, original(site), operands, new_labels, results);
    if (!fills_.Has(site) || !results[0].shadow) return;
    Instruction*& shadow = results[0].shadow;
    Instruction* is_chosen =
        b.Compare(Direction::kEq, shadow, b.Integer(labels_.type, FillCandidates::kNotChosen));
    shadow = b.Select(is_chosen, Timestamps(b, site, results, 0), shadow);
  }

  Instructions Finish(Builder& b, const Leaves& result) override {
    Instructions timestamps;
    for (int64_t i = 0; i < std::ssize(result); ++i) {
      const bool is_asked = result[i].shadow && options_.result.value_or(i) == i;
      timestamps.push_back(is_asked ? MergeAll(b, labels_, result[i].shadow)
                                    : b.Integer(labels_.type, 0));
    }
    for (const Register first : first_origins_) timestamps.push_back(Read(first));
    return {MergeOverRanks(b, kMaximum, labels_.type, timestamps)};
  }

  // A scalar that the compiler cannot fold. A plain constant would be compiled into its kernel. It
  // differs from site to site, so the layers of a network could then no longer share kernels.
  Instruction* OpaqueConstant(Builder& b, uint64_t value) const {
    const auto bits = static_cast<int64_t>(value);
    Instruction* array = b.Constant(Literal::FromIntegers(Shape(labels_.type, {2}), {bits, 0}));
    return b.Reshape(b.Slice(b.Make(kOptimizationBarrier, {array}), {{0, 1}}), {});
  }

  // The timestamp of each element of one leaf of the site, in this epoch and on this rank.
  Instruction* Timestamps(Builder& b, SiteId site, const Leaves& results, int64_t leaf) {
    uint64_t position = positions_.first(site);
    for (int64_t i = 0; i < leaf; ++i) position += Positions::CountIn(results[i].value->shape());
    Instruction* first = OpaqueConstant(b, positions_.largest() - position);
    const auto subtract_multiple = [&](Instruction* count, uint64_t each) {
      Instruction* step = b.Integer(labels_.type, static_cast<int64_t>(each));
      first = b.Subtract(first, b.Multiply(b.Convert(count, labels_.type), step));
    };
    if (!positions_.fits_32_bits()) subtract_multiple(Epoch(b), positions_.count());
    if (mesh().size() > 1) subtract_multiple(Rank(b), positions_.per_rank(site));
    const Shape& shape = results[leaf].value->shape();
    if (shape.element_count() == 1) return b.Reshape(first, shape.dimensions());
    Instruction* elements = b.Iota(Shape(labels_.type, {shape.element_count()}), 0);
    return b.Subtract(first, b.Reshape(elements, shape.dimensions()));
  }

  const Positions& positions_;
  const SearchOptions& options_;
  const FillCandidates fills_;
  const Labels labels_;
  size_t arguments_seen_ = 0;
  std::vector<Register> first_origins_;
};

}  // namespace

absl::StatusOr<TraceResult> Trace(const Module& prepared, const ModuleRunner& run,
                                  const SearchOptions& options) {
  const Positions positions(prepared, options.mesh.size());
  HILO_ASSIGN_OR_RETURN(const Literal result,
                        run(*OriginTracer(prepared, positions, options).Run()));
  const Literal& array = result.elements()[0];
  const int64_t leaves = prepared.entry()->root()->shape().leaf_count();
  TraceResult traced;
  uint64_t earliest = 0;
  for (int64_t i = 0; i < leaves; ++i) earliest = std::max(earliest, array.GetBits(i));
  if (earliest != 0) traced.origin = positions.Decode(earliest);
  for (int64_t i = 0; earliest != 0 && i < leaves; ++i) {
    if (array.GetBits(i) == earliest) traced.results.push_back(i);
  }
  std::vector<uint64_t> origins;
  for (int64_t i = leaves; i < array.shape().element_count(); ++i) {
    if (array.GetBits(i) != 0) origins.push_back(array.GetBits(i));
  }
  std::ranges::sort(origins, std::greater());
  for (const uint64_t timestamp : origins) traced.origins.push_back(positions.Decode(timestamp));
  return traced;
}

absl::StatusOr<std::optional<Event>> TraceFill(const Module& prepared, const ModuleRunner& run,
                                               const SearchOptions& options, SiteId constant,
                                               const std::vector<SiteId>& selects) {
  const FillCandidates fills = {constant, selects};
  const Positions positions(prepared, options.mesh.size(), fills);
  HILO_ASSIGN_OR_RETURN(const Literal result,
                        run(*OriginTracer(prepared, positions, options, fills).Run()));
  const Literal& timestamps = result.elements()[0];
  uint64_t earliest = 0;
  for (int64_t i = 0; i < timestamps.shape().element_count(); ++i) {
    earliest = std::max(earliest, timestamps.GetBits(i));
  }
  if (earliest <= FillCandidates::kNotChosen) return std::nullopt;
  return positions.Decode(earliest);
}

}  // namespace hilo::debug::trace
