#include "tools/debugger/report.h"

#include "tools/run/json.h"

namespace hilo::debug {
namespace {

void AddCounters(const SimulatorCounters& counters, Json& json) {
  json["launches"] = counters.launches;
  json["bytes_read"] = counters.bytes_read;
  json["bytes_written"] = counters.bytes_written;
  json["bank_conflicts"] = counters.bank_conflicts;
  json["sector_efficiency"] = counters.bytes_in_touched_sectors == 0
                                  ? 1.0
                                  : static_cast<double>(counters.bytes_requested) /
                                        static_cast<double>(counters.bytes_in_touched_sectors);
  json["bytes_fetched"] = counters.bytes_fetched;
  json["matrix_multiply_adds"] = counters.matrix_multiply_adds;
}

}  // namespace

std::string ToJson(const Report& report) {
  const run::Statistics& statistics = report.run;
  Json json = {{"platform", statistics.platform},
               {"arch", statistics.arch},
               {"compile_seconds", statistics.compile_seconds},
               {"run_seconds", statistics.run_seconds},
               {"temp_bytes", statistics.temp_bytes},
               {"kernels", statistics.kernels},
               {"findings", ToJson(report.findings)}};
  if (statistics.mismatch) json["mismatch"] = *statistics.mismatch;
  if (!statistics.blas_library.empty()) json["blas"] = statistics.blas_library;
  if (statistics.counters) AddCounters(*statistics.counters, json);
  return run::ToFile(json);
}

}  // namespace hilo::debug
