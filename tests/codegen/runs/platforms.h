// A fixture for what a compiled module does on every platform that needs no GPU.
#ifndef HILO_TESTS_CODEGEN_RUNS_PLATFORMS_H_
#define HILO_TESTS_CODEGEN_RUNS_PLATFORMS_H_

#include <string>
#include <string_view>

#include "codegen/compile.h"
#include "runtime/client.h"
#include "tests/support/parse.h"
#include "tests/support/status_macros.h"

namespace hilo {

class OnEachPlatform : public testing::TestWithParam<Platform> {
 protected:
  static Client MakeClient(ClientOptions options = {}) {
    options.platform = GetParam();
    return Client::Create(options).value();
  }
  static Executable Build(std::string_view text, CompileOptions options = {}) {
    options.platform = GetParam();
    return Compile(*ParseOrDie(text), options).value();
  }
};

inline auto EachPlatform() {
  return testing::Values(Platform::kCpu, Platform::kInterpreter, Platform::kCudaSim,
                         Platform::kRocmSim);
}

inline std::string PlatformName(const testing::TestParamInfo<Platform>& info) {
  return std::string(Name(HardwareOf(info.param)));
}

}  // namespace hilo

#endif  // HILO_TESTS_CODEGEN_RUNS_PLATFORMS_H_
