#include "storage/objects/object_log.h"

#include "storage/sealed_record.h"
#include "tensor/errors.h"
#include "tensor/random_id.h"

namespace warmstore {
namespace {

constexpr const char* kCheckpointKey = "checkpoint";
constexpr uint64_t kEntriesPerCheckpoint = 100;

std::string EntryKey(uint64_t number) { return fmt::format("log/{:020}", number); }

absl::StatusOr<std::string> FirstKey(Bucket& bucket, const std::string& prefix,
                                     const std::string& after) {
  std::string key;
  WS_RETURN_IF_ERROR(bucket.List(prefix, after, [&](ObjectInfo object) {
    key = std::move(object.key);
    return false;
  }));
  return key;
}

}  // namespace

absl::Status ObjectLog::Open() {
  WS_RETURN_IF_ERROR(CreateIfEmpty());
  WS_RETURN_IF_ERROR(LoadCheckpoint());
  for (std::string later;;) {
    WS_RETURN_IF_ERROR(CatchUp());
    if (later >= EntryKey(num_entries_)) {
      return DataLoss("{} is missing, though later entries are there; restore it",
                      Quoted(bucket_.url() + EntryKey(num_entries_)));
    }
    WS_ASSIGN_OR_RETURN(later, FirstKey(bucket_, "log/", EntryKey(num_entries_ - 1)));
    if (later.empty()) return absl::OkStatus();
  }
}

absl::Status ObjectLog::CreateIfEmpty() {
  // In this order, because another replica may be making the store.
  WS_ASSIGN_OR_RETURN(const std::string stranger, FirstKey(bucket_, "", ""));
  absl::StatusOr<std::string> first = bucket_.Get(EntryKey(0));
  if (absl::IsNotFound(first.status())) {
    if (!stranger.empty()) {
      return FailedPrecondition("{} is not a store, and holds {}; choose a new or empty prefix",
                                Quoted(bucket_.url()), Quoted(stranger));
    }
    first = bucket_.PutOrGet(EntryKey(0), Seal(kLogEntryMagic, stored::LogEntry()));
  }
  WS_RETURN_IF_ERROR(first.status());
  absl::Status again = bucket_.PutIfAbsent(EntryKey(0), AsBytes(*first));
  if (!again.ok()) return absl::IsAlreadyExists(again) ? absl::OkStatus() : again;
  return FailedPrecondition(
      "the object store of {} ignores conditional puts (If-None-Match), so replicas would "
      "overwrite each other's commits",
      Quoted(bucket_.url()));
}

// A damaged one only costs time, since the log is whole.
absl::Status ObjectLog::LoadCheckpoint() {
  const absl::StatusOr<std::string> record = bucket_.Get(kCheckpointKey);
  if (!record.ok()) return absl::IsNotFound(record.status()) ? absl::OkStatus() : record.status();
  stored::LogCheckpoint checkpoint;
  if (absl::Status sound = Unseal(kCheckpointMagic, *record, checkpoint); !sound.ok()) {
    is_checkpoint_due_ = true;
    return absl::IsDataLoss(sound) ? absl::OkStatus() : sound;
  }
  const std::lock_guard lock(state_mutex_);
  for (const stored::LogEntry& entry : checkpoint.entries()) WS_RETURN_IF_ERROR(Apply(entry));
  num_entries_ = checkpoint.num_entries();
  return absl::OkStatus();
}

absl::Status ObjectLog::CheckpointIfDue() {
  if (!is_checkpoint_due_.exchange(false)) return absl::OkStatus();
  const stored::LogCheckpoint checkpoint = WithState([&](const LogState& state) {
    stored::LogCheckpoint taken = state.ToCheckpoint();
    taken.set_num_entries(num_entries_);
    return taken;
  });
  return bucket_.Put(kCheckpointKey, AsBytes(Seal(kCheckpointMagic, checkpoint)));
}

// Callers that wait share the next one to begin.
absl::Status ObjectLog::CatchUp() {
  const uint64_t begun_before = catch_ups_begun_;
  const std::lock_guard turn(turn_mutex_);
  if (catch_ups_begun_ == begun_before) {
    ++catch_ups_begun_;
    last_catch_up_ = ReadToEnd();
  }
  return last_catch_up_;
}

absl::Status ObjectLog::ReadToEnd() {
  while (true) {
    const absl::StatusOr<std::string> record = bucket_.Get(EntryKey(num_entries_));
    if (absl::IsNotFound(record.status())) return absl::OkStatus();
    WS_RETURN_IF_ERROR(record.status());
    WS_RETURN_IF_ERROR(ApplyNext(*record));
  }
}

absl::Status ObjectLog::Apply(const stored::LogEntry& entry) {
  WS_RETURN_IF_ERROR(follow_(entry));
  state_.Apply(entry);
  return absl::OkStatus();
}

absl::Status ObjectLog::ApplyNext(const std::string& record) {
  stored::LogEntry entry;
  WS_RETURN_IF_ERROR(Annotate(Unseal(kLogEntryMagic, record, entry),
                              Quoted(bucket_.url() + EntryKey(num_entries_))));
  const std::lock_guard lock(state_mutex_);
  WS_RETURN_IF_ERROR(Apply(entry));
  ++num_entries_;
  return absl::OkStatus();
}

absl::Status ObjectLog::Append(
    absl::FunctionRef<absl::Status(const LogState&, stored::LogEntry&)> decide) {
  const std::lock_guard turn(turn_mutex_);
  while (true) {
    stored::LogEntry entry;
    WS_RETURN_IF_ERROR(WithState([&](const LogState& state) { return decide(state, entry); }));
    if (entry.ByteSizeLong() == 0) return absl::OkStatus();
    entry.set_nonce(RandomId());
    const std::string ours = Seal(kLogEntryMagic, entry);
    WS_ASSIGN_OR_RETURN(const std::string winner, bucket_.PutOrGet(EntryKey(num_entries_), ours));
    WS_RETURN_IF_ERROR(ApplyNext(winner));
    if (winner != ours) {
      WS_RETURN_IF_ERROR(ReadToEnd());
      continue;
    }
    if (num_entries_ % kEntriesPerCheckpoint == 0) is_checkpoint_due_ = true;
    return absl::OkStatus();
  }
}

}  // namespace warmstore
