// Many threads on one store. These are worth most under TSan.
#include <algorithm>
#include <atomic>
#include <thread>

#include "server/save/attempts.h"
#include "tests/unit/storage/modelled_store.h"
#include "tests/unit/testing.h"

// The system's LevelDB is not instrumented, so TSan sees its memtable's memcpy and
// memcmp, but not the atomics that order them.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] const char* __tsan_default_suppressions() {
  return "race:libleveldb.so";
}

namespace warmstore {
namespace {

using enum absl::StatusCode;

TEST(Store, ServesWholeVersionsWhileOtherThreadsSaveAndDelete) {
  ModelledStore s;
  s.Reopen();
  ASSERT_OK(s.TakeError());
  Store& store = s.store();
  const std::vector<Version> versions = {SmallVersion(0), SmallVersion(1), SmallVersion(2)};
  std::atomic<int> saved = 0;
  std::atomic<int> deleted = 0;
  const auto work = [&](int seed) {
    Dice dice(seed);
    for (int turn = 0; turn < 400; ++turn) {
      const int64_t step = dice.Below(3);
      const std::string ref = fmt::format("{}@{}", dice.OneIn(2) ? "a" : "b", step);
      if (dice.OneIn(3)) {
        const absl::Status status = SaveVersion(store, ref, versions[step], dice.Bits());
        saved += status.ok();
        EXPECT_TRUE(status.ok() || absl::IsAlreadyExists(status)) << status;
      } else if (dice.OneIn(3)) {
        const absl::Status status = store.Delete(ref);
        deleted += status.ok();
        EXPECT_TRUE(status.ok() || absl::IsNotFound(status)) << status;
      } else if (absl::StatusOr<VersionReader> reader = store.Read(ref); reader.ok()) {
        std::this_thread::yield();
        const absl::StatusOr<Version> found = ReadVersion(*reader);
        EXPECT_TRUE(found.ok() && *found == versions[step]) << found.status();
      } else {
        EXPECT_EQ(reader.status().code(), kNotFound);
      }
    }
    for (int i = 0; i < 10; ++i) EXPECT_OK(SaveVersion(store, "counted", versions[0], i));
  };
  std::vector<std::thread> threads;
  for (int seed = 0; seed < 4; ++seed) threads.emplace_back(work, seed);
  for (std::thread& thread : threads) thread.join();

  EXPECT_GT(deleted, 0);
  EXPECT_EQ(store.List("")->size(), saved - deleted + 40);
  EXPECT_EQ(store.List("counted")->back().step(), 39);
  EXPECT_OK(s.CheckNoOrphans());
}

enum class Conduct : uint8_t { kFinishes, kAborts, kDies, kLosesItsReply };

absl::Status PlayRank(Attempts& attempts, RankMessage message, Conduct conduct) {
  if (conduct == Conduct::kAborts) message.request.set_abort("it gave up");
  Attempts::Part part(attempts);
  WS_RETURN_IF_ERROR(message.SendTo(
      [&](const auto& request, auto payload) { return part.Take(request, payload); }));
  if (conduct == Conduct::kDies) return absl::AbortedError("it died");
  absl::Status outcome = part.Commit([] { return GoOn(); }).status();
  if (conduct != Conduct::kLosesItsReply) return outcome;
  Attempts::Part question(attempts);
  message.request.mutable_writer()->set_only_asks(true);
  WS_RETURN_IF_ERROR(question.Take(message.request, {}));
  return question.Commit([] { return GoOn(); }).status();
}

// Every rank must learn the same outcome, which is a failure if `fails`.
void SaveOnThreeThreads(Attempts& attempts, const std::string& ref, const Version& version,
                        uint64_t launch, bool fails, Dice& dice) {
  const std::vector<RankMessage> ranks = DealToRanks(ref, version, 3, launch);
  const int64_t odd_one = dice.Below(3);
  const Conduct failure = dice.OneIn(2) ? Conduct::kAborts : Conduct::kDies;
  const Conduct odd_conduct = fails ? failure : Conduct::kLosesItsReply;
  std::vector<std::jthread> threads;
  for (int rank = 0; rank < 3; ++rank) {
    threads.emplace_back([&, rank] {
      const absl::Status status =
          PlayRank(attempts, ranks[rank], rank == odd_one ? odd_conduct : Conduct::kFinishes);
      EXPECT_EQ(status.code(), fails ? kAborted : kOk) << status;
    });
  }
}

TEST(Store, ServesWholeVersionsWhileRanksFailAndFilesAreCompacted) {
  ModelledStore s;
  s.Reopen();
  ASSERT_OK(s.TakeError());
  Store& store = s.store();
  Attempts attempts(store);
  // Step 1 inherits only the small tensors of step 0, whose files are then worth compacting.
  Dice values(0);
  Version first = SmallVersion(0);
  first["large"] = ModelArray::Random(DType::kFloat32, {40, 8}, values);
  Increment increment = {{{"large", ModelArray::Random(DType::kInt64, {2}, values)}}};
  increment.UpdateRows(first, "table", {1, 3}, values);
  const std::vector<Version> versions = {first, increment.AppliedTo(first)};

  constexpr int kTurns = 60;
  const auto train = [&](const std::string& name, uint64_t seed) {
    Dice dice(seed);
    for (int turn = 0; turn < kTurns; ++turn) {
      // A failed launch's name is used again, which must not bring back its failure.
      if (dice.OneIn(2)) SaveOnThreeThreads(attempts, name + "@0", first, turn, true, dice);
      SaveOnThreeThreads(attempts, name + "@0", first, turn, false, dice);
      if (turn > 0) {
        EXPECT_TRUE(ReadVersion(store, name + "@1").value_or(Version()) == versions[1]);
        EXPECT_OK(store.Delete(name + "@1"));
      }
      EXPECT_OK(SaveIncrement(store, name + "@1", name + "@0", increment));
      EXPECT_OK(store.Delete(name + "@0"));
    }
  };
  const auto read = [&](const std::stop_token& stop, uint64_t seed) {
    for (Dice dice(seed); !stop.stop_requested(); std::this_thread::yield()) {
      absl::StatusOr<VersionReader> reader =
          store.Read(fmt::format("{}@{}", dice.OneIn(2) ? "a" : "b", dice.Below(2)));
      if (absl::IsNotFound(reader.status())) continue;
      ASSERT_OK(reader);
      std::this_thread::yield();
      const absl::StatusOr<Version> found = ReadVersion(*reader);
      ASSERT_TRUE(found.ok() && *found == versions[reader->info().step()]) << found.status();
    }
  };
  const auto compact = [&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); std::this_thread::yield()) {
      ASSERT_OK(store.Compact([] { return GoOn(); }));
    }
  };
  {
    const std::jthread threads[] = {std::jthread(read, 1), std::jthread(read, 2),
                                    std::jthread(compact), std::jthread(train, "a", 3),
                                    std::jthread(train, "b", 4)};
  }
  // Every draft is a manifest or a compacted file.
  const auto is_of_draft = [](const std::string& sync) {
    return sync.starts_with(ModelledStore::kRoot + "/scratch/");
  };
  EXPECT_GT(std::ranges::count_if(s.disk().SyncsSeen(), is_of_draft), 2 * 2 * kTurns);
  s.Change({{"a@1", versions[1]}, {"b@1", versions[1]}}, [](Store&) { return GoOn(); });
  EXPECT_OK(s.CheckNoOrphans());
  EXPECT_OK(s.ReopenAndCheck());
}

}  // namespace
}  // namespace warmstore
