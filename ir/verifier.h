// Checks that a module means something. Every pass and back end may assume that it passed.
#ifndef HILO_IR_VERIFIER_H_
#define HILO_IR_VERIFIER_H_

#include <optional>
#include <string>

#include "absl/status/status.h"
#include "ir/module.h"

namespace hilo {

// What is wrong, and where in the text, if the module came from one.
struct Diagnostic {
  TextPosition position;
  std::string message;
};

// The first fault: in shapes, attributes, calls, async pairs, the schedule or aliasing.
std::optional<Diagnostic> FindFault(const Module& module);

// Likewise, for callers that have no text to point into.
absl::Status Verify(const Module& module);

namespace internal {

// XLA accepts wrong shapes on arithmetic in a computation that the entry never reaches, so the
// functions above do too. This finds them, for a caller that is about to work on every computation.
bool HasFaultInUnreachableCode(const Module& module);

}  // namespace internal

}  // namespace hilo

#endif  // HILO_IR_VERIFIER_H_
