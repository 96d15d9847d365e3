// The steps that hilo-run and hilo-exec share, once there is an executable: run, compare, deliver.
#ifndef HILO_TOOLS_RUN_JOB_H_
#define HILO_TOOLS_RUN_JOB_H_

#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "tools/run/report.h"
#include "tools/run/request.h"
#include "tools/run/session.h"

namespace hilo::run {

// All that a run has to tell. Nothing has been written yet.
struct Job {
  Executable executable;
  Outcome outcome;
  Report report;
  std::unique_ptr<Profile> profile;  // With --profile.
  bool check_fired = false;          // The tool is to exit with status 3.
};

// Refuses a file that a run on `ranks` ranks could not write, or would lose, before time is spent.
absl::Status CheckFiles(const Request& request, int64_t ranks);

// Loads the executable and does the repeats. The report's compile_seconds has the load alone.
absl::StatusOr<Job> RunJob(const Request& request, const Executable& executable,
                           Arguments arguments);

// Runs `reference`, which is compiled for ForReference(request), and says how the results differ.
absl::Status CompareWithReference(const Request& request, const Executable& reference,
                                  const Arguments& arguments, Job& job);

// Says how the result differs from the one that a snapshot recorded. Nobody asked for this check,
// so it leaves the exit status alone.
void CompareWithSnapshot(const Request& request, const Literal& recorded, const Job& job);

// Writes the files and prints the results, or else the error. Returns the tool's exit status.
int Deliver(const Request& request, const absl::StatusOr<Job>& job);

}  // namespace hilo::run

#endif  // HILO_TOOLS_RUN_JOB_H_
