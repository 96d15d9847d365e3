#include "codegen/kernel/line_fft.h"

#include <algorithm>
#include <bit>
#include <complex>
#include <span>

#include "absl/functional/function_ref.h"
#include "codegen/kernel/butterflies.h"

namespace hilo {
namespace {

// The code of a butterfly grows with the square of a prime radix, so a larger one gets loops. The
// bound is for compile time, and was not measured.
constexpr int64_t kLargestUnrolledRadix = 13;

template <typename T>
Value Table(KernelBuilder& b, const std::vector<T>& values) {
  const std::span<const std::byte> bytes = std::as_bytes(std::span(values));
  return b.ConstantTable({bytes.data(), bytes.size()});
}

// A table of `count` complex constants, whose parts have `bits`.
Value ComplexTable(KernelBuilder& b, int bits, int64_t count,
                   absl::FunctionRef<std::complex<double>(int64_t)> entry) {
  std::vector<std::complex<double>> wide;
  for (int64_t i = 0; i < count; ++i) wide.push_back(entry(i));
  if (bits == 64) return Table(b, wide);
  return Table(b, std::vector<std::complex<float>>(wide.begin(), wide.end()));
}

ComplexValue LookUp(Value table, Type type, Value i) {
  KernelBuilder& b = table.builder();
  return {b.Load(type.scalar(), table, i * 2, {.invariant = true}),
          b.Load(type.scalar(), table, i * 2 + 1, {.invariant = true})};
}

// Leaves a gap after every 8, 64 and 512 slots. So a stride of any power of 8 becomes odd.
template <typename Number>
Number WithGaps(Number slot) {
  return slot + (slot >> 3) + (slot >> 6) + (slot >> 9);
}

ComplexValue Exchanged(ComplexValue z) { return {z.imag, z.real}; }

// In rising order, since the last pass needs no twiddles. A butterfly of radix 8 has 16 registers
// of data, so a processor with only 16 uses it at most once, in place of a 4 and a 2.
Int64s Radices(int64_t length, const Target& target) {
  int twos = std::countr_zero(static_cast<uint64_t>(length));
  length >>= twos;
  Int64s radices;
  const bool has_spare_registers = target.is_gpu() || target.vector_registers > 16;
  while (twos > 0) {
    const bool takes_eight = has_spare_registers ? twos >= 3 && twos != 4 : twos == 3;
    const int bits = takes_eight ? 3 : std::min(twos, 2);
    radices.push_back(int64_t{1} << bits);
    twos -= bits;
  }
  for (int64_t prime = 3; length > 1; prime += 2) {
    for (; length % prime == 0; length /= prime) radices.push_back(prime);
  }
  std::ranges::sort(radices);
  return radices;
}

using PutResult = absl::FunctionRef<void(Value k, ComplexValue)>;

// The formulas of CombineEvenAndOdd as loops. The sums and differences wait on the stack.
void EmitLoopedButterfly(const LineMemory& line, int64_t radix, Value span, PutResult put) {
  KernelBuilder& b = span.builder();
  const Type type = line.type();
  const int64_t half = radix / 2;
  const LineMemory terms =
      LineMemory::Dense(b.AllocateStack(2 * radix * type.lanes * type.bits / 8), type);
  const Value roots = ComplexTable(b, type.bits, half * half, [&](int64_t i) {
    return conj(RootOfUnity((i / half + 1) * (i % half + 1), radix));
  });

  const ComplexValue first = line.Load(b.Index(0));
  const Values total = b.For(0, half, 1, {first.real, first.imag}, [&](Value j, ValueSpan sum) {
    const ComplexValue lower = line.Load((j + 1) * span);
    const ComplexValue upper = line.Load((radix - 1 - j) * span);
    const ComplexValue both = lower + upper;
    terms.Store(j * 2, both);
    terms.Store(j * 2 + 1, lower - upper);
    return Values{sum[0] + both.real, sum[1] + both.imag};
  });
  line.Store(b.Index(0), {total[0], total[1]});

  const Value zero = b.Float(type, 0);
  b.For(0, half, 1, [&](Value k) {
    const Values sums =
        b.For(0, half, 1, {first.real, first.imag, zero, zero}, [&](Value j, ValueSpan sum) {
          const ComplexValue root = LookUp(roots, type, k * half + j);
          const ComplexValue even = ScaleAndAdd(terms.Load(j * 2), root.real, {sum[0], sum[1]});
          const ComplexValue odd = ScaleAndAdd(terms.Load(j * 2 + 1), root.imag, {sum[2], sum[3]});
          return Values{even.real, even.imag, odd.real, odd.imag};
        });
    const MirroredResults results = CombineEvenAndOdd({sums[0], sums[1]}, {sums[2], sums[3]});
    put(k + 1, results.lower);
    put(radix - 1 - k, results.upper);
  });
}

}  // namespace

int64_t LineMemory::BankedPlaneSize(int64_t slots) { return WithGaps(slots); }

Value LineMemory::SlotAddress(Value slot) const {
  KernelBuilder& b = data_.builder();
  if (!plane_) return b.Offset(data_, type_, slot * (2 * type_.lanes));
  return b.Offset(data_, type_, WithGaps(first_slot_ ? first_slot_ + slot : slot));
}

Value LineMemory::RegisterAddress(Value i) const {
  KernelBuilder& b = data_.builder();
  if (!plane_) return b.Offset(data_, type_, i * type_.lanes);
  return b.Offset(SlotAddress(i >> 1), type_, (i & 1) * plane_);
}

LineMemory LineMemory::From(Value slot) const {
  if (!plane_) return Dense(SlotAddress(slot), type_);
  LineMemory view = *this;
  view.first_slot_ = first_slot_ ? first_slot_ + slot : slot;
  return view;
}

Value LineMemory::LoadRegister(Value i) const {
  return data_.builder().Load(type_, RegisterAddress(i), 0);
}

void LineMemory::StoreRegister(Value i, Value value) const {
  data_.builder().Store(Splat(value, type_.lanes), RegisterAddress(i), 0);
}

ComplexValue LineMemory::Load(Value slot) const {
  KernelBuilder& b = data_.builder();
  const Value address = SlotAddress(slot);
  return {b.Load(type_, address, 0), b.Load(type_, address, imaginary_offset())};
}

void LineMemory::Store(Value slot, ComplexValue z) const {
  KernelBuilder& b = data_.builder();
  const Value address = SlotAddress(slot);
  b.Store(Splat(z.real, type_.lanes), address, 0);
  b.Store(Splat(z.imag, type_.lanes), address, imaginary_offset());
}

void EmitButterfly(const LineMemory& line, int64_t radix, Value span, Value twiddles, Value place) {
  KernelBuilder& b = span.builder();
  if (twiddles) twiddles = b.Offset(twiddles, line.type(), place * (2 * (radix - 1)));
  const auto put = [&](Value k, ComplexValue y) {
    line.Store(k * span, twiddles ? y * LookUp(twiddles, line.type(), k - 1) : y);
  };
  if (radix > kLargestUnrolledRadix) return EmitLoopedButterfly(line, radix, span, put);
  std::vector<ComplexValue> x;
  for (int64_t j = 0; j < radix; ++j) x.push_back(line.Load(span * j));
  const std::vector<ComplexValue> y = Butterfly(x);
  line.Store(b.Index(0), y[0]);
  for (int64_t k = 1; k < radix; ++k) put(b.Index(k), y[k]);
}

LineFft::LineFft(KernelBuilder& b, const Dft& dft) : dft_(dft) {
  const int bits = BitWidth(ComponentType(dft.type));
  const int64_t n = dft.complex_length();
  int64_t groups = 1;
  for (const int64_t radix : Radices(n, b.target())) {
    FftPass& pass = passes_.emplace_back(FftPass{radix, n / groups / radix, groups});
    groups *= radix;
    if (pass.span == 1) continue;
    pass.twiddles = ComplexTable(b, bits, pass.span * (radix - 1), [&](int64_t i) {
      return RootOfUnity(i / (radix - 1) * (i % (radix - 1) + 1), pass.span * radix);
    });
  }

  std::vector<int32_t> slots(n + 1);  // Frequency n is frequency 0 again.
  for (int64_t frequency = 0; frequency < n; ++frequency) {
    for (const FftPass& pass : passes_) {
      slots[frequency] += static_cast<int32_t>(frequency / pass.groups % pass.radix * pass.span);
    }
  }
  slot_table_ = Table(b, slots);
  if (dft.packs_pairs()) {
    unpacking_roots_ =
        ComplexTable(b, bits, n + 1, [&](int64_t k) { return RootOfUnity(k, dft.length); });
  }
}

int64_t LineFft::preparations() const {
  return dft_.is_inverse && dft_.packs_pairs() ? dft_.complex_length() / 2 + 1 : 0;
}

double LineFft::Cycles() const {
  int64_t per_slot = dft_.packs_pairs() ? 4 : 1;
  for (const FftPass& pass : passes_) per_slot += pass.radix <= 8 ? 3 : pass.radix / 2;
  return static_cast<double>(per_slot * slots());
}

Value LineFft::SlotOfFrequency(Value frequency) const {
  KernelBuilder& b = frequency.builder();
  return Convert(b.Load(Type::Signed(32), slot_table_, frequency, {.invariant = true}),
                 b.index_type());
}

void LineFft::Put(const LineMemory& line, Value entry, const Element& element) const {
  if (!dft_.is_inverse && dft_.packs_pairs()) return line.StoreRegister(entry, element.real);
  ComplexValue z = {element.real, element.imag ? element.imag : Like(element.real, 0)};
  if (!dft_.is_inverse) return line.Store(entry, z);
  if (!dft_.is_real) return line.Store(entry, Exchanged(z));
  // The spectrum of a real signal is real at frequencies 0 and length / 2, whatever it is given as.
  z.imag = Select(Equal(entry, 0) | Equal(entry * 2, dft_.length), 0, z.imag);
  if (dft_.packs_pairs()) return line.Store(entry, z);
  line.Store(entry, Exchanged(z));
  line.Store(dft_.length - entry, Exchanged(Conjugate(z)));
}

// From the spectrum X of a real signal of length 2h, makes the spectrum Z of its packed pairs:
//
//   sum = X[k] + conj(X[h - k])                Z[k]     = sum + i turned
//   turned = (X[k] - conj(X[h - k])) / w^k     Z[h - k] = conj(sum - i turned)
void LineFft::Prepare(const LineMemory& line, Value preparation) const {
  const Value k = preparation;
  const Value mirror = dft_.complex_length() - k;
  const ComplexValue own = line.Load(k);
  const ComplexValue other = Conjugate(line.Load(mirror));
  const ComplexValue turned = (own - other) * Conjugate(LookUp(unpacking_roots_, line.type(), k));
  const MirroredResults results = CombineEvenAndOdd(own + other, turned);
  line.Store(mirror, Exchanged(Conjugate(results.lower)));
  line.Store(k, Exchanged(results.upper));
}

Element LineFft::Take(const LineMemory& line, Value entry) const {
  const ElementType real_type = ComponentType(dft_.type);
  if (dft_.is_inverse && dft_.packs_pairs()) {
    // The parts are exchanged, so an even entry is the second register of its slot.
    return {real_type, line.LoadRegister(SlotOfFrequency(entry >> 1) * 2 + (~entry & 1))};
  }
  ComplexValue z = line.Load(SlotOfFrequency(entry));
  if (dft_.is_inverse && dft_.is_real) return {real_type, z.imag};
  if (dft_.is_inverse) z = Exchanged(z);
  if (dft_.packs_pairs()) {
    // The reverse of Prepare: X[k] = (Z[k] + conj(Z[h - k]) - i w^k (Z[k] - conj(Z[h - k]))) / 2.
    const ComplexValue other = Conjugate(line.Load(SlotOfFrequency(dft_.complex_length() - entry)));
    const ComplexValue turned = (z - other) * LookUp(unpacking_roots_, line.type(), entry);
    z = CombineEvenAndOdd(z + other, turned).lower;
    z = {z.real * 0.5, z.imag * 0.5};
  }
  return {dft_.type, z.real, z.imag};
}

}  // namespace hilo
