// Corners of saving and upkeep that a client cannot easily reach.
#include <future>

#include "server/save/saving.h"
#include "storage/repair.h"
#include "storage/retention.h"
#include "storage/rewind.h"
#include "tensor/random_id.h"
#include "tests/unit/storage/modelled_store.h"
#include "tests/unit/testing.h"

namespace warmstore {
namespace {

using enum absl::StatusCode;

// Long enough for a call that is not held up to finish.
constexpr std::chrono::milliseconds kAWhile(100);

class Upkeep : public testing::Test {
 protected:
  Upkeep() {
    s_.Reopen();
    for (int step = 0; step < 3; ++step) s_.Save(fmt::format("a@{}", step), SmallVersion(step));
  }

  Store& store() { return s_.store(); }
  bool Holds(const std::string& ref, uint64_t seed) {
    return ReadVersion(store(), ref).value_or(Version()) == SmallVersion(seed);
  }
  void LoseTheCatalog() {
    s_.Close();
    s_.disk().Restore(s_.kRoot + "/catalog", {});
    s_.Reopen();
  }
  absl::Status RepairAll() {
    return Repair(store(), [] { return GoOn(); }).status();
  }

  ModelledStore s_;
};

TEST_F(Upkeep, RewindKeepsBothTriesOfAStepThatWasRedoneWithTheSameId) {
  const std::string id(kIdBytes, 'i');
  ASSERT_OK(SaveVersion(store(), "a@3", SmallVersion(3), 0, id));
  ASSERT_OK(Rewind(store(), "a@2"));
  ASSERT_OK(SaveVersion(store(), "a@3", SmallVersion(4), 0, id));
  EXPECT_THAT(Restore(store(), "a~1"), FailsWith(kAlreadyExists, "a@3"));
  ASSERT_OK(Rewind(store(), "a@2"));
  EXPECT_TRUE(Holds("a~1@3", 3));
  EXPECT_TRUE(Holds("a~2@3", 4));
}

TEST_F(Upkeep, ARestoreThatIsRefusedMovesNothing) {
  ASSERT_OK(Rewind(store(), "a@0"));
  ASSERT_OK(SaveVersion(store(), "a@1", SmallVersion(7), 0));
  EXPECT_THAT(Restore(store(), "a~1"), FailsWith(kAlreadyExists, "a@1"));
  EXPECT_TRUE(Holds("a", 7));
  EXPECT_TRUE(Holds("a~1", 2));
}

TEST_F(Upkeep, ARewindThatWasCutShortCanBeUndone) {
  for (int calls = 0; !s_.Lists("a~1@2"); ++calls) {
    s_.disk().FailAfter(calls, Fault::kStop);
    Rewind(store(), "a@1").IgnoreError();
    s_.disk().Heal();
    s_.Reopen();
  }
  ASSERT_TRUE(s_.Lists("a@2"));
  EXPECT_OK(Restore(store(), "a~1"));
  EXPECT_OK(s_.ReopenAndCheck());
}

TEST_F(Upkeep, RewindWaitsForRetentionAndSeesWhatItDeleted) {
  std::future<absl::Status> rewind;
  {
    const Store::Turn retention = HoldRetention(store(), "a");
    rewind = std::async(std::launch::async, [&] { return Rewind(store(), "a@0").status(); });
    rewind.wait_for(kAWhile);
    EXPECT_OK(store().Delete("a@0"));
  }
  EXPECT_THAT(rewind.get(), FailsWith(kNotFound, "a@0"));
  EXPECT_TRUE(Holds("a", 2));
}

TEST_F(Upkeep, BackgroundCompactionTakesNoWorkAwayFromCollect) {
  Dice dice(0);
  Version version = SmallVersion(0);
  version["mostly"] = ModelArray::Random(DType::kFloat32, {100}, dice);
  ASSERT_OK(SaveVersion(store(), "b@0", version, 0));
  ASSERT_OK(SaveIncrement(store(), "b@1", "b@0", {{{"table", version["table"]}}}));
  ASSERT_OK(store().Delete("b@0"));
  std::future<absl::Status> background;
  const absl::StatusOr<uint64_t> freed = store().Collect([&] {
    if (background.valid()) return GoOn();
    background =
        std::async(std::launch::async, [&] { return store().Compact([] { return GoOn(); }); });
    background.wait_for(kAWhile);
    return GoOn();
  });
  EXPECT_OK(background.get());
  EXPECT_GT(freed.value_or(0), 0);
}

TEST_F(Upkeep, RepairKeepsAVersionWhoseManifestCanBeReadAgain) {
  const FakeFileSystem::Contents sound = s_.disk().Snapshot(s_.kRoot + "/manifests");
  s_.Damage("a@1", ModelledStore::Part::kManifest);
  const std::string path = s_.Damage("a@2", ModelledStore::Part::kManifest);
  LoseTheCatalog();
  FakeFileSystem::Contents manifests = s_.disk().Snapshot(s_.kRoot + "/manifests");
  manifests[path] = sound.at(path);
  s_.disk().Restore(s_.kRoot + "/manifests", manifests);
  EXPECT_TRUE(s_.Change({{"a@1", std::nullopt}, {"a@2", SmallVersion(2)}},
                        [&](Store&) { return RepairAll(); }));
  EXPECT_OK(s_.CheckVersions());
  EXPECT_OK(s_.ReopenAndCheck());
}

TEST_F(Upkeep, RepairLeavesTheDataOfACommitWhoseFateIsUnknown) {
  s_.Damage("a@2", ModelledStore::Part::kManifest);
  LoseTheCatalog();
  // Until a failed save leaves a manifest that the catalog lacks.
  for (int calls = 0; s_.disk().Snapshot(s_.kRoot + "/manifests").size() == 3; ++calls) {
    s_.Reopen();
    s_.disk().FailAfter(calls, Fault::kStop);
    ASSERT_FALSE(s_.Save("b@0", SmallVersion(5)));
    s_.disk().Heal();
  }
  EXPECT_THAT(RepairAll(), FailsWith(kFailedPrecondition, "read-only"));
  EXPECT_OK(s_.ReopenAndCheck());
}

TEST_F(Upkeep, SavesAndDeletesGoOnWhenTheCatalogCannotBeWritten) {
  std::string struck;
  for (int calls = 0; struck.find("Append /disk/store/catalog") != 0; ++calls) {
    ASSERT_LT(calls, 100);
    s_.Reopen();
    s_.disk().FailAfter(calls, Fault::kIoError);
    s_.Save(fmt::format("b@{}", calls), SmallVersion(5));
    struck = s_.disk().Heal();
  }
  const FakeFileSystem::Contents catalog = s_.disk().Snapshot(s_.kRoot + "/catalog");
  EXPECT_TRUE(s_.Delete("a@0"));
  EXPECT_TRUE(s_.Save("a@3", SmallVersion(3)));
  EXPECT_TRUE(s_.disk().Snapshot(s_.kRoot + "/catalog") == catalog);
  EXPECT_OK(s_.CheckVersions());
  EXPECT_OK(s_.ReopenAndCheck());
}

TEST_F(Upkeep, RanksThatFoundDifferentVersionsAsTheirBaseAreRefused) {
  std::vector<RankMessage> ranks = DealToRanks("a@3", {}, 2, 0);
  for (RankMessage& rank : ranks) rank.request.set_base("a@2");
  ranks[1].request.set_base_id(store().Read("a@2")->info().id());
  s_.Delete("a@2");
  s_.Save("a@2", SmallVersion(7));
  EXPECT_THAT(SaveByRanks(store(), ranks), FailsWith(kInvalidArgument, "different versions"));
}

TEST_F(Upkeep, AStructureCannotPassItsLimitByRepeatingSlices) {
  v1::SaveRequest request;
  request.set_name("b");
  v1::TensorDeclaration& declaration = *request.add_tensors();
  *declaration.mutable_info() = MakeTensorInfo("", DType::kUint8, {100 << 20});
  declaration.mutable_info()->set_kind(v1::KIND_STRUCTURE);
  for (int i = 0; i < 1000; ++i) declaration.add_slices();
  EXPECT_THAT(Saving(store()).Take(request, {}), FailsWith(kInvalidArgument, "sent whole"));
}

}  // namespace
}  // namespace warmstore
