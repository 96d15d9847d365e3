// Saves a transposed convolution from multiplying the zeros between its inputs.
#ifndef HILO_PASSES_FUSION_CONVOLUTION_PHASES_H_
#define HILO_PASSES_FUSION_CONVOLUTION_PHASES_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "ir/module.h"

namespace hilo {

struct ConvolutionPhaseOptions {
  // In multiply-adds. A smaller convolution is not worth compiling several kernels for. This is an
  // estimate.
  int64_t least_work = int64_t{1} << 24;
};

// With an input dilated by s, as in the gradient of a strided convolution, each output sees only
// every s-th tap. So the outputs of one phase are a plain convolution with those taps. Phases with
// equally many taps share a convolution, as further output features, and are then interleaved.
//
// An infinite or NaN weight would have made a NaN with each of those zeros. The pass puts these
// NaNs into the result, so no value changes.
absl::StatusOr<bool> SplitConvolutionPhases(Module& module,
                                            const ConvolutionPhaseOptions& options = {});

}  // namespace hilo

#endif  // HILO_PASSES_FUSION_CONVOLUTION_PHASES_H_
