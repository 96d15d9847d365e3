// A program on a GPU: its kernels loaded, its commands planned, and its graphs as they are made.
#ifndef HILO_RUNTIME_GPU_GPU_PROGRAM_H_
#define HILO_RUNTIME_GPU_GPU_PROGRAM_H_

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "runtime/device/device.h"
#include "runtime/gpu/blas_choice.h"
#include "runtime/gpu/context.h"
#include "runtime/gpu/runner.h"
#include "runtime/gpu/stream_set.h"

namespace hilo::gpu {

class GpuProgram final : public LoadedProgram {
 public:
  static absl::StatusOr<std::unique_ptr<LoadedProgram>> Load(
      const Context& context, CachingAllocator& allocator, StreamPool& pool, BlasChoice& blas,
      const Program& program, const CustomCallRegistry& custom_calls);
  ~GpuProgram() override;

  absl::Status Run(const Execution& execution) override;

 private:
  GpuProgram(const Context& context, CachingAllocator& allocator, StreamPool& pool,
             const Program& program);

  absl::Status LoadKernels();
  absl::Status PlanCommands(BlasChoice& blas, const CustomCallRegistry& custom_calls);
  Recordings& RecordingsOf(const StreamSet& streams);
  absl::Status RunWithPeers(const Execution& execution, StreamSet& streams);

  CachingAllocator& allocator_;
  StreamPool& pool_;
  LoadedCode code_;
  std::vector<CodeModule> modules_;
  std::vector<const CollectiveCommand*> collectives_;  // Those for NCCL or RCCL.
  std::mutex mutex_;
  Comms idle_comms_;  // A run takes them, and puts them back.
  // A graph holds the BLAS workspaces of the streams that it was captured on. Kept by set, each is
  // also used by one run at a time.
  std::map<const StreamSet*, Recordings> recordings_;
};

}  // namespace hilo::gpu

#endif  // HILO_RUNTIME_GPU_GPU_PROGRAM_H_
