// Boxes, tilings and run patterns, against models that look at every element.
#include <algorithm>

#include "tensor/box.h"
#include "tensor/run_pattern.h"
#include "tests/unit/dice.h"
#include "tests/unit/testing.h"

namespace warmstore {
namespace {

constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;

TEST(Shape, IsRefusedWhenNegativeOrPastTheLimits) {
  EXPECT_OK(CheckShape({int64_t{1} << 30, int64_t{1} << 25}));
  EXPECT_OK(CheckShape(Shape(kMaxRank, 1)));
  EXPECT_THAT(CheckShape(Shape(kMaxRank + 1, 1)), FailsWith(kInvalid, "rank 33"));
  EXPECT_THAT(CheckShape({3, -1}), FailsWith(kInvalid, "[3, -1]"));
  EXPECT_THAT(CheckShape({kMaxElements, 2}), FailsWith(kInvalid, "2^55"));
  EXPECT_THAT(CheckShape({0, INT64_MAX, INT64_MAX}), FailsWith(kInvalid, "2^55"));
}

TEST(Box, MustLieWithinItsShape) {
  EXPECT_OK(CheckWithin({{4}, {0}}, {4}));
  const Box outside[] = {{{-1}, {2}},
                         {{3}, {2}},
                         {{5}, {0}},
                         {{2}, {-1}},
                         {{}, {}},
                         {{0, 0}, {1}},
                         {{INT64_MAX}, {INT64_MAX}}};
  for (const Box& box : outside) EXPECT_THAT(CheckWithin(box, {4}), FailsWith(kInvalid, "[4]"));
}

TEST(Box, IntersectsInTheElementsThatBothHold) {
  Dice dice(1);
  for (int i = 0; i < 2000; ++i) {
    const Shape shape = dice.AnyShape(4, 5);
    const Box a = dice.BoxWithin(shape);
    const Box b = dice.BoxWithin(shape);
    std::vector<int64_t> both;
    std::ranges::set_intersection(IndicesOf(a, shape), IndicesOf(b, shape),
                                  std::back_inserter(both));
    const std::optional<Box> shared = Intersect(a, b);
    ASSERT_EQ(shared.has_value(), !both.empty()) << ToString(a) << ToString(b);
    if (!shared) continue;
    ASSERT_EQ(IndicesOf(*shared, shape), both);
  }
}

TEST(Tiling, IsAcceptedJustWhenEachElementIsCoveredOnce) {
  Dice dice(2);
  int accepted = 0;
  for (int i = 0; i < 4000; ++i) {
    const Shape shape = dice.AnyShape(4, 5);
    std::vector<Box> slices = dice.Tiling(shape, 10);
    if (dice.OneIn(3)) slices.erase(slices.begin() + dice.Below(slices.size()));
    if (dice.OneIn(3)) slices.push_back(dice.BoxWithin(shape));
    std::vector<int> covers(NumElements(shape));
    for (const Box& slice : slices) {
      for (const int64_t index : IndicesOf(slice, shape)) ++covers[index];
    }
    const bool tiles = std::ranges::count(covers, 1) == std::ssize(covers);
    ASSERT_EQ(CheckTiling(slices, shape).ok(), tiles) << "case " << i;
    accepted += tiles;
  }
  EXPECT_THAT(accepted, testing::AllOf(testing::Gt(1000), testing::Lt(3000)));
}

TEST(Tiling, MayBeAPinwheelAndNamesItsGapOrOverlap) {
  std::vector<Box> slices = {
      {{0, 0}, {1, 2}}, {{0, 2}, {2, 1}}, {{2, 1}, {1, 2}}, {{1, 0}, {2, 1}}};
  EXPECT_THAT(CheckTiling(slices, {3, 3}), FailsWith(kInvalid, "no slice covers [1:2, 1:2]"));
  slices.push_back({{1, 1}, {1, 1}});
  EXPECT_OK(CheckTiling(slices, {3, 3}));
  slices.push_back({{0, 0}, {1, 1}});
  EXPECT_THAT(CheckTiling(slices, {3, 3}), FailsWith(kInvalid, "[0:1, 0:2] and [0:1, 0:1]"));
}

TEST(RunPattern, CopiesWhatANaiveCopyDoesInRunsThatCannotBeJoined) {
  Dice dice(3);
  for (int i = 0; i < 3000; ++i) {
    const Shape shape = dice.AnyShape(4, 5);
    const Box source = dice.BoxWithin(shape);
    const Box target = dice.BoxWithin(shape);
    SCOPED_TRACE(ToString(source) + " to " + ToString(target));
    const std::vector<int64_t> from = IndicesOf(source, shape);
    std::vector<int64_t> expected = IndicesOf(target, shape);
    for (int64_t& index : expected) index = std::ranges::binary_search(from, index) ? index : -1;

    std::vector<int64_t> copied(expected.size(), -1);
    warmstore::Run last{};
    ASSERT_OK(RunPattern(source, target).ForEach(100, 200, [&](warmstore::Run run) {
      EXPECT_GE(run.source, last.source + last.length);
      EXPECT_GT(run.source + run.target, last.source + last.target + 2 * last.length);
      for (uint64_t k = 0; k < run.length; ++k) {
        copied.at(run.target - 200 + k) = from.at(run.source - 100 + k);
      }
      last = run;
      return absl::OkStatus();
    }));
    ASSERT_EQ(copied, expected);
  }
}

TEST(RunPattern, StopsAtTheFirstError) {
  int visits = 0;
  const absl::Status status =
      RunPattern(Box::Whole({4, 4, 4}), Box::Whole({3, 3, 3})).ForEach(0, 0, [&](warmstore::Run) {
        return ++visits == 5 ? Cancelled("enough") : absl::OkStatus();
      });
  EXPECT_EQ(status, Cancelled("enough"));
  EXPECT_EQ(visits, 5);
}

}  // namespace
}  // namespace warmstore
