#include "tests/unit/formats/vocabulary_testing.h"

namespace warmstore {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

constexpr std::string_view kVocabJson = R"({"Ġa": 0, "<|endoftext|>": 1})";
constexpr std::string_view kTokenizerJson = R"({"model": {"vocab": {"Ġb": 0, "Ġc": 1}}})";

class TokenizerFolder : public testing::Test {
 protected:
  absl::StatusOr<Vocabulary> Read() const { return ReadVocabularyFile(folder_.path()); }

  static std::vector<std::string> NamesAt(const std::filesystem::path& path) {
    std::vector<std::string> names;
    for (const auto& file : TokenizerFilesAt(path)) names.push_back(StandardTokenizerName(file));
    return names;
  }

  TemporaryFolder folder_;
};

TEST_F(TokenizerFolder, PrefersTokenizerJson) {
  folder_.Write("vocab.txt", "[CLS]\na\n");
  EXPECT_EQ(MeaningsOf(Read()), (Meanings{{"[CLS]", kSpecial}, {"a", kStartsWord}}));
  folder_.Write("tokenizer.json", kTokenizerJson);
  EXPECT_THAT(SpellingsOf(Read()), ElementsAre("Ġb", "Ġc"));
}

TEST_F(TokenizerFolder, TakesAddedTokensAndRolesFromTheOlderFiles) {
  folder_.Write("vocab.json", kVocabJson);
  folder_.Write("added_tokens.json", R"({"<end>": 3, "<tool>": 2})");
  folder_.Write("tokenizer_config.json", R"({"eos_token": "<tool>", "bos_token": null})");
  folder_.Write("special_tokens_map.json",
                R"({"eos_token": {"content": "<end>"}, "additional_special_tokens": ["<tool>"]})");
  EXPECT_EQ(RolesOf(Read()), (Roles{{"eos", 3}, {"unk", 1}}));
  EXPECT_EQ(MeaningsOf(Read())[2], std::pair(std::string("<tool>"), int{kSpecial}));
}

TEST_F(TokenizerFolder, IgnoresTheOlderFilesOnceTheConfigListsAddedTokens) {
  const auto file = folder_.Write("tokenizer.json", kTokenizerJson);
  folder_.Write("tokenizer_config.json",
                R"({"eos_token": "<end>", "added_tokens_decoder": {"2": {"content": "<end>"}}})");
  folder_.Write("special_tokens_map.json", R"({"eos_token": "Ġb"})");
  EXPECT_EQ(RolesOf(Read()), (Roles{{"eos", 2}}));
  EXPECT_EQ(RolesOf(ReadVocabularyFile(file)), (Roles{{"eos", 2}}));
}

TEST_F(TokenizerFolder, NamesADamagedSettingsFile) {
  folder_.Write("vocab.json", kVocabJson);
  folder_.Write("tokenizer_config.json", "{");
  EXPECT_THAT(Read(), IsRefused("tokenizer_config.json"));
}

TEST_F(TokenizerFolder, WithOnlyWeightsHasNoTokenizer) {
  folder_.Write("word2vec.model", "weights");
  folder_.Write("tokenizer_config.json", "{}");
  EXPECT_FALSE(HasTokenizer(folder_.path()));
  EXPECT_THAT(NamesAt(folder_.path()), IsEmpty());
  EXPECT_THAT(Read(), FailsWith(absl::StatusCode::kNotFound, "has no tokenizer.json"));
}

TEST_F(TokenizerFolder, WhoseIdsAreInDoubtIsRefused) {
  folder_.Write("sentencepiece.bpe.model", "");
  EXPECT_THAT(Read(), IsRefused("renumber"));
  folder_.Write("spiece.model", "");
  EXPECT_THAT(Read(), IsRefused("name the file"));
}

TEST_F(TokenizerFolder, ListsTheFilesThatTravelWithAModel) {
  for (const std::string name : {"config.json", "merges.txt", "vocab.json", "words.txt"}) {
    folder_.Write(name, kVocabJson);
  }
  const auto standard = folder_.Write("tokenizer.json", kTokenizerJson);
  const auto other = folder_.Write("other.json", kTokenizerJson);
  EXPECT_THAT(NamesAt(folder_.path()), ElementsAre("merges.txt", "tokenizer.json", "vocab.json"));
  EXPECT_EQ(NamesAt(standard), NamesAt(folder_.path()));
  EXPECT_THAT(NamesAt(folder_.path() / "vocab.json"), ElementsAre("merges.txt", "vocab.json"));
  EXPECT_THAT(TokenizerFilesAt(other), ElementsAre(other));
  EXPECT_THAT(NamesAt(other), ElementsAre("tokenizer.json"));
  EXPECT_THAT(NamesAt(folder_.path() / "words.txt"), IsEmpty());
}

}  // namespace
}  // namespace warmstore
