// Compiles, saves, loads and runs a module, with Hilo::codegen.
#include <array>
#include <span>
#include <vector>

#include "expect.h"
#include "hilo/codegen/compile.h"
#include "hilo/ir/formats/parser.h"
#include "hilo/ir/formats/printer.h"
#include "hilo/runtime/client.h"

namespace hilo {
namespace {

Executable Build(Platform platform) {
  const auto module = ParseModule(R"(
    HloModule step, input_output_alias={ {}: (0, {}, may-alias) }
    ENTRY main {
      x = f32[2] parameter(0)
      swapped = f32[2] custom-call(x), custom_call_target="swap"
      ROOT next = f32[2] subtract(x, swapped)
    })");
  const Executable compiled = Compile(**module, {.platform = platform, .fast_math = false}).value();
  return Executable::Load(compiled.Save().value()).value();
}

absl::Status Swap(const CustomCallArguments& call) {
  const auto* in = static_cast<const float*>(call.operands[0].data);
  auto* out = static_cast<float*>(call.results[0].data);
  out[0] = in[1];
  out[1] = in[0];
  return absl::OkStatus();
}

Client Connect(ClientOptions options) {
  EXPECT(options.custom_calls.RegisterHostCall("swap", options.platform, Swap).ok());
  return Client::Create(options).value();
}

Literal Start() { return ParseLiteral("f32[2] {5, 3}").value(); }

void RunsEverywhere() {
  for (const char* name : {"cpu", "interpreter", "rocm-sim"}) {
    const Platform platform = ParsePlatform(name).value();
    const Client client = Connect({.platform = platform, .threads = 1});
    EXPECT(Print(client.Run(Build(platform), {Start()}).value()) == "f32[2] {2, -2}");
    EXPECT(!IsSimulator(platform) || client.simulator_counters()->launches > 0);
  }
}

void KeepsAndDonates(const Executable& step) {
  const Client client = Connect({});
  const LoadedExecutable loaded = client.Load(step, {.device = 0}).value();
  const Buffer x = client.TransferToDevice(Start()).value();
  Profile profile;
  const Buffer kept =
      client.Execute(loaded, {x}, {.donate = false, .profile = &profile}).value()[0];
  EXPECT(kept.Await().ok() && x.Await().ok() && !profile.events().empty());
  const Buffer next = client.Execute(loaded, {kept}).value()[0];
  std::array<float, 2> values = {};
  EXPECT(client.TransferBytesFromDevice(next, std::as_writable_bytes(std::span(values))).ok());
  EXPECT(values[0] == 4 && values[1] == -4 && !kept.Await().ok() && client.bytes_in_use() > 0);
}

void FailsWithAStatus(const Executable& step) {
  for (const ClientOptions& options :
       {ClientOptions{.memory_limit = 1}, ClientOptions{.inject = {.allocation = 1}}}) {
    EXPECT(absl::IsResourceExhausted(Connect(options).Run(step, {Start()}).status()));
  }
  EXPECT(!Client::Create().value().Load(step).ok());  // It has no "swap".
}

void ShowsItsCommands(const Executable& step) {
  EXPECT(step.source().name() == "step" && step.mesh().size() == 1 && step.kernel_count() > 0);
  int64_t written = 0;
  const absl::Status walked = step.Walk([&](const CommandInfo& command) {
    if (command.kind != "kernel" || command.origins[0]->instruction != "next")
      return absl::OkStatus();
    for (const BufferUse& use : command.buffer_uses) {
      if (use.access == Access::kWrite) written += use.slice.size;
    }
    return absl::OkStatus();
  });
  EXPECT(walked.ok() && written == 8);
}

}  // namespace
}  // namespace hilo

int main() {
  hilo::RunsEverywhere();
  const hilo::Executable step = hilo::Build(hilo::Platform::kCpu);
  hilo::KeepsAndDonates(step);
  hilo::FailsWithAStatus(step);
  hilo::ShowsItsCommands(step);
}
