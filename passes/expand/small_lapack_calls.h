// Replaces calls to LAPACK on small matrices by the operations of ir/small_matrices.h.
#ifndef HILO_PASSES_EXPAND_SMALL_LAPACK_CALLS_H_
#define HILO_PASSES_EXPAND_SMALL_LAPACK_CALLS_H_

#include "absl/status/statusor.h"
#include "ir/module.h"

namespace hilo {

// Does that for trsm, potrf, getrf, geqrf and orgqr, in a module without layouts. A call costs more
// than the arithmetic of a small matrix, keeps its loop from being compiled, and fuses with
// nothing.
//
// The operations do not say in which column a factorization failed. So a call stays if its `info`
// is used for more than JAX's test of success. A malformed call stays too, and is refused later.
// A large getrf stays, but its test of success, which cannot fail, is answered.
absl::StatusOr<bool> ExpandSmallLapackCalls(Module& module);

}  // namespace hilo

#endif  // HILO_PASSES_EXPAND_SMALL_LAPACK_CALLS_H_
