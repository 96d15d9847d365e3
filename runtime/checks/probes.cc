#include "runtime/checks/probes.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "absl/strings/str_format.h"
#include "ir/formats/npz.h"
#include "ir/status.h"
#include "runtime/checks/splice.h"
#include "runtime/commands/command_origin.h"

namespace hilo {
namespace {

constexpr char kFlipTarget[] = "hilo.flip_bit";
constexpr char kSaveTarget[] = "hilo.save_buffer";

std::vector<ShapedSlice> OutputsOf(const Command& command) {
  std::vector<ShapedSlice> outputs;
  for (const BufferUse& use : command.buffer_uses()) {
    if (use.access == Access::kWrite) outputs.push_back({use.slice, use.shape});
  }
  return outputs;
}

// Puts host calls right around each command for which `probes_for` has any. They thus come within
// the checks of the command's inputs and outputs, and a check sees a flipped bit.
void InsertProbes(Command& root, absl::FunctionRef<Splice(const Command&)> probes_for) {
  const SpliceVisitor visit = [&](const Command& command) {
    Splice probes = probes_for(command);
    return probes.after.empty() ? EnterChildren(command, visit) : probes;
  };
  SpliceCommands(root, visit);
}

// A command that updates an array in place writes only a part of it. So this is called before such
// a command too, without a result, and then chooses among the elements that have changed.
class BitFlipper {
 public:
  absl::Status Call(const CustomCallArguments& arguments) {
    const std::scoped_lock lock(mutex_);
    const Shape& shape = arguments.operands[0].shape;
    const std::string_view now(static_cast<const char*>(arguments.operands[0].data),
                               shape.byte_size());
    std::string& before = before_[std::string(arguments.backend_config)];
    if (arguments.results.empty()) {
      before = now;
      return absl::OkStatus();
    }
    const ElementType type = ComponentType(shape.type());
    const size_t chosen = Choose(type, now, before == now ? std::string_view() : before);
    // The top bit of a mantissa changes a float beyond any rounding error, and leaves it finite.
    const int bit = IsFloat(type) ? std::max(FormatOf(type).mantissa_bits - 1, 0) : 0;
    auto* const bytes = static_cast<uint8_t*>(arguments.results[0].data);
    std::memmove(bytes, now.data(), now.size());
    bytes[chosen + bit / 8] ^= 1 << bit % 8;
    return absl::OkStatus();
  }

 private:
  // The offset of the largest float, which is the likeliest to matter, or of the first integer.
  static size_t Choose(ElementType type, std::string_view now, std::string_view before) {
    const size_t width = ByteWidth(type);
    size_t chosen = 0;
    double largest = -1;
    for (size_t at = 0; at < now.size(); at += width) {
      if (!before.empty() && before.substr(at, width) == now.substr(at, width)) continue;
      if (!IsFloat(type)) return at;
      uint64_t code = 0;
      std::memcpy(&code, &now[at], width);
      const double value = DecodeFloat(type, code);
      const double size = std::isfinite(value) ? std::abs(value) : 0;
      if (size > largest) std::tie(largest, chosen) = std::pair(size, at);
    }
    return chosen;
  }

  std::mutex mutex_;
  std::map<std::string, std::string> before_;  // By the name of the command.
};

// Which output to flip, if the command computes `name`. With `exactly`, that must be its value.
std::optional<size_t> OutputFor(const Command& command, const std::string& name, bool exactly) {
  const auto is_named = [&](const auto& origin) { return origin && origin->instruction == name; };
  if (exactly) {
    const auto found = std::ranges::find_if(command.equals, is_named);
    if (found == command.equals.end()) return std::nullopt;
    return found - command.equals.begin();
  }
  const bool works_for = command.name == name || std::ranges::any_of(command.origins, is_named);
  if (!Computes(command) || !works_for) return std::nullopt;
  const auto named =
      std::ranges::find_if(command.equals, [](const auto& e) { return e != nullptr; });
  return named == command.equals.end() ? 0 : named - command.equals.begin();
}

absl::Status AddFlip(const std::string& name, Program& program) {
  bool found = false;
  for (const bool exactly : {true, false}) {
    InsertProbes(program.root, [&](const Command& command) {
      Splice probes;
      const std::optional<size_t> output = OutputFor(command, name, exactly);
      const std::vector<ShapedSlice> outputs = OutputsOf(command);
      if (!output || *output >= outputs.size() || outputs[*output].slice.size == 0) return probes;
      found = true;
      const std::vector<ShapedSlice> buffer = {outputs[*output]};
      if (std::ranges::count(command.buffer_uses(), buffer[0].slice, &BufferUse::slice) > 1) {
        probes.before = {
            {CustomCallCommand{kFlipTarget, command.name, buffer, {}, true}, {}, "flip"}};
      }
      probes.after = {{CustomCallCommand{kFlipTarget, command.name, buffer, buffer}, {}, "flip"}};
      return probes;
    });
    if (found) return absl::OkStatus();
  }
  return absl::NotFoundError(StrCat("cannot flip a bit of '", name,
                                    "': no command computes an instruction of that name. ",
                                    "It may be a view, a call, a constant, or optimized away"));
}

absl::Status AddSaves(const LoadOptions& options, Program& program) {
  std::error_code error;
  std::filesystem::create_directories(options.save_buffers_directory, error);
  if (error) {
    return InvalidArgument("cannot make ", options.save_buffers_directory, ": ", error.message());
  }
  HILO_ASSIGN_OR_RETURN(
      const CommandFilter accepts,
      MakeCommandFilter(options.save_filter, program.source->header().stack_frames));
  InsertProbes(program.root, [&](const Command& command) -> Splice {
    if (!Computes(command) || !accepts(command)) return {};
    std::vector<Command> saves;
    for (const ShapedSlice& output : OutputsOf(command)) {
      const Origin* origin = OriginOfOutput(command, saves.size());
      std::string stem = StrCat(origin ? origin->instruction : command.name, ".out", saves.size());
      std::ranges::replace(stem, '/', '_');
      saves.push_back({CustomCallCommand{kSaveTarget, stem, {output}, {}, true}, {}, "save"});
    }
    return {.after = std::move(saves)};
  });
  return absl::OkStatus();
}

// Files are numbered in the order in which they are written, which tells a loop's trips apart.
HostCall BufferSaver(const LoadOptions& options) {
  const std::string device = options.device > 0 ? StrCat("device", options.device, "-") : "";
  return [prefix = StrCat(options.save_buffers_directory, "/", device),
          count = std::make_shared<std::atomic<int64_t>>()](
             const CustomCallArguments& arguments) -> absl::Status {
    const auto& [data, shape] = arguments.operands[0];
    if (!shape.is_array()) return absl::OkStatus();
    const std::span bytes(static_cast<const std::byte*>(data), shape.byte_size());
    HILO_ASSIGN_OR_RETURN(const Literal value, Literal::FromBytes(shape, bytes));
    return WriteNpy(
        StrCat(prefix, absl::StrFormat("%06d-", (*count)++), arguments.backend_config, ".npy"),
        value);
  };
}

}  // namespace

absl::Status AddProbes(const LoadOptions& options, Program& program,
                       CustomCallRegistry& custom_calls) {
  const Platform platform = program.options.platform;
  // Each goes right after its command, so the flip, which is added last, comes first.
  if (!options.save_buffers_directory.empty()) {
    HILO_RETURN_IF_ERROR(AddSaves(options, program));
    HILO_RETURN_IF_ERROR(
        custom_calls.RegisterHostCall(kSaveTarget, platform, BufferSaver(options)));
  }
  const std::string& name = options.flip_instruction;
  if (name.empty()) return absl::OkStatus();
  HILO_RETURN_IF_ERROR(AddFlip(name.substr(name.starts_with('%') ? 1 : 0), program));
  return custom_calls.RegisterHostCall(
      kFlipTarget, platform,
      [flipper = std::make_shared<BitFlipper>()](const CustomCallArguments& arguments) {
        return flipper->Call(arguments);
      });
}

}  // namespace hilo
