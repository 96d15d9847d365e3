#include "runtime/gpu/sim/abi.h"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <optional>

#include "ir/status.h"

namespace hilo::sim {
namespace {

constexpr uint64_t kMagic = 0x6d69736f6c6968;  // "hilosim"
// Each version has only added to the one before.
constexpr uint32_t kVersion = 2;

struct Header {
  uint64_t magic;
  uint32_t version;
  int32_t wave_size;
  char arch[32];
  uint64_t library_bytes;
};

template <typename T>
std::optional<T> ReadAt(std::string_view bytes, uint64_t offset) {
  if (offset > bytes.size() || bytes.size() - offset < sizeof(T)) return std::nullopt;
  T value;
  std::memcpy(&value, bytes.data() + offset, sizeof(T));
  return value;
}

// The end of the last table or section of the ELF file that `image` begins with.
std::optional<uint64_t> ElfSize(std::string_view image) {
  if (!image.starts_with(ELFMAG)) return std::nullopt;
  const auto elf = ReadAt<Elf64_Ehdr>(image, 0);
  if (!elf) return std::nullopt;
  uint64_t end = std::max<uint64_t>({sizeof(Elf64_Ehdr),
                                     elf->e_phoff + uint64_t{elf->e_phnum} * elf->e_phentsize,
                                     elf->e_shoff + uint64_t{elf->e_shnum} * elf->e_shentsize});
  for (uint64_t i = 0; i < elf->e_shnum; ++i) {
    const auto section = ReadAt<Elf64_Shdr>(image, elf->e_shoff + i * elf->e_shentsize);
    if (!section) return std::nullopt;
    // Only these are sure to take room in the file. A vendor's own types may lie beyond it.
    if (section->sh_type == SHT_NOBITS || section->sh_type >= SHT_LOPROC) continue;
    end = std::max(end, section->sh_offset + section->sh_size);
  }
  if (end > image.size()) return std::nullopt;
  return end;
}

}  // namespace

void AppendTrailer(std::string& image, const Trailer& trailer) {
  const std::optional<uint64_t> size = ElfSize(image);
  HILO_CHECK(size.has_value(), "the device code is not an ELF file");
  HILO_CHECK(trailer.arch.size() < sizeof(Header::arch), trailer.arch);
  Header header{kMagic, kVersion, trailer.wave_size, {}, trailer.library.size()};
  trailer.arch.copy(header.arch, trailer.arch.size());
  image.resize(*size);
  image.append(reinterpret_cast<const char*>(&header), sizeof(header));
  image.append(trailer.library);
}

absl::StatusOr<Trailer> SplitTrailer(std::string_view image) {
  const std::optional<uint64_t> size = ElfSize(image);
  if (!size) return InvalidArgument("the image is not a whole ELF file");
  const auto header = ReadAt<Header>(image, *size);
  if (!header || header->magic != kMagic) {
    return InvalidArgument("the image has no code for the simulator: compile it for cuda-sim or ",
                           "rocm-sim");
  }
  if (header->version == 0 || header->version > kVersion) {
    return InvalidArgument("the image is for version ", header->version,
                           " of the simulator, and this is version ", kVersion);
  }
  const std::string_view rest = image.substr(*size + sizeof(Header));
  if (header->library_bytes > rest.size()) return InvalidArgument("the image is cut short");
  return Trailer{
      image.substr(*size + offsetof(Header, arch), strnlen(header->arch, sizeof(header->arch))),
      header->wave_size, rest.substr(0, header->library_bytes)};
}

}  // namespace hilo::sim
