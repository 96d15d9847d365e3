#include "runtime/checks/splice.h"

#include <algorithm>
#include <iterator>
#include <ranges>
#include <span>
#include <utility>

#include "runtime/commands/command_origin.h"

namespace hilo {
namespace {

// A sequence under way. Its commands move from `input` back to `output`, among the added ones.
struct OpenSequence {
  std::vector<Command> input;
  std::vector<Command>* output;
  SpliceVisitor visit;
  std::vector<Command> at_end;
  size_t next = 0;
};

OpenSequence Open(Command& command, SpliceVisitor visit, std::vector<Command> at_end = {}) {
  if (!command.As<SequenceCommand>()) command = Command{.children = {command}};
  return {std::exchange(command.children, {}), &command.children, std::move(visit),
          std::move(at_end)};
}

// The next command, or all the launches that count as one.
std::span<Command> TakeNext(OpenSequence& sequence) {
  const std::span rest = std::span(sequence.input).subspan(sequence.next);
  size_t count = 1;
  while (count < rest.size() && AreOneCommand(rest[0], rest[count])) ++count;
  sequence.next += count;
  return rest.first(count);
}

void MoveTo(std::vector<Command>& output, std::span<Command> commands) {
  std::ranges::move(commands, std::back_inserter(output));
}

}  // namespace

Splice EnterChildren(const Command& command, const SpliceVisitor& visit) {
  Splice splice;
  if (command.As<MatmulCommand>()) return splice;
  for (size_t i = 0; i < command.children.size(); ++i) splice.entered.push_back({i, visit});
  return splice;
}

void SpliceCommands(Command& root, const SpliceVisitor& visit) {
  std::vector<OpenSequence> stack;
  stack.push_back(Open(root, visit));
  while (!stack.empty()) {
    OpenSequence& sequence = stack.back();  // Until the stack grows.
    std::vector<Command>& output = *sequence.output;
    if (sequence.next == sequence.input.size()) {
      MoveTo(output, sequence.at_end);
      stack.pop_back();
      continue;
    }
    const std::span<Command> next = TakeNext(sequence);
    if (next.back().As<SequenceCommand>()) {
      MoveTo(output, next);
      stack.push_back(Open(output.back(), sequence.visit));
      continue;
    }
    Splice splice = sequence.visit(next.back());
    MoveTo(output, splice.before);
    MoveTo(output, next);
    const size_t place = output.size() - 1;
    MoveTo(output, splice.after);
    for (Splice::Child& child : splice.entered | std::views::reverse) {
      stack.push_back(Open(output[place].children[child.number], std::move(child.visit),
                           std::move(child.at_end)));
    }
  }
}

}  // namespace hilo
