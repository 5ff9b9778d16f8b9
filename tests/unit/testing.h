// What every unit test may need.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>

#include "tensor/errors.h"
#include "tensor/sinks.h"

namespace warmstore {

inline absl::Status StatusOf(const absl::Status& status) { return status; }
template <typename T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

#define ASSERT_OK(expression) ASSERT_EQ(StatusOf(expression), absl::OkStatus())
#define EXPECT_OK(expression) EXPECT_EQ(StatusOf(expression), absl::OkStatus())

// Matches a Status or StatusOr with this code and `text` in its message.
MATCHER_P2(FailsWith, code, text, "") {
  const absl::Status status = StatusOf(arg);
  *result_listener << status;
  return status.code() == code && MessageOf(status).find(text) != std::string::npos;
}

// A new folder that is removed with this object.
class TemporaryFolder {
 public:
  TemporaryFolder() {
    std::string name = testing::TempDir() + "warmstore-XXXXXX";
    path_ = mkdtemp(name.data());
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() { std::filesystem::remove_all(path_); }

  const std::filesystem::path& path() const { return path_; }

  std::filesystem::path Write(const std::string& name, std::string_view contents) const {
    std::filesystem::create_directories((path_ / name).parent_path());
    std::ofstream(path_ / name, std::ios::binary) << contents;
    return path_ / name;
  }

  std::string Read(const std::string& name) const {
    std::ifstream file(path_ / name, std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
  }

 private:
  std::filesystem::path path_;
};

// Collects bytes in a string.
class StringSink final : public ByteSink, public RunSink {
 public:
  absl::StatusOr<MutableBytes> Extend(size_t size) override { return Place(text_.size(), size); }
  absl::StatusOr<MutableBytes> Place(uint64_t offset, size_t size) override {
    EXPECT_LE(size, kMaxLoanBytes);
    text_.resize(std::max(text_.size(), offset + size));
    return AsMutableBytes(text_).subspan(offset, size);
  }
  const std::string& text() const { return text_; }

 private:
  std::string text_;
};

}  // namespace warmstore
