// The checker kernels against plain loops over decoded values, on every kind of target.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>

#include "codegen/compile.h"
#include "codegen/kernel_set.h"
#include "runtime/checks/check_log.h"
#include "runtime/client.h"
#include "tests/support/parse.h"
#include "tests/support/status_macros.h"

namespace hilo {
namespace {

using enum ElementType;

CheckEntry ExpectedFloatCheck(const Literal& array) {
  CheckEntry entry;
  const auto count = [&](double x) {
    entry.nan_count += std::isnan(x);
    entry.inf_count += std::isinf(x);
    entry.zero_count += x == 0;
    if (!std::isfinite(x)) return;
    entry.min = std::min(entry.min.value_or(x), x);
    entry.max = std::max(entry.max.value_or(x), x);
  };
  for (int64_t i = 0; i < array.shape().element_count(); ++i) {
    count(array.GetComplex(i).real());
    if (IsComplex(array.shape().type())) count(array.GetComplex(i).imag());
  }
  return entry;
}

// As docs/checkers.md defines it.
CheckEntry ExpectedChecksum(const Literal& array) {
  const std::span<const std::byte> bytes = array.bytes();
  CheckEntry entry;
  uint32_t low = 0;
  uint32_t high = 0;
  for (uint32_t i = 0; 4 * size_t{i} < bytes.size(); ++i) {
    uint32_t word = 0;
    std::memcpy(&word, &bytes[4 * size_t{i}], std::min<size_t>(4, bytes.size() - 4 * size_t{i}));
    entry.xor_word ^= word;
    const uint32_t a = word + i * 0x9e3779b9U;
    const uint32_t b = (a ^ a >> 16) * 0xbb67ae85U;
    const uint32_t c = b ^ b >> 15;
    const uint32_t d = c * 0x510e527fU;
    high ^= c;
    low += d ^ d >> 16;
  }
  entry.hash = uint64_t{high} << 32 | low;
  return entry;
}

// Random codes. A third of the arrays have those at the edges of the type too, and a third are
// finite.
Literal RandomCodes(ElementType type, int64_t length, std::mt19937_64& random) {
  const ElementType part = ComponentType(type);
  const int64_t parts = IsComplex(type) ? 2 * length : length;
  Literal array = Literal::Create(Shape(part, {parts})).value();
  const int bits = BitWidth(part);
  const uint64_t mask = ~uint64_t{0} >> (64 - bits);
  const uint64_t top = IsFloat(part) ? EncodeFloat(part, LargestFinite(part)) : mask;
  const uint64_t edges[] = {0, 1, top - 1, top, top + 1, top + 2, mask >> 1};
  const uint64_t style = random() % 3;
  const bool has_edges = style == 0;
  for (int64_t i = 0; i < parts; ++i) {
    uint64_t code = random();
    if (has_edges && code % 4 == 0)
      code = edges[random() % std::size(edges)] | random() << (bits - 1);
    array.SetBits(i, code & mask);
    if (style == 1 && IsFloat(part) && !std::isfinite(array.GetDouble(i))) array.SetBits(i, 0);
  }
  return array.WithShape(Shape(type, {length}));
}

// Around the sizes of a vector, a load by a warp of either width, a load by a block, and all of a
// block's loads in flight, which are also a CPU's task. The last needs several of those.
Int64s Lengths(ElementType type) {
  Int64s lengths = {0, 1, 2, 3, 31, 33, 63, 65};
  for (const int64_t bytes : {16, 32, 64, 256, 512, 1024, 4096, 16384}) {
    for (const int64_t more : {-1, 0, 1}) lengths.push_back(bytes / ByteWidth(type) + more);
  }
  lengths.push_back(40'003 / ByteWidth(type));
  return lengths;
}

class CheckKernelsTest : public testing::TestWithParam<CompileOptions> {
 protected:
  void SetUp() override {
    const absl::Status status = DescribeTarget(GetParam()).status();
    if (GetParam().platform == Platform::kCudaSim && !status.ok()) GTEST_SKIP() << status;
  }

  static absl::StatusOr<CheckLog> Run(std::string_view text, const std::vector<Literal>& arguments,
                                      CheckKind kind) {
    CompileOptions options = GetParam();
    (kind == CheckKind::kFloat ? options.float_check : options.checksums) = true;
    HILO_ASSIGN_OR_RETURN(const Executable executable, Compile(*ParseOrDie(text), options));
    ClientOptions client_options = {
        .platform = options.platform, .arch = options.arch, .threads = 3, .sim_counters = false};
    HILO_RETURN_IF_ERROR(client_options.custom_calls.RegisterHostCall(
        "use", options.platform, [](const CustomCallArguments&) { return absl::OkStatus(); }));
    HILO_ASSIGN_OR_RETURN(const Client client, Client::Create(client_options));
    CheckLog log;
    HILO_RETURN_IF_ERROR(client.Run(executable, arguments, {.check_log = &log}).status());
    return log;
  }

  // One entry for each array, as the input of one command.
  static absl::StatusOr<std::vector<CheckEntry>> Check(const std::vector<Literal>& arrays,
                                                       CheckKind kind) {
    std::string text = "ENTRY main {\n";
    std::vector<std::string> names;
    for (const Literal& array : arrays) {
      const size_t i = names.size();
      StrAppend(text, names.emplace_back(StrCat("p", i)), " = ", array.shape(), " parameter(", i,
                ")\n");
    }
    StrAppend(text, "ROOT use = () custom-call(", StrJoin(names),
              "), custom_call_target=\"use\", custom_call_has_side_effect=true\n}");
    HILO_ASSIGN_OR_RETURN(CheckLog log, Run(text, arrays, kind));
    for (CheckEntry& entry : log.entries) entry.site = 0;
    return log.entries;
  }

  static void ExpectReference(const std::vector<Literal>& arrays, CheckKind kind) {
    ASSERT_OK_AND_ASSIGN(const std::vector<CheckEntry> entries, Check(arrays, kind));
    ASSERT_EQ(entries.size(), arrays.size());
    for (size_t i = 0; i < arrays.size(); ++i) {
      const CheckEntry want =
          kind == CheckKind::kFloat ? ExpectedFloatCheck(arrays[i]) : ExpectedChecksum(arrays[i]);
      EXPECT_TRUE(entries[i] == want)
          << arrays[i].shape().ToString() << ": got " << DescribeValues(kind, entries[i])
          << ", want " << DescribeValues(kind, want);
    }
  }

  std::mt19937_64 random_{1};
};

TEST_P(CheckKernelsTest, FloatCheckOfEveryTypeAndLength) {
  std::vector<Literal> arrays;
  for (const ElementType type : AllArrayTypes()) {
    if (!IsFloat(ComponentType(type))) continue;
    for (const int64_t length : Lengths(type)) arrays.push_back(RandomCodes(type, length, random_));
    for (const double value : {std::nan(""), -HUGE_VAL, -0.0, -2.0}) {
      arrays.push_back(Literal::FromDoubles(Shape(type, {3}), {value, value, value}));
    }
    // One of several tasks has a value that is not finite.
    std::vector<double> mostly_finite(40'003 / ByteWidth(type), 1);
    mostly_finite[mostly_finite.size() / 2] = -HUGE_VAL;
    arrays.push_back(Literal::FromDoubles(Shape(type, {std::ssize(mostly_finite)}), mostly_finite));
    if (BitWidth(type) > 16) continue;
    Literal& all = arrays.emplace_back(Literal::Create(Shape(type, {1 << BitWidth(type)})).value());
    for (int64_t code = 0; code < all.shape().element_count(); ++code) all.SetBits(code, code);
  }
  ExpectReference(arrays, CheckKind::kFloat);
}

TEST_P(CheckKernelsTest, ChecksumOfEveryTypeAndLength) {
  std::vector<Literal> arrays;
  for (const ElementType type : AllArrayTypes()) {
    const bool has_all_lengths = type == kU8 || type == kBF16 || type == kF32 || type == kC128;
    for (const int64_t length : has_all_lengths ? Lengths(type) : Int64s{0, 1, 67, 1027}) {
      arrays.push_back(RandomCodes(type, length, random_));
    }
  }
  for (int64_t bytes = 4; bytes < 70; ++bytes) arrays.push_back(RandomCodes(kU8, bytes, random_));
  ExpectReference(arrays, CheckKind::kChecksum);
}

// More than the blocks of the smaller GPUs take in one trip, and enough for all threads of a CPU.
TEST_P(CheckKernelsTest, LargeArray) {
  const std::vector<Literal> arrays = {RandomCodes(kF32, 700'001, random_)};
  ExpectReference(arrays, CheckKind::kFloat);
  ExpectReference(arrays, CheckKind::kChecksum);
}

TEST_P(CheckKernelsTest, TwoSwappedElementsChangeTheHash) {
  std::vector<Literal> arrays = {RandomCodes(kU32, 9000, random_)};
  for (const int64_t other : {1, 4, 16, 32, 64, 256, 1024, 4096, 8192, 8999}) {
    Literal swapped = arrays[0];
    swapped.SetBits(0, arrays[0].GetBits(other));
    swapped.SetBits(other, arrays[0].GetBits(0));
    if (swapped != arrays[0]) arrays.push_back(swapped);
  }
  ASSERT_GT(arrays.size(), 8);
  ASSERT_OK_AND_ASSIGN(const std::vector<CheckEntry> entries, Check(arrays, CheckKind::kChecksum));
  ASSERT_EQ(entries.size(), arrays.size());
  for (size_t i = 1; i < entries.size(); ++i) {
    EXPECT_EQ(entries[i].xor_word, entries[0].xor_word);
    EXPECT_NE(entries[i].hash, entries[0].hash);
  }
}

// The NaN is gone again one trip later.
TEST_P(CheckKernelsTest, NanLateInALongLoopIsInTheLog) {
  constexpr std::string_view kModule = R"(
    more {
      state = (s32[], f32[]) parameter(0)
      i = s32[] get-tuple-element(state), index=0
      ROOT less = pred[] compare(i, s32[] constant(100000)), direction=LT
    }
    step {
      state = (s32[], f32[]) parameter(0)
      i = s32[] get-tuple-element(state), index=0
      distance = f32[] convert(s32[] subtract(i, s32[] constant(99000)))
      ratio = f32[] divide(distance, distance)
      ROOT next = (s32[], f32[]) tuple(s32[] add(i, s32[] constant(1)), ratio)
    }
    ENTRY main {
      start = (s32[], f32[]) tuple(s32[] constant(0), f32[] constant(1))
      ROOT loop = (s32[], f32[]) while(start), condition=more, body=step
    })";
  ASSERT_OK_AND_ASSIGN(const CheckLog log, Run(kModule, {}, CheckKind::kFloat));
  std::vector<Int64s> trips_with_nan;
  Int64s trips;
  for (const CheckEntry& entry : log.entries) {
    if (log.site(entry).place.instruction != "ratio" || log.site(entry).role == CheckRole::kInput)
      continue;
    if (entry.nan_count > 0) trips_with_nan.push_back(entry.iterations);
    trips.push_back(entry.iterations.at(0));
  }
  EXPECT_THAT(trips_with_nan, testing::ElementsAre(Int64s{99000}));
  for (int64_t trip = 0; trip < 100000; trip += 4096) EXPECT_THAT(trips, testing::Contains(trip));
  EXPECT_EQ(trips.back(), 99999);
}

// The GPUs have warps of 32, 64 and 32 lanes.
std::vector<CompileOptions> Targets() {
  std::vector<CompileOptions> targets = {{Platform::kCpu},
                                         {Platform::kCudaSim, "sm_87"},
                                         {Platform::kRocmSim, "gfx942"},
                                         {Platform::kRocmSim, "gfx1200"}};
#ifdef __x86_64__
  targets.push_back({Platform::kCpu, "core2"});  // It has the narrowest vectors, and no masks.
#endif
  return targets;
}

INSTANTIATE_TEST_SUITE_P(, CheckKernelsTest, testing::ValuesIn(Targets()), [](const auto& test) {
  return test.param.arch.empty() ? "host" : test.param.arch;
});

}  // namespace
}  // namespace hilo
