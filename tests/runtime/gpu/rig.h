// What the tests of the GPU device share.
#ifndef HILO_TESTS_RUNTIME_GPU_RIG_H_
#define HILO_TESTS_RUNTIME_GPU_RIG_H_

#include <cstdlib>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/gpu/device.h"
#include "runtime/gpu/driver.h"
#include "tests/runtime/gpu/test_programs.h"

namespace hilo {

// A device with a program loaded.
struct Rig {
  Rig(const ClientOptions& options, const std::shared_ptr<gpu::Driver>& driver, Command root)
      : devices(CreateGpuDevices(options, driver).value()),
        device(*devices.back()),
        program(MakeProgram(device, std::move(root))),
        loaded(device.Load(program, options.custom_calls).value()) {}

  absl::StatusOr<Ints> Run(Ints memory) { return RunOn(device, *loaded, std::move(memory)); }

  std::vector<std::unique_ptr<Device>> devices;
  Device& device;
  Program program;
  std::unique_ptr<LoadedProgram> loaded;
};

// Sets a variable of the environment for as long as it lives.
class ScopedVariable {
 public:
  ScopedVariable(const char* name, const std::string& value) : name_(name) {
    if (const char* old = std::getenv(name)) old_ = old;
    setenv(name, value.c_str(), /*replace=*/1);
  }
  ~ScopedVariable() { old_ ? setenv(name_, old_->c_str(), /*replace=*/1) : unsetenv(name_); }

 private:
  const char* name_;
  std::optional<std::string> old_;
};

}  // namespace hilo

#endif  // HILO_TESTS_RUNTIME_GPU_RIG_H_
