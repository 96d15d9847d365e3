#include "codegen/cpu/fft.h"

#include <string>

#include "codegen/cpu/item_loop.h"
#include "codegen/kernel/line_fft.h"
#include "ir/str_cat.h"

namespace hilo {
namespace {

// A pass is a subroutine that takes its sizes as arguments. So a module compiles the code of each
// radix once, however many transforms it has.
void EmitPass(const LineMemory& line, const FftPass& pass) {
  KernelBuilder& b = line.data().builder();
  const bool is_last = !pass.twiddles;
  const std::string name = StrCat("fft_", is_last ? "last_" : "", "radix", pass.radix, "_",
                                  line.type().lanes, "x", +line.type().bits);
  Values arguments = {line.data(), b.Index(pass.groups * pass.radix * pass.span)};
  if (!is_last) arguments.insert(arguments.end(), {b.Index(pass.span), pass.twiddles});

  b.CallSubroutine(name, arguments, [&](ValueSpan parameters) {
    const LineMemory whole = LineMemory::Dense(parameters[0], line.type());
    const Value length = parameters[1];
    const Value span = is_last ? b.Index(1) : parameters[2];
    const Value twiddles = is_last ? Value() : parameters[3];
    b.For(0, length, span * pass.radix, [&](Value group) {
      b.For(0, span, 1, [&](Value place) {
        EmitButterfly(whole.From(group + place), pass.radix, span, twiddles, place);
      });
    });
  });
}

}  // namespace

FusionCode EmitFft(ElementalEmitter& emitter, const KernelPlan& kernel_plan) {
  KernelBuilder& b = emitter.builder();
  const Instruction* hero = kernel_plan.hero;
  const Dft dft = *MatchDft(*hero);
  const LineFft fft(b, dft);
  const ItemArray operand = {hero->operand(0), dft.operand_shape().dimension(1), dft.inner};
  const ItemArray result = {hero, dft.result_shape().dimension(1), dft.inner};
  const ItemBatch batch = {dft.lines(), {operand, result}, fft.Cycles()};

  return EmitItemLoop(emitter, kernel_plan, batch, [&](ItemBlock& block) {
    const int lanes = block.lanes();
    const Value scratch = b.AllocateThreadScratch(fft.slots() * lanes * ByteWidth(dft.type));
    const LineMemory line = LineMemory::Dense(scratch, RegisterType(dft.type).WithLanes(lanes));
    block.Load(operand, [&](Value entry, const Element& x) { fft.Put(line, entry, x); });
    b.For(0, fft.preparations(), 1, [&](Value i) { fft.Prepare(line, i); });
    for (const FftPass& pass : fft.passes()) EmitPass(line, pass);
    block.Store(result, [&](Value entry) { return fft.Take(line, entry); });
  });
}

}  // namespace hilo
