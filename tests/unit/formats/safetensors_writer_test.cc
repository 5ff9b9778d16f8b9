#include "client/formats/safetensors_writer.h"

#include "client/formats/safetensors_layout.h"
#include "tests/unit/formats/export_testing.h"

namespace warmstore {
namespace {

using enum absl::StatusCode;
using enum DType;

class SafetensorsWriterTest : public testing::Test {
 protected:
  absl::Status Write(const ExportOptions& options = {}) const {
    return WriteSafetensorsFolder(folder_.path(), tensors_, options);
  }

  TemporaryFolder folder_;
  std::vector<TensorSource> tensors_ = {SeededSource("a", kUint8, {30}),
                                        SeededSource("b", kUint8, {4}),
                                        SeededSource("c", kUint8, {6})};
};

TEST_F(SafetensorsWriterTest, RoundTripsEveryDTypeAndOddNames) {
  for (const auto& [name, dtype] : kSafetensorsDTypes) {
    tensors_.push_back(SeededSource(std::string(name), dtype, {3, 4}));
  }
  tensors_.push_back(SeededSource("\"\\\n\x01é", kFloat32, {}));
  tensors_.push_back(SeededSource("empty", kInt64, {0, 3}));
  tensors_.push_back(SeededSource("large", kUint8, {3'000'001}));
  const auto path = folder_.path() / "w.safetensors";
  ASSERT_OK(WriteSafetensorsFile(path, tensors_, {.metadata = {{"format", "x"}, {"k", "\t"}}}));
  ExpectContents(path, ContentsOf(tensors_));
  EXPECT_EQ(OpenCheckpoint(path)->metadata, (Contents{{"format", "pt"}, {"k", "\t"}}));
}

TEST_F(SafetensorsWriterTest, AlignsTensorsByAskingInTheAnnouncedOrder) {
  tensors_.push_back(SeededSource("wide", kFloat64, {2}));
  std::vector<size_t> asked;
  for (size_t i = 0; i < tensors_.size(); ++i) {
    ByteSource& write = tensors_[i].slices[0].write;
    write = [&asked, i, inner = write](ByteSink& sink) {
      asked.push_back(i);
      return inner(sink);
    };
  }
  ASSERT_OK(Write());
  EXPECT_EQ(asked, (std::vector<size_t>{3, 0, 1, 2}));
  EXPECT_EQ(asked, SafetensorsWriteOrder(tensors_));
  EXPECT_EQ(folder_.Read("model.safetensors").find(SeededBytes(16)) % 8, 0U);
}

TEST_F(SafetensorsWriterTest, ShardsPastTheLimit) {
  ASSERT_OK(Write({.max_shard_bytes = 10, .files = {{"config.json", "{}"}}}));
  EXPECT_EQ(NamesIn(folder_),
            (Names{"config.json", "model-00001-of-00002.safetensors",
                   "model-00002-of-00002.safetensors", "model.safetensors.index.json"}));
  EXPECT_EQ(folder_.Read("config.json"), "{}");
  ExpectContents(folder_.path(), ContentsOf(tensors_));
}

TEST_F(SafetensorsWriterTest, OverwritingRemovesOnlyTheEarlierExport) {
  folder_.Write("notes.txt", "mine");
  ASSERT_OK(Write({.max_shard_bytes = 1}));
  EXPECT_THAT(Write(), FailsWith(kAlreadyExists, "model-00001-of-00003"));
  ASSERT_OK(Write({.overwrite = true}));
  EXPECT_EQ(NamesIn(folder_), (Names{"model.safetensors", "notes.txt"}));
  ASSERT_OK(Write({.overwrite = true, .max_shard_bytes = 10}));
  EXPECT_FALSE(NamesIn(folder_).contains("model.safetensors"));
}

TEST_F(SafetensorsWriterTest, AFailedOverwriteKeepsTheEarlierExport) {
  ASSERT_OK(Write());
  const Contents before = ContentsOf(tensors_);
  tensors_.push_back(FailingSource("last"));
  EXPECT_THAT(Write({.overwrite = true, .max_shard_bytes = 1}), FailsWith(kUnavailable, "last"));
  EXPECT_EQ(NamesIn(folder_), Names{"model.safetensors"});
  ExpectContents(folder_.path(), before);
}

TEST_F(SafetensorsWriterTest, CatchesASourceOfTheWrongLength) {
  tensors_[1].slices[0].write = tensors_[2].slices[0].write;
  EXPECT_THAT(Write(), FailsWith(kDataLoss, "more bytes"));
  tensors_[0].slices[0].write = tensors_[2].slices[0].write;
  EXPECT_THAT(Write(), FailsWith(kDataLoss, "6 of 30 bytes"));
  EXPECT_EQ(NamesIn(folder_), Names{});
}

TEST_F(SafetensorsWriterTest, RefusesBeforeAskingForBytes) {
  tensors_ = {NeverAsked(tensors_[0])};
  const auto refused = [](const char* text) { return FailsWith(kInvalidArgument, text); };
  EXPECT_THAT(Write({.max_shard_bytes = 0}), refused("max_shard_bytes"));
  EXPECT_THAT(Write({.metadata = {{"k", "\xff"}}}), refused("UTF-8"));
  EXPECT_THAT(Write({.files = {{"x/config.json", ""}}}), refused("plain file name"));
  EXPECT_THAT(Write({.files = {{"model.safetensors.index.json", ""}}}), refused("mistaken"));
  const auto with = [&](const TensorSource& tensor) {
    return WriteSafetensorsFolder(folder_.path(), std::vector{tensors_[0], tensor});
  };
  EXPECT_THAT(with(SourceOf("s", kString, {0}, "")), refused("\"s\" is string"));
  EXPECT_THAT(with(SeededSource("z", kComplex128, {1})), refused("\"z\" is complex128"));
  EXPECT_THAT(with(SeededSource("__metadata__", kUint8, {1})), refused("named"));
  EXPECT_THAT(with(SeededSource("\xff", kUint8, {1})), refused("named"));
  EXPECT_THAT(with(tensors_[0]), refused("two tensors"));
  EXPECT_THAT(with(SourceOf("w", kInt32, {1}, "abc")), refused("cannot take 3 bytes"));
  EXPECT_THAT(with({"w", kInt32, {1}, {}}), refused("one slice"));
  EXPECT_EQ(NamesIn(folder_), Names{});
}

}  // namespace
}  // namespace warmstore
