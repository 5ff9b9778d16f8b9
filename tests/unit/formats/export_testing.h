// Sources to export, for the tests of every writer.
#pragma once

#include <set>

#include "tests/unit/formats/checkpoint_testing.h"

namespace warmstore {

// Gives its bytes `piece` at a time.
inline TensorSource SourceOf(std::string name, DType dtype, const Shape& shape,
                             const std::string& bytes, size_t piece = 100'003) {
  const auto write = [bytes, piece](ByteSink& sink) {
    for (size_t at = 0; at < bytes.size(); at += piece) {
      WS_RETURN_IF_ERROR(sink.Append(AsBytes(std::string_view(bytes).substr(at, piece))));
    }
    return absl::OkStatus();
  };
  return {std::move(name), dtype, shape, {{Box::Whole(shape), bytes.size(), write}}};
}

inline TensorSource SeededSource(std::string name, DType dtype, const Shape& shape) {
  return SourceOf(std::move(name), dtype, shape, SeededBytes(*ByteSize(dtype, NumElements(shape))));
}

inline TensorSource NeverAsked(TensorSource tensor) {
  tensor.slices[0].write = [](ByteSink&) {
    ADD_FAILURE() << "the source was asked for its bytes";
    return absl::OkStatus();
  };
  return tensor;
}

inline TensorSource FailingSource(std::string name) {
  TensorSource tensor = SeededSource(std::move(name), DType::kUint8, {4});
  tensor.slices[0].write = [](ByteSink&) { return Unavailable("the server went away"); };
  return tensor;
}

// What ReadCheckpoint should give for them.
inline Contents ContentsOf(std::span<const TensorSource> tensors) {
  Contents contents;
  for (const TensorSource& tensor : tensors) {
    StringSink sink;
    EXPECT_OK(tensor.slices[0].write(sink));
    contents[fmt::format("{} {} {}", tensor.name, NameOf(tensor.dtype), ToString(tensor.shape))] =
        sink.text();
  }
  return contents;
}

using Names = std::set<std::string>;

// Everything under `folder`, hidden or not.
inline Names NamesIn(const TemporaryFolder& folder) {
  Names names;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder.path())) {
    names.insert(entry.path().lexically_relative(folder.path()));
  }
  return names;
}

}  // namespace warmstore
