#include "ir/formats/npz.h"

#include <zip.h>

#include <algorithm>
#include <filesystem>
#include <memory>
#include <optional>
#include <tuple>
#include <utility>

#include "ir/formats/file.h"
#include "ir/formats/npy.h"
#include "ir/formats/npz_ranks.h"
#include "ir/status.h"

namespace hilo {
namespace {

// Deflate cannot do better, so an entry that claims more is lying about its size.
constexpr uint64_t kMostCompression = 1040;
constexpr time_t kTimestamp = 946728000;  // Fixed, so that equal arrays give equal files.

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;
using Source = std::unique_ptr<zip_source_t, decltype(&zip_source_free)>;

absl::StatusOr<Archive> Open(const Source& source, int flags) {
  zip_error_t error;
  zip_error_init(&error);
  Archive archive(source ? zip_open_from_source(source.get(), flags, &error) : nullptr,
                  zip_discard);
  const std::string cause = zip_error_strerror(&error);
  zip_error_fini(&error);
  if (!archive) return InvalidArgument("the npz archive is damaged or cut short: ", cause);
  zip_source_keep(source.get());  // The archive has taken one reference.
  return archive;
}

absl::StatusOr<NamedArray> ReadEntry(zip_t* archive, const zip_stat_t& entry, uint64_t file_size,
                                     std::optional<RankSlice> slice) {
  if (entry.size / kMostCompression > std::min<uint64_t>(entry.comp_size, file_size)) {
    return InvalidArgument("it claims ", entry.size, " bytes, which the archive cannot hold");
  }
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(
      zip_fopen_index(archive, entry.index, 0), zip_fclose);
  if (!file) return InvalidArgument(zip_strerror(archive));
  const auto read = [&](std::span<std::byte> out) {
    while (!out.empty()) {
      const int64_t count =
          zip_fread(file.get(), out.data(), std::min<size_t>(out.size(), 1 << 30));
      if (count < 0) return InvalidArgument(zip_file_strerror(file.get()));
      if (count == 0) return InvalidArgument("it is cut short");
      out = out.subspan(count);
    }
    return absl::OkStatus();
  };
  HILO_ASSIGN_OR_RETURN(NamedArray array, ReadNpy(entry.size, read, slice));
  std::byte extra{};  // Reading past the end is what checks the CRC.
  if (zip_fread(file.get(), &extra, 1) < 0) return InvalidArgument(zip_file_strerror(file.get()));
  array.name = entry.name;
  if (array.name.ends_with(".npy")) array.name.resize(array.name.size() - 4);
  return array;
}

absl::StatusOr<std::string> Zip(std::vector<std::string> files) {
  const Source source(zip_source_buffer_create(nullptr, 0, 0, nullptr), zip_source_free);
  HILO_ASSIGN_OR_RETURN(Archive archive, Open(source, ZIP_TRUNCATE));
  const auto failure = [&] {
    return Internal("cannot make an npz archive: ", zip_strerror(archive.get()));
  };
  for (size_t i = 0; i < files.size(); ++i) {
    Source file(zip_source_buffer(archive.get(), files[i].data(), files[i].size(), 0),
                zip_source_free);
    if (!file ||
        zip_file_add(archive.get(), StrCat("arr_", i, ".npy").c_str(), file.get(), 0) < 0) {
      return failure();
    }
    std::ignore = file.release();
    zip_set_file_compression(archive.get(), i, ZIP_CM_STORE, 0);
    zip_file_set_mtime(archive.get(), i, kTimestamp, 0);
  }
  if (zip_close(archive.get()) < 0) return failure();
  std::ignore = archive.release();
  files.clear();  // The source has a copy, and is about to give another.
  zip_stat_t stat;
  if (zip_source_stat(source.get(), &stat) < 0 || zip_source_open(source.get()) < 0) {
    return Internal("cannot read back an npz archive");
  }
  std::string bytes(stat.size, '\0');
  const int64_t count = zip_source_read(source.get(), bytes.data(), bytes.size());
  zip_source_close(source.get());
  if (count != bytes.size()) return Internal("cannot read back an npz archive");
  return bytes;
}

using Arrays = absl::StatusOr<std::vector<NamedArray>>;

Arrays ReadEntries(zip_t* archive, uint64_t file_size, std::optional<RankSlice> slice) {
  std::vector<NamedArray> arrays;
  for (int64_t i = 0; i < zip_get_num_entries(archive, 0); ++i) {
    zip_stat_t entry;
    if (zip_stat_index(archive, i, 0, &entry) < 0) return InvalidArgument(zip_strerror(archive));
    absl::StatusOr<NamedArray> array = ReadEntry(archive, entry, file_size, slice);
    HILO_RETURN_IF_ERROR(WithContext(array.status(), entry.name));
    arrays.push_back(*std::move(array));
  }
  return arrays;
}

Arrays Parse(std::string_view bytes, std::optional<RankSlice> slice) {
  if (bytes.starts_with(kNpyMagic)) {
    const auto read = [&](std::span<std::byte> out) {
      bytes.remove_prefix(bytes.copy(reinterpret_cast<char*>(out.data()), out.size()));
      return absl::OkStatus();
    };
    std::vector<NamedArray> arrays;
    HILO_ASSIGN_OR_RETURN(arrays.emplace_back(), ReadNpy(bytes.size(), read, slice));
    return arrays;
  }
  if (!bytes.starts_with("PK")) {
    return InvalidArgument(bytes.empty()               ? "the file is empty"
                           : bytes.starts_with('\x80') ? "this is a pickle, which is refused"
                                                       : "this is neither an npz nor an npy file",
                           "; save the arrays with numpy.savez");
  }
  const Source source(zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr),
                      zip_source_free);
  HILO_ASSIGN_OR_RETURN(const Archive archive, Open(source, ZIP_RDONLY));
  return ReadEntries(archive.get(), bytes.size(), slice);
}

// An archive is read entry by entry, so that memory holds its arrays only once.
Arrays Read(const std::string& path, std::optional<RankSlice> slice) {
  std::error_code is_no_file;
  const uint64_t size = std::filesystem::file_size(path, is_no_file);
  const Archive archive(
      is_no_file || path == "-" ? nullptr : zip_open(path.c_str(), ZIP_RDONLY, nullptr),
      zip_discard);
  std::string bytes;
  if (!archive) {  // A lone array, a pipe, or something to complain of.
    HILO_ASSIGN_OR_RETURN(bytes, ReadFile(path));
  }
  Arrays arrays = archive ? ReadEntries(archive.get(), size, slice) : Parse(bytes, slice);
  HILO_RETURN_IF_ERROR(WithContext(arrays.status(), path));
  return arrays;
}

}  // namespace

Arrays ParseArrays(std::string_view bytes) { return Parse(bytes, std::nullopt); }

Arrays ReadArrays(const std::string& path) { return Read(path, std::nullopt); }
Arrays ReadArraySlices(const std::string& path, RankSlice slice) { return Read(path, slice); }

absl::StatusOr<std::string> SerializeNpz(std::span<const Literal> values) {
  std::vector<std::string> files;
  for (const Literal& value : values) {
    if (value.shape() != values[0].shape() || value.is_elided()) {
      return InvalidArgument("an npz archive needs a whole value of one shape for each replica");
    }
    size_t next = 0;
    for (const Literal& leaf : value.Leaves()) {
      if (!leaf.shape().is_array()) continue;
      if (next == files.size()) {
        const Int64s axis = values.size() > 1 ? Int64s{std::ssize(values)} : Int64s{};
        files.push_back(
            NpyHeader({leaf.shape().type(), Concatenated(axis, leaf.shape().dimensions())}));
      }
      files[next++].append(leaf.data<char>().data(), leaf.bytes().size());
    }
  }
  // libzip writes nothing for an archive without entries: this is its end record.
  if (files.empty()) return std::string("PK\5\6") + std::string(18, '\0');
  return Zip(std::move(files));
}

absl::StatusOr<std::string> SerializeNpz(const Literal& value) { return SerializeNpz({&value, 1}); }

absl::Status WriteNpz(const std::string& path, std::span<const Literal> values) {
  HILO_ASSIGN_OR_RETURN(const std::string bytes, SerializeNpz(values));
  return WriteFile(path, bytes);
}

absl::Status WriteNpz(const std::string& path, const Literal& value) {
  return WriteNpz(path, {&value, 1});
}

absl::Status WriteNpy(const std::string& path, const Literal& array) {
  if (!array.shape().is_array() || array.is_elided()) {
    return InvalidArgument("an npy file holds one array with its values, not ",
                           array.is_elided() ? "an elided " : "", array.shape());
  }
  return WriteFile(path, SerializeNpy(array));
}

}  // namespace hilo
