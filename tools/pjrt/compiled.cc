#include "tools/pjrt/compiled.h"

#include <algorithm>
#include <chrono>
#include <functional>
#include <new>
#include <utility>

#include "google/protobuf/unknown_field_set.h"
#include "ir/status.h"
#include "tools/pjrt/host_array.h"
#include "tools/run/compiler.h"

namespace hilo::pjrt {
namespace {

// A program that last ran within this time runs on the caller's thread. Handing it to the worker
// and waking the caller again would cost a good part of the run.
constexpr std::chrono::microseconds kQuickRun(500);

absl::Status RequireOneDeviceIn(std::string_view compile_options) {
  using google::protobuf::UnknownField;
  constexpr int kBuildOptions = 3, kReplicas = 4, kPartitions = 5;
  google::protobuf::UnknownFieldSet options, build;
  bool valid = options.ParseFromArray(compile_options.data(), std::ssize(compile_options));
  for (int i = 0; valid && i < options.field_count(); ++i) {
    const UnknownField& field = options.field(i);
    if (field.number() != kBuildOptions) continue;
    valid = field.type() == UnknownField::TYPE_LENGTH_DELIMITED &&
            build.ParseFromString(field.length_delimited());
  }
  if (!valid) return InvalidArgument("the compile options are not a CompileOptionsProto");
  for (int i = 0; i < build.field_count(); ++i) {
    const UnknownField& field = build.field(i);
    if (field.type() != UnknownField::TYPE_VARINT) continue;
    if (field.number() != kReplicas && field.number() != kPartitions) continue;
    HILO_RETURN_IF_ERROR(RequireOneDevice(static_cast<int64_t>(field.varint()),
                                          field.number() == kReplicas ? "replicas" : "partitions"));
  }
  return absl::OkStatus();
}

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
  HILO_RETURN_IF_ERROR(RequireOneDeviceIn(options));
  HILO_ASSIGN_OR_RETURN(const std::unique_ptr<Module> module, backend.ReadModule(format, code));
  HILO_ASSIGN_OR_RETURN(const Executable executable, run::CompileFor(backend.request(), *module));
  HILO_RETURN_IF_ERROR(RequireOneDevice(executable.mesh().size(), "ranks"));
  LoadOptions load = backend.request().load;
  load.save_buffers_directory.clear();  // The watcher has one for each run.
  HILO_ASSIGN_OR_RETURN(LoadedExecutable loaded, backend.client().Load(executable, load));
  HILO_ASSIGN_OR_RETURN(std::optional<Watcher> watcher, Watcher::Create(backend, loaded));
  return std::make_shared<Compiled>(backend, std::move(loaded), std::move(watcher),
                                    StrCat(absl::Hex(std::hash<std::string_view>()(code))));
}

Compiled::Compiled(Backend& backend, LoadedExecutable loaded, std::optional<Watcher> watcher,
                   std::string fingerprint)
    : backend_(backend),
      loaded_(std::move(loaded)),
      watcher_(std::move(watcher)),
      fingerprint_(std::move(fingerprint)),
      outputs_(OutputsOf(executable().source())),
      parameter_leaves_(ParameterLeaves(executable().source())),
      donors_(DonorsOf(executable().source())),
      is_synchronous_(watcher_ || HasCallbacks(executable().source())) {}

absl::StatusOr<std::shared_ptr<Event>> Compiled::Launch(std::span<Array* const> arguments,
                                                        Int64Span kept, Array** results) {
  if (arguments.size() != parameter_leaves_.size()) {
    return InvalidArgument(executable().source().name(), " takes ", parameter_leaves_.size(),
                           " buffers, but got ", arguments.size());
  }
  if (IsInCallback()) {
    return FailedPrecondition("a callback cannot run a program on Hilo, whose device is waiting ",
                              "for it; use NumPy, or JAX's cpu back end");
  }
  Values inputs(arguments.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    HILO_ASSIGN_OR_RETURN(inputs[i], arguments[i]->value());
  }
  if (!watcher_) DeleteDonors(arguments, kept);
  auto done = std::make_shared<Event>();
  Values outputs(outputs_.shapes.size());
  for (std::shared_ptr<Value>& output : outputs) output = std::make_shared<Value>(done);
  backend_.queue().Submit(
      is_synchronous_ || was_quick_,
      [self = shared_from_this(), done, inputs = std::move(inputs), outputs]() mutable {
        // A statement of its own, so that the arguments are free before anyone hears of the end.
        absl::Status status = self->Run(std::move(inputs), std::move(outputs));
        done->Set(std::move(status));
      });
  if (is_synchronous_) HILO_RETURN_IF_ERROR(done->Await());
  if (watcher_) DeleteDonors(arguments, kept);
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

// A job must not throw: the queue, and whoever awaits the results, would wait for ever.
absl::Status Compiled::Run(Values arguments, Values results) try {
  const auto start = std::chrono::steady_clock::now();
  const Client& client = backend_.client();
  absl::InlinedVector<Buffer, 8> buffers;
  for (size_t i = 0; i < arguments.size(); ++i) {
    HILO_RETURN_IF_ERROR(arguments[i]->defined->Await());
    buffers.push_back(*arguments[i]->buffer);
    if (parameter_leaves_[i].is_array()) continue;
    // JAX passes an empty array for a token.
    HILO_ASSIGN_OR_RETURN(buffers.back(), client.TransferToDevice(Literal::Token()));
  }
  RunResults computed;
  if (watcher_) {
    const bool warned_of = std::ranges::any_of(arguments, &Value::warned_of);
    HILO_ASSIGN_OR_RETURN(computed, watcher_->Run(buffers, warned_of));
  } else {
    // A donor that is kept, passed twice or being read has another holder. The client then copies.
    const bool donate =
        std::ranges::all_of(donors_, [&](int64_t i) { return arguments[i].use_count() == 1; });
    HILO_ASSIGN_OR_RETURN(computed.buffers, client.Execute(loaded_, buffers, {.donate = donate}));
  }
  for (size_t i = 0; i < results.size(); ++i) {
    HILO_RETURN_IF_ERROR(computed.buffers[i].Await());
    results[i]->buffer = std::move(computed.buffers[i]);
    results[i]->warned_of = computed.warned_of;
  }
  was_quick_.store(std::chrono::steady_clock::now() - start < kQuickRun, std::memory_order_relaxed);
  return absl::OkStatus();
} catch (const std::bad_alloc&) {
  return ResourceExhausted("Out of memory on the host");
}

}  // namespace hilo::pjrt
