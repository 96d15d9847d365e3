// Reducers that only choose among their arguments, as an argmax does.
#ifndef HILO_IR_SELECTION_H_
#define HILO_IR_SELECTION_H_

#include "ir/computation.h"

namespace hilo {

// Whether `reducer` is such a choice, with f(a, b) = f(b, a) and f(a, a) = a.
//
// A choice by comparisons sees only how each pair of parameters is ordered, so a few samples stand
// for all arguments. "The larger value, and of equal ones the lower index" passes if it also says
// which NaN wins. "The larger value, and of equal ones the first" does not.
bool IsSymmetricSelection(const Computation& reducer);

}  // namespace hilo

#endif  // HILO_IR_SELECTION_H_
