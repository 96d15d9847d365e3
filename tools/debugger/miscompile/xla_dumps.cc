#include "tools/debugger/miscompile/xla_dumps.h"

#include <cstdint>
#include <filesystem>
#include <map>
#include <utility>

#include "ir/status.h"
#include "re2/re2.h"

namespace hilo::debug {
namespace {

constexpr int64_t kBeforeAll = -1;
constexpr int64_t kAfterAll = INT64_MAX;

struct DumpName {
  std::string module;
  int64_t number = 0;
  Dump dump;
};

// `stem` is a file's name without its extension.
bool ParseStem(const std::string& stem, DumpName& name) {
  static constexpr LazyRE2 kBetweenPasses = {R"((.+?)\.(\d{4,})\.(.+)\.after_(.+?)\.before_.+)"};
  static constexpr LazyRE2 kWithinPass = {R"((.+?)\.(\d{4,})\.(.+?)\.[^.]+)"};
  static constexpr LazyRE2 kFirst = {R"((.+)\.before_optimizations)"};
  static constexpr LazyRE2 kLast = {R"((.+?)\.(?:sm_[\d.]+\w*_)?\w*(after_optimizations))"};
  Dump& dump = name.dump;
  if (RE2::FullMatch(stem, *kBetweenPasses, &name.module, &name.number, &dump.pipeline,
                     &dump.pass) ||
      RE2::FullMatch(stem, *kWithinPass, &name.module, &name.number, &dump.pass)) {
    return true;
  }
  name.number = kBeforeAll;
  dump.pass = kConversion;
  if (RE2::FullMatch(stem, *kFirst, &name.module)) return true;
  name.number = kAfterAll;
  return RE2::FullMatch(stem, *kLast, &name.module, &dump.pass);
}

}  // namespace

absl::StatusOr<std::vector<DumpedModule>> ListXlaDumps(const std::string& directory) {
  static constexpr LazyRE2 kFileName = {R"((.+)\.(txt|hlo\.pb)(?:\.gz)?)"};
  std::map<std::string, std::map<int64_t, Dump>> found;
  std::error_code error;
  for (std::filesystem::directory_iterator file(directory, error), end; !error && file != end;
       file.increment(error)) {
    std::string stem;
    std::string extension;
    DumpName name = {.dump = {file->path().string()}};
    if (!RE2::FullMatch(file->path().filename().string(), *kFileName, &stem, &extension) ||
        !ParseStem(stem, name)) {
      continue;
    }
    Dump& slot = found[name.module][name.number];
    if (slot.path.empty() || extension != "txt") slot = std::move(name.dump);
  }
  if (error) return InvalidArgument("cannot read the directory ", directory, ": ", error.message());

  std::vector<DumpedModule> modules;
  for (auto& [name, dumps] : found) {
    if (dumps.size() == dumps.count(kBeforeAll) + dumps.count(kAfterAll)) continue;
    DumpedModule& module = modules.emplace_back(DumpedModule{name});
    for (auto& [number, dump] : dumps) module.dumps.push_back(std::move(dump));
  }
  if (!modules.empty()) return modules;
  return InvalidArgument(
      directory, " has no dumps of single passes; run the program with XLA_FLAGS=",
      "'--xla_dump_to=", directory, " --xla_dump_hlo_pass_re=.* --xla_dump_large_constants'");
}

}  // namespace hilo::debug
