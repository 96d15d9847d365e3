// The reader of check logs. What it accepts can be described, and saved and read again.
#include "ir/status.h"
#include "runtime/checks/check_log.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  const auto log = hilo::CheckLog::Load({data, size});
  if (!log.ok()) return 0;
  const auto again = hilo::CheckLog::Load(log->Save().value());
  HILO_CHECK(again.ok(), again.status().message());
  HILO_CHECK(again->entries.size() == log->entries.size());
  for (size_t i = 0; i < log->entries.size(); ++i) {
    HILO_CHECK(Describe(*again, again->entries[i]) == Describe(*log, log->entries[i]));
  }
  HILO_CHECK(DescribeNonFinite(*again, 8) == DescribeNonFinite(*log, 8));
  return 0;
}
