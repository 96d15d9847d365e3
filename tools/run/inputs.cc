#include "tools/run/inputs.h"

#include <algorithm>
#include <utility>

#include "ir/formats/limits.h"
#include "ir/formats/npz.h"
#include "ir/formats/npz_ranks.h"
#include "ir/random_literal.h"
#include "ir/sharded_interface.h"
#include "ir/status.h"
#include "runtime/cpu/machine.h"
#include "runtime/device/byte_size.h"
#include "runtime/device/managed_device.h"
#include "tools/run/processes.h"
#include "tools/run/request.h"

namespace hilo::run {
namespace {

absl::StatusOr<Arguments> ReadOwnArguments(const std::string& path,
                                           std::span<const NamedShape> parameters, RankSlice own) {
  HILO_ASSIGN_OR_RETURN(const std::vector<NamedArray> arrays, ReadArraySlices(path, own));
  absl::StatusOr<Arguments> arguments = MatchArguments(arrays, parameters);
  HILO_RETURN_IF_ERROR(WithContext(arguments.status(), StrCat(path, ", after the leading axis")));
  arguments->resize(own.ranks);
  std::swap(arguments->front(), (*arguments)[own.rank]);
  return arguments;
}

// Takes the place of `shape` in the sequence of random arrays, at no cost.
Shape Emptied(const Shape& shape) {
  std::vector<Shape> leaves = shape.Leaves();
  for (Shape& leaf : leaves) {
    if (leaf.is_array()) leaf = Shape(leaf.type(), {0});
  }
  return Shape::Tuple(std::move(leaves));
}

// How often the host holds an argument during a run. The memory of any device but a real GPU is the
// host's, and the interpreter works on a copy.
int64_t HostCopies(const Request& request, const Module& module) {
  const Platform platform = request.compile.platform;
  if (IsGpu(platform) && !IsSimulator(platform)) return 1;
  const ModuleHeader& header = module.header();
  const bool donates = !header.input_output_alias.empty() || !header.buffer_donors.empty();
  const bool is_kept = request.keeps_arguments || (donates && request.repeats > 1);
  return 1 + is_kept + (platform == Platform::kInterpreter);
}

// Making up a large model's weights takes long, and the system kills a process that overdraws.
absl::Status CheckRoom(const Request& request, std::span<const NamedShape> parameters,
                       int64_t copies) {
  std::vector<LiveArray> arrays;
  int64_t bytes = 0;
  for (const NamedShape& parameter : parameters) {
    for (const Shape& leaf : parameter.shape.Leaves()) {
      arrays.push_back({parameter.name, leaf});
      bytes = std::min(bytes + leaf.byte_size(), kMostArrayBytes);
    }
  }
  const Platform platform = request.compile.platform;
  const int64_t limit = request.client.memory_limit;
  std::string reason;
  if (limit > 0 && bytes > limit) {
    reason =
        StrCat(platform, ":0: they are the arguments, and --memory_limit is ", FormatBytes(limit));
  } else if (const int64_t usable = UsableMemoryBytes(); bytes > usable / copies) {
    reason = StrCat("the host: they are the arguments, and it has ", FormatBytes(usable));
    if (copies > 1) StrAppend(reason, " for ", copies, " copies of them");
  } else {
    return absl::OkStatus();
  }
  std::ranges::sort(arrays, {}, [](const LiveArray& a) {
    return std::pair(-a.shape.byte_size(), std::string_view(a.instruction));
  });
  return ResourceExhausted("Out of memory allocating ", bytes, " bytes on ", reason,
                           NoteLargest(arrays));
}

// Unless it `needs_all`, it gives only the arguments of this process's rank.
absl::StatusOr<Arguments> ArgumentsFor(const Request& request, const Module& module,
                                       std::span<const NamedShape> parameters, int64_t ranks,
                                       bool needs_all,
                                       const std::optional<std::vector<Literal>>& recorded) {
  const int64_t own = FirstRank(request);
  if (!request.inputs.empty()) {
    if (!needs_all) return ReadOwnArguments(request.inputs, parameters, {own, ranks});
    HILO_ASSIGN_OR_RETURN(const std::vector<NamedArray> arrays, ReadArrays(request.inputs));
    absl::StatusOr<Arguments> arguments = MatchArguments(arrays, parameters, ranks);
    HILO_RETURN_IF_ERROR(WithContext(arguments.status(), request.inputs));
    return arguments;
  }
  if (recorded) return Arguments(ranks, *recorded);

  HILO_RETURN_IF_ERROR(
      CheckRoom(request, parameters, (needs_all ? ranks : 1) * HostCopies(request, module)));
  std::vector<Shape> shapes;
  for (int64_t rank = 0; rank < ranks; ++rank) {
    for (const NamedShape& parameter : parameters) {
      shapes.push_back(needs_all || rank == own ? parameter.shape : Emptied(parameter.shape));
    }
  }
  HILO_ASSIGN_OR_RETURN(const std::vector<Literal> values,
                        RandomLiterals(shapes, request.load.seed));
  Arguments arguments(ranks);
  for (size_t i = 0; i < values.size(); ++i) {
    const size_t rank = i / parameters.size();
    if (needs_all || rank == own) arguments[rank].push_back(values[i]);
  }
  return arguments;
}

}  // namespace

absl::StatusOr<Arguments> LoadArguments(const Request& request, const Module& module, int64_t ranks,
                                        const std::optional<std::vector<Literal>>& recorded) {
  if (request.world == nullptr && ranks > kMostThreads) {
    return InvalidArgument(module.name(), " runs on ", ranks, " ranks, and one process can run ",
                           kMostThreads, "; use --collectives=mpi");
  }
  std::vector<NamedShape> parameters = NamedParameters(*module.entry());
  const bool needs_all = request.world == nullptr || request.share_results || ranks == 1;
  const std::optional<ShardedInterface> interface = RecordedInterface(module);
  const int64_t partitions = module.mesh().partitions;
  if (!interface || ranks % partitions != 0) {
    return ArgumentsFor(request, module, parameters, ranks, needs_all, recorded);
  }

  // Each replica has the arguments of the whole program, which its partitions share out.
  const Mesh mesh = {ranks / partitions, partitions};
  const Shapes shapes = GlobalParameterShapes(*interface, *module.entry());
  for (size_t i = 0; i < shapes.size(); ++i) parameters[i].shape = shapes[i];
  HILO_ASSIGN_OR_RETURN(const Arguments whole,
                        ArgumentsFor(request, module, parameters, mesh.replicas,
                                     /*needs_all=*/true, recorded));
  Arguments arguments(ranks);
  for (int64_t rank = 0; rank < ranks; ++rank) {
    if (!needs_all && rank != FirstRank(request)) continue;
    HILO_ASSIGN_OR_RETURN(arguments[rank], ShardArguments(*interface, whole[mesh.ReplicaOf(rank)],
                                                          mesh.PartitionOf(rank)));
  }
  return arguments;
}

}  // namespace hilo::run
