#include "storage/near_names.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bitset>
#include <vector>

#include "absl/strings/ascii.h"
#include "tensor/errors.h"

namespace warmstore {
namespace {

constexpr size_t kMaxSuggestions = 3;

// Which pairs of adjacent letters a name holds. Comparing these takes linear
// time, and finds a name from a fragment as well as from a typing slip.
using LetterPairs = std::bitset<4096>;

LetterPairs PairsOf(std::string_view name) {
  LetterPairs pairs;
  size_t previous = 0;
  for (const char c : name) {
    const size_t letter = static_cast<unsigned char>(absl::ascii_tolower(c));
    pairs.set((previous * 61 + letter) % pairs.size());
    previous = letter;
  }
  return pairs;
}

}  // namespace

std::string SuggestNearNames(std::string_view wanted, std::span<const std::string> names) {
  const LetterPairs wanted_pairs = PairsOf(wanted);
  std::vector<std::pair<double, std::string_view>> ranked;
  for (const std::string& name : names) {
    const LetterPairs pairs = PairsOf(name);
    const auto shared = static_cast<double>((pairs & wanted_pairs).count());
    const auto total = static_cast<double>(pairs.count() + wanted_pairs.count() + 1);
    ranked.emplace_back(-shared / total, name);
  }
  const size_t count = std::min(ranked.size(), kMaxSuggestions);
  if (count == 0) return "";
  std::ranges::partial_sort(ranked, ranked.begin() + static_cast<ptrdiff_t>(count));
  std::vector<std::string> quoted;
  for (size_t i = 0; i < count; ++i) quoted.push_back(Quoted(ranked[i].second));
  return fmt::format("; did you mean {}?", fmt::join(quoted, " or "));
}

}  // namespace warmstore
