// Splitting a loop into chunks of lanes keeps its results, in each layout and at awkward sizes.
// The loops here have 12 lanes, and no other dimension of that size.
#include "tests/passes/loops/checks.h"
#include "tests/support/loop_text.h"
#include "tests/support/random_module.h"

namespace hilo {
namespace {

constexpr const char* kPlaces[] = {"unchanged", "first", "last"};
constexpr ErrorBounds kExact = {.signed_zeros = true};
constexpr ErrorBounds kSums = {.absolute = 1e-4, .relative = 1e-4};

std::unique_ptr<Module> Simplified(const std::string& text) {
  std::unique_ptr<Module> module = ParseOrDie(text);
  RunPasses(*module, "dce,simplify");
  return module;
}

// Chunks of 5 overlap at the end, which a loop with lane sums does not allow.
void ExpectSplit(const std::string& text, const ErrorBounds& bounds, Int64s sizes = {1, 4, 5}) {
  const std::unique_ptr<Module> original = ParseOrDie(text);
  for (const int64_t lanes : sizes) {
    for (const char* place : kPlaces) {
      const std::string pass = StrCat("split-lanes{lanes=", lanes, ",place=", place, "}");
      SCOPED_TRACE(pass);
      const std::unique_ptr<Module> split = Simplified(text);
      EXPECT_TRUE(RunPasses(*split, pass));
      for (const bool specials : {false, bounds.absolute == 0}) {
        ExpectSameResults(*split, *original, RandomArguments(*original, lanes, specials), bounds);
      }
    }
  }
}

// Only the dimension of 12 is longer than a chunk.
void ExpectWhole(const std::string& text) {
  EXPECT_FALSE(RunPasses(*Simplified(text), "split-lanes{lanes=6}"));
}

// x = `next`, which `body` computes from x, from the lanes' own `y` and `at`, and from a shared
// `w`.
std::string Stepping(const std::string& body, const std::string& computations = "") {
  return ModuleOfLoop({.name = "loop",
                       .trips = 9,
                       .carries = {{"x", "f32[3,12,4]", "", "next"},
                                   {"y", "f32[12,4,4]"},
                                   {"at", "s32[12,2]"},
                                   {"w", "f32[4,4]"}},
                       .body = body},
                      computations);
}

TEST(SplitLanes, FollowsTheLanesThroughMoves) {
  ExpectSplit(Stepping(R"(
    turned = f32[4,3,12] transpose(x), dimensions={2,0,1}
    flat = f32[2,6,12] reshape(turned)
    back = f32[2,6,12] reverse(flat), dimensions={1}
    cut = f32[2,3,12] slice(back), slice={[0:2], [1:6:2], [0:12]}
    padded = f32[3,3,12] pad(cut, f32[] constant(-0)), padding=0_0_1x0_0x0_0
    row = f32[12,1,3] dynamic-slice(y, i, i, zero), dynamic_slice_sizes={12,1,3}
    column = f32[3,1,12] transpose(row), dimensions={2,1,0}
    joined = f32[3,4,12] concatenate(padded, column), dimensions={1}
    whole = f32[3,12,4] transpose(joined), dimensions={0,2,1}
    weights = f32[1,4] slice(w), slice={[1:2], [0:4]}
    shared = f32[1,12,4] broadcast(f32[4] reshape(weights)), dimensions={2}
    last = f32[1,12,4] slice(x), slice={[2:3], [0:12], [0:4]}
    part = f32[1,12,4] add(shared, last)
    next = f32[3,12,4] dynamic-update-slice(whole, part, i, i, zero))"),
              kExact);
}

TEST(SplitLanes, GivesEachChunkItsPartOfIotasAndConstants) {
  ExpectSplit(Stepping(R"(
    lane = f32[3,12,4] iota(), iota_dimension=1
    other = f32[3,12,4] iota(), iota_dimension=2
    table = f32[12] constant({1, 2, 3, 5, 8, 13, 21, 34, 55, 89, 144, 233})
    each = f32[3,12,4] broadcast(table), dimensions={1}
    next = f32[3,12,4] add(f32[3,12,4] subtract(f32[3,12,4] add(x, lane), other), each))"),
              kExact);
}

TEST(SplitLanes, KeepsDotsAndReductionsWithinALane) {
  ExpectSplit(Stepping(R"(
    own = f32[12,3,4] dot(x, y), lhs_batch_dims={1}, rhs_batch_dims={0}, lhs_contracting_dims={2},
      rhs_contracting_dims={1}
    on_right = f32[12,3,4] dot(own, w), lhs_contracting_dims={2}, rhs_contracting_dims={1}
    on_left = f32[4,12,3] dot(w, on_right), lhs_contracting_dims={0}, rhs_contracting_dims={2}
    batched = f32[4,12] dot(y, w), lhs_batch_dims={2}, rhs_batch_dims={1}, lhs_contracting_dims={1},
      rhs_contracting_dims={0}
    total = f32[12] reduce(on_left, f32[] constant(1)), dimensions={0,2}, to_apply=add_f32
    a = f32[3,12,4] transpose(on_left), dimensions={2,1,0}
    b = f32[3,12,4] broadcast(total), dimensions={1}
    c = f32[3,12,4] broadcast(batched), dimensions={2,1}
    scale = f32[3,12,4] broadcast(f32[] constant(0.01)), dimensions={}
    next = f32[3,12,4] tanh(f32[3,12,4] multiply(f32[3,12,4] add(f32[3,12,4] add(a, b), c), scale)))"),
              kSums);
}

TEST(SplitLanes, KeepsGathersScattersAndSortsWithinALane) {
  ExpectSplit(Stepping(R"(
    five = s32[12,2] broadcast(s32[] constant(5)), dimensions={}
    index = s32[12,2] remainder(at, five)
    own = f32[12,2,4] gather(x, index), offset_dims={2}, collapsed_slice_dims={0}, start_index_map={0},
      operand_batching_dims={1}, start_indices_batching_dims={0}, index_vector_dim=2, slice_sizes={1,1,4}
    shared = f32[12,2,4] gather(w, index), offset_dims={2}, collapsed_slice_dims={0},
      start_index_map={0}, index_vector_dim=2, slice_sizes={1,4}
    set = f32[3,12,4] scatter(x, index, f32[12,2,4] subtract(own, shared)), update_window_dims={2},
      inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, input_batching_dims={1},
      scatter_indices_batching_dims={0}, index_vector_dim=2, to_apply=second_f32
    rows = s32[2] constant({2, 0})
    taken = f32[2,12,4] gather(x, rows), offset_dims={1,2}, collapsed_slice_dims={0},
      start_index_map={0}, index_vector_dim=1, slice_sizes={1,12,4}
    added = f32[3,12,4] scatter(set, s32[2] constant({0, 1}), taken), update_window_dims={1,2},
      inserted_window_dims={0}, scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=add_f32
    windows = f32[3,12,4] reduce-window(added, f32[] constant(0)), window={size=2x1x1 pad=1_0x0_0x0_0},
      to_apply=add_f32
    sorted = (f32[3,12,4], f32[3,12,4]) sort(x, windows), dimensions={2}, to_apply=less
    next = f32[3,12,4] get-tuple-element(sorted), index=1)",
                       R"(less {
    a = f32[] parameter(0)
    b = f32[] parameter(1)
    c = f32[] parameter(2)
    d = f32[] parameter(3)
    ROOT is_less = pred[] compare(a, b), direction=LT
  })"),
              kSums);
}

TEST(SplitLanes, EntersInnerLoopsAndBranches) {
  const LoopText inner = {.name = "inner",
                          .trips = 11,
                          .carries = {{"z", "f32[3,12,4]", "x", "f32[3,12,4] add(z, lane)"}},
                          .body = "lane = f32[3,12,4] iota(), iota_dimension=1"};
  ExpectSplit(Stepping(inner.Instructions() + R"(
    is_early = pred[] compare(i, s32[] constant(4)), direction=LT
    held = (f32[3,12,4], f32[3,12,4]) opt-barrier((f32[3,12,4], f32[3,12,4]) tuple(inner.z, x))
    next = f32[3,12,4] conditional(is_early, inner.z, held), true_computation=early,
      false_computation=late)",
                       inner.Computations() + R"(
    early { ROOT a = f32[3,12,4] negate(f32[3,12,4] parameter(0)) }
    late {
      pair = (f32[3,12,4], f32[3,12,4]) parameter(0)
      first = f32[3,12,4] get-tuple-element(pair), index=0
      second = f32[3,12,4] get-tuple-element(pair), index=1
      ROOT b = f32[3,12,4] subtract(first, second)
    })"),
              kExact);
}

// Halves each lane until it is small. `keeps` is what an inactive lane's count becomes.
std::string Halving(const std::string& active_in_body, const std::string& keeps = "n") {
  const std::string limit = "limit = f32[12] broadcast(f32[] constant(0.01)), dimensions={}\n";
  return ModuleOfLoop(
      {.name = "loop",
       .carries = {{"x", "f32[12]", "", "f32[12] select(active, half, x)"},
                   {"n", "s32[12,2]", "", StrCat("s32[12,2] select(mask, more, ", keeps, ")")}},
       .body = StrCat(limit, "active = pred[12] compare(", active_in_body, R"(, limit), direction=GT
         mask = pred[12,2] broadcast(active), dimensions={0}
         factor = f32[12] broadcast(f32[] constant(0.5)), dimensions={}
         half = f32[12] multiply(x, factor)
         one = s32[12,2] broadcast(s32[] constant(1)), dimensions={}
         more = s32[12,2] add(n, one))"),
       .condition = limit + R"(active = pred[12] compare(x, limit), direction=GT
         goes_on = pred[] reduce(active, pred[] constant(false)), dimensions={0}, to_apply=any)"});
}

TEST(SplitLanes, LetsAChunkStopWhenItsLanesHave) {
  ExpectSplit(Halving("x"), kSums);
  ExpectWhole(Halving("x", "s32[12,2] negate(n)"));  // An inactive lane changes.
  ExpectWhole(Halving("f32[12] abs(x)"));            // The mask is not the condition.
}

// A scan, and a second loop that reads its outputs and sums over the lanes, as a gradient does.
std::string ScanAndGradient(const std::string& next_g) {
  const std::string zero = "broadcast(f32[] constant(0)), dimensions={}";
  const LoopText forward = {
      .name = "forward",
      .trips = 9,
      .carries = {{"h", "f32[12,4]", "h0", "next"},
                  {"w", "f32[4,4]", "w"},
                  {"hs", "f32[9,12,4]", "f32[9,12,4] " + zero, "more"},
                  {"time", "f32[]", "f32[] constant(1)", "f32[] add(time, time)"}},
      .body = R"(
        mixed = f32[12,4] dot(h, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}
        next = f32[12,4] tanh(mixed)
        more = f32[9,12,4] dynamic-update-slice(hs, f32[1,12,4] reshape(next), i, zero, zero))"};
  const LoopText backward = {
      .name = "backward",
      .trips = 9,
      .carries = {{"g", "f32[4,12]", "seed", next_g},
                  {"hs", "f32[9,12,4]", "forward.hs"},
                  {"dw", "f32[4,4]", "w", "f32[4,4] add(dw, outer)"},
                  {"peak", "f32[]", "forward.time", "f32[] maximum(f32[] negate(peak), total)"},
                  {"totals", "f32[9]", "f32[9] " + zero, "more"}},
      .body = R"(
        row = f32[1,12,4] dynamic-slice(hs, i, zero, zero), dynamic_slice_sizes={1,12,4}
        h = f32[12,4] reshape(row)
        outer = f32[4,4] dot(h, g), lhs_contracting_dims={0}, rhs_contracting_dims={1}
        total = f32[] reduce(g, f32[] constant(0)), dimensions={0,1}, to_apply=add_f32
        more = f32[9] dynamic-update-slice(totals, f32[1] reshape(total), i)
        shift = f32[4,12] broadcast(f32[] tanh(total)), dimensions={}
        turned = f32[4,12] transpose(h), dimensions={1,0}
        product = f32[4,12] multiply(g, turned))"};
  return StrCat(CommonReducers(), forward.Computations(), backward.Computations(), R"(
    ENTRY main {
      h0 = f32[12,4] parameter(0)
      w = f32[4,4] parameter(1)
    )",
                forward.Instructions(), "seed = f32[4,12] transpose(forward.h), dimensions={1,0}\n",
                backward.Instructions(), R"(
      by_lane = f32[12] reduce(backward.g, f32[] constant(0)), dimensions={0}, to_apply=add_f32
      ROOT results = (f32[4,4], f32[], f32[9], f32[12], f32[12,4], f32[]) tuple(
        backward.dw, backward.peak, backward.totals, by_lane, forward.h, forward.time)
    })");
}

TEST(SplitLanes, FinishesSumsOverTheLanesAfterwards) {
  ExpectSplit(ScanAndGradient("product"), kSums, {1, 4, 6});
  const std::unique_ptr<Module> module = Simplified(ScanAndGradient("product"));
  RunPasses(*module, "split-lanes{lanes=6}");
  // The two loops are in one chunk, so the outputs of the first never exist for all lanes.
  EXPECT_EQ(CountInstructions(*module, Opcode::kDynamicUpdateSlice, "f32[9,12,4]"), 0);
  EXPECT_EQ(CountInstructions(*module, Opcode::kDynamicUpdateSlice, "f32[9,6,4]"), 1);
}

TEST(SplitLanes, FinishesTheSumsOfInnerLoopsToo) {
  const LoopText inner = {
      .name = "inner",
      .trips = 10,
      .carries = {{"x", "f32[12,4]", "x", "f32[12,4] sine(x)"},
                  {"part", "f32[4]", "start", "f32[4] subtract(sum, part)"}},
      .body = "sum = f32[4] reduce(x, f32[] constant(0)), dimensions={0}, to_apply=add_f32"};
  const LoopText outer = {
      .name = "outer",
      .trips = 9,
      .carries = {{"x", "f32[12,4]", "", "f32[12,4] exponential(inner.x)"},
                  {"total", "f32[4]", "", "f32[4] subtract(f32[4] add(inner.part, sum), total)"}},
      .body = R"(start = f32[4] broadcast(f32[] convert(i)), dimensions={}
        sum = f32[4] reduce(x, f32[] constant(0)), dimensions={0}, to_apply=add_f32
      )" + inner.Instructions()};
  const std::string text = ModuleOfLoop(outer, inner.Computations());
  ExpectSplit(text, kSums, {4, 6});
  const std::unique_ptr<Module> module = Simplified(text);
  RunPasses(*module, "split-lanes{lanes=6}");
  EXPECT_EQ(CountInstructions(*module, Opcode::kExp, "f32[6,4]"), 1);
}

TEST(SplitLanes, StopsBeforeALoopWhoseLanesDependOnASum) {
  const std::string text = ScanAndGradient("f32[4,12] subtract(product, shift)");
  ExpectSplit(text, kSums, {6});
  const std::unique_ptr<Module> module = Simplified(text);
  RunPasses(*module, "split-lanes{lanes=6}");
  EXPECT_EQ(CountInstructions(*module, Opcode::kSubtract, "f32[4,12]"), 1);
}

TEST(SplitLanes, LeavesALoopThatMixesItsLanes) {
  for (const char* body : {
           "next = f32[3,12,4] reverse(x), dimensions={1}",
           "next = f32[3,12,4] pad(x, f32[] constant(0)), padding=0_0x1_-1x0_0",
           "next = f32[3,12,4] reshape(f32[4,12,3] tanh(f32[4,12,3] reshape(x)))",
           R"(pairs = f32[12,12] dot(x, x), lhs_contracting_dims={0,2}, rhs_contracting_dims={0,2}
              sums = f32[12] reduce(pairs, f32[] constant(0)), dimensions={1}, to_apply=add_f32
              next = f32[3,12,4] broadcast(sums), dimensions={1})",
           R"(one = f32[3,1,4] dynamic-slice(x, zero, i, zero), dynamic_slice_sizes={3,1,4}
              all = f32[3,12,4] broadcast(f32[3,4] reshape(one)), dimensions={0,2}
              next = f32[3,12,4] add(x, all))",
           R"(next = f32[3,12,4] custom-call(x), custom_call_target="unknown")",
       }) {
    SCOPED_TRACE(body);
    ExpectWhole(Stepping(body));
  }
}

std::string Oscillators(int64_t count, int64_t trips) {
  const std::string shape = StrCat("f32[", count, ",2]");
  return ModuleOfLoop(
      {.name = "loop",
       .trips = trips,
       .carries = {{"x", shape, "", shape + " add(x, turned)"}},
       .body = StrCat("turned = ", shape, " reverse(", shape, " sine(x)), dimensions={1}")});
}

TEST(SplitLanes, ChoosesChunksOnlyWhereThereIsEnoughWork) {
  EXPECT_FALSE(RunPasses(*Simplified(Oscillators(16, 20)), "split-lanes"));
  const std::unique_ptr<Module> module = Simplified(Oscillators(4096, 1000));
  EXPECT_TRUE(RunPasses(*module, "split-lanes"));
  EXPECT_EQ(CountInstructions(*module, Opcode::kSin, "f32[4096,2]"), 0);
}

// Each chunk would store its part of the weights' gradient on every trip.
TEST(SplitLanes, LeavesFewLanesWithLargeSumsWhole) {
  EXPECT_FALSE(RunPasses(*Simplified(R"(
    more {
      s = (s32[], f32[64,96], f32[96,96], f32[96,96]) parameter(0)
      i = s32[] get-tuple-element(s), index=0
      n = s32[] constant(100)
      ROOT more = pred[] compare(i, n), direction=LT
    }
    step {
      s = (s32[], f32[64,96], f32[96,96], f32[96,96]) parameter(0)
      i = s32[] get-tuple-element(s), index=0
      h = f32[64,96] get-tuple-element(s), index=1
      w = f32[96,96] get-tuple-element(s), index=2
      total = f32[96,96] get-tuple-element(s), index=3
      one = s32[] constant(1)
      j = s32[] add(i, one)
      z = f32[64,96] dot(h, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}
      y = f32[64,96] dot(z, w), lhs_contracting_dims={1}, rhs_contracting_dims={1}
      next = f32[64,96] tanh(y)
      part = f32[96,96] dot(h, next), lhs_contracting_dims={0}, rhs_contracting_dims={0}
      sum = f32[96,96] add(total, part)
      ROOT t = (s32[], f32[64,96], f32[96,96], f32[96,96]) tuple(j, next, w, sum)
    }
    ENTRY main {
      zero = s32[] constant(0)
      h = f32[64,96] parameter(0)
      w = f32[96,96] parameter(1)
      total = f32[96,96] parameter(2)
      s = (s32[], f32[64,96], f32[96,96], f32[96,96]) tuple(zero, h, w, total)
      loop = (s32[], f32[64,96], f32[96,96], f32[96,96]) while(s), condition=more, body=step
      ROOT result = f32[96,96] get-tuple-element(loop), index=3
    })"),
                         "split-lanes"));
}

TEST(SplitLanes, KeepsTheResultsOfRandomModules) {
  int changed = 0;
  for (uint64_t seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    const std::unique_ptr<Module> original = RandomModule(seed);
    const std::unique_ptr<Module> module = original->Clone();
    RunPasses(*module, "drop-layouts,call-inliner,expand,simplify-while-loops,algsimp,dce");
    if (!RunPasses(*module, StrCat("split-lanes{lanes=2,place=", kPlaces[seed % 3], "}"))) {
      continue;
    }
    ++changed;
    ExpectSameResults(*module, *original, RandomArguments(*original, seed, seed % 2 == 0), kExact);
  }
  EXPECT_GT(changed, 0);
}

}  // namespace
}  // namespace hilo
