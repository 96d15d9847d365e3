// A compiled module. It belongs to no device: a Client loads it.
#ifndef HILO_RUNTIME_EXECUTABLE_H_
#define HILO_RUNTIME_EXECUTABLE_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "ir/mesh.h"
#include "ir/metadata.h"
#include "ir/module.h"
#include "runtime/buffer_use.h"
#include "runtime/compile_options.h"

namespace hilo {

struct Program;

// What Executable::Walk shows of one command. The views last as long as the executable.
struct CommandInfo {
  std::string_view kind;  // "kernel", "copy", "while", as --stage=commands prints them.
  std::string_view name;  // Of the compiled instruction.
  int64_t depth = 0;      // The number of commands that it is nested in.
  // The instructions of the source module that it works for. The first is the one to name.
  std::vector<std::shared_ptr<const Origin>> origins;
  // Its own, without those of the commands nested in it.
  BufferUses buffer_uses;
  ResourceUses resource_uses;
};

// Immutable, and as cheap to copy as a shared pointer.
class Executable {
 public:
  // For the interpreter, which needs no compiler. `module` is verified.
  static Executable ForInterpreter(const Module& module, const CompileOptions& options = {});

  // The bytes of a file, with a format version, the source module and the options.
  absl::StatusOr<std::string> Save() const;
  // Refuses bytes that are damaged or of a newer format. An executable holds machine code, so load
  // only those that you would trust as a program.
  static absl::StatusOr<Executable> Load(std::string_view bytes);

  const Module& source() const;
  const CompileOptions& options() const;  // With the architecture filled in.
  // The devices that run it together. A module that was never partitioned runs whole.
  Mesh mesh() const;
  int64_t temp_bytes() const;
  int64_t kernel_count() const;  // The commands that launch one, checks apart.

  // Visits every command, each before those nested in it, and stops at the first error.
  absl::Status Walk(absl::FunctionRef<absl::Status(const CommandInfo&)> visit) const;

  // For Hilo itself.
  explicit Executable(Program program);
  const Program& program() const { return *program_; }

 private:
  std::shared_ptr<const Program> program_;
};

}  // namespace hilo

#endif  // HILO_RUNTIME_EXECUTABLE_H_
