// Nearly every step of a pipeline can fail, down to making an array, and any
// failure ends its iterator. So inside pipeline/ a failure is thrown, and
// Caught turns it back into a status.
#pragma once

#include <exception>
#include <stdexcept>
#include <utility>

#include "tensor/errors.h"
#include "tensor/memory_budget.h"

namespace warmstore::pipeline {

struct Failure : std::exception {
  explicit Failure(absl::Status cause) : status(std::move(cause)) {}

  absl::Status status;
  bool names_stage = false;
};

[[noreturn]] inline void Fail(absl::Status status) { throw Failure(std::move(status)); }

// Fails with INVALID_ARGUMENT.
template <typename... Args>
[[noreturn]] void Refuse(fmt::format_string<Args...> format, Args&&... args) {
  Fail(InvalidArgument(format, std::forward<Args>(args)...));
}

inline void OrFail(absl::Status status) {
  if (!status.ok()) Fail(std::move(status));
}

template <typename T>
T OrFail(absl::StatusOr<T> result) {
  OrFail(result.status());
  return *std::move(result);
}

// Puts what `describe()` returns before the message of any failure of `work`.
template <typename Describe, typename Work>
auto InContext(const Describe& describe, const Work& work) {
  try {
    return work();
  } catch (Failure& failure) {
    failure.status = Annotate(failure.status, describe());
    throw;
  }
}

// What `work()` returns, or the status that it fails with.
template <typename Work>
auto Caught(const Work& work) -> absl::StatusOr<decltype(work())> {
  try {
    return work();
  } catch (const Failure& failure) {
    return failure.status;
  } catch (const MemoryRefused& refusal) {
    return refusal.status;
  } catch (const std::bad_alloc&) {
    return ResourceExhausted("the server is out of memory");
  } catch (const std::length_error&) {
    return ResourceExhausted("the server is out of memory");
  }
}

}  // namespace warmstore::pipeline
