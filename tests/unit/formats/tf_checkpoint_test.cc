#include "tensor/string_column.h"
#include "tests/unit/formats/checkpoint_testing.h"
#include "tests/unit/formats/tf_test_writer.h"

namespace warmstore {
namespace {

using enum absl::StatusCode;
using enum DType;
using std::string_literals::operator""s;

std::string Encoded(const std::vector<std::string>& strings) {
  StringColumn column;
  for (const std::string& text : strings) column.Append(text);
  return std::string(AsText(AsBytes(column.ends()))) + std::string(AsText(column.bytes()));
}

class TfCheckpointTest : public testing::Test {
 protected:
  std::filesystem::path Write() { return writer_.Write(folder_, "c"); }

  void AddBytes(const Shape& shape, const Box& slice, const std::string& bytes, int shard = 0) {
    writer_.AddSlice("w", kUint8, shape, slice, TfStored::Plain(bytes), shard);
  }

  void AddOneOfEachKind() {
    writer_.Add("floats", kFloat32, {3}, TfStored::Plain(SeededBytes(12)));
    writer_.Add("strings", kString, {3}, TfStored::Strings({"a", "", SeededBytes(130)}));
    writer_.Add("variants", kVariant, {2}, TfStored::Variants({"first", "second"}));
    AddBytes({2, 2}, {{0, 0}, {1, kTfWholeAxis}}, "ab");
    AddBytes({2, 2}, {{1, 0}, {1, kTfWholeAxis}}, "cd");
  }

  static constexpr const char* kData = "c.data-00000-of-00001";
  TemporaryFolder folder_;
  TfTestWriter writer_;
};

TEST_F(TfCheckpointTest, ReadsEveryFixedWidthDTypeOfTensorFlow) {
  Contents expected;
  for (const DTypeTraits& traits : AllDTypes()) {
    if (traits.bits == 0 || traits.dtype >= kFloat8E8m0fnu) continue;
    const std::string bytes = SeededBytes(6 * traits.bits / 8);
    writer_.Add(std::string(traits.name), traits.dtype, {2, 3}, TfStored::Plain(bytes));
    expected[fmt::format("{0} {0} [2, 3]", traits.name)] = bytes;
  }
  ExpectContents(Write(), expected);
}

TEST_F(TfCheckpointTest, ReadsScalarsAndEmptyTensors) {
  writer_.Add("a", kInt16, {}, TfStored::Plain("xy"));
  writer_.Add("b", kInt16, {0, 4}, TfStored::Plain(""));
  writer_.Add("c", kString, {0}, TfStored::Strings({}));
  writer_.Add("d", kVariant, {0}, TfStored::Variants({}));
  ExpectContents(
      Write(),
      {{"a int16 []", "xy"}, {"b int16 [0, 4]", ""}, {"c string [0]", ""}, {"d variant [0]", ""}});
}

TEST_F(TfCheckpointTest, ConvertsStringsAndVariantsLargerThanALoan) {
  std::vector<std::string> items = {SeededBytes(kMaxLoanBytes + 5)};
  for (size_t i = 0; i < kMaxLoanBytes / 8; ++i) items.emplace_back(i % 131, 'a' + i % 26);
  writer_.Add("s", kString, {std::ssize(items)}, TfStored::Strings(items));
  const std::string strings = Encoded(items);
  items.resize(400);
  writer_.Add("v", kVariant, {400}, TfStored::Variants(items));
  ExpectContents(Write(), {{"s string [32769]", strings}, {"v variant [400]", Encoded(items)}});
}

TEST(TfSliceKeyTest, MatchesKeysThatTensorFlowWrote) {
  EXPECT_EQ(TfSliceKey("w", {{0, 0}, {100, kTfWholeAxis}}), "\0w\0\1\1\2\x80\xC0\x64\x80\x7F"s);
  EXPECT_EQ(TfSliceKey("w", {{100, 0}, {300, 3}}), "\0w\0\1\1\2\xC0\x64\xC1\x2C\x80\x83"s);
}

TEST_F(TfCheckpointTest, KeepsSlicesCutOnAnyAxisAndSpreadOverShards) {
  writer_ = TfTestWriter(3);
  AddBytes({3, 3}, {{0, 0}, {kTfWholeAxis, 1}}, "adg", 2);
  AddBytes({3, 3}, {{0, 1}, {1, 2}}, "bc", 0);
  AddBytes({3, 3}, {{1, 1}, {2, 2}}, "efhi", 1);
  writer_.AddSlice("s", kString, {2}, {{0}, {1}}, TfStored::Strings({"x"}));
  writer_.AddSlice("s", kString, {2}, {{1}, {1}}, TfStored::Strings({"yz"}));
  ExpectContents(Write(), {{"w uint8 [3, 3] [0:3, 0:1]", "adg"},
                           {"w uint8 [3, 3] [0:1, 1:3]", "bc"},
                           {"w uint8 [3, 3] [1:3, 1:3]", "efhi"},
                           {"s string [2] [0:1]", Encoded({"x"})},
                           {"s string [2] [1:2]", Encoded({"yz"})}});
}

TEST_F(TfCheckpointTest, RefusesSlicesThatDoNotTileOrAreNotAsListed) {
  AddBytes({4}, {{0}, {2}}, "ab");
  ExpectRefusal(Write(), kDataLoss, "no slice covers [2:4]");
  AddBytes({4}, {{2}, {2}}, "cd");
  const std::string key = TfSliceKey("w", {{2}, {2}});
  writer_.Add(key, kInt8, {2}, TfStored::Plain("cd"));
  ExpectRefusal(Write(), kDataLoss, "another dtype or shape");
  writer_.rows.erase(key);
  ExpectRefusal(Write(), kDataLoss, "slice [2:4] has no entry");
  AddBytes({4}, {{1}, {2}}, "bc");
  ExpectRefusal(Write(), kDataLoss, "overlap");
}

TEST_F(TfCheckpointTest, ChecksSizesWhenOpening) {
  writer_.Add("w", kFloat32, {2}, TfStored::Plain("1234"));
  ExpectRefusal(Write(), kDataLoss, "take 8 bytes, but 4 are stored");
  writer_.Add("w", kString, {int64_t{1} << 50}, TfStored::Strings({"a"}));
  ExpectRefusal(Write(), kDataLoss, "do not add up");
  writer_.Add("w", kUint8, {-1}, TfStored::Plain(""));
  ExpectRefusal(Write(), kDataLoss, "negative");
  writer_.Add("w", kUint8, {1}, TfStored::Plain("a"));
  writer_.rows["w"] += NumberField(4, UINT64_MAX);
  ExpectRefusal(Write(), kDataLoss, "cut off");
  writer_.rows["w"] += NumberField(3, 1);
  ExpectRefusal(Write(), kDataLoss, "shard 1, but there are only 1");
}

TEST_F(TfCheckpointTest, NamesAMissingShard) {
  AddOneOfEachKind();
  const auto prefix = Write();
  std::filesystem::remove(folder_.path() / kData);
  ExpectRefusal(prefix, kNotFound, kData);
}

TEST_F(TfCheckpointTest, NamesTheTensorAndFileThatFailAChecksum) {
  AddOneOfEachKind();
  writer_.shards[0][0] ^= 1;
  const auto prefix = Write();
  ASSERT_OK(OpenCheckpoint(prefix));
  EXPECT_THAT(ReadCheckpoint(prefix), FailsWith(kDataLoss, "tensor \"floats\""));
  EXPECT_THAT(ReadCheckpoint(prefix), FailsWith(kDataLoss, kData));
}

TEST_F(TfCheckpointTest, RefusesWhatItCannotRepresent) {
  writer_.Add("handle", static_cast<DType>(20), {}, TfStored::Plain(""));
  ExpectRefusal(Write(), kUnimplemented, "dtype, number 20");
  writer_.rows[""] += MessageField(3, NumberField(2, 7));
  ExpectRefusal(Write(), kUnimplemented, "version 7");
  writer_.rows[""] = NumberField(1, 1) + NumberField(2, 1);
  ExpectRefusal(Write(), kUnimplemented, "big-endian");
  writer_.rows.erase("");
  ExpectRefusal(Write(), kDataLoss, "no header");
}

TEST_F(TfCheckpointTest, ReadsACompressedIndexOfManyBlocks) {
  for (int i = 0; i < 2000; ++i) writer_.Add(std::to_string(i), kInt8, {}, TfStored::Plain("x"));
  const absl::StatusOr<Contents> plain = ReadCheckpoint(Write());
  ASSERT_OK(plain);
  EXPECT_EQ(plain->size(), 2000);
  const size_t plain_size = writer_.Table().size();
  writer_.options.compression = leveldb::kSnappyCompression;
  EXPECT_LT(writer_.Table().size(), plain_size);
  ExpectContents(Write(), *plain);
}

TEST_F(TfCheckpointTest, DoesNotAllocateTheSizeThatABlockClaims) {
  const std::string table = writer_.Table();
  const auto with_footer = [&](std::string blocks, uint64_t index_size) {
    const size_t footer_start = blocks.size();
    blocks.append(3, '\0');
    AppendVarint(index_size, blocks);
    blocks.resize(footer_start + 40);
    return folder_.Write("c.index", blocks + table.substr(table.size() - 8));
  };
  for (const uint64_t size : {uint64_t{1} << 50, UINT64_MAX - 2}) {
    ExpectRefusal(with_footer("", size), kDataLoss, "outside the file");

    // An index block with a right checksum, which points to such a block.
    std::string handle(1, '\0');
    AppendVarint(size, handle);
    const TfStored block = TfStored::Plain("\0\0"s + static_cast<char>(handle.size()) + handle +
                                           "\0\0\0\0\1\0\0\0\0"s);
    ExpectRefusal(with_footer(block.bytes + block.Crc(), block.bytes.size() - 1), kDataLoss,
                  "outside the file");
  }
  const TfStored snappy = TfStored::Plain("\xff\xff\xff\xff\x0f\1");
  ExpectRefusal(with_footer(snappy.bytes + snappy.Crc(), 5), kDataLoss, "impossible size");
}

TEST_F(TfCheckpointTest, ReadsMoreShardsThanThereAreDescriptors) {
  constexpr int kShards = 2 * FewDescriptors::kLimit;
  writer_ = TfTestWriter(kShards);
  for (int i = 0; i < kShards; ++i) AddBytes({kShards}, {{i}, {1}}, "x", i);
  const auto prefix = Write();
  const FewDescriptors limit;
  EXPECT_OK(ReadCheckpoint(prefix));
}

TEST_F(TfCheckpointTest, RefusesEveryCutWhenOpening) {
  AddOneOfEachKind();
  const auto prefix = Write();
  for (const char* name : {"c.index", kData}) {
    ForEachCut(folder_, name, [&] { ExpectRefusal(prefix, kDataLoss, name); });
  }
}

TEST_F(TfCheckpointTest, AFlippedBitGivesTheRightDataOrDataLoss) {
  AddOneOfEachKind();
  writer_.options.block_size = 100;
  for (const auto compression : {leveldb::kNoCompression, leveldb::kSnappyCompression}) {
    writer_.options.compression = compression;
    const auto prefix = Write();
    const absl::StatusOr<Contents> right = ReadCheckpoint(prefix);
    ASSERT_OK(right);
    ForEachFlip(folder_, "c.index", [&] {
      const absl::StatusOr<Contents> read = ReadCheckpoint(prefix);
      EXPECT_TRUE(read == right || read.status().code() == kDataLoss) << read.status();
    });
    ForEachFlip(folder_, kData,
                [&] { EXPECT_THAT(ReadCheckpoint(prefix), FailsWith(kDataLoss, kData)); });
  }
}

}  // namespace
}  // namespace warmstore
