#include "tools/pjrt/compiled.h"

#include <algorithm>
#include <chrono>
#include <functional>
#include <utility>

#include "ir/status.h"
#include "runtime/client/buffer.h"
#include "runtime/client/client_state.h"
#include "tools/pjrt/compile_options.h"
#include "tools/pjrt/host_array.h"
#include "tools/run/compiler.h"

namespace hilo::pjrt {
namespace {

// A run goes on for this long after Ctrl-C. While jaxlib waits for an array it looks for signals
// every 200 ms, and it must raise KeyboardInterrupt before it hears that the run has failed.
constexpr std::chrono::milliseconds kGraceFromPress(500);

bool MayNeverEnd(const Instruction& x) { return x.is(Opcode::kWhile) || IsCallback(x); }

Outputs OutputsOf(const Module& module) {
  Outputs outputs = {.shapes = module.entry()->root()->shape().WithoutLayouts().Leaves()};
  for (const Shape& shape : outputs.shapes) {
    outputs.type_codes.push_back(CodeOfType(shape.type()));
    std::ranges::copy(shape.dimensions(), std::back_inserter(outputs.dimensions));
    outputs.ranks.push_back(shape.rank());
    outputs.memory_kinds.push_back(kDeviceMemory.data());
    outputs.memory_kind_sizes.push_back(kDeviceMemory.size());
  }
  return outputs;
}

}  // namespace

absl::StatusOr<std::shared_ptr<Compiled>> Compiled::Create(Backend& backend,
                                                           std::string_view format,
                                                           std::string_view code,
                                                           std::string_view options) {
  HILO_RETURN_IF_ERROR(CheckCompileOptions(options));
  HILO_ASSIGN_OR_RETURN(const std::unique_ptr<Module> module, backend.ReadModule(format, code));
  HILO_ASSIGN_OR_RETURN(const Executable executable, run::CompileFor(backend.options(), *module));
  HILO_RETURN_IF_ERROR(RequireOneDevice(executable.mesh().size(), "ranks"));
  LoadOptions load = backend.options().load;
  load.save_buffers_directory.clear();  // The checks have one for each run.
  HILO_ASSIGN_OR_RETURN(LoadedExecutable loaded, backend.client().Load(executable, load));
  HILO_ASSIGN_OR_RETURN(std::unique_ptr<RunChecks> checks, RunChecks::Create(backend, loaded));
  return std::make_shared<Compiled>(backend, std::move(loaded), std::move(checks),
                                    StrCat(absl::Hex(std::hash<std::string_view>()(code))));
}

Compiled::Compiled(Backend& backend, LoadedExecutable loaded, std::unique_ptr<RunChecks> checks,
                   std::string fingerprint)
    : backend_(backend),
      loaded_(std::move(loaded)),
      checks_(std::move(checks)),
      fingerprint_(std::move(fingerprint)),
      outputs_(OutputsOf(executable().source())),
      is_synchronous_(checks_ || loaded_.state().has_outside_effects || outputs_.shapes.empty()),
      may_never_end_(HasInstruction(executable().source(), MayNeverEnd)) {}

int64_t Compiled::scratch_bytes() const { return loaded_.state().program->scratch_bytes(); }

absl::StatusOr<std::shared_ptr<Event>> Compiled::Launch(std::span<Array* const> arguments,
                                                        Int64Span kept, Array** results) const {
  const int64_t presses = may_never_end_ ? backend_.interrupts().Listen() : 0;
  const ExecuteOptions options = {.kept_arguments = kept, .control = ControlFor(presses)};
  absl::StatusOr<RunResults> run =
      checks_ ? RunChecked(arguments, options) : Run(arguments, options);
  const bool has_event = run.ok() && !is_synchronous_;
  std::shared_ptr<Event> done = has_event ? EventOf(run->buffers[0]) : SucceededEvent();
  if (IsKeyboardInterrupt(run.status(), presses)) run = InterruptedResults(run.status());
  HILO_RETURN_IF_ERROR(run.status());
  for (size_t i = 0; i < run->buffers.size(); ++i) {
    results[i] = new Array(backend_, std::move(run->buffers[i]),
                           run->findings.empty() ? nullptr : std::move(run->findings[i]));
  }
  return done;
}

absl::StatusOr<Compiled::Buffers> Compiled::BuffersOf(std::span<Array* const> arguments) const {
  const std::vector<Shape>& parameters = loaded_.state().parameter_shapes;
  Buffers buffers;
  buffers.reserve(arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i) {
    HILO_ASSIGN_OR_RETURN(Buffer buffer, arguments[i]->buffer());
    // JAX passes an empty array for a token.
    if (i < parameters.size() && !parameters[i].is_array() && buffer.shape().is_array()) {
      HILO_ASSIGN_OR_RETURN(buffer, backend_.client().TransferToDevice(Literal::Token()));
    }
    buffers.push_back(std::move(buffer));
  }
  return buffers;
}

std::shared_ptr<RunControl> Compiled::ControlFor(int64_t presses) const {
  Interrupts& interrupts = backend_.interrupts();
  if (!may_never_end_) return interrupts.cancel_at_exit();
  // KeyboardInterrupt would come out of this very call, so its results are lost anyway.
  if (is_synchronous_ && IsMainThread()) return interrupts.CancelOnCtrlC(presses, {});
  return interrupts.CancelOnCtrlC(presses, {.from_start = 2 * loaded_.state().last_run_time.load(),
                                            .from_press = kGraceFromPress});
}

absl::StatusOr<RunResults> Compiled::Run(std::span<Array* const> arguments,
                                         const ExecuteOptions& options) const {
  HILO_ASSIGN_OR_RETURN(const Buffers buffers, BuffersOf(arguments));
  HILO_ASSIGN_OR_RETURN(std::vector<Buffer> results,
                        backend_.client().Execute(loaded_, buffers, options));
  if (is_synchronous_ && !results.empty()) HILO_RETURN_IF_ERROR(results[0].Await());
  return RunResults{std::move(results)};
}

// The checks need the arguments after the run, so those that are donated are deleted only then.
absl::StatusOr<RunResults> Compiled::RunChecked(std::span<Array* const> arguments,
                                                const ExecuteOptions& options) const {
  HILO_ASSIGN_OR_RETURN(const Buffers buffers, BuffersOf(arguments));
  PendingFindings findings;
  for (const Array* argument : arguments) findings.push_back(argument->finding());
  HILO_ASSIGN_OR_RETURN(RunResults results, checks_->Run(buffers, findings, options));
  for (const int64_t donor : loaded_.donors()) {
    if (!Contains(options.kept_arguments, donor)) arguments[donor]->Delete();
  }
  return results;
}

// Whether Ctrl-C caused `failure`, and Python is about to raise KeyboardInterrupt from this call.
// The caller must then see that in place of an error of ours.
bool Compiled::IsKeyboardInterrupt(const absl::Status& failure, int64_t presses) const {
  return !failure.ok() && absl::IsCancelled(failure) && may_never_end_ &&
         Interrupts::Presses() > presses && IsMainThread();
}

// The arrays carry the failure. The tokens do not, since JAX keeps them for every later callback,
// and waits for them at its exit.
absl::StatusOr<RunResults> Compiled::InterruptedResults(const absl::Status& failure) const {
  const auto failed = std::make_shared<Event>(failure);
  RunResults results;
  for (const Shape& shape : outputs_.shapes) {
    results.buffers.emplace_back(std::make_shared<Buffer::State>(
        loaded_.state().device, shape, DeviceMemory(), shape.is_array() ? failed : nullptr));
  }
  return results;
}

}  // namespace hilo::pjrt
