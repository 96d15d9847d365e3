// The kernel of a Fourier transform along one axis (ir/dft.h). A block keeps a few lines in shared
// memory, and its threads share the butterflies of each pass.
#include <algorithm>
#include <bit>

#include "codegen/gpu/emitters.h"
#include "codegen/kernel/item_block.h"
#include "codegen/kernel/line_fft.h"

namespace hilo {
namespace {

// A block takes lines until it has this many numbers, which is one butterfly of radix 8 for each
// thread. Four lines fill the sectors that a transform across rows reads. Neither was measured.
constexpr int64_t kNumbersPerBlock = 8 * kThreadsPerBlock;
constexpr int64_t kLinesPerSector = 4;

constexpr int64_t kBanks = 32;

// The scalars from one line to the next. It spreads the lines of a block evenly over the banks.
int64_t LineStride(int64_t slots, int64_t lines) {
  return RoundUp(2 * LineMemory::BankedPlaneSize(slots), kBanks) + CeilDiv(kBanks, lines);
}

int64_t SharedBytes(const Dft& dft, int64_t slots, int64_t lines) {
  return lines * LineStride(slots, lines) * ByteWidth(ComponentType(dft.type));
}

int64_t LinesPerBlock(const Target& target, const Dft& dft, int64_t slots) {
  const int64_t to_fill_device = dft.lines() / target.multiprocessors;
  const int64_t wanted =
      std::max(std::min(kNumbersPerBlock / dft.complex_length(), to_fill_device), kLinesPerSector);
  auto lines = static_cast<int64_t>(std::bit_floor<uint64_t>(std::min(wanted, dft.lines())));
  while (lines > 1 && SharedBytes(dft, slots, lines) > target.shared_memory_bytes) {
    lines /= 2;
  }
  return lines;
}

class FftKernel {
 public:
  explicit FftKernel(const FusionJob& job)
      : kernel_(job),
        b_(kernel_.builder()),
        kernel_plan_(job.kernel_plan),
        dft_(*MatchDft(job.hero())),
        fft_(b_, dft_),
        lines_(LinesPerBlock(job.target(), dft_, fft_.slots())),
        threads_(
            static_cast<int>(std::clamp<int64_t>(CeilPowerOfTwo(lines_ * dft_.complex_length()) / 4,
                                                 job.target().warp_size, kThreadsPerBlock))),
        shared_(b_.AllocateShared(SharedBytes(dft_, fft_.slots(), lines_))) {}

  Launch Emit() {
    return kernel_.ForEachBlock(CeilDiv(dft_.lines(), lines_), threads_, [&](Value block) {
      Load(block);
      if (fft_.preparations() > 0) {
        Step(fft_.preparations(), [&](Value line, Value i) { fft_.Prepare(Memory(line), i); });
      }
      for (const FftPass& pass : fft_.passes()) RunPass(pass);
      Store(block);
    });
  }

 private:
  using Body = absl::FunctionRef<void(Value line, Value i)>;

  // Spreads `count` pieces of work for each line over the threads, and waits for all of them.
  // Neighbouring threads take neighbouring lines, or else neighbouring pieces of one line.
  void Step(int64_t count, Body body, bool along_lines = false) {
    b_.For(ThreadId(b_), lines_ * count, threads_, [&](Value unit) {
      if (along_lines) return body(Quotient(unit, count), Remainder(unit, count));
      body(Remainder(unit, lines_), Quotient(unit, lines_));
    });
    Barrier(b_);
  }

  LineMemory Memory(Value line) {
    const Type type = RegisterType(dft_.type);
    const Value start = b_.Offset(shared_, type, line * LineStride(fft_.slots(), lines_));
    return LineMemory::Banked(start, type, LineMemory::BankedPlaneSize(fft_.slots()));
  }

  ItemBlock Line(Value number) {
    return {kernel_.emitter(),
            kernel_plan_,
            {.base = kernel_.context().Constant(0), .extent = dft_.lines(), .first = number}};
  }

  // Whether the memory behind an array is contiguous along the lines rather than across them.
  bool RunsAlongLines(const ItemArray& array) {
    const Int64s sizes = {dft_.outer, dft_.inner};
    IndexContext& context = kernel_.context();
    const Indices variables = {context.Variable(dft_.outer), context.Variable(dft_.inner)};
    const ItemAccessCost cost = EstimateItemAccess(kernel_.emitter(), kernel_plan_, array,
                                                   context.Linearize(variables, sizes),
                                                   variables[dft_.inner > 1 ? 1 : 0], /*lanes=*/16);
    return cost.transposed < cost.direct;
  }

  // The lines past the last one repeat it.
  void Load(Value block) {
    const ItemArray operand = {kernel_plan_.hero->operand(0), dft_.operand_shape().dimension(1),
                               dft_.inner};
    const auto load = [&](Value line, Value entry) {
      const Value number = Min(block * lines_ + line, dft_.lines() - 1);
      fft_.Put(Memory(line), entry, Line(number).Get(operand, entry));
    };
    Step(operand.length, load, RunsAlongLines(operand));
  }

  void RunPass(const FftPass& pass) {
    Step(pass.groups * pass.span, [&](Value line, Value butterfly) {
      const Value place = Remainder(butterfly, pass.span);
      const Value first = Quotient(butterfly, pass.span) * (pass.span * pass.radix) + place;
      EmitButterfly(Memory(line).From(first), pass.radix, b_.Index(pass.span), pass.twiddles,
                    place);
    });
  }

  void Store(Value block) {
    const ItemArray result = {kernel_plan_.hero, dft_.result_shape().dimension(1), dft_.inner};
    const auto store = [&](Value line, Value entry) {
      const Value number = block * lines_ + line;
      b_.If(number < dft_.lines(),
            [&] { Line(number).Set(result, entry, fft_.Take(Memory(line), entry)); });
    };
    Step(result.length, store, RunsAlongLines(result));
  }

  FusionKernel kernel_;
  KernelBuilder& b_;
  const KernelPlan& kernel_plan_;
  const Dft dft_;
  const LineFft fft_;
  const int64_t lines_;  // Of one block.
  const int threads_;
  const Value shared_;
};

}  // namespace

void EmitGpuFft(FusionJob& job) { job.Add(FftKernel(job).Emit()); }

}  // namespace hilo
