// What the runtime adds to a kernel on the CPU. See docs/library.md.
#include <cstdint>
#include <utility>
#include <vector>

#include "benchmark/benchmark.h"
#include "codegen/compile.h"
#include "ir/formats/parser.h"
#include "runtime/client.h"
#include "runtime/commands/program.h"
#include "tests/support/heap.h"

namespace hilo {
namespace {

constexpr char kTinyModule[] = R"(
  HloModule tiny
  ENTRY main {
    x = f32[4] parameter(0)
    y = f32[4] parameter(1)
    ROOT sum = f32[4] add(x, y)
  })";

// The compiler would fuse a chain of tiny instructions, so its one command is repeated instead.
Executable TinyExecutable(int64_t commands) {
  Program program = Compile(*ParseModule(kTinyModule).value()).value().program();
  program.root.children.resize(commands, Command(program.root.children.at(0)));
  return Executable(std::move(program));
}

double HeapBytes() { return static_cast<double>(HeapBytesInUse()); }

// From arguments on the device to a result that is ready, and freed.
void Execute(benchmark::State& state) {
  const Client client = Client::Create().value();
  const LoadedExecutable loaded = client.Load(TinyExecutable(state.range(0))).value();
  const Literal value = Literal::FromDoubles({ElementType::kF32, {4}}, {1, 2, 3, 4});
  const std::vector<Buffer> arguments = {client.TransferToDevice(value).value(),
                                         client.TransferToDevice(value).value()};
  const auto run = [&] {
    if (!client.Execute(loaded, arguments).value()[0].Await().ok()) state.SkipWithError("failed");
  };
  for (int i = 0; i < 100; ++i) run();
  const double heap_before = HeapBytes();
  while (state.KeepRunning()) run();
  const double growth = HeapBytes() - heap_before;
  state.counters["heap_growth_bytes"] = growth;
}

BENCHMARK(Execute)->ArgName("commands")->Arg(1)->Arg(101)->Arg(1001)->Iterations(100'000);

}  // namespace
}  // namespace hilo
