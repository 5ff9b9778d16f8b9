#include "wire/referral.h"

#include <algorithm>
#include <bit>

#include "wire/proto_fields.h"

namespace warmstore {
namespace {

enum ReferralField : uint8_t { kFiles = 1, kSegments = 2, kRuns = 3, kIsLast = 4 };
enum FileField : uint8_t { kPath = 1, kDevice = 2, kInode = 3, kSize = 4 };

constexpr size_t kMaxFiles = 16;
constexpr size_t kMaxSegments = 4096;
constexpr size_t kMaxRuns = 32768;
// A client notices an interrupt between messages.
constexpr uint64_t kMaxReferredBytes = uint64_t{256} << 20;
// Runs end at multiples of this, so that threads can share a long one and no block.
constexpr uint64_t kLongestRun = uint64_t{4} << 20;

absl::Status Malformed() { return Internal("the server sent a malformed referral"); }

template <typename Row>
absl::Status TakeRows(std::string_view bytes, std::vector<Row>& rows) {
  if (bytes.size() % sizeof(Row) != 0) return Malformed();
  rows.resize(bytes.size() / sizeof(Row));
  CopyBytes(AsBytes(bytes), AsMutableBytes(rows).data());
  return absl::OkStatus();
}

absl::Status TakeFile(std::string_view bytes, FileIdentity& file) {
  return ForEachField(bytes, [&](const ProtoField& field) {
    if (field.number == kPath) file.path = field.bytes;
    if (field.number == kDevice) file.device = field.value;
    if (field.number == kInode) file.inode = field.value;
    if (field.number == kSize) file.size = field.value;
    return absl::OkStatus();
  });
}

bool IsSound(const Referral& referral) {
  std::span<const Run> runs = referral.runs;
  for (const Referral::Segment& segment : referral.segments) {
    if (segment.file >= referral.files.size() || segment.num_runs > runs.size() ||
        !std::has_single_bit(segment.block_size) || segment.block_size > kMaxLoanBytes) {
      return false;
    }
    for (const Run& run : runs.first(segment.num_runs)) {
      if (run.source > segment.size || run.length > segment.size - run.source) return false;
    }
    runs = runs.subspan(segment.num_runs);
  }
  return runs.empty();
}

}  // namespace

std::optional<std::string_view> Referral::FindIn(std::string_view response) {
  const std::optional<ProtoField> head = ConsumeFieldHead(response);
  if (!head || head->number != kReferralField) return std::nullopt;
  return response;
}

absl::StatusOr<Referral> Referral::Parse(std::string_view bytes) {
  Referral referral;
  WS_RETURN_IF_ERROR(ForEachField(bytes, [&](const ProtoField& field) {
    if (field.number == kFiles) return TakeFile(field.bytes, referral.files.emplace_back());
    if (field.number == kSegments) return TakeRows(field.bytes, referral.segments);
    if (field.number == kRuns) return TakeRows(field.bytes, referral.runs);
    if (field.number == kIsLast) referral.is_last = field.value != 0;
    return absl::OkStatus();
  }));
  if (!IsSound(referral)) return Malformed();
  return referral;
}

std::string Referral::Serialize() const {
  std::string fields;
  for (const FileIdentity& file : files) {
    std::string entry;
    AppendField(kPath, file.path, entry);
    AppendField(kDevice, file.device, entry);
    AppendField(kInode, file.inode, entry);
    AppendField(kSize, file.size, entry);
    AppendField(kFiles, entry, fields);
  }
  AppendField(kSegments, AsText(AsBytes(segments)), fields);
  AppendField(kRuns, AsText(AsBytes(runs)), fields);
  AppendField(kIsLast, is_last ? 1 : 0, fields);
  return EncodeField(kReferralField, fields);
}

bool ReferralWriter::ReferTo(const SegmentPlace& segment) {
  if (segment.file != segment_.file) identity_ = segment.file->Identify();
  segment_ = segment;
  is_segment_listed_ = false;
  return identity_.has_value();
}

absl::Status ReferralWriter::Refer(Run run) {
  auto& [files, segments, runs, is_last] = referral_;
  while (run.length > 0) {
    if (runs.size() == kMaxRuns || referred_bytes_ >= kMaxReferredBytes) WS_RETURN_IF_ERROR(Send());
    if (!is_segment_listed_) {
      if (files.size() == kMaxFiles || segments.size() == kMaxSegments) WS_RETURN_IF_ERROR(Send());
      const size_t file = std::ranges::find(files, *identity_) - files.begin();
      if (file == files.size()) files.push_back(*identity_);
      segments.push_back(
          {file, segment_.position, segment_.size, segment_.block_size, frames_.target(), 0});
      is_segment_listed_ = true;
    }
    const uint64_t length = std::min(run.length, kLongestRun - run.source % kLongestRun);
    runs.push_back({run.source, run.target, length});
    ++segments.back().num_runs;
    referred_bytes_ += length;
    run = {run.source + length, run.target + length, run.length - length};
  }
  return absl::OkStatus();
}

absl::Status ReferralWriter::Barrier() {
  WS_RETURN_IF_ERROR(frames_.Flush());
  return referral_.runs.empty() ? absl::OkStatus() : Send();
}

absl::Status ReferralWriter::Finish() {
  WS_RETURN_IF_ERROR(frames_.Flush());
  referral_.is_last = true;
  return Send();
}

absl::Status ReferralWriter::Send() {
  OutgoingMessage message{referral_.Serialize()};
  referral_.files.clear();
  referral_.segments.clear();
  referral_.runs.clear();
  referred_bytes_ = 0;
  is_segment_listed_ = false;
  return stream_.Send(std::move(message));
}

}  // namespace warmstore
