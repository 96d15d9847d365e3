#include "tools/debugger/commands/log_file.h"

#include "ir/formats/file.h"
#include "ir/status.h"

namespace hilo::debug {

absl::StatusOr<CheckLog> ReadLogFile(const std::string& path) {
  HILO_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path));
  absl::StatusOr<CheckLog> log = CheckLog::Load(bytes);
  HILO_RETURN_IF_ERROR(WithContext(log.status(), path));
  return log;
}

std::string DescribePlace(const std::string& source_file, int64_t source_line,
                          Int64Span iterations) {
  std::vector<std::string> parts;
  if (!source_file.empty()) parts.push_back(StrCat(source_file, ":", source_line));
  if (!iterations.empty()) parts.push_back(StrCat("trip ", StrJoin(iterations)));
  return StrJoin(parts, ", ");
}

std::string NameAndPlace(const run::Finding& finding) {
  const std::string place =
      DescribePlace(finding.source_file, finding.source_line, finding.iterations);
  return place.empty() ? finding.instruction : StrCat(finding.instruction, " (", place, ")");
}

PathNode NodeFor(const CheckLog& log, const CheckEntry& entry, Tone tone) {
  const CheckSite& site = log.site(entry);
  const bool is_input = site.role == CheckRole::kInput;
  return {is_input ? StrCat(site.shape, ", into ", site.instruction)
                   : StrCat(site.instruction, " = ", site.shape),
          DescribePlace(site.source_file, site.source_line, entry.iterations),
          {StrCat(Name(site.role), " ", site.buffer, " of ", site.command, ": ",
                  DescribeValues(site.kind, entry))},
          tone};
}

}  // namespace hilo::debug
