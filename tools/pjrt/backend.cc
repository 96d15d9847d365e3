#include "tools/pjrt/backend.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "ir/formats/module_file.h"
#include "ir/status.h"
#include "tools/cli/flags.h"
#include "tools/pjrt/requests.h"

namespace hilo::pjrt {
namespace {

constexpr char kExamples[] = R"(  HILO_FLAGS=--detect_nan=fail JAX_PLATFORMS=hilo python train.py
  HILO_FLAGS='--platform=cuda-sim --memory_limit=2GiB' JAX_PLATFORMS=hilo python train.py
)";

absl::Status ParseEnvironment(run::Request& request, debug::DetectOptions& detect) {
  cli::Flags flags("HILO_FLAGS", "The flags of hilo-run, for every program.", kExamples);
  run::AddInputFlags(flags, request);
  run::AddOutputFlags(flags, request);
  run::AddDeviceFlags(flags, request);
  run::AddCompileFlags(flags, request);
  run::AddReferenceFlags(flags, request);
  debug::AddDetectFlags(flags, detect);
  const char* text = std::getenv("HILO_FLAGS");
  HILO_RETURN_IF_ERROR(flags.ParseText(text != nullptr ? text : ""));
  for (const char* name : {"inputs", "outputs", "print_literals", "num_repeats"}) {
    if (!flags.Given(name)) continue;
    return InvalidArgument("--", name, " is for one run of one module; save the call with ",
                           "hilo.dump, and give the flag to hilo-run");
  }
  HILO_RETURN_IF_ERROR(run::FilesOf(request).Check());
  return RequireOneDevice(request.compile.num_replicas, "replicas");
}

}  // namespace

absl::Status RequireOneDevice(int64_t count, std::string_view what) {
  if (count <= 1) return absl::OkStatus();
  return Unimplemented("Hilo's PJRT plugin has one device, so it cannot run ", count, " ", what,
                       "; hilo-run can run a dump of the program on several");
}

bool HasInstruction(const Module& module, absl::FunctionRef<bool(const Instruction&)> wanted) {
  return std::ranges::any_of(module.PostOrder(), [&](const Computation* computation) {
    return std::ranges::any_of(computation->PostOrder(),
                               [&](const Instruction* x) { return wanted(*x); });
  });
}

absl::StatusOr<std::unique_ptr<Backend>> Backend::Create(abi::List<abi::NamedValue> options) {
  run::Request request;
  debug::DetectOptions detect;
  HILO_RETURN_IF_ERROR(WithContext(ParseEnvironment(request, detect), "HILO_FLAGS"));
  for (const abi::NamedValue& option : options) {
    const std::string_view name(option.name.data, option.name.size);
    if (name != "num_nodes" || option.type != abi::NamedValue::kInt64) continue;
    HILO_RETURN_IF_ERROR(RequireOneDevice(option.integer, "processes"));
  }
  const Python python(options);
  HILO_RETURN_IF_ERROR(python.RegisterCallbacks(request.client.custom_calls));
  request.client.platform = request.compile.platform;
  request.client.sim_counters = false;
  if (IsSimulator(request.client.platform)) request.client.arch = request.compile.arch;
  HILO_ASSIGN_OR_RETURN(Client client, Client::Create(request.client));
  if (request.compile.arch.empty()) request.compile.arch = client.arch();
  return std::unique_ptr<Backend>(
      new Backend(std::move(request), detect, std::move(client), python));
}

Backend::Backend(run::Request request, debug::DetectOptions detect, Client client, Python python)
    : request_(std::move(request)),
      detect_(detect),
      client_(std::move(client)),
      python_(python),
      device_name_(StrCat("HiloDevice(id=0, platform=", client_.platform(), ")")) {}

absl::StatusOr<std::unique_ptr<Module>> Backend::ReadModule(std::string_view format,
                                                            std::string_view code) const {
  std::string hlo;  // A proto or text.
  if (format == "hlo") {
    hlo = code;
  } else if (format == "mlir") {
    HILO_ASSIGN_OR_RETURN(hlo, python_.ConvertStableHlo(code));
  } else {
    return Unimplemented("Hilo takes programs of the formats hlo and mlir, not ", format);
  }
  HILO_ASSIGN_OR_RETURN(ModuleFile file,
                        ParseModuleFile(std::move(hlo), {.file_name = "<program>"}));
  // In a module that came as HLO, a layout may be one that its builder chose.
  if (format == "mlir") HILO_RETURN_IF_ERROR(CheckLayouts(*file.module));
  return std::move(file.module);
}

}  // namespace hilo::pjrt
