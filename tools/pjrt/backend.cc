#include "tools/pjrt/backend.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "ir/formats/file.h"
#include "ir/formats/module_file.h"
#include "ir/status.h"
#include "tools/cli/flags.h"
#include "tools/pjrt/compile_options.h"
#include "tools/run/option_flags.h"

namespace hilo::pjrt {
namespace {

constexpr char kExamples[] = R"(  HILO_FLAGS=--detect_nan=fail JAX_PLATFORMS=hilo python train.py
  HILO_FLAGS='--platform=cuda-sim --memory_limit=2GiB' JAX_PLATFORMS=hilo python train.py
)";

// The flags of hilo-run that make no sense for a whole process. They get a better error than that
// of an unknown flag.
constexpr const char* kFlagsForOneRun[] = {"inputs", "outputs", "print_literals", "num_repeats"};

absl::Status ParseEnvironment(run::Options& options, debug::DetectOptions& detect) {
  cli::Flags flags("HILO_FLAGS", "The flags of hilo-run, for every program.", kExamples);
  run::AddOptionFlags(flags, options);
  debug::AddDetectFlags(flags, detect);
  std::string unused_value;
  bool unused_switch = false;
  for (const char* name : {"inputs", "outputs", "num_repeats"}) {
    flags.Add(name, &unused_value, "X", "Refused");
  }
  flags.Add("print_literals", &unused_switch, "Refused");
  const char* text = std::getenv("HILO_FLAGS");
  HILO_RETURN_IF_ERROR(flags.ParseText(text != nullptr ? text : ""));
  for (const char* name : kFlagsForOneRun) {
    if (!flags.Given(name)) continue;
    return InvalidArgument("--", name, " is for one run of one module; save the call with ",
                           "hilo.dump, and give the flag to hilo-run");
  }
  HILO_RETURN_IF_ERROR(run::FilesOf(options).Check());
  return RequireOneDevice(options.compile.num_replicas, "replicas");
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

absl::StatusOr<std::unique_ptr<Backend>> Backend::Create(abi::List<abi::NamedValue> values) {
  run::Options options;
  debug::DetectOptions detect;
  HILO_RETURN_IF_ERROR(WithContext(ParseEnvironment(options, detect), "HILO_FLAGS"));
  for (const abi::NamedValue& option : values) {
    const std::string_view name(option.name.data, option.name.size);
    if (name != "num_nodes" || option.type != abi::NamedValue::kInt64) continue;
    HILO_RETURN_IF_ERROR(RequireOneDevice(option.integer, "processes"));
  }
  const Python python(values);
  HILO_RETURN_IF_ERROR(python.RegisterCallbacks(options.client.custom_calls));
  options.client.platform = options.compile.platform;
  options.client.sim_counters = false;
  if (IsSimulator(options.client.platform)) options.client.arch = options.compile.arch;
  HILO_ASSIGN_OR_RETURN(Client client, Client::Create(options.client));
  if (options.compile.arch.empty()) options.compile.arch = client.arch();
  return std::unique_ptr<Backend>(
      new Backend(std::move(options), detect, std::move(client), python));
}

Backend::Backend(run::Options options, debug::DetectOptions detect, Client client, Python python)
    : options_(std::move(options)),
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

absl::Status Backend::WriteReport(const Executable& executable, debug::Report report) const {
  if (options_.report.empty()) return absl::OkStatus();
  report.run.platform = Name(client_.platform());
  report.run.arch = executable.options().arch;
  report.run.temp_bytes = executable.temp_bytes();
  report.run.kernels = executable.kernel_count();
  return WriteFile(options_.report, debug::ToJson(report));
}

}  // namespace hilo::pjrt
