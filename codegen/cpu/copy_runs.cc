#include "codegen/cpu/copy_runs.h"

#include <algorithm>
#include <span>

#include "codegen/cpu/loop_nest.h"

namespace hilo {
namespace {

// A call costs about as much as copying the first, and a smaller result may live in registers.
// These are estimates.
constexpr int64_t kLeastMeanRunBytes = 128;
constexpr int64_t kLeastBytes = 4096;
constexpr int64_t kBytesPerTask = 16 << 10;
constexpr double kBytesPerCycle = 16;

const Instruction* SkipReshapes(const Instruction* value) {
  while (value->is(Opcode::kReshape)) value = value->operand(0);
  return value;
}

// The result is rows, each with one run of every piece.
int64_t CountRows(const Instruction& concatenate) {
  return Product(Int64Span(concatenate.shape().dimensions()).first(concatenate.dimensions()[0]));
}

}  // namespace

bool OnlyCopiesLongRuns(const Instruction& concatenate) {
  const int64_t bytes = concatenate.shape().byte_size();
  const auto is_in_memory = [&](const Instruction* piece) {
    return SkipReshapes(piece)->is(Opcode::kParameter) &&
           piece->shape().type() == concatenate.shape().type();
  };
  return bytes >= kLeastBytes &&
         bytes / CountRows(concatenate) >= kLeastMeanRunBytes * concatenate.operand_count() &&
         std::ranges::all_of(concatenate.operands(), is_in_memory);
}

// A task is a range of the result's bytes. It copies the part of each run that falls within it.
FusionCode EmitCopiesOfRuns(ElementalEmitter& emitter, const Instruction& concatenate) {
  KernelBuilder& b = emitter.builder();
  const int64_t bytes = concatenate.shape().byte_size();
  const int64_t rows = CountRows(concatenate);
  const int64_t row_bytes = bytes / rows;
  const int64_t pieces = concatenate.operand_count();

  Int64s starts = {0};  // Of each run in its row, and then the row's end.
  const Value sources = b.AllocateStack(pieces * static_cast<int64_t>(sizeof(void*)));
  for (int64_t i = 0; i < pieces; ++i) {
    const Instruction* piece = SkipReshapes(concatenate.operand(i));
    starts.push_back(starts.back() + piece->shape().byte_size() / rows);
    b.Store(b.Buffer(static_cast<int>(piece->parameter_number())), sources, i);
  }
  const Value start_table = b.ConstantTable(std::as_bytes(std::span(starts)));

  constexpr Type kByte = Type::Unsigned(8);
  const Value result = emitter.ResultBuffer(0);
  const Value begin = b.TaskBegin() * kBytesPerTask;
  const Value end = Min(b.TaskEnd() * kBytesPerTask, bytes);
  b.For(begin / row_bytes, (end + (row_bytes - 1)) / row_bytes, 1, [&](Value row) {
    b.For(0, pieces, 1, [&](Value piece) {
      const Value run_begin = row * row_bytes + b.Load(b.index_type(), start_table, piece);
      const Value run_end = row * row_bytes + b.Load(b.index_type(), start_table, piece + 1);
      const Value first = Max(run_begin, begin);
      const Value count = Min(run_end, end) - first;
      b.If(count > 0, [&] {
        const Value source = b.Offset(b.Load(Type::Pointer(), sources, piece), kByte,
                                      row * (run_end - run_begin) + (first - run_begin));
        b.EffectfulIntrinsic("llvm.memcpy", nullptr,
                             {b.Offset(result, kByte, first), source, count, b.Bool(false)});
      });
    });
  });
  return OneLaunch(b, CeilDiv(bytes, kBytesPerTask), static_cast<double>(bytes) / kBytesPerCycle);
}

}  // namespace hilo
