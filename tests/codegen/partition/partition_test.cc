// Programs with random meshes and shardings, partitioned and run, against the same programs on one
// device. For a longer run:
//
//   HILO_RANDOM_SEED=5000 HILO_RANDOM_COUNT=5000 codegen_partition_test
//   --gtest_filter='*/interpreter'
//
// With HILO_RANDOM_DUMP=DIR, each module that fails or crashes is left there as SEED.hlo.
#include "passes/partition/partition.h"

#include <cstdlib>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "codegen/compile.h"
#include "codegen/targets/toolkits.h"
#include "ir/compare_literals.h"
#include "ir/formats/file.h"
#include "ir/formats/parser.h"
#include "ir/formats/printer.h"
#include "ir/interpreter/interpreter.h"
#include "ir/random_literal.h"
#include "ir/verifier.h"
#include "runtime/client.h"
#include "tests/support/parse.h"
#include "tests/support/random_module.h"
#include "tests/support/random_scope.h"
#include "tests/support/status_macros.h"

namespace hilo {
namespace {

using Kind = Sharding::Kind;

uint64_t FromEnvironment(const char* name, uint64_t otherwise) {
  const char* text = std::getenv(name);
  uint64_t value = otherwise;
  HILO_CHECK(!text || absl::SimpleAtoi(text, &value), name, " must be a number");
  return value;
}

// Gives a module a mesh, and many of its instructions shardings.
class Annotator {
 public:
  explicit Annotator(uint64_t seed) : dice_(seed) {
    mesh_.axes =
        Axes(dice_.Among<Int64s>({{2}, {3}, {4}, {2, 2}, {2, 2}, {2, 3}, {4, 2}, {2, 2, 2}}));
  }

  void Annotate(Module& module) {
    module.header().num_partitions = Product(mesh_.AxisSizes());
    module.header().is_partitioned = false;
    const int64_t sparseness = dice_.Among<int64_t>({2, 5, 20});
    for (Computation* computation : module.PostOrder()) {
      for (Instruction* instruction : computation->PostOrder()) {
        const bool is_argument =
            computation == module.entry() && instruction->is(Opcode::kParameter);
        if (!is_argument && !dice_.OneIn(sparseness)) continue;
        Sharding tuple = {.kind = Kind::kTuple};
        for (const Shape& leaf : instruction->shape().Leaves()) {
          tuple.leaves.push_back(
              AnySharding(leaf, /*may_be_unreduced=*/!is_argument && !instruction->is_root()));
        }
        instruction->Set(attr::kSharding,
                         instruction->shape().is_tuple() ? tuple : tuple.leaves[0]);
      }
    }
  }

 private:
  static std::vector<NamedMesh::Axis> Axes(const Int64s& sizes) {
    std::vector<NamedMesh::Axis> axes;
    for (int64_t size : sizes) axes.push_back({StrCat("a", axes.size()), size});
    return axes;
  }

  // Now and then it is on a mesh of its own, with the devices in another order.
  Sharding AnySharding(const Shape& shape, bool may_be_unreduced) {
    NamedSharding named = {.mesh = mesh_};
    named.dimensions.resize(shape.rank());
    if (dice_.OneIn(10)) named.mesh.device_ids = dice_.Permutation(Product(mesh_.AxisSizes()));
    for (int64_t axis : dice_.Permutation(std::ssize(mesh_.axes))) {
      if (may_be_unreduced && IsInteger(shape.type()) && dice_.OneIn(axis == 0 ? 3 : 12)) {
        named.unreduced.push_back({axis});
      } else if (shape.rank() > 0 && !dice_.OneIn(4)) {
        named.dimensions[dice_.Below(shape.rank())].axes.push_back({axis});
      }
    }
    for (NamedSharding::Dimension& dimension : named.dimensions) dimension.is_open = dice_.OneIn(5);
    return {.kind = Kind::kNamed, .named = std::move(named)};
  }

  Dice dice_;
  NamedMesh mesh_;
};

absl::StatusOr<std::vector<Literal>> RunOnPartitions(
    const Module& module, Platform platform, const std::vector<std::vector<Literal>>& arguments) {
  if (platform == Platform::kInterpreter) return InterpretOnMesh(module, module.mesh(), arguments);
  HILO_ASSIGN_OR_RETURN(const Executable executable, Compile(module, {.platform = platform}));
  const int count = static_cast<int>(arguments.size());
  HILO_ASSIGN_OR_RETURN(
      const Client client,
      Client::Create({.platform = platform, .devices = count, .sim_counters = false}));
  std::vector<RankExecution> ranks;
  for (int rank = 0; rank < count; ++rank) {
    HILO_ASSIGN_OR_RETURN(LoadedExecutable loaded, client.Load(executable, {.device = rank}));
    ranks.push_back({std::move(loaded)});
    for (const Literal& argument : arguments[rank]) {
      for (const Literal& leaf : argument.Leaves()) {
        HILO_ASSIGN_OR_RETURN(Buffer buffer, client.TransferToDevice(leaf, rank));
        ranks.back().arguments.push_back(std::move(buffer));
      }
    }
  }
  HILO_ASSIGN_OR_RETURN(const auto buffers, client.ExecuteOnRanks(ranks));
  std::vector<Literal> results;
  for (const std::vector<Buffer>& of_rank : buffers) {
    HILO_ASSIGN_OR_RETURN(const std::vector<Literal> leaves, client.TransferFromDevice(of_rank));
    results.push_back(Literal::FromLeaves(module.entry()->root()->shape(), leaves));
  }
  return results;
}

absl::Status PartitionAndCompare(const Module& whole, const std::vector<Literal>& arguments,
                                 Platform platform, const ErrorBounds& bounds) {
  HILO_ASSIGN_OR_RETURN(const Literal want, Interpret(whole, arguments));
  const std::unique_ptr<Module> partitioned = whole.Clone();
  HILO_RETURN_IF_ERROR(Partition(*partitioned).status());
  // All that a tool needs must be in the text.
  HILO_ASSIGN_OR_RETURN(const std::unique_ptr<Module> module, ParseModule(Print(*partitioned)));
  HILO_RETURN_IF_ERROR(Verify(*module));
  const std::optional<ShardedInterface> interface = RecordedInterface(*module);
  if (!interface) return Internal("the module does not say how it holds its arrays");
  std::vector<std::vector<Literal>> shards;
  for (int64_t partition = 0; partition < whole.header().num_partitions; ++partition) {
    HILO_ASSIGN_OR_RETURN(shards.emplace_back(), ShardArguments(*interface, arguments, partition));
  }
  HILO_ASSIGN_OR_RETURN(const auto results, RunOnPartitions(*module, platform, shards));
  HILO_ASSIGN_OR_RETURN(const Literal got, JoinResults(*interface, results));
  const std::optional<std::string> mismatch = FindMismatch(got, want, bounds);
  return mismatch ? Internal(*mismatch) : absl::OkStatus();
}

class PartitionTest : public testing::TestWithParam<Platform> {
 protected:
  void SetUp() override {
    if (GetParam() == Platform::kCudaSim && !FindCudaToolkit().ok()) {
      GTEST_SKIP() << "there is no CUDA toolkit";
    }
  }

  // How many seeds to try, on the interpreter and on the slower platforms.
  uint64_t Count(uint64_t interpreter, uint64_t cpu, uint64_t simulator) const {
    const bool interprets = GetParam() == Platform::kInterpreter;
    return FromEnvironment("HILO_RANDOM_COUNT", interprets          ? interpreter
                                                : IsGpu(GetParam()) ? simulator
                                                                    : cpu);
  }

  void Check(Module& module, uint64_t seed, const std::vector<Literal>& arguments,
             const ErrorBounds& bounds) {
    Annotator(seed).Annotate(module);
    const char* directory = std::getenv("HILO_RANDOM_DUMP");
    const std::string path = directory ? StrCat(directory, "/", module.name(), seed, ".hlo") : "";
    if (directory) ASSERT_OK(WriteFile(path, Print(module)));  // First, in case of a crash.
    const absl::Status status = PartitionAndCompare(module, arguments, GetParam(), bounds);
    EXPECT_OK(status) << module.name() << ", seed " << seed;
    if (directory && status.ok()) std::filesystem::remove(path);
  }

  const uint64_t first_ = FromEnvironment("HILO_RANDOM_SEED", 0);
};

// These programs have one right value, to the bit.
TEST_P(PartitionTest, RandomProgramsGiveTheResultsOfOneDevice) {
  for (uint64_t seed = first_; seed < first_ + Count(200, 20, 4); ++seed) {
    const std::unique_ptr<Module> module =
        RandomModule(seed, {.steps = 12, .depth = 2, .most_elements = seed % 2 ? 240 : 1000});
    Check(*module, seed, RandomArguments(*module, seed, /*specials=*/seed % 3 == 0),
          {.signed_zeros = true});
  }
}

// What the random programs lack, or seldom have in sizes that a mesh divides.
TEST_P(PartitionTest, WrittenProgramsGiveTheResultsOfOneDevice) {
  ASSERT_OK_AND_ASSIGN(const std::string text, ReadFile("tests/codegen/partition/programs.hlo"));
  for (absl::string_view program : absl::StrSplit(text, "// -----")) {
    for (uint64_t seed = first_; seed < first_ + Count(30, 2, 1); ++seed) {
      const std::unique_ptr<Module> module = ParseOrDie(ToStd(program));
      Shapes shapes;
      for (const Instruction* parameter : module->entry()->parameters()) {
        shapes.push_back(parameter->shape());
      }
      ASSERT_OK_AND_ASSIGN(const std::vector<Literal> arguments, RandomLiterals(shapes, seed));
      Check(*module, seed, arguments, {.absolute = 1e-5, .relative = 1e-5});
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, PartitionTest,
                         testing::Values(Platform::kInterpreter, Platform::kCpu, Platform::kCudaSim,
                                         Platform::kRocmSim),
                         [](const testing::TestParamInfo<Platform>& info) {
                           return absl::StrReplaceAll(ToAbsl(Name(info.param)), {{"-", "_"}});
                         });

}  // namespace
}  // namespace hilo
