#include "runtime/cpu/library/private_library.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <span>
#include <vector>

#include "ir/formats/file.h"
#include "ir/status.h"

namespace hilo {
namespace {

using Segment = ElfW(Phdr);
using DynamicEntry = ElfW(Dyn);

// Zeros past the end of the file.
template <typename T>
T ReadAt(const std::string& file, size_t offset) {
  T value = {};
  if (offset < file.size() && sizeof value <= file.size() - offset) {
    std::memcpy(&value, &file[offset], sizeof value);
  }
  return value;
}

std::vector<Segment> SegmentsOf(const std::string& file) {
  const auto header = ReadAt<ElfW(Ehdr)>(file, 0);
  std::vector<Segment> segments;
  for (size_t i = 0; i < header.e_phnum; ++i) {
    segments.push_back(ReadAt<Segment>(file, header.e_phoff + i * header.e_phentsize));
  }
  return segments;
}

// Where in the file its dynamic entries with that tag are.
std::vector<size_t> FindEntries(const std::string& file, int64_t tag) {
  std::vector<size_t> offsets;
  for (const Segment& segment : SegmentsOf(file)) {
    if (segment.p_type != PT_DYNAMIC) continue;
    for (size_t at = segment.p_offset;; at += sizeof(DynamicEntry)) {
      const int64_t found = ReadAt<DynamicEntry>(file, at).d_tag;
      if (found == DT_NULL) break;
      if (found == tag) offsets.push_back(at);
    }
  }
  return offsets;
}

// The string that the loaded library would have at that address.
std::string StringAt(const std::string& file, ElfW(Addr) address) {
  for (const Segment& segment : SegmentsOf(file)) {
    if (segment.p_type != PT_LOAD || address - segment.p_vaddr >= segment.p_filesz) continue;
    const size_t offset = segment.p_offset + (address - segment.p_vaddr);
    if (offset < file.size()) return &file[offset];
  }
  return "";
}

std::vector<std::string> NeededLibraries(const std::string& file) {
  std::vector<std::string> names;
  for (const size_t table : FindEntries(file, DT_STRTAB)) {
    const ElfW(Addr) strings = ReadAt<DynamicEntry>(file, table).d_un.d_ptr;
    for (const size_t needed : FindEntries(file, DT_NEEDED)) {
      names.push_back(StringAt(file, strings + ReadAt<DynamicEntry>(file, needed).d_un.d_val));
    }
  }
  return names;
}

// The copy has no directory, so its $ORIGIN leads nowhere. But the loader takes a library that is
// loaded already before it searches for one.
absl::Status LoadNeighbours(const std::string& file, const std::filesystem::path& directory) {
  for (const std::string& name : NeededLibraries(file)) {
    const std::filesystem::path neighbour = directory / name;
    if (access(neighbour.c_str(), R_OK) != 0) continue;
    if (dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD) != nullptr) continue;
    if (dlopen(neighbour.c_str(), RTLD_LAZY | RTLD_LOCAL) == nullptr) {
      return FailedPrecondition(dlerror());
    }
  }
  return absl::OkStatus();
}

// Turns the SONAME entry into a SYMBOLIC one. Without a name, the copy is never handed to others
// who ask for the original. As a symbolic library, it uses its own variables and functions even if
// the process has global ones of those names.
absl::Status MakePrivate(std::string& file) {
  const std::vector<size_t> names = FindEntries(file, DT_SONAME);
  if (names.empty()) return FailedPrecondition("it is not a shared library with a SONAME");
  constexpr DynamicEntry kSymbolic = {.d_tag = DT_SYMBOLIC, .d_un = {0}};
  std::memcpy(&file[names.front()], &kSymbolic, sizeof kSymbolic);
  return absl::OkStatus();
}

}  // namespace

std::optional<std::string> FindSharedLibrary(std::string_view name) {
  Dl_info symbol = {};
  void* this_code = nullptr;
  Dl_serinfo size = {};
  HILO_CHECK(dladdr1(reinterpret_cast<void*>(&MakePrivate), &symbol, &this_code, RTLD_DL_LINKMAP));
  HILO_CHECK(dlinfo(this_code, RTLD_DI_SERINFOSIZE, &size) == 0);
  // The directories follow their header, whose first two fields dlinfo reads.
  std::vector<Dl_serinfo> search(size.dls_size / sizeof size + 1, size);
  HILO_CHECK(dlinfo(this_code, RTLD_DI_SERINFO, search.data()) == 0);
  for (const Dl_serpath& directory : std::span(&search[0].dls_serpath[0], size.dls_cnt)) {
    std::string path = StrCat(directory.dls_name, "/", name);
    if (access(path.c_str(), R_OK) == 0) return path;
  }
  return std::nullopt;
}

absl::StatusOr<std::unique_ptr<KernelLibrary>> LoadPrivateLibrary(const std::string& path) {
  HILO_ASSIGN_OR_RETURN(std::string file, ReadFile(path));
  HILO_RETURN_IF_ERROR(MakePrivate(file));
  HILO_RETURN_IF_ERROR(LoadNeighbours(file, std::filesystem::path(path).parent_path()));
  return KernelLibrary::Load(file);
}

}  // namespace hilo
