// The files that XLA writes with --xla_dump_to=DIR --xla_dump_hlo_pass_re=.*
//
//   module_0006.jit_f.before_optimizations.txt
//   module_0006.jit_f.0006.simplification.after_algsimp.before_simplify-sorts.txt
//   module_0006.jit_f.cpu_after_optimizations.txt
#ifndef HILO_TOOLS_DEBUGGER_MISCOMPILE_XLA_DUMPS_H_
#define HILO_TOOLS_DEBUGGER_MISCOMPILE_XLA_DUMPS_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace hilo::debug {

// What stands for the pass of the first dump: how the program became HLO.
inline constexpr char kConversion[] = "conversion";

struct Dump {
  std::string path;
  // The pass that ran last, and its pipeline. What XLA does outside its passes is "pipeline-start"
  // in the next dump, or "after_optimizations" in the last.
  std::string pass;
  std::string pipeline;
};

struct DumpedModule {
  std::string name;         // "module_0006.jit_f"
  std::vector<Dump> dumps;  // In the order of the compilation.
};

// The modules of `directory` that have dumps of single passes. Where a dump is there both as text
// and as a proto, it takes the proto, which has all the constants.
absl::StatusOr<std::vector<DumpedModule>> ListXlaDumps(const std::string& directory);

}  // namespace hilo::debug

#endif  // HILO_TOOLS_DEBUGGER_MISCOMPILE_XLA_DUMPS_H_
