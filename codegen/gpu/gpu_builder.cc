#include "codegen/gpu/gpu_builder.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "ir/status.h"

namespace hilo {
namespace {

constexpr Type kWord = Type::Unsigned(32);

// A vendor's intrinsics. Each needs a model in targets/simulator.cc.
struct Intrinsics {
  std::string_view thread_id;
  std::string_view block_id;
  Value (*shuffle_from)(Value word, Value lane);
  Value (*shuffle_xor)(Value word, int mask);
  Value (*ballot)(Value condition);
  void (*barrier)(KernelBuilder& b);
  std::string_view schedule_barrier;  // Empty if the back end needs none.
};

Value AllLanes(KernelBuilder& b) { return b.Integer(kWord, 0xffffffff); }

Value NvidiaShuffle(std::string_view name, Value word, Value source) {
  KernelBuilder& b = word.builder();
  return b.EffectfulIntrinsic(name, &kWord, {AllLanes(b), word, source, b.Integer(kWord, 31)});
}

constexpr Intrinsics kNvidia = {
    .thread_id = "llvm.nvvm.read.ptx.sreg.tid.x",
    .block_id = "llvm.nvvm.read.ptx.sreg.ctaid.x",
    .shuffle_from =
        [](Value word, Value lane) {
          return NvidiaShuffle("llvm.nvvm.shfl.sync.idx.i32", word, lane);
        },
    .shuffle_xor =
        [](Value word, int mask) {
          return NvidiaShuffle("llvm.nvvm.shfl.sync.bfly.i32", word,
                               word.builder().Integer(kWord, mask));
        },
    .ballot =
        [](Value condition) {
          KernelBuilder& b = condition.builder();
          return b.EffectfulIntrinsic("llvm.nvvm.vote.ballot.sync", &kWord,
                                      {AllLanes(b), condition});
        },
    .barrier =
        [](KernelBuilder& b) {
          b.EffectfulIntrinsic("llvm.nvvm.barrier.cta.sync.aligned.all", nullptr,
                               {b.Integer(kWord, 0)});
        },
};

Value AmdShuffle(Value word, Value lane) {
  return word.builder().EffectfulIntrinsic("llvm.amdgcn.ds.bpermute", &kWord, {lane * 4, word});
}

constexpr Intrinsics kAmd = {
    .thread_id = "llvm.amdgcn.workitem.id.x",
    .block_id = "llvm.amdgcn.workgroup.id.x",
    .shuffle_from = AmdShuffle,
    .shuffle_xor =
        [](Value word, int mask) {
          return AmdShuffle(word, Convert(LaneId(word.builder()), kWord) ^ mask);
        },
    .ballot =
        [](Value condition) {
          const Type lanes = Type::Unsigned(condition.builder().target().warp_size);
          return condition.builder().EffectfulIntrinsic("llvm.amdgcn.ballot", &lanes, {condition});
        },
    .barrier =
        [](KernelBuilder& b) {
          b.Fence("workgroup", /*release=*/true);
          b.EffectfulIntrinsic("llvm.amdgcn.s.barrier", nullptr, {});
          b.Fence("workgroup", /*release=*/false);
        },
    .schedule_barrier = "llvm.amdgcn.sched.barrier",
};

const Intrinsics& IntrinsicsOf(const KernelBuilder& b) {
  HILO_CHECK(b.target().is_gpu());
  return HardwareOf(b.target().platform) == Platform::kCuda ? kNvidia : kAmd;
}

Value ThreadWord(KernelBuilder& b) { return b.Intrinsic(IntrinsicsOf(b).thread_id, kWord, {}); }

// Hardware moves 32 bits at a time.
Value MoveWords(Value x, absl::FunctionRef<Value(Value)> move) {
  const Type type = x.type();
  if (type.is_vector()) {
    Value result = x;
    for (int lane = 0; lane < type.lanes; ++lane) {
      result = InsertLane(result, lane, MoveWords(ExtractLane(x, lane), move));
    }
    return result;
  }
  if (type.kind == Type::kBool) return NotEqual(move(Convert(x, kWord)), 0);
  const Type raw = Type::Unsigned(type.bits);
  const Value bits = Bitcast(x, raw);
  Value moved = Convert(move(Convert(bits, kWord)), raw);
  if (type.bits == 64) moved = moved | (Convert(move(Convert(bits >> 32, kWord)), raw) << 32);
  return Bitcast(moved, type);
}

// Each warp has a result for each team in its first `spacing` lanes.
Values ReduceAcrossWarps(ValueSpan values, int warps_in_team, int warps, int spacing,
                         Combiner combine) {
  KernelBuilder& b = values[0].builder();
  const auto place = [&](Value warp, Value value) {
    return (warp * spacing + (LaneId(b) & (spacing - 1))) * value.lanes();
  };
  std::vector<SharedArray> partials;
  for (Value value : values) {
    partials.emplace_back(b, value.type(), warps * spacing * value.lanes());
  }
  b.If(LaneId(b) < spacing, [&] {
    for (size_t i = 0; i < values.size(); ++i) {
      partials[i].Store(values[i], place(WarpId(b), values[i]));
    }
  });
  Barrier(b);
  // Each thread combines the few partial results itself, which spares a second barrier.
  const Value first = warps_in_team == warps ? b.Index(0) : WarpId(b) & ~(warps_in_team - 1);
  Values total;
  for (int warp = 0; warp < warps_in_team; ++warp) {
    Values partial;
    for (size_t i = 0; i < values.size(); ++i) {
      partial.push_back(partials[i].Load(place(first + warp, values[i]), values[i].lanes()));
    }
    total = warp == 0 ? partial : combine(total, partial);
  }
  return total;
}

}  // namespace

Value ThreadId(KernelBuilder& b) { return Convert(ThreadWord(b), b.index_type()); }

Value BlockId(KernelBuilder& b) {
  return Convert(b.Intrinsic(IntrinsicsOf(b).block_id, kWord, {}), b.index_type());
}

Value LaneId(KernelBuilder& b) {
  return Convert(ThreadWord(b) % b.target().warp_size, b.index_type());
}

Value WarpId(KernelBuilder& b) {
  return Convert(ThreadWord(b) / b.target().warp_size, b.index_type());
}

Value ShuffleFrom(Value x, Value lane) {
  return MoveWords(x, [&](Value word) {
    return IntrinsicsOf(x.builder()).shuffle_from(word, Convert(lane, kWord));
  });
}

Value ShuffleXor(Value x, int mask) {
  return MoveWords(x,
                   [&](Value word) { return IntrinsicsOf(x.builder()).shuffle_xor(word, mask); });
}

Value Ballot(Value condition) { return IntrinsicsOf(condition.builder()).ballot(condition); }

void Barrier(KernelBuilder& b) { IntrinsicsOf(b).barrier(b); }

void PinSchedule(KernelBuilder& b, bool lets_arithmetic_pass) {
  constexpr int kVectorAndScalarArithmetic = 0x2 | 0x4;
  const std::string_view intrinsic = IntrinsicsOf(b).schedule_barrier;
  if (intrinsic.empty()) return;
  b.EffectfulIntrinsic(intrinsic, nullptr,
                       {b.Integer(kWord, lets_arithmetic_pass ? kVectorAndScalarArithmetic : 0)});
}

void StartAsyncCopy(Value target, Value source, int bytes, Value reads) {
  KernelBuilder& b = target.builder();
  // .cg passes by the first cache, which a tile would only pollute. It exists for 16 bytes alone.
  b.EffectfulIntrinsic(
      StrCat("llvm.nvvm.cp.async.", bytes == 16 ? "cg" : "ca", ".shared.global.", bytes, ".s"),
      nullptr, {target, source, Select(reads, b.Integer(kWord, bytes), 0)});
}

void CommitAsyncCopies(KernelBuilder& b) {
  b.EffectfulIntrinsic("llvm.nvvm.cp.async.commit.group", nullptr, {});
}

void AwaitAsyncCopies(KernelBuilder& b, int pending_groups) {
  b.EffectfulIntrinsic("llvm.nvvm.cp.async.wait.group", nullptr,
                       {b.Integer(kWord, pending_groups)});
}

Values LoadMatrices(Value row, int matrices, bool transposes) {
  const std::string name = StrCat("llvm.nvvm.ldmatrix.sync.aligned.m8n8.x", matrices,
                                  transposes ? ".trans" : "", ".b16");
  if (matrices == 1) return {row.builder().EffectfulIntrinsic(name, &kWord, {row})};
  return row.builder().IntrinsicWithResults(name, std::vector<Type>(matrices, kWord), {row});
}

Value RoundToTf32(Value x) { return x.builder().Intrinsic("llvm.nvvm.f2tf32.rna", kWord, {x}); }

Values ReduceAcrossThreads(ValueSpan values, int width, int threads_per_block, Combiner combine,
                           int spacing) {
  Values total(values.begin(), values.end());
  if (width == 1) return total;
  KernelBuilder& b = values[0].builder();
  const int warp_size = b.target().warp_size;
  const int reach = width * spacing;
  for (int distance = spacing; distance < std::min(reach, warp_size); distance *= 2) {
    Values other;
    for (Value value : total) other.push_back(ShuffleXor(value, distance));
    total = combine(total, other);
  }
  if (reach > warp_size) {
    return ReduceAcrossWarps(total, reach / warp_size, threads_per_block / warp_size, spacing,
                             combine);
  }
  // Members may disagree, as even a maximum does not commute in the payload of a NaN.
  for (Value& value : total) value = ShuffleFrom(value, LaneId(b) & ~(reach - spacing));
  return total;
}

Type StoredType(Type type) {
  return type.kind == Type::kBool ? Type::Unsigned(8).WithLanes(type.lanes) : type;
}

SharedArray::SharedArray(KernelBuilder& b, Type type, int64_t size)
    : type_(type.scalar()), pointer_(b.AllocateShared(size * BytesOf(type))) {}

int SharedArray::BytesOf(Type type) { return StoredType(type).bits / 8; }

MemoryOptions SharedArray::Aligned(int lanes) const {
  return {.alignment = std::min(lanes * BytesOf(type_), pointer_.builder().target().vector_bytes)};
}

Value SharedArray::Load(Operand index, int lanes) const {
  const Value stored =
      pointer_.builder().Load(StoredType(type_).WithLanes(lanes), pointer_, index, Aligned(lanes));
  return type_.kind == Type::kBool ? NotEqual(stored, 0) : stored;
}

Value SharedArray::AtomicAdd(Value value, Operand index) const {
  return pointer_.builder().Atomic(AtomicOperation::kAdd, pointer_, index, value);
}

void SharedArray::Store(Value value, Operand index) const {
  pointer_.builder().Store(Convert(value, StoredType(type_)), pointer_, index,
                           Aligned(value.lanes()));
}

}  // namespace hilo
