#include "codegen/gpu/tile_loader.h"

#include <algorithm>
#include <utility>

#include "codegen/gpu/access_plan.h"
#include "codegen/gpu/block_matmul.h"
#include "codegen/kernel/elementwise.h"

namespace hilo {
namespace {

constexpr Type kByte = Type::Unsigned(8);
constexpr int kSmallestCopy = 4;

// The element that `element` is, behind all that only moves or widens it.
ElementAt LookThroughViews(IndexContext& context, ElementAt element) {
  while (KeepsValues(*element.instruction)) {
    element = {element.instruction->operand(0),
               ReadsOf(context, *element.instruction, element.index)[0].position.index};
  }
  return element;
}

FragmentLayout LayoutOfRuns(const OperandAccess& access, const TileLoader::Tiling& tiling) {
  return access.is_along_steps
             ? RowMajorLayout(tiling.lines, tiling.steps, access.lanes, tiling.threads)
             : RowMajorLayout(tiling.steps, tiling.lines, access.lanes, tiling.threads)
                   .Transposed();
}

// Words where it can, since LLVM would give each narrow element a register of its own.
Type TypeOfRun(const OperandAccess& access) {
  const int bits = 8 * ByteWidth(access.type) * access.lanes;
  return bits < 32 ? Type::Unsigned(bits) : Type::Unsigned(32).WithLanes(bits / 32);
}

}  // namespace

OperandAccess PlanAccess(FusionKernel& kernel, const MatrixOperand& operand, ElementType type) {
  ElementalEmitter& emitter = kernel.emitter();
  IndexContext& context = kernel.context();
  const Index batch = context.Variable(operand.batch);
  const Index any_line = context.Variable(operand.lines);
  const Index any_step = context.Variable(operand.steps);
  OperandAccess access = {.type = type};
  const auto position = [&](Index moving) {
    return access.is_along_steps ? operand.position(batch, any_line, moving)
                                 : operand.position(batch, moving, any_step);
  };
  const auto demand = [&](Index moving) {
    return Demand{{{operand.instruction, position(moving).index}}};
  };
  const int64_t along_steps = ContiguousElements(emitter, operand.steps, demand);
  access.is_along_steps = false;
  access.is_along_steps = along_steps >= ContiguousElements(emitter, operand.lines, demand);

  const int64_t size = access.is_along_steps ? operand.steps : operand.lines;
  const int most_lanes = kernel.target().vector_bytes / ByteWidth(type);
  const Instruction* source =
      LookThroughViews(context, demand(context.Constant(0)).elements[0]).instruction;
  if (source->is(Opcode::kParameter) && source->shape().type() == type) {
    access.is_copy = true;
    access.lanes = LongestAlignedRun(context, size, most_lanes, [&](Index moving) {
      Position in_source = position(moving);
      in_source.index = LookThroughViews(context, {operand.instruction, in_source.index}).index;
      return in_source;
    });
    access.is_async =
        kernel.target().has_async_copies && access.lanes * ByteWidth(type) >= kSmallestCopy;
  } else {
    access.lanes = ChooseLanes(emitter, size, demand, most_lanes);
  }
  return access;
}

TileLoader::TileLoader(FusionKernel& kernel, MatrixOperand operand, const OperandAccess& access,
                       const Tiling& tiling, const FragmentLayout& use)
    : kernel_(kernel),
      b_(kernel.builder()),
      operand_(std::move(operand)),
      access_(access),
      tiling_(tiling),
      layout_(LayoutOfRuns(access, tiling)),
      tile_(b_, {tiling.lines, tiling.steps, ByteWidth(access.type), !access.is_along_steps}, {use},
            {layout_}) {}

TileLoader::Source TileLoader::SourceOf(const TileOrigin& origin, int run) const {
  const auto bind = [&](Value first, Value within, int64_t size, int64_t reach, int lanes) {
    const Value at = first + Convert(within, b_.index_type());
    return kernel_.Bind(Quotient(at, lanes), size / lanes, reach / lanes, lanes);
  };
  const ThreadOffset thread = OffsetOfThread(b_, layout_);
  const MatrixOffset offset = OffsetOfRun(run);
  const MaskedIndex line = bind(origin.line, thread.row + offset.row, operand_.lines,
                                tiling_.line_reach, access_.is_along_steps ? 1 : access_.lanes);
  const MaskedIndex step = bind(origin.step, thread.column + offset.column, operand_.steps,
                                tiling_.step_reach, access_.is_along_steps ? access_.lanes : 1);
  const Position position = operand_.position(origin.batch, line.at, step.at);
  return {position.index,
          BothMasks(step.mask, kernel_.emitter().indices().Holds(position.conditions))};
}

// Where there is no element, it gives the start of the array, so that a load needs no branch.
TileLoader::Address TileLoader::AddressOf(const Source& source) const {
  const ElementAt element = LookThroughViews(kernel_.context(), {operand_.instruction, source.at});
  const IndexValue index = kernel_.emitter().indices().Emit(element.index);
  const Value array = b_.Buffer(static_cast<int>(element.instruction->parameter_number()));
  const Value exists = BothMasks(source.exists, index.mask);
  const Value safe = exists ? Select(exists, index.base, 0) : index.base;
  return {b_.Offset(array, MemoryType(access_.type), safe), exists};
}

void TileLoader::ByThreadsWithRuns(absl::FunctionRef<void()> body) const {
  const int all_runs = tiling_.lines * tiling_.steps / access_.lanes;
  b_.If(all_runs < tiling_.threads ? ThreadId(b_) < all_runs : b_.Bool(true), body);
}

void TileLoader::StartCopy(const TileOrigin& origin, Value memory, Value wanted) const {
  // The addresses are computed outside any branch, from which nothing would be hoisted.
  std::vector<std::pair<Value, Address>> copies;
  for (int run = 0; run < runs(); ++run) {
    copies.emplace_back(tile_.Address(memory, layout_, OffsetOfRun(run)),
                        AddressOf(SourceOf(origin, run)));
  }
  ByThreadsWithRuns([&] {
    for (const auto& [target, source] : copies) {
      StartAsyncCopy(target, source.pointer, access_.lanes * ByteWidth(access_.type),
                     BothMasks(source.exists, wanted));
    }
  });
}

std::vector<TileLoader::Run> TileLoader::Fetch(const TileOrigin& origin) const {
  const Type type = TypeOfRun(access_);
  ElementalEmitter& emitter = kernel_.emitter();
  std::vector<Run> fetched;
  for (int run = 0; run < runs(); ++run) {
    const Source source = SourceOf(origin, run);
    if (access_.is_copy) {
      const Address address = AddressOf(source);
      fetched.push_back(
          {.copied = b_.Load(type, address.pointer, 0, {.alignment = type.bits / 8 * type.lanes}),
           .exists = address.exists});
      continue;
    }
    // The emitter remembers the loads, and Put computes with them.
    const ElementAt element =
        LookThroughViews(kernel_.context(), {operand_.instruction, source.at});
    for (const Work& work : SurveyDemand(emitter, {{element}}).work) {
      if (IsLoad(work) && work.steps == 1) emitter.Get(work.instruction, work.index);
    }
    fetched.push_back({.computed = element, .exists = source.exists});
  }
  return fetched;
}

Value TileLoader::ContentsOf(const Run& run) const {
  Value contents = run.copied;
  if (!contents) {
    const Element x = kernel_.emitter().Get(run.computed.instruction, run.computed.index);
    contents = Splat(ToMemory(EmitConvert(x, access_.type)), access_.lanes);
  }
  return Reinterpret(run.exists ? Select(run.exists, contents, 0) : contents, TypeOfRun(access_));
}

void TileLoader::Put(absl::Span<const Run> runs, Value memory) const {
  ByThreadsWithRuns([&] {
    for (int run = 0; run < std::ssize(runs); ++run) {
      b_.Store(ContentsOf(runs[run]), tile_.Address(memory, layout_, OffsetOfRun(run)), 0,
               {.alignment = access_.lanes * ByteWidth(access_.type)});
    }
  });
}

void TileLoader::Load(const TileOrigin& origin, Value memory) const {
  if (!is_async()) return Put(Fetch(origin), memory);
  StartCopy(origin, memory, b_.Bool(true));
}

TilePipeline::TilePipeline(std::vector<const TileLoader*> loaders, int64_t iterations, int stages)
    : loaders_(std::move(loaders)),
      iterations_(iterations),
      stages_(static_cast<int>(std::min<int64_t>(stages, iterations))) {
  for (const TileLoader* loader : loaders_) {
    has_copies_ |= loader->is_async();
    offsets_.push_back(offsets_.back() + StagesOf(*loader) * loader->tile().bytes());
  }
}

int TilePipeline::StagesOf(const TileLoader& loader) const {
  return loader.is_async() ? stages_ : std::min(stages_, 2);
}

Value TilePipeline::MemoryOf(Value memory, size_t loader, Value iteration) const {
  const Value stage = Convert(Remainder(iteration, StagesOf(*loaders_[loader])), Type::Signed(32));
  return memory.builder().Offset(memory, kByte,
                                 stage * loaders_[loader]->tile().bytes() + offsets_[loader]);
}

Values TilePipeline::TilesOf(Value memory, Value iteration) const {
  Values tiles;
  for (size_t i = 0; i < loaders_.size(); ++i) tiles.push_back(MemoryOf(memory, i, iteration));
  return tiles;
}

// Past the last tile the groups are still made, so that a wait can count them.
void TilePipeline::StartCopies(Value memory, OriginOf origin_of, Value iteration) const {
  if (!has_copies_) return;
  for (size_t i = 0; i < loaders_.size(); ++i) {
    if (!loaders_[i]->is_async()) continue;
    loaders_[i]->StartCopy(origin_of(i, Min(iteration, iterations_ - 1)),
                           MemoryOf(memory, i, iteration), iteration < iterations_);
  }
  CommitAsyncCopies(memory.builder());
}

// After the barrier this iteration's tiles are whole, and those of the one before are free.
Values TilePipeline::IterateAhead(Value memory, OriginOf origin_of, Value iteration,
                                  ValueSpan carried, Body body) const {
  KernelBuilder& b = memory.builder();
  if (has_copies_) AwaitAsyncCopies(b, /*pending_groups=*/stages_ - 2);
  Barrier(b);
  StartCopies(memory, origin_of, iteration + (stages_ - 1));
  std::vector<std::vector<TileLoader::Run>> fetched(loaders_.size());
  for (size_t i = 0; i < loaders_.size(); ++i) {
    if (loaders_[i]->is_async()) continue;
    fetched[i] = loaders_[i]->Fetch(origin_of(i, Min(iteration + 1, iterations_ - 1)));
  }
  PinSchedule(b, /*lets_arithmetic_pass=*/true);
  Values next = body(iteration, TilesOf(memory, iteration), carried);
  PinSchedule(b, /*lets_arithmetic_pass=*/false);
  for (size_t i = 0; i < loaders_.size(); ++i) {
    if (!loaders_[i]->is_async()) loaders_[i]->Put(fetched[i], MemoryOf(memory, i, iteration + 1));
  }
  return next;
}

Values TilePipeline::IterateInPlace(Value memory, OriginOf origin_of, Value iteration,
                                    ValueSpan carried, Body body) const {
  KernelBuilder& b = memory.builder();
  const Values tiles = TilesOf(memory, iteration);
  for (size_t i = 0; i < loaders_.size(); ++i) loaders_[i]->Load(origin_of(i, iteration), tiles[i]);
  if (has_copies_) {
    CommitAsyncCopies(b);
    AwaitAsyncCopies(b, /*pending_groups=*/0);
  }
  Barrier(b);
  Values next = body(iteration, tiles, carried);
  Barrier(b);
  return next;
}

Values TilePipeline::Run(Value memory, OriginOf origin_of, ValueSpan initial,
                         const PartialSums& partial, int64_t block, Body body) const {
  KernelBuilder& b = memory.builder();
  const bool runs_ahead = stages_ > 1;
  if (runs_ahead) {
    if (has_copies_)
      b.For(0, stages_ - 1, 1, [&](Value early) { StartCopies(memory, origin_of, early); });
    for (size_t i = 0; i < loaders_.size(); ++i) {
      if (loaders_[i]->is_async()) continue;
      loaders_[i]->Load(origin_of(i, b.Index(0)), MemoryOf(memory, i, b.Index(0)));
    }
  }
  const auto iterate = [&](Value iteration, ValueSpan carried) {
    return runs_ahead ? IterateAhead(memory, origin_of, iteration, carried, body)
                      : IterateInPlace(memory, origin_of, iteration, carried, body);
  };
  Values total = SumInBlocks(WholeRange(b, iterations_), block, initial, partial,
                             [&](Value begin, Value end, ValueSpan start) {
                               return b.For(begin, end, 1, start, iterate);
                             });
  if (runs_ahead) {
    if (has_copies_) AwaitAsyncCopies(b, /*pending_groups=*/0);
    Barrier(b);
  }
  return total;
}

}  // namespace hilo
