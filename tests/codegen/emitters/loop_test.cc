#include "absl/strings/substitute.h"
#include "ir/str_cat.h"
#include "tests/codegen/emitters/agreement.h"
#include "tests/support/loop_text.h"

namespace hilo {
namespace {

TEST(LoopTest, TransposedTilesWithAndWithoutTails) {
  for (const char* type : {"f32", "bf16", "f64", "pred"}) {
    for (const auto& [rows, columns] : {std::pair(32, 48), std::pair(301, 19)}) {
      EXPECT_TRUE(AgreesWithInterpreter(absl::Substitute(R"(ENTRY main {
        x = $0[3,$1,$2] parameter(0)
        y = $0[3,$2,$1] parameter(1)
        t = $0[3,$2,$1] transpose(x), dimensions={0,2,1}
        ROOT r = $0[3,$2,$1] maximum(t, y)
      })",
                                                         type, rows, columns)));
    }
  }
}

TEST(LoopTest, PaddingPiecesAndStrides) {
  EXPECT_TRUE(AgreesWithInterpreter(R"(ENTRY main {
    x = f32[20,37] parameter(0)
    y = f32[41,9] parameter(1)
    padded = f32[41,38] pad(x, f32[] constant(7)), padding=1_1_1x-2_3
    joined = f32[41,47] concatenate(padded, y), dimensions={1}
    turned = f32[41,47] reverse(joined), dimensions={1}
    strided = f32[20,16] slice(turned), slice={[1:41:2], [0:47:3]}
    ROOT r = (f32[41,47], f32[20,16]) tuple(f32[41,47] add(joined, turned), f32[20,16] negate(strided))
  })"));
}

// The tasks of such a kernel begin and end in the middle of runs.
TEST(LoopTest, AConcatenateOfLongRuns) {
  for (const char* type : {"f32", "s8", "c128"}) {
    EXPECT_TRUE(AgreesWithInterpreter(absl::Substitute(R"(ENTRY main {
      x = $0[3,5,1501] parameter(0)
      y = $0[3,1,1501] reshape($0[4503] parameter(1))
      ROOT r = $0[3,11,1501] concatenate(x, y, x), dimensions={1}
    })",
                                                       type)));
  }
}

// Such a loop takes several registers in a trip, and so has a long tail.
TEST(LoopTest, MathFunctionsInSeries) {
  for (const int size : {256, 277, 1000}) {
    EXPECT_TRUE(AgreesWithInterpreter(absl::Substitute(R"(ENTRY main {
      x = f32[$0] exponential(f32[$0] parameter(0))
      ROOT r = f32[$0] tanh(f32[$0] log-plus-one(x))
    })",
                                                       size),
                                      {.relative = 1e-5}));
  }
}

// Inside a loop, such a kernel takes as many registers in a trip as divide its length.
TEST(LoopTest, ALongChainInALoop) {
  for (const int size : {24, 96, 128}) {
    const std::string shape = StrCat("u32[3,", size, "]");
    std::string body = StrCat("x0 = ", shape, " broadcast(key), dimensions={1}\n");
    for (int i = 0; i < 60; ++i) {
      StrAppend(body, "x", i + 1, " = ", shape, " xor(", shape, " multiply(x", i, ", x), x", i,
                ")\n");
    }
    const LoopText loop = {
        .name = "loop",
        .trips = 9,
        .carries = {{"x", shape, "first", "x60"}, {"key", StrCat("u32[", size, "]"), "key"}},
        .body = body};
    EXPECT_TRUE(AgreesWithInterpreter(StrCat(
        loop.Computations(), "ENTRY main { first = ", shape, " parameter(0)\n key = u32[", size,
        "] parameter(1)\n", loop.Instructions(), "ROOT r = ", shape, " not(loop.x) }")));
  }
}

TEST(LoopTest, AReshapeThatNoSplitResolves) {
  EXPECT_TRUE(AgreesWithInterpreter(R"(ENTRY main {
    x = s32[15,14] parameter(0)
    flipped = s32[14,15] transpose(x), dimensions={1,0}
    ROOT r = s32[21,10] transpose(s32[10,21] reshape(flipped)), dimensions={1,0}
  })"));
}

TEST(LoopTest, GatherClampsAndScatterDrops) {
  EXPECT_TRUE(AgreesWithInterpreter(R"(ENTRY main {
    table = s32[11,35] parameter(0)
    two = s32[40] broadcast(s32[] constant(2)), dimensions={}
    places = s32[40] subtract(s32[40] parameter(1), two)
    rows = s32[40,35] gather(table, places), offset_dims={1}, collapsed_slice_dims={0}, start_index_map={0}, index_vector_dim=1, slice_sizes={1,35}
    ROOT r = s32[11,35] scatter(table, places, rows), update_window_dims={1}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=add_s32
  })"));
}

TEST(LoopTest, AReductionInsideAnotherAndTinyPieces) {
  EXPECT_TRUE(AgreesWithInterpreter(R"(ENTRY main {
    x = f32[24,21] parameter(0)
    top = f32[21] reduce(x, f32[] constant(-inf)), dimensions={0}, to_apply=max
    tops = f32[24,21] broadcast(top), dimensions={1}
    sum = f32[21] reduce(f32[24,21] subtract(x, tops), f32[] constant(0)), dimensions={0}, to_apply=add
    front = f32[2] slice(sum), slice={[0:2]}
    back = f32[3] slice(top), slice={[4:7]}
    pieces = f32[5] concatenate(f32[2] abs(front), back), dimensions={0}
    ROOT r = (f32[21], f32[5]) tuple(f32[21] add(sum, top), f32[5] negate(pieces))
  })",
                                    kSumBounds));
}

TEST(LoopTest, MatrixVectorWithAnEpilogueAndPoolingWithStrides) {
  EXPECT_TRUE(AgreesWithInterpreter(R"(ENTRY main {
    w = f32[37,50] parameter(0)
    sums = f32[37] dot(w, f32[50] parameter(1)), lhs_contracting_dims={1}, rhs_contracting_dims={0}
    low = f32[] constant(-inf)
    by_two = f32[37,25] reduce-window(w, low), window={size=1x3 stride=1x2 pad=0_0x1_1}, to_apply=max
    by_three = f32[37,17] reduce-window(w, low), window={size=1x2 stride=1x3}, to_apply=max
    ROOT r = (f32[37], f32[37,25], f32[37,17]) tuple(f32[37] tanh(sums), by_two, by_three)
  })",
                                    kSumBounds));
}

TEST(LoopTest, InterleavedPieces) {
  for (const char* type : {"f32", "bf16", "pred"}) {
    EXPECT_TRUE(AgreesWithInterpreter(absl::Substitute(R"(ENTRY main {
      x = $0[7,37,1] parameter(0)
      y = $0[7,37,1] parameter(1)
      z = $0[7,37,1] broadcast($0[7] parameter(2)), dimensions={0}
      two = $0[7,37,2] concatenate(x, y), dimensions={2}
      three = $0[7,37,3] concatenate(y, z, x), dimensions={2}
      ROOT r = ($0[7,37,2], $0[7,37,3]) tuple(two, three)
    })",
                                                       type)));
  }
}

TEST(LoopTest, AHistogramInParts) {
  EXPECT_TRUE(AgreesWithInterpreter(R"(ENTRY main {
    bins = s32[3] parameter(0)
    places = s32[70000] parameter(1)
    ROOT r = s32[3] scatter(bins, places, s32[70000] parameter(2)), update_window_dims={}, inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=add_s32
  })"));
}

TEST(RowTest, SoftmaxOverShortOddAndLongRows) {
  for (int length : {3, 17, 100, 4096}) {
    EXPECT_TRUE(AgreesWithInterpreter(absl::Substitute(R"(ENTRY main {
      x = f32[9,$0] parameter(0)
      top = f32[9] reduce(x, f32[] constant(-inf)), dimensions={1}, to_apply=max
      tops = f32[9,$0] broadcast(top), dimensions={0}
      e = f32[9,$0] exponential(f32[9,$0] subtract(x, tops))
      sum = f32[9] reduce(e, f32[] constant(0)), dimensions={1}, to_apply=add
      sums = f32[9,$0] broadcast(sum), dimensions={0}
      ROOT r = (f32[9,$0], f32[9]) tuple(f32[9,$0] divide(e, sums), f32[9] log(sum))
    })",
                                                       length),
                                      {.relative = 1e-5}));
  }
}

TEST(RowTest, ASumTakesItsInitialValueOnceHoweverItIsSplit) {
  EXPECT_TRUE(AgreesWithInterpreter(R"(ENTRY main {
    x = s32[14009,5] parameter(0)
    seven = s32[] constant(7)
    all = s32[] reduce(x, seven), dimensions={0,1}, to_apply=add_s32
    columns = s32[5] reduce(x, seven), dimensions={0}, to_apply=add_s32
    ROOT r = (s32[], s32[5]) tuple(all, columns)
  })"));
}

}  // namespace
}  // namespace hilo
