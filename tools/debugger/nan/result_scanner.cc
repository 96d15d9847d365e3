#include "tools/debugger/nan/result_scanner.h"

#include <cmath>

#include "codegen/compile.h"
#include "ir/builder.h"
#include "ir/status.h"

namespace hilo::debug {
namespace {

using enum Opcode;

// A result up to this size is scanned by the host, in about 20 microseconds. Compiling a reduction
// for it would take a thousand times as long. Both times are estimates.
constexpr int64_t kMostBytesForHost = 128 << 10;

// The element of the greatest magnitude, where a NaN beats an infinity. Without their signs, the
// codes of IEEE's types are in that order, and a maximum of integers is one instruction.
Instruction* LargestMagnitude(Builder& b, Instruction* x) {
  if (ByteWidth(x->shape().type()) == 1) x = b.Convert(x, ElementType::kF32);
  const ElementType type = x->shape().type();
  const ElementType word = UnsignedType(BitWidth(type));
  Instruction* codes = b.BitcastConvert(b.Reshape(x, {x->shape().element_count()}), word);
  codes = b.And(codes, b.Integer(word, INT64_MAX >> (64 - BitWidth(type))));
  return b.BitcastConvert(b.Reduce(codes, b.Integer(word, 0), {0}, b.ScalarBinary(kMaximum, word)),
                          type);
}

void BuildReduction(const std::vector<Shape>& leaves, Module& module) {
  Builder b = Builder::ForInput(*module.AddComputation("scan"));
  Instructions largest;
  for (const Shape& leaf : leaves) {
    Instruction* x = b.Parameter(leaf);
    if (!IsComplex(leaf.type())) {
      largest.push_back(LargestMagnitude(b, x));
      continue;
    }
    for (const Opcode part : {kReal, kImag})
      largest.push_back(LargestMagnitude(b, b.Unary(part, x)));
  }
  // Into one number, for one transfer.
  Instruction* all = b.Scalar(ElementType::kF64, 0);
  for (Instruction* x : largest) all = b.Binary(kMaximum, all, b.Convert(x, ElementType::kF64));
  module.set_entry(b.Return(all));
}

}  // namespace

absl::StatusOr<ResultScanner> ResultScanner::Create(const Client& client,
                                                    const Executable& executable, int device) {
  const CompileOptions& options = executable.options();
  const std::vector<Shape> leaves =
      executable.source().entry()->root()->shape().WithoutLayouts().Leaves();
  ResultScanner scanner(client);
  std::vector<Shape> large;
  for (size_t i = 0; i < leaves.size(); ++i) {
    if (!CanHoldSpecials(leaves[i].type())) continue;
    if (leaves[i].byte_size() <= kMostBytesForHost || options.platform == Platform::kInterpreter) {
      scanner.small_.push_back(i);
    } else {
      scanner.large_.push_back(i);
      large.push_back(leaves[i]);
    }
  }
  if (large.empty()) return scanner;
  Module module("scan");
  BuildReduction(large, module);
  HILO_ASSIGN_OR_RETURN(const Executable reduction,
                        Compile(module, {.platform = options.platform, .arch = options.arch}));
  HILO_ASSIGN_OR_RETURN(scanner.reduction_, client.Load(reduction, {.device = device}));
  return scanner;
}

absl::StatusOr<Specials> ResultScanner::Check(absl::Span<const Buffer> results) const {
  std::vector<Buffer> buffers;
  if (reduction_) {
    for (const size_t i : large_) buffers.push_back(results[i]);
    HILO_ASSIGN_OR_RETURN(buffers, client_.Execute(*reduction_, buffers));
  }
  for (const size_t i : small_) buffers.push_back(results[i]);
  HILO_ASSIGN_OR_RETURN(const std::vector<Literal> values, client_.TransferFromDevice(buffers));
  Specials found;
  for (const Literal& value : values) found |= FindSpecials(value);
  return found;
}

}  // namespace hilo::debug
