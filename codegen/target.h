// What emitters need to know of a processor. Shared code asks a field, never the vendor.
#ifndef HILO_CODEGEN_TARGET_H_
#define HILO_CODEGEN_TARGET_H_

#include <cstdint>
#include <string>
#include <vector>

#include "runtime/platform.h"

namespace hilo {

struct MatrixInstruction;  // codegen/targets/matrix_instructions.h

struct Target {
  Platform platform = Platform::kCpu;
  std::string arch;    // "znver4", "sm_90", "gfx942"
  std::string triple;  // As LLVM spells these two.
  std::string features;
  bool fast_math = false;

  // The widest load or store: a register on a CPU, 16 on a GPU.
  int vector_bytes = 16;
  // The C function `sin` on f32 is prefix + "sin" + suffix: sinf, __nv_sinf, __ocml_sin_f32.
  std::string math_prefix;
  std::string math_suffix_f32 = "f";
  std::string math_suffix_f64;
  int global_address_space = 0;   // Of buffers.
  int private_address_space = 0;  // Of a thread's stack.

  // CPU.
  int vector_registers = 16;
  bool has_fma = true;
  bool has_fast_gathers = false;  // Faster than a load for each lane.
  bool has_lane_masks = false;  // In registers of their own, so that masking costs next to nothing.
  bool has_ldexp = false;       // As one instruction.
  // Intrinsics that multiply two registers of narrow values and sum each 32 bits' worth of the
  // products. Each is empty if the processor lacks it, or gains nothing from it.
  std::string s16_dot_intrinsic;   // (s16, s16) -> s32
  std::string byte_dot_intrinsic;  // (s32 sums, u8, s8) -> s32
  std::string bf16_dot_intrinsic;  // (f32 sums, bf16, bf16) -> f32. It flushes denormals.
  int64_t l1_bytes = 32 << 10;
  int64_t l2_bytes = 512 << 10;

  // GPU.
  int warp_size = 0;
  int multiprocessors = 0;
  int64_t shared_memory_bytes = 0;      // Static, for one block.
  int64_t max_shared_memory_bytes = 0;  // For one block, with the dynamic kind.
  std::vector<const MatrixInstruction*> matrix_instructions;
  bool has_async_copies = false;  // From global to shared memory, past the registers.
  bool has_matrix_loads = false;  // A warp loads 8 by 8 matrices from shared memory at once.
  int64_t max_blocks = 0;         // Of one launch.
  int64_t max_threads = 0;        // Of one launch, over all its blocks.
  // LLVM's name for the scope of atomics and fences that all threads see.
  std::string device_scope;

  bool is_gpu() const { return IsGpu(platform); }
};

}  // namespace hilo

#endif  // HILO_CODEGEN_TARGET_H_
