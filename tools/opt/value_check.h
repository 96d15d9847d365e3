// hilo-opt --verify-values and --reproducer.
#ifndef HILO_TOOLS_OPT_VALUE_CHECK_H_
#define HILO_TOOLS_OPT_VALUE_CHECK_H_

#include <memory>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "passes/registry.h"
#include "passes/verify_values.h"
#include "tools/opt/request.h"

namespace hilo::opt {

class ValueCheck {
 public:
  explicit ValueCheck(const Request& request) : request_(request) {}

  // It checks the module of the last Start. This must outlive it.
  PassHook Hook();

  // Reads the arguments for `module`, on which no pass has run yet. A snapshot has `recorded` ones.
  absl::Status Start(const Module& module, const std::optional<std::vector<Literal>>& recorded);

  bool has_fired() const { return change_.has_value(); }

  // Reduces the module on which the check first fired, and writes it as a lit test.
  absl::Status WriteReproducer(const PassRegistry& registry) const;

 private:
  const Request& request_;
  PassHook hook_;
  std::unique_ptr<Module> input_;  // With --reproducer.
  std::optional<ValueChange> change_;
};

}  // namespace hilo::opt

#endif  // HILO_TOOLS_OPT_VALUE_CHECK_H_
