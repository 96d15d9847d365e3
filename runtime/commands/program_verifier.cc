#include "runtime/commands/program_verifier.h"

#include <algorithm>
#include <vector>

#include "ir/status.h"
#include "runtime/commands/dependencies.h"

namespace hilo {
namespace {

using Kind = Allocation::Kind;

template <typename List>
bool Indexes(int64_t i, const List& list) {
  return i >= 0 && i < std::ssize(list);
}

absl::Status VerifyAllocations(const Program& program) {
  std::vector<Shape> parameters;
  for (const Instruction* parameter : program.source->entry()->parameters()) {
    for (const Shape& leaf : parameter->shape().Leaves()) parameters.push_back(leaf);
  }
  for (const Allocation& allocation : program.allocations) {
    bool fits = allocation.size >= 0 && !allocation.donated;
    if (allocation.kind == Kind::kParameter) {
      fits = Indexes(allocation.parameter_leaf, parameters) &&
             allocation.size == parameters[allocation.parameter_leaf].byte_size();
    } else if (allocation.kind == Kind::kConstant) {
      fits &= allocation.size == allocation.constant.shape().byte_size();
    } else if (allocation.kind == Kind::kRngState) {
      fits &= allocation.size == Allocation::kRngStateBytes;
    } else if (allocation.kind == Kind::kCancelFlag) {
      fits &= allocation.size == 1 && program.options.platform == Platform::kCpu;
    }
    if (!fits)
      return InvalidArgument("the allocation ", allocation.name, " does not fit its value");
  }
  return absl::OkStatus();
}

absl::Status VerifyResults(const Program& program) {
  const std::vector<Shape> leaves = program.source->entry()->root()->shape().Leaves();
  if (leaves.size() != program.results.size()) return InvalidArgument("a result is missing");
  std::vector<bool> taken(program.allocations.size());
  for (size_t i = 0; i < leaves.size(); ++i) {
    const int32_t index = program.results[i];
    if (!Indexes(index, taken) || taken[index]) {
      return InvalidArgument("result ", i, " has no allocation of its own");
    }
    taken[index] = true;
    const Allocation& allocation = program.allocations[index];
    if ((allocation.kind != Kind::kResult && !allocation.donated) ||
        allocation.size != leaves[i].byte_size()) {
      return InvalidArgument("result ", i, " does not fit its allocation");
    }
  }
  return absl::OkStatus();
}

bool HasItsChildren(const Command& command) {
  const size_t count = command.children.size();
  if (command.As<SequenceCommand>()) return true;
  if (command.As<WhileCommand>()) return count == 2;
  if (command.As<ConditionalCommand>()) return count >= 1;
  return count == (command.As<MatmulCommand>() || command.As<AsyncStartCommand>() ? 1 : 0);
}

absl::Status VerifyUse(const Program& program, const BufferUse& use) {
  const auto& [index, offset, size] = use.slice;
  if (!Indexes(index, program.allocations)) return InvalidArgument("uses no known allocation");
  const Allocation& allocation = program.allocations[index];
  if (offset < 0 || size < 0 || offset > allocation.size - size) {
    return InvalidArgument("reaches outside ", allocation.name);
  }
  const bool is_read_only = allocation.kind == Kind::kConstant ||
                            allocation.kind == Kind::kRngState ||
                            allocation.kind == Kind::kCancelFlag ||
                            (allocation.kind == Kind::kParameter && !allocation.donated);
  if (is_read_only && size > 0 && use.access != Access::kRead) {
    return InvalidArgument("writes to ", allocation.name, ", which is read-only");
  }
  return absl::OkStatus();
}

absl::Status VerifyIndependentTrips(const Program& program, const IndependentTrips& trips) {
  for (const IndependentTrips::Counter& counter : trips.counters) {
    HILO_RETURN_IF_ERROR(VerifyUse(program, BufferUse::Write(counter.slice)));
    const int64_t bytes = counter.slice.slice.size;
    if (bytes < 1 || bytes > 8) return InvalidArgument("has a counter of ", bytes, " bytes");
  }
  return absl::OkStatus();
}

absl::Status VerifyCommand(const Program& program, const Command& command) {
  if (!HasItsChildren(command)) return InvalidArgument("has the wrong number of children");
  if (std::ranges::count(command.origins, nullptr) > 0) return InvalidArgument("has a null origin");
  for (const BufferUse& use : command.buffer_uses()) HILO_RETURN_IF_ERROR(VerifyUse(program, use));
  if (const Launch* launch = command.launch()) {
    if (!Indexes(launch->kernel, program.kernels) || launch->tasks < 0 ||
        launch->threads_per_block < 1 || launch->thread_scratch_bytes < 0 ||
        launch->dynamic_shared_bytes < 0) {
      return InvalidArgument("has an impossible launch");
    }
    const int64_t buffers = std::ssize(command.buffer_uses());
    for (const int64_t passed : launch->passed_buffers) {
      if (passed < 0 || passed >= buffers) return InvalidArgument("passes a buffer that it lacks");
    }
  }
  if (const auto* copy = command.As<CopyCommand>()) {
    if (copy->source.slice.size != copy->target.slice.size) {
      return InvalidArgument("copies between slices of two sizes");
    }
  }
  if (const auto* loop = command.As<WhileCommand>(); loop && loop->independent_trips) {
    HILO_RETURN_IF_ERROR(VerifyIndependentTrips(program, *loop->independent_trips));
  }
  if (const auto* check = command.As<CheckCommand>()) {
    if (!Indexes(check->site, program.check_sites)) return InvalidArgument("has no site");
  }
  return absl::OkStatus();
}

// The log's reader trusts these.
absl::Status VerifyCheckSites(const Program& program) {
  int64_t log_bytes = 0;
  for (const Allocation& allocation : program.allocations) {
    if (allocation.kind == Allocation::Kind::kCheckLog) log_bytes = allocation.size;
  }
  for (const CheckSite& site : program.check_sites) {
    const int64_t least = site.kind == CheckKind::kFloat ? check_record::kFloatEntries : 1;
    const int64_t entry_words = check_record::EntryWords(site.kind, std::ssize(site.loops));
    if (site.capacity < least || site.capacity > log_bytes / 8 / entry_words || site.offset < 0 ||
        site.offset % 8 != 0 || site.offset > log_bytes - check_record::Bytes(site)) {
      return InvalidArgument("a check of ", site.command, " has no room in the log");
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status VerifyProgram(const Program& program) {
  if (program.options.num_replicas < 0)
    return InvalidArgument("the number of replicas is negative");
  HILO_RETURN_IF_ERROR(VerifyAllocations(program));
  HILO_RETURN_IF_ERROR(VerifyResults(program));
  HILO_RETURN_IF_ERROR(VerifyCheckSites(program));
  for (const Kernel& kernel : program.kernels) {
    if (!Indexes(kernel.image, program.images))
      return InvalidArgument(kernel.symbol, " has no image");
  }
  if (!program.root.As<SequenceCommand>()) return InvalidArgument("the root is no sequence");
  HILO_RETURN_IF_ERROR(Walk(program.root, [&](const Command& command) {
    const absl::Status status = VerifyCommand(program, command);
    if (status.ok()) return status;
    return InvalidArgument("the ", KindName(command), " ", command.name, " ", status.message());
  }));
  return VerifyAsync(program.root);
}

}  // namespace hilo
