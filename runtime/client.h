// Runs executables.
//
//   HILO_ASSIGN_OR_RETURN(Client client, Client::Create({.platform = Platform::kCpu}));
//   HILO_ASSIGN_OR_RETURN(LoadedExecutable loaded, client.Load(executable));
//   HILO_ASSIGN_OR_RETURN(Buffer x, client.TransferToDevice(literal));
//   HILO_ASSIGN_OR_RETURN(std::vector<Buffer> results, client.Execute(loaded, {x}));
//   HILO_ASSIGN_OR_RETURN(std::vector<Literal> values, client.TransferFromDevice(results));
//
// The three classes are handles: cheap to copy, safe to use from many threads at once, and free to
// be destroyed in any order. A run that waits in a custom call holds up no other.
#ifndef HILO_RUNTIME_CLIENT_H_
#define HILO_RUNTIME_CLIENT_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ir/literal.h"
#include "runtime/client_options.h"
#include "runtime/executable.h"
#include "runtime/profile.h"
#include "runtime/simulator_counters.h"

namespace hilo {

struct CheckLog;
class Communicator;

// An array or a token on a device, or the error of the execution that was to make it.
class Buffer {
 public:
  const Shape& shape() const;
  // Waits until the value is ready. An error if its execution failed, or if it has been donated.
  absl::Status Await() const;
  // Where it lies on its device. Null if it has no bytes, has failed or has been donated.
  void* address() const;

  // For Hilo itself.
  struct State;
  explicit Buffer(std::shared_ptr<State> state) : state_(std::move(state)) {}
  State& state() const { return *state_; }

 private:
  std::shared_ptr<State> state_;
};

// An executable with its kernels and constants on a device.
class LoadedExecutable {
 public:
  const Executable& executable() const;
  // The next number for ExecuteOptions::rng_run. A device counts from 0, over all the executables
  // that use `rng`. For any other executable this is 0, and the count stays.
  uint64_t TakeRngRun() const;

  // For Hilo itself.
  struct State;
  explicit LoadedExecutable(std::shared_ptr<State> state) : state_(std::move(state)) {}
  State& state() const { return *state_; }

 private:
  std::shared_ptr<State> state_;
};

// What to do with a constant that is written `{...}`.
enum class ElidedConstants : uint8_t { kError, kZeros, kRandom };

struct LoadOptions {
  int device = 0;
  ElidedConstants elided_constants = ElidedConstants::kError;
  uint64_t seed = 0;  // Of random constants, and of the opcode `rng`.
  // If not empty, each run leaves here, as npy files, the outputs of the commands that match the
  // regular expression `save_filter`.
  std::string save_buffers_directory;
  std::string save_filter;
  // If not empty, each run flips one bit of what the command that computes this instruction wrote.
  std::string flip_instruction;
};

struct ExecuteOptions {
  // Gives up the arguments that the module aliases to its results or lists as donors; they cannot
  // be used again. If false, they are copied first.
  bool donate = true;
  Profile* profile = nullptr;
  // Once another thread or a signal handler sets this, the run fails with kCancelled at its next
  // command, or the next trip of a loop. It must then stay set until Execute returns.
  const std::atomic<bool>* cancel = nullptr;
  // What `rng` draws follows from the seed, the rank and this number, on every platform. If it is
  // not given, the run takes its device's next. To replay a run, give the same number again.
  std::optional<uint64_t> rng_run;

  // For Hilo itself.
  CheckLog* check_log = nullptr;         // Receives what the checker kernels found.
  Communicator* communicator = nullptr;  // This rank's link to the others, if there are several.
};

class Client {
 public:
  static absl::StatusOr<Client> Create(const ClientOptions& options = {});

  Platform platform() const;
  // For CompileOptions::arch. Empty if the default fits.
  std::string arch() const;
  int64_t bytes_in_use(int device = 0) const;
  int64_t peak_bytes_in_use(int device = 0) const;
  std::optional<SimulatorCounters> simulator_counters(int device = 0) const;

  // `literal` is an array or a token.
  absl::StatusOr<Buffer> TransferToDevice(const Literal& literal, int device = 0) const;
  // Starts all the copies, and joins them all before it reports. The error of a failed execution
  // surfaces here.
  absl::StatusOr<std::vector<Literal>> TransferFromDevice(absl::Span<const Buffer> buffers) const;
  // The same, from and to the caller's own memory, which is laid out as a literal's.
  absl::StatusOr<Buffer> TransferBytesToDevice(const Shape& shape, std::span<const std::byte> bytes,
                                               int device = 0) const;
  absl::Status TransferBytesFromDevice(const Buffer& buffer, std::span<std::byte> bytes) const;

  absl::StatusOr<LoadedExecutable> Load(const Executable& executable,
                                        const LoadOptions& options = {}) const;

  // Takes the leaves of the parameters and gives those of the result. Returns an error if the
  // arguments do not fit. A failure of the run itself, out of memory included, is carried by the
  // results, unless there are none. The module has one replica and one partition.
  absl::StatusOr<std::vector<Buffer>> Execute(const LoadedExecutable& loaded,
                                              absl::Span<const Buffer> arguments,
                                              const ExecuteOptions& options = {}) const;

  // All of the above at once, with one literal for each parameter.
  absl::StatusOr<Literal> Run(const Executable& executable, absl::Span<const Literal> arguments,
                              const ExecuteOptions& options = {}) const;

 private:
  struct State;
  explicit Client(std::shared_ptr<State> state) : state_(std::move(state)) {}

  std::shared_ptr<State> state_;
};

}  // namespace hilo

#endif  // HILO_RUNTIME_CLIENT_H_
