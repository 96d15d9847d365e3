#include "codegen/cpu/loop_nest.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "codegen/kernel/transpose_square.h"

namespace hilo {
namespace {

// Enough tasks to balance over the threads, each long enough to hide finding its coordinates.
// The three figures were not measured.
constexpr int64_t kEnoughTasks = 64;
constexpr double kLeastTaskCycles = 500;
// Along the lanes of a tiled task, so that each row of it fills some whole cache lines.
constexpr int64_t kTileChunk = 256;

Index BindLanes(ElementalEmitter& emitter, Value start, int64_t extent, int lanes) {
  return emitter.Bind(start, extent, lanes,
                      extent % lanes ? LanesBelow(extent - start, lanes) : Value());
}

}  // namespace

Values Coordinates(Value position, Int64Span extents) {
  KernelBuilder& b = position.builder();
  Values coordinates(extents.size(), b.Index(0));
  Value rest = Convert(position, Type::Unsigned(64));
  const size_t outermost =
      std::ranges::find_if(extents, [](int64_t e) { return e > 1; }) - extents.begin();
  for (size_t i = extents.size(); i-- > outermost; rest = rest / extents[i]) {
    coordinates[i] = Convert(i == outermost ? rest : rest % extents[i], b.index_type());
  }
  return coordinates;
}

FusionCode OneLaunch(const KernelBuilder& b, int64_t tasks, double cost) {
  return {.launches = {{.kernel = b.kernel(),
                        .tasks = tasks,
                        .thread_scratch_bytes = b.thread_scratch_bytes(),
                        .cost = static_cast<int64_t>(std::min(cost, 1e18))}}};
}

LoopNest::LoopNest(ElementalEmitter& emitter, int64_t size, DemandAt demand, int registers)
    : emitter_(emitter),
      demand_(demand),
      plan_(PlanLoops(emitter, size, demand, {.may_tile = true})) {
  if (plan_.lane_loop >= 0 && plan_.tile_loop < 0) WidenLanes(registers);
  if (plan_.tile_loop >= 0) {
    DivideIntoTiles();
  } else if (plan_.cost > 4 * kLeastTaskCycles && !plan_.extents.empty() && !plan_.is_unrolled) {
    DivideIntoTasks();
  }
}

void LoopNest::WidenLanes(int registers) {
  const int register_lanes = emitter_.builder().target().vector_bytes / 4;
  const int most_lanes = std::min(plan_.lanes, register_lanes) * registers;
  const int64_t extent = plan_.extents[plan_.lane_loop];
  while (plan_.lanes < most_lanes && extent % (2 * plan_.lanes) == 0) plan_.lanes *= 2;
}

void LoopNest::DivideIntoTasks() {
  const Int64s& extents = plan_.extents;
  while (chunked_loop_ + 1 < extents.size() && chunked_loop_ != plan_.lane_loop &&
         Product(task_extents_) * extents[chunked_loop_] < kEnoughTasks) {
    task_extents_.push_back(extents[chunked_loop_++]);
  }
  const int64_t extent = extents[chunked_loop_];
  const double trip_cycles = plan_.cost / static_cast<double>(Product(task_extents_) * extent);
  const int64_t unit = chunked_loop_ == plan_.lane_loop ? plan_.lanes : 1;
  chunk_ = RoundUp(static_cast<int64_t>(kLeastTaskCycles / trip_cycles) + 1, unit);
  task_extents_.push_back(CeilDiv(extent, chunk_));
}

void LoopNest::DivideIntoTiles() {
  task_extents_ = plan_.extents;
  task_extents_[plan_.lane_loop] = task_extents_[plan_.tile_loop] = 1;
  task_extents_.push_back(CeilDiv(plan_.extents[plan_.lane_loop], kTileChunk));
  task_extents_.push_back(CeilDiv(plan_.extents[plan_.tile_loop], plan_.lanes));
}

void LoopNest::EmitAll(Body body) const {
  KernelBuilder& b = emitter_.builder();
  if (plan_.tile_loop >= 0) return EmitTasks(b.Index(0), b.Index(tasks()), body);
  EmitLoops(emitter_, plan_, {},
            [&](Index position, Value, ValueSpan) { return body(position), Values(); });
}

void LoopNest::EmitTasks(Value begin, Value end, Body body) const {
  KernelBuilder& b = emitter_.builder();
  if (plan_.tile_loop >= 0) {
    return b.For(begin, end, 1,
                 [&](Value task) { EmitTileTask(Coordinates(task, task_extents_), body); });
  }
  if (tasks() == 1) return b.If(begin < end, [&] { EmitAll(body); });
  if (chunked_loop_ == 0) return EmitChunks(emitter_.context().Constant(0), begin, end, body);
  b.For(begin, end, 1, [&](Value task) {
    const Values coordinates = Coordinates(task, task_extents_);
    Index outer = emitter_.context().Constant(0);
    for (int i = 0; i < chunked_loop_; ++i) {
      const int64_t extent = plan_.extents[i];
      outer = emitter_.context().MultiplyAdd(outer, extent, emitter_.Bind(coordinates[i], extent));
    }
    EmitChunks(outer, coordinates.back(), coordinates.back() + 1, body);
  });
}

void LoopNest::EmitChunks(Index outer, Value begin, Value end, Body body) const {
  const int64_t extent = plan_.extents[chunked_loop_];
  const int lanes = chunked_loop_ == plan_.lane_loop ? plan_.lanes : 1;
  EmitLaneLoop(emitter_, begin * chunk_, Min(end * chunk_, extent), extent, lanes, {},
               [&](Index trip, Value mask, ValueSpan) {
                 return EmitLoopsFrom(
                     emitter_, plan_, chunked_loop_ + 1,
                     emitter_.context().MultiplyAdd(outer, extent, trip), mask, {},
                     [&](Index position, Value, ValueSpan) { return body(position), Values(); });
               });
}

void LoopNest::EmitTileTask(const Values& task, Body body) const {
  Indices coordinates;
  for (size_t i = 0; i < plan_.extents.size(); ++i)
    coordinates.push_back(emitter_.Bind(task[i], task_extents_[i]));
  const Value first = task[plan_.extents.size()] * kTileChunk;
  emitter_.builder().For(first, Min(first + kTileChunk, plan_.extents[plan_.lane_loop]),
                         plan_.lanes, [&](Value lane_start) {
                           EmitTile(coordinates, lane_start, task.back() * plan_.lanes, body);
                         });
}

// Loads each operand that strides along the lanes as a square, transposes it onto the stack, and
// then runs the body on one row of the square at a time.
void LoopNest::EmitTile(Indices coordinates, Value lane_start, Value tile_start, Body body) const {
  KernelBuilder& b = emitter_.builder();
  IndexContext& context = emitter_.context();
  const int width = plan_.lanes;
  const int64_t lane_extent = plan_.extents[plan_.lane_loop];
  const int64_t tile_extent = plan_.extents[plan_.tile_loop];
  const Index lane = coordinates[plan_.lane_loop] = context.Variable(lane_extent);
  const Index tile = coordinates[plan_.tile_loop] = context.Variable(tile_extent);

  std::vector<std::pair<Work, Value>> squares;
  for (const Work& work :
       SurveyDemand(emitter_, demand_(context.Linearize(coordinates, plan_.extents))).work) {
    if (!work.instruction->is(Opcode::kParameter) || work.steps > 1) continue;
    const int bytes = ByteWidth(work.instruction->shape().type());
    const std::optional<int64_t> stride = Stride(work.index, lane);
    if (bytes > 8 || !stride || std::abs(*stride) <= 1 || Stride(work.index, tile) != 1) continue;
    const Index across = BindLanes(emitter_, tile_start, tile_extent, width);
    const Value buffer = b.Buffer(static_cast<int>(work.instruction->parameter_number()));
    Values rows;
    for (int i = 0; i < width; ++i) {
      const Value row = lane_extent % width ? Min(lane_start + i, lane_extent - 1) : lane_start + i;
      const Index at =
          context.Substitute(work.index, {lane, tile}, {emitter_.Bind(row, lane_extent), across});
      rows.push_back(emitter_.indices().Load(UnsignedType(8 * bytes), buffer, at).real);
    }
    const Value square = b.AllocateStack(int64_t{width} * width * bytes);
    rows = TransposeSquare(std::move(rows));
    for (int i = 0; i < width; ++i) b.Store(rows[i], square, i * width);
    squares.emplace_back(work, square);
  }

  const Index along = coordinates[plan_.lane_loop] =
      BindLanes(emitter_, lane_start, lane_extent, width);
  b.For(0, tile_extent % width ? Min(tile_extent - tile_start, width) : b.Index(width), 1,
        [&](Value i) {
          const Index row = coordinates[plan_.tile_loop] =
              emitter_.Bind(tile_start + i, tile_extent);
          for (const auto& [work, square] : squares) {
            emitter_.Define(
                work.instruction, context.Substitute(work.index, {lane, tile}, {along, row}),
                {LoadElement(work.instruction->shape().type(), width, square, i * width)});
          }
          body(context.Linearize(coordinates, plan_.extents));
        });
}

}  // namespace hilo
