#include "runtime/commands/command_origin.h"

#include <algorithm>
#include <memory>

#include "ir/status.h"
#include "re2/re2.h"

namespace hilo {

bool Computes(const Command& command) {
  return command.As<KernelCommand>() || command.As<MatmulCommand>() ||
         command.As<CustomCallCommand>() || command.As<CollectiveCommand>();
}

bool AreOneCommand(const Command& first, const Command& second) {
  return first.As<KernelCommand>() && second.As<KernelCommand>() && first.name == second.name;
}

const Origin* OriginOfOutput(const Command& command, size_t output) {
  if (output < command.equals.size() && command.equals[output]) return command.equals[output].get();
  return command.origins.empty() ? nullptr : command.origins[0].get();
}

const std::string& NameForUser(const Command& command) {
  const bool has_origin = !command.origins.empty() && command.origins[0] != nullptr;
  return has_origin ? command.origins[0]->instruction : command.name;
}

absl::StatusOr<CommandFilter> MakeCommandFilter(const std::string& pattern,
                                                const StackFrameIndex& frames) {
  if (pattern.empty()) return [](const Command&) { return true; };
  const auto regex = std::make_shared<const RE2>(pattern, RE2::Quiet);
  if (!regex->ok()) {
    return InvalidArgument("the filter '", pattern, "' is no regular expression: ", regex->error());
  }
  const auto matches = [regex, &frames](const std::shared_ptr<const Origin>& origin) {
    if (!origin) return false;
    if (RE2::PartialMatch(origin->instruction, *regex)) return true;
    if (origin->metadata && RE2::PartialMatch(origin->metadata->op_name, *regex)) return true;
    const std::vector<SourceLocation> stack = CallStack(*origin, frames);
    return !stack.empty() && RE2::PartialMatch(stack[0].file, *regex);
  };
  return [regex, matches](const Command& command) {
    return RE2::PartialMatch(command.name, *regex) ||
           std::ranges::any_of(command.origins, matches) ||
           std::ranges::any_of(command.equals, matches);
  };
}

}  // namespace hilo
