#include "runtime/loader/package_path.h"

#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "runtime/loader/vendor_library.h"

namespace hilo {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

class PackagePathTest : public ::testing::Test {
 protected:
  void TearDown() override {
    unsetenv("HILO_PACKAGE_PATH");
    fs::remove_all(root_);
  }

  std::string Touch(const std::string& name) {
    const fs::path path = root_ / name;
    fs::create_directories(path.parent_path());
    const std::ofstream file(path);
    return path;
  }

  void Search(const std::string& first, const std::string& second) {
    const std::string path = (root_ / first).string() + "::" + (root_ / second).string();
    setenv("HILO_PACKAGE_PATH", path.c_str(), /*replace=*/1);
  }

  const fs::path root_ = fs::path(::testing::TempDir()) / ("packages" + std::to_string(getpid()));
};

TEST_F(PackagePathTest, TheInstallPrefixIsAboveTheProgramsFolder) {
  EXPECT_TRUE(fs::exists(fs::path(InstallPrefix()) / "tests" / "runtime_test"));
}

TEST_F(PackagePathTest, FindsFilesInTheOrderOfThePathWhateverTheFoldersAreCalled) {
  const std::string system = Touch("a/nvidia/cu13/bin/ptxas");
  const std::string own = Touch("venv [1]*/nvidia/cuda_nvcc/bin/ptxas");
  Search("venv [1]*", "a");
  EXPECT_THAT(FindInPythonPackages("nvidia/*/bin/ptxas"), ElementsAre(own, system));
  EXPECT_THAT(FindInPythonPackages("nvidia/*/bin/nvcc"), IsEmpty());
}

TEST_F(PackagePathTest, AWheelsLibraryComesBeforeTheSystemsOfTheSameVersion) {
  const std::string library = Touch("a/nvidia/cublas/lib/libcublas.so.12");
  Search("a", "a");
  EXPECT_THAT(VendorLibrary::Candidates("", {"libcublas.so.13", "libcublas.so.12"}),
              ElementsAre("libcublas.so.13", library, "libcublas.so.12"));
  EXPECT_THAT(VendorLibrary::Candidates("/x", {"libcublas.so.12"}),
              ElementsAre("/x/libcublas.so.12"));
}

}  // namespace
}  // namespace hilo
