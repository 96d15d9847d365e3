// Gives each instruction of a fused kernel a command of its own, so that a check can tell them
// apart.
//
// Each is followed by a relay: a host call that copies its value, and from which its users read.
// ProbedValues the value on the side would not do. The simplifier could still compute it in another
// shape or merge it with a twin, and fusion would make all the values outputs of one kernel again.
//
// A relay has the provenance of its instruction, so a view, which needs no kernel, has a command
// too.
#ifndef HILO_TOOLS_DEBUGGER_VALUES_UNFUSE_H_
#define HILO_TOOLS_DEBUGGER_VALUES_UNFUSE_H_

#include <memory>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "ir/module.h"
#include "runtime/custom_call.h"

namespace hilo::debug {

// A copy of `module` that gives the same values, with a relay after each instruction that
// `is_chosen` accepts.
absl::StatusOr<std::unique_ptr<Module>> Unfuse(
    const Module& module, absl::FunctionRef<bool(const Instruction&)> is_chosen);

// A client needs this to run the copy.
absl::Status RegisterRelay(Platform platform, CustomCallRegistry& custom_calls);

}  // namespace hilo::debug

#endif  // HILO_TOOLS_DEBUGGER_VALUES_UNFUSE_H_
