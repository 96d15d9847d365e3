// What --collectives=mpi adds to a run. Each process runs one rank, and rank 0 prints and writes
// for all. Without that flag this process runs every rank, and there is nothing to agree on or
// gather.
#ifndef HILO_TOOLS_RUN_PROCESSES_H_
#define HILO_TOOLS_RUN_PROCESSES_H_

#include <cstdint>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "ir/module.h"
#include "tools/run/options.h"

namespace hilo::run {

struct Job;
struct Outcome;
struct Request;

// Joins MPI, does `work`, and calls `deliver` on rank 0. An error on one rank ends all of them with
// that error. Returns the tool's exit status.
int RunOnEveryProcess(Request& request, absl::FunctionRef<absl::StatusOr<Job>()> work,
                      absl::FunctionRef<absl::Status(const Job&)> deliver);

// Fails on every rank unless all have the same module and the same flags that decide what runs. A
// module for one replica gets a replica on each process, if `may_replicate`.
absl::Status AgreeOnRun(Request& request, const Module& module, bool may_replicate);

// The first rank that this process runs.
int64_t FirstRank(const Options& request);

// Replaces this process's results and logs by those of all the ranks. Other processes than the
// first get them only if request.share_results, and else get none.
absl::Status GatherOutcome(const Options& request, Outcome& outcome);

}  // namespace hilo::run

#endif  // HILO_TOOLS_RUN_PROCESSES_H_
