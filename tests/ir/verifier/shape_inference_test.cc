#include "ir/shape_inference.h"

#include <string>
#include <vector>

#include "absl/strings/str_split.h"
#include "ir/formats/parser.h"
#include "tests/support/status_macros.h"

namespace hilo {
namespace {

// One instruction over parameters a, b, c, ..., whose shapes `operands` lists.
struct Case {
  std::string_view operands;
  std::string_view result;
  std::string_view operation;
  std::string_view error;  // Words of the message, or empty if it is right.
};

constexpr std::string_view kCallees = R"(
  sum {
    x = f32[] parameter(0)
    y = f32[] parameter(1)
    ROOT r = f32[] add(x, y)
  }
  less {
    x = f32[] parameter(0)
    y = f32[] parameter(1)
    ROOT r = pred[] compare(x, y), direction=LT
  }
  running {
    x = f32[] parameter(0)
    y = f32[] parameter(1)
    ROOT r = (f32[], f32[]) tuple(x, y)
  }
  same {
    ROOT x = f32[2] parameter(0)
  }
  always {
    x = f32[2] parameter(0)
    ROOT r = pred[] constant(true)
  }
)";

absl::Status Check(const Case& c, std::string_view result) {
  std::string text = StrCat(kCallees, "ENTRY main {\n");
  int number = 0;
  for (absl::string_view shape : absl::StrSplit(ToAbsl(c.operands), ';', absl::SkipEmpty())) {
    StrAppend(text, static_cast<char>('a' + number), " = ", shape, " parameter(", number, ")\n");
    ++number;
  }
  StrAppend(text, "ROOT r = ", result, " ", c.operation, "\n}\n");
  return ParseModule(text).status();
}

// A right case must also be wrong with another result.
void Expect(const std::vector<Case>& cases) {
  for (const Case& c : cases) {
    SCOPED_TRACE(c.operation);
    if (!c.error.empty()) {
      EXPECT_ERROR(Check(c, c.result), c.error);
      continue;
    }
    EXPECT_OK(Check(c, c.result));
    EXPECT_FALSE(Check(c, "(s8[11], s8[], s8[], s8[])").ok());
  }
}

TEST(InferShape, Elementwise) {
  Expect({
      {"c64[3]", "f32[3]", "abs(a)"},
      {"f64[3];f64[3]", "c128[3]", "complex(a, b)"},
      {"bf16[3];f32[3]", "f32[3]", "add(a, b)"},
      {"f32[?,2]", "f32[?,2]", "negate(a)"},
      {"s32[];s32[3];s32[]", "s32[3]", "clamp(a, b, c)"},
      {"pred[];u8[3];u8[3]", "u8[3]", "select(a, b, c)"},
      {"f32[3];u32[3]", "s8[3]", "stochastic-convert(a, b)"},
      {"f32[3];f32[]", "f32[3]", "add(a, b)", "different dimensions"},
      {"f32[3];s32[3]", "f32[3]", "add(a, b)", "different element types"},
      {"s32[3]", "s32[3]", "exponential(a)", "not defined for s32"},
      {"(f32[])", "f32[]", "negate(a)", "takes arrays"},
      {"s32[];s32[]", "pred[]", "compare(a, b), direction=LT, type=FLOAT", "cannot compare"},
      {"f32[]", "f32[]", "reduce-precision(a), exponent_bits=0, mantissa_bits=1", "exponent_bits"},
  });
}

TEST(InferShape, Movement) {
  Expect({
      {"f32[2]", "u8[2,4]", "bitcast-convert(a)"},
      {"u8[2,4]", "f32[2]", "bitcast-convert(a)"},
      {"f32[2,3]", "f32[3,5,2]", "broadcast(a), dimensions={2,0}"},
      {"f32[2,3];f32[2,0]", "f32[2,3]", "concatenate(a, b), dimensions={1}"},
      {"f32[4];f32[]", "f32[11]", "pad(a, b), padding=-1_2_2"},
      {"f32[10]", "f32[3]", "slice(a), slice={[1:9:3]}"},
      {"f32[2,3,4]", "f32[4,2,3]", "transpose(a), dimensions={2,0,1}"},
      {"f32[4,4];u8[];u8[]", "f32[1,4]", "dynamic-slice(a, b, c), dynamic_slice_sizes={1,4}"},
      {"f32[4];f32[5];s32[]", "f32[4]", "dynamic-update-slice(a, b, c)", "does not fit"},
      {"f32[2,3]", "f32[5]", "reshape(a)", "the 6 elements"},
      {"f32[2,2]", "f32[2,2]", "transpose(a), dimensions={1,1}", "twice"},
      {"f32[4]", "f32[4]", "reverse(a), dimensions={-1}", "out of range"},
      {"f32[4]", "f32[1]", "slice(a), slice={[4:5]}", "out of range"},
      {"f32[?]", "f32[1]", "slice(a), slice={[0:1]}", "unbounded"},
      {"f32[4];f32[]", "f32[0]", "pad(a, b), padding=-3_-2", "negative"},
      {"f32[4];f32[]", "f32[4]", "pad(a, b), padding=0_0_4000000000000000000", "too large"},
  });
}

TEST(InferShape, GatherAndScatter) {
  Expect({
      {"f32[5,6,7];s32[5,9,1]", "f32[5,3,9]",
       "gather(a, b), offset_dims={1}, collapsed_slice_dims={1}, start_index_map={1}, "
       "operand_batching_dims={0}, start_indices_batching_dims={0}, index_vector_dim=2, "
       "slice_sizes={1,1,3}"},
      {"f32[5,6];s32[9]", "f32[9]",
       "gather(a, b), offset_dims={}, collapsed_slice_dims={0,1}, start_index_map={0}, "
       "index_vector_dim=1, slice_sizes={1,2}",
       "collapses dimension 1"},
      {"f32[5,6];s32[9,2]", "f32[9,6]",
       "gather(a, b), offset_dims={1}, collapsed_slice_dims={0}, start_index_map={0}, "
       "index_vector_dim=1, slice_sizes={1,6}",
       "have size 2"},
      {"f32[5,6];s32[9];f32[9,6]", "f32[5,6]",
       "scatter(a, b, c), update_window_dims={1}, inserted_window_dims={0}, "
       "scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=sum"},
      {"f32[5,6];s32[9];f32[9,7]", "f32[5,6]",
       "scatter(a, b, c), update_window_dims={1}, inserted_window_dims={0}, "
       "scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=sum",
       "does not fit"},
  });
}

TEST(InferShape, Reductions) {
  Expect({
      {"f32[2,3,4];f32[]", "f32[3]", "reduce(a, b), dimensions={2,0}, to_apply=sum"},
      {"f32[9];f32[]", "f32[5]",
       "reduce-window(a, b), window={size=3 stride=3 pad=1_0 lhs_dilate=2 rhs_dilate=2}, "
       "to_apply=sum"},
      {"f32[6];f32[3];f32[]", "f32[6]",
       "select-and-scatter(a, b, c), window={size=2 stride=2}, select=less, scatter=sum"},
      {"f32[7];f32[]", "(f32[7], f32[])",
       "scan(a, b), dimensions={0}, num_carries=1, to_apply=running"},
      {"f32[2,7]", "(f32[2,3], s32[2,3])", "topk(a), k=3"},
      {"f32[2,7];f32[7];f32[7]", "(f32[2,7], f32[7], f32[7])",
       "batch-norm-training(a, b, c), epsilon=0.1, feature_index=1"},
      {"s32[2];s32[]", "s32[]", "reduce(a, b), dimensions={0}, to_apply=sum",
       "passes s32[] to sum"},
      {"f32[2]", "f32[2]", "sort(a), dimensions={0}, to_apply=sum", "return pred[]"},
      {"f32[9];f32[]", "f32[9]", "reduce-window(a, b), window={size=1 stride=0}, to_apply=sum",
       "stride"},
      {"f32[2]", "(f32[3], s32[3])", "topk(a), k=3", "k=3"},
  });
}

TEST(InferShape, LinearAlgebra) {
  Expect({
      {"s8[2,5,3];s8[3,4,5]", "s32[5,2,4]",
       "dot(a, b), lhs_batch_dims={1}, rhs_batch_dims={2}, lhs_contracting_dims={2}, "
       "rhs_contracting_dims={0}"},
      {"f32[9,3];f32[4,3,5];s32[4]", "f32[9,5]",
       "ragged-dot(a, b, c), lhs_contracting_dims={1}, rhs_contracting_dims={1}, "
       "lhs_ragged_dims={0}, rhs_group_dims={0}"},
      {"f32[2,8,6];f32[3,3,10]", "f32[2,6,10]",
       "convolution(a, b), window={size=3}, dim_labels=b0f_0io->b0f, feature_group_count=2"},
      {"f32[4,3,3];f32[4,3,5]", "f32[4,3,5]", "triangular-solve(a, b), left_side=true"},
      {"f32[2,8]", "c64[2,5]", "fft(a), fft_type=RFFT, fft_length={8}"},
      {"c64[2,5]", "f32[2,9]", "fft(a), fft_type=IRFFT, fft_length={2,9}"},
      {"f32[2,3];f32[4,5]", "f32[2,5]",
       "dot(a, b), lhs_contracting_dims={1}, rhs_contracting_dims={0}",
       "contracts dimensions of different sizes: 3 in f32[2,3] and 4 in f32[4,5]"},
      {"f32[2,8,6];f32[3,4,10]", "f32[2,6,10]",
       "convolution(a, b), window={size=3}, dim_labels=b0f_0io->b0f", "6 input features"},
      {"f32[2,3]", "f32[2,3]", "cholesky(a)", "square"},
      {"f32[3,3];f32[3,5]", "f32[3,5]", "triangular-solve(a, b)", "on the right"},
      {"c64[4]", "f32[8]", "fft(a), fft_type=IRFFT, fft_length={8}", "does not fit"},
  });
}

TEST(InferShape, Calls) {
  Expect({
      {"f32[2]", "f32[2]", "while(a), condition=always, body=same"},
      {"s32[];f32[2]", "f32[2]", "conditional(a, b, b, b), branch_computations={same, same, same}"},
      {"f32[2]", "f32[2]", "while(a), condition=same, body=same", "return pred[]"},
      {"s32[];f32[2]", "f32[2]", "conditional(a, b, b), branch_computations={same, always}",
       "needs always to return f32[2]"},
      {"bf16[2]", "f32[2]", "call(a), to_apply=same", "passes bf16[2]"},
      {"(f32[2])", "bf16[2]", "get-tuple-element(a), index=0", "declared as bf16[2]"},
      {"f32[2]", "f32[3]",
       R"(custom-call(a), custom_call_target="f", output_to_operand_aliasing={{}: (0, {})})",
       "another size"},
  });
}

TEST(InferShape, Communication) {
  Expect({
      {"f32[2,3]", "f32[2,6]", "all-gather(a), dimensions={1}, replica_groups={{0,1},{2,3}}"},
      {"f32[8]", "f32[2]", "reduce-scatter(a), dimensions={0}, to_apply=sum"},
      {"f32[2];f32[2]", "(f32[2], f32[2])", "all-to-all(a, b), replica_groups={{0,1}}"},
      {"token[]", "(f32[2], token[])", "infeed(a)"},
      {"f32[2]", "f32[6]", "all-gather(a), dimensions={0}, replica_groups={{0,1}}", "gives f32[4]"},
      {"f32[2]", "f32[2]", "all-reduce(a), replica_groups={{0,1},{1,2}}, to_apply=sum", "1 twice"},
      {"f32[2]", "f32[2]", "collective-permute(a), source_target_pairs={{0,1},{2,1}}",
       "target 1 twice"},
  });
}

// Each of these would have a back end read or write outside an array, or drop a part of a value.
TEST(InferShape, RefusesWhatHasNoMeaning) {
  const std::string ragged =
      "ragged-dot(a, b, c), lhs_contracting_dims={2}, rhs_contracting_dims={1}, "
      "lhs_ragged_dims={1}, rhs_group_dims={0}";
  constexpr std::string_view kExchange = "ragged-all-to-all(a, b, c, c, c, c)";
  Expect({
      {"f32[5,3,2];f32[2,2,4];s32[5,2]", "f32[5,3,4]", ragged},
      {"f32[5,3,2];f32[2,2,4];s32[1,2]", "f32[5,3,4]", ragged, "one list of them or s32[5,2]"},
      {"f32[3,4];f32[5,4];s32[1]", "f32[5,4]", kExchange},
      {"f32[3,4];f32[5,1];s32[1]", "f32[5,1]", kExchange, "cannot send rows"},
      {"f64[3];bf16[3];s32[1]", "bf16[3]", kExchange, "cannot send rows"},
      {"f32[];f32[];s32[1]", "f32[]", kExchange, "cannot send rows"},
      {"(f32[4])", "(f32[4])", "bitcast(a)"},
      {"(f32[4])", "f32[400]", "bitcast(a)", "gives (f32[4])"},
      {"(f32[4])", "(f64[4])", "bitcast(a)", "gives (f32[4])"},
      {"(bf16[4])", "(f64[4])", "copy(a)", "gives (bf16[4])"},
      {"f64[2]", "(f16[2], u32[5])", "rng-bit-generator(a), algorithm=rng_philox", "gives (f64[2]"},
      {"", "u64[9]", "rng-get-and-update-state(), delta=1", "gives u64[2]"},
      {"c64[4]", "(c64[2], s32[2])", "topk(a), k=2", "cannot order"},
      {"c64[4];f32[]", "c64[4,4]", "scaled-dot(a, a, b, b)", "needs real numbers"},
      {"f32[4];f32[2]", "f32[4]", "fma(a, b, a)", "different dimensions"},
      {"s32[4]", "s32[4]", "fma(a, a, a)", "not defined for s32"},
  });
}

}  // namespace
}  // namespace hilo
