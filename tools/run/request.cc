#include "tools/run/request.h"

#include <cstdlib>
#include <string_view>
#include <utility>

#include "absl/strings/numbers.h"
#include "ir/status.h"
#include "runtime/cpu/machine.h"
#include "runtime/device/byte_size.h"

namespace hilo::run {
namespace {

template <typename Integer>
void AddInteger(cli::Flags& flags, std::string name, Integer& target, std::string help,
                uint64_t least = 0, uint64_t most = UINT64_MAX) {
  flags.AddParsed(std::move(name), "N", std::move(help), [=, &target](std::string_view text) {
    uint64_t value = 0;
    if (!absl::SimpleAtoi(ToAbsl(text), &value) || value < least || value > most) {
      return InvalidArgument("expected an integer from ", least, " to ", most, ", got '", text,
                             "'");
    }
    target = static_cast<Integer>(value);
    return absl::OkStatus();
  });
}

template <typename Target>
void AddPlatform(cli::Flags& flags, std::string name, Target& target, std::string help) {
  flags.AddParsed(std::move(name), "P", std::move(help),
                  [&target](std::string_view text) -> absl::Status {
                    HILO_ASSIGN_OR_RETURN(target, ParsePlatform(text));
                    return absl::OkStatus();
                  });
}

void AddCheck(cli::Flags& flags, std::string name, std::string& log, bool& option,
              std::string help) {
  flags.AddParsed(std::move(name), "LOG", std::move(help), [&log, &option](std::string_view path) {
    if (path.empty() || path == "-") return InvalidArgument("expected the path of a file");
    log = path;
    option = true;
    return absl::OkStatus();
  });
}

absl::Status ParseElidedConstants(std::string_view text, ElidedConstants& target) {
  for (const auto& [name, value] :
       {std::pair("error", ElidedConstants::kError), std::pair("zeros", ElidedConstants::kZeros),
        std::pair("random", ElidedConstants::kRandom)}) {
    if (text != name) continue;
    target = value;
    return absl::OkStatus();
  }
  return InvalidArgument("expected one of error, zeros, random, got '", text, "'");
}

absl::Status ParseInjection(std::string_view text, Request& request) {
  const size_t colon = text.find(':');
  const std::string_view kind = text.substr(0, colon);
  const std::string_view value = colon == std::string_view::npos ? "" : text.substr(colon + 1);
  if (kind == "flip" && !value.empty()) {
    request.load.flip_instruction = value;
    return absl::OkStatus();
  }
  FaultInjection& inject = request.client.inject;
  for (const auto& [name, count] :
       {std::pair("alloc", &inject.allocation), std::pair("copy", &inject.copy),
        std::pair("launch", &inject.launch), std::pair("fault", &inject.fault)}) {
    if (kind == name && absl::SimpleAtoi(ToAbsl(value), count) && *count > 0) {
      return absl::OkStatus();
    }
  }
  return InvalidArgument("expected alloc:N, copy:N, launch:N or fault:N with N from 1, or ",
                         "flip:NAME, got '", text, "'");
}

// "000012-dot.3.npy" or "device1-000012-dot.3.npy".
bool IsSavedBufferName(std::string_view name) {
  constexpr size_t kLeastDigits = 6;
  if (name.starts_with("device")) name.remove_prefix(name.find('-') + 1);
  return name.ends_with(".npy") && name.find_first_not_of("0123456789") >= kLeastDigits;
}

}  // namespace

void AddInputFlags(cli::Flags& flags, Request& request) {
  flags.Add("inputs", &request.inputs, "IN.npz", "The arguments; else a snapshot's, else random");
  AddInteger(flags, "seed", request.load.seed, "Seeds random arguments and constants, and rng");
  flags.AddParsed("elided_constants", "error|zeros|random", "What a constant {...} holds",
                  [&request](std::string_view text) {
                    return ParseElidedConstants(text, request.load.elided_constants);
                  });
}

void AddDeviceFlags(cli::Flags& flags, Request& request) {
  ClientOptions& client = request.client;
  AddPlatform(flags, "platform", request.compile.platform,
              "cpu, interpreter, cuda, rocm, cuda-sim or rocm-sim");
  AddInteger(flags, "threads", client.threads, "CPU threads; by default one for each usable core",
             1, kMostThreads);
  flags.AddParsed("memory_limit", "BYTES", "Bounds each device's memory: 4096, 512MiB",
                  [&client](std::string_view text) -> absl::Status {
                    HILO_ASSIGN_OR_RETURN(client.memory_limit, ParseBytes(text));
                    return absl::OkStatus();
                  });
  flags.Add("launch_blocking", &client.launch_blocking, "Waits for each kernel, to name a fault's");
  flags.Add("use_graphs", &client.use_graphs, "If false, a GPU launches each command by itself");
  flags.AddParsed("inject", "WHAT",
                  "Fails on purpose: alloc:N, copy:N, launch:N, fault:N, flip:NAME",
                  [&request](std::string_view text) { return ParseInjection(text, request); });
  AddInteger(flags, "sim_seed", client.sim_seed, "Seeds a simulator's order of streams and blocks");
  flags.Add("timeout", &request.timeout_seconds, "SECONDS",
            "Ends a run that lasts longer, and says what it waits for");
}

void AddCompileFlags(cli::Flags& flags, Request& request) {
  CompileOptions& options = request.compile;
  flags.AddParsed("arch", "A", "sm_90, gfx942, or a processor as LLVM names it",
                  [&request](std::string_view text) {
                    request.compile.arch = text;
                    request.given.arch = true;
                    return absl::OkStatus();
                  });
  flags.AddSwitch("fast_math", "Allows contraction, flushing, TF32, any atomic order",
                  [&request](bool value) {
                    request.compile.fast_math = value;
                    request.given.fast_math = true;
                  });
  flags.AddSwitch("run_hlo_passes", "If false, the module is not optimized",
                  [&request](bool value) {
                    request.compile.run_hlo_passes = value;
                    request.given.run_hlo_passes = true;
                  });
  flags.Add("num_replicas", &options.num_replicas, "N", "Runs N replicas", 1, kMostThreads);
  if (const char* directory = std::getenv("HILO_CACHE_DIR")) request.cache_directory = directory;
  flags.Add("cache_dir", &request.cache_directory, "DIR", "Keeps executables here, to load again");
}

void AddModuleFlags(cli::Flags& flags, Request& request) {
  cli::AddModuleFlags(flags, request.module_flags, kMostThreads);
}

void AddTeamFlags(cli::Flags& flags, Request& request) {
  flags.AddParsed("collectives", "local|mpi", "With mpi, each process of mpirun is one rank",
                  [&request](std::string_view text) {
                    request.use_mpi = text == "mpi";
                    if (request.use_mpi || text == "local") return absl::OkStatus();
                    return InvalidArgument("expected local or mpi, got '", text, "'");
                  });
}

void AddReferenceFlags(cli::Flags& flags, Request& request) {
  AddPlatform(flags, "reference_platform", request.reference_platform,
              "Runs there too, and compares the results");
  flags.Add("abs_error_bound", &request.bounds.absolute, "X", "Of that comparison (0.001)");
  flags.Add("rel_error_bound", &request.bounds.relative, "X", "Of that comparison (0.001)");
}

void AddOutputFlags(cli::Flags& flags, Request& request) {
  flags.Add("outputs", &request.outputs, "OUT.npz", "Saves the results");
  flags.Add("print_literals", &request.print_literals, "Prints the results in full");
  flags.Add("num_repeats", &request.repeats, "N", "Runs N times on the same arguments", 1);
  flags.Add("report", &request.report, "OUT.json", "Saves times, sizes and findings");
  flags.Add("profile", &request.profile, "TRACE.json", "Saves a trace for Perfetto");
  flags.Add("save_buffers", &request.load.save_buffers_directory, "DIR",
            "Saves what each command writes, as npy files");
  AddCheck(flags, "float_check", request.float_check_log, request.compile.float_check,
           "Logs the NaNs, infinities, zeros and range of each buffer");
  AddCheck(flags, "checksums", request.checksum_log, request.compile.checksums,
           "Logs a checksum of each buffer");
  flags.AddParsed("check_filter", "REGEX", "Checks and saves only the commands that match",
                  [&request](std::string_view text) {
                    request.compile.check_filter = request.load.save_filter = text;
                    return absl::OkStatus();
                  });
}

void WarnOfIdleFlags(const cli::Flags& flags, const Request& request) {
  if (!IsSimulator(request.compile.platform)) {
    flags.WarnIfGiven({"sim_seed"}, StrCat("on ", request.compile.platform));
  }
  // Only a tool that compiles has these flags.
  if (request.compile.platform == Platform::kInterpreter) {
    if (request.given.arch) flags.WarnIfGiven({"arch"}, "on the interpreter");
    if (request.given.fast_math) flags.WarnIfGiven({"fast_math"}, "on the interpreter");
  }
  if (request.float_check_log.empty() && request.checksum_log.empty() &&
      request.load.save_buffers_directory.empty()) {
    flags.WarnIfGiven({"check_filter"}, "without --float_check, --checksums or --save_buffers");
  }
}

cli::Files FilesOf(const Request& request, int64_t ranks) {
  cli::Files files;
  files.Reads("the module", request.file);
  files.Reads("the file of arguments", request.inputs);
  files.Writes("--outputs", request.outputs);
  files.Writes("--report", request.report);
  files.Writes("--profile", request.profile);
  files.WritesInto("--save_buffers", request.load.save_buffers_directory, IsSavedBufferName);
  const auto writes_logs = [&](const char* flag, const std::string& path) {
    for (int64_t rank = 0; !path.empty() && rank < ranks; ++rank) {
      files.Writes(flag, LogPathOfRank(path, rank));
    }
  };
  writes_logs("--float_check", request.float_check_log);
  // One log can hold both kinds of check.
  if (!cli::IsSameOutput(request.checksum_log, request.float_check_log)) {
    writes_logs("--checksums", request.checksum_log);
  }
  return files;
}

std::string LogPathOfRank(const std::string& path, int64_t rank) {
  return rank == 0 ? path : StrCat(path, ".", rank);
}

Request ForReference(const Request& request) {
  Request reference = {.file = request.file, .cache_directory = request.cache_directory};
  reference.compile.platform = request.reference_platform.value_or(Platform::kInterpreter);
  reference.compile.num_replicas = request.compile.num_replicas;
  if (HardwareOf(reference.compile.platform) == HardwareOf(request.compile.platform)) {
    reference.compile.arch = request.compile.arch;
  }
  reference.client.threads = request.client.threads;
  reference.client.custom_calls = request.client.custom_calls;
  reference.load.elided_constants = request.load.elided_constants;
  reference.load.seed = request.load.seed;
  reference.rng_run = request.rng_run + request.repeats - 1;
  reference.timeout_seconds = request.timeout_seconds;
  reference.world = request.world;
  reference.share_results = request.share_results;
  return reference;
}

}  // namespace hilo::run
