#include "passes/loops/chunk_cost.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>
#include <utility>

#include "ir/index_map.h"
#include "passes/simplify/trip_count.h"

namespace hilo {
namespace {

// The model counts cycles of a core with 16 lanes in a vector. Its figures are estimates.
constexpr int64_t kVectorLanes = 16;
constexpr double kCyclesPerKernel = 25;
constexpr double kCyclesPerOperation = 0.5;  // Of one vector, as all below.
constexpr double kCyclesPerExpensiveOperation = 12;
constexpr double kCyclesPerMove = 1.5;
constexpr double kCyclesPerScalarMove = 1.5;       // Of one element of a gather, scatter or sort.
constexpr double kCachedBytesPerCycle = 32;        // Weights that each chunk reads on each trip.
constexpr double kCopiedBytesPerCycle = 8;         // What enters or leaves a chunk.
constexpr double kCyclesPerKernelThread = 12'000;  // As kCostPerThread of the CPU's pool.
constexpr double kEfficiencyOfSplitKernels = 0.8;
constexpr double kTripsIfUnknown = 16;
constexpr double kWaitingOfOneVector = 0.5;  // For its own results, as a share of its work.
// A chunk whose arrays of one trip are larger than this no longer works in the first cache.
constexpr double kCachedArrayBytes = 16 << 10;
constexpr double kSlowdownPerDoubling = 0.08;

// Below these, waking threads and compiling more kernels cost more than the chunks save.
constexpr double kLeastCycles = 100'000;
constexpr double kLeastGain = 1.15;
constexpr int64_t kMostChunks = 1024;
// The parts of the lane sums of all trips are kept until the end. They may take this much memory,
// or as much as the lanes' own arrays do.
constexpr double kMostSumBytes = 32 << 20;
// Parts that outgrow the second cache move more slowly. This rate was measured on a Zen 5, on the
// weight gradients of a recurrent cell, with 16 MB of parts in each chunk.
constexpr double kCachedSumBytes = 2 << 20;
constexpr double kUncachedBytesPerCycle = 4;

// The machines that a choice must suit, and how much each counts.
struct Machine {
  double cores;
  double weight;
};
constexpr Machine kMachines[] = {{1, 1}, {2, 2}, {4, 1}, {8, 1}, {16, 0.5}, {64, 0.25}};

double Vectors(int64_t elements) { return static_cast<double>(CeilDiv(elements, kVectorLanes)); }

// The cycles of one chunk, as a function of its lanes.
struct ChunkCycles {
  double fixed = 0;
  double per_lane = 0;
  double per_vector_of_lanes = 0;

  double For(int64_t lanes) const {
    // A kernel overlaps up to four vectors of lanes, if they divide evenly.
    const int64_t overlapped = lanes % kVectorLanes == 0 ? std::gcd(lanes / kVectorLanes, 4) : 1;
    const double waiting = 1 + kWaitingOfOneVector / static_cast<double>(overlapped);
    return fixed + per_lane * static_cast<double>(lanes) +
           per_vector_of_lanes * Vectors(lanes) * waiting;
  }
};

bool IsFree(const Instruction& instruction) {
  switch (instruction.opcode()) {
    case Opcode::kGetTupleElement:
    case Opcode::kOptimizationBarrier:
    case Opcode::kParameter:
    case Opcode::kReshape:
    case Opcode::kTuple: return true;
    default: return IsRemadeForEachUse(instruction) || IsControlFlow(instruction.opcode());
  }
}

// The array whose elements an instruction goes over, and the lanes' dimension in it.
std::pair<Shape, int64_t> Domain(const Instruction& instruction, const Axis& axis) {
  const auto operand = [&](int64_t i) {
    return std::pair(instruction.operand(i)->shape(), axis.operands[i]);
  };
  if (instruction.is(Opcode::kDynamicUpdateSlice)) return operand(1);
  if (instruction.is(Opcode::kScatter)) return operand(instruction.operand_count() - 1);
  if (instruction.is(Opcode::kReduce)) return operand(0);
  return {FirstArray(instruction).WithoutLayouts(), axis.result};
}

// For each vector of its domain.
double CyclesPerVector(const Instruction& instruction) {
  if (IsExpensive(instruction.opcode())) return kCyclesPerExpensiveOperation;
  if (IsElementwise(instruction.opcode())) return kCyclesPerOperation;
  switch (instruction.opcode()) {
    case Opcode::kConvolution:
    case Opcode::kDot:
    case Opcode::kReduceWindow:
      return kCyclesPerMove + kCyclesPerOperation * static_cast<double>(StepCount(instruction));
    case Opcode::kCholesky:
    case Opcode::kCustomCall:
    case Opcode::kTriangularSolve:
      return kCyclesPerOperation *
             static_cast<double>(instruction.operand(0)->shape().dimensions().back());
    case Opcode::kGather:
    case Opcode::kScatter:
    case Opcode::kSort:
    case Opcode::kTopK: return kCyclesPerScalarMove * kVectorLanes;
    default: return kCyclesPerMove;
  }
}

// The innermost dimension that is longer than 1, along which a kernel would take its vectors.
int64_t MinorDimension(const Shape& shape) {
  int64_t minor = shape.rank() - 1;
  while (minor > 0 && shape.dimension(minor) == 1) --minor;
  return minor;
}

class CostModel {
 public:
  explicit CostModel(const LaneRegion& region) : region_(region), lanes_(region.lane_count) {
    for (const Instruction* member : region.members) {
      if (member->is(Opcode::kWhile)) AddLoop(*member, region.loops.at(member->id()));
      for (int64_t leaf = 0; leaf < member->shape().leaf_count(); ++leaf) {
        if (!region.IsResult(*member, leaf)) continue;
        const Shape& shape = member->shape();
        AddCopy(shape.is_tuple() ? shape.element(leaf) : shape,
                region.dimensions[member->id()][leaf],
                /*is_needed_anyway=*/member->is(Opcode::kTranspose));
      }
    }
  }

  std::optional<ChunkChoice> Choose() const {
    if (in_place_.For(lanes_) < kLeastCycles) return std::nullopt;
    std::optional<ChunkChoice> best;
    for (const int64_t lanes : CandidateSizes()) {
      for (const LanePlace place : {LanePlace::kUnchanged, LanePlace::kFirst, LanePlace::kLast}) {
        const ChunkChoice choice = {{lanes, place}, Gain({lanes, place})};
        if (choice.gain > (best ? best->gain : kLeastGain)) best = choice;
      }
    }
    return best;
  }

 private:
  // Powers of two, and the sizes that make a power of two of chunks or divide the lanes evenly.
  std::set<int64_t> CandidateSizes() const {
    std::set<int64_t> sizes;
    for (int64_t power = 1; power <= lanes_; power *= 2) {
      sizes.insert({power, CeilDiv(lanes_, power)});
    }
    for (int64_t chunks = 1; chunks <= std::min(lanes_, kMostChunks); ++chunks) {
      if (lanes_ % chunks == 0) sizes.insert(lanes_ / chunks);
    }
    std::erase_if(sizes, [&](int64_t size) {
      const int64_t chunks = CeilDiv(lanes_, size);
      if (chunks > kMostChunks) return true;
      if (sum_bytes_ == 0) return false;
      // A last chunk that overlaps the one before would add some lanes twice.
      const double bytes = sum_bytes_ * static_cast<double>(chunks);
      return lanes_ % size != 0 || bytes > std::max(kMostSumBytes, carried_bytes_);
    });
    return sizes;
  }

  double CacheFactor(int64_t lanes) const {
    const double bytes = largest_lane_bytes_ * static_cast<double>(lanes);
    return 1 + kSlowdownPerDoubling * std::log2(std::max(bytes / kCachedArrayBytes, 1.0));
  }

  // A loop that stays whole splits each of its kernels, if those are large enough.
  double CyclesIfWhole(double cores) const {
    const double cycles = in_place_.For(lanes_) * CacheFactor(lanes_);
    const double threads = std::min(cores, cycles / kernels_ / kCyclesPerKernelThread);
    return cycles / std::max(threads * kEfficiencyOfSplitKernels, 1.0);
  }

  const ChunkCycles& CyclesWith(LanePlace place) const {
    if (place == LanePlace::kUnchanged) return in_place_;
    return place == LanePlace::kFirst ? lanes_first_ : lanes_last_;
  }

  // To write one chunk's parts of the lane sums, and to read them again.
  double SumCycles() const {
    const bool is_cached = sum_bytes_ <= kCachedSumBytes;
    return 2 * sum_bytes_ / (is_cached ? kCopiedBytesPerCycle : kUncachedBytesPerCycle);
  }

  double Gain(const ChunkLayout& layout) const {
    const ChunkCycles& work = CyclesWith(layout.place);
    const double chunk = work.For(layout.lanes) * CacheFactor(layout.lanes) +
                         copies_.For(layout.lanes) + SumCycles();
    const auto chunks = static_cast<double>(CeilDiv(lanes_, layout.lanes));
    double log_gain = 0;
    double weights = 0;
    for (const auto& [cores, weight] : kMachines) {
      // After all chunks, the totals of their sums are stored and read once more.
      const double split = std::ceil(chunks / cores) * chunk + SumCycles();
      log_gain += weight * std::log(CyclesIfWhole(cores) / split);
      weights += weight;
    }
    return std::exp(log_gain / weights);
  }

  void AddCopy(const Shape& array, int64_t lane_dimension, bool is_needed_anyway) {
    const double cycles = static_cast<double>(array.byte_size()) / kCopiedBytesPerCycle;
    if (lane_dimension == kNoDimension) {
      copies_.fixed += cycles;
    } else if (!is_needed_anyway) {
      copies_.per_lane += cycles / static_cast<double>(lanes_);
    }
  }

  void AddLoop(const Instruction& loop, const LoopLanes& lanes) {
    AddCallees(loop, lanes.callees, 1);
    for (int64_t carry = 0; carry < std::ssize(lanes.carries); ++carry) {
      if (lanes.carries[carry] == kNoDimension) continue;
      const Instruction& first = *loop.operand(0)->operand(carry);
      carried_bytes_ += static_cast<double>(first.shape().byte_size());
      if (region_.Contains(first) || IsRemadeForEachUse(first)) continue;
      AddCopy(first.shape(), lanes.carries[carry], first.is(Opcode::kTranspose));
    }
    for (const Shape& stack : StackedSumShapes(loop, lanes)) {
      sum_bytes_ += static_cast<double>(stack.byte_size());
    }
  }

  static double TripsOf(const Instruction& loop) {
    const std::optional<int64_t> trips = KnownTripCount(loop);
    return trips ? static_cast<double>(*trips) : kTripsIfUnknown;
  }

  void AddCallees(const Instruction& caller, const std::vector<ComputationLanes>& callees,
                  double times) {
    times *= caller.is(Opcode::kWhile) ? TripsOf(caller) : 1 / static_cast<double>(callees.size());
    for (int64_t i = 0; i < std::ssize(callees); ++i) {
      AddKernel(times);
      for (const Instruction* instruction : caller.called_computation(i)->PostOrder()) {
        if (IsControlFlow(instruction->opcode())) {
          AddCallees(*instruction, callees[i].callees.at(instruction->id()), times);
        } else if (!IsFree(*instruction)) {
          AddInstruction(*instruction, LaneAxisOf(*instruction, callees[i]), times);
        }
      }
    }
  }

  void AddFixed(double cycles) {
    in_place_.fixed += cycles;
    lanes_first_.fixed += cycles;
    lanes_last_.fixed += cycles;
  }

  void AddKernel(double times) {
    kernels_ += times;
    AddFixed(times * kCyclesPerKernel);
  }

  void AddInstruction(const Instruction& instruction, const Axis& axis, double times) {
    if (HasSteps(instruction) || !WorksWithMovedLanes(instruction) ||
        instruction.is(Opcode::kDynamicUpdateSlice)) {
      AddKernel(times);
    }
    const auto [domain, lane_dimension] = Domain(instruction, axis);
    const double each = times * CyclesPerVector(instruction);
    if (!HasLanes(axis.operands) && lane_dimension == kNoDimension) {
      return AddFixed(each * Vectors(domain.element_count()));  // Each chunk does all of it.
    }
    if (lane_dimension == kNoDimension) {  // A dot that sums over the lanes.
      const double per_lane = each * Vectors(domain.element_count()) / static_cast<double>(lanes_);
      in_place_.per_lane += per_lane;
      lanes_first_.per_lane += per_lane;
      lanes_last_.per_lane += 2 * per_lane;  // It must transpose its operands.
      return;
    }
    const int64_t elements = domain.element_count() / lanes_;  // Of one lane.
    largest_lane_bytes_ =
        std::max(largest_lane_bytes_, static_cast<double>(elements * ByteWidth(domain.type())));
    AddAlongMinor(in_place_, instruction, domain, lane_dimension, each);
    const Shape lanes_first =
        ChunkLayout{lanes_, LanePlace::kFirst}.ShapeOf(domain, lane_dimension);
    AddAlongMinor(lanes_first_, instruction, lanes_first, 0, each);
    if (WorksWithMovedLanes(instruction)) {
      lanes_last_.per_vector_of_lanes += each * static_cast<double>(elements);
    } else {
      lanes_last_.per_lane += each * static_cast<double>(elements) / kVectorLanes;
      AddTransposes(instruction, axis, times);
    }
    if (HasSteps(instruction)) AddSharedOperands(instruction, axis, times);
  }

  // Vectors run along the minor dimension of `domain`, however short that is.
  void AddAlongMinor(ChunkCycles& cycles, const Instruction& instruction, const Shape& domain,
                     int64_t lane_dimension, double each) const {
    const int64_t elements = domain.element_count() / lanes_;
    const int64_t minor = MinorDimension(domain);
    if (minor == lane_dimension && (elements > 1 || !HasSteps(instruction))) {
      cycles.per_vector_of_lanes += each * static_cast<double>(elements);
      return;
    }
    int64_t run = minor == lane_dimension ? 1 : domain.dimension(minor);
    // A sum may take its vectors along its terms instead.
    if (instruction.is(Opcode::kDot)) run = std::max(run, StepCount(instruction) / 2);
    // Elementwise work runs on across rows, unless a broadcast or a slice is fused into it.
    if (IsElementwise(instruction.opcode())) run = std::max(run, kVectorLanes / 2);
    const double vectors_per_element = Vectors(run) / static_cast<double>(run);
    cycles.per_lane += each * static_cast<double>(elements) * vectors_per_element;
  }

  // A gather reads its table through the transpose, and only where it needs to.
  void AddTransposes(const Instruction& instruction, const Axis& axis, double times) {
    const auto add = [&](const Shape& array, int64_t lane_dimension) {
      if (lane_dimension == kNoDimension) return;
      const int64_t elements = array.element_count() / lanes_;  // Of one lane.
      const double cycles = times * static_cast<double>(elements) * kCyclesPerOperation;
      if (lane_dimension != 0) lanes_first_.per_lane += cycles;
      if (lane_dimension != array.rank() - 1) lanes_last_.per_lane += cycles;
    };
    add(FirstArray(instruction), axis.result);
    for (int64_t i = instruction.is(Opcode::kGather); i < instruction.operand_count(); ++i) {
      add(instruction.operand(i)->shape(), axis.operands[i]);
    }
  }

  void AddSharedOperands(const Instruction& instruction, const Axis& axis, double times) {
    for (int64_t i = 0; i < instruction.operand_count(); ++i) {
      if (axis.operands[i] != kNoDimension) continue;
      const auto bytes = static_cast<double>(instruction.operand(i)->shape().byte_size());
      AddFixed(times * bytes / kCachedBytesPerCycle);
    }
  }

  const LaneRegion& region_;
  const int64_t lanes_;
  ChunkCycles in_place_;  // With the lanes in the dimension that they are in.
  ChunkCycles lanes_first_;
  ChunkCycles lanes_last_;
  ChunkCycles copies_;
  double kernels_ = 0;  // Over all trips.
  double largest_lane_bytes_ = 0;
  double carried_bytes_ = 0;
  double sum_bytes_ = 0;  // Of one chunk.
};

}  // namespace

std::optional<ChunkChoice> ChooseChunks(const LaneRegion& region) {
  return CostModel(region).Choose();
}

}  // namespace hilo
