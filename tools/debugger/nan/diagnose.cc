#include "tools/debugger/nan/diagnose.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "ir/status.h"
#include "tools/debugger/trace/find_origin.h"
#include "tools/run/compiler.h"

namespace hilo::debug {
namespace {

absl::StatusOr<run::Outcome> CompileAndRun(const Replay& replay, const run::Options& request,
                                           const Module& module) {
  HILO_ASSIGN_OR_RETURN(const Executable executable, CompileFor(request, module));
  return replay.run(executable, request);
}

absl::StatusOr<Diagnosis> Trace(const Replay& replay, const DiagnoseOptions& options) {
  run::Options request = replay.request;
  request.load.flip_instruction.clear();
  const ModuleRunner run = [&](const Module& module) -> absl::StatusOr<Literal> {
    HILO_ASSIGN_OR_RETURN(const run::Outcome outcome, CompileAndRun(replay, request, module));
    return outcome.results[0];
  };
  return FindOrigin(replay.executable.source(), run,
                    {.special = options.special,
                     .mesh = replay.executable.mesh(),
                     .arguments = replay.arguments,
                     .result = options.result,
                     .others = options.others,
                     .path = options.pictures,
                     .history = options.pictures});
}

// The first buffer in which the checker kernels see such a value, on the first rank that has one.
std::optional<NonFiniteOrigin> FirstSeen(const Replay& replay, Special special) {
  run::Options request = replay.request;
  request.compile.float_check = true;
  const absl::StatusOr<run::Outcome> outcome =
      CompileAndRun(replay, request, replay.executable.source());
  if (!outcome.ok()) return std::nullopt;
  for (int64_t rank = 0; rank < std::ssize(outcome->logs); ++rank) {
    const CheckLog& log = outcome->logs[rank];
    const auto entry = std::ranges::find_if(log.entries, [&](const CheckEntry& e) {
      return (special == Special::kNan ? e.nan_count : e.inf_count) > 0;
    });
    if (entry == log.entries.end()) continue;
    const CheckSite& site = log.site(*entry);
    NonFiniteOrigin origin = {
        .kind = special, .place = site.place, .shape = site.shape, .iterations = entry->iterations};

    origin.SetRank(replay.executable.mesh(), rank);
    return origin;
  }
  return std::nullopt;
}

NonFiniteOrigin AtRoot(const Module& module, Special special) {
  const Instruction& root = *module.entry()->root();
  SourcePlace place = SourcePlaceOf(root);
  place.opcode = Name(root.opcode());
  return {.kind = special, .place = std::move(place), .shape = root.shape().WithoutLayouts()};
}

}  // namespace

absl::StatusOr<Diagnosis> Diagnose(const Replay& replay, Specials seen,
                                   const DiagnoseOptions& options) {
  const Special special = options.special;
  const bool is_suspect = seen.CallsForSearch(special);
  if (!is_suspect && !options.others) return Diagnosis();
  absl::StatusOr<Diagnosis> traced = Trace(replay, options);
  if (!is_suspect || (traced.ok() && (traced->origin || !seen.Has(special)))) return traced;

  Diagnosis diagnosis = {.origin = FirstSeen(replay, special)};
  diagnosis.fallback = traced.ok() ? "the trace did not reproduce it"
                                   : StrCat("the trace failed: ", traced.status().message());
  if (diagnosis.origin) return diagnosis;
  if (!seen.Has(special)) return WithContext(traced.status(), "the trace failed");
  diagnosis.origin = AtRoot(replay.executable.source(), special);
  return diagnosis;
}

}  // namespace hilo::debug
