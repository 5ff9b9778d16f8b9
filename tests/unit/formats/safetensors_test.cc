#include "tests/unit/formats/checkpoint_testing.h"

namespace warmstore {
namespace {

using enum absl::StatusCode;

std::string Entry(std::string_view name, std::string_view dtype, std::string_view shape, int begin,
                  int end) {
  return fmt::format(R"("{}":{{"dtype":"{}","shape":{},"data_offsets":[{},{}]}})", name, dtype,
                     shape, begin, end);
}

std::string FileOf(const std::string& header, const std::string& data) {
  std::string file;
  AppendLittleEndian<uint64_t>(header.size(), file);
  return file + header + data;
}

class SafetensorsTest : public testing::Test {
 protected:
  std::filesystem::path Write(const std::string& entries, const std::string& data) {
    return folder_.Write("m.safetensors", FileOf("{" + entries + "}", data));
  }

  // A file with one tensor, whose bytes are "x".
  std::filesystem::path WriteShard(const std::string& file, const std::string& tensor) {
    const std::string metadata = R"({"__metadata__":{"format":"pt"},)";
    return folder_.Write(file, FileOf(metadata + Entry(tensor, "U8", "[]", 0, 1) + "}", "x"));
  }

  std::filesystem::path WriteIndex(const std::string& weight_map,
                                   const std::string& stem = "model") {
    return folder_.Write(stem + ".safetensors.index.json",
                         R"({"metadata":{"total_size":2},"weight_map":{)" + weight_map + "}}");
  }

  const Contents both_ = {{"a uint8 []", "x"}, {"b uint8 []", "x"}};
  TemporaryFolder folder_;
};

TEST_F(SafetensorsTest, ReadsEveryDType) {
  using enum DType;
  const std::map<std::string, DType> dtypes = {{"BOOL", kBool},
                                               {"U8", kUint8},
                                               {"I8", kInt8},
                                               {"U16", kUint16},
                                               {"I16", kInt16},
                                               {"U32", kUint32},
                                               {"I32", kInt32},
                                               {"U64", kUint64},
                                               {"I64", kInt64},
                                               {"F16", kFloat16},
                                               {"BF16", kBfloat16},
                                               {"F32", kFloat32},
                                               {"F64", kFloat64},
                                               {"C64", kComplex64},
                                               {"F4", kPackedFloat4E2m1},
                                               {"F6_E2M3", kPackedFloat6E2m3},
                                               {"F8_E5M2", kFloat8E5m2},
                                               {"F6_E3M2", kPackedFloat6E3m2},
                                               {"F8_E4M3", kFloat8E4m3fn},
                                               {"F8_E8M0", kFloat8E8m0fnu},
                                               {"F8_E4M3FNUZ", kFloat8E4m3fnuz},
                                               {"F8_E5M2FNUZ", kFloat8E5m2fnuz}};
  for (const auto& [name, dtype] : dtypes) {
    const int size = TraitsOf(dtype).bits;
    ExpectContents(Write(Entry("w", name, "[2,4]", 0, size), SeededBytes(size)),
                   {{fmt::format("w {} [2, 4]", NameOf(dtype)), SeededBytes(size)}});
  }
}

TEST_F(SafetensorsTest, GivesTensorsInFileOrderWithTheirMetadata) {
  const absl::StatusOr<Checkpoint> checkpoint = OpenCheckpoint(
      Write(Entry("a", "U8", "[]", 1, 2) + R"(,"__metadata__":{"k":"\u00e9"},)" +
                Entry("empty", "F32", "[0,3]", 1, 1) + "," + Entry("z", "U8", "[1]", 0, 1),
            "xy"));
  ASSERT_OK(checkpoint);
  std::vector<std::string> names;
  for (const TensorSource& tensor : checkpoint->tensors) names.push_back(tensor.name);
  EXPECT_THAT(names, testing::ElementsAre("z", "empty", "a"));
  EXPECT_THAT(checkpoint->metadata, testing::ElementsAre(testing::Pair("k", "é")));
}

TEST_F(SafetensorsTest, AcceptsWhiteSpaceNullMetadataAndNoTensors) {
  ExpectContents(folder_.Write("m.safetensors", FileOf(" \n{\"__metadata__\":null}  ", "")), {});
}

TEST_F(SafetensorsTest, StreamsATensorLargerThanALoan) {
  const std::string bytes = SeededBytes(600'000);
  ExpectContents(Write(Entry("w", "U8", "[600000]", 0, 600'000), bytes),
                 {{"w uint8 [600000]", bytes}});
}

TEST_F(SafetensorsTest, RecognisesAFileOfAnyName) {
  ExpectContents(WriteShard("model.bin", "a"), {{"a uint8 []", "x"}});
}

TEST_F(SafetensorsTest, TensorsMustTileTheData) {
  const std::string first = Entry("a", "U8", "[2]", 0, 2) + ",";
  ExpectRefusal(Write(first + Entry("b", "U8", "[2]", 1, 3), "123"), kDataLoss, "overlaps");
  ExpectRefusal(Write(first + Entry("b", "U8", "[1]", 3, 4), "1234"), kDataLoss, "gap");
  ExpectRefusal(Write(first + Entry("b", "U8", "[1]", 2, 3), "12345"), kDataLoss, "2 bytes follow");
  ExpectRefusal(Write(first + Entry("a", "U8", "[1]", 2, 3), "123"), kDataLoss, "listed twice");
}

TEST_F(SafetensorsTest, SaysWhatIsWrongWithAHeader) {
  for (const auto& [entries, text] : std::map<std::string, std::string>{
           {Entry("w", "F32", "[2]", 0, 4), "does not take the 4 bytes"},
           {Entry("w", "F4", "[9]", 0, 4), "does not take the 4 bytes"},
           {Entry("w", "U8", "[-4]", 0, 4), "item 0 of its \"shape\""},
           {Entry("w", "U8", "[4.0]", 0, 4), "item 0 of its \"shape\""},
           {Entry("w", "U8", "4", 0, 4), "not a list"},
           {Entry("w", "U8", "[4294967296,4294967296]", 0, 0), "over the limit"},
           {Entry("w", "U8", "[4]", 4, 0), "not a start and an end"},
           {Entry("\xff", "U8", "[4]", 0, 4), "not a JSON object"},
           {R"("w":{"dtype":"U8","dtype":"I8"})", "needs one \"dtype\", but has 2"},
           {R"("w":{"dtype":"U8","shape":[4]})", "needs one \"data_offsets\", but has 0"},
           {R"("w":4)", "not a JSON object"},
           {R"("__metadata__":{"step":4})", "\"step\" in __metadata__"}}) {
    ExpectRefusal(Write(entries, "1234"), kDataLoss, text);
  }
  ExpectRefusal(Write(Entry("w", "F128", "[]", 0, 0), ""), kUnimplemented, "\"F128\"");
}

TEST_F(SafetensorsTest, RefusesAHeaderOverTheLimit) {
  std::string file;
  AppendLittleEndian<uint64_t>(100'000'001, file);
  ExpectRefusal(folder_.Write("m.safetensors", file), kDataLoss, "over the limit");
}

TEST_F(SafetensorsTest, NoticesAFileReplacedAfterItWasOpened) {
  const auto path = WriteShard("m.safetensors", "a");
  const absl::StatusOr<Checkpoint> checkpoint = OpenCheckpoint(path);
  ASSERT_OK(checkpoint);
  StringSink sink;
  EXPECT_OK(checkpoint->tensors[0].slices[0].write(sink));
  const auto later = std::filesystem::last_write_time(path) + std::chrono::seconds(5);
  std::filesystem::last_write_time(WriteShard("m.safetensors", "b"), later);
  EXPECT_THAT(checkpoint->tensors[0].slices[0].write(sink),
              FailsWith(kFailedPrecondition, "changed"));
}

TEST_F(SafetensorsTest, JoinsShardsThroughTheirIndexOrFolder) {
  WriteShard("unet-00001-of-00002.safetensors", "a");
  WriteShard("rest.safetensors", "b");
  const auto index =
      WriteIndex(R"("a":"unet-00001-of-00002.safetensors","b":"./rest.safetensors")", "unet");
  ExpectContents(index, both_);
  ExpectContents(folder_.path(), both_);
  EXPECT_EQ(OpenCheckpoint(index)->metadata.at("format"), "pt");
}

TEST_F(SafetensorsTest, PrefersHuggingFacesUsualNames) {
  WriteShard("consolidated.safetensors", "c");
  ExpectContents(folder_.path(), {{"c uint8 []", "x"}});
  WriteShard("other.safetensors", "b");
  ExpectRefusal(folder_.path(), kInvalidArgument, R"("consolidated.safetensors", "other.)");
  WriteIndex(R"("b":"other.safetensors")");
  ExpectContents(folder_.path(), {{"b uint8 []", "x"}});
  WriteShard("model.safetensors", "a");
  ExpectContents(folder_.path(), {{"a uint8 []", "x"}});
  WriteIndex(R"("a":"model.safetensors","b":"other.safetensors")");
  ExpectContents(folder_.path(), both_);
}

TEST_F(SafetensorsTest, NeverTakesShardsForAWholeModel) {
  const auto first = WriteShard("model-00001-of-00002.safetensors", "a");
  ExpectRefusal(first, kFailedPrecondition, "Fetch the index");
  ExpectRefusal(folder_.path(), kFailedPrecondition, "Fetch the index");
  WriteShard("model-00002-of-00002.safetensors", "b");
  ExpectRefusal(folder_.path(), kFailedPrecondition, "Fetch the index");

  WriteIndex(R"("a":"head.safetensors","b":"body.safetensors")");
  ExpectRefusal(WriteShard("head.safetensors", "a"), kFailedPrecondition, "index.json\" instead");
  EXPECT_OK(OpenCheckpoint(WriteShard("only-00001-of-00001.safetensors", "a")));
}

TEST_F(SafetensorsTest, RefusesAnIndexThatDisagreesWithItsShards) {
  WriteShard("1", "a");
  WriteShard("2", "b");
  ExpectRefusal(WriteIndex(R"("a":"2","b":"1")"), kDataLoss, "holds tensor \"a\"");
  ExpectRefusal(WriteIndex(R"("a":"1","c":"1")"), kDataLoss, "lacks tensor \"c\"");
  ExpectRefusal(WriteIndex(R"("a":"1","a":"2")"), kDataLoss, "listed twice");
  ExpectRefusal(WriteIndex(R"("a":"1","b":"gone")"), kNotFound, "gone");
  ExpectRefusal(WriteIndex(R"("a":1)"), kDataLoss, "not a string");
  ExpectRefusal(WriteIndex(""), kDataLoss, "no tensor");
}

TEST_F(SafetensorsTest, RefusesShardNamesThatLeaveTheFolderButFollowsLinks) {
  const auto blob = WriteShard("blob", "a");
  for (const std::string& shard : {blob.native(), {"../blob"}, {"x/../../blob"}, {""}}) {
    ExpectRefusal(WriteIndex(R"("a":")" + shard + "\"", "snapshot/model"), kInvalidArgument,
                  "not in the index's folder");
  }
  std::filesystem::create_symlink("../blob", folder_.path() / "snapshot/link");
  ExpectContents(WriteIndex(R"("a":"link")", "snapshot/model"), {{"a uint8 []", "x"}});
}

TEST_F(SafetensorsTest, ReadsMoreShardsThanThereAreDescriptors) {
  std::string weight_map;
  for (int i = 0; i < 2 * FewDescriptors::kLimit; ++i) {
    WriteShard(std::to_string(i), std::to_string(i));
    weight_map += fmt::format(R"({0}"{1}":"{1}")", i == 0 ? "" : ",", i);
  }
  const auto index = WriteIndex(weight_map);
  const FewDescriptors limit;
  EXPECT_OK(ReadCheckpoint(index));
}

TEST_F(SafetensorsTest, RefusesEveryCutWhenOpening) {
  WriteShard("shard", "a");
  const auto index = WriteIndex(R"("a":"shard")");
  for (const char* name : {"shard", "model.safetensors.index.json"}) {
    ForEachCut(folder_, name, [&] { ExpectRefusal(index, kDataLoss, name); });
  }
}

// Without checksums, a flip can change a name or a value unnoticed.
TEST_F(SafetensorsTest, AFlippedBitGivesTensorsOfTheRightSizesOrAnError) {
  const auto path =
      Write(Entry("first", "F32", "[2,3]", 0, 24) + "," + Entry("second", "F6_E2M3", "[4]", 24, 27),
            SeededBytes(27));
  ForEachFlip(folder_, "m.safetensors", [&] {
    const absl::StatusOr<Contents> read = ReadCheckpoint(path);
    if (!read.ok()) {
      EXPECT_THAT(read.status().code(), testing::AnyOf(kDataLoss, kUnimplemented));
      return;
    }
    std::vector<size_t> sizes;
    for (const auto& [description, bytes] : *read) sizes.push_back(bytes.size());
    EXPECT_THAT(sizes, testing::UnorderedElementsAre(24, 3));
  });
}

TEST_F(SafetensorsTest, AFlippedBitInAnIndexGivesTheRightDataOrAnError) {
  WriteShard("one", "a");
  WriteShard("two", "b");
  const auto index = WriteIndex(R"("a":"one","b":"two")");
  ForEachFlip(folder_, index.filename(),
              [&] { EXPECT_EQ(ReadCheckpoint(index).value_or(both_), both_); });
}

}  // namespace
}  // namespace warmstore
