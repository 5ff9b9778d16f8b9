#include "client/formats/tf_writer.h"

#include "client/formats/tf_data.h"
#include "tests/unit/formats/export_testing.h"
#include "tests/unit/formats/tf_test_writer.h"

namespace warmstore {
namespace {

using enum absl::StatusCode;
using enum DType;

std::string Encoding(const std::vector<uint64_t>& ends, const std::string& bytes) {
  return std::string(AsText(AsBytes(ends))) + bytes;
}

class TfWriterTest : public testing::Test {
 protected:
  absl::Status Write(const std::string& path, const ExportOptions& options = {}) const {
    return WriteTfCheckpoint(folder_.path() / path, tensors_, options);
  }

  TemporaryFolder folder_;
  std::vector<TensorSource> tensors_ = {SeededSource("w", kFloat32, {2, 3})};
};

TEST_F(TfWriterTest, RoundTripsEveryDTypeOfTensorFlow) {
  for (const DTypeTraits& traits : AllDTypes()) {
    if (!IsTfDType(traits.dtype)) continue;
    const std::string name(traits.name);
    tensors_.push_back(SourceOf("empty " + name, traits.dtype, {2, 0}, ""));
    tensors_.push_back(traits.bits != 0 ? SeededSource(name, traits.dtype, {})
                                        : SourceOf(name, traits.dtype, {}, Encoding({2}, "ab")));
  }
  tensors_.push_back(SeededSource("large", kUint8, {3'000'001}));
  ASSERT_OK(Write("c"));
  EXPECT_EQ(NamesIn(folder_), (Names{"c.data-00000-of-00001", "c.index"}));
  ExpectContents(folder_.path() / "c", ContentsOf(tensors_));
}

TEST_F(TfWriterTest, StoresStringsAndVariantsHoweverTheirBytesAreCut) {
  const std::vector<std::string> elements = {"", "a", SeededBytes(200), "", ""};
  const std::string encoding = Encoding({0, 1, 201, 201, 201}, "a" + elements[2]);
  for (const size_t piece : {1, 7, 8, 41, 1000}) {
    tensors_ = {SourceOf("s", kString, {5}, encoding, piece),
                SourceOf("v", kVariant, {5}, encoding, piece)};
    ASSERT_OK(Write("c", {.overwrite = true}));
    EXPECT_EQ(folder_.Read("c.data-00000-of-00001"),
              TfStored::Strings(elements).bytes + TfStored::Variants(elements).bytes);
    ExpectContents(folder_.path() / "c", ContentsOf(tensors_));
  }
}

TEST_F(TfWriterTest, AFolderGetsAStateFileWithARelativePath) {
  folder_.Write("existing/notes.txt", "");
  ASSERT_OK(Write("slash/"));
  ASSERT_OK(Write("existing"));
  ASSERT_OK(Write("files", {.files = {{"vocab.txt", "a\n"}}}));
  for (const std::string name : {"slash", "existing", "files"}) {
    EXPECT_TRUE(
        folder_.Read(name + "/checkpoint").starts_with("model_checkpoint_path: \"model.ckpt\"\n"));
    ExpectContents(folder_.path() / name, ContentsOf(tensors_));
  }
  EXPECT_EQ(folder_.Read("files/vocab.txt"), "a\n");
}

TEST_F(TfWriterTest, OverwritingRemovesOnlyTheShardsOfItsPrefix) {
  folder_.Write("c.data-00001-of-00002", "");
  folder_.Write("c2.data-00001-of-00002", "");
  EXPECT_THAT(Write("c"), FailsWith(kAlreadyExists, "c.data-00001-of-00002"));
  ASSERT_OK(Write("c", {.overwrite = true}));
  EXPECT_EQ(NamesIn(folder_),
            (Names{"c.data-00000-of-00001", "c.index", "c2.data-00001-of-00002"}));
}

TEST_F(TfWriterTest, AFailureLeavesNothing) {
  tensors_.push_back(FailingSource("last"));
  EXPECT_THAT(Write("out/c"), FailsWith(kUnavailable, "last"));
  for (const DType dtype : {kString, kVariant}) {
    for (const std::vector<uint64_t>& ends : {std::vector<uint64_t>{2, 1}, {1, 4}, {1, 2}}) {
      tensors_ = {SourceOf("s", dtype, {2}, Encoding(ends, "abc"))};
      EXPECT_THAT(Write("c"), FailsWith(kDataLoss, "\"s\": the ends"));
    }
  }
  EXPECT_EQ(NamesIn(folder_), Names{});
}

TEST_F(TfWriterTest, RefusesBeforeAskingForBytes) {
  tensors_ = {NeverAsked(tensors_[0])};
  EXPECT_THAT(Write("c", {.files = {{"checkpoint", ""}}}),
              FailsWith(kInvalidArgument, "two files"));
  tensors_.push_back(SeededSource("scale", kFloat8E8m0fnu, {1}));
  EXPECT_THAT(Write("c"), FailsWith(kInvalidArgument, "\"scale\" is float8_e8m0fnu"));
  tensors_[1] = SeededSource("", kUint8, {1});
  EXPECT_THAT(Write("c"), FailsWith(kInvalidArgument, "named"));
  EXPECT_EQ(NamesIn(folder_), Names{});
}

}  // namespace
}  // namespace warmstore
