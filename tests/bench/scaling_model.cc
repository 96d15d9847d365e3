// Prints how much faster than on one thread the CPU's model (runtime/cpu/cycle_model.h) expects
// each module to run on 2 to 64. It runs nothing, so it needs no large machine.
//
//   scaling_model FILE...
//
// The model has the real division of each kernel and loop into tasks, and the cost of handing those
// out. It has no memory bandwidth, so it is an upper bound for a program that waits for memory.
#include <cstdio>
#include <string>

#include "codegen/compile.h"
#include "ir/formats/module_file.h"
#include "ir/status.h"
#include "runtime/commands/program.h"
#include "runtime/cpu/cycle_model.h"

namespace hilo {
namespace {

constexpr int kThreads[] = {2, 4, 16, 64};

absl::Status PrintRow(const std::string& path) {
  HILO_ASSIGN_OR_RETURN(const ModuleFile file, ReadModuleFile(path));
  HILO_ASSIGN_OR_RETURN(const Executable executable, Compile(*file.module, {}));
  const Command& root = executable.program().root;
  const double alone = EstimateCycles(root, 1);
  std::printf("%-32s %10.1f", path.substr(path.rfind('/') + 1).c_str(), alone / 1e6);
  for (const int threads : kThreads) std::printf(" %7.1f", alone / EstimateCycles(root, threads));
  std::printf("\n");
  return absl::OkStatus();
}

}  // namespace
}  // namespace hilo

int main(int argc, char** argv) {
  std::printf("%-32s %10s", "module", "Mcycles");
  for (const int threads : hilo::kThreads) std::printf(" %7d", threads);
  std::printf("\n");
  for (int i = 1; i < argc; ++i) {
    if (const absl::Status status = hilo::PrintRow(argv[i]); !status.ok()) {
      std::fprintf(stderr, "%s\n", std::string(status.message()).c_str());
      return 1;
    }
  }
  return 0;
}
