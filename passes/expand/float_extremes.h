// Lets NCCL and RCCL take the minimum or the maximum of floats across ranks.
#ifndef HILO_PASSES_EXPAND_FLOAT_EXTREMES_H_
#define HILO_PASSES_EXPAND_FLOAT_EXTREMES_H_

#include "absl/status/statusor.h"
#include "ir/module.h"

namespace hilo {

// In HLO a NaN wins a minimum or a maximum, and -0 is less than 0. The libraries promise neither
// for floats. So each basic all-reduce or reduce-scatter of that kind comes to reduce integer keys
// in the order of the floats, which they do exactly:
//
//   float   NaN in a minimum   -inf   -1   -0   0   1   inf   NaN in a maximum
//   key     the least          ...    ...  -1   0   ... ...   the greatest
//
// A NaN loses its payload. Floats of 16 bits travel in 32, since the libraries have no such
// integer.
absl::StatusOr<bool> ReduceFloatExtremesAsIntegers(Module& module);

}  // namespace hilo

#endif  // HILO_PASSES_EXPAND_FLOAT_EXTREMES_H_
