#include "runtime/commands/command_printer.h"

#include <algorithm>
#include <ranges>
#include <string_view>
#include <vector>

#include "ir/str_cat.h"
#include "runtime/commands/dependencies.h"

namespace hilo {
namespace {

// Deeper commands are indented no further, which keeps the text linear in the size of the tree.
constexpr size_t kMaxIndentedDepth = 32;

constexpr std::string_view kAccessNames[] = {"read", "write", "scratch", "consume"};
constexpr std::string_view kResourceNames[] = {"communicator", "side-effects"};
constexpr std::string_view kAllocationNames[] = {
    "parameter", "constant", "result", "temporary", "check-log", "rng-state", "cancel-flag"};

std::string Describe(const Program& program, const Launch& launch) {
  std::string text;
  if (launch.kernel < std::ssize(program.kernels)) {
    StrAppend(text, " ", program.kernels[launch.kernel].symbol);
  }
  if (IsGpu(program.options.platform)) {
    StrAppend(text, " blocks=", launch.tasks, " threads=", launch.threads_per_block);
    if (launch.dynamic_shared_bytes > 0) StrAppend(text, " shared=", launch.dynamic_shared_bytes);
  } else {
    StrAppend(text, " tasks=", launch.tasks, " cost=", launch.cost);
  }
  if (!launch.immediates.empty()) StrAppend(text, " immediates=", StrJoin(launch.immediates));
  return text;
}

// What a command's kind adds to its line.
std::string Details(const Program& program, const Command& command) {
  if (const Launch* launch = command.launch()) return Describe(program, *launch);
  if (const auto* c = command.As<MemsetCommand>()) return StrCat(" byte=", int{c->byte});
  if (const auto* c = command.As<MatmulCommand>()) {
    return StrCat(" batch=", c->batch, " m=", c->m, " n=", c->n, " k=", c->k);
  }
  if (const auto* c = command.As<CustomCallCommand>()) return StrCat(" target=", c->target);
  if (const auto* c = command.As<WhileCommand>(); c && c->trip_count) {
    return StrCat(" trips=", *c->trip_count, c->independent_trips ? " independent" : "");
  }
  if (const auto* c = command.As<AsyncStartCommand>()) return StrCat(" id=", c->id);
  if (const auto* c = command.As<AsyncDoneCommand>()) return StrCat(" id=", c->id);
  if (const auto* c = command.As<CollectiveCommand>()) {
    std::string text = StrCat(" ", c->opcode);
    for (const Int64s& group : c->groups) StrAppend(text, " {", StrJoin(group), "}");
    return text;
  }
  return "";
}

void AppendAllocations(const Program& program, std::string& out) {
  for (size_t i = 0; i < program.allocations.size(); ++i) {
    const Allocation& allocation = program.allocations[i];
    StrAppend(out, "@", i, " ", kAllocationNames[static_cast<int>(allocation.kind)]);
    if (!allocation.name.empty()) StrAppend(out, " ", allocation.name);
    StrAppend(out, ", ", allocation.size, " bytes", allocation.donated ? ", donated\n" : "\n");
  }
  out += "results:";
  for (const int32_t result : program.results) StrAppend(out, " @", result);
  out += "\n\n";
}

void AppendUses(const Command& command, std::string_view indent, std::string& out) {
  for (const auto& [slice, shape, access] : command.buffer_uses()) {
    StrAppend(out, indent, "    ", kAccessNames[static_cast<int>(access)], " ", shape, " @",
              slice.allocation, "[", slice.offset, ":", slice.offset + slice.size, "]\n");
  }
  for (const auto& [resource, access] : command.resource_uses()) {
    StrAppend(out, indent, "    ", kAccessNames[static_cast<int>(access)], " ",
              kResourceNames[static_cast<int>(resource)], "\n");
  }
}

// A command with what its parent says about it.
struct Line {
  const Command* command;
  size_t depth = 0;
  std::string label;
  std::string waits;
};

std::vector<Line> ChildLines(const Line& parent) {
  const Command& command = *parent.command;
  const bool is_sequence = command.As<SequenceCommand>() != nullptr;
  const Dependencies dependencies = is_sequence ? FindDependencies(command) : Dependencies();
  std::vector<Line> lines;
  for (size_t i = 0; i < command.children.size(); ++i) {
    Line& line = lines.emplace_back(Line{&command.children[i], parent.depth + 1});
    if (is_sequence) {
      line.label = StrCat("#", i, " ");
      if (!dependencies[i].empty()) line.waits = " after #" + StrJoin(dependencies[i], ", #");
    } else if (command.As<WhileCommand>()) {
      line.label = i == 0 ? "condition: " : "body: ";
    } else if (command.As<ConditionalCommand>()) {
      line.label = StrCat("branch ", i, ": ");
    } else if (command.As<MatmulCommand>()) {
      line.label = "without the library: ";
    }
  }
  return lines;
}

}  // namespace

std::string PrintCommands(const Program& program) {
  std::string out;
  AppendAllocations(program, out);
  std::vector<Line> pending = {{&program.root}};
  while (!pending.empty()) {
    const Line line = std::move(pending.back());
    pending.pop_back();
    const Command& command = *line.command;
    const std::string indent(2 * std::min(line.depth, kMaxIndentedDepth), ' ');
    StrAppend(out, indent, line.label, KindName(command), command.name.empty() ? "" : " ",
              command.name, Details(program, command), line.waits, "\n");
    AppendUses(command, indent, out);
    std::vector<Line> children = ChildLines(line);
    std::ranges::move(std::views::reverse(children), std::back_inserter(pending));
  }
  return out;
}

}  // namespace hilo
