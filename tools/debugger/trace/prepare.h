// Brings a module to the small part of HLO that the instrumenters know.
#ifndef HILO_TOOLS_DEBUGGER_TRACE_PREPARE_H_
#define HILO_TOOLS_DEBUGGER_TRACE_PREPARE_H_

#include <memory>

#include "absl/status/statusor.h"
#include "ir/collective_groups.h"
#include "ir/module.h"

namespace hilo::debug::trace {

// A copy that gives the same values, with no call, fusion, async pair, layout or donation, and with
// the operations that have parts of their own (a batch norm, a scan) taken apart. No arithmetic is
// simplified, and each instruction's first origin is the one of `module` that it stands for.
//
// FFTs and factorizations stay whole: each mixes all that it reads, so a trace gains nothing
// inside.
//
// No float gets out of the condition of a loop, so the instrumenters leave those alone. With
// `loop_tests`, one that computes with floats moves to the end of the body, where they see it.
//
// Refuses loops and branches that are nested too deeply for the instrumenters' stack.
absl::StatusOr<std::unique_ptr<Module>> Prepare(const Module& module, Mesh mesh, bool loop_tests);

}  // namespace hilo::debug::trace

#endif  // HILO_TOOLS_DEBUGGER_TRACE_PREPARE_H_
