// Loops whose trips are independent, as vector code that is divided into tasks.
#ifndef HILO_CODEGEN_CPU_LOOP_NEST_H_
#define HILO_CODEGEN_CPU_LOOP_NEST_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "codegen/fusion_code.h"
#include "codegen/kernel/loop_plan.h"

namespace hilo {

class LoopNest {
 public:
  using Body = absl::FunctionRef<void(Index position)>;

  // Plans loops over [0, size). `demand` must outlive the nest. A trip fills at least `registers`,
  // as far as that leaves no tail.
  LoopNest(ElementalEmitter& emitter, int64_t size, DemandAt demand, int registers = 1);

  int64_t tasks() const { return Product(task_extents_); }
  double cost() const { return plan_.cost; }

  void EmitTasks(Value begin, Value end, Body body) const;
  void EmitAll(Body body) const;

 private:
  void WidenLanes(int registers);
  void DivideIntoTasks();
  void DivideIntoTiles();
  void EmitChunks(Index outer, Value begin, Value end, Body body) const;
  void EmitTileTask(const Values& task, Body body) const;
  void EmitTile(Indices coordinates, Value lane_start, Value tile_start, Body body) const;

  ElementalEmitter& emitter_;
  DemandAt demand_;
  LoopPlan plan_;
  // Untiled, a task is one trip of each loop outside `chunked_loop_` and a chunk of that one.
  // Tiled, it is one trip of each other loop, a chunk of the lane loop and a tile's width of the
  // tile loop.
  int chunked_loop_ = 0;
  int64_t chunk_ = 1;
  Int64s task_extents_;
};

// The coordinates of `position` in `extents`.
Values Coordinates(Value position, Int64Span extents);

// The code of a fusion that is the one kernel that `b` has built.
FusionCode OneLaunch(const KernelBuilder& b, int64_t tasks, double cost);

}  // namespace hilo

#endif  // HILO_CODEGEN_CPU_LOOP_NEST_H_
