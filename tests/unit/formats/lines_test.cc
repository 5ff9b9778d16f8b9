#include "client/formats/lines.h"

#include "tests/unit/formats/vocabulary_testing.h"

namespace warmstore {
namespace {

using namespace std::string_view_literals;
using testing::ElementsAre;
using testing::IsEmpty;

absl::StatusOr<StringColumn> Split(std::string_view text) {
  Buffer contents;
  contents.Append(AsBytes(text));
  return SplitLines(std::move(contents));
}

std::vector<std::string> LinesOf(std::string_view text) { return Strings(Split(text).value()); }

TEST(Lines, AreTheSameHoweverTheFileWasSaved) {
  for (const std::string_view text :
       {"a\nb\n", "a\nb", "a\r\nb\r\n", "a\r\r\nb\n", "a\nb\n\n\r\n", "\uFEFFa\nb\n"}) {
    EXPECT_THAT(LinesOf(text), ElementsAre("a", "b")) << Escaped(text);
  }
}

TEST(Lines, KeepTabsSpacesAndUnicodeLineSeparators) {
  EXPECT_THAT(LinesOf(" a\t1 \n\u2028\n \n"), ElementsAre(" a\t1 ", "\u2028", " "));
}

TEST(Lines, OfAnEmptyFileAreNone) {
  for (const std::string_view text : {"", "\n\r\n", "\uFEFF", "\uFEFF\n"}) {
    EXPECT_THAT(LinesOf(text), IsEmpty());
  }
}

TEST(Lines, OfEveryLengthSurvivePacking) {
  for (const std::string_view end : {"\n", "\r\n"}) {
    std::vector<std::string> lines;
    std::string text;
    for (size_t i = 0; i < 2000; ++i) {
      lines.emplace_back(1 + i * 7 % (i % 5 == 0 ? 150 : 18), static_cast<char>('a' + i % 26));
      text.append(lines.back()).append(end);
    }
    EXPECT_EQ(LinesOf(text), lines);
  }
}

TEST(Lines, ThatLeaveLaterIdsInDoubtAreRefused) {
  EXPECT_THAT(Split("a\n\r\nb\n"), IsRefused("line 2 is blank"));
  EXPECT_THAT(Split("\na\n"), IsRefused("line 1 is blank"));
  EXPECT_THAT(Split("a\nb\rc\rd"), IsRefused("line 2 has a carriage return"));
}

TEST(Text, InAnotherEncodingIsRefusedByName) {
  EXPECT_OK(CheckIsText("café\n"));
  EXPECT_THAT(CheckIsText("\xFF\xFEx\0"sv), IsRefused("UTF-16"));
  EXPECT_THAT(CheckIsText("x\0\n\0"sv), IsRefused("UTF-16"));
  EXPECT_THAT(CheckIsText("a\ncaf\xE9"), IsRefused("line 2 is not UTF-8 (Latin-1"));
}

}  // namespace
}  // namespace warmstore
