#include <cmath>
#include <map>

#include "server/remap/initializer.h"
#include "server/remap/token_index.h"
#include "storage/row_moves.h"
#include "tensor/number_codec.h"
#include "tests/unit/dice.h"
#include "tests/unit/testing.h"

namespace warmstore {
namespace {

using testing::ElementsAre;

TEST(RowMoves, SortByOldRowAndThenByNewWhateverTheirSize) {
  for (const int64_t high : {int64_t{9}, int64_t{UINT32_MAX}, int64_t{1} << 32}) {
    const RowMoves moves(std::vector<int64_t>{high, 7, -1, 0, 7});
    std::vector<int64_t> found;
    for (const RowMove& move : moves.sorted()) found.insert(found.end(), {move.from, move.to});
    EXPECT_THAT(found, ElementsAre(0, 3, 7, 1, 7, 4, high, 0));
  }
}

// Equal numbers give equal tokens. The text ones are empty, hold NULs and share prefixes.
Vocabulary TokensFor(const std::vector<int64_t>& numbers, bool is_text) {
  if (!is_text) return Vocabulary::OfIds(numbers);
  Vocabulary vocabulary;
  for (const int64_t number : numbers) {
    vocabulary.text.Append(number == 0 ? ""
                                       : std::string(number & 31, '\0') + std::to_string(number));
  }
  return vocabulary;
}

TEST(TokenIndex, FindsWhatAMapFinds) {
  Dice dice(1);
  // The sizes straddle a batch, and the last is shared between threads.
  for (const int64_t size : {0, 1, 2, 63, 64, 65, 1000, 80'000}) {
    std::vector<int64_t> known(size + 3);
    std::vector<int64_t> wanted(size + 10);
    for (int64_t& number : known) number = dice.Below(2 * size + 2) - size;
    for (int64_t& number : wanted) number = dice.Below(2 * size + 2) - size;
    for (const auto keep : {TokenIndex::Keep::kFirst, TokenIndex::Keep::kLast}) {
      std::map<int64_t, int64_t> model;
      for (int64_t id = 0; id < size; ++id) {
        if (keep == TokenIndex::Keep::kLast || !model.contains(known[id])) model[known[id]] = id;
      }
      std::vector<int64_t> expected;
      for (size_t i = 5; i < wanted.size(); ++i) {
        expected.push_back(model.contains(wanted[i]) ? model[wanted[i]] : -1);
      }
      int64_t loser = 0;
      while (loser < size && model[known[loser]] == loser) ++loser;

      for (const bool is_text : {true, false}) {
        SCOPED_TRACE(fmt::format("{} tokens, text: {}", size, is_text));
        const Vocabulary vocabulary = TokensFor(known, is_text);
        const TokenIndex index(vocabulary, size, keep);
        std::vector<int64_t> ids(expected.size());
        index.Find(TokensFor(wanted, is_text), 5, ids);
        ASSERT_EQ(ids, expected);
        const std::optional<TokenIndex::Duplicate> duplicate = index.FirstDuplicate();
        ASSERT_EQ(duplicate.has_value(), loser < size);
        if (!duplicate) continue;
        EXPECT_EQ(duplicate->other_id, loser);
        EXPECT_EQ(duplicate->kept_id, model[known[loser]]);
      }
    }
  }
}

v1::Initializer Uniform(double minval, double maxval) {
  v1::Initializer options;
  options.set_seed(42);
  options.mutable_uniform()->set_minval(minval);
  options.mutable_uniform()->set_maxval(maxval);
  return options;
}

v1::Initializer Normal(double mean, double stddev, bool is_truncated = false) {
  v1::Initializer options;
  options.set_seed(42);
  auto& normal = is_truncated ? *options.mutable_truncated_normal() : *options.mutable_normal();
  normal.set_mean(mean);
  normal.set_stddev(stddev);
  return options;
}

v1::Initializer Constant(double value) {
  v1::Initializer options;
  options.set_constant(value);
  return options;
}

std::vector<double> RowSeven(const v1::Initializer& options, size_t width) {
  std::vector<double> values(width);
  Initializer::Create(options, "embeddings", DType::kFloat64).value().Draw(7, 0, values);
  return values;
}

// Computed in Python. Users' seeds depend on these, so they must never change.
TEST(Initializer, DrawsItsFixedValues) {
  EXPECT_THAT(RowSeven(Uniform(-1, 2), 3),
              ElementsAre(-0.6728493815182383, -0.7288804020384659, -0.845483699081529));
  EXPECT_THAT(RowSeven(Normal(1, 0.5), 3),
              ElementsAre(0.38420250421545665, 0.330769796811481, 0.18478551892620565));
  EXPECT_THAT(RowSeven(Normal(1, 0.5, true), 3),
              ElementsAre(0.4292681983018647, 0.3840984621978394, 0.26915122526778));
  EXPECT_THAT(RowSeven(Constant(0.25), 2), ElementsAre(0.25, 0.25));
}

TEST(Initializer, FillsAnyPartOfARowWithTheRoundedDrawsOfTheWhole) {
  std::vector<uint16_t> whole(1500);
  EncodeNumbers(RowSeven(Normal(0, 1), whole.size()), DType::kBfloat16, AsMutableBytes(whole));
  const auto initializer = Initializer::Create(Normal(0, 1), "embeddings", DType::kBfloat16);
  ASSERT_OK(initializer);
  for (const int64_t first : {0, 1, 512, 1499}) {
    std::vector<uint16_t> part(whole.size() - first);
    initializer->Fill(7, first, AsMutableBytes(part));
    EXPECT_EQ(part, std::vector(whole.begin() + first, whole.end())) << first;
  }
}

TEST(Initializer, TruncatesAtTwoStandardDeviations) {
  const auto [lowest, highest] = std::ranges::minmax(RowSeven(Normal(10, 3, true), 50'000));
  EXPECT_NEAR(lowest, 4.01, 0.01);
  EXPECT_NEAR(highest, 15.99, 0.01);
}

TEST(Initializer, RefusesWhatMakesNoSenseForTheDType) {
  const std::tuple<v1::Initializer, DType, const char*> refused[] = {
      {{}, DType::kFloat32, "no kind"},
      {Normal(0, -1), DType::kFloat32, "stddev -1"},
      {Normal(NAN, 1, true), DType::kFloat32, "mean nan"},
      {Uniform(2, 1), DType::kFloat32, "from 2 to 1"},
      {Uniform(0, 1), DType::kInt32, "not int32"},
      {Constant(0.5), DType::kInt32, "cannot hold"},
      {Constant(256), DType::kUint8, "cannot hold"},
      {Constant(1e6), DType::kFloat16, "cannot hold"},
      {Constant(1), DType::kPackedFloat4E2m1, "zeros"},
  };
  for (const auto& [options, dtype, text] : refused) {
    EXPECT_THAT(Initializer::Create(options, "t", dtype).status(),
                FailsWith(absl::StatusCode::kInvalidArgument, text));
  }
}

}  // namespace
}  // namespace warmstore
