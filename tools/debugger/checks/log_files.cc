#include "tools/debugger/checks/log_files.h"

#include <algorithm>
#include <cstdio>
#include <string>

#include "ir/formats/file.h"
#include "ir/status.h"
#include "tools/cli/files.h"

namespace hilo::debug {
namespace {

constexpr int64_t kBuffersShown = 8;

absl::Status Save(const CheckLog& log, const std::string& path, int64_t rank) {
  if (path.empty()) return absl::OkStatus();
  HILO_ASSIGN_OR_RETURN(const std::string bytes, log.Save());
  return WriteFile(run::LogPathOfRank(path, rank), bytes);
}

std::string Summary(const run::Options& request, const CheckLog& log, std::string_view prefix) {
  std::string text;
  if (log.sites->empty() && !request.compile.check_filter.empty()) {
    StrAppend(text, prefix, "warning: nothing was checked: no command with an array to check ",
              "matches '", request.compile.check_filter, "'\n");
  }
  if (std::ranges::any_of(log.entries, [](const CheckEntry& e) { return e.folded_runs > 0; })) {
    StrAppend(text, prefix, "note: the log is full, so later trips of some checksums share one ",
              "entry; --check_filter leaves more room for fewer commands\n");
  }
  const std::string buffers = DescribeNonFinite(log, kBuffersShown);
  if (!request.float_check_log.empty() && !buffers.empty()) {
    StrAppend(text, prefix, "float check: the first buffers with a NaN or an infinity\n", buffers);
  }
  return text;
}

}  // namespace

absl::Status RequireChecks(const run::Options& request, const Executable& executable) {
  const CompileOptions& options = executable.options();
  const auto require = [&](const std::string& log, bool is_compiled_in, std::string_view flag) {
    if (log.empty()) return absl::OkStatus();
    if (options.platform == Platform::kInterpreter) {
      return InvalidArgument(flag, " needs kernels to check, and the interpreter has none; ",
                             "use --platform=cpu");
    }
    if (is_compiled_in) return absl::OkStatus();
    return InvalidArgument("the executable has no kernels for ", flag, "; make it with hilo-opt ",
                           flag, " --stage=executable");
  };
  HILO_RETURN_IF_ERROR(require(request.float_check_log, options.float_check, "--float_check"));
  HILO_RETURN_IF_ERROR(require(request.checksum_log, options.checksums, "--checksums"));
  const bool wants_log = !request.float_check_log.empty() || !request.checksum_log.empty();
  const std::string& filter = request.load.save_filter;
  if (wants_log && !filter.empty() && filter != options.check_filter) {
    return InvalidArgument("the executable's checks are fixed; give --check_filter to hilo-opt");
  }
  return absl::OkStatus();
}

absl::Status WriteCheckLogs(const run::Options& request, std::span<const CheckLog> logs) {
  if (request.float_check_log.empty() && request.checksum_log.empty()) return absl::OkStatus();
  const bool is_shared = cli::IsSameOutput(request.float_check_log, request.checksum_log);
  for (int64_t rank = 0; rank < std::ssize(logs); ++rank) {
    const CheckLog& log = logs[rank];
    const std::string prefix = logs.size() > 1 ? StrCat("rank ", rank, ": ") : "";
    std::fputs(Summary(request, log, prefix).c_str(), stderr);
    if (is_shared) {
      HILO_RETURN_IF_ERROR(Save(log, request.float_check_log, rank));
    } else {
      HILO_RETURN_IF_ERROR(Save(log.Only(CheckKind::kFloat), request.float_check_log, rank));
      HILO_RETURN_IF_ERROR(Save(log.Only(CheckKind::kChecksum), request.checksum_log, rank));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<CheckLog> ReadLogFile(const std::string& path) {
  HILO_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path));
  absl::StatusOr<CheckLog> log = CheckLog::Load(bytes);
  HILO_RETURN_IF_ERROR(WithContext(log.status(), path));
  return log;
}

}  // namespace hilo::debug
