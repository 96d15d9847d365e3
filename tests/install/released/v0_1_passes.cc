// Writes a pass, and runs it among the built-in ones, with Hilo::passes alone.
#include <memory>
#include <string>
#include <vector>

#include "expect.h"
#include "hilo/ir/formats/parser.h"
#include "hilo/ir/formats/printer.h"
#include "hilo/ir/verifier.h"
#include "hilo/passes/async_wrapper.h"
#include "hilo/passes/hooks.h"
#include "hilo/passes/pass_manager.h"
#include "hilo/passes/pattern.h"
#include "hilo/passes/plugin.h"
#include "hilo/passes/registry.h"
#include "hilo/passes/rewrite.h"

namespace hilo {
namespace {

std::unique_ptr<Module> Parse() {
  return ParseModule(R"(
    ENTRY main {
      x = f32[4] parameter(0)
      dead = f32[4] negate(x)
      two = f32[] constant(2)
      twos = f32[4] broadcast(two), dimensions={}
      ROOT twice = f32[4] multiply(twos, x)
    })")
      .value();
}

// x * factor => x + x
absl::StatusOr<Pass> ConfigureDoubling(const PassOptions& options) {
  const auto factor = static_cast<double>(options.Get<int64_t>("factor"));
  return Pass([factor](Module& module) {
    return Rewrite(module, [&](Rewriter& r, const Instruction& instruction) -> Instruction* {
      Instruction* x = nullptr;
      const auto product = pattern::Op(Opcode::kMultiply, pattern::Any(x), pattern::Splat(factor));
      return pattern::Matches(instruction, product) ? r->Add(x, x) : nullptr;
    });
  });
}

void PipelineFromText() {
  PassRegistry registry = PassRegistry::Builtin();
  const PassDefinition doubling = {.name = "doubling",
                                   .summary = "Adds instead of multiplying",
                                   .options = {{.name = "factor", .default_value = int64_t{3}}},
                                   .configure = ConfigureDoubling};
  EXPECT(registry.Register(doubling).ok() && !registry.Register(doubling).ok());
  EXPECT(registry.Find("cse") != nullptr && !LoadPassPlugin("./no_such_plugin.so", registry).ok());

  PassManager passes;
  EXPECT(registry.AddPipeline("fixed-point(doubling{factor=2},dce),cse", passes).ok());
  std::string printed;
  std::vector<std::string> ran;
  PassTimer timer;
  passes.AddHook(timer.Hook());
  passes.AddHook(VerifyAfterEachPass());
  passes.AddHook(DisablePasses({"cse"}));
  passes.AddHook(PrintAfter({"doubling"}, [&](std::string_view text) { printed += text; }));
  passes.AddHook({.before = [&](const PassRun& run, const Module&) {
    ran.emplace_back(run.name);
    return absl::OkStatus();
  }});
  const std::unique_ptr<Module> module = Parse();
  EXPECT(passes.Run(*module).value() && module->InstructionCount() == 2);
  EXPECT(module->entry()->root()->origins()[0]->instruction == "twice");
  EXPECT(ran[0] == "doubling" && ran.back() != "cse" && printed.find("add(") != std::string::npos);
  EXPECT(timer.Report().find("doubling") != std::string::npos);
}

void PipelineFromFunctions() {
  PassManager passes;
  passes.AddPipeline("overlap").Add("wrap", [](Module& module) {
    return WrapAsync(module, [](const Instruction& i) { return i.is(Opcode::kMultiply); });
  });
  passes.Add("fails", [](Module&) { return absl::UnknownError("must be skipped"); });
  passes.AddHook(LimitPasses({.count = 1}, [](std::string_view) {}));
  const std::unique_ptr<Module> module = Parse();
  EXPECT(passes.Run(*module).value() && Verify(*module).ok());
  EXPECT(IsAsyncDone(module->entry()->root()->opcode()));
}

}  // namespace
}  // namespace hilo

int main() {
  hilo::PipelineFromText();
  hilo::PipelineFromFunctions();
}
