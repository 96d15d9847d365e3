// Lets the bare interpreter run LAPACK's routines and the FFT, as the platform `interpreter` does.
#ifndef HILO_TOOLS_DEBUGGER_MISCOMPILE_LIBRARY_CALLS_H_
#define HILO_TOOLS_DEBUGGER_MISCOMPILE_LIBRARY_CALLS_H_

#include "absl/status/statusor.h"
#include "passes/values/trials.h"

namespace hilo::debug {

absl::StatusOr<values::CustomCallHandler> HostLibraryCalls();

}  // namespace hilo::debug

#endif  // HILO_TOOLS_DEBUGGER_MISCOMPILE_LIBRARY_CALLS_H_
