// Reads whole checkpoints, and damages them, for the tests of every format.
#pragma once

#include <sys/resource.h>

#include <map>
#include <random>

#include "client/formats/checkpoint.h"
#include "tests/unit/testing.h"

namespace warmstore {

// The bytes of each slice, by a description such as "w float32 [4, 2] [0:2, 0:2]".
using Contents = std::map<std::string, std::string>;

inline absl::StatusOr<Contents> ReadCheckpoint(const std::filesystem::path& path) {
  WS_ASSIGN_OR_RETURN(const Checkpoint checkpoint, OpenCheckpoint(path));
  Contents contents;
  for (const TensorSource& tensor : checkpoint.tensors) {
    for (const SliceSource& slice : tensor.slices) {
      StringSink sink;
      WS_RETURN_IF_ERROR(slice.write(sink));
      EXPECT_EQ(sink.text().size(), slice.byte_size);
      std::string key =
          fmt::format("{} {} {}", tensor.name, NameOf(tensor.dtype), ToString(tensor.shape));
      if (slice.box != Box::Whole(tensor.shape)) key += " " + ToString(slice.box);
      contents[key] = sink.text();
    }
  }
  return contents;
}

inline void ExpectContents(const std::filesystem::path& path, const Contents& expected) {
  const absl::StatusOr<Contents> contents = ReadCheckpoint(path);
  ASSERT_OK(contents) << path;
  EXPECT_EQ(*contents, expected) << path;
}

inline void ExpectRefusal(const std::filesystem::path& path, absl::StatusCode code,
                          const std::string& text) {
  EXPECT_THAT(OpenCheckpoint(path).status(), FailsWith(code, text)) << path;
}

inline std::string SeededBytes(size_t size) {
  std::mt19937 random(size);
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

// Calls `check` with the file cut off at each length, and then restores it.
template <typename Check>
void ForEachCut(const TemporaryFolder& folder, const std::string& name, const Check& check) {
  const std::string original = folder.Read(name);
  for (size_t size = original.size(); size-- > 0;) {
    SCOPED_TRACE(fmt::format("{} cut at {}", name, size));
    std::filesystem::resize_file(folder.path() / name, size);
    check();
  }
  folder.Write(name, original);
}

// Calls `check` with one seeded bit of each byte flipped in turn.
template <typename Check>
void ForEachFlip(const TemporaryFolder& folder, const std::string& name, const Check& check) {
  const std::string original = folder.Read(name);
  std::fstream file(folder.path() / name, std::ios::binary | std::ios::in | std::ios::out);
  std::mt19937 random(original.size());
  for (int64_t at = 0; at < std::ssize(original); ++at) {
    const unsigned bit = random() % 8;
    SCOPED_TRACE(fmt::format("{} with bit {} of byte {} flipped", name, bit, at));
    file.seekp(at).put(static_cast<char>(original[at] ^ (1 << bit))).flush();
    check();
    file.seekp(at).put(original[at]).flush();
  }
}

// Lowers the limit on open files while it lives.
class FewDescriptors {
 public:
  static constexpr int kLimit = 64;

  FewDescriptors() {
    getrlimit(RLIMIT_NOFILE, &saved_);
    const rlimit lowered{kLimit, saved_.rlim_max};
    setrlimit(RLIMIT_NOFILE, &lowered);
  }
  FewDescriptors(const FewDescriptors&) = delete;
  FewDescriptors& operator=(const FewDescriptors&) = delete;
  ~FewDescriptors() { setrlimit(RLIMIT_NOFILE, &saved_); }

 private:
  rlimit saved_{};
};

}  // namespace warmstore
