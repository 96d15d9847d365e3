// Looks for NaNs and infinities in the results of a run, on their device. This is all that
// --detect_nan adds to a healthy run.
#ifndef HILO_TOOLS_DEBUGGER_NAN_RESULT_SCANNER_H_
#define HILO_TOOLS_DEBUGGER_NAN_RESULT_SCANNER_H_

#include <optional>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "runtime/client.h"
#include "tools/debugger/nan/specials.h"

namespace hilo::debug {

// Safe to use from many threads at once.
class ResultScanner {
 public:
  // For the results of `executable` on one device. Large results get a compiled reduction, so make
  // it once and keep it.
  static absl::StatusOr<ResultScanner> Create(const Client& client, const Executable& executable,
                                              int device = 0);

  // Takes what Client::Execute gave. Where there is a NaN, an infinity may go unnoticed.
  absl::StatusOr<Specials> Check(absl::Span<const Buffer> results) const;

 private:
  explicit ResultScanner(Client client) : client_(std::move(client)) {}

  Client client_;
  std::vector<size_t> small_;  // The leaves that the host reads.
  std::vector<size_t> large_;  // Those that `reduction_` takes.
  std::optional<LoadedExecutable> reduction_;
};

}  // namespace hilo::debug

#endif  // HILO_TOOLS_DEBUGGER_NAN_RESULT_SCANNER_H_
