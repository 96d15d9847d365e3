#include "runtime/executable.h"

#include <algorithm>
#include <utility>

#include "runtime/collectives/ranks.h"
#include "runtime/commands/program.h"

namespace hilo {
namespace {

// The interpreter plans no memory, but any array is a fair suspect when it runs out.
std::vector<LiveArray> LargestArrays(const Module& module) {
  constexpr size_t kCount = 5;
  std::vector<LiveArray> largest;
  for (const Computation* computation : module.PostOrder()) {
    for (const Instruction* instruction : computation->PostOrder()) {
      const int64_t bytes = instruction->shape().byte_size();
      const auto place = std::ranges::find_if(
          largest, [&](const LiveArray& other) { return other.shape.byte_size() < bytes; });
      if (!instruction->shape().is_array() || place - largest.begin() >= kCount) continue;
      const std::vector<SourceLocation> stack =
          CallStack(*instruction->origins()[0], module.header().stack_frames);
      largest.insert(place, {instruction->name(), instruction->shape(),
                             stack.empty() ? "" : stack[0].ToString()});
      largest.resize(std::min(largest.size(), kCount));
    }
  }
  return largest;
}

}  // namespace

Executable::Executable(Program program)
    : program_(std::make_shared<const Program>(std::move(program))) {}

Executable Executable::ForInterpreter(const Module& module, const CompileOptions& options) {
  Program program{.source = module.Clone(), .options = options};
  program.options.platform = Platform::kInterpreter;
  const Computation& entry = *module.entry();
  for (const Instruction* parameter : entry.parameters()) {
    for (const Shape& leaf : parameter->shape().Leaves()) {
      program.allocations.push_back(
          {.kind = Allocation::Kind::kParameter,
           .size = leaf.byte_size(),
           .parameter_leaf = static_cast<int32_t>(program.allocations.size()),
           .name = parameter->name()});
    }
  }
  for (const Shape& leaf : entry.root()->shape().Leaves()) {
    program.results.push_back(static_cast<int32_t>(program.allocations.size()));
    program.allocations.push_back({.kind = Allocation::Kind::kResult,
                                   .size = leaf.byte_size(),
                                   .name = entry.root()->name()});
  }
  program.peak = LargestArrays(module);
  return Executable(std::move(program));
}

const Module& Executable::source() const { return *program_->source; }

const CompileOptions& Executable::options() const { return program_->options; }

Mesh Executable::mesh() const { return source().mesh(options().num_replicas); }

int64_t Executable::temp_bytes() const {
  int64_t bytes = 0;
  for (const Allocation& allocation : program_->allocations) {
    if (allocation.kind == Allocation::Kind::kTemporary) bytes += allocation.size;
  }
  return bytes;
}

int64_t Executable::kernel_count() const {
  int64_t count = 0;
  hilo::Walk(program_->root, [&](const Command& command) {
    count += command.As<KernelCommand>() ? 1 : 0;
    return absl::OkStatus();
  }).IgnoreError();
  return count;
}

absl::Status Executable::Walk(absl::FunctionRef<absl::Status(const CommandInfo&)> visit) const {
  Int64s depths = {0};  // Of the commands whose parent has been visited, the next one last.
  return hilo::Walk(program_->root, [&](const Command& command) {
    const int64_t depth = depths.back();
    depths.pop_back();
    depths.insert(depths.end(), command.children.size(), depth + 1);
    return visit({KindName(command), command.name, depth, command.origins, command.buffer_uses(),
                  command.resource_uses()});
  });
}

}  // namespace hilo
