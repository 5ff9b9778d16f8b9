#include "storage/ref.h"

#include <algorithm>
#include <charconv>

#include "absl/strings/ascii.h"
#include "tensor/errors.h"

namespace warmstore {

absl::StatusOr<Ref> Ref::Parse(std::string_view text) {
  const size_t at = text.find('@');
  Ref ref{std::string(text.substr(0, at))};
  if (at != std::string_view::npos) {
    const char* end = text.data() + text.size();
    const auto [stop, error] = std::from_chars(text.data() + at + 1, end, ref.step.emplace());
    if (error != std::errc() || stop != end) {
      return InvalidArgument("{} is not a ref; write NAME or NAME@STEP, as in bert@1000",
                             Quoted(text));
    }
  }
  WS_RETURN_IF_ERROR(ref.Check());
  return ref;
}

absl::Status Ref::Check() const {
  constexpr size_t kLongestName = 128;
  const auto allowed = [](char c) {
    return absl::ascii_isalnum(c) || c == '.' || c == '_' || c == '-';
  };
  constexpr size_t kLongestSuffix = 32;
  const std::string bundle = home();
  const std::string suffix = name.substr(std::min(name.size(), bundle.size() + 1));
  if (bundle.empty() || bundle.size() > kLongestName || !absl::ascii_isalnum(bundle[0]) ||
      suffix.size() > kLongestSuffix || !std::ranges::all_of(bundle + suffix, allowed)) {
    return InvalidArgument(
        "{} is not a bundle name; use up to {} letters, digits, '.', '_' and '-', starting with a "
        "letter or digit",
        Quoted(name), kLongestName);
  }
  if (step && *step < 0) return InvalidArgument("step {} of {} is negative", *step, name);
  return absl::OkStatus();
}

std::string Ref::ToString() const { return step ? fmt::format("{}@{}", name, *step) : name; }

}  // namespace warmstore
