// PJRT's client: Hilo's, set up by HILO_FLAGS, with one device and one kind of memory.
#ifndef HILO_TOOLS_PJRT_BACKEND_H_
#define HILO_TOOLS_PJRT_BACKEND_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "ir/module.h"
#include "runtime/client.h"
#include "tools/debugger/nan/detector.h"
#include "tools/debugger/report.h"
#include "tools/pjrt/abi.h"
#include "tools/pjrt/interrupts.h"
#include "tools/pjrt/python.h"
#include "tools/run/options.h"

namespace hilo::pjrt {

struct Device {  // Its own description, too.
  Backend* backend;
};
struct Memory {
  Backend* backend;
};

class Backend {
 public:
  static absl::StatusOr<std::unique_ptr<Backend>> Create(abi::List<abi::NamedValue> options);

  const run::Options& options() const { return options_; }
  const debug::DetectOptions& detect() const { return detect_; }
  const Client& client() const { return client_; }
  const Python& python() const { return python_; }
  Interrupts& interrupts() { return interrupts_; }
  int64_t NextRunNumber() { return runs_++; }

  Device* device() const { return devices_; }
  Memory* memory() const { return memories_; }
  abi::List<Device*> devices() const { return {&devices_, 1}; }
  abi::List<Memory*> memories() const { return {&memories_, 1}; }
  const std::string& device_name() const { return device_name_; }

  // `format` is "hlo" or "mlir".
  absl::StatusOr<std::unique_ptr<Module>> ReadModule(std::string_view format,
                                                     std::string_view code) const;

  // Does nothing without --report. Fills in what `executable` tells.
  absl::Status WriteReport(const Executable& executable, debug::Report report) const;

 private:
  Backend(run::Options options, debug::DetectOptions detect, Client client, Python python);

  const run::Options options_;
  const debug::DetectOptions detect_;
  const Client client_;
  const Python python_;
  const std::string device_name_;
  Device device_ = {this};
  Memory memory_ = {this};
  Device* const devices_ = &device_;
  Memory* const memories_ = &memory_;
  std::atomic<int64_t> runs_ = 0;
  Interrupts interrupts_{
      python_};  // After the client, to cancel its runs before it waits for them.
};

// OK if `count`, of replicas, partitions or the like, is at most one.
absl::Status RequireOneDevice(int64_t count, std::string_view what);

// In any computation.
bool HasInstruction(const Module& module, absl::FunctionRef<bool(const Instruction&)> wanted);

}  // namespace hilo::pjrt

#endif  // HILO_TOOLS_PJRT_BACKEND_H_
