#include "client/formats/staged_files.h"

#include <sys/stat.h>

#include "tests/unit/formats/export_testing.h"

namespace warmstore {
namespace {

namespace fs = std::filesystem;
using enum absl::StatusCode;
using std::string_literals::operator""s;

class StagedFilesTest : public testing::Test {
 protected:
  // Plans "a", and then "b" from `write`.
  FilePlan Plan(const std::string& folder, ByteSource write) const {
    return {folder_.path() / folder, {PlannedFile::Holding("a", "new"), {"b", std::move(write)}}};
  }

  TemporaryFolder folder_;
};

TEST_F(StagedFilesTest, ReplacesOneFileOnlyWhenAsked) {
  const fs::path path = folder_.path() / "report.html";
  ASSERT_OK(WriteStagedFile(path, "first", false));
  EXPECT_THAT(WriteStagedFile(path, "second", false), FailsWith(kAlreadyExists, "report.html"));
  EXPECT_EQ(folder_.Read("report.html"), "first");
  ASSERT_OK(WriteStagedFile(path, "third", true));
  EXPECT_EQ(folder_.Read("report.html"), "third");
  EXPECT_EQ(NamesIn(folder_), Names{"report.html"});
}

TEST_F(StagedFilesTest, ANewFolderAppearsOnlyWhenComplete) {
  ASSERT_OK(WriteStagedFiles(Plan("x/y/./", [&](ByteSink&) {
    EXPECT_FALSE(fs::exists(folder_.path() / "x/y"));
    return absl::OkStatus();
  })));
  EXPECT_EQ(NamesIn(folder_), (Names{"x", "x/y", "x/y/a", "x/y/b"}));
}

TEST_F(StagedFilesTest, AFailureRemovesTheFoldersThatItMade) {
  EXPECT_THAT(WriteStagedFiles(Plan("x/y/z", [](ByteSink&) { return Cancelled("stop"); })),
              FailsWith(kCancelled, "stop"));
  EXPECT_EQ(NamesIn(folder_), Names{});
}

TEST_F(StagedFilesTest, KeepsAFileThatAppearsWhileWriting) {
  const auto intrude = [&](ByteSink&) {
    folder_.Write("out/b", "theirs");
    return absl::OkStatus();
  };
  EXPECT_THAT(WriteStagedFiles(Plan("out", intrude)), FailsWith(kAlreadyExists, "out/b"));
  EXPECT_EQ(NamesIn(folder_), (Names{"out", "out/b"}));
  EXPECT_EQ(folder_.Read("out/b"), "theirs");
}

TEST_F(StagedFilesTest, PutsOldFilesBackIfARenameFails) {
  folder_.Write("a", "old a");
  folder_.Write("b", "old b");
  FilePlan plan = Plan("", [&](ByteSink&) {
    for (const std::string& name : NamesIn(folder_)) {
      if (name.ends_with("/b")) fs::remove(folder_.path() / name);
    }
    return absl::OkStatus();
  });
  plan.overwrite = true;
  EXPECT_THAT(WriteStagedFiles(plan), FailsWith(kNotFound, "cannot create"));
  EXPECT_EQ(NamesIn(folder_), (Names{"a", "b"}));
  EXPECT_EQ(folder_.Read("a") + folder_.Read("b"), "old aold b");
}

TEST_F(StagedFilesTest, ReplacesALinkAndNotItsTarget) {
  fs::create_symlink(folder_.Write("blob", "shared"), folder_.path() / "link");
  ASSERT_OK(WriteStagedFile(folder_.path() / "link", "new", true));
  EXPECT_EQ(folder_.Read("blob"), "shared");
  EXPECT_EQ(folder_.Read("link"), "new");
}

TEST_F(StagedFilesTest, NeverReplacesAFolderOrAPipe) {
  folder_.Write("sub/file", "");
  ASSERT_EQ(mkfifo((folder_.path() / "pipe").c_str(), 0600), 0);
  const auto write = [&](const char* name) {
    return WriteStagedFile(folder_.path() / name, "", true);
  };
  EXPECT_THAT(write("sub"), FailsWith(kFailedPrecondition, "is a folder"));
  EXPECT_THAT(write("pipe"), FailsWith(kFailedPrecondition, "is a pipe"));
  EXPECT_THAT(write("sub/file/x"), FailsWith(kFailedPrecondition, "is not a folder"));
  EXPECT_THAT(write("sub/"), FailsWith(kInvalidArgument, "file name"));
  EXPECT_EQ(NamesIn(folder_), (Names{"pipe", "sub", "sub/file"}));
}

TEST_F(StagedFilesTest, RefusesNamesThatAreNotOneComponent) {
  for (const std::string& name : {""s, "."s, ".."s, "../x"s, "x/y"s, "x\0y"s, std::string(256, 'x'),
                                  (folder_.path() / "x").native()}) {
    EXPECT_THAT(WriteStagedFiles({folder_.path() / "out", {PlannedFile::Holding(name, "")}}),
                FailsWith(kInvalidArgument, "plain file name"));
  }
  EXPECT_EQ(NamesIn(folder_), Names{});
}

}  // namespace
}  // namespace warmstore
