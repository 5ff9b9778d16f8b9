#include "tests/unit/formats/vocabulary_testing.h"

namespace warmstore {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;

std::string Npy(std::string_view dtype, std::string_view shape, const std::string& values) {
  const std::string header =
      fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}), }}\n", dtype, shape);
  std::string file = "\x93NUMPY\1\0"s;
  AppendLittleEndian(static_cast<uint16_t>(header.size()), file);
  return file + header + values;
}

std::vector<int64_t> IdsOf(const absl::StatusOr<Vocabulary>& vocabulary) {
  return {vocabulary.value().ids().begin(), vocabulary.value().ids().end()};
}

TEST(VocabularyList, InATxtFileIsTakenAsItIsSpelled) {
  const auto vocabulary = ReadVocabularyAs("vocab.txt", "[PAD]\t1\n##a\t2\n");
  EXPECT_THAT(SpellingsOf(vocabulary), ElementsAre("[PAD]\t1", "##a\t2"));
  EXPECT_FALSE(vocabulary->details);
}

TEST(VocabularyList, IsNotMistakenForJsonOrTiktoken) {
  EXPECT_THAT(SpellingsOf(ReadVocabularyAs("v", "{\n\"\n:\n")), ElementsAre("{", "\"", ":"));
  EXPECT_THAT(SpellingsOf(ReadVocabularyAs("v", "Area 0\nZone 1")),
              ElementsAre("Area 0", "Zone 1"));
}

TEST(VocabularyList, InLatin1NeedsRawLines) {
  EXPECT_THAT(ReadVocabularyAs("v.txt", "caf\xE9\n"), IsRefused("\"raw-lines\""));
  EXPECT_THAT(SpellingsOf(ReadVocabularyAs("v.txt", "caf\xE9\n", "raw-lines")),
              ElementsAre("caf\xE9"));
}

TEST(VocabularyList, OfDecimalIdsGivesIntegers) {
  EXPECT_THAT(IdsOf(ReadVocabularyAs("v.txt", "7 \r\n-2\r\n  \n", "decimal")), ElementsAre(7, -2));
  EXPECT_THAT(ReadVocabularyAs("v.txt", "7\n1e3\n", "decimal"), IsRefused("\"1e3\""));
}

TEST(VocabularyList, ThatIsEmptyIsRefused) {
  EXPECT_THAT(ReadVocabularyAs("v.txt", "\n"), IsRefused("no tokens"));
}

TEST(VocabularyFormat, ThatIsUnknownIsRefusedWithTheChoices) {
  for (const std::string_view name : VocabularyFormatNames()) {
    EXPECT_THAT(ReadVocabularyAs("v.txt", "a\n", "yaml"), IsRefused(std::string(name)));
  }
}

TEST(VocabularyFormat, OfOtherFilesIsNamed) {
  EXPECT_THAT(ReadVocabularyAs("v.txt.gz", "\x1f\x8b\x08"), IsRefused("gzip"));
  EXPECT_THAT(ReadVocabularyAs("v.txt", "version https://git-lfs.github.com/spec/v1\n"),
              IsRefused("Git LFS"));
  EXPECT_THAT(ReadVocabularyAs("merges.txt", "#version: 0.2\na b\n"), IsRefused("merges"));
  EXPECT_THAT(ReadVocabularyAs("v.csv", "a,1\nb,2\n"), IsRefused("several columns"));
}

TEST(CountTable, GivesItsFirstColumn) {
  const auto vocabulary = ReadVocabularyAs("v.tsv", "a b\t1,000\r\n\t\t2.5\r\n\r\t1\tnoun\r\n");
  EXPECT_THAT(SpellingsOf(vocabulary), ElementsAre("a b", "\t", "\r"));
  EXPECT_FALSE(vocabulary->details);
}

TEST(CountTable, UnderAnotherNameIsAmbiguous) {
  EXPECT_THAT(ReadVocabularyAs("words", "a\t2\nb\t1\n"), IsRefused("\"counts\""));
  EXPECT_THAT(SpellingsOf(ReadVocabularyAs("words", "a\t2\n", "counts")), ElementsAre("a"));
}

TEST(CountTable, WithAHeadingOrQuotesIsRefused) {
  EXPECT_THAT(ReadVocabularyAs("v.tsv", "token\tcount\na\t2\nb\t1\n"), IsRefused("heading"));
  EXPECT_THAT(ReadVocabularyAs("v.tsv", "\"a\"\t2\n\"b\"\t1\n"), IsRefused("quotes"));
}

TEST(CountTable, WhoseLinesEndInCrIsRefused) {
  EXPECT_THAT(ReadVocabularyAs("v.tsv", "a\t2\rb\t1\r"), IsRefused("carriage return"));
  EXPECT_THAT(ReadVocabularyAs("v.tsv", "a\t2\rb\t1\r", "counts"), IsRefused("LF or CRLF"));
}

TEST(Npy, WidensIntegersOfEitherByteOrder) {
  EXPECT_THAT(IdsOf(ReadVocabularyAs("v.npy", Npy("<i2", "2,", "\1\2\xff\xff"))),
              ElementsAre(0x201, -1));
  EXPECT_THAT(IdsOf(ReadVocabularyAs("ids", Npy(">u2", "2, 1", "\1\2\xff\xff"))),
              ElementsAre(0x102, 0xffff));
}

TEST(Npy, ThatIsNotAVectorOfIntegersIsRefused) {
  EXPECT_THAT(ReadVocabularyAs("v.npy", Npy("<f4", "1,", "1234")), IsRefused("<f4"));
  EXPECT_THAT(ReadVocabularyAs("v.npy", Npy("|i1", "2, 2", "1234")), IsRefused("one column"));
  EXPECT_THAT(ReadVocabularyAs("v.npy", Npy("<i8", "2305843009213693952,", "")),
              IsRefused("cut off"));
}

TEST(Npy, CutAnywhereIsRefused) {
  const std::string file = Npy("<i4", "2,", "12345678");
  for (size_t size = 0; size < file.size(); ++size) {
    EXPECT_THAT(ReadVocabularyAs("v.npy", file.substr(0, size)), IsRefused("")) << size;
  }
}

}  // namespace
}  // namespace warmstore
