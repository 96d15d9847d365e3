// Takes the tests for padding out of the innermost loop of a convolution.
#ifndef HILO_PASSES_FUSION_PAD_CONVOLUTIONS_H_
#define HILO_PASSES_FUSION_PAD_CONVOLUTIONS_H_

#include "absl/status/statusor.h"
#include "ir/module.h"

namespace hilo {

// Gives each convolution that gets a tiled kernel an input that is already padded and dilated. One
// more pass over the input costs less than a test for each multiply, unless the padded input
// would have more elements than there are multiplies.
absl::StatusOr<bool> PadConvolutions(Module& module);

}  // namespace hilo

#endif  // HILO_PASSES_FUSION_PAD_CONVOLUTIONS_H_
