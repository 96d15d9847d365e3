#include "tools/cli/files.h"

#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <map>
#include <optional>
#include <system_error>
#include <utility>

#include "ir/formats/file.h"
#include "ir/status.h"

namespace hilo::cli {
namespace {

namespace fs = std::filesystem;

// A regular file, or with `name` one that has yet to be made in this directory.
struct Identity {
  dev_t device;
  ino_t inode;
  std::string name;

  auto operator<=>(const Identity&) const = default;
};

// None for a device or a pipe, in which a write replaces nothing.
std::optional<Identity> IdentityOf(const struct stat& about) {
  if (!S_ISREG(about.st_mode)) return std::nullopt;
  return Identity{about.st_dev, about.st_ino};
}

std::optional<Identity> IdentifyDescriptor(int descriptor) {
  struct stat about = {};
  return fstat(descriptor, &about) == 0 ? IdentityOf(about) : std::nullopt;
}

std::optional<Identity> IdentifyInput(const std::string& path) {
  if (path == "-") return IdentifyDescriptor(STDIN_FILENO);
  struct stat about = {};
  return stat(path.c_str(), &about) == 0 ? IdentityOf(about) : std::nullopt;
}

std::optional<Identity> IdentifyOutput(const std::string& path) {
  if (const std::optional<int> stream = StandardStreamOf(path)) return IdentifyDescriptor(*stream);
  struct stat about = {};
  if (stat(path.c_str(), &about) == 0) return IdentityOf(about);
  const fs::path target = FollowLinks(path);
  if (stat((target.parent_path() / ".").c_str(), &about) != 0) return std::nullopt;
  return Identity{about.st_dev, about.st_ino, target.filename()};
}

std::string OutputName(const std::string& path) { return path == "-" ? "standard output" : path; }

absl::Status Collision(const std::string& path, std::string_view flag, std::string_view other) {
  return InvalidArgument("two outputs go to ", OutputName(path), "; give each a file of its own (",
                         other, " and ", flag, ")");
}

}  // namespace

void Files::Reads(std::string role, std::string path) {
  if (!path.empty()) inputs_.push_back({std::move(role), std::move(path)});
}

void Files::Writes(std::string flag, std::string path, std::string may_replace) {
  if (!path.empty()) outputs_.push_back({std::move(flag), std::move(path), std::move(may_replace)});
}

void Files::WritesInto(std::string flag, std::string directory,
                       std::function<bool(std::string_view)> may_choose) {
  if (directory.empty()) return;
  directories_.push_back({std::move(flag), std::move(directory), std::move(may_choose)});
}

// Gives the files in the directory that could collide with another file of the command. Those are
// the ones that exist already, and the ones that have the name of an output.
std::vector<Files::File> Files::FilesAtRisk(const Directory& directory) const {
  std::map<std::string, std::string> paths;  // By name.
  std::error_code error;
  for (fs::directory_iterator entry(directory.path, error), end; !error && entry != end;
       entry.increment(error)) {
    paths[entry->path().filename()] = entry->path();
  }
  for (const File& output : outputs_) {
    const fs::path name = fs::path(FollowLinks(output.path)).filename();
    paths[name] = directory.path / name;
  }
  std::vector<File> files;
  for (const auto& [name, path] : paths) {
    if (directory.may_choose(name)) files.push_back({directory.flag, path});
  }
  return files;
}

absl::Status Files::Check() const {
  std::vector<File> outputs = outputs_;
  for (const Directory& directory : directories_) {
    for (File& file : FilesAtRisk(directory)) outputs.push_back(std::move(file));
  }

  std::map<Identity, const File*> read;
  for (const File& input : inputs_) {
    if (const std::optional<Identity> id = IdentifyInput(input.path)) read.emplace(*id, &input);
  }
  // What a tool prints is an output too, where the shell sends it to a file.
  std::map<Identity, std::string_view> written;
  for (const auto& [descriptor, name] :
       {std::pair(STDOUT_FILENO, "standard output"), std::pair(STDERR_FILENO, "standard error")}) {
    const std::optional<Identity> id = IdentifyDescriptor(descriptor);
    if (!id) continue;
    written.emplace(*id, name);
    if (const auto input = read.find(*id); input != read.end()) {
      return InvalidArgument(name, " would overwrite ", input->second->path, ", which is ",
                             input->second->role);
    }
  }

  std::map<int, std::string_view> streams;
  for (const auto& [flag, path, may_replace] : outputs) {
    if (const std::optional<int> stream = StandardStreamOf(path)) {
      const auto [other, is_first] = streams.emplace(*stream, flag);
      if (!is_first) return Collision(path, flag, other->second);
      continue;
    }
    const std::optional<Identity> id = IdentifyOutput(path);
    if (!id) continue;
    if (const auto found = read.find(*id);
        found != read.end() && found->second->role != may_replace) {
      const File& input = *found->second;
      return InvalidArgument(flag, " ", path, " would overwrite ",
                             input.path == "-" ? "standard input" : input.path, ", which is ",
                             input.role);
    }
    const auto [other, is_first] = written.emplace(*id, flag);
    if (!is_first) return Collision(path, flag, other->second);
  }
  for (const File& output : outputs_) HILO_RETURN_IF_ERROR(CheckWritable(output.path));
  return absl::OkStatus();
}

bool IsSameOutput(const std::string& a, const std::string& b) {
  if (a.empty() || b.empty()) return false;
  const std::optional<Identity> id = IdentifyOutput(a);
  return a == b || (id && id == IdentifyOutput(b));
}

}  // namespace hilo::cli
