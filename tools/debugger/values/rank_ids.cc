#include "tools/debugger/values/rank_ids.h"

#include <algorithm>

namespace hilo::debug {

std::vector<ShapedSlice> StoreRankIds(Program& program, Mesh mesh) {
  if (mesh.size() == 1) return {};
  constexpr int64_t kAlignment = 256;
  std::vector<Allocation>& allocations = program.allocations;
  const auto arena = static_cast<int32_t>(
      std::ranges::find(allocations, Allocation::Kind::kTemporary, &Allocation::kind) -
      allocations.begin());
  if (arena == std::ssize(allocations)) allocations.push_back({.name = "arena"});
  std::vector<ShapedSlice> ids;
  for (const Opcode opcode : {Opcode::kReplicaId, Opcode::kPartitionId}) {
    const Shape shape = Shape::Scalar(ElementType::kU32);
    const int64_t offset = RoundUp(allocations[arena].size, kAlignment);
    allocations[arena].size = offset + kAlignment;
    ids.push_back({{arena, offset, shape.byte_size()}, shape});
    const Command store = {
        CollectiveCommand{.opcode = opcode, .results = {ids.back()}}, {}, "rank-id"};
    program.root.children.insert(program.root.children.begin(), store);
  }
  return ids;
}

int64_t TakeRank(Mesh mesh, std::span<const ArrayView>& operands) {
  if (mesh.size() == 1) return 0;
  const auto id = [&](size_t i) { return *static_cast<const uint32_t*>(operands[i].data); };
  const int64_t rank = id(0) * mesh.partitions + id(1);
  operands = operands.subspan(2);
  return rank;
}

}  // namespace hilo::debug
