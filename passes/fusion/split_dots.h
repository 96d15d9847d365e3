// Makes parallel work out of dots with a long sum and a small result.
#ifndef HILO_PASSES_FUSION_SPLIT_DOTS_H_
#define HILO_PASSES_FUSION_SPLIT_DOTS_H_

#include "absl/status/statusor.h"
#include "ir/module.h"

namespace hilo {

// Cuts the sum of such a dot, as in the gradient of a narrow layer's weights, into a batch of
// parts:
//
//   dot(f32[4096,64], f32[4096,64])  =>  reduce(dot(f32[8,512,64], f32[8,512,64]))
//
// Threads that divide a small result would each read all of the operands. Now each reads its own
// part. The parts depend on the shapes alone, so the bits do not depend on the threads.
absl::StatusOr<bool> SplitDots(Module& module);

}  // namespace hilo

#endif  // HILO_PASSES_FUSION_SPLIT_DOTS_H_
