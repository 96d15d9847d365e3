// Breaks each fft into transforms along one axis (ir/dft.h) that fit in a kernel.
#ifndef HILO_PASSES_EXPAND_FFT_H_
#define HILO_PASSES_EXPAND_FFT_H_

#include "absl/status/statusor.h"
#include "ir/module.h"

namespace hilo {

// The work is O(n log n) for every length. A line that is too long for a kernel is transformed as a
// matrix, by columns and then by rows. A length with a large prime factor becomes a convolution.
// All else that this makes is elemental, and fuses into those kernels.
absl::StatusOr<bool> ExpandFft(Module& module);

}  // namespace hilo

#endif  // HILO_PASSES_EXPAND_FFT_H_
