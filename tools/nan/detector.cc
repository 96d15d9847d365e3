#include "tools/nan/detector.h"

#include <cstdio>
#include <optional>
#include <string_view>

#include "ir/status.h"
#include "tools/exec/team.h"
#include "tools/nan/diagnose.h"
#include "tools/nan/findings.h"

namespace hilo::run {
namespace {

using Level = DetectOptions::Level;

void AddLevel(cli::Flags& flags, std::string name, Level& level, std::string help) {
  flags.AddParsed(std::move(name), "warning|fail", std::move(help),
                  [&level](std::string_view text) {
                    if (text != "warning" && text != "fail") {
                      return InvalidArgument("expected warning or fail, got '", text, "'");
                    }
                    level = text == "fail" ? Level::kFail : Level::kWarning;
                    return absl::OkStatus();
                  });
}

Level LevelFor(const DetectOptions& options, Special special) {
  return special == Special::kNan ? options.nan : options.inf;
}

bool IsSameEvent(const Birth& a, const Birth& b) {
  return a.place.instruction == b.place.instruction && a.iterations == b.iterations &&
         a.replica == b.replica && a.partition == b.partition;
}

// Makes a replay only if there is something to look for.
absl::StatusOr<Verdict> Judge(const DetectOptions& options, Specials seen,
                              absl::FunctionRef<absl::StatusOr<Replay>()> make_replay) {
  Verdict verdict;
  std::optional<Replay> replay;
  std::optional<Birth> told;  // The infinity behind the NaN.
  for (const Special special : {Special::kNan, Special::kInf}) {
    const Level level = LevelFor(options, special);
    if (level == Level::kOff || !seen.CallsForSearch(special)) continue;
    if (!replay) {
      HILO_ASSIGN_OR_RETURN(replay, make_replay());
    }
    HILO_ASSIGN_OR_RETURN(const Diagnosis diagnosis, Diagnose(*replay, seen, {.special = special}));
    if (!diagnosis.origin) continue;
    verdict.findings.push_back(FindingsOf(diagnosis)[0]);
    verdict.fails |= level == Level::kFail;
    if (!told || !IsSameEvent(*told, *diagnosis.origin)) verdict.text += Describe(diagnosis);
    told = diagnosis.cause;
  }
  return verdict;
}

}  // namespace

void AddDetectFlags(cli::Flags& flags, DetectOptions& options) {
  AddLevel(flags, "detect_nan", options.nan, "Names the origin of a NaN in the results");
  AddLevel(flags, "detect_inf", options.inf, "Names the origin of an infinity that reaches them");
}

absl::StatusOr<Job> RunScreenedJob(Request request, const Executable& executable,
                                   const Arguments& arguments, Specials& seen) {
  request.make_result_check = [&](const Client& client, int device) -> absl::StatusOr<ResultCheck> {
    HILO_ASSIGN_OR_RETURN(Screen screen, Screen::Create(client, executable, device));
    return [&seen, screen = std::move(screen)](absl::Span<const Buffer> results) -> absl::Status {
      HILO_ASSIGN_OR_RETURN(const Specials found, screen.Check(results));
      seen |= found;
      return absl::OkStatus();
    };
  };
  HILO_ASSIGN_OR_RETURN(Job job, RunJob(request, executable, arguments));
  if (request.world != nullptr) seen |= FindSpecials(Literal::Tuple(job.outcome.results));
  return job;
}

absl::StatusOr<Job> RunJobAndDetect(const Request& request, const DetectOptions& options,
                                    const Executable& executable, Arguments arguments) {
  if (!options.any()) return RunJob(request, executable, std::move(arguments));
  Specials seen;
  HILO_ASSIGN_OR_RETURN(Job job, RunScreenedJob(request, executable, arguments, seen));
  const auto make_replay = [&] { return ReplayOf(request, executable, arguments); };
  HILO_ASSIGN_OR_RETURN(Verdict verdict, Judge(options, seen, make_replay));
  if (!verdict.findings.empty() && FirstRank(request) == 0) {
    std::fputs(StrCat(verdict.fails ? "error: " : "warning: ", verdict.text).c_str(), stderr);
  }
  job.report.findings = std::move(verdict.findings);
  job.check_fired |= verdict.fails;
  return job;
}

absl::StatusOr<Detector> Detector::Create(const Request& request, const DetectOptions& options,
                                          const Client& client, const Executable& executable) {
  HILO_ASSIGN_OR_RETURN(Screen screen, Screen::Create(client, executable, request.load.device));
  return Detector(request, options, client, executable, std::move(screen));
}

absl::StatusOr<Verdict> Detector::Check(absl::Span<const Buffer> arguments,
                                        absl::Span<const Buffer> results) const {
  HILO_ASSIGN_OR_RETURN(const Specials seen, screen_.Check(results));
  return Judge(options_, seen, [&] { return ReplayOf(request_, executable_, client_, arguments); });
}

}  // namespace hilo::run
