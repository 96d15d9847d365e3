#include "codegen/command_emitter.h"

#include <memory>
#include <string>
#include <vector>

#include "codegen/compile.h"
#include "runtime/commands/program.h"
#include "tests/support/parse.h"
#include "tests/support/status_macros.h"

namespace hilo {
namespace {

using testing::ElementsAre;

// "while(sequence(kernel) sequence(kernel copy))"
std::string Outline(const Command& command) {
  std::vector<std::string> children;
  for (const Command& child : command.children) children.push_back(Outline(child));
  if (children.empty()) return std::string(KindName(command));
  return StrCat(KindName(command), "(", StrJoin(children, " "), ")");
}

absl::StatusOr<Program> Emit(std::string_view text, const FusionCode& code = {{Launch()}}) {
  return EmitProgram(*ParseOrDie(text), {},
                     [&](const Instruction&) -> const FusionCode& { return code; });
}

constexpr std::string_view kFusion = R"(
  fused {
    p = f32[8,8] parameter(0)
    product = f32[8,8] dot(p, p), lhs_contracting_dims={1}, rhs_contracting_dims={0}
    ROOT negated = f32[8,8] negate(product)
  }
  ENTRY main {
    x = f32[8,8] parameter(0)
    ROOT kernel = f32[8,8] fusion(x), kind=kLoop, calls=fused
  })";

TEST(EmitProgram, AKernelNamesItsFusedInstructionsRootFirst) {
  ASSERT_OK_AND_ASSIGN(const Program program, Emit(kFusion));
  const Command& kernel = program.root.children.at(0);
  std::vector<std::string> origins;
  for (const auto& origin : kernel.origins) origins.push_back(origin->instruction);
  EXPECT_THAT(origins, ElementsAre("negated", "product"));
  EXPECT_EQ(kernel.equals.at(0)->instruction, "negated");
  EXPECT_EQ(kernel.buffer_uses().at(1).slice.allocation, program.results.at(0));
}

TEST(EmitProgram, ALibraryMatmulHoldsItsLaunchesWhichShareTheScratch) {
  const FusionCode code = {.launches = {Launch(), Launch()},
                           .scratch_bytes = 100,
                           .library_matmul = FusionCode::LibraryMatmul()};
  ASSERT_OK_AND_ASSIGN(const Program program, Emit(kFusion, code));
  ASSERT_EQ(Outline(program.root), "sequence(matmul(sequence(kernel kernel)))");
  for (const Command& kernel : program.root.children[0].children[0].children) {
    EXPECT_EQ(kernel.buffer_uses().back().access, Access::kScratch);
    EXPECT_EQ(kernel.buffer_uses().back().slice, (BufferSlice{0, 0, 100}));
  }
}

TEST(EmitProgram, CollectivesGetGroupsOfRanks) {
  ASSERT_OK_AND_ASSIGN(const Program program, Emit(R"(
    HloModule m, replica_count=2, num_partitions=2
    larger {
      a = f32[] parameter(0)
      b = f32[] parameter(1)
      ROOT r = f32[] maximum(a, b)
    }
    exchange {
      p = f32[4] parameter(0)
      ROOT r = f32[4] all-reduce(p), replica_groups={{0,1}}, to_apply=larger
    }
    ENTRY main {
      x = f32[4] parameter(0)
      start = ((f32[4]), f32[4]) async-start(x), calls=exchange
      ROOT done = f32[4] async-done(start)
    })"));
  ASSERT_EQ(Outline(program.root), "sequence(async-start(sequence(collective)) async-done)");
  const auto* collective = program.root.children[0].children[0].children[0].As<CollectiveCommand>();
  EXPECT_EQ(collective->groups, (Int64Lists{{0, 2}, {1, 3}}));
  EXPECT_EQ(collective->reduction, Opcode::kMaximum);
}

TEST(EmitProgram, RefusesWhatIsNoCommand) {
  EXPECT_ERROR(Emit("ENTRY main {\n x = f32[] parameter(0)\n ROOT y = f32[] sine(x)\n}"),
               "y: this sine is neither a kernel nor a command");
}

// Each trip reads the whole cache, writes one row of it, and stacks an output.
TEST(Compile, ADecodingLoopWithADonatedCacheCopiesNoArray) {
  ASSERT_OK_AND_ASSIGN(const Executable executable, Compile(*ParseOrDie(R"(
    HloModule m, input_output_alias={ {0}: (0, {}, may-alias) }
    test {
      p = (s32[], f32[64,32], f32[64,32], f32[64,64]) parameter(0)
      i = s32[] get-tuple-element(p), index=0
      n = s32[] constant(64)
      ROOT more = pred[] compare(i, n), direction=LT
    }
    step {
      p = (s32[], f32[64,32], f32[64,32], f32[64,64]) parameter(0)
      i = s32[] get-tuple-element(p), index=0
      cache = f32[64,32] get-tuple-element(p), index=1
      inputs = f32[64,32] get-tuple-element(p), index=2
      stack = f32[64,64] get-tuple-element(p), index=3
      zero = s32[] constant(0)
      one = s32[] constant(1)
      row = f32[1,32] dynamic-slice(inputs, i, zero), dynamic_slice_sizes={1,32}
      new_cache = f32[64,32] dynamic-update-slice(cache, row, i, zero)
      scores = f32[1,64] dot(row, cache), lhs_contracting_dims={1}, rhs_contracting_dims={1}
      new_stack = f32[64,64] dynamic-update-slice(stack, scores, i, zero)
      next = s32[] add(i, one)
      ROOT t = (s32[], f32[64,32], f32[64,32], f32[64,64]) tuple(next, new_cache, inputs, new_stack)
    }
    ENTRY main {
      cache = f32[64,32] parameter(0)
      inputs = f32[64,32] parameter(1)
      zero = s32[] constant(0)
      nothing = f32[] constant(0)
      stack = f32[64,64] broadcast(nothing), dimensions={}
      init = (s32[], f32[64,32], f32[64,32], f32[64,64]) tuple(zero, cache, inputs, stack)
      loop = (s32[], f32[64,32], f32[64,32], f32[64,64]) while(init), condition=test, body=step
      a = f32[64,32] get-tuple-element(loop), index=1
      b = f32[64,64] get-tuple-element(loop), index=3
      ROOT r = (f32[64,32], f32[64,64]) tuple(a, b)
    })"),
                                                            {.keep_loops = true}));
  Int64s trip_counts;
  ASSERT_OK(Walk(executable.program().root, [&](const Command& command) {
    if (const auto* copy = command.As<CopyCommand>()) EXPECT_TRUE(copy->target.shape.is_scalar());
    if (const auto* loop = command.As<WhileCommand>()) {
      trip_counts.push_back(loop->trip_count.value_or(-1));
    }
    return absl::OkStatus();
  }));
  EXPECT_THAT(trip_counts, ElementsAre(64));
  EXPECT_LT(executable.temp_bytes(), 64 * 32 * 4);
}

}  // namespace
}  // namespace hilo
