// Lets LAPACK read and write matrices in the order that they are in.
#ifndef HILO_PASSES_SIMPLIFY_LAPACK_TRANSPOSES_H_
#define HILO_PASSES_SIMPLIFY_LAPACK_TRANSPOSES_H_

#include "absl/status/statusor.h"
#include "ir/module.h"

namespace hilo {

// LAPACK's matrices are column-major and Hilo's are row-major, so a call comes between transposes.
// This folds them into the flags of trsm and potrf, in a module without layouts.
//
// Leaves alone getrf and geqrf, which have no such flag, and the routines for eigenvectors and
// singular vectors, whose signs would change.
absl::StatusOr<bool> FoldLapackTransposes(Module& module);

}  // namespace hilo

#endif  // HILO_PASSES_SIMPLIFY_LAPACK_TRANSPOSES_H_
