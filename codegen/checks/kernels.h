// The float-check and checksum kernels, for the CPU and for GPUs.
#ifndef HILO_CODEGEN_CHECKS_KERNELS_H_
#define HILO_CODEGEN_CHECKS_KERNELS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <tuple>

#include "codegen/kernel/kernel_module.h"
#include "runtime/checks/check_insertion.h"

namespace hilo {

// Adds each kernel to a module when it is first asked for. Sizes are immediates, so a program needs
// only a few kernels, however many buffers it has.
class CheckKernelEmitter final : public CheckKernels {
 public:
  // The module's kernels will follow `first_kernel` others in the program.
  CheckKernelEmitter(KernelModule& module, int32_t first_kernel)
      : module_(module), first_kernel_(first_kernel) {}

  Launch Check(const CheckSite& site) override;
  bool CanCheckBoth(const Shape& shape) const override;
  Launch CheckBoth(const CheckSite& float_check, const CheckSite& checksum) override;
  Launch CountTrip() override;

 private:
  KernelModule& module_;
  const int32_t first_kernel_;
  std::map<std::tuple<CheckKind, ElementType, int>, int32_t> checks_;  // The int is the threads.
  std::optional<int32_t> check_both_;
  std::optional<int32_t> count_trip_;
};

}  // namespace hilo

#endif  // HILO_CODEGEN_CHECKS_KERNELS_H_
