// The one GPU device, for CUDA, ROCm and their simulators. All that differs between them is in the
// driver table.
#ifndef HILO_RUNTIME_GPU_DEVICE_H_
#define HILO_RUNTIME_GPU_DEVICE_H_

#include <memory>
#include <vector>

#include "runtime/client_options.h"
#include "runtime/device/device.h"

namespace hilo {

namespace gpu {
class Driver;
}

// The first `options.devices` devices of the platform. With no GPU, the error says so.
absl::StatusOr<std::vector<std::unique_ptr<Device>>> CreateGpuDevices(const ClientOptions& options);
// Likewise, over a driver of the caller's.
absl::StatusOr<std::vector<std::unique_ptr<Device>>> CreateGpuDevices(
    const ClientOptions& options, const std::shared_ptr<gpu::Driver>& driver);

}  // namespace hilo

#endif  // HILO_RUNTIME_GPU_DEVICE_H_
