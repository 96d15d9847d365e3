#include "runtime/commands/command.h"

#include <iterator>

#include "ir/status.h"

namespace hilo {
namespace {

BufferUses ReadsAndWrites(std::span<const ShapedSlice> reads, std::span<const ShapedSlice> writes) {
  BufferUses uses;
  uses.reserve(reads.size() + writes.size());
  for (const ShapedSlice& slice : reads) uses.push_back(BufferUse::Read(slice));
  for (const ShapedSlice& slice : writes) uses.push_back(BufferUse::Write(slice));
  return uses;
}

BufferUses UsesOf(const SequenceCommand&) { return {}; }
BufferUses UsesOf(const AsyncStartCommand&) { return {}; }
BufferUses UsesOf(const AsyncDoneCommand&) { return {}; }
BufferUses UsesOf(const KernelCommand& c) { return c.buffers; }
BufferUses UsesOf(const CopyCommand& c) {
  return {BufferUse::Read(c.source), BufferUse::Write(c.target)};
}
BufferUses UsesOf(const MemsetCommand& c) { return {BufferUse::Write(c.target)}; }
BufferUses UsesOf(const MatmulCommand& c) {
  return {BufferUse::Read(c.lhs.buffer), BufferUse::Read(c.rhs.buffer), BufferUse::Write(c.out)};
}
BufferUses UsesOf(const CustomCallCommand& c) { return ReadsAndWrites(c.operands, c.results); }
BufferUses UsesOf(const CollectiveCommand& c) { return ReadsAndWrites(c.operands, c.results); }
BufferUses UsesOf(const WhileCommand& c) {
  if (c.trip_count) return {};
  return {BufferUse::Read(c.predicate)};
}
BufferUses UsesOf(const ConditionalCommand& c) { return {BufferUse::Read(c.selector)}; }
BufferUses UsesOf(const CheckCommand& c) {
  return {BufferUse::Read(c.buffer), BufferUse::Write(c.record), BufferUse::Read(c.trips)};
}

// `C` is Command, const or not. Children are reached by position, after their parent's visit, since
// that may change them.
template <typename C>
absl::Status WalkTree(C& root, absl::FunctionRef<absl::Status(C&)> visit, WalkOrder order) {
  struct Frame {
    C* command;
    size_t next_child = 0;
  };
  const bool before = order == WalkOrder::kBeforeChildren;
  if (before) HILO_RETURN_IF_ERROR(visit(root));
  std::vector<Frame> path = {{&root}};
  while (!path.empty()) {
    Frame& frame = path.back();
    if (frame.next_child < frame.command->children.size()) {
      C& child = frame.command->children[frame.next_child++];
      if (before) HILO_RETURN_IF_ERROR(visit(child));
      path.push_back({&child});
    } else {
      if (!before) HILO_RETURN_IF_ERROR(visit(*frame.command));
      path.pop_back();
    }
  }
  return absl::OkStatus();
}

}  // namespace

const Launch* Command::launch() const {
  if (const auto* kernel = As<KernelCommand>()) return &kernel->launch;
  if (const auto* check = As<CheckCommand>()) return &check->launch;
  return nullptr;
}

BufferUses Command::buffer_uses() const {
  return std::visit([](const auto& command) { return UsesOf(command); }, kind);
}

ResourceUses Command::resource_uses() const {
  if (const auto* call = As<CustomCallCommand>(); call && call->has_side_effect) {
    return {{Resource::kSideEffects}};
  }
  if (const auto* collective = As<CollectiveCommand>()) {
    const bool is_local =
        collective->opcode == Opcode::kReplicaId || collective->opcode == Opcode::kPartitionId;
    if (!is_local) return {{Resource::kCommunicator}};
  }
  return {};
}

std::string_view KindName(const Command& command) {
  static constexpr std::string_view kNames[] = {
      "sequence", "kernel",      "copy",        "memset",     "matmul",     "custom-call",
      "while",    "conditional", "async-start", "async-done", "collective", "check"};
  static_assert(std::size(kNames) == std::variant_size_v<decltype(Command::kind)>);
  return kNames[command.kind.index()];
}

absl::Status Walk(const Command& root, absl::FunctionRef<absl::Status(const Command&)> visit,
                  WalkOrder order) {
  return WalkTree<const Command>(root, visit, order);
}

absl::Status WalkMutable(Command& root, absl::FunctionRef<absl::Status(Command&)> visit,
                         WalkOrder order) {
  return WalkTree<Command>(root, visit, order);
}

}  // namespace hilo
