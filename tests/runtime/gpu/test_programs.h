// Programs over the hand-written kernels of libraries/kernels.cc, and a way to run them.
#ifndef HILO_TESTS_RUNTIME_GPU_TEST_PROGRAMS_H_
#define HILO_TESTS_RUNTIME_GPU_TEST_PROGRAMS_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/device/device.h"
#include "runtime/gpu/driver.h"

namespace hilo {

using Ints = std::vector<int32_t>;

// Of the running test program. The libraries that it opens are built beside it.
std::string TestDirectory();
// The kernels as an image for `arch`, with an empty ELF file in place of the device's code.
std::string TestImage(std::string_view arch, int wave_size);

// A program's memory is one allocation of rows, each of kRow int32s.
inline constexpr int64_t kRow = 128;
ShapedSlice Row(int64_t row);
ShapedSlice Scalar(int64_t row, ElementType type);  // At the start of the row.

Command MultiplyAdd(int a, int64_t factor, int b, int out);  // Of rows.
Command Reverse(int in, int out);
Command CountUp(int counter, int predicate, int64_t limit);
Command InOrder(std::vector<Command> commands);
Command Repeat(int64_t trips, Command body);
Command Start(int32_t id, Command body);
Command Done(int32_t id);

Program MakeProgram(const Device& device, Command root);
// `rows` rows of distinct numbers.
Ints TestRows(int64_t rows);
// Runs on a copy of `memory`, and gives what it then holds.
absl::StatusOr<Ints> RunOn(Device& device, LoadedProgram& loaded, Ints memory,
                           Execution execution = {});
// The same by a plain reading of the commands, on the host.
Ints Evaluate(const Command& root, Ints memory);

// Independent chains, async bodies with and without loops, and loops of both kinds, on 12 rows.
Command BusyProgram();
Ints BusyInput();

}  // namespace hilo

#endif  // HILO_TESTS_RUNTIME_GPU_TEST_PROGRAMS_H_
