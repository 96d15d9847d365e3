// Estimates the cycles of a loop nest for each choice of the loop that runs across the vector
// lanes. The estimates only rank the choices, and decide whether a kernel is worth more threads.
#ifndef HILO_CODEGEN_KERNEL_LANE_COST_H_
#define HILO_CODEGEN_KERNEL_LANE_COST_H_

#include <cstdint>

#include "codegen/kernel/loop_plan.h"

namespace hilo {

// All costs are cycles for one position of the nest. A reduction inside the nest has loops of its
// own, over its *steps*, so the lanes can go in two places. For out[i] = sum over k of x[i, k]:
//
//   across the steps                       along the steps
//   for i in 0, 16, ...:                   for i in 0, 1, ...:
//     for k: sum[i:i+16] += x[i:i+16, k]     for k in 0, 16, ...: sums += x[i, k:k+16]
//                                            out[i] = the lanes of sums, added up
class LaneCostModel {
 public:
  // `demand` and `options` must outlive the model.
  LaneCostModel(ElementalEmitter& emitter, const Demand& demand, const LoopOptions& options);

  // The elements that fill one register.
  int register_lanes() const { return register_lanes_; }
  // The lanes of one trip of the loop over `variable`, in a nest of `size` positions.
  int LanesFor(Index variable, int64_t size) const;

  bool HasConcatenateAndNoReduction() const;

  // With no lanes in the nest. The reductions inside may still have lanes along their steps.
  double ScalarCost(bool steps_may_have_lanes) const;
  // With lanes along `variable`. If `tile` is not null, the loads that are contiguous along it are
  // read as squares and transposed. Infinite if the options forbid the choice.
  double VectorCost(Index variable, Index tile) const;
  // Whether the reductions inside are cheaper with lanes along their steps than along `variable`.
  bool PrefersLanesAlongSteps(Index variable) const;

 private:
  enum class Part : uint8_t { kOutsideReductions, kInsideReductions };

  int RegistersPerTrip(int64_t size) const;
  bool HasGathers(Index variable) const;
  int LanesAlong(Index variable) const;
  double VectorsPerPosition(Index variable) const;
  double ReductionCostAcrossSteps(Index variable) const;
  double ReductionCostAlongSteps() const;
  double CostOfPart(Part part, Index variable, Index tile, double uniform_weight) const;

  const Demand& demand_;
  const Survey survey_;
  const LoopOptions& options_;
  const bool has_spare_registers_;
  const bool has_long_series_;
  int register_lanes_ = 1;
  double operations_ = 0;    // For one position, with each step of a reduction counted once.
  double reducer_cost_ = 2;  // With the shuffles that bring its operands together.
};

}  // namespace hilo

#endif  // HILO_CODEGEN_KERNEL_LANE_COST_H_
