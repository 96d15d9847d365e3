// How the simulated GPUs differ from one another.
#ifndef HILO_RUNTIME_GPU_SIM_ARCHITECTURES_H_
#define HILO_RUNTIME_GPU_SIM_ARCHITECTURES_H_

#include <cstdint>
#include <string_view>

namespace hilo::sim {

struct Architecture {
  std::string_view name;
  uint32_t shared_kib = 0;                // The most for one block.
  int64_t cache_mib = 0;                  // The L2 cache of the largest common device.
  bool flushes_16_bit_denormals = false;  // In its matrix instructions.
};

// One that is not listed gets the least that its vendor's GPUs have.
inline Architecture ArchitectureNamed(std::string_view name) {
  constexpr Architecture kArchitectures[] = {
      {"sm_75", 64, 4},   {"sm_80", 163, 40},  {"sm_86", 99, 6},     {"sm_87", 163, 4},
      {"sm_89", 99, 96},  {"sm_90", 227, 50},  {"sm_100", 227, 126}, {"sm_103", 227, 126},
      {"sm_120", 99, 96}, {"sm_121", 99, 24},  {"gfx908", 64, 8},    {"gfx90a", 64, 8, true},
      {"gfx942", 64, 32}, {"gfx950", 160, 32}, {"gfx1030", 64, 4},   {"gfx1100", 64, 6},
      {"gfx1101", 64, 4}, {"gfx1200", 64, 4},  {"gfx1201", 64, 8},
  };
  for (const Architecture& architecture : kArchitectures) {
    if (architecture.name == name) return architecture;
  }
  return {.shared_kib = name.starts_with("gfx") ? 64U : 48U, .cache_mib = 2};
}

}  // namespace hilo::sim

#endif  // HILO_RUNTIME_GPU_SIM_ARCHITECTURES_H_
