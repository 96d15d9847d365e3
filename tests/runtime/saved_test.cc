// Saved executables: what survives, and what is refused.
#include "ir/formats/file.h"
#include "ir/formats/printer.h"
#include "ir/interpreter/interpreter.h"
#include "ir/random_literal.h"
#include "runtime/commands/command_printer.h"
#include "runtime/commands/program_verifier.h"
#include "runtime/saved/executable.pb.h"
#include "tests/runtime/test_executables.h"
#include "tests/support/parse.h"
#include "tests/support/status_macros.h"

namespace hilo {
namespace {

absl::StatusOr<Executable> Reload(const Executable& executable) {
  HILO_ASSIGN_OR_RETURN(const std::string bytes, executable.Save());
  return Executable::Load(bytes);
}

TEST(SavedExecutable, RunsAsTheOriginalDoes) {
  for (const Platform platform : {Platform::kCpu, Platform::kCudaSim, Platform::kRocmSim}) {
    ASSERT_OK_AND_ASSIGN(const Executable loaded,
                         Reload(Executable(AroundArena(platform, BusyProgram()))));
    EXPECT_EQ(RunOn(Client::Create({.platform = platform}).value(), loaded, BusyInput()).value(),
              ArenaAfter(BusyProgram(), BusyInput()));
  }
}

TEST(SavedExecutable, KeepsEveryKindOfCommandWithItsFieldsAndOrigins) {
  const auto caller = std::make_shared<const Origin>("call.1", "main");
  const auto metadata = std::make_shared<const Metadata>(
      Metadata{.op_name = "jit(f)/\xff", .source_file = "f.py", .source_line = 3});
  const auto origin = std::make_shared<const Origin>("dot.2", "f", metadata, caller);
  const std::vector<Command> commands = {
      {MatmulCommand{2, 3, 4, 5, {Row(0), 6, 7, 1}, {Row(1), 8, 1, 9}, Row(2), true},
       {Reverse(0, 2)},
       "matmul",
       {origin},
       {nullptr, origin}},
      {CustomCallCommand{"target", "config", {Row(0), Row(1)}, {Row(2)}, true}},
      {CollectiveCommand{
          Opcode::kReduceScatter, {{1, 0}, {2}}, Opcode::kMaximum, {Row(0)}, {Row(1)}}},
      {ConditionalCommand{Scalar(0, ElementType::kPred)},
       {Repeat(0, {}), {MemsetCommand{Row(1), 255}}}},
      {KernelCommand{{1, 2, 3, 4, 5, {-6}},
                     {BufferUse::Scratch(Row(0)), BufferUse::Consume(Row(1))}}},
      BusyProgram()};
  Program program = AroundArena(Platform::kRocmSim, InOrder(commands));
  program.options = {.platform = Platform::kRocmSim,
                     .arch = "gfx90a",
                     .fast_math = true,
                     .run_hlo_passes = false,
                     .num_replicas = 3,
                     .float_check = true,
                     .checksums = true,
                     .check_filter = "dot",
                     .memory_limit = 1 << 20};
  const Executable original(program);
  ASSERT_OK_AND_ASSIGN(const Executable loaded, Reload(original));

  EXPECT_EQ(loaded.Save().value(), original.Save().value());
  EXPECT_EQ(loaded.options(), original.options());
  EXPECT_EQ(PrintCommands(loaded.program()), PrintCommands(program));
  const std::vector<Command>& got = loaded.program().root.children[2].children;
  const MatmulCommand& matmul = *got[0].As<MatmulCommand>();
  EXPECT_THAT((Int64s{matmul.batch, matmul.m, matmul.n, matmul.k, matmul.lhs.batch_stride,
                      matmul.lhs.row_stride, matmul.rhs.batch_stride, matmul.rhs.column_stride,
                      matmul.allow_tf32}),
              testing::ElementsAre(2, 3, 4, 5, 6, 7, 8, 9, 1));
  EXPECT_THAT(got[0].equals, testing::ElementsAre(nullptr, got[0].origins[0]));
  EXPECT_EQ(*got[0].origins[0]->metadata, *metadata);
  EXPECT_EQ(got[0].origins[0]->caller->instruction, "call.1");
  EXPECT_EQ(got[1].As<CustomCallCommand>()->backend_config, "config");
  EXPECT_TRUE(got[1].As<CustomCallCommand>()->has_side_effect);
  EXPECT_EQ(got[2].As<CollectiveCommand>()->groups, (Int64Lists{{1, 0}, {2}}));
  EXPECT_EQ(got[2].As<CollectiveCommand>()->reduction, Opcode::kMaximum);
  EXPECT_EQ(got[3].children[0].As<WhileCommand>()->trip_count, 0);
  const Launch& launch = *got[4].launch();
  EXPECT_THAT((Int64s{launch.kernel, launch.tasks, launch.threads_per_block,
                      launch.thread_scratch_bytes, launch.cost, launch.immediates[0]}),
              testing::ElementsAre(1, 2, 3, 4, 5, -6));
}

TEST(SavedExecutable, KeepsTheSourceWithItsNamesAndConstants) {
  const std::unique_ptr<Module> module = ParseOrDie(StrCat(R"(
    HloModule kept, replica_count=2
    f {
      ROOT c = (s32[100], f32[], token[]) custom-call(), custom_call_target="f"
    }
    ENTRY main {
      c = (s32[100], f32[]) constant(({)",
                                                           StrJoin(Sequence(100)), R"(}, -nan))
      unused = u8[2] constant({1, 2})
      elided = f32[1000] constant({...})
      called = (s32[100], f32[], token[]) call(), to_apply=f
      ROOT r = s32[100] get-tuple-element(c), index=0
    })"));
  ASSERT_OK_AND_ASSIGN(const Executable loaded, Reload(Executable::ForInterpreter(*module)));
  EXPECT_EQ(Print(loaded.source()), Print(*module));
}

std::string SmallFile() {
  const auto module =
      ParseOrDie("HloModule m\nENTRY main {\n  ROOT c = f32[2] constant({1, 2})\n}");
  return Executable::ForInterpreter(*module).Save().value();
}

TEST(SavedExecutable, RefusesEveryTruncationAndEveryFlippedBit) {
  const std::string bytes = SmallFile();
  ASSERT_OK(Executable::Load(bytes));
  for (size_t i = 0; i < bytes.size(); ++i) {
    EXPECT_FALSE(Executable::Load(bytes.substr(0, i)).ok()) << i;
    for (int bit = 0; bit < 8; ++bit) {
      std::string damaged = bytes;
      damaged[i] = static_cast<char>(damaged[i] ^ (1 << bit));
      EXPECT_FALSE(Executable::Load(damaged).ok()) << i << " " << bit;
    }
  }
  EXPECT_ERROR(Executable::Load(bytes.substr(0, 40)), "the executable is damaged");
  EXPECT_ERROR(Executable::Load("HloModule m"), "not a saved executable");
}

TEST(SavedExecutable, RefusesANewerFormat) {
  saved::File file;
  ASSERT_TRUE(file.ParseFromString(SmallFile()));
  file.set_format_version(1000);
  EXPECT_ERROR(Executable::Load(file.SerializeAsString()), "has format version 1000");
}

TEST(SavedExecutable, RefusesAnotherDeviceOrCpu) {
  const auto load = [](const ClientOptions& options, const Program& program) {
    return Client::Create(options).value().Load(Reload(Executable(program)).value());
  };
  const Program for_cuda = InPlace(Platform::kCudaSim, Reverse(0, 1));
  EXPECT_ERROR(load({}, for_cuda), "it was compiled for cuda-sim, and this is cpu");
  EXPECT_ERROR(load({.platform = Platform::kCudaSim, .arch = "sm_80"}, for_cuda), "sm_90");
  Program for_cpu = InPlace(Platform::kCpu, Reverse(0, 1));
  for_cpu.cpu_features = "+neon,+sse2";  // No processor has both.
  EXPECT_ERROR(load({}, for_cpu), "the executable is for another CPU: this one lacks");
}

TEST(Executable, ShowsEachCommandWithItsDepthAndOwnUses) {
  const Executable executable(AroundArena(Platform::kCpu, InOrder({InOrder({Reverse(0, 1)})})));
  std::vector<std::string> lines;
  ASSERT_OK(executable.Walk([&](const CommandInfo& command) {
    lines.push_back(StrCat(command.depth, " ", command.kind, " ", command.buffer_uses.size()));
    return absl::OkStatus();
  }));
  EXPECT_THAT(lines, testing::ElementsAre("0 sequence 0", "1 copy 2", "1 copy 2", "1 sequence 0",
                                          "2 sequence 0", "3 kernel 2", "1 copy 2"));
  EXPECT_ERROR(executable.Walk([](const CommandInfo&) { return Internal("enough"); }), "enough");
}

TEST(ProgramVerifier, RejectsWhatADeviceWouldTrust) {
  using Change = void (*)(Program&);
  static constexpr auto kCopyIn = [](Program& p) -> CopyCommand& {
    return std::get<CopyCommand>(p.root.children[0].kind);
  };
  const std::pair<Change, std::string_view> cases[] = {
      {[](Program& p) { p.allocations[1].parameter_leaf = 1; }, "x does not fit"},
      {[](Program& p) { p.allocations[2].size = 4; }, "c does not fit"},
      {[](Program& p) { p.results = {}; }, "a result is missing"},
      {[](Program& p) { p.results = {4}; }, "no allocation of its own"},
      {[](Program& p) { p.results = {0}; }, "does not fit its allocation"},
      {[](Program& p) { p.kernels[0].image = 1; }, "has no image"},
      {[](Program& p) { p.kernels.clear(); }, "impossible launch"},
      {[](Program& p) { p.root.children[2].kind = WhileCommand(); }, "wrong number of children"},
      {[](Program& p) { p.root.children.push_back(Done(9)); }, "has no start"},
      {[](Program& p) { kCopyIn(p).source.slice.allocation = 9; }, "no known allocation"},
      {[](Program& p) { kCopyIn(p).source.slice.offset = 1; }, "reaches outside x"},
      {[](Program& p) { kCopyIn(p).source.slice.size = 1; }, "two sizes"},
      {[](Program& p) { kCopyIn(p).target = kCopyIn(p).source; }, "x, which is read-only"}};
  const Program valid = AroundArena(Platform::kCpu, BusyProgram());
  ASSERT_OK(VerifyProgram(valid));
  for (const auto& [change, words] : cases) {
    Program program = valid;
    change(program);
    EXPECT_ERROR(VerifyProgram(program), words);
  }
}

// The file was made once, by `hilo-opt kept.hlo --arch=x86-64 --stage=executable`. Never make it
// again: add a file for each new format version.
TEST(SavedExecutable, OfVersionOneStillRuns) {
  ASSERT_OK_AND_ASSIGN(const std::string bytes,
                       ReadFile("tests/runtime/saved/version1.executable"));
  ASSERT_OK_AND_ASSIGN(const Executable executable, Executable::Load(bytes));
  ASSERT_OK_AND_ASSIGN(const std::string source, ReadFile("tests/runtime/saved/kept.hlo"));
  const std::unique_ptr<Module> module = ParseOrDie(source);
  EXPECT_EQ(Print(executable.source()), Print(*module));
#if defined(__x86_64__)
  const Client client = Client::Create().value();
  for (uint64_t seed = 0; seed < 4; ++seed) {
    std::vector<Shape> shapes;
    for (const Instruction* parameter : module->entry()->parameters())
      shapes.push_back(parameter->shape());
    ASSERT_OK_AND_ASSIGN(const std::vector<Literal> arguments, RandomLiterals(shapes, seed));
    EXPECT_EQ(Print(client.Run(executable, arguments).value()),
              Print(Interpret(*module, arguments).value()));
  }
#endif
}

// Made in the same way from kept2.hlo, which has rng and a loop that is one kernel.
TEST(SavedExecutable, OfVersionTwoStillRuns) {
  ASSERT_OK_AND_ASSIGN(const std::string bytes,
                       ReadFile("tests/runtime/saved/version2.executable"));
  ASSERT_OK_AND_ASSIGN(const Executable executable, Executable::Load(bytes));
  ASSERT_OK_AND_ASSIGN(const std::string source, ReadFile("tests/runtime/saved/kept2.hlo"));
  EXPECT_EQ(Print(executable.source()), Print(*ParseOrDie(source)));
#if defined(__x86_64__)
  const Client client = Client::Create().value();
  ASSERT_OK_AND_ASSIGN(const Literal first, client.Run(executable, {LiteralOrDie("s32[] 50")}));
  ASSERT_OK_AND_ASSIGN(const Literal second, client.Run(executable, {LiteralOrDie("s32[] 50")}));
  EXPECT_EQ(Print(first.elements()[0]), "s32[] 5000");
  EXPECT_NE(first.elements()[1], second.elements()[1]);
#endif
}

// Made by `hilo-opt kept3.hlo --platform=cuda --arch=sm_87 --stage=executable`. Its kernel has
// dynamic shared memory.
TEST(SavedExecutable, OfVersionThreeStillOpens) {
  ASSERT_OK_AND_ASSIGN(const std::string bytes,
                       ReadFile("tests/runtime/saved/version3.executable"));
  ASSERT_OK_AND_ASSIGN(const Executable executable, Executable::Load(bytes));
  EXPECT_THAT(PrintCommands(executable.program()), testing::HasSubstr("threads=256 shared=65536"));
}

}  // namespace
}  // namespace hilo
