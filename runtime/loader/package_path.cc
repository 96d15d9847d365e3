#include "runtime/loader/package_path.h"

#include <dlfcn.h>
#include <glob.h>
#include <link.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <span>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "ir/str_cat.h"

namespace hilo {
namespace {

namespace fs = std::filesystem;

fs::path FileOfThisCode() {
  Dl_info symbol = {};
  void* object = nullptr;
  dladdr1(reinterpret_cast<void*>(&FileOfThisCode), &symbol, &object, RTLD_DL_LINKMAP);
  // The loader has no name for the program itself.
  const std::string_view name = static_cast<const link_map*>(object)->l_name;
  std::error_code leaves_it_empty;
  return fs::canonical(name.empty() ? "/proc/self/exe" : name, leaves_it_empty);
}

std::vector<std::string> PackageDirectories() {
  const char* variable = std::getenv("HILO_PACKAGE_PATH");
  std::vector<std::string> directories =
      absl::StrSplit(variable == nullptr ? "" : variable, ':', absl::SkipEmpty());
  // Only a package's neighbours are trusted with code, not those of any folder that holds Hilo.
  const fs::path prefix = InstallPrefix();
  std::error_code is_no_package;
  if (fs::exists(prefix / "__init__.py", is_no_package)) {
    directories.push_back(prefix.parent_path());
  }
  return directories;
}

std::string EscapeForGlob(const std::string& path) {
  return absl::StrReplaceAll(path, {{"\\", "\\\\"}, {"*", "\\*"}, {"?", "\\?"}, {"[", "\\["}});
}

}  // namespace

std::string InstallPrefix() { return FileOfThisCode().parent_path().parent_path(); }

std::vector<std::string> FindInPythonPackages(std::string_view glob) {
  std::vector<std::string> files;
  for (const std::string& directory : PackageDirectories()) {
    glob_t matches = {};
    ::glob(StrCat(EscapeForGlob(directory), "/", glob).c_str(), 0, nullptr, &matches);
    for (const char* file : std::span(matches.gl_pathv, matches.gl_pathc)) {
      if (std::ranges::find(files, file) == files.end()) files.emplace_back(file);
    }
    globfree(&matches);
  }
  return files;
}

}  // namespace hilo
