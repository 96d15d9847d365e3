#include "ir/formats/file.h"

#include <sys/resource.h>
#include <unistd.h>

#include <filesystem>

#include "ir/formats/npz_ranks.h"
#include "ir/formats/parser.h"
#include "tests/support/status_macros.h"

namespace hilo {
namespace {

namespace fs = std::filesystem;

class File : public testing::Test {
 protected:
  File() { fs::create_directories(directory_); }
  ~File() override { fs::remove_all(directory_); }

  const fs::path directory_ = fs::temp_directory_path() / StrCat("hilo_file_test_", getpid());
  const std::string path_ = directory_ / "out";
};

TEST_F(File, CarriesArgumentsThroughAnArchive) {
  ASSERT_OK_AND_ASSIGN(const auto module, ParseModule("y = tuple(bf16[2] a, s32[] b)"));
  ASSERT_OK_AND_ASSIGN(const Literal both, ParseLiteral("(bf16[2] {1, -2}, s32[] 3)"));
  ASSERT_OK(WriteNpz(path_, both));
  ASSERT_OK_AND_ASSIGN(const std::vector<NamedArray> arrays, ReadArrays(path_));
  ASSERT_OK_AND_ASSIGN(const auto arguments, MatchArguments(arrays, *module->entry()));
  EXPECT_TRUE(arguments == both.elements());
  EXPECT_ERROR(WriteNpy(path_, both), "holds one array");
}

TEST_F(File, GivesOneRankItsSliceOfArraysInEitherOrder) {
  const auto slice = [&](RankSlice own) { return ReadArraySlices(path_, own).value().at(0).value; };
  const auto integers = [](const Int64s& sizes, const Int64s& values) {
    return Literal::FromIntegers(Shape(ElementType::kS16, sizes), values);
  };
  ASSERT_OK(WriteNpz(path_, std::vector{integers({2}, {1, 2}), integers({2}, {3, 4})}));
  EXPECT_TRUE(slice({1, 2}) == integers({2}, {3, 4}));
  EXPECT_ERROR(ReadArraySlices(path_, {0, 3}), "a leading axis of 3");

  std::string npy = SerializeNpy(integers({2, 2, 3}, Sequence(12)));
  ASSERT_OK(WriteFile(path_, npy.replace(npy.find("False"), 5, "True ")));
  EXPECT_TRUE(slice({1, 2}) == integers({2, 3}, {1, 5, 9, 3, 7, 11}));
}

TEST_F(File, ReplacingKeepsLinksAndPermissions) {
  ASSERT_OK(WriteFile(path_, "old"));
  fs::permissions(path_, fs::perms::owner_all);
  fs::create_symlink("out", directory_ / "link");
  ASSERT_OK(WriteFile(directory_ / "link", "new"));
  EXPECT_EQ(ReadFile(path_).value(), "new");
  EXPECT_TRUE(fs::is_symlink(directory_ / "link"));
  EXPECT_EQ(fs::status(path_).permissions(), fs::perms::owner_all);
}

TEST_F(File, FailedWriteLeavesTheOldFileAndNothingElse) {
  ASSERT_OK(WriteFile(path_, "old"));
  rlimit before = {};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit small = {100, before.rlim_max};
  setrlimit(RLIMIT_FSIZE, &small);
  const absl::Status status = WriteFile(path_, std::string(1000, 'x'));
  setrlimit(RLIMIT_FSIZE, &before);
  EXPECT_ERROR(status, "File too large");
  EXPECT_EQ(ReadFile(path_).value(), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(directory_), {}), 1);
}

TEST_F(File, PipesAreWrittenInPlace) {
  int ends[2];
  ASSERT_EQ(pipe(ends), 0);
  EXPECT_OK(WriteFile(StrCat("/dev/fd/", ends[1]), "through"));
  close(ends[1]);
  EXPECT_EQ(ReadFile(StrCat("/dev/fd/", ends[0])).value(), "through");
  close(ends[0]);
}

TEST_F(File, ErrorsNameThePathAndTheCause) {
  EXPECT_ERROR(ReadFile(path_), StrCat("cannot read ", path_, ": No such file"));
  EXPECT_ERROR(ReadFile(directory_), "Is a directory");
  EXPECT_ERROR(WriteFile(directory_, "x"), "Is a directory");
  EXPECT_ERROR(WriteFile(directory_ / "absent" / "out", "x"), "No such file");
  EXPECT_ERROR(ReadFile("/dev/zero", 1000), "too large");
}

}  // namespace
}  // namespace hilo
