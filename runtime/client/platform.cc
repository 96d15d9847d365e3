#include "runtime/platform.h"

#include <iterator>

#include "ir/status.h"

namespace hilo {
namespace {

constexpr std::string_view kNames[] = {"cpu",  "interpreter", "cuda",
                                       "rocm", "cuda-sim",    "rocm-sim"};

}  // namespace

std::string_view Name(Platform platform) { return kNames[static_cast<int>(platform)]; }

absl::StatusOr<Platform> ParsePlatform(std::string_view name) {
  for (size_t i = 0; i < std::size(kNames); ++i) {
    if (kNames[i] == name) return static_cast<Platform>(i);
  }
  return InvalidArgument("unknown platform '", name, "'; there are ", StrJoin(kNames, ", "));
}

Platform HardwareOf(Platform platform) {
  if (platform == Platform::kCudaSim) return Platform::kCuda;
  return platform == Platform::kRocmSim ? Platform::kRocm : platform;
}

bool IsSimulator(Platform platform) { return HardwareOf(platform) != platform; }

bool IsGpu(Platform platform) {
  return platform != Platform::kCpu && platform != Platform::kInterpreter;
}

}  // namespace hilo
