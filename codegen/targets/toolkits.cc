#include "codegen/targets/toolkits.h"

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <vector>

#include "ir/status.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Program.h"
#include "runtime/loader/package_path.h"

namespace hilo {
namespace {

using Paths = std::vector<std::string>;

std::optional<std::string> Environment(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

std::optional<std::string> FindUnder(const Paths& roots, const Paths& relative_paths) {
  for (const std::string& root : roots) {
    for (const std::string& relative : relative_paths) {
      std::string path = StrCat(root, "/", relative);
      if (llvm::sys::fs::is_regular_file(path)) return path;
    }
  }
  return std::nullopt;
}

std::string RootOf(llvm::StringRef ptxas) {
  return llvm::sys::path::parent_path(llvm::sys::path::parent_path(ptxas)).str();
}

Paths CudaRoots() {
  Paths roots;
  std::optional<std::string> named = Environment("CUDA_HOME");
  if (!named) named = Environment("CUDA_PATH");
  if (named) roots.push_back(*named);
  // NVIDIA's wheels are laid out as toolkits: nvidia/cu13, and for CUDA 12 nvidia/cuda_nvcc. They
  // serve even if a toolkit is named, since on many machines that one has only the libraries.
  for (const std::string& ptxas : FindInPythonPackages("nvidia/*/bin/ptxas")) {
    roots.push_back(RootOf(ptxas));
  }
  if (named) return roots;
  llvm::SmallString<128> ptxas;
  if (auto found = llvm::sys::findProgramByName("ptxas");
      found && !llvm::sys::fs::real_path(*found, ptxas)) {
    roots.push_back(RootOf(ptxas));
  }
  if (auto conda = Environment("CONDA_PREFIX")) roots.push_back(*conda);
  roots.insert(roots.end(), {"/usr/local/cuda", "/opt/cuda"});
#ifdef HILO_BUILT_WITH_CUDA_ROOT
  if (std::ranges::count(roots, HILO_BUILT_WITH_CUDA_ROOT) == 0) {
    roots.emplace_back(HILO_BUILT_WITH_CUDA_ROOT);
  }
#endif
  return roots;
}

Paths RocmLibraryDirectories() {
  if (auto directory = Environment("HIP_DEVICE_LIB_PATH")) return {*directory};
  Paths directories = {InstallPrefix() + "/share/hilo"};
  if (auto root = Environment("ROCM_PATH")) directories.push_back(*root + "/amdgcn/bitcode");
  if (auto conda = Environment("CONDA_PREFIX")) {
    directories.push_back(*conda + "/lib/amdgcn/bitcode");
  }
  directories.insert(directories.end(),
                     {"/opt/rocm/amdgcn/bitcode", "/usr/lib/x86_64-linux-gnu/amdgcn/bitcode",
                      "/usr/lib/aarch64-linux-gnu/amdgcn/bitcode", "/usr/lib64/amdgcn/bitcode"});
#ifdef HILO_BUILT_WITH_OCML_DIRECTORY
  directories.emplace_back(HILO_BUILT_WITH_OCML_DIRECTORY);
#endif
  return directories;
}

}  // namespace

absl::StatusOr<Toolkit> FindCudaToolkit() {
  const Paths roots = CudaRoots();
  const auto ptxas = FindUnder(roots, {"bin/ptxas"});
  // The second place is that of Debian's own package.
  const auto libdevice = FindUnder(roots, {"nvvm/libdevice/libdevice.10.bc",
                                           "lib/nvidia-cuda-toolkit/libdevice/libdevice.10.bc"});
  if (ptxas && libdevice) return Toolkit{.math_library = *libdevice, .assembler = *ptxas};
  Paths missing;
  if (!ptxas) missing.emplace_back("bin/ptxas");
  if (!libdevice) missing.emplace_back("nvvm/libdevice/libdevice.10.bc");
  return FailedPrecondition("compiling for CUDA needs the CUDA toolkit, but there is no ",
                            StrJoin(missing, " and no "), " in ", StrJoin(roots, ", "),
                            "\n  note: install Hilo's wheel with its extra hilo[cuda], which has "
                            "both; or install the toolkit, and set CUDA_HOME to its directory");
}

absl::StatusOr<Toolkit> FindRocmToolkit() {
  const Paths directories = RocmLibraryDirectories();
  if (auto path = FindUnder(directories, {"ocml.bc"})) return Toolkit{.math_library = *path};
  return FailedPrecondition(
      "compiling for ROCm needs its device libraries, but there is no ocml.bc in ",
      StrJoin(directories, ", "),
      "; install rocm-device-libs, or set HIP_DEVICE_LIB_PATH to their directory");
}

}  // namespace hilo
