// Fused attention and its gradient.
#include <string>

#include "absl/strings/str_replace.h"
#include "ir/str_cat.h"
#include "tests/codegen/gpu/simulated_run.h"

namespace hilo {
namespace {

// Each of two heads of keys serves a group of $G heads of queries.
constexpr std::string_view kForward = R"(
  q = $T[2,$G,$R,$K] parameter(0)
  k = $T[$C,2,$K] parameter(1)
  v = $T[$C,2,$N] parameter(2)
  bias = f32[$S] broadcast(f32[$G,$C] parameter(3)), dimensions={1,3}
  zero = f32[] constant(0)
  products = f32[$S] dot(q, k), lhs_batch_dims={0}, lhs_contracting_dims={3},
    rhs_batch_dims={1}, rhs_contracting_dims={2}
  scale = f32[$S] broadcast(f32[] constant(0.0625)), dimensions={}
  scores = f32[$S] add(f32[$S] multiply(products, scale), bias)
  row = s32[$S] iota(), iota_dimension=2
  column = s32[$S] iota(), iota_dimension=3
  reach = s32[$S] broadcast(s32[] constant($W)), dimensions={}
  is_visible = pred[$S] compare(column, s32[$S] add(row, reach)), direction=LE
  hidden = f32[$S] broadcast(f32[] constant(-inf)), dimensions={}
  masked = f32[$S] select(is_visible, scores, hidden)
  most = f32[2,$G,$R] reduce(masked, f32[] constant(-inf)), dimensions={3}, to_apply=max
  mosts = f32[$S] broadcast(most), dimensions={0,1,2}
  e = f32[$S] exponential(f32[$S] subtract(masked, mosts))
  sum = f32[2,$G,$R] reduce(e, zero), dimensions={3}, to_apply=add
  sums = f32[$S] broadcast(sum), dimensions={0,1,2}
  shares = f32[$S] divide(e, sums)
  p = $T[$S] convert(shares)
  o = f32[2,$G,$R,$N] dot(p, v), lhs_batch_dims={0}, lhs_contracting_dims={3},
    rhs_batch_dims={1}, rhs_contracting_dims={0})";

constexpr std::string_view kForwardResults = R"(
  ROOT r = (f32[2,$G,$R,$N], f32[2,$G,$R]) tuple(o, sum))";

constexpr std::string_view kBackward = R"(
  g = $T[2,$G,$R,$N] parameter(4)
  dp = f32[$S] dot(g, v), lhs_batch_dims={0}, lhs_contracting_dims={3},
    rhs_batch_dims={1}, rhs_contracting_dims={2}
  mean = f32[2,$G,$R] reduce(f32[$S] multiply(dp, shares), zero), dimensions={3}, to_apply=add
  means = f32[$S] broadcast(mean), dimensions={0,1,2}
  ds = $T[$S] convert(f32[$S] multiply(f32[$S] multiply(f32[$S] subtract(dp, means), shares), scale))
  dq = f32[2,$G,$R,$K] dot(ds, k), lhs_batch_dims={0}, lhs_contracting_dims={3},
    rhs_batch_dims={1}, rhs_contracting_dims={0}
  dk = f32[2,$C,$K] dot(ds, q), lhs_batch_dims={0}, lhs_contracting_dims={1,2},
    rhs_batch_dims={0}, rhs_contracting_dims={1,2}
  dv = f32[2,$C,$N] dot(p, g), lhs_batch_dims={0}, lhs_contracting_dims={1,2},
    rhs_batch_dims={0}, rhs_contracting_dims={1,2}
  ROOT r = (f32[2,$G,$R,$N], f32[2,$G,$R,$K], f32[2,$C,$K], f32[2,$C,$N]) tuple(o, dq, dk, dv))";

struct Attention {
  std::string type = "bf16";
  int group = 1;
  int queries = 0;
  int keys = 0;
  int depth = 0;
  int features = 0;
  int reach = 0;  // A query sees this many keys beyond its own place.

  std::string Text(std::string_view ending) const {
    return absl::StrReplaceAll(StrCat(kForward, ending),
                               {{"$T", type},
                                {"$S", StrCat("2,", group, ",", queries, ",", keys)},
                                {"$G", StrCat(group)},
                                {"$R", StrCat(queries)},
                                {"$C", StrCat(keys)},
                                {"$K", StrCat(depth)},
                                {"$N", StrCat(features)},
                                {"$W", StrCat(reach)}});
  }

  // The sum of a row is grouped otherwise, so a share that lies on a tie may round the other way.
  // That moves a result by one step of the share's type, times a value of up to 2.
  RunOptions Options(int kernels) const {
    const double step = type == "bf16" ? 0x1p-7 : type == "f16" ? 0x1p-10 : 1e-5;
    return {.least = -2,
            .most = 2,
            .bounds = {.absolute = step, .relative = 1e-5},
            .staged_fusions = kernels};
  }
};

TEST_P(MatrixUnits, AgreeOnRandomAttentions) {
  ForEachSeed(1, [&](Choices& choices) {
    const Attention attention = {.type = choices.Of({"bf16", "bf16", "f16", "f32"}),
                                 .group = choices.Of({1, 2}),
                                 .queries = choices.Of({65, 96, 131}),
                                 .keys = choices.Of({255, 256, 270, 333}),
                                 .depth = choices.Of({7, 16, 40, 64, 128}),
                                 .features = choices.Of({5, 16, 24, 64, 80}),
                                 .reach = choices.Of({0, 100, 1000})};
    ExpectAgreement(attention.Text(kForwardResults), attention.Options(1));
  });
}

TEST_P(MatrixUnits, AgreeOnRandomGradientsOfAttention) {
  ForEachSeed(1, [&](Choices& choices) {
    const Attention attention = {.type = choices.Of({"bf16", "f16", "f32"}),
                                 .group = choices.Of({1, 2}),
                                 .queries = choices.Of({129, 160, 203}),
                                 .keys = choices.Of({131, 192, 250}),
                                 .depth = choices.Of({7, 16, 24}),
                                 .features = choices.Of({5, 16, 32}),
                                 .reach = choices.Of({0, 1000})};
    ExpectAgreement(attention.Text(kBackward), attention.Options(2));
  });
}

TEST_P(MatrixUnits, DecodingSplitsTheKeysAndReadsThemOnce) {
  const Attention attention = {
      .group = 4, .queries = 1, .keys = 4101, .depth = 64, .features = 64, .reach = 4000};
  const SimulatorCounters counters =
      ExpectAgreement(attention.Text(kForwardResults), attention.Options(1));
  constexpr int64_t kBytesOfKeys = int64_t{4101} * 2 * 64 * 2;
  EXPECT_EQ(counters.launches, 5);  // The mask, three passes, and the sum of the splits.
  EXPECT_LT(counters.bytes_read, 3 * kBytesOfKeys);
  EXPECT_GT(counters.matrix_multiply_adds, 0);
}

// There are rows enough for blocks of several warps on the smaller devices, and no key is split
// off. In a row with no visible key, -inf less -inf is NaN. No other row may suffer from that.
TEST_P(MatrixUnits, AttentionKeepsANanInItsRow) {
  const Attention attention = {
      .group = 8, .queries = 131, .keys = 70, .depth = 16, .features = 16, .reach = -3};
  ExpectAgreement(attention.Text(kForwardResults), attention.Options(1));
}

}  // namespace
}  // namespace hilo
