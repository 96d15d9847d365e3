// Runs a module's GPU kernels on the simulators, against the interpreter.
#ifndef HILO_TESTS_CODEGEN_GPU_SIMULATED_RUN_H_
#define HILO_TESTS_CODEGEN_GPU_SIMULATED_RUN_H_

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <random>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "gtest/gtest.h"
#include "ir/compare_literals.h"
#include "ir/literal.h"
#include "runtime/compile_options.h"
#include "runtime/simulator_counters.h"

namespace hilo {

struct RunOptions {
  // Arguments are whole numbers from `least` to `most`, so sums are exact in any order.
  int64_t least = -4;
  int64_t most = 4;
  std::vector<Literal> arguments;  // Used instead, if there are any.
  ErrorBounds bounds;
  bool fast_math = false;
  std::optional<int> staged_fusions;  // How many the passes must make.
};

// For a test that chooses its own platform and architecture.
class SimulatedRunOn : public testing::Test {
 protected:
  bool Choose(const CompileOptions& target);  // False if that is CUDA, and there is no toolkit.

  // `entry` is the body of the entry computation. It may call Reducers() and `computations`.
  SimulatorCounters ExpectAgreement(std::string_view entry, const RunOptions& options = {},
                                    std::string_view computations = {});

 private:
  CompileOptions target_;
};

// Its parameter is a platform and an architecture.
class SimulatedRun : public SimulatedRunOn, public testing::WithParamInterface<CompileOptions> {
 protected:
  void SetUp() override;
};

class Choices {
 public:
  explicit Choices(uint64_t seed) : random_(seed) {}

  template <typename T>
  T Of(std::initializer_list<T> options) {
    return options.begin()[random_() % options.size()];
  }

 private:
  std::mt19937_64 random_;
};

// The same, on an architecture for each family of matrix instructions.
class MatrixUnits : public SimulatedRun {
 protected:
  // Each architecture has seeds of its own. HILO_RANDOM_SEED and HILO_RANDOM_COUNT choose others.
  static void ForEachSeed(int count, absl::FunctionRef<void(Choices&)> test);
};

}  // namespace hilo

#endif  // HILO_TESTS_CODEGEN_GPU_SIMULATED_RUN_H_
