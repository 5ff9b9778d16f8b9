#include "tensor/errors.h"

#include <fmt/format.h>

#include <cerrno>

namespace warmstore {

std::string MessageOf(const absl::Status& status) { return std::string(status.message()); }

absl::Status Annotate(const absl::Status& status, std::string_view context) {
  if (status.ok()) return status;
  return {status.code(), fmt::format("{}: {}", context, MessageOf(status))};
}

absl::Status SystemError(std::string_view action, std::string_view path) {
  const int error = errno;
  return absl::ErrnoToStatus(error, fmt::format("cannot {} {}", action, Quoted(path)));
}

// fmt::format would run the copy of this code in Debian 12's spdlog, which aborts on some
// invalid UTF-8. format_to is compiled here.
std::string Escaped(std::string_view text) {
  std::string quoted;
  fmt::format_to(std::back_inserter(quoted), "{:?}", text);
  return quoted.substr(1, quoted.size() - 2);
}

std::string Quoted(std::string_view text) {
  constexpr size_t kLongest = 300;
  return '"' + Escaped(text.substr(0, kLongest)) + (text.size() > kLongest ? "\"..." : "\"");
}

}  // namespace warmstore
