#include "tests/unit/formats/vocabulary_testing.h"
#include "wire/proto_fields.h"

namespace warmstore {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;

absl::StatusOr<Vocabulary> ReadJson(std::string_view json) {
  return ReadVocabularyAs("v.json", json);
}

std::string Delimited(int number, const std::string& bytes) {
  std::string field;
  AppendDelimiter(number, bytes.size(), field);
  return field + bytes;
}

std::string Piece(const std::string& text, char type) {
  return Delimited(1, Delimited(1, text) + "\x18" + type);
}

std::string SentencePieceModel() {
  return Piece("<unk>", 2) + Piece("<s>", 3) + Piece("[end]", 3) + Piece("<0x0A>", 6) +
         Piece("▁a▁b", 1) + Piece("<pad>", 4) + Piece("c", 5) +
         Delimited(2, Delimited(47, "[end]"));
}

TEST(WordPiece, MarksTheTokensThatStartAWord) {
  const auto vocabulary = ReadVocabularyAs("v.txt", "[UNK]\nplay\n##ing\n##\n###\n", "wordpiece");
  EXPECT_EQ(
      MeaningsOf(vocabulary),
      (Meanings{
          {"[UNK]", kSpecial}, {"play", kStartsWord}, {"ing", 0}, {"##", kStartsWord}, {"#", 0}}));
  EXPECT_EQ(RolesOf(vocabulary), (Roles{{"unk", 0}}));
}

TEST(WordPiece, WithMoreThanTheTokenOnEveryLineIsRefused) {
  EXPECT_THAT(ReadVocabularyAs("v.txt", "a \n##b \n", "wordpiece"), IsRefused("a space or a tab"));
}

TEST(VocabJson, OfByteLevelTokensGivesTheirBytes) {
  const auto vocabulary = ReadJson(R"({"Ġthe": 1, "Ċ": 0, "ÃŃ": 2, "<|endoftext|>": 3, "日": 4})");
  EXPECT_EQ(
      MeaningsOf(vocabulary),
      (Meanings{{"\n", 0}, {" the", 0}, {"\xC3\xAD", 0}, {"<|endoftext|>", kSpecial}, {"日", 0}}));
  EXPECT_EQ(RolesOf(vocabulary), (Roles{{"bos", 3}, {"eos", 3}, {"unk", 3}}));
}

TEST(VocabJson, OfRobertaLeavesTheEndTokenOfGpt2Ordinary) {
  const auto vocabulary =
      ReadJson(R"({"<s>":0, "</s>":1, "<unk>":2, "<mask>":3, "<|endoftext|>":4, "Ġa":5})");
  EXPECT_EQ(RolesOf(vocabulary),
            (Roles{{"bos", 0}, {"cls", 0}, {"eos", 1}, {"sep", 1}, {"unk", 2}, {"mask", 3}}));
  EXPECT_EQ(MeaningsOf(vocabulary)[4].second, 0);
}

TEST(VocabJson, OfWordsIsAListWithItsHolesFilled) {
  const auto vocabulary = ReadVocabularyAs("words", "\uFEFF{\r\n \"model\": 2, \"é\": 1}\r\n");
  EXPECT_THAT(SpellingsOf(vocabulary), ElementsAre("\0unused 0"s, "é", "model"));
  EXPECT_FALSE(vocabulary->details);
}

TEST(VocabJson, WithImpossibleIdsIsRefused) {
  EXPECT_THAT(ReadJson(R"({"a": 1000000000000})"), IsRefused("id 1000000000000"));
  EXPECT_THAT(ReadJson(R"({"a": 2000000000})"), IsRefused("only 1 tokens"));
  EXPECT_THAT(ReadJson(R"({"a": -1})"), IsRefused("id -1"));
  EXPECT_THAT(ReadJson(R"({"a": 0.5})"), IsRefused("not an integer"));
  EXPECT_THAT(ReadJson(R"({"a": 0, "b": 0})"), IsRefused("both have id 0"));
}

TEST(VocabJson, ThatIsMalformedIsRefused) {
  EXPECT_THAT(ReadJson(R"({"a": 0, "b)"), IsRefused("cut off"));
  EXPECT_THAT(ReadJson("{}"), IsRefused("no tokens"));
  EXPECT_THAT(ReadJson("{\"caf\xE9\": 0}"), IsRefused("Latin-1"));
  EXPECT_THAT(ReadJson(std::string(100000, '[') + std::string(100000, ']')), IsRefused("deep"));
}

TEST(TokenizerJson, OfSentencePieceStyleBpeHasFallbackBytesAndAddedTokens) {
  const auto vocabulary = ReadJson(R"({
    "added_tokens": [{"id": 0, "content": "</s>", "special": false},
                     {"id": 3, "content": "<|endoftext|>", "special": true},
                     {"id": 4, "content": "<0x42>", "special": false}],
    "normalizer": {"type": "Sequence", "normalizers": [{"type": "Replace", "content": "▁"}]},
    "model": {"byte_fallback": true, "vocab": {"</s>": 0, "<0x41>": 1, "▁é": 2}}})");
  EXPECT_EQ(MeaningsOf(vocabulary), (Meanings{{"</s>", 0},
                                              {"A", kByteFallback},
                                              {" é", 0},
                                              {"<|endoftext|>", kSpecial},
                                              {"<0x42>", 0}}));
  EXPECT_EQ(RolesOf(vocabulary)["eos"], 3);
}

TEST(TokenizerJson, OfClipMarksTheTokensThatEndAWord) {
  EXPECT_EQ(MeaningsOf(ReadJson(R"({"decoder": {"type": "ByteLevel"},
    "added_tokens": [{"id": 2, "content": "é"}],
    "model": {"end_of_word_suffix": "</w>", "vocab": {"caf": 0, "Ã©</w>": 1}}})")),
            (Meanings{{"caf", 0}, {"é", kEndsWord}, {"é", 0}}));
}

TEST(TokenizerJson, OfWordPieceUsesItsOwnPrefix) {
  EXPECT_EQ(MeaningsOf(ReadJson(
                R"({"model": {"continuing_subword_prefix": "@", "vocab": {"a": 0, "@b": 1}}})")),
            (Meanings{{"a", kStartsWord}, {"b", 0}}));
}

TEST(TokenizerJson, OfUnigramNumbersItsList) {
  const auto vocabulary = ReadJson(R"({"pre_tokenizer": {"type": "Metaspace", "replacement": "_"},
    "model": {"unk_id": 1, "vocab": [["_a", -1.5], ["?", 0]]}})");
  EXPECT_EQ(MeaningsOf(vocabulary), (Meanings{{" a", 0}, {"?", kSpecial}}));
  EXPECT_EQ(RolesOf(vocabulary), (Roles{{"unk", 1}}));
}

TEST(TokenizerJson, WhoseAddedTokensTheLibraryWouldRenumberIsRefused) {
  const auto with_added = [](int id, std::string_view content) {
    return ReadJson(fmt::format(
        R"({{"model": {{"vocab": {{"a": 0}}}}, "added_tokens": [{{"id": {}, "content": "{}"}}]}})",
        id, content));
  };
  EXPECT_THAT(with_added(0, "b"), IsRefused("both have id 0"));
  EXPECT_THAT(with_added(1, "a"), IsRefused("has it at 0"));
  EXPECT_THAT(with_added(5, "b"), IsRefused("would give it 1"));
}

TEST(SentencePiece, ModelGivesPieceTypesAndRoles) {
  const auto vocabulary = ReadVocabularyAs("pieces", SentencePieceModel());
  EXPECT_EQ(MeaningsOf(vocabulary), (Meanings{{"<unk>", kSpecial},
                                              {"<s>", kSpecial},
                                              {"[end]", kSpecial},
                                              {"\n", kByteFallback},
                                              {" a b", 0},
                                              {"<pad>", 0},
                                              {"c", kUnused}}));
  EXPECT_EQ(RolesOf(vocabulary), (Roles{{"unk", 0}, {"bos", 1}, {"eos", 2}}));
}

TEST(SentencePiece, ModelCutAnywhereIsRefused) {
  const std::string model = SentencePieceModel();
  for (size_t size = 0; size < model.size(); ++size) {
    EXPECT_THAT(ReadVocabularyAs("m.model", model.substr(0, size)), IsRefused("cut off")) << size;
  }
}

TEST(SentencePiece, VocabIsToldFromCountsByItsScores) {
  EXPECT_EQ(MeaningsOf(ReadVocabularyAs("m.vocab", "<unk>\t0\n<0x20>\t0\n▁a\t-2.5\n")),
            (Meanings{{"<unk>", kSpecial}, {" ", kByteFallback}, {" a", 0}}));
  EXPECT_FALSE(ReadVocabularyAs("m.vocab", "▁a\t25\n").value().details);
}

TEST(Tiktoken, GivesBytesInOrderOfRank) {
  for (const std::string name : {"v.tiktoken", "tokenizer.model"}) {
    EXPECT_EQ(MeaningsOf(ReadVocabularyAs(name, "/w== 1\r\nIGE= 0\r\n= 3\r\n")),
              (Meanings{{" a", 0}, {"\xFF", 0}, {"\0unused 2"s, kUnused}, {"", kUnused}}));
  }
}

TEST(Tiktoken, NamesABadLine) {
  EXPECT_THAT(ReadVocabularyAs("v.tiktoken", "IQ== 0\nIg="), IsRefused("line 2"));
  EXPECT_THAT(ReadVocabularyAs("v.tiktoken", "IQ== 0\nIg== 0"), IsRefused("line 2: tokens"));
}

}  // namespace
}  // namespace warmstore
