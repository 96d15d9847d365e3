#include "ir/verifier.h"

#include <memory>
#include <string>

#include "ir/builder.h"
#include "ir/formats/parser.h"
#include "ir/shape_inference.h"
#include "tests/support/parse.h"
#include "tests/support/status_macros.h"

namespace hilo {
namespace {

constexpr std::string_view kBody = R"(
  callee {
    p = f32[2] parameter(0)
    ROOT q = f32[2] negate(p)
  }
  ENTRY main {
    x = f32[2] parameter(0)
    y = f32[2] call(x), to_apply=callee
    z = f32[2] negate(y)
    ROOT t = (f32[2], f32[2]) tuple(y, z)
  })";

absl::Status WithHeader(std::string_view header) {
  return ParseModule(StrCat("HloModule m, ", header, kBody)).status();
}

class VerifierTest : public testing::Test {
 protected:
  std::unique_ptr<Module> module_ = ParseOrDie(kBody);
  Computation& entry_ = *module_->entry();
  Instruction& y_ = *entry_.root()->operand(0);
  Instruction& z_ = *entry_.root()->operand(1);
  Computation& callee_ = *y_.called_computation();
};

TEST_F(VerifierTest, PointsAtTheFaultyInstruction) {
  z_.Set(attr::kIndex, 0);
  const std::optional<Diagnostic> fault = FindFault(*module_);
  ASSERT_TRUE(fault);
  EXPECT_EQ(fault->position.line, 9);
  EXPECT_EQ(fault->message, "z has the attribute index, which negate does not take");
}

TEST_F(VerifierTest, FindsACycle) {
  y_.AddControlPredecessor(&z_);
  EXPECT_ERROR(Verify(*module_), "cycle");
}

TEST_F(VerifierTest, FindsRecursion) {
  Builder(*callee_.root()).Call(&callee_, {callee_.root()});
  EXPECT_ERROR(Verify(*module_), "recursively");
}

TEST_F(VerifierTest, FindsAnOperandFromAnotherComputation) {
  z_.SetOperand(0, callee_.root());
  EXPECT_ERROR(Verify(*module_), "z uses q of another computation");
}

TEST_F(VerifierTest, FindsAGapInTheParameters) {
  entry_.Add(Opcode::kParameter, z_.shape(), {}, {{attr::kParameterNumber, 2}});
  EXPECT_ERROR(Verify(*module_), "main has no parameter 1");
}

TEST_F(VerifierTest, FindsSizesThatOverflowEvenInAnEmptyArray) {
  Builder(z_).Parameter(Shape(ElementType::kF32, {0, int64_t{1} << 40, int64_t{1} << 40}));
  EXPECT_ERROR(Verify(*module_), "too large");
}

TEST_F(VerifierTest, AnAsyncStartNeedsExactlyOneDone) {
  Builder b(z_);
  Instruction* start = b.AsyncStart(&callee_, {&z_});
  EXPECT_ERROR(Verify(*module_), "matching done");
  b.AsyncDone(start);
  EXPECT_OK(Verify(*module_));
  b.AsyncDone(start);
  EXPECT_ERROR(Verify(*module_), "matching done");
}

TEST_F(VerifierTest, ADoneNeedsItsOwnKindOfStart) {
  Builder(z_).AsyncDone(entry_.root());
  EXPECT_ERROR(Verify(*module_), "matching start");
}

TEST_F(VerifierTest, AWrongShapeIsLetPassOnlyWhereItCannotRun) {
  Computation* unused = module_->CloneComputation(callee_);
  EXPECT_FALSE(internal::HasFaultInUnreachableCode(*module_));
  Builder(*unused->root()).Reverse(unused->root(), {7});
  EXPECT_OK(Verify(*module_));
  EXPECT_TRUE(internal::HasFaultInUnreachableCode(*module_));
  y_.SetCalledComputation(0, unused);
  EXPECT_ERROR(Verify(*module_), "out of range");
}

// Each opcode has a rule, and none trusts that it was given operands, attributes or computations.
TEST_F(VerifierTest, EveryOpcodeRefusesWhatIsMissing) {
  for (Opcode opcode : AllOpcodes()) {
    const bool needs_nothing = opcode == Opcode::kTuple || opcode == Opcode::kAfterAll ||
                               opcode == Opcode::kReplicaId || opcode == Opcode::kPartitionId;
    EXPECT_EQ(InferShape({opcode, {}, {}, {}}).ok(), needs_nothing) << Name(opcode);
  }
}

TEST(Verifier, ChecksTheHeader) {
  EXPECT_OK(WithHeader("entry_computation_layout={(f32[2]{0})->(f32[2], f32[2])}"));
  EXPECT_OK(WithHeader("input_output_alias={ {1}: (0, {}, may-alias) }"));
  EXPECT_ERROR(WithHeader("entry_computation_layout={(f32[3])->(f32[2], f32[2])}"),
               "has f32[3] for parameter 0");
  EXPECT_ERROR(WithHeader("input_output_alias={ {2}: (0, {}, may-alias) }"), "names output {2}");
  EXPECT_ERROR(WithHeader("input_output_alias={ {}: (0, {}, may-alias) }"), "another size");
  EXPECT_ERROR(WithHeader("input_output_alias={ {0}: (0, {}), {1}: (0, {}) }"), "twice");
  EXPECT_ERROR(WithHeader("buffer_donor={ (1, {}) }"), "names parameter 1");
}

}  // namespace
}  // namespace hilo
