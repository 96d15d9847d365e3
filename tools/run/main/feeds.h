// --infeed and --outfeed: files that stand for the host in a module's transfers.
#ifndef HILO_TOOLS_RUN_MAIN_FEEDS_H_
#define HILO_TOOLS_RUN_MAIN_FEEDS_H_

#include <cstddef>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "ir/formats/npz.h"
#include "tools/run/request.h"

namespace hilo::run {

// Each infeed, and each recv from the host, takes the next arrays of one file. Each outfeed, and
// each send to the host, adds its arrays to the other.
class Feeds {
 public:
  void AddFlags(cli::Flags& flags);

  // Reads the one file, and registers the host calls in `request`. This must outlive the run. A
  // tool that `reruns` the module would take the arrays twice, so that is refused.
  absl::Status Connect(const Module& module, int64_t ranks, bool reruns, Request& request);

  // Writes the other file, once the run has succeeded.
  absl::Status Finish() const;

 private:
  absl::Status Take(const CustomCallArguments& call);
  absl::Status Add(const CustomCallArguments& call);

  std::string infeed_path_;
  std::string outfeed_path_;
  std::mutex mutex_;
  std::vector<NamedArray> incoming_;
  size_t taken_ = 0;
  std::vector<Literal> outgoing_;
};

}  // namespace hilo::run

#endif  // HILO_TOOLS_RUN_MAIN_FEEDS_H_
