#include "tools/debugger/trace/probe.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "ir/compare_literals.h"
#include "ir/status.h"
#include "passes/expand/expander.h"
#include "passes/simplify/dce.h"
#include "tools/debugger/trace/instrumenter.h"
#include "tools/debugger/trace/operand_slice.h"

namespace hilo::debug::trace {
namespace {

using enum Opcode;

// An instrumenter that knows which trip each loop is in.
class TripCounter : public Instrumenter {
 protected:
  using Instrumenter::Instrumenter;

  void CountTripsOf(SiteId loop) {
    if (!counters_.contains(loop)) counters_[loop] = NewRegister(Shape::Scalar(ElementType::kS64));
  }
  Instruction* Trip(SiteId loop) { return Read(counters_.at(loop)); }

  Instruction* CompareEpoch(Builder& b, Direction direction, const Event& event) {
    Instruction* now = Epoch(b);
    return b.Compare(direction, now,
                     b.Integer(now->shape().type(), static_cast<int64_t>(event.epoch)));
  }

  Instruction* FromRank(Builder& b, Register variable, int64_t rank) {
    Instruction* own = Read(variable);
    if (mesh().size() == 1) return own;
    return b.Reshape(b.SliceInDimension(FromAllRanks(b, own), 0, {rank, rank + 1}),
                     own->shape().dimensions());
  }

  // The leaf of an operand that is an array.
  const Leaf& OperandLeaf(SiteId site, const Leaves& operands, int64_t number) const {
    int64_t first = 0;
    for (int64_t i = 0; i < number; ++i) first += original(site).operand(i)->shape().leaf_count();
    return operands[first];
  }

 private:
  void BeforeLoop(Builder& b, SiteId loop) final {
    if (counters_.contains(loop)) Write(counters_[loop], b.Integer(ElementType::kS64, 0));
  }
  void AfterTrip(Builder& b, SiteId loop) final {
    if (counters_.contains(loop)) {
      Accumulate(b, counters_[loop], kAdd, b.Integer(ElementType::kS64, 1));
    }
  }

  std::map<SiteId, Register> counters_;
};

// Captures, for each event, the element, the trips and the slices of the operands. Each is a
// register that the site overwrites until the event's epoch has passed, so it ends with the values
// of then.
class Prober final : public TripCounter {
 public:
  Prober(const Module& prepared, absl::Span<const Event> events) : TripCounter(prepared) {
    for (const Event& event : events) {
      targets_at_.emplace(event.site, targets_.size());
      targets_.push_back({event, LoopsAround(sites(), event.site)});
      for (const SiteId loop : targets_.back().loops) CountTripsOf(loop);
    }
  }

  std::vector<ProbedValues> Decode(const Literal& result) const {
    std::vector<ProbedValues> probes;
    auto next = result.elements().begin();
    for (const Target& target : targets_) {
      ProbedValues& probed = probes.emplace_back(ProbedValues{*next++});
      for (size_t i = 0; i < target.loops.size(); ++i) {
        probed.trips.push_back((next++)->GetInteger(0));
      }
      for (const int64_t number : target.operands) probed.operands.push_back({number, *next++});
    }
    return probes;
  }

 private:
  struct Target {
    Event event;
    std::vector<SiteId> loops;
    Int64s operands;
    std::vector<Register> captures;
  };

  void Visit(Builder& b, SiteId site, const Leaves& operands, Leaves& results) override {
    for (auto [entry, end] = targets_at_.equal_range(site); entry != end; ++entry) {
      Target& target = targets_[entry->second];
      Instruction* is_now =
          target.loops.empty() ? nullptr : CompareEpoch(b, Direction::kLe, target.event);
      const auto capture = [&](Instruction* x) {
        const Register variable = target.captures.emplace_back(NewRegister(x->shape()));
        Write(variable, is_now ? b.Select(is_now, x, Read(variable)) : x);
      };
      Instruction* array = results[target.event.leaf].value;
      const Int64s index = IndexOfPosition(array->shape().dimensions(), target.event.element);
      capture(b.Reshape(b.Slice(array, OneElement(index)), {}));
      for (const SiteId loop : target.loops) capture(Trip(loop));
      for (int64_t i = 0; i < original(site).operand_count(); ++i) {
        const std::optional<SliceRanges> part = OperandSliceRead(original(site), i, index);
        if (!part) continue;
        target.operands.push_back(i);
        capture(b.Slice(OperandLeaf(site, operands, i).value, *part));
      }
    }
  }

  Instructions Finish(Builder& b, const Leaves& result) override {
    Instructions values;
    for (const Target& target : targets_) {
      for (const Register capture : target.captures) {
        values.push_back(FromRank(b, capture, target.event.rank));
      }
    }
    return values;
  }

  std::vector<Target> targets_;
  std::multimap<SiteId, size_t> targets_at_;
};

// The result has two vectors for each operand: the least and the greatest finite values.
class RangeRecorder final : public TripCounter {
 public:
  RangeRecorder(const Module& prepared, const Event& event, SiteId loop, int64_t trip)
      : TripCounter(prepared),
        event_(event),
        loop_(loop),
        trips_per_point_(CeilDiv(trip + 1, kMostPoints)),
        points_(trip / trips_per_point_ + 1) {
    CountTripsOf(loop);
  }

  Ranges Decode(const Literal& result) const {
    Ranges ranges = {trips_per_point_};
    const Literal* next = result.elements().data();
    for (const bool is_recorded : is_recorded_) {
      std::vector<Series::Point>& points = ranges.arrays.emplace_back(is_recorded ? points_ : 0);
      for (int64_t i = 0; i < std::ssize(points); ++i) {
        if (next[0].GetDouble(i) > next[1].GetDouble(i)) continue;
        points[i].min = next[0].GetDouble(i);
        points[i].max = next[1].GetDouble(i);
      }
      if (is_recorded) next += 2;
    }
    return ranges;
  }

 private:
  static constexpr int64_t kMostPoints = 200;  // About what a chart can show.

  void Visit(Builder& b, SiteId site, const Leaves& operands, Leaves& results) override {
    if (site != event_.site) return;
    for (int64_t i = 0; i < original(site).operand_count(); ++i) {
      const Shape& shape = original(site).operand(i)->shape();
      is_recorded_.push_back(CanHoldSpecials(shape.type()) && shape.element_count() > 0);
      if (!is_recorded_.back()) continue;
      Instruction* x = OperandLeaf(site, operands, i).value;
      if (IsComplex(shape.type())) x = b.Unary(kAbs, x);
      x = b.Convert(x, ComputeType(x->shape().type()));
      Instruction* is_finite = b.Unary(kIsFinite, x);
      const auto finite_or = [&](double value) {
        return b.Select(is_finite, x, b.Scalar(x->shape().type(), value));
      };
      Record(b, kMinimum, INFINITY, finite_or(INFINITY));
      Record(b, kMaximum, -INFINITY, finite_or(-INFINITY));
    }
  }

  void Record(Builder& b, Opcode opcode, double identity, Instruction* x) {
    const ElementType type = x->shape().type();
    const Register vector = vectors_.emplace_back(NewRegister(Shape(type, {points_}), identity));
    Instruction* all = b.Reduce(x, b.Scalar(type, identity), Sequence(x->shape().rank()),
                                b.ScalarBinary(opcode, type));
    Instruction* point = b.Divide(Trip(loop_), b.Integer(ElementType::kS64, trips_per_point_));
    Instruction* before = TakeAt(b, Read(vector), 0, point);
    Instruction* after = b.Binary(opcode, before, all);
    after = b.Select(CompareEpoch(b, Direction::kLe, event_), after, before);
    Write(vector, PutAt(b, Read(vector), 0, point, after));
  }

  Instructions Finish(Builder& b, const Leaves& result) override {
    Instructions values;
    for (const Register vector : vectors_) values.push_back(FromRank(b, vector, event_.rank));
    return values;
  }

  const Event event_;
  const SiteId loop_;
  const int64_t trips_per_point_;
  const int64_t points_;
  std::vector<bool> is_recorded_;
  std::vector<Register> vectors_;
};

}  // namespace

absl::StatusOr<std::vector<ProbedValues>> Probe(const Module& prepared, const ModuleRunner& run,
                                                absl::Span<const Event> events) {
  Prober prober(prepared, events);
  const std::unique_ptr<Module> module = prober.Run();
  HILO_RETURN_IF_ERROR(EliminateDeadCode(*module).status());
  HILO_ASSIGN_OR_RETURN(const Literal result, run(*module));
  return prober.Decode(result);
}

std::unique_ptr<Module> EndAt(const Module& prepared, const Event& event) {
  std::unique_ptr<Module> module = Prober(prepared, {event}).Run();
  module->entry()->set_root(module->entry()->root()->operand(0));
  HILO_CHECK(EliminateDeadCode(*module).ok());
  return module;
}

std::unique_ptr<Module> EndBefore(const Module& prepared, const Event& event) {
  std::unique_ptr<Module> module = Prober(prepared, {event}).Run();
  const Instruction& captures = *module->entry()->root();
  const size_t first_operand = 1 + LoopsAround(ListSites(prepared), event.site).size();
  Builder b(captures);
  b.Return(b.Tuple(captures.operands().subspan(first_operand)));
  HILO_CHECK(EliminateDeadCode(*module).ok());
  return module;
}

absl::StatusOr<Ranges> RangesByTrip(const Module& prepared, const ModuleRunner& run,
                                    const Event& event, SiteId loop, int64_t trip) {
  RangeRecorder recorder(prepared, event, loop, trip);
  const std::unique_ptr<Module> module = recorder.Run();
  HILO_RETURN_IF_ERROR(EliminateDeadCode(*module).status());
  HILO_ASSIGN_OR_RETURN(const Literal result, run(*module));
  return recorder.Decode(result);
}

}  // namespace hilo::debug::trace
