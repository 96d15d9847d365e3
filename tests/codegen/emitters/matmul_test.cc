#include "absl/strings/substitute.h"
#include "codegen/compile.h"
#include "ir/formats/parser.h"
#include "ir/random_literal.h"
#include "runtime/client.h"
#include "tests/codegen/emitters/agreement.h"

namespace hilo {
namespace {

struct Sizes {
  int m, n, k;
};

// Tails in each dimension, one row, streamed and packed panels, and a depth that has no divisor.
constexpr Sizes kSizes[] = {{7, 13, 19},   {1, 300, 70},   {8, 256, 160},
                            {101, 70, 33}, {290, 129, 17}, {31, 65, 1031},
                            {50, 3, 40},   {5, 150, 200},  {130, 48, 600}};

TEST(MatmulTest, EachOperandEitherWayRound) {
  for (const auto [m, n, k] : kSizes) {
    EXPECT_TRUE(AgreesWithInterpreter(absl::Substitute(R"(ENTRY main {
      a = f32[$0,$2] parameter(0)
      b = f32[$2,$1] parameter(1)
      at = f32[$2,$0] parameter(2)
      bt = f32[$1,$2] parameter(3)
      plain = f32[$0,$1] dot(a, b), lhs_contracting_dims={1}, rhs_contracting_dims={0}
      turned = f32[$0,$1] dot(at, bt), lhs_contracting_dims={0}, rhs_contracting_dims={1}
      along = f32[$0,$1] dot(a, bt), lhs_contracting_dims={1}, rhs_contracting_dims={1}
      ROOT r = (f32[$0,$1], f32[$0,$1], f32[$0,$1]) tuple(plain, turned, along)
    })",
                                                       m, n, k),
                                      kSumBounds));
  }
}

TEST(MatmulTest, AnEpilogueWithTwoResults) {
  EXPECT_TRUE(AgreesWithInterpreter(R"(ENTRY main {
    a = f32[3,37,20] parameter(0)
    b = f32[3,20,70] parameter(1)
    bias = f32[70] parameter(2)
    d = f32[3,37,70] dot(a, b), lhs_batch_dims={0}, rhs_batch_dims={0}, lhs_contracting_dims={2}, rhs_contracting_dims={1}
    biases = f32[3,37,70] broadcast(bias), dimensions={2}
    sum = f32[3,37,70] add(d, biases)
    ROOT r = (f32[3,37,70], f32[3,37,70]) tuple(sum, f32[3,37,70] tanh(sum))
  })",
                                    kSumBounds));
}

TEST(MatmulTest, SeveralDimensionsOfEachRole) {
  EXPECT_TRUE(AgreesWithInterpreter(R"(ENTRY main {
    a = f64[5,2,3,6,4] parameter(0)
    b = f64[4,3,2,5,7] parameter(1)
    ROOT d = f64[2,3,6,3,7] dot(a, b), lhs_batch_dims={1}, rhs_batch_dims={2}, lhs_contracting_dims={0,4}, rhs_contracting_dims={3,0}
  })",
                                    {.absolute = 1e-13}));
}

TEST(MatmulTest, NarrowOperandsSumInTheWideType) {
  EXPECT_TRUE(AgreesWithInterpreter(R"(ENTRY main {
    a = s8[20,50] parameter(0)
    b = s8[50,40] parameter(1)
    c = bf16[20,50] parameter(2)
    d = bf16[40,50] parameter(3)
    i = s32[20,40] dot(a, b), lhs_contracting_dims={1}, rhs_contracting_dims={0}
    f = f32[20,40] dot(c, d), lhs_contracting_dims={1}, rhs_contracting_dims={1}
    ROOT r = (s32[20,40], f32[20,40]) tuple(i, f)
  })",
                                    kSumBounds));
}

// The bytes of random floats cover the whole range of a small integer.
TEST(MatmulTest, BytesOfEitherSign) {
  for (const auto [m, n, k] : {Sizes{21, 36, 28}, Sizes{9, 20, 1036}}) {
    EXPECT_TRUE(AgreesWithInterpreter(absl::Substitute(R"(ENTRY main {
      a = s8[$0,$2] reshape(s8[$0,$3,4] bitcast-convert(f32[$0,$3] parameter(0)))
      b = s8[$2,$1] reshape(s8[$1,$3,4] bitcast-convert(f32[$1,$3] parameter(1)))
      sa = s8[$0,$4] slice(a), slice={[0:$0], [0:$4]}
      sb = s8[$4,$1] slice(b), slice={[0:$4], [0:$1]}
      ua = u8[$0,$4] bitcast-convert(sa)
      ub = u8[$4,$1] bitcast-convert(sb)
      ss = s32[$0,$1] dot(sa, sb), lhs_contracting_dims={1}, rhs_contracting_dims={0}
      uu = u32[$0,$1] dot(ua, ub), lhs_contracting_dims={1}, rhs_contracting_dims={0}
      su = s32[$0,$1] dot(s32[$0,$4] convert(sa), s32[$4,$1] convert(ub)), lhs_contracting_dims={1}, rhs_contracting_dims={0}
      us = s32[$0,$1] dot(s32[$0,$4] convert(ua), s32[$4,$1] convert(sb)), lhs_contracting_dims={1}, rhs_contracting_dims={0}
      ROOT r = tuple(ss, uu, su, us)
    })",
                                                       m, n, k, k / 4, k - 1)));
  }
}

TEST(MatmulTest, BF16EachOperandEitherWayRound) {
  for (const auto [m, n, k] : {Sizes{29, 37, 45}, Sizes{24, 64, 1031}}) {
    EXPECT_TRUE(AgreesWithInterpreter(absl::Substitute(R"(ENTRY main {
      plain = f32[$0,$1] dot(bf16[$0,$2] parameter(0), bf16[$2,$1] parameter(1)), lhs_contracting_dims={1}, rhs_contracting_dims={0}
      turned = f32[$0,$1] dot(bf16[$2,$0] parameter(2), bf16[$1,$2] parameter(3)), lhs_contracting_dims={0}, rhs_contracting_dims={1}
      ROOT r = tuple(plain, turned)
    })",
                                                       m, n, k),
                                      kSumBounds));
  }
}

// The product of positive bf16 matrices whose elements are below `row_scale` and `column_scale`.
std::string ScaledBF16Dot(const char* row_scale, const char* column_scale) {
  return absl::Substitute(R"(ENTRY main {
    a = bf16[32,24] multiply(bf16[32,24] abs(bf16[32,24] parameter(0)), bf16[32,24] broadcast(bf16[] constant($0)))
    b = bf16[24,32] multiply(bf16[24,32] abs(bf16[24,32] parameter(1)), bf16[24,32] broadcast(bf16[] constant($1)))
    ROOT d = f32[32,32] dot(a, b), lhs_contracting_dims={1}, rhs_contracting_dims={0}
  })",
                          row_scale, column_scale);
}

// A processor's instruction for bf16 would give zeros in the first three.
TEST(MatmulTest, BF16KeepsDenormalsAndInfinities) {
  EXPECT_TRUE(AgreesWithInterpreter(ScaledBF16Dot("1e-20", "1e-20"), {.absolute = 1e-43}));
  EXPECT_TRUE(AgreesWithInterpreter(ScaledBF16Dot("1e-38", "1e30"), {.relative = 1e-5}));
  EXPECT_TRUE(AgreesWithInterpreter(ScaledBF16Dot("1e30", "1e-38"), {.relative = 1e-5}));
  EXPECT_TRUE(AgreesWithInterpreter(ScaledBF16Dot("inf", "-1")));
  EXPECT_TRUE(AgreesWithInterpreter(ScaledBF16Dot("inf", "0")));
  EXPECT_TRUE(AgreesWithInterpreter(ScaledBF16Dot("-0", "1")));
}

// A column of denormals sends its whole strip down the plain path.
TEST(MatmulTest, BF16SumsDoNotDependOnOtherColumns) {
  EXPECT_TRUE(AgreesWithInterpreter(R"(ENTRY main {
    a = bf16[32,300] parameter(0)
    b = bf16[300,31] parameter(1)
    with_one = bf16[300,32] pad(b, bf16[] constant(1)), padding=0_0x0_1
    with_denormal = bf16[300,32] pad(b, bf16[] constant(1e-39)), padding=0_0x0_1
    x = f32[32,32] dot(a, with_one), lhs_contracting_dims={1}, rhs_contracting_dims={0}
    y = f32[32,32] dot(a, with_denormal), lhs_contracting_dims={1}, rhs_contracting_dims={0}
    ROOT r = f32[32,31] slice(f32[32,32] subtract(x, y)), slice={[0:32], [0:31]}
  })"));
}

// Few rows or few columns, with tails along each dimension, and a sum of several chains.
TEST(MatmulTest, InnerProducts) {
  for (const auto [m, n, k] : {Sizes{3, 77, 50}, Sizes{70, 5, 64}, Sizes{2, 9, 4500}}) {
    EXPECT_TRUE(AgreesWithInterpreter(absl::Substitute(R"(ENTRY main {
      narrow = f32[2,$0,$1] dot(bf16[$0,2,$2] parameter(0), bf16[$1,2,$2] parameter(1)), lhs_batch_dims={1}, rhs_batch_dims={1}, lhs_contracting_dims={2}, rhs_contracting_dims={2}
      wide = f64[$0,$1] dot(f64[$0,$2] parameter(2), f64[$1,$2] parameter(3)), lhs_contracting_dims={1}, rhs_contracting_dims={1}
      ROOT r = tuple(narrow, f64[$0,$1] negate(wide))
    })",
                                                       m, n, k),
                                      kSumBounds));
  }
}

// Rows that lie across k, at a stride that makes them be packed, and an uneven last strip.
TEST(MatmulTest, RowsAcrossK) {
  EXPECT_TRUE(AgreesWithInterpreter(R"(ENTRY main {
    wide = f32[300,512] parameter(0)
    a = f32[300,59] slice(wide), slice={[0:300], [3:62]}
    x = f32[59,40] dot(a, f32[300,40] parameter(1)), lhs_contracting_dims={0}, rhs_contracting_dims={0}
    y = f32[40,1650] dot(f16[30,40] parameter(2), f16[30,1650] parameter(3)), lhs_contracting_dims={0}, rhs_contracting_dims={0}
    ROOT r = tuple(x, y)
  })",
                                    kSumBounds));
}

TEST(MatmulTest, RowsTransposedAmongThemselves) {
  EXPECT_TRUE(AgreesWithInterpreter(R"(ENTRY main {
    a = f32[20,2,19,7] transpose(f32[20,2,7,19] parameter(0)), dimensions={0,1,3,2}
    ROOT d = f32[2,19,7,24] dot(a, f32[20,24] parameter(1)), lhs_contracting_dims={0}, rhs_contracting_dims={0}
  })",
                                    kSumBounds));
}

// Half of the product is mirrored. The epilogue is not symmetric, and may write over its operand.
TEST(MatmulTest, AMatrixTimesItsOwnTranspose) {
  EXPECT_TRUE(AgreesWithInterpreter(R"(ENTRY main {
    x = f32[200,203] parameter(0)
    gram = f32[203,203] dot(x, x), lhs_contracting_dims={0}, rhs_contracting_dims={0}
    y = bf16[2,5,39,192] parameter(1)
    pairs = f32[2,5,39,5,39] dot(y, y), lhs_batch_dims={0}, rhs_batch_dims={0}, lhs_contracting_dims={3}, rhs_contracting_dims={3}
    ROOT r = tuple(f32[203,203] subtract(gram, f32[203,203] parameter(2)), pairs)
  })",
                                    kSumBounds));
}

// The kernel computes these operands as it reads them.
TEST(MatmulTest, QuantizedWeightsAndAppendedCaches) {
  EXPECT_TRUE(AgreesWithInterpreter(R"(ENTRY main {
    scales = f32[4,32,260] broadcast(f32[4,260] parameter(0)), dimensions={0,2}
    weights = f32[4,32,260] multiply(f32[4,32,260] convert(s4[4,32,260] parameter(1)), scales)
    y = f32[3,260] dot(f32[3,128] parameter(2), f32[128,260] reshape(weights)), lhs_contracting_dims={1}, rhs_contracting_dims={0}
    keys = f32[301,2,56] concatenate(f32[300,2,56] parameter(3), f32[1,2,56] parameter(4)), dimensions={0}
    values = f32[301,2,56] concatenate(f32[300,2,56] parameter(5), f32[1,2,56] parameter(6)), dimensions={0}
    scores = f32[2,4,301] dot(f32[2,4,56] parameter(7), keys), lhs_batch_dims={0}, rhs_batch_dims={1}, lhs_contracting_dims={2}, rhs_contracting_dims={2}
    mixed = f32[2,4,56] dot(scores, values), lhs_batch_dims={0}, rhs_batch_dims={1}, lhs_contracting_dims={2}, rhs_contracting_dims={0}
    ROOT r = tuple(y, mixed)
  })",
                                    kSumBounds));
}

// Threads merge tasks differently. The arrays are large enough to be prefetched.
TEST(MatmulTest, AnyNumberOfThreadsGivesTheSameBits) {
  const auto module = ParseModule(R"(ENTRY main {
    a = f32[700,1100] parameter(0)
    b = f32[1100,200] parameter(1)
    tiled = f32[700,200] dot(a, b), lhs_contracting_dims={1}, rhs_contracting_dims={0}
    narrow = f32[700,200] dot(bf16[700,1100] convert(a), bf16[1100,200] convert(b)), lhs_contracting_dims={1}, rhs_contracting_dims={0}
    streamed = f32[3,1100] dot(f32[3,700] parameter(2), a), lhs_contracting_dims={1}, rhs_contracting_dims={0}
    inner = f32[3,700] dot(streamed, a), lhs_contracting_dims={1}, rhs_contracting_dims={1}
    ROOT r = tuple(tiled, narrow, inner)
  })")
                          .value();
  Shapes shapes;
  for (const Instruction* parameter : module->entry()->parameters())
    shapes.push_back(parameter->shape());
  const std::vector<Literal> arguments = RandomLiterals(shapes, 1).value();
  const Executable executable = Compile(*module, {}).value();
  const auto run = [&](int threads) {
    return Client::Create({.threads = threads}).value().Run(executable, arguments).value();
  };
  const Literal alone = run(1);
  for (int threads : {2, 5}) EXPECT_FALSE(FindMismatch(run(threads), alone, {}));
}

TEST(MatmulTest, Convolutions) {
  const char* const kConvolutions[] = {
      "f32[2,9,9,20] convolution(f32[2,9,9,6] parameter(0), f32[3,3,6,20] parameter(1)), "
      "window={size=3x3 pad=1_1x1_1}, dim_labels=b01f_01io->b01f",
      "f32[2,20,4,7] convolution(f32[2,6,9,9] parameter(0), f32[20,6,3,2] parameter(1)), "
      "window={size=3x2 stride=2x1 rhs_dilate=1x2}, dim_labels=bf01_oi01->bf01",
      "f32[2,17,16] convolution(f32[2,9,12] parameter(0), f32[3,6,16] parameter(1)), "
      "window={size=3 pad=1_1 lhs_dilate=2 rhs_reversal=1}, dim_labels=b0f_0io->b0f, "
      "feature_group_count=2",
      "f32[3,7,16] convolution(f32[6,9,12] parameter(0), f32[3,12,16] parameter(1)), "
      "window={size=3}, dim_labels=b0f_0io->b0f, batch_group_count=2",
      "f32[3,3,35,20] convolution(f32[4,11,11,35] parameter(0), f32[4,5,5,20] parameter(1)), "
      "window={size=5x5 rhs_dilate=2x2}, dim_labels=f01b_i01o->01bf",
      "f32[3,20,7,9] convolution(f32[3,12,7,9] parameter(0), f32[20,12,1,1] parameter(1)), "
      "window={size=1x1}, dim_labels=bf01_oi01->bf01",
      "f32[1,33,32,3] convolution(f32[1,33,32,12] parameter(0), f32[3,3,12,3] parameter(1)), "
      "window={size=3x3 pad=1_1x1_1}, dim_labels=b01f_01io->b01f",
      "f32[1,5,21,21] convolution(f32[1,5,21,21] parameter(0), f32[5,1,3,3] parameter(1)), "
      "window={size=3x3 pad=1_1x1_1}, dim_labels=bf01_oi01->bf01, feature_group_count=5"};
  for (const char* convolution : kConvolutions) {
    EXPECT_TRUE(AgreesWithInterpreter(absl::Substitute("ENTRY main { ROOT c = $0 }", convolution),
                                      kSumBounds));
  }
}

}  // namespace
}  // namespace hilo
