// The counter-based generators Threefry-2x32-20 and Philox-4x32-10, with their blocks laid out in
// arrays as XLA lays them out.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numbers>
#include <utility>

#include "ir/interpreter/operations.h"
#include "ir/rng_state.h"
#include "ir/status.h"

namespace hilo::interpreter {
namespace {

uint32_t Low(uint64_t x) { return static_cast<uint32_t>(x); }
uint32_t High(uint64_t x) { return static_cast<uint32_t>(x >> 32); }
uint64_t Join(uint32_t low, uint32_t high) { return uint64_t{high} << 32 | low; }

uint64_t Threefry(uint64_t key, uint64_t counter) {
  constexpr int kRotations[8] = {13, 15, 26, 6, 17, 29, 16, 24};
  const uint32_t keys[3] = {Low(key), High(key), Low(key) ^ High(key) ^ 0x1bd11bda};
  uint32_t x = Low(counter) + keys[0];
  uint32_t y = High(counter) + keys[1];
  for (int round = 0; round < 20; ++round) {
    x += y;
    y = std::rotl(y, kRotations[round % 8]) ^ x;
    if (round % 4 != 3) continue;
    const int injection = round / 4 + 1;
    x += keys[injection % 3];
    y += keys[(injection + 1) % 3] + injection;
  }
  return Join(x, y);
}

std::array<uint64_t, 2> Philox(uint64_t key, __uint128_t counter) {
  uint64_t first = static_cast<uint64_t>(counter);
  uint64_t second = static_cast<uint64_t>(counter >> 64);
  for (int round = 0; round < 10; ++round) {
    const uint64_t p = uint64_t{0xd2511f53} * Low(first);
    const uint64_t q = uint64_t{0xcd9e8d57} * Low(second);
    first = Join(High(q) ^ High(first) ^ Low(key), Low(q));
    second = Join(High(p) ^ High(second) ^ High(key), Low(p));
    key = Join(Low(key) + 0x9e3779b9, High(key) + 0xbb67ae85);
  }
  return {first, second};
}

// A block gives two 32-bit words, for neighbours along the first even dimension or else the
// longest. Returns the number of blocks used.
int64_t FillByThreefry(uint64_t key, uint64_t counter, Literal& bits) {
  const int64_t count = bits.shape().element_count();
  if (BitWidth(bits.shape().type()) == 64) {
    for (int64_t i = 0; i < count; ++i) bits.SetBits(i, Threefry(key, counter + i));
    return count;
  }
  if (count == 0) return 0;
  const Int64s sizes = bits.shape().rank() == 0 ? Int64s{1} : bits.shape().dimensions();
  auto split = std::ranges::find_if(sizes, [](int64_t size) { return size % 2 == 0; });
  if (split == sizes.end()) split = std::ranges::max_element(sizes);
  const int64_t length = *split;
  const int64_t inner = RowMajorStrides(sizes)[split - sizes.begin()];
  const int64_t pairs = CeilDiv(length, 2);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t along = i / inner % length;
    const uint64_t block =
        Threefry(key, counter + (i / inner / length * pairs + along / 2) * inner + i % inner);
    bits.SetBits(i, along % 2 ? High(block) : Low(block));
  }
  return count / length * pairs;
}

int64_t FillByPhilox(uint64_t key, __uint128_t counter, Literal& bits) {
  const int64_t count = bits.shape().element_count();
  const int per_block = BitWidth(bits.shape().type()) == 64 ? 2 : 4;
  for (int64_t i = 0; i < count; ++i) {
    const std::array<uint64_t, 2> block = Philox(key, counter + i / per_block);
    bits.SetBits(i, per_block == 2 ? block[i % 2] : block[i % 4 / 2] >> (i % 2 * 32));
  }
  return CeilDiv(count, per_block);
}

// An element from a block, with each step rounded to T.
template <typename T>
T Draw(std::array<uint64_t, 2> block, bool normal, T a, T b) {
  constexpr int kDigits = std::numeric_limits<T>::digits;
  const T u = std::ldexp(static_cast<T>(block[0] >> (64 - kDigits)), -kDigits);
  const T v = std::ldexp(static_cast<T>(block[1] >> (64 - kDigits)), -kDigits);
  if (!normal) return a + u * (b - a);
  return a + b * (std::sqrt(-2 * std::log(1 - u)) * std::cos(2 * std::numbers::pi_v<T> * v));
}

}  // namespace

// The state is u64[2] or u64[3]: the key, then the counter.
absl::StatusOr<Literal> RngBitGenerator(const Instruction& generator, const Literal& state) {
  const bool gives_state = generator.shape().is_tuple();
  const Shape& shape = gives_state ? generator.shape().element(1) : generator.shape();
  if (BitWidth(state.shape().type()) != 64 || state.shape().rank() != 1 ||
      state.shape().dimension(0) < 2 || IsComplex(shape.type())) {
    return Unimplemented(generator.name(), ": rng-bit-generator from ", state.shape(), " to ",
                         shape, " is not supported; the state must be u64[2] or u64[3]");
  }
  HILO_ASSIGN_OR_RETURN(Literal bits, Literal::Create(shape));
  Literal next = state;
  const uint64_t key = state.GetBits(0);
  if (generator.Get(attr::kRngAlgorithm) == RngAlgorithm::kThreeFry) {
    next.SetBits(1, state.GetBits(1) + FillByThreefry(key, state.GetBits(1), bits));
  } else {
    const bool is_long = state.shape().dimension(0) > 2;  // Else the key is also the high half.
    __uint128_t counter = __uint128_t{state.GetBits(is_long ? 2 : 0)} << 64 | state.GetBits(1);
    counter += FillByPhilox(key, counter, bits);
    next.SetBits(1, static_cast<uint64_t>(counter));
    if (is_long) next.SetBits(2, static_cast<uint64_t>(counter >> 64));
  }
  return gives_state ? Literal::Tuple({std::move(next), bits}) : bits;
}

absl::StatusOr<Literal> Rng(const Instruction& rng, Operands operands, __uint128_t& state) {
  const ElementType type = rng.shape().type();
  const bool normal = rng.Get(attr::kDistribution) == "rng_normal";
  HILO_ASSIGN_OR_RETURN(Literal result, Literal::Create(rng.shape()));
  const double a = operands[0].GetDouble(0);
  const double b = operands[1].GetDouble(0);
  for (int64_t i = 0; i < rng.shape().element_count(); ++i) {
    const std::array<uint64_t, 2> block = Philox(kRngKey, state++);
    if (IsFloat(type)) {
      result.SetDouble(i, type == ElementType::kF64
                              ? Draw(block, normal, a, b)
                              : Draw(block, normal, static_cast<float>(a), static_cast<float>(b)));
      if (!normal && result.GetDouble(i) >= b) result.SetDouble(i, a);  // It was rounded up.
    } else {
      const uint64_t low = operands[0].GetInteger(0);
      const uint64_t range = operands[1].GetInteger(0) - low + (type == ElementType::kPred);
      result.SetBits(i, low + block[0] % std::max<uint64_t>(range, 1));
    }
  }
  return result;
}

Literal RngGetAndUpdateState(const Instruction& update, __uint128_t& state) {
  const __uint128_t old =
      std::exchange(state, state + static_cast<uint64_t>(update.Get(attr::kDelta)));
  return Literal::FromIntegers(Shape(ElementType::kU64, {2}),
                               {static_cast<int64_t>(old), static_cast<int64_t>(old >> 64)});
}

}  // namespace hilo::interpreter

namespace hilo {

// For one seed, Philox maps each pair of a run and a rank to a value of its own.
std::array<uint64_t, 2> InitialRngState(uint64_t seed, uint64_t run, int64_t rank) {
  return interpreter::Philox(seed, __uint128_t{static_cast<uint64_t>(rank)} << 64 | run);
}

}  // namespace hilo
