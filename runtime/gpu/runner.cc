#include "runtime/gpu/runner.h"

#include <algorithm>

#include "absl/container/inlined_vector.h"
#include "ir/status.h"
#include "runtime/collectives/host_collectives.h"
#include "runtime/commands/command_origin.h"
#include "runtime/gpu/custom_calls.h"
#include "runtime/gpu/launch.h"
#include "runtime/gpu/matmul.h"
#include "runtime/gpu/stream_timer.h"
#include "runtime/gpu/transfer.h"

namespace hilo::gpu {
namespace {

// Launching a graph costs about as much as launching two kernels.
constexpr size_t kMinGraphNodes = 3;

class Runner {
 public:
  Runner(const LoadedCode& code, const Execution& execution, StreamSet& streams,
         Recordings& recordings, CollectiveRun* collectives)
      : code_(code),
        context_(code.context),
        driver_(*code.context.driver),
        execution_(execution),
        streams_(streams),
        recordings_(recordings),
        collectives_(collectives),
        timer_(streams, code.context.name, execution.profile) {}

  absl::Status Run();

 private:
  // A block that is being run. Nesting has no limit, so these take the place of recursion.
  struct Frame {
    int32_t block = 0;
    int lane = kMainLane;
    size_t next = 0;
    int64_t children_run = 0;                 // For the step at `next`.
    std::map<int32_t, Event> bodies_started;  // By id: the end of each async body.
  };
  // The child of a step to run next, and where. With none, the step is finished.
  struct Descent {
    int64_t child = 0;
    int lane = kMainLane;
  };
  using Next = absl::StatusOr<std::optional<Descent>>;

  Next Advance(const Step& step, Frame& frame);
  Next AdvanceWhile(const WhileCommand& loop, const Frame& frame);
  Next AdvanceConditional(const Command& command, const Frame& frame);
  Next AdvanceAsyncStart(const AsyncStartCommand& start, Frame& frame);
  absl::Status JoinAsync(const AsyncDoneCommand& done, Frame& frame);
  absl::Status RunCall(const Command& command, int lane);
  absl::Status WriteId(const CollectiveCommand& id, int lane);
  absl::Status RunCollective(const Command& command, int lane);
  absl::StatusOr<int32_t> ReadScalar(const ShapedSlice& scalar, int lane);

  absl::Status RunBatch(int32_t index, int lane);
  absl::StatusOr<GraphExec> Capture(const Batch& batch, int lane);
  absl::Status IssueOnOneLane(const Batch& batch, int lane);
  absl::Status IssueBatch(const Batch& batch, int first_lane);
  absl::Status Issue(const Batch::Node& node, int lane);
  absl::Status IssueLibraryWork(const Command& command, std::span<const Extent> buffers, int lane);

  std::byte* Address(const BufferSlice& slice) const {
    auto* base = static_cast<std::byte*>(execution_.allocations[slice.allocation]);
    return base == nullptr ? nullptr : base + slice.offset;
  }
  absl::Status Blame(const absl::Status& status, const Command& command) const {
    if (status.ok()) return status;
    return Annotate(status,
                    StrCat(KindName(command), " ", DescribeCommand(code_.program, command), ": "));
  }

  const LoadedCode& code_;
  const Context& context_;
  Driver& driver_;
  const Execution& execution_;
  StreamSet& streams_;
  Recordings& recordings_;
  CollectiveRun* collectives_;
  StreamTimer timer_;
};

absl::Status Runner::Run() {
  std::vector<Frame> stack(1);
  while (!stack.empty()) {
    HILO_RETURN_IF_ERROR(execution_.CheckCancelled());
    Frame& frame = stack.back();
    const std::vector<Step>& block = code_.plan.blocks[frame.block];
    if (frame.next == block.size()) {
      stack.pop_back();
      continue;
    }
    const Step& step = block[frame.next];
    if (step.command == nullptr) {
      HILO_RETURN_IF_ERROR(RunBatch(step.batch, frame.lane));
      ++frame.next;
      continue;
    }
    const Next next = Advance(step, frame);
    HILO_RETURN_IF_ERROR(Blame(next.status(), *step.command));
    if (const std::optional<Descent>& descent = *next) {
      ++frame.children_run;
      stack.push_back({static_cast<int32_t>(step.first_child + descent->child), descent->lane});
    } else {
      frame.children_run = 0;
      ++frame.next;
    }
  }
  return timer_.Flush();
}

// Commands that the host takes part in.

Runner::Next Runner::Advance(const Step& step, Frame& frame) {
  const Command& command = *step.command;
  if (const auto* loop = command.As<WhileCommand>()) return AdvanceWhile(*loop, frame);
  if (command.As<ConditionalCommand>()) return AdvanceConditional(command, frame);
  if (const auto* start = command.As<AsyncStartCommand>()) return AdvanceAsyncStart(*start, frame);
  if (const auto* done = command.As<AsyncDoneCommand>()) {
    HILO_RETURN_IF_ERROR(JoinAsync(*done, frame));
  } else {
    HILO_RETURN_IF_ERROR(
        timer_.Time(command.name, frame.lane, [&] { return RunCall(command, frame.lane); }));
  }
  return std::nullopt;
}

Runner::Next Runner::AdvanceWhile(const WhileCommand& loop, const Frame& frame) {
  const Descent condition{0, frame.lane};
  const Descent body{1, frame.lane};
  if (loop.trip_count) {
    // The host runs ahead of the device, as far as the stream lets it.
    if (frame.children_run < *loop.trip_count) return body;
    return std::nullopt;
  }
  if (frame.children_run % 2 == 0) return condition;
  HILO_ASSIGN_OR_RETURN(const int32_t again, ReadScalar(loop.predicate, frame.lane));
  if (again != 0) return body;
  return std::nullopt;
}

Runner::Next Runner::AdvanceConditional(const Command& command, const Frame& frame) {
  if (frame.children_run > 0) return std::nullopt;
  const ShapedSlice& selector = command.As<ConditionalCommand>()->selector;
  HILO_ASSIGN_OR_RETURN(const int32_t value, ReadScalar(selector, frame.lane));
  if (selector.shape.type() == ElementType::kPred) return Descent{value != 0 ? 0 : 1, frame.lane};
  const int64_t last = std::ssize(command.children) - 1;
  return Descent{value < 0 || value > last ? last : value, frame.lane};
}

// Bodies take turns on the async lanes. One that is nested in another is there already.
Runner::Next Runner::AdvanceAsyncStart(const AsyncStartCommand& start, Frame& frame) {
  if (frame.children_run == 0) {
    if (frame.lane != kAsyncLane) HILO_RETURN_IF_ERROR(streams_.Follow(kAsyncLane, frame.lane));
    return Descent{0, kAsyncLane};
  }
  HILO_ASSIGN_OR_RETURN(frame.bodies_started[start.id], streams_.Record(kAsyncLane));
  return std::nullopt;
}

absl::Status Runner::JoinAsync(const AsyncDoneCommand& done, Frame& frame) {
  const Event end = frame.bodies_started.extract(done.id).mapped();
  streams_.GiveBack(end);
  return streams_.Wait(frame.lane, end);
}

absl::Status Runner::RunCall(const Command& command, int lane) {
  const auto views = [&](const std::vector<ShapedSlice>& slices) {
    std::vector<ArrayView> result;
    result.reserve(slices.size());
    for (const ShapedSlice& s : slices) result.push_back({Address(s.slice), s.shape});
    return result;
  };
  if (const auto* call = command.As<CustomCallCommand>()) {
    return Annotate(
        RunCustomCall(context_, streams_, lane, code_.custom_calls.at(call->target),
                      {views(call->operands), views(call->results), call->backend_config}),
        StrCat(call->target, ": "));
  }
  const auto& collective = *command.As<CollectiveCommand>();
  if (collective.opcode == Opcode::kReplicaId || collective.opcode == Opcode::kPartitionId) {
    return WriteId(collective, lane);
  }
  if (execution_.communicator == nullptr || UsesLibrary(collective)) {
    return RunCollective(command, lane);
  }
  const auto on_host = [&](const CustomCallArguments& arrays) {
    return RunCollectiveOnHost(execution_.communicator, command, arrays.operands, arrays.results);
  };
  return RunCustomCall(context_, streams_, lane, {.host = on_host},
                       {views(collective.operands), views(collective.results)});
}

// Memsets, unlike a copy from the host, need no wait.
absl::Status Runner::WriteId(const CollectiveCommand& id, int lane) {
  uint64_t value = 0;
  if (const Communicator* peers = execution_.communicator) {
    value = id.opcode == Opcode::kReplicaId ? peers->mesh().ReplicaOf(peers->rank())
                                            : peers->mesh().PartitionOf(peers->rank());
  }
  HILO_ASSIGN_OR_RETURN(const Stream stream, streams_.stream(lane));
  const BufferSlice& slice = id.results[0].slice;
  HILO_RETURN_IF_ERROR(driver_.EnqueueMemset(Address(slice), 0, slice.size, stream));
  for (std::byte* byte = Address(slice); value != 0; value >>= 8) {
    HILO_RETURN_IF_ERROR(driver_.EnqueueMemset(byte++, value & 0xff, 1, stream));
  }
  return absl::OkStatus();
}

absl::Status Runner::RunCollective(const Command& command, int lane) {
  const auto& collective = *command.As<CollectiveCommand>();
  std::vector<std::byte*> operands;
  std::vector<std::byte*> results;
  for (const ShapedSlice& operand : collective.operands) operands.push_back(Address(operand.slice));
  for (const ShapedSlice& result : collective.results) results.push_back(Address(result.slice));
  const Communicator* peers = execution_.communicator;
  const RankExchanges work = ToExchanges(collective, peers ? peers->rank() : 0,
                                         peers ? peers->mesh().size() : 1, operands, results);
  if (peers != nullptr && !work.exchanges.empty()) {
    HILO_ASSIGN_OR_RETURN(const Stream shared, streams_.stream(kCollectiveLane));
    HILO_RETURN_IF_ERROR(streams_.Follow(kCollectiveLane, lane));
    HILO_RETURN_IF_ERROR(collectives_->Enqueue(NameForUser(command), work, shared));
    HILO_RETURN_IF_ERROR(streams_.Follow(lane, kCollectiveLane));
  }
  HILO_ASSIGN_OR_RETURN(const Stream stream, streams_.stream(lane));
  for (size_t i = 0; i < results.size(); ++i) {
    const int64_t bytes = collective.results[i].slice.size;
    if (bytes == 0) continue;
    if (!work.receives) {
      HILO_RETURN_IF_ERROR(driver_.EnqueueMemset(results[i], 0, bytes, stream));
    } else if (peers == nullptr && results[i] != operands[i]) {  // A lone rank gets what it gave.
      HILO_RETURN_IF_ERROR(
          driver_.EnqueueCopy(CopyKind::kDeviceToDevice, results[i], operands[i], bytes, stream));
    }
  }
  return absl::OkStatus();
}

// A pred or an s32. This is where the host waits for the device.
absl::StatusOr<int32_t> Runner::ReadScalar(const ShapedSlice& scalar, int lane) {
  int32_t value = 0;  // Both vendors' hosts are little-endian.
  const Transfer transfer{&value, Address(scalar.slice), std::min<int64_t>(scalar.slice.size, 4)};
  HILO_RETURN_IF_ERROR(RunTransfers(streams_, lane, CopyDirection::kToHost, {&transfer, 1}));
  if (collectives_ != nullptr) HILO_RETURN_IF_ERROR(collectives_->failure());
  return value;
}

// Batches.

absl::Status Runner::RunBatch(int32_t index, int lane) {
  const Batch& batch = code_.plan.batches[index];
  // Nothing inside a graph can be waited for or timed.
  if (!context_.use_graphs || context_.launch_blocking || execution_.profile != nullptr ||
      batch.nodes.size() < kMinGraphNodes) {
    return IssueBatch(batch, lane);
  }
  absl::InlinedVector<void*, 32> addresses;
  for (const int32_t i : batch.allocations) addresses.push_back(execution_.allocations[i]);
  GraphCache& graphs = recordings_[{index, lane}];
  HILO_ASSIGN_OR_RETURN(const GraphExec graph,
                        graphs.Find(driver_, addresses, [&] { return Capture(batch, lane); }));
  if (graph == GraphExec{}) return IssueBatch(batch, lane);
  HILO_ASSIGN_OR_RETURN(const Stream stream, streams_.stream(lane));
  return CheckedGraphLaunch(context_, code_.program, *batch.nodes.front().command,
                            *batch.nodes.back().command, graph, stream);
}

absl::StatusOr<GraphExec> Runner::Capture(const Batch& batch, int lane) {
  const bool spreads = context_.description.captures_many_streams;
  // Making a handle allocates, and a matmul may now come to a lane that has had none.
  for (const Batch::Node& node : batch.nodes) {
    if (!node.command->As<MatmulCommand>()) continue;
    HILO_RETURN_IF_ERROR(
        streams_.blas_handle(*code_.blas, spreads ? lane + node.lane : lane).status());
  }
  HILO_ASSIGN_OR_RETURN(const Stream stream, streams_.stream(lane));
  HILO_RETURN_IF_ERROR(driver_.BeginCapture(stream));
  const absl::Status issued = spreads ? IssueBatch(batch, lane) : IssueOnOneLane(batch, lane);
  // Even after an error, or the streams would go on capturing.
  const absl::StatusOr<Graph> graph = driver_.EndCapture(stream);
  if (!graph.ok()) return issued.ok() ? graph.status() : issued;
  absl::StatusOr<GraphExec> exec = issued.ok() ? driver_.InstantiateGraph(*graph) : issued;
  ReportTeardown(driver_.DestroyGraph(*graph));
  return exec;
}

absl::Status Runner::IssueOnOneLane(const Batch& batch, int lane) {
  for (const Batch::Node& node : batch.nodes) HILO_RETURN_IF_ERROR(Issue(node, lane));
  return absl::OkStatus();
}

absl::Status Runner::IssueBatch(const Batch& batch, int first_lane) {
  for (int lane = 1; lane < batch.lanes; ++lane) {
    HILO_RETURN_IF_ERROR(streams_.Follow(first_lane + lane, first_lane));
  }
  absl::InlinedVector<Event, 16> finished(batch.nodes.size());
  for (int32_t i = 0; i < std::ssize(batch.nodes); ++i) {
    const Batch::Node& node = batch.nodes[i];
    const int lane = first_lane + node.lane;
    for (const int32_t before : node.waits) {
      HILO_RETURN_IF_ERROR(streams_.Wait(lane, finished[before]));
      if (batch.nodes[before].last_waiter == i) streams_.GiveBack(finished[before]);
    }
    HILO_RETURN_IF_ERROR(timer_.Time(node.command->name, lane, [&] { return Issue(node, lane); }));
    if (node.last_waiter >= 0) {
      HILO_ASSIGN_OR_RETURN(finished[i], streams_.Record(lane));
    }
  }
  for (int lane = 1; lane < batch.lanes; ++lane) {
    HILO_RETURN_IF_ERROR(streams_.Follow(first_lane, first_lane + lane));
  }
  return absl::OkStatus();
}

absl::Status Runner::Issue(const Batch::Node& node, int lane) {
  const Command& command = *node.command;
  absl::InlinedVector<Extent, 8> buffers;
  for (const BufferUse& use : node.uses) {
    buffers.push_back({Address(use.slice), use.slice.size, use.access != Access::kRead});
  }
  HILO_ASSIGN_OR_RETURN(const Stream stream, streams_.stream(lane));
  if (const Launch* launch = command.launch()) {
    return CheckedLaunch(context_, code_.program, command, code_.functions[launch->kernel], buffers,
                         stream);
  }
  absl::Status status = IssueLibraryWork(command, buffers, lane);
  if (status.ok() && context_.launch_blocking) status = driver_.SynchronizeStream(stream);
  return Blame(status, command);
}

// What runs the vendor's code and not ours. The last of `buffers` is the result.
absl::Status Runner::IssueLibraryWork(const Command& command, std::span<const Extent> buffers,
                                      int lane) {
  const Extent& out = buffers.back();
  if (out.size == 0) return absl::OkStatus();
  if (const auto* matmul = command.As<MatmulCommand>()) {
    HILO_ASSIGN_OR_RETURN(const BlasHandle handle, streams_.blas_handle(*code_.blas, lane));
    return code_.blas->EnqueueGemm(handle,
                                   *ToGemm(*matmul, buffers[0].data, buffers[1].data, out.data));
  }
  HILO_ASSIGN_OR_RETURN(const Stream stream, streams_.stream(lane));
  if (const auto* memset = command.As<MemsetCommand>()) {
    return driver_.EnqueueMemset(out.data, memset->byte, out.size, stream);
  }
  HILO_CHECK(command.As<CopyCommand>(), KindName(command));
  return driver_.EnqueueCopy(CopyKind::kDeviceToDevice, out.data, buffers[0].data, out.size,
                             stream);
}

}  // namespace

absl::Status RunPlan(const LoadedCode& code, const Execution& execution, StreamSet& streams,
                     Recordings& recordings, CollectiveRun* collectives) {
  return Runner(code, execution, streams, recordings, collectives).Run();
}

}  // namespace hilo::gpu
