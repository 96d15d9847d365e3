// What --collectives=mpi adds to a run: each process is one rank, and rank 0 speaks for all.
// Without that flag the team is this process, and these do nothing.
#ifndef HILO_TOOLS_RUN_TEAM_H_
#define HILO_TOOLS_RUN_TEAM_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "ir/module.h"
#include "tools/run/request.h"

namespace hilo::run {

struct Job;
struct Outcome;

// Joins the team, does `work`, and delivers the job. An error on one rank ends all with that error.
// Returns the tool's exit status.
int WorkAsTeam(Request& request, absl::FunctionRef<absl::StatusOr<Job>()> work);

// Fails on every rank unless all have the same module and the same flags that decide what runs. A
// module for one replica gets a replica on each process, if `may_replicate`.
absl::Status AgreeOnRun(Request& request, const Module& module, bool may_replicate);

// The first rank that this process runs.
int64_t FirstRank(const Request& request);

// Replaces this process's results and logs by those of all the ranks. Other processes than the
// first get them only if request.share_results, and else get none.
absl::Status GatherOutcome(const Request& request, Outcome& outcome);

}  // namespace hilo::run

#endif  // HILO_TOOLS_RUN_TEAM_H_
