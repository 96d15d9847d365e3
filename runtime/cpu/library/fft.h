// Fourier transforms of any length in O(n log n), on Eigen's FFT, computed in f64. The compiler
// generates its own, so only saved executables of earlier releases call these.
#ifndef HILO_RUNTIME_CPU_LIBRARY_FFT_H_
#define HILO_RUNTIME_CPU_LIBRARY_FFT_H_

#include <string_view>

#include "absl/status/statusor.h"
#include "runtime/custom_call.h"

namespace hilo {

// The custom call "hilo.fft". It has the operand and result of an fft instruction. Its
// backend_config is the fft_type and the number of transformed dimensions, such as "RFFT 2".
absl::StatusOr<HostCall> MakeFftCall(std::string_view backend_config);

}  // namespace hilo

#endif  // HILO_RUNTIME_CPU_LIBRARY_FFT_H_
