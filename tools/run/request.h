// What the user asks of a run, and the flags that say it. A tool adds the groups that it obeys.
#ifndef HILO_TOOLS_RUN_REQUEST_H_
#define HILO_TOOLS_RUN_REQUEST_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "ir/compare_literals.h"
#include "runtime/client.h"
#include "tools/cli/files.h"
#include "tools/cli/flags.h"
#include "tools/cli/module_input.h"

namespace hilo {
class MpiWorld;
}

namespace hilo::run {

// Looks at the results of each repeat on one device, within the time of the repeat.
using ResultCheck = std::function<absl::Status(absl::Span<const Buffer>)>;

struct Request {
  std::string file;
  cli::ModuleFlags module_flags;

  // The platform and architecture of a run are those of `compile`, and then of its executable.
  CompileOptions compile;
  // Which of those a flag has set, so that a saved executable does not.
  struct {
    bool arch = false;
    bool fast_math = false;
    bool run_hlo_passes = false;
  } given;
  std::string cache_directory;
  ClientOptions client;
  LoadOptions load;  // Its seed is that of the random inputs too.
  double timeout_seconds = 0;

  bool use_mpi = false;
  MpiWorld* world = nullptr;   // With `use_mpi`, once it has been joined. See team.h.
  bool share_results = false;  // Every process needs the results of all the ranks.

  std::string inputs;
  int64_t repeats = 1;
  uint64_t rng_run = 0;  // Whose numbers `rng` draws in the first repeat. Each repeat adds 1.
  bool keeps_arguments = true;  // The tool needs them again after the run.

  std::optional<Platform> reference_platform;
  ErrorBounds bounds = {.absolute = 1e-3, .relative = 1e-3};

  std::string outputs;
  bool print_literals = false;
  std::string report;
  std::string profile;
  std::string float_check_log;
  std::string checksum_log;
  std::function<absl::StatusOr<ResultCheck>(const Client&, int device)> make_result_check;
};

// `request` outlives `flags`.

// --inputs, --seed, --elided_constants
void AddInputFlags(cli::Flags& flags, Request& request);
// --platform, --threads, --memory_limit, --launch_blocking, --use_graphs, --inject, --sim_seed,
// --timeout
void AddDeviceFlags(cli::Flags& flags, Request& request);
// --arch, --fast_math, --run_hlo_passes, --num_replicas, --cache_dir (by default HILO_CACHE_DIR)
void AddCompileFlags(cli::Flags& flags, Request& request);
// --num_partitions, --partitioned
void AddModuleFlags(cli::Flags& flags, Request& request);
// --collectives
void AddTeamFlags(cli::Flags& flags, Request& request);
// --reference_platform, --abs_error_bound, --rel_error_bound
void AddReferenceFlags(cli::Flags& flags, Request& request);
// --outputs, --print_literals, --num_repeats, --report, --profile, --save_buffers,
// --float_check, --checksums, --check_filter
void AddOutputFlags(cli::Flags& flags, Request& request);

// Warns of the flags that the others leave without effect. For the groups Device and Output.
void WarnOfIdleFlags(const cli::Flags& flags, const Request& request);

// The files that the flags name, with the check logs of `ranks` ranks.
cli::Files FilesOf(const Request& request, int64_t ranks = 1);

// Rank 0 has the path as it is given, and rank 1 adds ".1".
std::string LogPathOfRank(const std::string& path, int64_t rank);

// The request for the run on --reference_platform: the inputs and random numbers of the last
// repeat, with default numerics, no checks, no limit and no injected failure.
Request ForReference(const Request& request);

}  // namespace hilo::run

#endif  // HILO_TOOLS_RUN_REQUEST_H_
