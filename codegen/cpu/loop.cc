#include "codegen/cpu/loop.h"

#include <vector>

#include "codegen/cpu/copy_runs.h"
#include "codegen/cpu/loop_nest.h"
#include "ir/module.h"

namespace hilo {
namespace {

// A long chain of operations, such as a random number's, waits for each result unless a trip fills
// several registers. With four, paths of a stochastic equation took 0.6 of the time on a Zen 5, and
// the program took half as long again to compile. So only a kernel inside a loop gets them.
constexpr int kRegistersOfLongChain = 4;
constexpr int64_t kLeastOperationsOfChain = 100;
constexpr int64_t kMostOperationsOfChain = 600;

bool IsLongChainInLoop(const Instruction& fusion) {
  if (&fusion.parent() == fusion.module().entry()) return false;
  int64_t operations = 0;
  for (const Instruction* instruction : fusion.called_computation()->PostOrder()) {
    if (instruction->is(Opcode::kGather) || HasSteps(*instruction)) return false;
    operations += IsElementwise(instruction->opcode());
  }
  return operations >= kLeastOperationsOfChain && operations <= kMostOperationsOfChain;
}

// Emits the tasks of `nest` as the kernel's tasks from `first` on.
void EmitAsTasks(KernelBuilder& b, const LoopNest& nest, int64_t first, LoopNest::Body body) {
  nest.EmitTasks(Max(b.TaskBegin() - first, 0), Min(b.TaskEnd() - first, nest.tasks()), body);
}

// A kernel with one task is called for it exactly once, and need not look at its range.
FusionCode EmitAsKernel(KernelBuilder& b, const LoopNest& nest, LoopNest::Body body) {
  if (nest.tasks() == 1) {
    nest.EmitAll(body);
  } else {
    nest.EmitTasks(b.TaskBegin(), b.TaskEnd(), body);
  }
  return OneLaunch(b, nest.tasks(), nest.cost());
}

// Whether element i of each piece in turn makes the result, as after a stack along the last axis.
bool Interleaves(const Instruction& concatenate) {
  constexpr int64_t kMostInterleaved = 4;
  const Int64Span sizes = concatenate.shape().dimensions();
  return concatenate.operand_count() <= kMostInterleaved &&
         !IsComplex(concatenate.shape().type()) &&
         Product(sizes.subspan(concatenate.dimensions()[0])) == concatenate.operand_count();
}

// Vector `part` of those that hold lane 0 of all `vectors`, then lane 1 of all, and so on.
Value Interleave(const Values& vectors, int part) {
  const int lanes = vectors[0].lanes();
  const int count = static_cast<int>(vectors.size());
  Value mixed = vectors[0];
  for (int i = 1; i < count; ++i) {
    std::vector<int> picks;
    for (int at = part * lanes; picks.size() < lanes; ++at) {
      picks.push_back(at % count == i ? lanes + at / count : i == 1 ? at / count : at % lanes);
    }
    mixed = Shuffle(mixed, vectors[i], picks);
  }
  return mixed;
}

FusionCode EmitInterleaved(ElementalEmitter& emitter, const Instruction& concatenate) {
  const int count = static_cast<int>(concatenate.operand_count());
  const Shape& shape = concatenate.shape();
  const auto demand = [&](Index at) {
    Demand all = {.stores = Indices(count, at)};
    for (const Instruction* piece : concatenate.operands()) all.elements.push_back({piece, at});
    return all;
  };
  KernelBuilder& b = emitter.builder();
  return EmitAsKernel(b, LoopNest(emitter, shape.element_count() / count, demand), [&](Index at) {
    const IndexValue index = emitter.indices().Emit(at);
    if (index.lanes == 1 || !index.is_contiguous()) {
      for (int i = 0; i < count; ++i) {
        emitter.StoreResult(0, PiecePosition(emitter.context(), concatenate, i, at),
                            emitter.Get(concatenate.operand(i), at));
      }
      return;
    }
    Values pieces;
    for (const Instruction* piece : concatenate.operands())
      pieces.push_back(Splat(ToMemory(emitter.Get(piece, at)), index.lanes));
    for (int i = 0; i < count; ++i) {
      const Value mask =
          index.mask ? Interleave(Values(count, Splat(index.mask, index.lanes)), i) : Value();
      b.Store(Interleave(pieces, i), emitter.ResultBuffer(0), index.base * count + i * index.lanes,
              {.mask = mask});
    }
  });
}

}  // namespace

FusionCode EmitLoopFusion(ElementalEmitter& emitter, const Instruction& fusion) {
  const std::vector<const Instruction*>& results = PlanOf(fusion).results;
  const int64_t count = results[0]->shape().element_count();
  const auto demand = [&](Index at) { return DemandOfResults(results, count, at); };
  const LoopNest nest(emitter, count, demand,
                      IsLongChainInLoop(fusion) ? kRegistersOfLongChain : 1);
  return EmitAsKernel(emitter.builder(), nest,
                      [&](Index at) { emitter.StoreResults(results, count, at); });
}

FusionCode EmitUpdateSlice(ElementalEmitter& emitter, const Instruction& update_slice) {
  const Instruction* update = update_slice.operand(1);
  const auto place = [&](Index at) {
    return UpdatePosition(emitter.context(), update_slice, at).index;
  };
  const auto demand = [&](Index at) -> Demand { return {{{update, at}}, {place(at)}}; };
  return EmitAsKernel(
      emitter.builder(), LoopNest(emitter, update->shape().element_count(), demand),
      [&](Index at) { emitter.StoreResult(0, place(at), emitter.Get(update, at)); });
}

FusionCode EmitConcatenate(ElementalEmitter& emitter, const Instruction& concatenate) {
  if (Interleaves(concatenate)) return EmitInterleaved(emitter, concatenate);
  if (OnlyCopiesLongRuns(concatenate)) return EmitCopiesOfRuns(emitter, concatenate);
  int64_t tasks = 0;
  double cost = 0;
  for (int64_t i = 0; i < concatenate.operand_count(); ++i) {
    const Instruction* piece = concatenate.operand(i);
    const auto place = [&](Index at) {
      return PiecePosition(emitter.context(), concatenate, i, at);
    };
    const auto demand = [&](Index at) -> Demand { return {{{piece, at}}, {place(at)}}; };
    const LoopNest nest(emitter, piece->shape().element_count(), demand);
    EmitAsTasks(emitter.builder(), nest, tasks,
                [&](Index at) { emitter.StoreResult(0, place(at), emitter.Get(piece, at)); });
    tasks += nest.tasks();
    cost += nest.cost();
  }
  return OneLaunch(emitter.builder(), tasks, cost);
}

}  // namespace hilo
