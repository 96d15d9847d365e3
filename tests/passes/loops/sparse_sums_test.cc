// A sum with an array that is nearly all zeros becomes an update in place, and no bit changes.
#include <cmath>
#include <random>

#include "tests/passes/loops/checks.h"
#include "tests/support/loop_text.h"

namespace hilo {
namespace {

// Few values, so that -0 meets -0, of sizes whose sums depend on their order. Indices repeat, and
// some are out of bounds.
std::vector<Literal> AwkwardArguments(const Module& module, uint64_t seed) {
  const std::vector<double> floats = {-0.0, -0.0, -0.0, 0.0, 1, -1, 0.1, 3e7, -3e7, 1e-40};
  const Int64s integers = {0, 1, 1, 1, 2, 5, 63, 127, 128, -1};
  std::mt19937_64 random(seed);
  std::vector<Literal> arguments;
  for (const Instruction* parameter : module.entry()->parameters()) {
    const Shape& shape = parameter->shape();
    Int64s indices;
    std::vector<double> values;
    for (int64_t i = 0; i < shape.element_count(); ++i) {
      indices.push_back(integers[random() % integers.size()]);
      values.push_back(floats[random() % floats.size()]);
    }
    if (seed == 0) values[0] = NAN, values.back() = INFINITY;
    arguments.push_back(IsInteger(shape.type()) ? Literal::FromIntegers(shape, indices)
                                                : Literal::FromDoubles(shape, values));
  }
  return arguments;
}

constexpr char kZeros[] = "f32[128,4] broadcast(f32[] constant(0)), dimensions={}";
constexpr char kRowScatter[] = R"(update_window_dims={1}, inserted_window_dims={0},
  scatter_dims_to_operand_dims={0}, index_vector_dim=1)";

// total = `next`. The body has the indices `at` (s32[3]) and `j`, `k`; the rows `us` (f32[3,4]),
// `u` and `v`; and `zeros`. `seen` keeps what each trip finds in the total, the signs of zeros
// included.
std::string Summing(const std::string& body, const std::string& first, const std::string& others) {
  return ModuleOfLoop({.name = "loop",
                       .trips = 10,
                       .carries = {{"total", "f32[128,4]", first, "next"},
                                   {"indices", "s32[10,3]"},
                                   {"rows", "f32[10,3,4]"},
                                   {"seen", "f32[10,4]", "",
                                    "f32[10,4] dynamic-update-slice(seen, found, i, zero)"}},
                       .body = StrCat("zeros = ", kZeros, R"(
         own_indices = s32[1,3] dynamic-slice(indices, i, zero), dynamic_slice_sizes={1,3}
         at = s32[3] reshape(own_indices)
         first_index = s32[1] slice(at), slice={[0:1]}
         second_index = s32[1] slice(at), slice={[1:2]}
         j = s32[] reshape(first_index)
         k = s32[] reshape(second_index)
         own_rows = f32[1,3,4] dynamic-slice(rows, i, zero, zero), dynamic_slice_sizes={1,3,4}
         us = f32[3,4] reshape(own_rows)
         u = f32[1,4] slice(us), slice={[0:1], [0:4]}
         v = f32[2,4] slice(us), slice={[1:3], [0:4]}
         found = f32[1,4] dynamic-slice(total, k, zero), dynamic_slice_sizes={1,4}
       )",
                                      body)},
                      others);
}

// The additions of whole arrays in the loop that runs last.
int CountWholeSums(const Module& module) {
  const Instruction* result = module.entry()->root()->operand(0);
  const std::unique_ptr<Module> last = module.Clone();
  for (Computation* computation : last->PostOrder()) {
    if (computation->name() == result->operand(0)->while_body()->name())
      last->set_entry(computation);
  }
  last->RemoveUnreachableComputations();
  return CountInstructions(*last, Opcode::kAdd, "f32[128,4]");
}

// From zeros, and from an argument that holds -0, which needs a second loop.
void ExpectInPlace(const std::string& body, const std::string& others = "", int whole_sums = 0) {
  for (const std::string first : {kZeros, ""}) {
    SCOPED_TRACE(first.empty() ? "from an argument" : "from zeros");
    const std::unique_ptr<Module> original = ParseOrDie(Summing(body, first, others));
    const std::unique_ptr<Module> module = original->Clone();
    RunPasses(*module, "simplify,sparse-sums");
    EXPECT_EQ(CountWholeSums(*module), whole_sums);
    for (uint64_t seed = 0; seed < 8; ++seed) {
      ExpectSameResults(*module, *original, AwkwardArguments(*original, seed),
                        {.signed_zeros = true});
    }
  }
}

TEST(SparseSums, AddsWindowsAndPads) {
  ExpectInPlace(R"(
    a = f32[128,4] add(total, f32[128,4] dynamic-update-slice(zeros, u, j, zero))
    b = f32[128,4] add(f32[128,4] dynamic-update-slice(zeros, v, k, j), a)
    padded = f32[128,4] pad(u, f32[] constant(0)), padding=1_126x0_0
    next = f32[128,4] add(b, padded))");
}

TEST(SparseSums, AddsToATableThatTheTripHasClearedARowOf) {
  ExpectInPlace(R"(
    none = f32[1,4] broadcast(f32[] constant(0)), dimensions={}
    cleared = f32[128,4] dynamic-update-slice(total, none, k, zero)
    next = f32[128,4] add(cleared, f32[128,4] dynamic-update-slice(zeros, f32[1,4] negate(found), j, zero)))");
}

TEST(SparseSums, AddsUpTheTermFirstWhereItsPartsMeet) {
  ExpectInPlace(
      StrCat("term = f32[128,4] scatter(zeros, at, us), to_apply=add_f32, ", kRowScatter, R"(
    next = f32[128,4] add(total, term))"));
  ExpectInPlace(
      StrCat("set = f32[128,4] scatter(zeros, at, us), to_apply=second_f32, ", kRowScatter, R"(
    a = f32[128,4] dynamic-update-slice(zeros, u, j, zero)
    b = f32[128,4] dynamic-update-slice(zeros, v, k, zero)
    next = f32[128,4] add(total, f32[128,4] add(f32[128,4] add(a, b), set)))"));
}

TEST(SparseSums, SeesThroughReshapesTransposesAndSelects) {
  ExpectInPlace(R"(
    flat = f32[512] dynamic-update-slice(f32[512] reshape(zeros), f32[4] reshape(u), j)
    a = f32[128,4] add(total, f32[128,4] reshape(flat))
    wide = f32[4,128] reshape(zeros)
    window = f32[4,128] dynamic-update-slice(wide, v, k, j)
    corners = s32[2] slice(at), slice={[0:2]}
    blocks = f32[4,128] scatter(wide, corners, f32[2,3,2] reshape(us)), update_window_dims={1,2},
      inserted_window_dims={}, scatter_dims_to_operand_dims={1}, index_vector_dim=1, to_apply=add_f32
    turned = f32[128,4] transpose(f32[4,128] add(window, blocks)), dimensions={1,0}
    b = f32[128,4] add(a, turned)
    takes = pred[128,4] broadcast(pred[4] constant({true, false, false, true})), dimensions={1}
    next = f32[128,4] add(b, f32[128,4] select(takes, f32[128,4] dynamic-update-slice(zeros, u, j, zero),
                                               f32[128,4] dynamic-update-slice(zeros, v, k, zero))))");
}

TEST(SparseSums, TakesTheTermOutOfBranches) {
  const std::string pair = "(f32[1,4], s32[])";
  ExpectInPlace(StrCat("pair = ", pair, R"( tuple(u, k)
    term = f32[128,4] conditional(j, pair, pair, pair), branch_computations={one_row, none, one_row}
    next = f32[128,4] add(total, term))"),
                StrCat("one_row { pair = ", pair, " parameter(0)\n zeros = ", kZeros, R"(
      u = f32[1,4] get-tuple-element(pair), index=0
      k = s32[] get-tuple-element(pair), index=1
      ROOT term = f32[128,4] dynamic-update-slice(zeros, u, k, s32[] constant(0))
    }
    none { pair = )",
                       pair, " parameter(0)\n ROOT zeros = ", kZeros, "}\n"));
}

LoopText InnerLoop(const std::string& first) {
  return {.name = "inner",
          .trips = 9,
          .carries = {{"part", "f32[128,4]", first, "f32[128,4] add(part, term)"},
                      {"at", "s32[3]", "at"},
                      {"us", "f32[3,4]", "us"}},
          .body = StrCat("zeros = ", kZeros, R"(
            j = s32[1] dynamic-slice(at, i), dynamic_slice_sizes={1}
            u = f32[1,4] dynamic-slice(us, i, zero), dynamic_slice_sizes={1,4}
            term = f32[128,4] dynamic-update-slice(zeros, u, s32[] reshape(j), zero))")};
}

TEST(SparseSums, RecordsWhereAnInnerLoopWrites) {
  const LoopText inner = InnerLoop("zeros");
  ExpectInPlace(inner.Instructions() + "next = f32[128,4] add(total, inner.part)",
                inner.Computations());
}

TEST(SparseSums, CarriesATableThroughAnInnerLoop) {
  const LoopText inner = InnerLoop("total");
  ExpectInPlace(inner.Instructions() + "next = f32[128,4] copy(inner.part)", inner.Computations());
}

TEST(SparseSums, LeavesATotalThatKeepsGettingNegativeZeros) {
  ExpectInPlace(R"(
    written = f32[128,4] dynamic-update-slice(total, v, k, zero)
    next = f32[128,4] add(written, f32[128,4] dynamic-update-slice(zeros, u, j, zero)))",
                "", /*whole_sums=*/1);
}

}  // namespace
}  // namespace hilo
