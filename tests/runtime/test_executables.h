// Whole executables around the commands of gpu/test_programs.h, for the CPU and the simulators.
#ifndef HILO_TESTS_RUNTIME_TEST_EXECUTABLES_H_
#define HILO_TESTS_RUNTIME_TEST_EXECUTABLES_H_

#include "runtime/client.h"
#include "runtime/commands/program.h"
#include "tests/runtime/gpu/test_programs.h"

namespace hilo {

inline constexpr int64_t kRows = 12;
inline constexpr int32_t kMeetKernel = 3;  // On the CPU alone.

// Copies its one parameter, of kRows rows, and a constant row to an arena, runs `body` there, and
// returns a copy of the arena.
Program AroundArena(Platform platform, Command body);
// What that returns.
Ints ArenaAfter(const Command& body, Ints argument);

// Runs `body` on its one parameter, which is donated, and returns that.
Program InPlace(Platform platform, Command body);

Literal ToLiteral(const Ints& values);
Ints ToInts(const Literal& array);

// From one argument on the host to the one result on the host.
absl::StatusOr<Ints> RunOn(const Client& client, const Executable& executable, const Ints& argument,
                           const ExecuteOptions& options = {});

}  // namespace hilo

#endif  // HILO_TESTS_RUNTIME_TEST_EXECUTABLES_H_
