// The search, against answers that are known without it.
#include <gtest/gtest.h>

#include <cmath>
#include <cstdlib>
#include <random>
#include <string>

#include "codegen/compile.h"
#include "ir/builder.h"
#include "ir/compare_literals.h"
#include "ir/interpreter/interpreter.h"
#include "ir/verifier.h"
#include "runtime/client.h"
#include "tests/codegen/cases/case_file.h"
#include "tests/support/random_module.h"
#include "tests/support/status_macros.h"
#include "tools/debugger/trace/find_origin.h"

namespace hilo::debug {
namespace {

using Arguments = std::vector<Literal>;

absl::StatusOr<Diagnosis> Search(const Module& module, const Arguments& arguments,
                                 const SearchOptions& options = {},
                                 Platform platform = Platform::kInterpreter) {
  HILO_ASSIGN_OR_RETURN(const Client client, Client::Create({.platform = platform, .threads = 1}));
  const ModuleRunner run = [&](const Module& copy) -> absl::StatusOr<Literal> {
    HILO_RETURN_IF_ERROR(Verify(copy));
    HILO_ASSIGN_OR_RETURN(const Executable executable, Compile(copy, {.platform = platform}));
    return client.Run(executable, arguments);
  };
  return FindOrigin(module, run, options);
}

bool Holds(const Literal& array, int64_t i, Special special) {
  const std::complex<double> x = array.GetComplex(i);
  return special == Special::kNan ? std::isnan(x.real()) || std::isnan(x.imag())
                                  : std::isinf(x.real()) || std::isinf(x.imag());
}

// One float of the arguments. They compare in the order in which they arrive.
struct Spot {
  size_t parameter;
  size_t leaf;
  int64_t element;
  auto operator<=>(const Spot&) const = default;
};

std::vector<Spot> RandomSpots(const Arguments& arguments, size_t count, uint64_t seed) {
  std::vector<Spot> spots;
  for (size_t p = 0; p < arguments.size(); ++p) {
    const std::vector<Literal> leaves = arguments[p].Leaves();
    for (size_t leaf = 0; leaf < leaves.size(); ++leaf) {
      if (!CanHoldSpecials(leaves[leaf].shape().type())) continue;
      for (int64_t i = 0; i < leaves[leaf].shape().element_count(); ++i)
        spots.push_back({p, leaf, i});
    }
  }
  std::mt19937_64 random(seed);
  while (spots.size() > count) {
    std::swap(spots[random() % spots.size()], spots.back());
    spots.pop_back();
  }
  std::ranges::sort(spots);
  return spots;
}

Arguments Planted(Arguments arguments, const std::vector<Spot>& spots, double value) {
  for (const auto& [parameter, leaf, element] : spots) {
    std::vector<Literal> leaves = arguments[parameter].Leaves();
    leaves[leaf].SetDouble(element, value);
    arguments[parameter] = Literal::FromLeaves(arguments[parameter].shape(), leaves);
  }
  return arguments;
}

std::unique_ptr<Module> OnlyElement(const Module& module, int64_t element) {
  std::unique_ptr<Module> copy = module.Clone();
  Instruction* root = copy->entry()->root();
  Builder b(*root);
  b.Return(b.Slice(b.Reshape(root, {root->shape().element_count()}), {{element, element + 1}}));
  return copy;
}

// Several NaNs arrive at once. The origin of an element is the first of them that makes it NaN
// when it arrives alone.
TEST(OriginTest, FollowsEachElement) {
  ASSERT_OK_AND_ASSIGN(const std::vector<Case> cases, ReadCases("tests/tools/debugger/flows.hlo"));
  for (const Case& test : cases) {
    int checked = 0;
    for (uint64_t seed = 0; seed < 4; ++seed) {
      const std::vector<Spot> spots = RandomSpots(test.arguments, 4, seed);
      std::vector<Literal> alone;
      for (const Spot& spot : spots) {
        ASSERT_OK_AND_ASSIGN(alone.emplace_back(),
                             Interpret(*test.module, Planted(test.arguments, {spot}, NAN)));
      }
      for (int64_t i = 0; i < alone[0].shape().element_count(); ++i) {
        SCOPED_TRACE(StrCat(test.name, ", seed ", seed, ", element ", i));
        ASSERT_OK_AND_ASSIGN(const Diagnosis found, Search(*OnlyElement(*test.module, i),
                                                           Planted(test.arguments, spots, NAN)));
        const auto first = std::ranges::find_if(
            alone, [&](const Literal& x) { return Holds(x, i, Special::kNan); });
        ASSERT_EQ(found.origin.has_value(), first != alone.end());
        if (!found.origin) continue;
        const Spot& spot = spots[first - alone.begin()];
        EXPECT_EQ(found.origin->parameter, spot.parameter);
        EXPECT_EQ(found.origin->element,
                  IndexOfPosition(found.origin->shape.dimensions(), spot.element));
        ++checked;
      }
    }
    EXPECT_GT(checked, 0) << test.name;
  }
}

TEST(OriginTest, FollowsElementsInCompiledCode) {
  ASSERT_OK_AND_ASSIGN(const std::vector<Case> cases, ReadCases("tests/tools/debugger/flows.hlo"));
  for (const Case& test : cases) {
    const Arguments arguments = Planted(test.arguments, RandomSpots(test.arguments, 4, 0), NAN);
    ASSERT_OK_AND_ASSIGN(const Diagnosis wanted, Search(*test.module, arguments));
    for (const Platform platform : {Platform::kCpu, Platform::kRocmSim}) {
      SCOPED_TRACE(StrCat(test.name, " on ", platform));
      ASSERT_OK_AND_ASSIGN(const Diagnosis found, Search(*test.module, arguments, {}, platform));
      EXPECT_EQ(Describe(found), Describe(wanted));
    }
  }
}

TEST(OriginTest, NamesTheMakerAndNotTheDecoy) {
  ASSERT_OK_AND_ASSIGN(const std::vector<Case> cases, ReadCases("tests/tools/debugger/births.hlo"));
  for (const Platform platform : {Platform::kInterpreter, Platform::kCpu, Platform::kRocmSim}) {
    for (const Case& test : cases) {
      SCOPED_TRACE(StrCat(test.name, " on ", platform));
      const Special special = test.name.starts_with("inf_") ? Special::kInf : Special::kNan;
      const absl::StatusOr<Diagnosis> found = Search(*test.module, {}, {special}, platform);
      EXPECT_OK(found);
      if (!found.ok()) continue;
      EXPECT_EQ(found->origin ? found->origin->place.instruction : "", "origin");
      const auto is_cause = [](const Instruction* x) { return x->name() == "cause"; };
      EXPECT_EQ(found->cause ? found->cause->place.instruction : "",
                std::ranges::any_of(test.module->entry()->PostOrder(), is_cause) ? "cause" : "");
    }
  }
}

// Of the sums in births.hlo, each reads two elements of its first operand.
TEST(OriginTest, ShowsOnlyTheOperandsOfTheElement) {
  ASSERT_OK_AND_ASSIGN(const std::vector<Case> cases, ReadCases("tests/tools/debugger/births.hlo"));
  int checked = 0;
  for (const Case& test : cases) {
    ASSERT_OK_AND_ASSIGN(const Diagnosis found, Search(*test.module, {}));
    if (!found.cause || !found.origin || found.origin->operation == "scatter" ||
        found.origin->operation == "subtract") {
      continue;
    }
    EXPECT_EQ(found.origin->operands[0].summary.count, 2) << test.name;
    EXPECT_GT(found.origin->operands[0].summary.infinities, 0) << test.name;
    ++checked;
  }
  EXPECT_EQ(checked, 6);
}

// Whether the interpreter sees such a value in that instruction, trip and element.
bool DidHappen(const Module& module, const Arguments& arguments, const NonFiniteOrigin& origin) {
  bool happened = false;
  const auto observe = [&](const Observation& seen) {
    if (seen.instruction.name() != origin.place.instruction ||
        seen.instruction.parent().name() != origin.place.computation ||
        seen.iterations != Int64Span(origin.iterations)) {
      return absl::OkStatus();
    }
    for (const Literal& leaf : seen.value.Leaves()) {
      if (!CanHoldSpecials(leaf.shape().type())) continue;
      for (int64_t i = 0; i < leaf.shape().element_count(); ++i) {
        happened |= Holds(leaf, i, origin.kind) &&
                    IndexOfPosition(leaf.shape().dimensions(), i) == *origin.element;
      }
    }
    return absl::OkStatus();
  };
  return Interpret(module, arguments, {.observer = observe}).ok() && happened;
}

// What must hold of any module. Counts the origins that it finds.
void CheckConsistency(const Module& module, const Arguments& arguments, Special special,
                      bool compile, int& origins) {
  const absl::StatusOr<Literal> result = Interpret(module, arguments);
  if (!result.ok()) return;
  const Specials seen = FindSpecials(*result);
  ASSERT_OK_AND_ASSIGN(const Diagnosis found,
                       Search(module, arguments,
                              {.special = special, .others = true, .path = true, .history = true}));
  if (!found.origin) {
    EXPECT_FALSE(seen.Has(special));
    for (const OtherOrigin& other : found.others) EXPECT_FALSE(other.reaches_result);
    return;
  }
  ++origins;
  EXPECT_TRUE(seen.CallsForSearch(special));
  EXPECT_TRUE(!found.origin->element || DidHappen(module, arguments, *found.origin))
      << Describe(found);
  ASSERT_FALSE(found.path.empty()) << Describe(found);
  EXPECT_EQ(found.path[0].place.instruction, found.origin->place.instruction);
  if (!compile) return;
  ASSERT_OK_AND_ASSIGN(const Diagnosis compiled,
                       Search(module, arguments, {special}, Platform::kCpu));
  ASSERT_TRUE(compiled.origin);
  EXPECT_EQ(Headline(compiled), Headline(found));
  EXPECT_EQ(compiled.origin->element, found.origin->element);
}

// A longer run compiles them too.
TEST(OriginTest, TracesEveryOpcode) {
  int origins = 0;
  for (const char* file : {"opcodes", "optimized", "linear_algebra", "empty"}) {
    ASSERT_OK_AND_ASSIGN(const std::vector<Case> cases,
                         ReadCases(StrCat("tests/codegen/cases/", file, ".hlo")));
    for (const Case& test : cases) {
      if (!test.refusal.empty()) continue;
      SCOPED_TRACE(test.name);
      const std::vector<Spot> spots = RandomSpots(test.arguments, 3, 1);
      CheckConsistency(*test.module, Planted(test.arguments, spots, NAN), Special::kNan,
                       /*compile=*/std::getenv("HILO_TEST_SEEDS") != nullptr, origins);
      CheckConsistency(*test.module, Planted(test.arguments, spots, INFINITY), Special::kInf,
                       /*compile=*/false, origins);
    }
  }
  EXPECT_GT(origins, 50);
}

// HILO_TEST_SEEDS=5000 makes a longer run.
TEST(OriginTest, AgreesOnRandomModules) {
  const char* given = std::getenv("HILO_TEST_SEEDS");
  int origins = 0;
  for (uint64_t seed = 0; seed < (given ? std::stoull(given) : 60); ++seed) {
    SCOPED_TRACE(StrCat("seed ", seed));
    const std::unique_ptr<Module> module = RandomModule(seed, {.steps = 12, .most_elements = 60});
    const Arguments plain = RandomArguments(*module, seed);
    const Arguments arguments =
        Planted(plain, RandomSpots(plain, 4, seed), seed % 3 ? INFINITY : NAN);
    CheckConsistency(*module, arguments, seed % 3 == 1 ? Special::kInf : Special::kNan,
                     /*compile=*/true, origins);
  }
  EXPECT_GT(origins, 5);
}

}  // namespace
}  // namespace hilo::debug
