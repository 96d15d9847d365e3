// The generator behind the opcodes rng and rng-get-and-update-state, whose bits XLA leaves open.
//
// Its state is a 128-bit counter. Element i of an rng is made from the Philox block of counter + i,
// and the counter then grows by the number of elements.
#ifndef HILO_IR_RNG_STATE_H_
#define HILO_IR_RNG_STATE_H_

#include <array>
#include <cstdint>

namespace hilo {

inline constexpr uint64_t kRngKey = 0x243f6a8885a308d3;  // The first bits of pi's fraction.

// The counter, low half first, with which one rank starts one run. These starts are scattered over
// all 2^128 values, so no two runs draw the same blocks, and none waits for the end of another.
std::array<uint64_t, 2> InitialRngState(uint64_t seed, uint64_t run, int64_t rank);

}  // namespace hilo

#endif  // HILO_IR_RNG_STATE_H_
