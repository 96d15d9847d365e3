// Adds commands to a tree of commands. Checks, saved buffers, flipped bits and the debugger's taps
// all go in this way.
//
// A visitor sees each command of a sequence, in the order of the program, and answers with a
// Splice:
//
//   before...
//   while {                    <- the command that is visited
//     body..., at_end...       <- a child that the Splice enters, with a visitor of its own
//   }
//   after...
#ifndef HILO_RUNTIME_CHECKS_SPLICE_H_
#define HILO_RUNTIME_CHECKS_SPLICE_H_

#include <cstddef>
#include <functional>
#include <vector>

#include "runtime/commands/command.h"

namespace hilo {

struct Splice;
using SpliceVisitor = std::function<Splice(const Command&)>;

struct Splice {
  struct Child {
    size_t number = 0;
    SpliceVisitor visit;
    std::vector<Command> at_end;
  };

  std::vector<Command> before;
  std::vector<Command> after;
  std::vector<Child> entered;  // They are visited in this order, before the next command is.
};

// The Splice that adds nothing, and enters the children of a loop, a conditional or an async start.
// The child of a matmul computes that same matmul, so it is not entered.
Splice EnterChildren(const Command& command, const SpliceVisitor& visit);

// Visits the commands of `root`, which is a sequence, and those of the sequences nested in it.
// What the visitor adds is not visited.
//
// Several launches for one instruction count as one command: the visitor sees the last, and what it
// adds goes around them all. A command keeps its address until it has been visited, so a visitor
// that looks ahead into a loop may remember commands by address.
void SpliceCommands(Command& root, const SpliceVisitor& visit);

}  // namespace hilo

#endif  // HILO_RUNTIME_CHECKS_SPLICE_H_
