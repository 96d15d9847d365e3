#include "tools/pjrt/compiled.h"

#include <algorithm>
#include <chrono>
#include <functional>
#include <new>
#include <optional>
#include <utility>

#include "ir/status.h"
#include "runtime/client/client_state.h"
#include "tools/pjrt/host_array.h"
#include "tools/pjrt/requests.h"
#include "tools/run/compiler.h"

namespace hilo::pjrt {
namespace {

// A program that last ran within this time runs on the caller's thread. Handing it to the worker
// and waking the caller again would cost a good part of the run.
constexpr std::chrono::microseconds kQuickRun(500);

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

Shapes ParameterLeaves(const Module& module) {
  Shapes parameters;
  for (const Instruction* parameter : module.entry()->parameters()) {
    parameters.push_back(parameter->shape());
  }
  return Shape::Tuple(parameters).Leaves();
}

// The place of each parameter's first leaf among all leaves, and then their number.
Int64s FirstLeaves(const Module& module) {
  Int64s first = {0};
  for (const Instruction* parameter : module.entry()->parameters()) {
    first.push_back(first.back() + parameter->shape().leaf_count());
  }
  return first;
}

Int64s DonorsOf(const Module& module) {
  const Int64s first_leaves = FirstLeaves(module);
  Int64s donors;
  const auto add = [&](int64_t parameter, Int64Span index) {
    int64_t leaf = first_leaves[parameter];
    Shape shape = module.entry()->parameters()[parameter]->shape();
    for (const int64_t position : index) {
      for (int64_t i = 0; i < position; ++i) leaf += shape.element(i).leaf_count();
      shape = Shape(shape.element(position));
    }
    for (int64_t i = 0; i < shape.leaf_count(); ++i) donors.push_back(leaf + i);
  };
  for (const Alias& alias : module.header().input_output_alias) {
    add(alias.operand, alias.operand_index);
  }
  for (const BufferDonor& donor : module.header().buffer_donors) add(donor.parameter, donor.index);
  return donors;
}

}  // namespace

absl::StatusOr<std::shared_ptr<Compiled>> Compiled::Create(Backend& backend,
                                                           std::string_view format,
                                                           std::string_view code,
                                                           std::string_view options) {
  HILO_RETURN_IF_ERROR(CheckCompileOptions(options));
  HILO_ASSIGN_OR_RETURN(const std::unique_ptr<Module> module, backend.ReadModule(format, code));
  HILO_ASSIGN_OR_RETURN(const Executable executable, run::CompileFor(backend.request(), *module));
  HILO_RETURN_IF_ERROR(RequireOneDevice(executable.mesh().size(), "ranks"));
  LoadOptions load = backend.request().load;
  load.save_buffers_directory.clear();  // The watcher has one for each run.
  HILO_ASSIGN_OR_RETURN(LoadedExecutable loaded, backend.client().Load(executable, load));
  HILO_ASSIGN_OR_RETURN(std::shared_ptr<const Watcher> watcher, Watcher::Create(backend, loaded));
  return std::make_shared<Compiled>(backend, std::move(loaded), std::move(watcher),
                                    StrCat(absl::Hex(std::hash<std::string_view>()(code))));
}

Compiled::Compiled(Backend& backend, LoadedExecutable loaded,
                   std::shared_ptr<const Watcher> watcher, std::string fingerprint)
    : backend_(backend),
      loaded_(std::move(loaded)),
      watcher_(std::move(watcher)),
      fingerprint_(std::move(fingerprint)),
      outputs_(OutputsOf(executable().source())),
      parameter_leaves_(ParameterLeaves(executable().source())),
      donors_(DonorsOf(executable().source())),
      is_synchronous_(watcher_ || HasInstruction(executable().source(), IsCallback)),
      may_never_end_(HasInstruction(executable().source(), MayNeverEnd)) {}

int64_t Compiled::scratch_bytes() const { return loaded_.state().program->scratch_bytes(); }

absl::StatusOr<std::shared_ptr<Event>> Compiled::Launch(std::span<Array* const> arguments,
                                                        Int64Span kept, Array** results) {
  if (arguments.size() != parameter_leaves_.size()) {
    return InvalidArgument(executable().source().name(), " takes ", parameter_leaves_.size(),
                           " buffers, but got ", arguments.size());
  }
  Values inputs(arguments.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    HILO_ASSIGN_OR_RETURN(inputs[i], arguments[i]->value());
  }
  if (!watcher_) DeleteDonors(arguments, kept);
  auto done = std::make_shared<Event>();
  Values outputs(outputs_.shapes.size());
  for (std::shared_ptr<Value>& output : outputs) output = std::make_shared<Value>(done);
  const Ticket ticket = TakeTicket();
  if (is_synchronous_) {
    const absl::Status status = Run(ticket, std::move(inputs), outputs);
    if (!status.ok()) HILO_RETURN_IF_ERROR(YieldToKeyboardInterrupt(ticket, status, outputs));
    if (status.ok() && watcher_) DeleteDonors(arguments, kept);
    done->Set(absl::OkStatus());
  } else {
    const Duration last_run = last_run_.load(std::memory_order_relaxed);
    backend_.queue().Submit(
        /*quick=*/last_run != kNotRun && last_run < kQuickRun,
        [self = shared_from_this(), ticket, done, inputs = std::move(inputs), outputs]() mutable {
          // A statement of its own, so that the arguments are free before anyone hears of the end.
          absl::Status status = self->Run(ticket, std::move(inputs), std::move(outputs));
          done->Set(std::move(status));
        });
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    results[i] = new Array(backend_, outputs_.shapes[i], std::move(outputs[i]));
  }
  return done;
}

void Compiled::DeleteDonors(std::span<Array* const> arguments, Int64Span kept) const {
  for (const int64_t donor : donors_) {
    if (!Contains(kept, donor)) arguments[donor]->Delete();
  }
}

Compiled::Ticket Compiled::TakeTicket() const {
  Ticket ticket = {.rng_run = loaded_.TakeRngRun()};
  if (!may_never_end_) return ticket;
  ticket.presses = backend_.interrupts().Listen();
  // KeyboardInterrupt would come out of this very call, so its results are lost anyway.
  if (is_synchronous_ && IsMainThread()) return ticket;
  ticket.grace = {.from_start = 2 * last_run_.load(), .from_press = kGraceFromPress};
  return ticket;
}

// Returns `failure`, unless Ctrl-C caused it and Python is about to raise KeyboardInterrupt, which
// the caller must see in place of an error of ours. The arrays then carry the failure. The tokens
// do not, since JAX keeps them for every later callback, and waits for them at its exit.
absl::Status Compiled::YieldToKeyboardInterrupt(const Ticket& ticket, const absl::Status& failure,
                                                const Values& results) const {
  const bool was_pressed = may_never_end_ && Interrupts::Presses() > ticket.presses;
  if (!absl::IsCancelled(failure) || !was_pressed || !IsMainThread()) return failure;
  for (size_t i = 0; i < results.size(); ++i) {
    if (outputs_.shapes[i].is_array()) {
      results[i]->defined = std::make_shared<Event>(failure);
    } else {
      HILO_ASSIGN_OR_RETURN(results[i]->buffer,
                            backend_.client().TransferToDevice(Literal::Token()));
    }
  }
  return absl::OkStatus();
}

// A job must not throw: the queue, and whoever awaits the results, would wait for ever.
absl::Status Compiled::Run(const Ticket& ticket, Values arguments, Values results) try {
  for (const std::shared_ptr<Value>& argument : arguments) {
    HILO_RETURN_IF_ERROR(argument->defined->Await());
  }
  const auto start = Interrupts::Clock::now();
  HILO_ASSIGN_OR_RETURN(RunResults computed, Execute(ticket, arguments));
  for (size_t i = 0; i < results.size(); ++i) {
    HILO_RETURN_IF_ERROR(computed.buffers[i].Await());
    results[i]->buffer = std::move(computed.buffers[i]);
    if (!computed.suspects.empty()) results[i]->suspect = std::move(computed.suspects[i]);
  }
  last_run_.store(Interrupts::Clock::now() - start, std::memory_order_relaxed);
  return absl::OkStatus();
} catch (const std::bad_alloc&) {
  return ResourceExhausted("Out of memory on the host");
}

absl::StatusOr<RunResults> Compiled::Execute(const Ticket& ticket, const Values& arguments) const {
  const Client& client = backend_.client();
  absl::InlinedVector<Buffer, 8> buffers;
  for (size_t i = 0; i < arguments.size(); ++i) {
    buffers.push_back(*arguments[i]->buffer);
    if (parameter_leaves_[i].is_array()) continue;
    // JAX passes an empty array for a token.
    HILO_ASSIGN_OR_RETURN(buffers.back(), client.TransferToDevice(Literal::Token()));
  }
  Interrupts& interrupts = backend_.interrupts();
  std::optional<Interrupts::Scope> scope;
  if (may_never_end_) scope.emplace(interrupts, ticket.presses, ticket.grace);
  ExecuteOptions options = {.cancel = scope ? scope->cancelled() : interrupts.closed(),
                            .rng_run = ticket.rng_run};
  if (watcher_) {
    Suspects suspects;
    for (const std::shared_ptr<Value>& argument : arguments) suspects.push_back(argument->suspect);
    return watcher_->Run(buffers, suspects, options);
  }
  // A donor that is kept, passed twice or being read has another holder. The client then copies.
  options.donate =
      std::ranges::all_of(donors_, [&](int64_t i) { return arguments[i].use_count() == 1; });
  HILO_ASSIGN_OR_RETURN(std::vector<Buffer> results, client.Execute(loaded_, buffers, options));
  return RunResults{std::move(results)};
}

}  // namespace hilo::pjrt
