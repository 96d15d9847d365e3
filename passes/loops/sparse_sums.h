// Makes the gradient of a loop that reads or writes a few rows on each trip cost what the loop
// does.
//
// The gradient of reading x[i] is an array of zeros with one row set, and JAX adds all of that to
// the total on each trip. This adds the one row:
//
//   total + dynamic-update-slice(zeros, u, i)   =>   dynamic-update-slice(total, total[i] + u, i)
//
// It does the same for scatters, sums of such terms, branches and inner loops (sparse_term.h), and
// changes no bit. The zeros that it no longer adds would have turned each -0 of the total into +0,
// so the total must hold none. Where that cannot be shown, the loop first runs as written until it
// is so, which nearly always takes one trip or none.
#ifndef HILO_PASSES_LOOPS_SPARSE_SUMS_H_
#define HILO_PASSES_LOOPS_SPARSE_SUMS_H_

#include "absl/status/statusor.h"
#include "ir/module.h"

namespace hilo {

// Takes a simplified module without layouts. If it changes that, it simplifies it again.
absl::StatusOr<bool> AddSparseTermsInPlace(Module& module);

}  // namespace hilo

#endif  // HILO_PASSES_LOOPS_SPARSE_SUMS_H_
