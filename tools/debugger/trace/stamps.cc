#include "tools/debugger/trace/stamps.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <utility>

#include "ir/status.h"
#include "tools/debugger/trace/shadows.h"

namespace hilo::trace {
namespace {

using enum Opcode;

// A constant, and the selects that may choose it.
struct Fills {
  // The label of the constant's elements until they are chosen. Every stamp is greater.
  static constexpr uint64_t kNotChosen = 1;

  SiteId constant = kNoSite;
  std::vector<SiteId> selects;

  bool Has(SiteId site) const { return std::ranges::binary_search(selects, site); }
};

// Within a site, positions go by rank, then by leaf, then by element.
class Positions {
 public:
  Positions(const Module& prepared, int64_t ranks, const Fills& fills = {})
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
  bool is_narrow() const { return !has_loops_ && count() < std::numeric_limits<uint32_t>::max(); }
  ElementType type() const { return is_narrow() ? ElementType::kU32 : ElementType::kU64; }
  uint64_t largest() const { return ~uint64_t{0} >> (64 - BitWidth(type())); }

  Event Decode(uint64_t stamp) const {
    const uint64_t time = largest() - stamp;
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

// The result is one vector: the greatest stamp in each leaf of the module's result, and then the
// first birth of each site, if those are wanted.
class Stamper final : public Instrumenter {
 public:
  Stamper(const Module& prepared, const Positions& positions, const SearchOptions& options,
          Fills fills = {})
      : Instrumenter(prepared, positions.type()),
        positions_(positions),
        options_(options),
        fills_(std::move(fills)),
        // A label from another rank may be from a later epoch than ours.
        labels_{options.special, positions.type(), kMaximum, mesh().size() == 1} {}

 private:
  void Visit(Builder& b, SiteId site, const Leaves& operands, Leaves& results) override {
    if (fills_.constant != kNoSite) return VisitForFills(b, site, operands, results);
    const bool is_argument = model(site).is(kParameter) && !options_.arguments.empty();
    Instructions stamps(results.size());
    const auto fresh = [&](int64_t leaf) -> Instruction* {
      if (is_argument && !options_.arguments[arguments_seen_ + leaf].Has(options_.special)) {
        return nullptr;
      }
      return stamps[leaf] = Stamps(b, site, results, leaf);
    };
    AddShadows(b, labels_, model(site), operands, fresh, results);
    if (is_argument) arguments_seen_ += results.size();
    if (!options_.others || std::ranges::count(stamps, nullptr) == std::ssize(stamps)) return;

    first_births_.push_back(NewRegister(Shape::Scalar(labels_.type)));
    for (size_t i = 0; i < results.size(); ++i) {
      if (!stamps[i]) continue;
      Instruction* is_born = b.Compare(Direction::kEq, results[i].shadow, stamps[i]);
      Instruction* born = b.Select(is_born, stamps[i], b.Integer(labels_.type, 0));
      Accumulate(b, first_births_.back(), kMaximum, MergeAll(b, labels_, born));
    }
  }

  void VisitForFills(Builder& b, SiteId site, const Leaves& operands, Leaves& results) {
    const auto fresh = [&](int64_t leaf) -> Instruction* {
      if (site != fills_.constant) return nullptr;
      return b.Splat(results[leaf].value->shape().WithType(labels_.type), Fills::kNotChosen);
    };
    AddShadows(b, labels_, model(site), operands, fresh, results);
    if (!fills_.Has(site) || !results[0].shadow) return;
    Instruction*& shadow = results[0].shadow;
    Instruction* is_chosen =
        b.Compare(Direction::kEq, shadow, b.Integer(labels_.type, Fills::kNotChosen));
    shadow = b.Select(is_chosen, Stamps(b, site, results, 0), shadow);
  }

  Instructions Finish(Builder& b, const Leaves& result) override {
    Instructions stamps;
    for (int64_t i = 0; i < std::ssize(result); ++i) {
      const bool is_asked = result[i].shadow && options_.result.value_or(i) == i;
      stamps.push_back(is_asked ? MergeAll(b, labels_, result[i].shadow)
                                : b.Integer(labels_.type, 0));
    }
    for (const Register first : first_births_) stamps.push_back(Read(first));
    return {MergeOverRanks(b, kMaximum, labels_.type, stamps)};
  }

  // A number that differs from site to site. As a scalar constant it would become part of a kernel,
  // and the layers of a network could no longer share their kernels; an array is passed to it.
  Instruction* Datum(Builder& b, uint64_t value) const {
    const auto bits = static_cast<int64_t>(value);
    Instruction* array = b.Constant(Literal::FromIntegers(Shape(labels_.type, {2}), {bits, 0}));
    return b.Reshape(b.Slice(b.Make(kOptimizationBarrier, {array}), {{0, 1}}), {});
  }

  Instruction* Stamps(Builder& b, SiteId site, const Leaves& results, int64_t leaf) {
    uint64_t position = positions_.first(site);
    for (int64_t i = 0; i < leaf; ++i) position += Positions::CountIn(results[i].value->shape());
    Instruction* first = Datum(b, positions_.largest() - position);
    const auto take_off = [&](Instruction* count, uint64_t each) {
      Instruction* step = b.Integer(labels_.type, static_cast<int64_t>(each));
      first = b.Subtract(first, b.Multiply(b.Convert(count, labels_.type), step));
    };
    if (!positions_.is_narrow()) take_off(Epoch(b), positions_.count());
    if (mesh().size() > 1) take_off(Rank(b), positions_.per_rank(site));
    const Shape& shape = results[leaf].value->shape();
    if (shape.element_count() == 1) return b.Reshape(first, shape.dimensions());
    Instruction* elements = b.Iota(Shape(labels_.type, {shape.element_count()}), 0);
    return b.Subtract(first, b.Reshape(elements, shape.dimensions()));
  }

  const Positions& positions_;
  const SearchOptions& options_;
  const Fills fills_;
  const Labels labels_;
  size_t arguments_seen_ = 0;
  std::vector<Register> first_births_;
};

}  // namespace

absl::StatusOr<Traced> Trace(const Module& prepared, const ModuleRunner& run,
                             const SearchOptions& options) {
  const Positions positions(prepared, options.mesh.size());
  HILO_ASSIGN_OR_RETURN(const Literal result, run(*Stamper(prepared, positions, options).Run()));
  const Literal& array = result.elements()[0];
  const int64_t leaves = prepared.entry()->root()->shape().leaf_count();
  Traced traced;
  uint64_t earliest = 0;
  for (int64_t i = 0; i < leaves; ++i) earliest = std::max(earliest, array.GetBits(i));
  if (earliest != 0) traced.origin = positions.Decode(earliest);
  for (int64_t i = 0; earliest != 0 && i < leaves; ++i) {
    if (array.GetBits(i) == earliest) traced.results.push_back(i);
  }
  std::vector<uint64_t> births;
  for (int64_t i = leaves; i < array.shape().element_count(); ++i) {
    if (array.GetBits(i) != 0) births.push_back(array.GetBits(i));
  }
  std::ranges::sort(births, std::greater());
  for (const uint64_t stamp : births) traced.births.push_back(positions.Decode(stamp));
  return traced;
}

absl::StatusOr<std::optional<Event>> TraceFill(const Module& prepared, const ModuleRunner& run,
                                               const SearchOptions& options, SiteId constant,
                                               const std::vector<SiteId>& selects) {
  const Fills fills = {constant, selects};
  const Positions positions(prepared, options.mesh.size(), fills);
  HILO_ASSIGN_OR_RETURN(const Literal result,
                        run(*Stamper(prepared, positions, options, fills).Run()));
  const Literal& stamps = result.elements()[0];
  uint64_t earliest = 0;
  for (int64_t i = 0; i < stamps.shape().element_count(); ++i) {
    earliest = std::max(earliest, stamps.GetBits(i));
  }
  if (earliest <= Fills::kNotChosen) return std::nullopt;
  return positions.Decode(earliest);
}

}  // namespace hilo::trace
