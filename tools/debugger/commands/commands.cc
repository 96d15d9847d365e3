#include "tools/debugger/commands/commands.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "ir/formats/file.h"
#include "ir/status.h"
#include "tools/cli/process.h"

namespace hilo::debug {
namespace {

constexpr char kSummary[] = "Finds the instruction behind a wrong result, or the memory of a peak.";

constexpr char kExamples[] = R"(  hilo-debug nan model.hlo --inputs=in.npz --html=nan.html
  hilo-debug determinism model.hlo --platform=cuda --runs=10
  hilo-debug diverge model.hlo --platform=cuda --reference_platform=cpu
  hilo-debug passes xla_dumps --inputs=in.npz
  hilo-debug memory model.hlo --html=memory.html
  hilo-debug reduce model.hlo --script=./still-fails -o small.hlo
  hilo-debug log checks.log
)";

absl::Status Write(const Answer& answer, const std::string& report, const std::string& html) {
  if (report != "-" && html != "-") HILO_RETURN_IF_ERROR(WriteFile("-", answer.text));
  if (!report.empty()) HILO_RETURN_IF_ERROR(WriteFile(report, answer.report()));
  return html.empty() ? absl::OkStatus() : WriteFile(html, answer.page().Html());
}

}  // namespace

int RunCommandLine(int argc, char** argv) {
  cli::Flags flags("hilo-debug", kSummary, kExamples);
  std::vector<Subcommand> commands;
  for (const auto add : kCommands) commands.push_back(add(flags));
  std::string report;
  std::string html;
  for (const Subcommand& command : commands) {
    command.flags->Add("report", &report, "OUT.json", "Saves the answer for a script");
    command.flags->Add("html", &html, "OUT.html", "Draws the answer as a web page");
  }
  if (const std::optional<int> status = flags.Parse(argc, argv)) return *status;

  const Subcommand& command =
      *std::ranges::find_if(commands, [](const Subcommand& c) { return c.flags->chosen(); });
  const std::string misuse = command.find_misuse ? command.find_misuse() : "";
  if (!misuse.empty()) return cli::UsageError(misuse);
  cli::Files files = command.files();
  files.Writes("--report", report);
  files.Writes("--html", html);
  if (const absl::Status status = files.Check(); !status.ok()) return cli::Finish(status);
  const absl::StatusOr<Answer> answer = command.run();
  const absl::Status status = answer.ok() ? Write(*answer, report, html) : answer.status();
  return status.ok() && answer->check_fired ? cli::kExitCheckFired : cli::Finish(status);
}

}  // namespace hilo::debug
