#include "ir/formats/parser.h"

#include "ir/formats/limits.h"
#include "ir/formats/printer.h"
#include "tests/support/parse.h"
#include "tests/support/status_macros.h"

namespace hilo {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

// A module in which `body` starts on line 3, and may use x.
std::string Entry(std::string_view body) {
  return StrCat("ENTRY main {\n  x = f32[4] parameter(0)\n  ", body, "\n}\n");
}

std::string Repeat(std::string_view piece, int count) {
  std::string text;
  for (int i = 0; i < count; ++i) text += piece;
  return text;
}

TEST(Parser, ErrorHasPlaceCauseAndCaret) {
  EXPECT_EQ(ParseModule(Entry("y = f32[4] multipy(x, x)"), {.file_name = "a.hlo", .first_line = 11})
                .status()
                .message(),
            "a.hlo:13:14: error: unknown opcode 'multipy'; did you mean 'multiply'?\n"
            "  y = f32[4] multipy(x, x)\n"
            "             ^");
}

TEST(Parser, VerifierPointsIntoTheTextUnlessItIsOff) {
  const std::string text = Entry("y = f32[5] negate(x)");
  EXPECT_ERROR(ParseModule(text, {.first_line = 11}), "<text>:13:3: error: y ");
  EXPECT_ERROR(ParseModule(text, {.first_line = 11}), "\n  y = f32[5] negate(x)\n  ^");
  EXPECT_OK(ParseModule(text, {.verify = false}));
}

TEST(Parser, RefusesBadInstructions) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"y = f33[4] negate(x)", "3:7: error: unknown element type 'f33'; did you mean 'f32'?"},
      {"sum.1 = f32[4] abs(x) y = f32[4] abs(sum.2)", "'main'; did you mean 'sum.1'?"},
      {"y = f32[4] abs(y)", "'y' is not defined"},
      {"x = f32[4] abs(x)", "'x' is already defined, on line 2"},
      {"y = f32[4] abs(s32[4] x)", "'x' is written here as s32[4], but is f32[4]"},
      {"y = f32[4] add(x)", "add takes 2 operands, but has 1"},
      {"y = f32[4] call(x), to_apply=main", "the computation 'main' is not defined"},
      {"y = f32[4] call(x)", "call lacks the attribute to_apply"},
      {"y = f32[4] reverse(x), dimension={0}", "did you mean 'dimensions'?"},
      {"y = f32[4] reverse(x), dimensions={0}, dimensions={0}", "given twice"},
      {"y = pred[4] compare(x, x)", "3:3: error: compare lacks the attribute direction"},
      {"y = pred[4] compare(x, x), direction=LESS", "use one of EQ, NE, LT, LE, GT, GE"},
      {"y = f32[4] abs(x), metadata={opname=\"a\"}", "did you mean 'op_name'?"},
      {"y = f32[4] abs(x), metadata={op_name=\u201ca\u201d}", "typographic quote"},
      {"y = f32[4] abs(x), metadata={op_name=\"a}", "3:40: error: this string has no closing"},
      {"y = f32[4] abs(x) /* to the end", "3:21: error: this comment is never closed"},
      {"y = f32[4] a\001bs(x)", "runs into the byte 0x01"},
      {"y = f32[4] parameter(0)", "parameter 0 is already 'x'"},
      {"y = f32[4] parameter(2)", "3:3: error: 'main' has parameter 2 but no parameter 1"},
      {"y = f32[4] parameter(2000000000)", "parameters are numbered"},
      {"ROOT y = f32[4] abs(x) ROOT z = f32[4] abs(x)", "already has the ROOT 'y'"},
      {"y = f32[-4] parameter(1)", "the dimension -4 is negative"},
      {"y = f32[99999999999999999999] parameter(1)", "too large for a 64-bit integer"},
      {"y = f32[0,4294967296,4294967296] parameter(1)", "is too large"},
      {"y = f32[2,3]{0,0} parameter(1)", "the layout of f32[2,3] must list each"},
      {"y = f32[4]{0:D(D)(C)L(4)} copy(x)", "a part of a layout"},
      {"y = f32[4]{0:D((D))L(4)} copy(x)", "'((D))' is no value of a layout's D"},
      {"y = f32[4]{0:M(8)#(u8)} copy(x)", "a part of a layout"},
      {"y = f32[3] constant({1, 2})", "has 3 elements, but 2 are written"},
      {"y = f32[1] constant({1, 2})", "expected '}' after the 1 elements"},
      {"y = f32[1] constant({{1}})", "nested deeper than the rank"},
      {"y = f32[1000000000000] constant({1})", "far fewer are written"},
      {"y = s8[] constant(128)", "'128' is out of range for s8"},
      {"y = u4[] constant(-1)", "'-1' is out of range for u4"},
      {"y = f16[] constant(70000)", "out of range for f16"},
      {"y = f32[] constant(nan(0x800000))", "no NaN of f32 has this payload"},
      {"y = (f32[], f32[]) constant((1))", "must have the 2 elements"},
      {"y = f32[4] negate-start(x)", "needs a shape of the form"},
      {"y = f32[4] all-to-all(x), replica_groups=[2,2]<=[5]", "must multiply to its 4 devices"},
      {"y = f32[4] all-to-all(x), replica_groups=[1,99999999999]<=[99999999999]", "too large"},
      {"y = f32[4] all-to-all(x), replica_groups=mesh['a'=2,'b'=2] {'a','a'}", "distinct parts"},
      {"y = f32[4] shuffle(x)", "'shuffle' is not supported: it is newer"},
      {"y = pred[4] compare(x, x), direction=LT, order=WEAK", "'WEAK' is not supported"},
      {"y = f32[4] collective-broadcast(x), has_dynamic_root=true", "not supported"},
      {"y = f32[4] abs(x#0)", "tuple"},
      {"y = f32[4] convolution(x, x), dim_labels=bb_io->bf", "each once"},
      {"y = f32[4] convolution(x, x), window={size=1x1 stride=2}", "its stride has 1"},
  };
  for (const auto& [body, words] : cases) EXPECT_ERROR(ParseModule(Entry(body)), words) << body;
}

TEST(Parser, RefusesBadModules) {
  const std::string entry = Entry("");
  EXPECT_ERROR(ParseModule("// nothing\n"), "empty");
  EXPECT_ERROR(ParseModule("HloModule m"), "no computation");
  EXPECT_ERROR(ParseModule("main {}"), "'main' has no instruction");
  EXPECT_ERROR(ParseModule("main {\n x = f32[] parameter(\n\n"),
               "2:22: error: expected an integer");
  EXPECT_ERROR(ParseModule(entry + entry), "5:1: error: the module already has the ENTRY");
  EXPECT_ERROR(ParseModule(entry + "HloModule n"), "a second module");
  EXPECT_ERROR(ParseModule("HloModule m, is_schedule=true " + entry), "mean 'is_scheduled'?");
  EXPECT_ERROR(ParseModule("f () -> s32[] { c = f32[] constant(1) }"), "declared to give s32[]");
  EXPECT_ERROR(ParseModule("StackFrames 1 {file_location_id=1 parent_frame_id=2} " + entry),
               "stack frame 1 is among its own callers");
}

TEST(Parser, RefusesDeepNestingBriefly) {
  constexpr int kDepth = 100000;
  for (const std::string& body :
       {StrCat("y = ", Repeat("(", kDepth), Repeat(")", kDepth), " parameter(1)"),
        StrCat("y = ", Repeat("negate(", kDepth), "x", Repeat(")", kDepth)),
        Repeat("y = f32[] fusion(), kind=kLoop, calls={", kDepth),
        StrCat("y = f32[] custom-call(), literal=", Repeat("(", kDepth))}) {
    const absl::Status status = ParseModule(Entry(body)).status();
    EXPECT_ERROR(status, "nested more than 64 deep");
    EXPECT_LT(status.message().size(), 400);
  }
}

TEST(Parser, ShapesReachTheirLimits) {
  const auto nested = [](int depth) { return Repeat("(", depth) + Repeat(")", depth); };
  EXPECT_OK(ParseShape(nested(kDeepestNesting)));
  EXPECT_ERROR(ParseShape(nested(kDeepestNesting + 1)), "nested");
  EXPECT_OK(ParseShape(StrCat("f32[", Repeat("1,", kMostDimensions - 1), "1]")));
  EXPECT_ERROR(ParseShape(StrCat("f32[", Repeat("1,", kMostDimensions), "1]")), "rank 65");
}

TEST(Parser, RefusesInferredShapesThatKeepDoubling) {
  std::string body = "t0 = tuple(x, x)";
  for (int i = 0; i < 60; ++i) StrAppend(body, "\nt", i + 1, " = tuple(t", i, ", t", i, ")");
  EXPECT_ERROR(ParseModule(Entry(body)), "too large");
}

TEST(Parser, ReadsNestedOperandsAndInfersShapes) {
  const auto module =
      ParseOrDie(Entry("y = add(negate(x), f32[4] negate(x)) negate.anon = abs(y)"));
  EXPECT_THAT(Print(*module), HasSubstr("%y = f32[4] add(%negate.anon.1, %negate.anon.2)"));
}

TEST(Parser, ReadsTheSpellingsOfOtherReleases) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"y = compare(x, x), direction=LT, order=TOTAL",
       "y = compare(x, x), direction=LT, type=TOTALORDER"},
      {"y = compare(x, x), direction=LT, order=PARTIAL", "y = compare(x, x), direction=LT"},
      {"i = s8[] constant(1) y = compare(i, i), direction=LT, order=TOTAL",
       "i = s8[] constant(1) y = compare(i, i), direction=LT"},
      {"y = (f32[2], s32[2]) topk(x), k=2, is_stable=true", "y = (f32[2], s32[2]) topk(x), k=2"},
      {"y = f32[4] collective-broadcast(x), has_dynamic_root=false",
       "y = f32[4] collective-broadcast(x)"},
      {"s = (f32[4], f32[4], u32[]) copy-start(x), is_cross_program_prefetch=true "
       "y = f32[4] copy-done(s)",
       "s = (f32[4], f32[4], u32[]) copy-start(x), cross_program_prefetch_index=0 "
       "y = f32[4] copy-done(s)"},
  };
  for (const auto& [theirs, ours] : cases) {
    EXPECT_EQ(Print(*ParseOrDie(Entry(theirs))), Print(*ParseOrDie(Entry(ours))));
  }
  EXPECT_THAT(Print(*ParseOrDie(Entry("y = abs(x), metadata={scheduler_cost_us=1e+06}"))),
              HasSubstr("metadata={scheduler_cost_us=1e+06}"));
}

TEST(Parser, ReadsElementsOfTuplesAsOperands) {
  const auto module = ParseOrDie(Entry("t = tuple(x, tuple(x)) y = add(f32[4] %t#1#0, t#1#0)"));
  const Instruction& sum = *module->entry()->root();
  EXPECT_EQ(sum.operand(0), sum.operand(1));
  EXPECT_EQ(sum.operand(0)->tuple_index(), 0);
  EXPECT_EQ(sum.operand(0)->operand(0)->tuple_index(), 1);
}

TEST(Parser, ReadsAPastedInstruction) {
  const auto module = ParseOrDie("%sum.3 = f32[2]{0} add(f32[2]{0} %a, f32[2]{0} %b)");
  EXPECT_EQ(module->entry()->parameter(1)->name(), "b");
  EXPECT_EQ(module->entry()->root()->name(), "sum.3");
}

TEST(Parser, ExpandsAsyncSugar) {
  const auto module = ParseOrDie(Entry(R"(
    s = ((f32[4]), f32[4], s32[]) reverse-start(x), dimensions={0}, async_execution_thread="host"
    u = ((f32[4]), f32[4], s32[]) reverse-update(s)
    d = f32[4] reverse-done(u))"));
  const Instruction& start = *module->entry()->root()->operand(0)->operand(0);
  ASSERT_TRUE(start.is(Opcode::kAsyncStart));
  EXPECT_EQ(start.called_computation()->execution_thread(), "host");
  EXPECT_EQ(Print(*start.called_computation()->root()),
            "%reverse.wrapped = f32[4] reverse(%async_param), dimensions={0}");
}

TEST(Parser, SpellsOutCompactReplicaGroups) {
  const auto groups = [](std::string_view spelling) {
    const auto module =
        ParseOrDie(Entry(StrCat("y = f32[4] collective-broadcast(x), replica_groups=", spelling)));
    return module->entry()->root()->Get(attr::kReplicaGroups).groups;
  };
  EXPECT_EQ(groups("[2,3]<=[6]"), (Int64Lists{{0, 1, 2}, {3, 4, 5}}));
  EXPECT_EQ(groups("[2,3]<=[3,2]T(1,0)"), (Int64Lists{{0, 2, 4}, {1, 3, 5}}));
  EXPECT_EQ(groups("mesh['a'=2,'b'=2] {'a'}"), (Int64Lists{{0, 2}, {1, 3}}));
  EXPECT_EQ(groups("mesh['a'=2,'b'=2] {'b','a'}"), (Int64Lists{{0, 2, 1, 3}}));
  EXPECT_EQ(groups("mesh['a'=4], device_ids=(3,2,1,0) {'a':(2)2}"), (Int64Lists{{3, 2}, {1, 0}}));
}

TEST(Parser, ResolvesStackFrames) {
  const auto module = ParseOrDie(R"(
    FileNames 1 "a.py"
    FunctionNames 1 "f"
    FileLocations
    1 {file_name_id=1 function_name_id=1 line=9}
    2 {file_name_id=1 function_name_id=1 line=4}
    StackFrames
    1 {file_location_id=1 parent_frame_id=1}
    2 {file_location_id=2 parent_frame_id=2}
    main { x = f32[] parameter(0), metadata={stack_frame_id=2} })");
  EXPECT_EQ(StrJoin(CallStack(*module->entry()->root()->metadata(), module->header().stack_frames)),
            "a.py:4,a.py:9");
}

TEST(Parser, KeepsHeaderAttributesThatItDoesNotKnow) {
  EXPECT_THAT(Print(*ParseOrDie("HloModule m, novel={1, \"}\"}, replica_count=2 " + Entry(""))),
              HasSubstr("HloModule m, novel={1, \"}\"}, replica_count=2\n"));
}

TEST(Parser, LiteralsAreInLogicalOrderAndKeepTheirBits) {
  const auto words = [](std::string_view text) {
    const Literal literal = LiteralOrDie(text);
    return std::vector(literal.data<uint32_t>().begin(), literal.data<uint32_t>().end());
  };
  EXPECT_THAT(words("u32[2,2]{0,1} {{1, 2}, /*i0=1*/ {3, 4}}"), ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(words("f32[4] {-0, -nan, nan(0x1), 1e-45}"),
              ElementsAre(0x80000000, 0xffc00000, 0x7f800001, 1));
  EXPECT_THAT(words("u32[3] 7"), ElementsAre(7, 0, 0));
  EXPECT_EQ(Print(LiteralOrDie("(s4[2] {-8,7}, c64[] (1,2), token[])")),
            "(s4[2] {-8, 7}, c64[] (1, 2), token[])");
}

TEST(Printer, OptionsLeaveOutMetadataAndLargeConstants) {
  const auto module = ParseOrDie(
      Entry(StrCat("y = s8[65] constant({", Repeat("1,", 64), "1}), metadata={op_name=\"a\"}")));
  EXPECT_EQ(Print(*module->entry()->root(), {.metadata = false, .large_constants = false}),
            "%y = s8[65] constant({...})");
}

}  // namespace
}  // namespace hilo
