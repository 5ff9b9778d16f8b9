#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "storage/file_system.h"

namespace warmstore {

enum class Fault : uint8_t {
  kIoError,   // One call fails with EIO.
  kDiskFull,  // From one call on, all that need room fail with ENOSPC.
  kStop,      // From one call on, none has any effect: the process or the machine has died.
};

// What a power cut does with whatever was not synced.
enum class Loss : uint8_t {
  kDropAll,
  kDropContents,  // Names are kept.
  kRandom,        // Each file and each name is dropped, torn or kept on its own.
};

// A disk in memory that knows what has been synced. A failed Append may have
// written a part, and a failed Publish may have published. Thread-safe.
class FakeFileSystem final : public FileSystem {
 public:
  using Contents = std::map<std::string, std::string>;  // By path.

  FakeFileSystem();

  absl::StatusOr<std::unique_ptr<File>> Open(const std::string& path) override;
  absl::StatusOr<std::unique_ptr<File>> Create(const std::string& path) override;
  absl::StatusOr<std::unique_ptr<File>> CreateScratch(const std::string& folder) override;
  absl::StatusOr<std::unique_ptr<File>> Lock(const std::string& path) override;
  absl::Status Remove(const std::string& path) override;
  absl::Status Rename(const std::string& from, const std::string& to) override;
  absl::Status Publish(const std::string& from, const std::string& to) override;
  absl::Status CreateFolder(const std::string& path) override;
  absl::StatusOr<std::vector<std::string>> List(const std::string& folder) override;
  absl::Status SyncFolder(const std::string& folder) override;

  // Lets `calls` more calls through, and then strikes.
  void FailAfter(int calls, Fault fault);
  // Ends the fault. Returns the call that it struck, or "" if it never did.
  std::string Heal();
  // Close every file first.
  void CutPower(Loss loss, uint64_t seed = 0);

  // A sync is described as "PATH after CALL PATH", by its thread's previous call.
  // Those that match this shell pattern succeed and do nothing.
  void IgnoreSyncs(std::string pattern);
  std::set<std::string> SyncsSeen() const;

  // The lengths of the reads of files under `folder` since the last call.
  std::vector<size_t> TakeReadSizes(const std::string& folder);

  // These act behind the store's back, durably, and are not counted as calls.
  Contents Snapshot(const std::string& folder) const;  // With subfolders.
  void Restore(const std::string& folder, const Contents& contents);
  void FlipBits(const std::string& path, size_t offset, uint8_t mask);

 private:
  struct Node;
  struct Entry;
  class OpenFile;
  using NodePtr = std::shared_ptr<Node>;

  // These need `mutex_`.
  absl::Status Admit(std::string_view call, const std::string& path, bool needs_room);
  absl::Status SyncNode(Node* node, const std::string& path);
  NodePtr Find(const std::string& path) const;
  NodePtr NewNode(bool is_folder);
  absl::Status Link(const std::string& path, NodePtr node);  // Null unlinks.
  absl::Status Move(const std::string& from, const std::string& to);

  mutable std::mutex mutex_;
  uint64_t next_serial_ = 0;
  NodePtr root_;
  std::set<std::string> locks_;

  int calls_until_fault_ = -1;
  Fault fault_ = Fault::kIoError;
  std::string struck_;
  std::string ignored_syncs_;
  std::set<std::string> syncs_seen_;
  std::vector<std::pair<std::string, size_t>> reads_;
};

}  // namespace warmstore
