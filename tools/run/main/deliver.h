// The frame that hilo-run and hilo-exec share: do a job, then print its results and write its
// files.
#ifndef HILO_TOOLS_RUN_MAIN_DELIVER_H_
#define HILO_TOOLS_RUN_MAIN_DELIVER_H_

#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "tools/debugger/finding.h"
#include "tools/run/job.h"

namespace hilo::run {

// Runs the job, and adds what the debugger finds to `findings`.
using Work = absl::FunctionRef<absl::StatusOr<Job>(std::vector<debug::Finding>& findings)>;

// Does `work`, on every process under MPI, and delivers the job or its error. Returns the tool's
// exit status.
int RunAndDeliver(Request& request, Work work);

}  // namespace hilo::run

#endif  // HILO_TOOLS_RUN_MAIN_DELIVER_H_
