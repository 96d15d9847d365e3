// What all the parts of one GPU device share.
#ifndef HILO_RUNTIME_GPU_CONTEXT_H_
#define HILO_RUNTIME_GPU_CONTEXT_H_

#include <memory>
#include <string>

#include "runtime/gpu/driver.h"
#include "runtime/platform.h"

namespace hilo::gpu {

struct Context {
  std::shared_ptr<Driver> driver;
  int ordinal = 0;
  Platform platform = Platform::kCuda;
  std::string name;  // "cuda:0"
  DeviceDescription description;
  int64_t memory_limit = 0;  // 0 means none.
  bool launch_blocking = false;
  bool use_graphs = true;

  // The current device is a property of the thread, so every way in begins here, destructors too.
  absl::Status Enter() const { return driver->SetCurrent(ordinal); }
};

}  // namespace hilo::gpu

#endif  // HILO_RUNTIME_GPU_CONTEXT_H_
