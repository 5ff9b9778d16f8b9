#include "tests/unit/storage/fake_file_system.h"

#include <fnmatch.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "tensor/errors.h"
#include "tensor/seeded_random.h"

namespace warmstore {
namespace {

thread_local std::string previous_call;

absl::Status Failure(int error, const std::string& path) {
  return absl::ErrnoToStatus(error, path);
}

// "/a/b/.." gives "/a", and "/" gives "".
std::string Normal(std::string path) {
  if (path.ends_with('/')) path.pop_back();
  if (!path.ends_with("/..")) return path;
  path = Normal(path.substr(0, path.size() - 3));
  return path.empty() ? path : path.substr(0, path.rfind('/'));
}

}  // namespace

// Paths hold random ids, so it is serial numbers that make a power cut repeatable.
struct FakeFileSystem::Entry {
  uint64_t serial = 0;
  // What the name has stood for, from its last sync until now. Null is nothing.
  std::vector<NodePtr> history{nullptr};
};

struct FakeFileSystem::Node {
  void Sync() {
    synced_size = bytes.size();
    for (auto& [name, entry] : entries) entry.history = {entry.history.back()};
    std::erase_if(entries, [](const auto& named) { return !named.second.history.back(); });
  }

  void LoseUnsyncedBytes(Loss loss, uint64_t key) {
    const size_t unsynced = bytes.size() - synced_size;
    if (unsynced == 0) return;
    const size_t tear = synced_size + RandomBits(key, 0) % unsynced;
    const uint64_t fate = loss == Loss::kRandom ? RandomBits(key, 1) % 4 : 0;
    if (fate == 0) bytes.resize(synced_size);
    if (fate == 1) bytes.resize(tear);
    if (fate == 2) {  // The length reached the disk, but a stretch of the contents did not.
      const size_t hole = 1 + RandomBits(key, 2) % (bytes.size() - tear);
      bytes.replace(tear, hole, hole, '\0');
    }
  }

  void CutPower(Loss loss, uint64_t seed) {
    LoseUnsyncedBytes(loss, RandomBits(seed, serial));
    for (auto& [name, entry] : entries) {
      size_t survivor = loss == Loss::kDropAll ? 0 : entry.history.size() - 1;
      if (loss == Loss::kRandom) survivor = RandomBits(seed, entry.serial) % entry.history.size();
      entry.history = {entry.history[survivor]};
      if (entry.history.back()) entry.history.back()->CutPower(loss, seed);
    }
    Sync();
  }

  void Collect(const std::string& path, Contents& contents) const {
    if (!is_folder) contents[path] = bytes;
    for (const auto& [name, entry] : entries) {
      if (entry.history.back()) entry.history.back()->Collect(path + "/" + name, contents);
    }
  }

  uint64_t serial = 0;
  bool is_folder = false;
  std::string bytes;
  size_t synced_size = 0;
  std::map<std::string, Entry> entries;
};

class FakeFileSystem::OpenFile final : public File {
 public:
  OpenFile(FakeFileSystem& disk, NodePtr node, std::string path, bool holds_lock = false)
      : disk_(disk), node_(std::move(node)), path_(std::move(path)), holds_lock_(holds_lock) {}
  ~OpenFile() override {
    if (!holds_lock_) return;
    const std::lock_guard lock(disk_.mutex_);
    disk_.locks_.erase(path_);
  }

  absl::StatusOr<size_t> ReadAt(uint64_t offset, MutableBytes out) const override {
    const std::lock_guard lock(disk_.mutex_);
    WS_RETURN_IF_ERROR(disk_.Admit("ReadAt", path_, false));
    disk_.reads_.emplace_back(path_, out.size());
    if (offset >= node_->bytes.size()) return 0;
    return node_->bytes.copy(reinterpret_cast<char*>(out.data()), out.size(), offset);
  }

  absl::StatusOr<uint64_t> Size() const override {
    const std::lock_guard lock(disk_.mutex_);
    WS_RETURN_IF_ERROR(disk_.Admit("Size", path_, false));
    return node_->bytes.size();
  }

  absl::Status Append(Bytes bytes) override {
    const std::lock_guard lock(disk_.mutex_);
    const bool was_struck = !disk_.struck_.empty();
    absl::Status status = disk_.Admit("Append", path_, true);
    if (!status.ok()) {
      const uint64_t draw = RandomBits(node_->serial, static_cast<uint64_t>(disk_.fault_));
      bytes = bytes.first(was_struck ? 0 : draw % (bytes.size() + 1));
    }
    node_->bytes += AsText(bytes);
    return status;
  }

  absl::Status Sync() override {
    const std::lock_guard lock(disk_.mutex_);
    return disk_.SyncNode(node_.get(), path_);
  }

 private:
  FakeFileSystem& disk_;
  NodePtr node_;
  std::string path_;
  bool holds_lock_;
};

FakeFileSystem::FakeFileSystem() : root_(NewNode(true)) {}

absl::Status FakeFileSystem::Admit(std::string_view call, const std::string& path,
                                   bool needs_room) {
  previous_call.assign(call).append(" ").append(path);
  const bool is_due = calls_until_fault_ == 0;
  if (calls_until_fault_ >= 0) --calls_until_fault_;
  if (is_due) {
    struck_ = previous_call;
    if (fault_ == Fault::kIoError) return Failure(EIO, path);
  }
  if (struck_.empty()) return absl::OkStatus();
  if (fault_ == Fault::kStop) return Failure(EIO, path);
  return fault_ == Fault::kDiskFull && needs_room ? Failure(ENOSPC, path) : absl::OkStatus();
}

absl::Status FakeFileSystem::SyncNode(Node* node, const std::string& path) {
  const std::string sync = path + " after " + previous_call;
  WS_RETURN_IF_ERROR(Admit("Sync", path, true));
  if (node == nullptr) return Failure(ENOENT, path);
  syncs_seen_.insert(sync);
  if (fnmatch(ignored_syncs_.c_str(), sync.c_str(), 0) != 0) node->Sync();
  return absl::OkStatus();
}

FakeFileSystem::NodePtr FakeFileSystem::Find(const std::string& path) const {
  if (path.empty()) return root_;
  const size_t slash = path.rfind('/');
  const NodePtr folder = Find(path.substr(0, slash));
  if (!folder) return nullptr;
  const auto entry = folder->entries.find(path.substr(slash + 1));
  return entry == folder->entries.end() ? nullptr : entry->second.history.back();
}

FakeFileSystem::NodePtr FakeFileSystem::NewNode(bool is_folder) {
  return std::make_shared<Node>(Node{++next_serial_, is_folder});
}

absl::Status FakeFileSystem::Link(const std::string& path, NodePtr node) {
  const size_t slash = path.rfind('/');
  const NodePtr folder = Find(path.substr(0, slash));
  if (!folder) return Failure(ENOENT, path);
  Entry& entry = folder->entries[path.substr(slash + 1)];
  if (entry.serial == 0) entry.serial = ++next_serial_;
  entry.history.push_back(std::move(node));
  return absl::OkStatus();
}

absl::Status FakeFileSystem::Move(const std::string& from, const std::string& to) {
  const NodePtr node = Find(from);
  if (!node) return Failure(ENOENT, from);
  WS_RETURN_IF_ERROR(Link(to, node));
  return Link(from, nullptr);
}

absl::StatusOr<std::unique_ptr<File>> FakeFileSystem::Open(const std::string& path) {
  const std::lock_guard lock(mutex_);
  WS_RETURN_IF_ERROR(Admit("Open", path, false));
  const NodePtr node = Find(path);
  if (!node) return Failure(ENOENT, path);
  return std::make_unique<OpenFile>(*this, node, path);
}

absl::StatusOr<std::unique_ptr<File>> FakeFileSystem::Create(const std::string& path) {
  const std::lock_guard lock(mutex_);
  WS_RETURN_IF_ERROR(Admit("Create", path, true));
  const NodePtr node = NewNode(false);
  WS_RETURN_IF_ERROR(Link(path, node));
  return std::make_unique<OpenFile>(*this, node, path);
}

absl::StatusOr<std::unique_ptr<File>> FakeFileSystem::CreateScratch(const std::string& folder) {
  const std::lock_guard lock(mutex_);
  WS_RETURN_IF_ERROR(Admit("CreateScratch", folder, true));
  if (!Find(folder)) return Failure(ENOENT, folder);
  return std::make_unique<OpenFile>(*this, NewNode(false), folder + "/(unnamed)");
}

absl::StatusOr<std::unique_ptr<File>> FakeFileSystem::Lock(const std::string& path) {
  const std::lock_guard lock(mutex_);
  WS_RETURN_IF_ERROR(Admit("Lock", path, !Find(path)));
  if (!Find(path)) WS_RETURN_IF_ERROR(Link(path, NewNode(false)));
  if (!locks_.insert(path).second) return FailedPrecondition("{} is locked", path);
  return std::make_unique<OpenFile>(*this, Find(path), path, true);
}

absl::Status FakeFileSystem::Remove(const std::string& path) {
  const std::lock_guard lock(mutex_);
  WS_RETURN_IF_ERROR(Admit("Remove", path, false));
  return Find(path) ? Link(path, nullptr) : Failure(ENOENT, path);
}

absl::Status FakeFileSystem::Rename(const std::string& from, const std::string& to) {
  const std::lock_guard lock(mutex_);
  WS_RETURN_IF_ERROR(Admit("Rename", to, true));
  return Move(from, to);
}

// Two calls, like the link and the unlink that it stands for.
absl::Status FakeFileSystem::Publish(const std::string& from, const std::string& to) {
  const std::lock_guard lock(mutex_);
  WS_RETURN_IF_ERROR(Admit("Publish", to, true));
  if (!Find(from)) return Failure(ENOENT, from);
  if (Find(to)) return Failure(EEXIST, to);
  WS_RETURN_IF_ERROR(Link(to, Find(from)));
  WS_RETURN_IF_ERROR(Admit("Publish", to, false));
  return Link(from, nullptr);
}

absl::Status FakeFileSystem::CreateFolder(const std::string& path) {
  const std::lock_guard lock(mutex_);
  WS_RETURN_IF_ERROR(Admit("CreateFolder", path, !Find(path)));
  return Find(path) ? absl::OkStatus() : Link(path, NewNode(true));
}

absl::StatusOr<std::vector<std::string>> FakeFileSystem::List(const std::string& folder) {
  const std::lock_guard lock(mutex_);
  WS_RETURN_IF_ERROR(Admit("List", folder, false));
  const NodePtr node = Find(Normal(folder));
  if (!node) return Failure(ENOENT, folder);
  std::vector<std::string> names;
  for (const auto& [name, entry] : node->entries) {
    if (entry.history.back()) names.push_back(name);
  }
  return names;
}

absl::Status FakeFileSystem::SyncFolder(const std::string& folder) {
  const std::lock_guard lock(mutex_);
  const std::string path = Normal(folder);
  return SyncNode(Find(path).get(), path.empty() ? "/" : path);
}

void FakeFileSystem::FailAfter(int calls, Fault fault) {
  const std::lock_guard lock(mutex_);
  calls_until_fault_ = calls;
  fault_ = fault;
}

std::string FakeFileSystem::Heal() {
  const std::lock_guard lock(mutex_);
  calls_until_fault_ = -1;
  return std::exchange(struck_, "");
}

void FakeFileSystem::CutPower(Loss loss, uint64_t seed) {
  const std::lock_guard lock(mutex_);
  root_->CutPower(loss, seed);
}

void FakeFileSystem::IgnoreSyncs(std::string pattern) {
  const std::lock_guard lock(mutex_);
  ignored_syncs_ = std::move(pattern);
}

std::set<std::string> FakeFileSystem::SyncsSeen() const {
  const std::lock_guard lock(mutex_);
  return syncs_seen_;
}

std::vector<size_t> FakeFileSystem::TakeReadSizes(const std::string& folder) {
  const std::lock_guard lock(mutex_);
  std::vector<size_t> sizes;
  for (const auto& [path, size] : std::exchange(reads_, {})) {
    if (path.starts_with(folder)) sizes.push_back(size);
  }
  return sizes;
}

FakeFileSystem::Contents FakeFileSystem::Snapshot(const std::string& folder) const {
  const std::lock_guard lock(mutex_);
  Contents contents;
  if (const NodePtr node = Find(folder)) node->Collect(folder, contents);
  return contents;
}

void FakeFileSystem::Restore(const std::string& folder, const Contents& contents) {
  const std::lock_guard lock(mutex_);
  const NodePtr node = Find(folder);
  node->entries.clear();
  for (const auto& [path, bytes] : contents) {
    const NodePtr file = NewNode(false);
    file->bytes = bytes;
    file->Sync();
    node->entries[path.substr(folder.size() + 1)] = {++next_serial_, {file}};
  }
}

void FakeFileSystem::FlipBits(const std::string& path, size_t offset, uint8_t mask) {
  const std::lock_guard lock(mutex_);
  if (const NodePtr node = Find(path); node && offset < node->bytes.size()) {
    node->bytes[offset] = static_cast<char>(node->bytes[offset] ^ mask);
  }
}

}  // namespace warmstore
