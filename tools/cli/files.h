// The files of one command, so that it can refuse to lose any before it does its work.
//
//   cli::Files files;
//   files.Reads("the module", request.file);
//   files.Writes("--outputs", request.outputs);
//   HILO_RETURN_IF_ERROR(files.Check());
#ifndef HILO_TOOLS_CLI_FILES_H_
#define HILO_TOOLS_CLI_FILES_H_

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace hilo::cli {

// Files are told apart by identity, so links and other spellings count, as does a file behind
// standard input or output. An empty path is that of a flag which was not given.
class Files {
 public:
  void Reads(std::string role, std::string path);
  // `may_replace` is the role of an input of which this output is a new version.
  void Writes(std::string flag, std::string path, std::string may_replace = "");
  // For a flag that chooses the names of its files as it goes.
  void WritesInto(std::string flag, std::string directory,
                  std::function<bool(std::string_view name)> may_choose);

  // Refuses an output that cannot be written, or that is also an input or another output.
  absl::Status Check() const;

 private:
  struct File {
    std::string role;
    std::string path;
    std::string may_replace;
  };
  struct Directory {
    std::string flag;
    std::string path;
    std::function<bool(std::string_view)> may_choose;
  };

  std::vector<File> FilesAtRisk(const Directory& directory) const;

  std::vector<File> inputs_;
  std::vector<File> outputs_;
  std::vector<Directory> directories_;
};

// Whether two outputs are one file, which need not exist yet.
bool IsSameOutput(const std::string& a, const std::string& b);

}  // namespace hilo::cli

#endif  // HILO_TOOLS_CLI_FILES_H_
