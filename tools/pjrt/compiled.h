// PJRT's executable, which here is always loaded.
#ifndef HILO_TOOLS_PJRT_COMPILED_H_
#define HILO_TOOLS_PJRT_COMPILED_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/status/statusor.h"
#include "runtime/client.h"
#include "tools/pjrt/array.h"
#include "tools/pjrt/backend.h"
#include "tools/pjrt/run_checks.h"

namespace hilo::pjrt {

inline constexpr std::string_view kDeviceMemory = "device";

// The leaves of the result, and the lists in which PJRT asks about them.
struct Outputs {
  std::vector<Shape> shapes;
  std::vector<int32_t> type_codes;
  std::vector<int64_t> dimensions;
  std::vector<size_t> ranks;
  std::vector<const char*> memory_kinds;
  std::vector<size_t> memory_kind_sizes;
};

// Safe to use from many threads.
class Compiled {
 public:
  // `options` is a CompileOptionsProto.
  static absl::StatusOr<std::shared_ptr<Compiled>> Create(Backend& backend, std::string_view format,
                                                          std::string_view code,
                                                          std::string_view options);
  Compiled(Backend& backend, LoadedExecutable loaded, std::unique_ptr<RunChecks> checks,
           std::string fingerprint);

  Backend& backend() const { return backend_; }
  const Executable& executable() const { return loaded_.executable(); }
  const std::string& fingerprint() const { return fingerprint_; }
  const Outputs& outputs() const { return outputs_; }
  int64_t scratch_bytes() const;  // Of the threads of one run.

  // Starts a run, and puts a new array for each output at `results`. The arguments that the module
  // donates are gone afterwards, except those in `kept`. A failure is carried by the results.
  //
  // A run that is checked or calls Python has ended on return, and its failure is returned, so that
  // the exception comes from the line of the call. A checked run that fails donates no argument.
  absl::StatusOr<std::shared_ptr<Event>> Launch(std::span<Array* const> arguments, Int64Span kept,
                                                Array** results) const;

 private:
  using Buffers = absl::InlinedVector<Buffer, 8>;

  absl::StatusOr<Buffers> BuffersOf(std::span<Array* const> arguments) const;
  std::shared_ptr<RunControl> ControlFor(int64_t presses) const;
  absl::StatusOr<RunResults> Run(std::span<Array* const> arguments,
                                 const ExecuteOptions& options) const;
  absl::StatusOr<RunResults> RunChecked(std::span<Array* const> arguments,
                                        const ExecuteOptions& options) const;
  bool IsKeyboardInterrupt(const absl::Status& failure, int64_t presses) const;
  absl::StatusOr<RunResults> InterruptedResults(const absl::Status& failure) const;

  Backend& backend_;
  const LoadedExecutable loaded_;
  const std::unique_ptr<RunChecks> checks_;  // May be null.
  const std::string fingerprint_;
  const Outputs outputs_;
  const bool is_synchronous_;
  const bool may_never_end_;
};

}  // namespace hilo::pjrt

#endif  // HILO_TOOLS_PJRT_COMPILED_H_
