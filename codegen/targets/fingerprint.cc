#include "codegen/targets/fingerprint.h"

#include <link.h>
#include <sys/stat.h>

#include <algorithm>
#include <span>

#include "codegen/targets/gpu_backend.h"
#include "ir/str_cat.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"
#include "llvm/Support/xxhash.h"

namespace hilo {
namespace {

// Appends a hash of each read-only segment, if this is the program or library that holds Hilo.
int DescribeIfOurs(dl_phdr_info* object, size_t, void* description) {
  const std::span segments(object->dlpi_phdr, object->dlpi_phnum);
  const uintptr_t here = reinterpret_cast<uintptr_t>(&DescribeIfOurs) - object->dlpi_addr;
  const bool is_ours = std::ranges::any_of(segments, [&](const auto& segment) {
    return segment.p_type == PT_LOAD && here - segment.p_vaddr < segment.p_memsz;
  });
  if (!is_ours) return 0;
  for (const auto& segment : segments) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & (PF_R | PF_W)) != PF_R) continue;
    const auto* bytes = reinterpret_cast<const uint8_t*>(object->dlpi_addr + segment.p_vaddr);
    StrAppend(*static_cast<std::string*>(description), llvm::xxh3_64bits({bytes, segment.p_filesz}),
              " ");
  }
  return 1;
}

// A version number would miss the changes between releases.
std::string DescribeBuild() {
  std::string description;
  dl_iterate_phdr(DescribeIfOurs, &description);
  return description;
}

std::string DescribeFile(const std::string& path) {
  struct stat about = {};
  return stat(path.c_str(), &about) == 0 ? StrCat(path, ":", about.st_size, ":", about.st_mtime)
                                         : "";
}

std::string DescribeToolkit(const Target& target) {
  if (!target.is_gpu()) return "";
  const Toolkit toolkit = BackendOf(target.platform).find_toolkit().value_or(Toolkit());
  return DescribeFile(toolkit.assembler) + DescribeFile(toolkit.math_library);
}

}  // namespace

// The rest of a target follows from these fields and the options.
std::string Fingerprint(const Target& target, std::string_view input) {
  static const auto* const build = new std::string(DescribeBuild());
  llvm::BLAKE3 hasher;
  hasher.update(StrCat(*build, "\n", target.platform, "\n", target.triple, "\n", target.arch, "\n",
                       target.features, "\n", target.l1_bytes, "\n", target.l2_bytes, "\n",
                       DescribeToolkit(target), "\n"));
  hasher.update(llvm::StringRef(input));
  return llvm::toHex(hasher.final<20>(), /*LowerCase=*/true);
}

}  // namespace hilo
