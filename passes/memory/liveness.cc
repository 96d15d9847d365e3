#include "passes/memory/liveness.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_set.h"

namespace hilo {
namespace {

using ValueId = Dataflow::ValueId;

// Goes backwards through the steps, so the first read that it meets in a region is the last one.
class LivenessBuilder {
 public:
  explicit LivenessBuilder(const Dataflow& flow) : flow_(flow), live_(flow.values.size()) {}

  std::vector<Intervals> Build() && {
    for (int32_t step = static_cast<int32_t>(flow_.steps.size()); step-- > 0;) Visit(step);
    for (ValueId value : flow_.parameters) Write(value, flow_.steps[0]);
    for (Intervals& intervals : live_) Normalize(intervals);
    return std::move(live_);
  }

 private:
  void Visit(int32_t index) {
    const Dataflow::PointValues& step = flow_.steps[index];
    const Point& point = step.point;
    if (point.kind == Point::Kind::kInstruction) {
      for (ValueId value : step.results) Write(value, step);
      Read(step.scratch, Tick(index, kStepWrites), step);
    } else if (point.kind == Point::Kind::kLeave && point.is(Opcode::kWhile) && point.callee == 0) {
      // The loop may end here, with its carries as its results.
      for (ValueId value : flow_.steps[flow_.regions[step.region].caller_step].results) {
        Read(value, Tick(index, kStepWrites), step);
      }
    }
    // An operand that is passed twice must last as long as either use needs it.
    for (Phase phase : {kStepWrites, kStepReads}) {
      for (size_t i = 0; i < step.operands.size(); ++i) {
        const bool is_overwritable = !step.is_overwritable.empty() && step.is_overwritable[i];
        if (is_overwritable == (phase == kStepReads)) {
          Read(step.operands[i], Tick(index, phase), step);
        }
      }
    }
    for (const Dataflow::Move& move : step.moves) {
      Write(move.target, step);
      Read(move.source, Tick(index, kMovesRead), step);
    }
  }

  void Write(ValueId value, const Dataflow::PointValues& step) {
    if (!flow_.values[value].is_writable) return;
    const int32_t tick = flow_.values[value].written_at;
    live_[value].push_back({tick, tick});
    HoldWhileInFlight(value, step.async);
  }

  // Walks out from the read to the region that wrote the value. A loop on the way keeps the value
  // live to its end, for the next trip. A branch leaves a hole for the branches before it:
  //
  //   x = ...   conditional   branch 0   branch 1: ... read x
  //   |-----------------|                |----------------|
  void Read(ValueId id, int32_t until, const Dataflow::PointValues& step) {
    const Dataflow::Value& value = flow_.values[id];
    if (!value.is_writable) return;
    HoldWhileInFlight(id, step.async);
    for (int32_t at = step.region; at != value.region; at = flow_.regions[at].parent) {
      if (!read_in_region_.emplace(id, at).second) return;
      const Dataflow::Region& region = flow_.regions[at];
      if (region.is_loop) {
        until = Tick(region.last_step, kStepWrites);
      } else {
        live_[id].push_back({Tick(region.first_step, kMovesRead), until});
        until = Tick(region.caller_step, kStepWrites);
      }
    }
    live_[id].push_back({value.written_at, until});
  }

  void HoldWhileInFlight(ValueId value, int32_t async) {
    for (; async >= 0 && held_.emplace(value, async).second; async = flow_.asyncs[async].parent) {
      live_[value].push_back(flow_.asyncs[async].in_flight);
    }
  }

  const Dataflow& flow_;
  std::vector<Intervals> live_;
  absl::flat_hash_set<std::pair<ValueId, int32_t>> read_in_region_;
  absl::flat_hash_set<std::pair<ValueId, int32_t>> held_;
};

}  // namespace

void Normalize(Intervals& intervals) {
  std::ranges::sort(intervals, {}, &Interval::first);
  size_t kept = 0;
  for (const Interval& interval : intervals) {
    if (kept > 0 && interval.first <= intervals[kept - 1].last + 1) {
      intervals[kept - 1].last = std::max(intervals[kept - 1].last, interval.last);
    } else {
      intervals[kept++] = interval;
    }
  }
  intervals.resize(kept);
}

std::vector<Intervals> ComputeLiveness(const Dataflow& flow) {
  return LivenessBuilder(flow).Build();
}

Intervals LiveDuringMoves(const Dataflow& flow, int32_t step) {
  Intervals intervals = {{Tick(step, kMovesRead), Tick(step, kMovesWrite)}};
  for (int32_t async = flow.steps[step].async; async >= 0; async = flow.asyncs[async].parent) {
    intervals.push_back(flow.asyncs[async].in_flight);
  }
  Normalize(intervals);
  return intervals;
}

}  // namespace hilo
