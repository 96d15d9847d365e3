// The host's cores as a device.
#ifndef HILO_RUNTIME_CPU_DEVICE_H_
#define HILO_RUNTIME_CPU_DEVICE_H_

#include <memory>
#include <vector>

#include "runtime/device/device.h"

namespace hilo {

// The devices share the threads; see thread_pool.h.
std::vector<std::unique_ptr<Device>> CreateCpuDevices(const ClientOptions& options);

}  // namespace hilo

#endif  // HILO_RUNTIME_CPU_DEVICE_H_
