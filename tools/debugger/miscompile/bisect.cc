#include "tools/debugger/miscompile/bisect.h"

#include <utility>

#include "ir/formats/module_file.h"
#include "ir/status.h"

namespace hilo::debug {
namespace {

absl::StatusOr<ResultChange> CompareDump(const Dump& dump, ModuleComparer& comparer) {
  HILO_ASSIGN_OR_RETURN(const std::unique_ptr<Module> module,
                        ReadDump(dump, comparer.reference().mesh().replicas));
  return comparer.Compare(*module);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Module>> ReadDump(const Dump& dump, int64_t replicas) {
  HILO_ASSIGN_OR_RETURN(ModuleFile file, ReadModuleFile(dump.path));
  if (replicas > 0) file.module->header().replica_count = replicas;
  return std::move(file.module);
}

Bisection Bisect(const std::vector<Dump>& dumps, ModuleComparer& comparer) {
  Bisection result = {.dumps_run = 1};
  const auto compare = [&](size_t i) -> std::optional<ResultChange> {
    absl::StatusOr<ResultChange> change = CompareDump(dumps[i], comparer);
    if (!change.ok()) {
      result.unusable[i] = ToStd(change.status().message());
      return std::nullopt;
    }
    ++result.dumps_run;
    return *std::move(change);
  };

  for (size_t i = dumps.size() - 1; i > 0 && result.last_usable == 0; --i) {
    if (const std::optional<ResultChange> change = compare(i)) {
      result.last_usable = i;
      result.change = *change;
    }
  }
  if (!IsFault(result.change.change)) return result;

  // The pass to blame is the first after which the results are as bad as they end up.
  const Change final_change = result.change.change;
  result.first_bad = result.last_usable;
  std::vector<size_t> open;  // The dumps between the two that have not been tried.
  for (size_t i = 1; i < result.last_usable; ++i) open.push_back(i);
  while (!open.empty()) {
    const auto middle = open.begin() + std::ssize(open) / 2;
    const std::optional<ResultChange> change = compare(*middle);
    if (!change) {
      open.erase(middle);
    } else if (change->change >= final_change) {
      result.first_bad = *middle;
      result.change = *change;
      open.erase(middle, open.end());
    } else {
      result.last_good = *middle;
      open.erase(open.begin(), middle + 1);
    }
  }
  return result;
}

}  // namespace hilo::debug
