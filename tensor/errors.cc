#include "tensor/errors.h"

#include <fmt/ranges.h>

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

std::string Escaped(std::string_view text) {
  const std::string quoted = fmt::format("{:?}", text);
  return quoted.substr(1, quoted.size() - 2);
}

std::string Quoted(std::string_view text) {
  constexpr size_t kLongest = 300;
  return fmt::format("{:?}{}", text.substr(0, kLongest), text.size() > kLongest ? "..." : "");
}

}  // namespace warmstore
