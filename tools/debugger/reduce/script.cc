#include "tools/debugger/reduce/script.h"

#include <vector>

#include "ir/formats/file.h"
#include "ir/status.h"
#include "ir/system/subprocess.h"

namespace hilo::debug {

// An edit can make a loop endless. `timeout` ends such a run even if this process is gone by then.
absl::StatusOr<int> RunScript(const std::string& command, const std::string& path,
                              const std::string& output, double seconds) {
  std::vector<std::string> words = {"sh", "-c", command + " \"$1\"", "sh", path};
  if (seconds > 0) words.insert(words.begin(), {"timeout", "-s", "KILL", StrCat(seconds)});
  HILO_ASSIGN_OR_RETURN(const SubprocessResult script, RunSubprocess(words));
  HILO_RETURN_IF_ERROR(WriteFile(output, script.output));
  return script.exit_status;
}

}  // namespace hilo::debug
