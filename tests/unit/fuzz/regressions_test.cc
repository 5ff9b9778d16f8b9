// Replays one sound input for each target, and those with which fuzzing has found a fault.

#include "tests/fuzz/targets.h"
#include "tests/unit/testing.h"

namespace warmstore::fuzz {
namespace {

TEST(Fuzzing, NoInputThatOnceDidHarmDoesSoNow) {
  int count = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(WARMSTORE_FUZZ_INPUTS)) {
    if (!entry.is_regular_file()) continue;
    std::ifstream file(entry.path(), std::ios::binary);
    const std::string input(std::istreambuf_iterator<char>(file), {});
    EXPECT_NO_THROW(kTargets.at(entry.path().parent_path().filename())(input)) << entry.path();
    ++count;
  }
  EXPECT_GE(count, kTargets.size());
}

}  // namespace
}  // namespace warmstore::fuzz
