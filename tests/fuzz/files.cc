// Frames, and the files that a client reads.

#include <fstream>

#include "client/formats/checkpoint.h"
#include "client/formats/tf_table.h"
#include "client/formats/vocabulary_file.h"
#include "tests/fuzz/targets.h"
#include "wire/frame.h"

namespace warmstore::fuzz {
namespace {

namespace fs = std::filesystem;

fs::path Write(const std::string& name, std::string_view contents) {
  static const struct Folder {
    Folder() { mkdtemp(path.data()); }
    ~Folder() { fs::remove_all(path); }

    std::string path = fs::temp_directory_path() / "warmstore-fuzz-XXXXXX";
  } folder;
  fs::path path = fs::path(folder.path) / name;
  fs::create_directories(path.parent_path());
  std::ofstream(path, std::ios::binary) << contents;
  return path;
}

void ReadEveryTensor(const fs::path& path) {
  const absl::StatusOr<Checkpoint> checkpoint = OpenCheckpoint(path);
  if (!checkpoint.ok()) return;
  for (const TensorSource& tensor : checkpoint->tensors) {
    for (const SliceSource& slice : tensor.slices) {
      std::string bytes;
      TextSink sink(bytes);
      if (slice.write(sink).ok() && bytes.size() != slice.byte_size) std::abort();
    }
  }
}

}  // namespace

// The first byte says where the message is cut into pieces.
void Frames(std::string_view input) {
  if (input.empty()) return;
  const size_t piece_size = static_cast<uint8_t>(input[0]) + 1;
  IncomingMessage message;
  for (size_t at = 1; at < input.size(); at += piece_size)
    message.pieces.push_back(AsBytes(input.substr(at, piece_size)));
  const absl::StatusOr<ParsedMessage> parsed = ParseMessage(message);
  if (!parsed.ok() || parsed->runs.size() == 0) return;
  uint64_t unplaced = 0;
  for (const Bytes piece : parsed->payload) unplaced += piece.size();
  for (size_t run = 0; run < parsed->runs.size(); ++run) unplaced -= parsed->runs.length(run);
  if (unplaced != 0) std::abort();
}

// A header and its data, or else a whole file.
void Safetensors(std::string_view input) {
  std::string file;
  if (input.find(kSeparator) != std::string_view::npos) {
    const std::string_view header = TakePart(input);
    AppendLittleEndian(uint64_t{header.size()}, file);
    file += header;
  }
  ReadEveryTensor(Write("safetensors/model.safetensors", file.append(input)));
}

// The data, and then the index: whole, or as keys and values, which get right checksums.
void TfBundle(std::string_view input) {
  Write("tf/model.data-00000-of-00001", TakePart(input));
  std::string index(input);
  if (input.find(kSeparator) != std::string_view::npos) {
    std::map<std::string, std::string> rows;
    while (!input.empty()) {
      const std::string key(TakePart(input));
      rows[key] = TakePart(input);
    }
    TextSink sink(index.erase());
    WriteTable(rows, sink).IgnoreError();
  }
  ReadEveryTensor(Write("tf/model.index", index));
}

// A format's name, and a file.
void Vocabularies(std::string_view input) {
  const std::string_view format = TakePart(input);
  const fs::path path = Write("vocabularies/file", input);
  ReadVocabularyFile(path, format).IgnoreError();
  ReadVocabularyFile(path).IgnoreError();
}

}  // namespace warmstore::fuzz
