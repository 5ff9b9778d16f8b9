#include "tensor/vocabulary.h"

#include <algorithm>
#include <charconv>

#include "tensor/errors.h"

namespace warmstore {
namespace {

template <typename Integer>
bool ParseAs(std::string_view token, int64_t& id) {
  Integer value = 0;
  const auto [stop, error] = std::from_chars(token.data(), token.data() + token.size(), value);
  id = static_cast<int64_t>(value);
  return error == std::errc() && stop == token.data() + token.size();
}

}  // namespace

bool HaveSameTokens(const Vocabulary& a, const Vocabulary& b) {
  return std::ranges::equal(a.ids(), b.ids()) && std::ranges::equal(a.text.ends(), b.text.ends()) &&
         AsText(a.text.bytes()) == AsText(b.text.bytes());
}

absl::StatusOr<Vocabulary> ParseDecimalIds(const StringColumn& text) {
  Vocabulary vocabulary{.id_bytes = Buffer(text.size() * sizeof(int64_t))};
  const std::span<int64_t> ids = vocabulary.id_bytes.As<int64_t>();
  for (size_t i = 0; i < ids.size(); ++i) {
    if (!ParseAs<uint64_t>(text[i], ids[i]) && !ParseAs<int64_t>(text[i], ids[i])) {
      return InvalidArgument("token {}, {}, is not a 64-bit decimal id", i, Quoted(text[i]));
    }
  }
  return vocabulary;
}

}  // namespace warmstore
