#include "tools/run/job.h"

#include <algorithm>
#include <cstdio>
#include <string>
#include <utility>

#include "absl/strings/str_format.h"
#include "ir/formats/file.h"
#include "ir/formats/npz_ranks.h"
#include "ir/formats/printer.h"
#include "ir/status.h"
#include "runtime/cpu/machine.h"
#include "tools/cli/process.h"
#include "tools/run/checks.h"
#include "tools/run/team.h"

namespace hilo::run {
namespace {

// "f32[2,50] {0.5, 1, 1.5, 2, 2.5, 3, ...}"
std::string Summarize(const Literal& leaf) {
  constexpr int64_t kElementsShown = 6;
  if (!leaf.shape().is_array()) return leaf.shape().ToString();
  if (leaf.shape().is_scalar()) return StrCat(leaf.shape(), " ", FormatElement(leaf, 0));
  const int64_t count = leaf.shape().element_count();
  std::vector<std::string> elements;
  for (int64_t i = 0; i < std::min(count, kElementsShown); ++i) {
    elements.push_back(FormatElement(leaf, i));
  }
  if (count > kElementsShown) elements.emplace_back("...");
  return StrCat(leaf.shape(), " {", StrJoin(elements, ", "), "}");
}

std::string RankPrefix(size_t rank, size_t ranks) {
  return ranks > 1 ? StrCat("rank ", rank, ", ") : "";
}

// A line for each leaf.
std::string FormatResults(const std::vector<Literal>& results, bool in_full) {
  std::string text;
  for (size_t rank = 0; rank < results.size(); ++rank) {
    int64_t number = 0;
    for (const Literal& leaf : results[rank].Leaves()) {
      StrAppend(text, RankPrefix(rank, results.size()), "result ", number++, ": ",
                in_full ? Print(leaf) : Summarize(leaf), "\n");
    }
  }
  return text;
}

void PrintTimes(const Report& report) {
  std::vector<double> seconds = report.run_seconds;
  std::ranges::sort(seconds);
  absl::FPrintF(stderr, "compiled and loaded in %.3f s; %d runs: median %.4g ms, least %.4g ms\n",
                report.compile_seconds, seconds.size(), 1e3 * seconds[seconds.size() / 2],
                1e3 * seconds[0]);
}

// Says whether `results` are those of `other`, and returns how they are not.
std::optional<std::string> Compare(const Request& request, const std::vector<Literal>& results,
                                   const std::vector<Literal>& wanted, std::string_view other) {
  std::optional<std::string> mismatch;
  for (size_t rank = 0; rank < wanted.size() && !mismatch; ++rank) {
    mismatch = FindMismatch(results[rank], wanted[rank], request.bounds);
    if (mismatch) mismatch = RankPrefix(rank, results.size()) + *mismatch;
  }
  const std::string verdict = StrCat(
      request.compile.platform, mismatch ? " differs from " : " agrees with ", other,
      " (--abs_error_bound=", request.bounds.absolute,
      " --rel_error_bound=", request.bounds.relative, ")\n", mismatch ? *mismatch + "\n" : "");
  std::fputs(verdict.c_str(), stderr);
  return mismatch;
}

// The outputs come last, so that they stay as they were unless all else has gone well.
absl::Status Write(const Request& request, const Job& job) {
  const bool is_quiet = !request.outputs.empty() || request.report == "-" || request.profile == "-";
  if (request.print_literals || !is_quiet) {
    HILO_RETURN_IF_ERROR(
        WriteFile("-", FormatResults(job.outcome.results, request.print_literals)));
  }
  if (request.repeats > 1 && request.report.empty()) PrintTimes(job.report);
  HILO_RETURN_IF_ERROR(WriteCheckLogs(request, job.outcome.logs));
  if (job.profile) {
    HILO_RETURN_IF_ERROR(WriteFile(request.profile, ToTraceJson(*job.profile, job.executable)));
  }
  if (!request.report.empty()) HILO_RETURN_IF_ERROR(WriteFile(request.report, ToJson(job.report)));
  return request.outputs.empty() ? absl::OkStatus()
                                 : WriteNpz(request.outputs, job.outcome.results);
}

}  // namespace

absl::Status CheckFiles(const Request& request, int64_t ranks) {
  if (FirstRank(request) != 0) {
    // Rank 0 writes all else.
    return FilesOf({.file = request.file, .load = request.load, .inputs = request.inputs}).Check();
  }
  // More ranks than this are refused later, unless MPI has started as many.
  if (request.world == nullptr) ranks = std::min<int64_t>(ranks, kMostThreads);
  return FilesOf(request, ranks).Check();
}

absl::StatusOr<Job> RunJob(const Request& request, const Executable& executable,
                           Arguments arguments) {
  HILO_RETURN_IF_ERROR(RequireChecks(request, executable));
  HILO_ASSIGN_OR_RETURN(const Session session, Session::Create(executable, request));
  Job job = {executable};
  if (!request.profile.empty()) job.profile = std::make_unique<Profile>();
  HILO_ASSIGN_OR_RETURN(job.outcome,
                        session.Run(std::move(arguments), request.repeats, job.profile.get()));
  job.report = {.platform = std::string(Name(request.compile.platform)),
                .arch = executable.options().arch,
                .compile_seconds = session.load_seconds(),
                .run_seconds = job.outcome.seconds,
                .temp_bytes = executable.temp_bytes(),
                .kernels = executable.kernel_count(),
                .counters = job.outcome.counters,
                .blas_library = job.outcome.blas_library};
  return job;
}

absl::Status CompareWithReference(const Request& request, const Executable& reference,
                                  const Arguments& arguments, Job& job) {
  const Platform platform = reference.options().platform;
  const absl::StatusOr<std::vector<Literal>> wanted =
      RunOnce(reference, arguments, ForReference(request));
  HILO_RETURN_IF_ERROR(
      WithContext(wanted.status(), StrCat("on the reference platform ", platform)));
  if (FirstRank(request) != 0) return absl::OkStatus();
  job.report.mismatch = Compare(request, job.outcome.results, *wanted, Name(platform));
  job.check_fired |= job.report.mismatch.has_value();
  return absl::OkStatus();
}

void CompareWithSnapshot(const Request& request, const Literal& recorded, const Job& job) {
  if (FirstRank(request) != 0) return;
  Compare(request, job.outcome.results, {recorded}, "the snapshot's result");
}

int Deliver(const Request& request, const absl::StatusOr<Job>& job) {
  if (!job.ok()) return cli::Finish(job.status());
  if (const absl::Status status = Write(request, *job); !status.ok()) return cli::Finish(status);
  return job->check_fired ? cli::kExitCheckFired : cli::kExitOk;
}

}  // namespace hilo::run
