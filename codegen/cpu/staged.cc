#include "codegen/cpu/staged.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "codegen/cpu/loop_nest.h"
#include "codegen/cpu/row_block.h"
#include "codegen/cpu/stage_passes.h"
#include "codegen/cpu/staged_matmuls.h"
#include "codegen/kernel/elementwise.h"
#include "codegen/kernel/reduction.h"
#include "codegen/kernel/stage_mask.h"

namespace hilo {
namespace {

using StageKind = KernelStage::Kind;

// These are estimates, and were timed on two cores only.
//
// A task packs the operands of its batch, unless its thread has just done so. With column matmuls
// it also has sums of its own, as large as their results. So it should have several blocks, but
// not where that would leave fewer tasks than kFewTasks.
constexpr int64_t kFewTasks = 8;
constexpr int64_t kEnoughTasks = 128;
constexpr int64_t kLeastBlocksToPack = 4;
constexpr int64_t kEnoughTasksWithSums = 16;
constexpr int64_t kMostTasksWithSumsInBatch = 8;
constexpr int64_t kLeastBlocksWithSums = 16;

bool HasStage(const KernelPlan& plan, StageKind kind) {
  return std::ranges::count(plan.stages, kind, &KernelStage::kind) > 0;
}

int64_t TasksInBatch(const RowBlock& block) {
  const KernelPlan& plan = block.plan;
  const int64_t least = std::min(CeilDiv(kFewTasks, plan.batch), block.blocks());
  if (HasStage(plan, StageKind::kColumnMatmul)) {
    const int64_t wanted =
        std::min({CeilDiv(kEnoughTasksWithSums, plan.batch), kMostTasksWithSumsInBatch,
                  CeilDiv(block.blocks(), kLeastBlocksWithSums)});
    // Each block is one term of a task's sums.
    return std::max({least, wanted, CeilDiv(block.blocks(), kLongestChain)});
  }
  const bool packs = HasStage(plan, StageKind::kOuterMatmul);
  return std::max(least, std::min(CeilDiv(kEnoughTasks, plan.batch),
                                  CeilDiv(block.blocks(), packs ? kLeastBlocksToPack : 1)));
}

// The number of `instruction` among the fusion's results, unless only the kernel itself reads it.
std::optional<int64_t> ResultNumber(const KernelPlan& plan, const Instruction* instruction) {
  const auto found = std::ranges::find(plan.results, instruction);
  return found == plan.results.end() ? std::nullopt : std::optional(found - plan.results.begin());
}

// Where the tasks leave the sums of one column matmul: [batch][task in batch][column][stride].
struct ColumnSums {
  const Instruction* dot;
  ElementType type;
  int64_t offset;  // In the scratch buffer, in bytes.
  int64_t task_size;
  int64_t stride;

  Value Of(ElementalEmitter& emitter, Value task) const {
    KernelBuilder& b = emitter.builder();
    const Value all = b.Offset(emitter.ScratchBuffer(), Type::Unsigned(8), offset);
    return b.Offset(all, RegisterType(type), task * task_size);
  }
};

class StagedEmitter {
 public:
  StagedEmitter(ElementalEmitter& emitter, const Instruction& fusion)
      : emitter_(emitter),
        b_(emitter.builder()),
        context_(emitter.context()),
        plan_(PlanOf(fusion)),
        block_(emitter, fusion),
        any_(AnyPoint(context_, plan_)),
        passes_(PlanPasses(context_, plan_, any_)),
        tasks_in_batch_(TasksInBatch(block_)) {
    if (block_.chunks() > 1) mask_ = StageMask::Find(context_, plan_, any_);
  }

  int64_t tasks_in_batch() const { return tasks_in_batch_; }
  const std::vector<ColumnSums>& column_sums() const { return column_sums_; }

  FusionCode Emit() {
    Allocate();
    b_.For(b_.TaskBegin(), b_.TaskEnd(), 1, {b_.Index(-1)}, [&](Value task, ValueSpan packed) {
      const Values coordinates = Coordinates(task, {plan_.batch, tasks_in_batch_});
      block_.batch = emitter_.Bind(coordinates[0], plan_.batch);
      b_.If(NotEqual(coordinates[0], packed[0]), [&] {
        for (const StagedMatmul& matmul : matmuls_) matmul.PackForBatch();
      });
      for (const ColumnSums& sums : column_sums_) {
        sums_[sums.dot] = sums.Of(emitter_, task);
        MatmulOf(*sums.dot).Clear(sums_[sums.dot]);
      }
      b_.For(coordinates[1], block_.blocks(), tasks_in_batch_,
             [&](Value block) { EmitBlock(block); });
      return Values{coordinates[0]};
    });
    FusionCode code = OneLaunch(b_, plan_.batch * tasks_in_batch_, Cycles());
    code.scratch_bytes = scratch_bytes_;
    return code;
  }

 private:
  // An operand that lies along the columns, for one chunk: as it lies, and transposed.
  struct TransposedOperand {
    Value rows;
    Value tile;
  };

  const StagedMatmul& MatmulOf(const Instruction& dot) const {
    return *std::ranges::find_if(matmuls_, [&](const StagedMatmul& x) { return &x.dot() == &dot; });
  }

  StagePoint PointAt(Index column) const { return {block_.batch, block_.row, column}; }
  Index Move(const ElementRef& element, const StagePoint& point) const {
    return MoveIndex(context_, element.index, any_, point);
  }

  double Cycles() const {
    double each = 0;
    for (const StagePass& pass : passes_.passes) each += pass.operations;
    for (const StagedMatmul& matmul : matmuls_) each += static_cast<double>(matmul.features()) / 2;
    return each * static_cast<double>(Product({plan_.batch, plan_.rows, plan_.row_length})) /
           block_.lanes;
  }

  void Allocate() {
    for (const KernelStage& stage : plan_.stages) {
      if (stage.kind == StageKind::kSweep) continue;
      const StagedMatmul matmul(block_, stage, /*measures=*/mask_.has_value(), matmuls_);
      matmuls_.push_back(matmul);
      if (stage.kind != StageKind::kColumnMatmul) continue;
      column_sums_.push_back(
          {&matmul.dot(), matmul.type(), scratch_bytes_, matmul.SumsSize(), matmul.ColumnStride()});
      scratch_bytes_ += RoundUp(
          Product({plan_.batch, tasks_in_batch_, matmul.SumsSize(), ByteWidth(matmul.type())}), 64);
    }
    for (const ElementType type : passes_.tiles)
      kept_.push_back(block_.AllocateTile(plan_.row_length, type));
    for (const StagePass& pass : passes_.passes) {
      for (const ElementRef& source : pass.sources) {
        if (source.instruction->is(Opcode::kDot)) continue;
        const ElementType type = source.instruction->shape().type();
        transposed_[source] = {block_.AllocateRows(block_.chunk, type),
                               block_.AllocateTile(block_.chunk, type)};
      }
    }
    if (mask_) is_visible_ = b_.AllocateThreadScratch(block_.chunks());
  }

  void EmitBlock(Value block) {
    block_.Enter(block);
    for (const StagedMatmul& matmul : matmuls_) matmul.PackForBlock();
    if (mask_) {
      EmitSweepsUnderMask();
    } else {
      EmitSweeps();
    }
    for (const ElementRef& sweep : SweepResults()) {
      if (const std::optional<int64_t> result = ResultNumber(plan_, sweep.instruction))
        emitter_.StoreResult(*result, sweep.index, emitter_.Get(sweep.instruction, sweep.index));
    }
    if (!passes_.passes.back().is_sweep()) EmitMatmuls(passes_.passes.back());
  }

  ElementRefs ResultsOf(const StagePass& sweep) const {
    ElementRefs results;
    for (const Instruction* reduce : sweep.consumers) {
      for (const ElementRef& result : ResultsInRow(context_, plan_, *reduce, PointAt(any_.column)))
        results.push_back(result);
    }
    return results;
  }

  ElementRefs SweepResults() const {
    ElementRefs all;
    for (const StagePass& pass : passes_.passes) {
      if (!pass.is_sweep()) continue;
      for (const ElementRef& result : ResultsOf(pass)) all.push_back(result);
    }
    return all;
  }

  // Whether any row of the block sees any column of the chunk. It stops at the first that does.
  Value IsChunkVisible(Value first_column) {
    const auto goes_on = [&](ValueSpan state) {
      return ~state[1] & (state[0] < block_.rows_in_use);
    };
    return b_.While({b_.Index(0), b_.Bool(false)}, goes_on, [&](ValueSpan state) {
      const Index row = block_.OneRow(state[0]);
      const Values seen = EmitLaneLoop(
          emitter_, first_column, block_.ChunkEnd(first_column), plan_.row_length, block_.lanes,
          {Splat(b_.Bool(false), block_.lanes)}, [&](Index column, Value in_use, ValueSpan so_far) {
            const Value visible = mask_->IsVisible(emitter_, {block_.batch, row, column});
            return Values{so_far[0] | BothMasks(visible, in_use)};
          });
      return Values{state[0] + 1, AnyLane(seen[0])};
    })[1];
  }

  void SetVisible(Value chunk, Value visible) {
    StoreElement({ElementType::kPred, visible}, is_visible_, chunk);
  }

  // Gives whether any chunk is hidden.
  Value FindVisibleChunks() {
    return b_.For(0, block_.chunks(), 1, {b_.Bool(false)}, [&](Value chunk, ValueSpan any_hidden) {
      const Value visible = IsChunkVisible(chunk * block_.chunk);
      SetVisible(chunk, visible);
      return Values{any_hidden[0] | ~visible};
    })[0];
  }

  Value SkippingChangesValues() {
    const Value is_safe = mask_->HiddenAddNothing(emitter_, PointAt(any_.column),
                                                  [&](const Instruction& dot, int64_t operand) {
                                                    return MatmulOf(dot).LargestMagnitude(operand);
                                                  });
    return AnyLane(BothMasks(Splat(~is_safe, block_.height), block_.row_mask));
  }

  // Runs the sweeps over the visible chunks, and once more over all if that would change a value.
  void EmitSweepsUnderMask() {
    constexpr size_t kGoesOn = 0, kSkips = 1, kFirstResult = 2;
    const ElementRefs results = SweepResults();
    Values initial = {b_.Bool(true), FindVisibleChunks()};
    for (const ElementRef& result : results) {
      const Type type = RegisterType(result.instruction->shape().type());
      initial.push_back(b_.Integer(type.WithLanes(block_.height), 0));
    }
    const auto attempt = [&](ValueSpan state) {
      EmitSweeps();
      const Value failed = state[kSkips] & SkippingChangesValues();
      b_.If(failed, [&] {
        b_.For(0, block_.chunks(), 1, [&](Value chunk) { SetVisible(chunk, b_.Bool(true)); });
      });
      Values next = {failed, b_.Bool(false)};
      for (const auto& [reduce, at] : results) next.push_back(emitter_.Get(reduce, at).real);
      return next;
    };
    const Values last = b_.While(initial, [](ValueSpan state) { return state[kGoesOn]; }, attempt);
    for (size_t i = 0; i < results.size(); ++i) {
      const auto& [reduce, at] = results[i];
      emitter_.Define(reduce, at, {{reduce->shape().type(), last[kFirstResult + i]}});
    }
  }

  // Loops over the chunks from `begin` to `end` that are not skipped.
  Values ForChunks(Value begin, Value end, ValueSpan initial,
                   absl::FunctionRef<Values(Value first_column, ValueSpan)> body) {
    return b_.For(begin, end, 1, initial, [&](Value chunk, ValueSpan carried) {
      const Value first_column = chunk * block_.chunk;
      if (!mask_) return body(first_column, carried);
      return b_.If(
          LoadElement(ElementType::kPred, 1, is_visible_, chunk).real,
          [&] { return body(first_column, carried); },
          [&] { return Values(carried.begin(), carried.end()); });
    });
  }

  void TransposeChunk(const ElementRef& operand, Value first_column) {
    const ElementType type = operand.instruction->shape().type();
    const TransposedOperand& memory = transposed_.at(operand);
    b_.For(0, block_.rows_in_use, 1, [&](Value offset) {
      const Index row = block_.OneRow(offset);
      // The chunk's part of the row, placed so that a column is its own index.
      const Value line =
          b_.Offset(memory.rows, MemoryType(type), offset * block_.chunk - first_column);
      EmitLaneLoop(emitter_, first_column, block_.ChunkEnd(first_column), plan_.row_length,
                   block_.lanes, {}, [&](Index column, Value, ValueSpan) {
                     const Index at = Move(operand, {block_.batch, row, column});
                     emitter_.indices().Store(emitter_.Get(operand.instruction, at), line, column);
                     return Values();
                   });
    });
    block_.RowsToTile(type, block_.chunk, memory.rows, memory.tile);
  }

  Element LoadSource(const ElementRef& source, Value line) {
    const ElementType type = source.instruction->shape().type();
    if (!source.instruction->is(Opcode::kDot))
      return block_.LoadLine(type, transposed_.at(source).tile, line);
    const StagedMatmul& matmul = MatmulOf(*source.instruction);
    return EmitConvert(block_.LoadLine(matmul.type(), matmul.pairs(), line), type);
  }

  // Makes the sources of a pass for one chunk, and then runs `body` on each of its columns. There
  // the emitter knows the sources and what earlier passes have kept.
  Values ForColumns(const StagePass& pass, Value first_column, ValueSpan initial,
                    absl::FunctionRef<Values(const StagePoint&, Value line, ValueSpan)> body) {
    for (const ElementRef& source : pass.sources) {
      if (source.instruction->is(Opcode::kDot)) {
        MatmulOf(*source.instruction).MultiplyChunk(first_column);
      } else {
        TransposeChunk(source, first_column);
      }
    }
    const Value columns = block_.ChunkEnd(first_column) - first_column;
    return b_.For(0, columns, 1, initial, [&](Value line, ValueSpan carried) {
      const Value column = first_column + line;
      const StagePoint point = PointAt(emitter_.Bind(column, plan_.row_length));
      for (const ElementRef& source : pass.sources)
        emitter_.Define(source.instruction, Move(source, point), {LoadSource(source, line)});
      for (const auto& [element, tile] : pass.loads) {
        const Value value = block_.LoadLine(passes_.tiles[tile], kept_[tile], column).real;
        emitter_.Define(element.instruction, Move(element, point),
                        {{element.instruction->shape().type(), value}});
      }
      for (const auto& [element, tile] : pass.stores) {
        const Value value = emitter_.Get(element.instruction, Move(element, point)).real;
        block_.StoreLine({passes_.tiles[tile], value}, kept_[tile], column);
      }
      return body(point, line, carried);
    });
  }

  void EmitSweeps() {
    for (const StagePass& pass : passes_.passes) {
      if (pass.is_sweep()) EmitSweep(pass);
    }
  }

  // Each chunk is one term of the sum over the chunks, so a chunk of zeros changes no bit.
  void EmitSweep(const StagePass& pass) {
    std::vector<ElementAt> elements;
    for (const auto& [reduce, at] : ResultsOf(pass)) elements.push_back({reduce, at});
    const Sweep sweep(emitter_, std::move(elements), /*step_lanes=*/1);
    const auto take_column = [&](const StagePoint& point, Value, ValueSpan sums) {
      return sweep.Step(sums, point.column, {});
    };
    const auto take_chunk = [&](Value first_column, ValueSpan sums) {
      return sweep.Combine(sums, ForColumns(pass, first_column, sweep.Start(), take_column));
    };
    sweep.Finish(SumInBlocks(WholeRange(b_, block_.chunks()), kLongestChain, sweep.Start(),
                             sweep.partial_sums(), [&](Value begin, Value end, ValueSpan sums) {
                               return ForChunks(begin, end, sums, take_chunk);
                             }));
  }

  void MultiplyChunk(const StagePass& pass, Value first_column) {
    ForColumns(pass, first_column, {}, [&](const StagePoint& point, Value line, ValueSpan) {
      for (const Instruction* dot : pass.consumers) {
        const StagedMatmul& matmul = MatmulOf(*dot);
        const Element term =
            emitter_.Get(dot->operand(0), PositionInMatrix(context_, plan_, point));
        block_.StoreLine(EmitConvert(term, matmul.type()), matmul.pairs(), line);
      }
      return Values();
    });
    for (const Instruction* dot : pass.consumers)
      MatmulOf(*dot).MultiplyChunk(first_column, sums_.at(dot));
  }

  // The sums of the row matmuls lie in memory. A very long row has them in several levels.
  void EmitMatmuls(const StagePass& pass) {
    std::vector<const StagedMatmul*> along_row;
    for (const StagedMatmul& matmul : matmuls_) {
      if (matmul.kind() == StageKind::kRowMatmul) along_row.push_back(&matmul);
    }
    Values outer_levels;
    const auto open = [&](ValueSpan) {
      for (const StagedMatmul* matmul : along_row) {
        Value& sums = sums_[&matmul->dot()];
        outer_levels.push_back(sums);
        sums = b_.AllocateThreadScratch(matmul->SumsSize() * ByteWidth(matmul->type()));
        matmul->Clear(sums);
      }
      return Values();
    };
    const auto close = [&](ValueSpan, ValueSpan) {
      for (auto matmul = along_row.rbegin(); matmul != along_row.rend(); ++matmul) {
        Value& sums = sums_.at(&(*matmul)->dot());
        (*matmul)->Add(outer_levels.back(), sums);
        sums = outer_levels.back();
        outer_levels.pop_back();
      }
      return Values();
    };
    open({});
    SumInBlocks(WholeRange(b_, block_.chunks()), kLongestChain, {}, {open, close},
                [&](Value begin, Value end, ValueSpan) {
                  return ForChunks(begin, end, {}, [&](Value first_column, ValueSpan) {
                    MultiplyChunk(pass, first_column);
                    return Values();
                  });
                });
    for (const StagedMatmul* matmul : along_row) {
      if (const std::optional<int64_t> result = ResultNumber(plan_, &matmul->dot()))
        matmul->StoreRows(sums_.at(&matmul->dot()), *result);
    }
  }

  ElementalEmitter& emitter_;
  KernelBuilder& b_;
  IndexContext& context_;
  const KernelPlan& plan_;
  RowBlock block_;
  const StagePoint any_;
  const StagePasses passes_;
  const int64_t tasks_in_batch_;
  std::optional<StageMask> mask_;

  std::vector<StagedMatmul> matmuls_;
  absl::flat_hash_map<const Instruction*, Value> sums_;  // What each row or column matmul adds to.
  std::vector<ColumnSums> column_sums_;
  int64_t scratch_bytes_ = 0;
  Values kept_;
  absl::flat_hash_map<ElementRef, TransposedOperand> transposed_;
  Value is_visible_;  // A pred for each chunk.
};

// A task is one column of one batch.
Launch AddUpColumnSums(KernelModule& module, const Instruction& fusion,
                       const std::vector<ColumnSums>& all, int64_t parts) {
  const KernelPlan& plan = PlanOf(fusion);
  KernelBuilder b(module, fusion.name(),
                  SignatureOf(fusion, module.target(), /*with_scratch=*/true));
  ElementalEmitter emitter(b, fusion);
  const int64_t tasks = plan.batch * plan.row_length;
  double cycles = 0;
  b.For(b.TaskBegin(), b.TaskEnd(), 1, [&](Value task) {
    const Values coordinates = Coordinates(task, {plan.batch, plan.row_length});
    const Index line = emitter.Bind(task, tasks);
    for (const ColumnSums& sums : all) {
      const std::optional<int64_t> result = ResultNumber(plan, sums.dot);
      if (!result) continue;
      const int64_t features = sums.dot->shape().dimension(2);
      const Type type = RegisterType(sums.type);
      const int lanes =
          std::min(b.target().vector_bytes / ByteWidth(sums.type), static_cast<int>(features));
      const auto add_up = [&](Index feature, Value, ValueSpan) {
        const Value zero = b.Integer(type.WithLanes(lanes), 0);
        const Value total = b.For(0, parts, 1, {zero}, [&](Value part, ValueSpan so_far) {
          const Value own = b.Offset(sums.Of(emitter, coordinates[0] * parts + part), type,
                                     coordinates[1] * sums.stride);
          return Values{so_far[0] + emitter.indices().Load(sums.type, own, feature).real};
        })[0];
        emitter.StoreResult(*result, emitter.context().MultiplyAdd(line, features, feature),
                            EmitConvert({sums.type, total}, sums.dot->shape().type()));
        return Values();
      };
      EmitLaneLoop(emitter, 0, features, features, lanes, {}, add_up);
      cycles += 4.0 * static_cast<double>(tasks * parts * CeilDiv(features, lanes));
    }
  });
  return OneLaunch(b, tasks, cycles).launches[0];
}

}  // namespace

FusionCode EmitStagedFusion(KernelModule& module, const Instruction& fusion) {
  const bool has_column_sums = HasStage(PlanOf(fusion), StageKind::kColumnMatmul);
  FusionCode code;
  std::vector<ColumnSums> column_sums;
  int64_t parts = 0;
  {
    KernelBuilder b(module, fusion.name(), SignatureOf(fusion, module.target(), has_column_sums));
    ElementalEmitter emitter(b, fusion);
    StagedEmitter staged(emitter, fusion);
    code = staged.Emit();
    column_sums = staged.column_sums();
    parts = staged.tasks_in_batch();
  }
  if (has_column_sums) code.launches.push_back(AddUpColumnSums(module, fusion, column_sums, parts));
  return code;
}

}  // namespace hilo
