// Pipelines, their files and their states.

#include <future>

#include "server/dataset/dealer.h"
#include "tensor/crc32c.h"
#include "tests/fuzz/targets.h"

namespace warmstore::fuzz {
namespace {

using pipeline::Pipeline;

constexpr int kMostSteps = 24;

// Every pattern matches one file in memory.
class OneFile final : public pipeline::Environment {
 public:
  explicit OneFile(std::string contents) : contents_(std::move(contents)) {}

  std::vector<std::string> Glob(std::string_view) override { return {"file"}; }
  pipeline::DataFile OpenFile(const std::string&) override {
    return {contents_.size(), 0, [this](uint64_t offset, MutableBytes out) {
              return contents_.copy(reinterpret_cast<char*>(out.data()), out.size(),
                                    std::min(offset, contents_.size()));
            }};
  }
  std::shared_ptr<const pipeline::Offsets> FindOffsets(
      uint64_t, absl::FunctionRef<pipeline::Offsets()> scan) override {
    return std::make_shared<pipeline::Offsets>(scan());
  }
  pipeline::StoredTensor OpenTensor(const std::string&, const std::string&) override {
    pipeline::Refuse("there is no store");
  }
  pipeline::StoredLookup OpenVocabulary(const std::string&, const std::string&) override {
    pipeline::Refuse("there is no store");
  }
  uint64_t Fingerprint(std::string_view) const override { return 0; }

 private:
  std::string contents_;
};

// Gives its last snapshot. A pipeline may rightly run for ever, so it is cancelled after a while.
std::string Deal(std::string_view graph, const std::string& file, Snapshot from) {
  OneFile environment(file);
  auto compiled =
      Pipeline::Create(graph, {.environment = &environment, .max_buffered_bytes = 16 << 20});
  if (!compiled.ok()) return "";
  Dealer dealer(*std::move(compiled), std::move(from), /*spacing=*/0);
  auto work = std::async(std::launch::async, [&] {
    std::string snapshot;
    if (!dealer.Start().ok()) return snapshot;
    for (int count = 0; count < kMostSteps; ++count) {
      Step step;
      if (!dealer.Next(step).value_or(false)) break;
      snapshot = std::move(step.snapshot);
    }
    return snapshot;
  });
  work.wait_for(std::chrono::milliseconds(100));
  dealer.pipeline().Cancel();
  return work.get();
}

Snapshot Beginning() {
  Snapshot snapshot;
  snapshot.head.mutable_deal()->set_world_size(1);
  return snapshot;
}

void AppendChecked(std::string_view bytes, std::string& file) {
  AppendLittleEndian(MaskTfCrc(Crc32c(AsBytes(bytes))), file.append(bytes));
}

}  // namespace

// A graph, and its file: whole, or as the records of a TFRecord file, which get right checksums.
void Records(std::string_view input) {
  const std::string_view graph = TakePart(input);
  std::string file;
  if (input.find(kSeparator) == std::string_view::npos) file = std::exchange(input, {});
  while (!input.empty()) {
    const std::string_view record = TakePart(input);
    const uint64_t size = record.size();
    AppendChecked(AsText(std::as_bytes(std::span(&size, 1))), file);
    AppendChecked(record, file);
  }
  Deal(graph, file, Beginning());
}

// A graph, which is also restored from a snapshot of its own.
void Pipelines(std::string_view input) {
  const std::string file = "1 2\n3\n";
  if (auto snapshot = Snapshot::Parse(Deal(input, file, Beginning())); snapshot.ok())
    Deal(input, file, *std::move(snapshot));
}

// A graph, a snapshot, and a byte for each rank with its count. It goes on with one rank.
void States(std::string_view input) {
  const std::string_view graph = TakePart(input);
  absl::StatusOr<Snapshot> snapshot = Snapshot::Parse(TakePart(input));
  if (!snapshot.ok() || input.empty()) return;
  SavedStates saved{*std::move(snapshot)};
  for (const char steps : input)
    saved.positions.push_back({.steps = static_cast<uint8_t>(steps),
                               .rank = static_cast<uint32_t>(saved.positions.size())});
  absl::StatusOr<Origin> origin = Resume(std::move(saved), Beginning().head.deal(), 0);
  if (origin.ok()) Deal(graph, "1 2\n3\n", std::move(origin->snapshot));
}

}  // namespace warmstore::fuzz
