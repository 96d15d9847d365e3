#include "ir/sharded_interface.h"

#include <algorithm>
#include <cstring>
#include <set>
#include <string>
#include <utility>

#include "ir/formats/text/shape_text.h"
#include "ir/formats/text/sharding_text.h"
#include "ir/interpreter/arrays.h"
#include "ir/status.h"

namespace hilo {
namespace {

using Kind = Sharding::Kind;

// Each is a flat tuple: the leaves of the parameters, and then those of the result.
constexpr std::string_view kShapesKey = "hilo.global_shapes";
constexpr std::string_view kShardingsKey = "hilo.shardings";

std::string_view Find(const StringPairs& attributes, std::string_view key) {
  const auto found = std::ranges::find(attributes, key, &StringPairs::value_type::first);
  return found == attributes.end() ? std::string_view() : found->second;
}

// The attributes may have been edited, so nothing in them is taken on trust.
bool IsConsistent(const ShardedArray& array, int64_t partitions) {
  const auto& [global, local, sharding] = array;
  if (sharding.kind == Kind::kReplicated) return global == local;
  if (sharding.kind != Kind::kTiled || !global.is_array() || !global.is_static() ||
      sharding.tiles.size() != global.rank() + sharding.subgroups.size() ||
      std::ranges::count(sharding.subgroups, Kind::kReplicated) != sharding.subgroups.size()) {
    return false;
  }
  absl::StatusOr<Int64s> devices = DeviceIdsOf(sharding);
  if (!devices.ok() || devices->size() != partitions) return false;
  std::ranges::sort(*devices);
  Int64s sizes = global.dimensions();
  for (int64_t d = 0; d < global.rank(); ++d) sizes[d] = CeilDiv(sizes[d], sharding.tiles[d]);
  return *devices == Sequence(partitions) && local == Shape(global.type(), sizes);
}

// Calls `copy(global_byte, local_byte, bytes)` for each row of a shard, less its padding.
void ForEachRow(const ShardedArray& array, Int64Span offsets,
                absl::FunctionRef<void(int64_t, int64_t, int64_t)> copy) {
  const int64_t width = ByteWidth(array.global_shape.type());
  const Int64s global_strides = RowMajorStrides(array.global_shape.dimensions());
  const Int64s local_strides = RowMajorStrides(array.local_shape.dimensions());
  Int64s sizes = array.local_shape.dimensions();
  for (size_t d = 0; d < sizes.size(); ++d) {
    sizes[d] = std::min(sizes[d], array.global_shape.dimensions()[d] - offsets[d]);
    if (sizes[d] <= 0) return;
  }
  const int64_t row = sizes.empty() ? 1 : std::exchange(sizes.back(), 1);
  for (interpreter::Odometer at(sizes); !at.done(); at.Advance()) {
    int64_t global = 0;
    int64_t local = 0;
    for (size_t d = 0; d < sizes.size(); ++d) {
      global += (offsets[d] + at[d]) * global_strides[d];
      local += at[d] * local_strides[d];
    }
    copy(global * width, local * width, row * width);
  }
}

absl::StatusOr<Literal> CutShard(const ShardedArray& array, const Literal& whole,
                                 int64_t partition) {
  if (array.sharding.kind == Kind::kReplicated) return whole;
  HILO_ASSIGN_OR_RETURN(Literal shard, Literal::Create(array.local_shape));
  std::byte* to = shard.mutable_bytes().data();
  ForEachRow(array, ShardOffsets(array.sharding, array.global_shape, partition),
             [&](int64_t global, int64_t local, int64_t bytes) {
               std::memcpy(to + local, whole.bytes().data() + global, bytes);
             });
  return shard;
}

absl::StatusOr<Literal> JoinShards(const ShardedArray& array, std::span<const Literal> shards) {
  if (array.sharding.kind == Kind::kReplicated) return shards[0];
  HILO_ASSIGN_OR_RETURN(Literal whole, Literal::Create(array.global_shape));
  std::byte* to = whole.mutable_bytes().data();
  std::set<Int64s> filled;
  for (int64_t partition = 0; partition < std::ssize(shards); ++partition) {
    const Int64s offsets = ShardOffsets(array.sharding, array.global_shape, partition);
    if (!filled.insert(offsets).second) continue;
    ForEachRow(array, offsets, [&](int64_t global, int64_t local, int64_t bytes) {
      std::memcpy(to + global, shards[partition].bytes().data() + local, bytes);
    });
  }
  return whole;
}

Literal FromLeavesLike(const Shape& model, const std::vector<Literal>& leaves) {
  Shapes shapes;
  for (const Literal& leaf : leaves) shapes.push_back(leaf.shape());
  return Literal::FromLeaves(WithLeaves(model, shapes), leaves);
}

}  // namespace

void RecordInterface(const ShardedInterface& interface, Module& module) {
  Shapes shapes;
  Sharding shardings = {.kind = Kind::kTuple};
  for (const auto* arrays : {&interface.parameters, &interface.results}) {
    for (const ShardedArray& array : *arrays) {
      shapes.push_back(array.global_shape);
      shardings.leaves.push_back(array.sharding);
    }
  }
  StringPairs& attributes = module.header().frontend_attributes;
  std::erase_if(attributes, [](const auto& pair) {
    return pair.first == kShapesKey || pair.first == kShardingsKey;
  });
  AppendShape(attributes.emplace_back(kShapesKey, "").second, Shape::Tuple(shapes),
              /*layouts=*/false);
  attributes.emplace_back(kShardingsKey, shardings.ToString());
}

std::optional<ShardedInterface> RecordedInterface(const Module& module) {
  Scanner shapes_text(Find(module.header().frontend_attributes, kShapesKey));
  Scanner shardings_text(Find(module.header().frontend_attributes, kShardingsKey));
  if (shapes_text.AtEnd()) return std::nullopt;
  const Shapes globals = ShapeReader(shapes_text).Read().elements();
  const std::vector<Sharding> shardings = ReadSharding(shardings_text).leaves;
  if (!shapes_text.ok() || !shardings_text.ok() || globals.size() != shardings.size()) {
    return std::nullopt;
  }

  ShardedInterface interface;
  size_t next = 0;
  const auto match = [&](const Instruction* instruction, std::vector<ShardedArray>& arrays) {
    return std::ranges::all_of(instruction->shape().Leaves(), [&](const Shape& local) {
      if (next == globals.size()) return false;
      arrays.push_back({globals[next], local.WithoutLayouts(), shardings[next]});
      ++next;
      return IsConsistent(arrays.back(), module.mesh().partitions);
    });
  };
  for (const Instruction* parameter : module.entry()->parameters()) {
    if (!match(parameter, interface.parameters)) return std::nullopt;
  }
  if (!match(module.entry()->root(), interface.results) || next != globals.size())
    return std::nullopt;
  return interface;
}

Shapes GlobalParameterShapes(const ShardedInterface& interface, const Computation& entry) {
  Shapes leaves;
  for (const ShardedArray& array : interface.parameters) leaves.push_back(array.global_shape);
  absl::Span<const Shape> rest = leaves;
  Shapes shapes;
  for (const Instruction* parameter : entry.parameters()) {
    shapes.push_back(TakeLeaves(parameter->shape(), rest));
  }
  return shapes;
}

absl::StatusOr<std::vector<Literal>> ShardArguments(const ShardedInterface& interface,
                                                    std::span<const Literal> arguments,
                                                    int64_t partition) {
  std::vector<Literal> shards;
  size_t next = 0;
  for (const Literal& argument : arguments) {
    std::vector<Literal> leaves = argument.Leaves();
    for (Literal& leaf : leaves) {
      if (next == interface.parameters.size() ||
          leaf.shape() != interface.parameters[next].global_shape) {
        return InvalidArgument("the argument ", leaf.shape(), " does not fit the whole program");
      }
      HILO_ASSIGN_OR_RETURN(leaf, CutShard(interface.parameters[next++], leaf, partition));
    }
    shards.push_back(FromLeavesLike(argument.shape(), leaves));
  }
  return shards;
}

absl::StatusOr<Literal> JoinResults(const ShardedInterface& interface,
                                    std::span<const Literal> results) {
  std::vector<std::vector<Literal>> shards(interface.results.size());
  for (const Literal& result : results) {
    std::vector<Literal> leaves = result.Leaves();
    for (size_t i = 0; i < leaves.size(); ++i) shards[i].push_back(std::move(leaves[i]));
  }
  std::vector<Literal> leaves;
  for (size_t i = 0; i < shards.size(); ++i) {
    HILO_ASSIGN_OR_RETURN(leaves.emplace_back(), JoinShards(interface.results[i], shards[i]));
  }
  return FromLeavesLike(results[0].shape(), leaves);
}

Shape TakeLeaves(const Shape& shape, absl::Span<const Shape>& leaves) {
  if (!shape.is_tuple()) return std::exchange(leaves, leaves.subspan(1)).front();
  Shapes elements;
  for (const Shape& element : shape.elements()) elements.push_back(TakeLeaves(element, leaves));
  return Shape::Tuple(std::move(elements));
}

}  // namespace hilo
