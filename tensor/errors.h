// Making and passing on absl::Status.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

#define WS_RETURN_IF_ERROR(expression)                                         \
  do {                                                                         \
    if (absl::Status ws_status = (expression); !ws_status.ok()) [[unlikely]] { \
      return ws_status;                                                        \
    }                                                                          \
  } while (false)

#define WS_ASSIGN_OR_RETURN(target, expression) \
  WS_ASSIGN_OR_RETURN_VIA(WS_JOIN(ws_result_, __LINE__), target, expression)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define WS_ASSIGN_OR_RETURN_VIA(result, target, expression) \
  auto result = (expression);                               \
  if (!result.ok()) [[unlikely]] {                          \
    return std::move(result).status();                      \
  }                                                         \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)

#define WS_JOIN(a, b) WS_JOIN_TOKENS(a, b)
#define WS_JOIN_TOKENS(a, b) a##b

namespace warmstore {

// Called like fmt::format, and returns an error with that message.
template <absl::StatusCode Code>
struct ErrorOf {
  template <typename... Args>
  absl::Status operator()(fmt::format_string<Args...> format, Args&&... args) const {
    return {Code, fmt::format(format, std::forward<Args>(args)...)};
  }
};

// NOLINTBEGIN(readability-identifier-naming): these are used as functions.
inline constexpr ErrorOf<absl::StatusCode::kAlreadyExists> AlreadyExists;
inline constexpr ErrorOf<absl::StatusCode::kCancelled> Cancelled;
inline constexpr ErrorOf<absl::StatusCode::kDataLoss> DataLoss;
inline constexpr ErrorOf<absl::StatusCode::kFailedPrecondition> FailedPrecondition;
inline constexpr ErrorOf<absl::StatusCode::kInternal> Internal;
inline constexpr ErrorOf<absl::StatusCode::kInvalidArgument> InvalidArgument;
inline constexpr ErrorOf<absl::StatusCode::kNotFound> NotFound;
inline constexpr ErrorOf<absl::StatusCode::kResourceExhausted> ResourceExhausted;
inline constexpr ErrorOf<absl::StatusCode::kUnauthenticated> Unauthenticated;
inline constexpr ErrorOf<absl::StatusCode::kUnavailable> Unavailable;
inline constexpr ErrorOf<absl::StatusCode::kUnimplemented> Unimplemented;
// NOLINTEND(readability-identifier-naming)

std::string MessageOf(const absl::Status& status);

// Puts "`context`: " before an error's message. Leaves OK alone.
absl::Status Annotate(const absl::Status& status, std::string_view context);

template <typename T>
absl::StatusOr<T> Annotate(absl::StatusOr<T> result, std::string_view context) {
  if (result.ok()) return result;
  return Annotate(result.status(), context);
}

// The error for the system call that just failed, as "cannot ACTION PATH: reason".
absl::Status SystemError(std::string_view action, std::string_view path);
inline absl::Status CheckSystemCall(int64_t result, std::string_view action,
                                    std::string_view path) {
  return result < 0 ? SystemError(action, path) : absl::OkStatus();
}

// Users' text with control characters and invalid UTF-8 escaped, so that it
// cannot forge a log line or drive a terminal.
std::string Escaped(std::string_view text);

// Escaped, in quotes, and cut short if it is long. For messages.
std::string Quoted(std::string_view text);

}  // namespace warmstore
