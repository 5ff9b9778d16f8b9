#include "tensor/memory_budget.h"

#include <future>
#include <thread>

#include "tensor/buffer.h"
#include "tests/unit/testing.h"

namespace warmstore {
namespace {

constexpr size_t kMiB = size_t{1} << 20;

class Budget : public testing::Test {
 protected:
  // Runs `work` on a thread with an account of its own, and gives any refusal.
  std::future<absl::Status> Start(std::function<void()> work) {
    return std::async(std::launch::async, [this, account = std::make_shared<MemoryAccount>(budget_),
                                           work = std::move(work)] {
      const MemoryAccount::Use use(
          account, [&] { return is_cancelled_ ? Cancelled("gone") : absl::OkStatus(); });
      try {
        work();
        return absl::OkStatus();
      } catch (const MemoryRefused& refusal) {
        return refusal.status;
      }
    });
  }

  static void Await(const std::function<bool()>& condition) {
    while (!condition()) std::this_thread::yield();
  }

  MemoryBudget budget_{10 * kMiB};
  std::atomic<bool> is_cancelled_ = false;
};

TEST_F(Budget, RefusesWhatCanNeverFitWithTheNumbers) {
  EXPECT_THAT(Start([] { const Buffer large(12 * kMiB); }).get(),
              FailsWith(absl::StatusCode::kResourceExhausted, "at least 12 MiB of the 10 MiB"));
  EXPECT_EQ(budget_.used(), 0);
}

TEST_F(Budget, ChargesABufferUntilItGoesOnAnyThread) {
  LimitIdleBuffers(0);
  Buffer kept;
  ASSERT_OK(Start([&] { kept.Resize(4 * kMiB); }).get());
  EXPECT_EQ(budget_.used(), 4 * kMiB);
  kept = Buffer();
  EXPECT_EQ(budget_.used(), 0);
}

TEST_F(Budget, WaitsForWhatFitsLaterUnlessCancelled) {
  std::optional<MemoryCharge> held;
  ASSERT_OK(Start([&] { held.emplace().Set(8 * kMiB); }).get());
  auto cancelled = Start([] { MemoryCharge().Set(3 * kMiB); });
  Await([&] { return budget_.num_waiting() == 1; });
  is_cancelled_ = true;
  EXPECT_THAT(cancelled.get(), FailsWith(absl::StatusCode::kCancelled, "gone"));

  is_cancelled_ = false;
  auto patient = Start([] { MemoryCharge().Set(3 * kMiB); });
  Await([&] { return budget_.num_waiting() == 1; });
  held.reset();
  EXPECT_OK(patient.get());
}

TEST_F(Budget, OfTwoThatWaitForEachOtherTheYoungerGivesWay) {
  std::atomic<int> holders = 0;
  const auto grow = [&] {
    MemoryCharge charge;
    charge.Set(4 * kMiB);
    ++holders;
    Await([&] { return holders == 2; });
    charge.Set(8 * kMiB);
  };
  auto older = Start(grow);
  auto younger = Start(grow);
  EXPECT_OK(older.get());
  EXPECT_THAT(younger.get(), FailsWith(absl::StatusCode::kUnavailable, "try again"));
}

}  // namespace
}  // namespace warmstore
