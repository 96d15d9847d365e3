// Builds, inspects, writes, reads and interprets a module, with Hilo::ir alone.
#include <memory>
#include <string>
#include <vector>

#include "expect.h"
#include "hilo/ir/builder.h"
#include "hilo/ir/formats/module_file.h"
#include "hilo/ir/formats/module_proto.h"
#include "hilo/ir/formats/npz.h"
#include "hilo/ir/formats/parser.h"
#include "hilo/ir/formats/printer.h"
#include "hilo/ir/interpreter/interpreter.h"
#include "hilo/ir/module.h"
#include "hilo/ir/status.h"
#include "hilo/ir/verifier.h"

namespace hilo {
namespace {

constexpr ElementType kF32 = ElementType::kF32;

void TypesAndShapes() {
  EXPECT(ParseElementType("bf16") == ElementType::kBF16 && ByteWidth(ElementType::kS4) == 1);
  EXPECT(EncodeFloat(ElementType::kF16, 1) == 0x3c00 && FormatOf(kF32).mantissa_bits == 23);
  EXPECT(ParseOpcode("dot") == Opcode::kDot && Arity(Opcode::kAdd) == 2);
  const Shape matrix(kF32, {2, 3});
  const Shape pair = Shape::Tuple({matrix, Shape::Scalar(ElementType::kS64)});
  EXPECT(pair.leaf_count() == 2 && pair.byte_size() == 32 && pair.element(0).rank() == 2);
  EXPECT(pair.ToString() == "(f32[2,3], s64[])");
  const Shape transposed = ParseShape("f32[2,3]{0,1}").value();
  EXPECT(transposed == matrix && !transposed.IdenticalTo(matrix));
  EXPECT(transposed.layout()->minor_to_major == Int64s{0, 1});
  EXPECT(StrCat(kF32, ' ', matrix, ' ', StrJoin(matrix.dimensions(), "x")) == "f32 f32[2,3] 2x3");
}

void Literals() {
  const Literal original = Literal::FromDoubles(Shape(kF32, {2}), {1, 2});
  Literal copy = original;
  copy.mutable_data<float>()[0] = 5;
  copy.SetDouble(1, 6);
  EXPECT(Print(original) == "f32[2] {1, 2}" && copy == ParseLiteral("f32[2] {5, 6}").value());
  EXPECT(Literal::FromBytes(copy.shape(), copy.bytes()).value() == copy);
  EXPECT(Literal::Tuple({original, copy}).Leaves()[1].GetDouble(0) == 5);
}

// The sum of each row of x x^T.
std::unique_ptr<Module> Build() {
  auto module = std::make_unique<Module>("built");
  Builder b = Builder::ForInput(*module->AddComputation("main"));
  Instruction* x = b.Parameter(Shape(kF32, {2, 3}));
  Instruction* gram = b.Dot(x, b.Transpose(x, {1, 0}), {1}, {0});
  b.Label(gram, "gram", {.source_file = "model.py", .source_line = 7});
  module->set_entry(b.Return(b.ReduceSum(gram, {1})));
  return module;
}

void Inspect(const Module& module) {
  const Instruction& root = *module.entry()->root();
  const Instruction& gram = *root.operand(0);
  EXPECT(root.is(Opcode::kReduce) && root.dimensions() == Int64s{1});
  EXPECT(root.called_computation()->root()->opcode() == Opcode::kAdd);
  EXPECT(gram.Get(attr::kLhsContractingDims) == Int64s{1} && gram.Users()[0] == &root);
  EXPECT(gram.origins()[0]->instruction == "gram");
  EXPECT(CallStack(*gram.origins()[0], module.header().stack_frames)[0].ToString() == "model.py:7");

  const std::unique_ptr<Module> broken = module.Clone();
  broken->entry()->root()->Set(attr::kDimensions, {5});
  EXPECT(FindFault(*broken).has_value() && Verify(module).ok());
}

absl::Status FilesAndResults(const Module& module) {
  const Literal x = Literal::FromIntegers(Shape(kF32, {2, 3}), {1, 2, 3, 4, 5, 6});
  HILO_ASSIGN_OR_RETURN(const std::string npz, SerializeNpz(x));
  HILO_ASSIGN_OR_RETURN(const std::vector<NamedArray> arrays, ParseArrays(npz));
  HILO_ASSIGN_OR_RETURN(const std::vector<Literal> arguments,
                        MatchArguments(arrays, *module.entry()));
  HILO_ASSIGN_OR_RETURN(const std::string proto, SerializeModuleProto(module));
  for (const std::string& bytes : {proto, Print(module, {.metadata = false})}) {
    HILO_ASSIGN_OR_RETURN(const ModuleFile file, ParseModuleFile(bytes));
    double corner = 0;
    const auto observer = [&](const Observation& seen) {
      if (seen.instruction.is(Opcode::kDot)) corner = seen.value.GetDouble(0);
      return absl::OkStatus();
    };
    HILO_ASSIGN_OR_RETURN(const Literal sums,
                          Interpret(*file.module, arguments, {.observer = observer}));
    EXPECT(Print(sums) == "f32[2] {46, 109}" && corner == 14);
  }
  const absl::Status bad = ParseModule("ENTRY", {.file_name = "bad.hlo"}).status();
  EXPECT(ToStd(bad.message()).starts_with("bad.hlo:1:"));
  return absl::OkStatus();
}

void Replicas() {
  const auto module = ParseModule("ENTRY main { ROOT r = u32[] replica-id() }").value();
  const std::vector<std::vector<Literal>> none(2);
  EXPECT(InterpretOnMesh(*module, Mesh{.replicas = 2}, none).value()[1].GetInteger(0) == 1);
}

}  // namespace
}  // namespace hilo

int main() {
  hilo::TypesAndShapes();
  hilo::Literals();
  hilo::Inspect(*hilo::Build());
  EXPECT(hilo::FilesAndResults(*hilo::Build()).ok());
  hilo::Replicas();
}
