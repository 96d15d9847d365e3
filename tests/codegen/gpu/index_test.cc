// Sort, top-k and scatter.
#include <string>
#include <vector>

#include "absl/strings/str_replace.h"
#include "ir/str_cat.h"
#include "tests/codegen/gpu/simulated_run.h"

namespace hilo {
namespace {

std::string Argsort(const char* sizes, const char* dimension, const char* comparator) {
  return absl::StrReplaceAll(R"(
    x = f32[$S] parameter(0)
    i = s32[$S] iota(), iota_dimension=$D
    ROOT y = (f32[$S], s32[$S]) sort(x, i), dimensions={$D}, is_stable=true, to_apply=$C)",
                             {{"$S", sizes}, {"$D", dimension}, {"$C", comparator}});
}

TEST_P(SimulatedRun, SortIsStableInOneLaunch) {
  EXPECT_EQ(ExpectAgreement(Argsort("37,5", "1", "less")).launches, 1);
  EXPECT_EQ(ExpectAgreement(Argsort("2,601,3", "1", "less")).launches, 1);
}

TEST_P(SimulatedRun, SortMergesLongRows) {
  EXPECT_GT(ExpectAgreement(Argsort("2,4500", "1", "less"), {.most = 999}).launches, 1);
}

// Keys repeat, so a pass that is not stable shows in the positions.
TEST_P(SimulatedRun, SortTakesVeryLongRowsByRadix) {
  EXPECT_EQ(ExpectAgreement(Argsort("2,17001", "1", "less"), {.least = -999, .most = 999}).launches,
            10);
}

TEST_P(SimulatedRun, RadixSortTakesSeveralKeys) {
  const SimulatorCounters counters = ExpectAgreement(R"(
    x = s8[16500] parameter(0)
    y = bf16[16500] parameter(1)
    i = s32[16500] iota(), iota_dimension=0
    ROOT r = (s8[16500], bf16[16500], s32[16500]) sort(x, y, i), dimensions={0}, to_apply=both)",
                                                     {.least = -30, .most = 30}, R"(
    both {
      a = s8[] parameter(0)  b = s8[] parameter(1)  c = bf16[] parameter(2)  d = bf16[] parameter(3)
      i = s32[] parameter(4)  j = s32[] parameter(5)
      first = pred[] compare(a, b), direction=LT
      tie = pred[] compare(a, b), direction=EQ
      second = pred[] compare(c, d), direction=LT
      ROOT r = pred[] or(first, pred[] and(tie, second))
    })");
  EXPECT_EQ(counters.launches, 8);
}

TEST_P(SimulatedRun, SortHasAnyNumberOfOperands) {
  if (GetParam().arch != "sm_87") return;  // AMD's back end takes seconds over so long a kernel.
  constexpr int kOperands = 260;
  std::string entry;
  std::string comparator = "first {";
  std::vector<std::string> names;
  for (int i = 0; i < kOperands; ++i) {
    StrAppend(entry, names.emplace_back(StrCat("x", i)), " = s32[5] parameter(", i, ")\n");
    StrAppend(comparator, "a", i, " = s32[] parameter(", 2 * i, ") b", i, " = s32[] parameter(",
              2 * i + 1, ")\n");
  }
  StrAppend(entry, "ROOT r = (", StrJoin(std::vector<std::string>(kOperands, "s32[5]")), ") sort(",
            StrJoin(names), "), dimensions={0}, to_apply=first");
  StrAppend(comparator, "ROOT r = pred[] compare(a0, b0), direction=LT }");
  EXPECT_EQ(ExpectAgreement(entry, {}, comparator).launches,
            3);  // Two fill the table of addresses.
}

TEST_P(SimulatedRun, SortCallsAComparatorThatHasNoKey) {
  ExpectAgreement(Argsort("2,2100", "1", "by_difference"), {.most = 99}, R"(
    by_difference {
      a = f32[] parameter(0)  b = f32[] parameter(1)  i = s32[] parameter(2)  j = s32[] parameter(3)
      difference = f32[] subtract(a, b)
      zero = f32[] constant(0)
      ROOT r = pred[] compare(difference, zero), direction=GT
    })");
}

TEST_P(SimulatedRun, TopKPrefersTheLowerIndex) {
  ExpectAgreement(R"(
    x = bf16[2,4100] parameter(0)
    y = s64[3,70] parameter(1)
    most = (bf16[2,9], s32[2,9]) topk(x), k=9, largest=true
    least = (s64[3,70], s32[3,70]) topk(y), k=70, largest=false
    ROOT r = ((bf16[2,9], s32[2,9]), (s64[3,70], s32[3,70])) tuple(most, least))",
                  {.least = -200, .most = 200});
}

// Some indices repeat, and some are out of range.
std::string ScatterRows(const char* type, const char* rows, const char* reducer) {
  return absl::StrReplaceAll(R"(
    x = $T[30,24] parameter(0)
    i = s32[$N,1] parameter(1)
    u = $T[$N,24] parameter(2)
    ROOT y = $T[30,24] scatter(x, i, u), update_window_dims={1}, inserted_window_dims={0},
      scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=$F)",
                             {{"$T", type}, {"$N", rows}, {"$F", reducer}});
}

TEST_P(SimulatedRun, ScatterAppliesUpdatesInOrder) {
  EXPECT_EQ(ExpectAgreement(ScatterRows("f32", "50", "overwrite"), {.most = 33}).launches, 1);
  EXPECT_EQ(ExpectAgreement(ScatterRows("f32", "700", "overwrite"), {.most = 33}).launches, 3);
  ExpectAgreement(ScatterRows("f64", "2500", "add_f64"), {.most = 33});
}

// Three places share all updates, so their runs have groups of two levels and ragged ends.
TEST_P(SimulatedRun, ScatterCombinesLongRunsInParallel) {
  const auto scatter = [&](const char* reducer, std::string_view computations = {}) {
    return ExpectAgreement(StrCat(R"(
      x = f32[3,2] parameter(0)
      i = s32[20001,1] parameter(1)
      u = f32[20001,2] add(f32[20001,2] parameter(2), f32[20001,2] parameter(3))
      ROOT y = f32[3,2] scatter(x, i, u), update_window_dims={1}, inserted_window_dims={0},
        scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=)",
                                  reducer),
                           {.least = 0, .most = 3}, computations)
        .launches;
  };
  constexpr int kSortAndApply = 5;
  EXPECT_EQ(scatter("add"), kSortAndApply + 2);
  EXPECT_EQ(scatter("overwrite"), kSortAndApply + 2);
  // A reducer that is not associative takes its updates one by one.
  EXPECT_EQ(
      scatter(
          "flip",
          "flip { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT r = f32[] subtract(b, a) }"),
      kSortAndApply);
}

TEST_P(SimulatedRun, ScatterUsesAtomicsWhereOrderIsFree) {
  EXPECT_EQ(ExpectAgreement(ScatterRows("s32", "700", "add_s32"), {.most = 33}).launches, 1);
  EXPECT_EQ(
      ExpectAgreement(ScatterRows("f32", "700", "add"), {.most = 33, .fast_math = true}).launches,
      1);
}

TEST_P(SimulatedRun, ScatterSortsOverlappingWindows) {
  ExpectAgreement(R"(
    x = f32[2,40,6] parameter(0)
    i = s32[2,45,1] parameter(1)
    u = f32[2,45,3,4] parameter(2)
    ROOT y = f32[2,40,6] scatter(x, i, u), update_window_dims={2,3}, inserted_window_dims={},
      input_batching_dims={0}, scatter_indices_batching_dims={0},
      scatter_dims_to_operand_dims={1}, index_vector_dim=2, to_apply=add)",
                  {.most = 41});
}

}  // namespace
}  // namespace hilo
