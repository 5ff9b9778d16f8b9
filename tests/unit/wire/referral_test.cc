#include "wire/referral.h"

#include "tests/unit/testing.h"
#include "warmstore_bundle.pb.h"

namespace warmstore {
namespace {

Referral Example() {
  return {.files = {{"/data", 1, 2, 3}},
          .segments = {{0, 40, 1000, 512, 7, 2}},
          .runs = {{0, 500, 10}, {990, 0, 10}},
          .is_last = true};
}

absl::StatusOr<Referral> Reparsed(const Referral& referral) {
  v1::ReadResponse response;
  response.ParseFromString(referral.Serialize());
  return Referral::Parse(response.referral().SerializeAsString());
}

TEST(Referral, IsWhatProtobufReadsAndWrites) {
  v1::ReadResponse response;
  ASSERT_TRUE(response.ParseFromString(Example().Serialize()));
  EXPECT_THAT(response.referral().segments(), testing::ElementsAre(0, 40, 1000, 512, 7, 2));
  EXPECT_THAT(response.referral().runs(), testing::ElementsAre(0, 500, 10, 990, 0, 10));
  EXPECT_EQ(response.referral().files(0).inode(), 2);
  ASSERT_OK(Reparsed(Example()));
  EXPECT_EQ(Reparsed(Example())->Serialize(), Example().Serialize());
}

TEST(Referral, RefusesWhatLiesOutOfRange) {
  for (const auto spoil : {+[](Referral& r) { r.segments[0].file = 1; },
                           +[](Referral& r) { r.segments[0].num_runs = 1; },
                           +[](Referral& r) { r.segments[0].num_runs = 3; },
                           +[](Referral& r) { r.segments[0].block_size = 0; },
                           +[](Referral& r) { r.segments[0].block_size = 1 << 30; },
                           +[](Referral& r) { r.runs[1].length = 11; },
                           +[](Referral& r) { r.runs[1].length = UINT64_MAX; }}) {
    Referral referral = Example();
    spoil(referral);
    EXPECT_THAT(Reparsed(referral), FailsWith(absl::StatusCode::kInternal, "malformed"));
  }
}

}  // namespace
}  // namespace warmstore
