// Short modules for the tests of memory planning, in which custom calls stand in for kernels.
#ifndef HILO_TESTS_PASSES_MEMORY_PLANNED_H_
#define HILO_TESTS_PASSES_MEMORY_PLANNED_H_

#include <memory>
#include <string_view>

#include "ir/module.h"
#include "passes/memory/buffer_assignment.h"

namespace hilo {

// Parses `text`, in which `A` stands for f32[256], `I` for s32[], `run(...)` for a kernel and
// `update(...)` for one that works in place on its first operand.
std::unique_ptr<Module> Sketch(std::string_view text);
inline constexpr int64_t kArrayBytes = 1024;

struct Planned {
  std::unique_ptr<Module> module;
  BufferAssignment assignment;

  // The copies of whole `A` arrays: everywhere, and inside loops.
  int64_t Copies() const;
  int64_t CopiesPerTrip() const;
  BufferAssignment::PointSlices& StepOf(std::string_view instruction);
};

// Assigns and checks buffers, after scheduling unless the module is marked as scheduled.
Planned Plan(std::unique_ptr<Module> module, const BufferOptions& options = {});

}  // namespace hilo

#endif  // HILO_TESTS_PASSES_MEMORY_PLANNED_H_
