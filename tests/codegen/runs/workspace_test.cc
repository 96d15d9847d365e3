// The memory that the CPU's sorts and FFTs work in is counted, and ends with the run.
#include "tests/codegen/runs/platforms.h"

namespace hilo {
namespace {

constexpr std::string_view kSort = R"(
  less {
    a = f32[] parameter(0)
    b = f32[] parameter(1)
    ROOT is_less = pred[] compare(a, b), direction=LT, type=TOTALORDER
  }
  ENTRY main {
    x = f32[100000] parameter(0)
    ROOT y = f32[100000] sort(x), dimensions={0}, to_apply=less
  })";

// Saved executables have this call, which the host library runs.
constexpr std::string_view kFft = R"(
  ENTRY main {
    x = c64[10007] parameter(0)
    ROOT y = c64[10007] custom-call(x), custom_call_target="hilo.fft", backend_config="FFT 1"
  })";

TEST(WorkingMemory, IsWithinTheLimitAndTheSameForAnyNumberOfIdleThreads) {
  for (const std::string_view text : {kSort, kFft}) {
    SCOPED_TRACE(text);
    ASSERT_OK_AND_ASSIGN(const Executable executable, Compile(*ParseOrDie(text), {}));
    const Shape shape = executable.source().entry()->root()->shape().WithoutLayouts();
    const std::vector<Literal> arguments = {Literal::Create(shape).value()};
    const int64_t planned = 2 * shape.byte_size() + executable.temp_bytes();

    const Client alone = Client::Create({.threads = 1}).value();
    ASSERT_OK(alone.Run(executable, arguments));
    const int64_t peak = alone.peak_bytes_in_use();
    EXPECT_GT(peak, planned);
    EXPECT_EQ(alone.bytes_in_use(), 0);

    const auto run_within = [&](int64_t limit) {
      return Client::Create({.memory_limit = limit, .threads = 16})->Run(executable, arguments);
    };
    EXPECT_OK(run_within(peak));
    EXPECT_ERROR(run_within(peak - 1), "Out of memory allocating");
  }
}

}  // namespace
}  // namespace hilo
