// How a tool ends: with a status and a message, never with a signal.
//
//   int main(int argc, char** argv) {
//     return hilo::cli::RunTool([&] { return hilo::Main(argc, argv); });
//   }
#ifndef HILO_TOOLS_CLI_PROCESS_H_
#define HILO_TOOLS_CLI_PROCESS_H_

#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace hilo::cli {

inline constexpr int kExitOk = 0;
inline constexpr int kExitError = 1;  // Bad input, something unsupported, a failure at run time.
inline constexpr int kExitUsage = 2;
inline constexpr int kExitCheckFired = 3;

// Returns the status that `body` does. An interrupt, a closed pipe, or a lack of memory in any
// thread gives a message and kExitError instead.
int RunTool(absl::FunctionRef<int()> body);

// While this lives, an interrupt also removes these files and empty directories, in order. A tool
// has at most one at a time.
class RemovedOnInterrupt {
 public:
  explicit RemovedOnInterrupt(std::vector<std::string> paths);
  RemovedOnInterrupt(const RemovedOnInterrupt&) = delete;
  RemovedOnInterrupt& operator=(const RemovedOnInterrupt&) = delete;
  ~RemovedOnInterrupt();

 private:
  const std::vector<std::string> paths_;
};

// kExitOk, or kExitError once the error is on standard error. Its message gets the prefix "error: "
// unless its first line has that word already, as the parser's "file:1:2: error: ..." does.
int Finish(const absl::Status& status);

// A line on standard error, after "note: " or "warning: ".
void Note(std::string_view message);
void Warn(std::string_view message);

// Prints `message` with a pointer to --help, and returns kExitUsage.
int UsageError(std::string_view message);

}  // namespace hilo::cli

#endif  // HILO_TOOLS_CLI_PROCESS_H_
