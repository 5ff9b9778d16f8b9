// Keys, with numbers big-endian so that they sort:
//   b NAME 00 STEP                  VersionRecord
//   f FILE_ID VERSION_ID            the Extents that the version uses
//   v VERSION_ID i                  VersionRecord
//   v VERSION_ID s POSITION ROW N   Slice, of a tensor that has several
//   v VERSION_ID t KIND NAME        TensorRecord
//   v VERSION_ID z                  Manifest with only the metadata
//   c, g                            Nothing
// The last two lines also stop a seek from running on into a deleted version's
// tombstones.
#include "storage/catalog.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "leveldb/db.h"
#include "leveldb/env.h"
#include "leveldb/write_batch.h"
#include "proto/conversions.h"
#include "storage/leveldb_env.h"
#include "storage/manifest.h"
#include "tensor/errors.h"
#include "tensor/random_id.h"

// LevelDB exports it, but only some distributions install its header.
namespace leveldb {
Env* NewMemEnv(Env* base_env);
}

namespace warmstore {
namespace {

std::string BigEndian(uint64_t number) {
  std::string bytes;
  AppendLittleEndian(__builtin_bswap64(number), bytes);
  return bytes;
}

std::string BundlePrefix(const std::string& name) { return "b" + name + '\0'; }
std::string StepKey(const std::string& name, uint64_t step) {
  return BundlePrefix(name) + BigEndian(step);
}
std::string FileKey(const std::string& file_id, const std::string& version_id) {
  return "f" + file_id + version_id;
}
std::string VersionKey(const std::string& id, char part) { return "v" + id + part; }
std::string TensorKey(const std::string& id, v1::TensorKind kind, const std::string& name) {
  return VersionKey(id, 't') + static_cast<char>(kind) + name;
}
std::string RowKey(const std::string& id, uint32_t position, int64_t row) {
  return VersionKey(id, 's') + BigEndian(position) + BigEndian(row);
}

template <typename Record>
absl::StatusOr<Record> Parse(const leveldb::Slice& value) {
  Record record;
  if (record.ParseFromArray(value.data(), static_cast<int>(value.size()))) return record;
  return DataLoss("the catalog is damaged: a record is malformed");
}

void AddRecord(const stored::VersionRecord& record, leveldb::WriteBatch& batch) {
  const v1::VersionInfo& version = record.version();
  batch.Put(StepKey(version.name(), version.step()), record.SerializeAsString());
  batch.Put(VersionKey(version.id(), 'i'), record.SerializeAsString());
}

void AddTensors(const stored::Manifest& manifest, leveldb::WriteBatch& batch) {
  const std::string& id = manifest.version().id();
  absl::flat_hash_map<std::string, int> positions;
  stored::TensorRecord record;
  for (int position = 0; position < manifest.tensors_size(); ++position) {
    const v1::TensorInfo& info = manifest.tensors(position).info();
    const std::string key = TensorKey(id, info.kind(), info.name());
    positions[key] = position;
    const int owner =
        info.alias_of().empty() ? position : positions[TensorKey(id, info.kind(), info.alias_of())];
    const stored::Tensor& contents = manifest.tensors(owner);

    int64_t tallest = 1;
    record.clear_whole();
    if (contents.slices_size() == 1) *record.mutable_whole() = contents.slices(0).segment();
    for (int i = 0; i < contents.slices_size(); ++i) {
      const stored::Slice& slice = contents.slices(i);
      const bool is_scalar = slice.box().size().empty();
      if (!is_scalar) tallest = std::max(tallest, slice.box().size(0));
      if (owner != position || record.has_whole()) continue;
      batch.Put(RowKey(id, position, is_scalar ? 0 : slice.box().start(0)) + BigEndian(i),
                slice.SerializeAsString());
    }
    *record.mutable_info() = info;
    *record.mutable_patches() = contents.patches();
    record.set_position(position);
    record.set_slice_owner(owner);
    record.set_tallest_slice(tallest);
    batch.Put(key, record.SerializeAsString());
  }
}

leveldb::ReadOptions Verified(const leveldb::Snapshot* snapshot = nullptr) {
  leveldb::ReadOptions options;
  options.snapshot = snapshot;
  options.verify_checksums = true;
  return options;
}

// Reads every block, since LevelDB finds damage only in those that it reads. A
// power cut can also take changes from the middle of its history. If one was a
// delete, that leaves keys which no listed version accounts for.
absl::Status CheckWhole(leveldb::DB& database) {
  leveldb::ReadOptions options = Verified();
  options.fill_cache = false;
  const std::unique_ptr<leveldb::Iterator> cursor(database.NewIterator(options));
  int64_t unaccounted = 0;
  for (cursor->SeekToFirst(); cursor->Valid(); cursor->Next()) {
    const leveldb::Slice key = cursor->key();
    if (key.starts_with("b")) {
      WS_ASSIGN_OR_RETURN(const auto record, Parse<stored::VersionRecord>(cursor->value()));
      unaccounted -= 1 + record.file_ids_size();
    } else if (key.starts_with("f") ||
               (key.starts_with("v") && key.size() == kIdBytes + 2 && key[kIdBytes + 1] == 'i')) {
      ++unaccounted;
    }
  }
  WS_RETURN_IF_ERROR(FromLevelDb(cursor->status()));
  return unaccounted == 0 ? absl::OkStatus() : DataLoss("it holds parts of deleted versions");
}

absl::StatusOr<std::shared_ptr<leveldb::DB>> OpenDatabase(const std::shared_ptr<leveldb::Env>& env,
                                                          const std::string& path) {
  leveldb::Options options;
  options.env = env.get();
  options.create_if_missing = true;
  options.paranoid_checks = true;
  options.max_open_files = 200;
  leveldb::DB* database = nullptr;
  WS_RETURN_IF_ERROR(FromLevelDb(leveldb::DB::Open(options, path, &database)));
  return std::shared_ptr<leveldb::DB>(database, [env](leveldb::DB* closing) { delete closing; });
}

absl::StatusOr<std::shared_ptr<leveldb::DB>> OpenInMemory() {
  return OpenDatabase(std::shared_ptr<leveldb::Env>(leveldb::NewMemEnv(leveldb::Env::Default())),
                      "/catalog");
}

}  // namespace

CatalogView::CatalogView(std::shared_ptr<leveldb::DB> database)
    : database_(std::move(database)),
      snapshot_(database_->GetSnapshot(),
                [owner = database_.get()](const leveldb::Snapshot* snapshot) {
                  owner->ReleaseSnapshot(snapshot);
                }),
      cursor_(database_->NewIterator(Verified(snapshot_.get()))) {}
CatalogView::CatalogView(CatalogView&&) noexcept = default;
CatalogView::~CatalogView() = default;

template <typename Record>
absl::StatusOr<std::optional<Record>> CatalogView::Find(const std::string& key) {
  // A seek for a key that is absent would pass every tombstone after it.
  std::string value;
  const leveldb::Status status = database_->Get(Verified(snapshot_.get()), key, &value);
  // A missing table file has the same code, but a message too.
  if (status.ToString() == leveldb::Status::NotFound({}).ToString()) return std::nullopt;
  WS_RETURN_IF_ERROR(FromLevelDb(status));
  return Parse<Record>(value);
}

template <typename Record>
absl::StatusOr<std::vector<Record>> CatalogView::Scan(const std::string& begin,
                                                      const std::string& end) {
  std::vector<Record> records;
  for (cursor_->Seek(begin); cursor_->Valid() && cursor_->key().compare(end) < 0; cursor_->Next()) {
    WS_ASSIGN_OR_RETURN(records.emplace_back(), Parse<Record>(cursor_->value()));
  }
  // LevelDB skips a damaged block, and says so only here.
  WS_RETURN_IF_ERROR(FromLevelDb(cursor_->status()));
  return records;
}

absl::StatusOr<std::optional<stored::VersionRecord>> CatalogView::FindVersion(const Ref& ref) {
  if (ref.step) return Find<stored::VersionRecord>(StepKey(ref.name, *ref.step));
  cursor_->Seek(StepKey(ref.name, UINT64_MAX));
  if (cursor_->Valid()) {
    cursor_->Prev();
  } else {
    cursor_->SeekToLast();
  }
  WS_RETURN_IF_ERROR(FromLevelDb(cursor_->status()));
  if (!cursor_->Valid() || !cursor_->key().starts_with(BundlePrefix(ref.name))) return std::nullopt;
  return Parse<stored::VersionRecord>(cursor_->value());
}

absl::StatusOr<std::optional<stored::VersionRecord>> CatalogView::FindVersionById(
    const std::string& id) {
  return Find<stored::VersionRecord>(VersionKey(id, 'i'));
}

absl::StatusOr<std::vector<stored::VersionRecord>> CatalogView::ListVersions(
    const std::string& name) {
  if (name.empty()) return Scan<stored::VersionRecord>("b", "c");
  return Scan<stored::VersionRecord>(StepKey(name, 0), StepKey(name, UINT64_MAX));
}

absl::StatusOr<bool> CatalogView::IsDataFileUsed(const std::string& file_id) {
  const std::string prefix = FileKey(file_id, "");
  cursor_->Seek(prefix);
  WS_RETURN_IF_ERROR(FromLevelDb(cursor_->status()));
  return cursor_->Valid() && cursor_->key().starts_with(prefix);
}

absl::StatusOr<Extents> CatalogView::UsedExtents(const std::string& file_id, uint64_t enough) {
  const std::string prefix = FileKey(file_id, "");
  Extents used;
  for (cursor_->Seek(prefix); cursor_->Valid() && cursor_->key().starts_with(prefix);
       cursor_->Next()) {
    const leveldb::Slice value = cursor_->value();
    for (size_t at = 0; at + sizeof(Extent) <= value.size(); at += sizeof(Extent)) {
      used.push_back(LoadUnaligned<Extent>(value.data() + at));
    }
    if (Unite(used) >= enough) break;
  }
  WS_RETURN_IF_ERROR(FromLevelDb(cursor_->status()));
  return used;
}

absl::StatusOr<Metadata> CatalogView::ReadMetadata(const std::string& version_id) {
  WS_ASSIGN_OR_RETURN(const auto manifest, Find<stored::Manifest>(VersionKey(version_id, 'z')));
  return manifest ? manifest->metadata() : Metadata();
}

absl::StatusOr<std::optional<stored::TensorRecord>> CatalogView::FindTensor(
    const std::string& version_id, v1::TensorKind kind, const std::string& name) {
  return Find<stored::TensorRecord>(TensorKey(version_id, kind, name));
}

absl::StatusOr<std::vector<stored::TensorRecord>> CatalogView::ListTensors(
    const std::string& version_id) {
  WS_ASSIGN_OR_RETURN(auto by_name, Scan<stored::TensorRecord>(VersionKey(version_id, 't'),
                                                               VersionKey(version_id, 't' + 1)));
  std::vector<stored::TensorRecord> tensors(by_name.size());
  for (stored::TensorRecord& tensor : by_name) {
    if (tensor.position() >= tensors.size()) return DataLoss("the catalog lacks a tensor");
    tensors[tensor.position()] = std::move(tensor);
  }
  return tensors;
}

absl::StatusOr<std::vector<stored::Slice>> CatalogView::FindSlices(
    const std::string& version_id, const stored::TensorRecord& tensor, int64_t begin, int64_t end) {
  if (tensor.has_whole()) {
    std::vector<stored::Slice> slices(1);
    *slices[0].mutable_box() = ToProto(Box::Whole(ShapeOf(tensor.info())));
    *slices[0].mutable_segment() = tensor.whole();
    return slices;
  }
  const int64_t earliest = std::max<int64_t>(0, begin - tensor.tallest_slice() + 1);
  return Scan<stored::Slice>(RowKey(version_id, tensor.slice_owner(), earliest),
                             RowKey(version_id, tensor.slice_owner(), end));
}

absl::StatusOr<std::unique_ptr<Catalog>> Catalog::Open(const StoreFolder& folder) {
  WS_ASSIGN_OR_RETURN(auto database,
                      OpenDatabase(MakeLevelDbEnv(folder.files()), folder.CatalogFolder()));
  WS_RETURN_IF_ERROR(CheckWhole(*database));
  return std::unique_ptr<Catalog>(new Catalog(std::move(database)));
}

absl::StatusOr<std::unique_ptr<Catalog>> Catalog::InMemory() {
  WS_ASSIGN_OR_RETURN(auto database, OpenInMemory());
  return std::unique_ptr<Catalog>(new Catalog(std::move(database)));
}

CatalogView Catalog::View() const {
  const std::lock_guard lock(database_mutex_);
  return CatalogView(database_);
}

// After one failed write LevelDB may refuse all others, and a full disk could then
// not even be emptied.
absl::Status Catalog::Write(leveldb::WriteBatch& batch) {
  const std::lock_guard writing(write_mutex_);
  const leveldb::Status status = database_->Write({}, &batch);
  if (!status.IsIOError()) return FromLevelDb(status);

  spdlog::warn("keeping the catalog in memory until the next start: {}", status.ToString());
  WS_ASSIGN_OR_RETURN(std::shared_ptr<leveldb::DB> copy, OpenInMemory());
  const CatalogView view = View();
  for (view.cursor_->SeekToFirst(); view.cursor_->Valid(); view.cursor_->Next()) {
    WS_RETURN_IF_ERROR(FromLevelDb(copy->Put({}, view.cursor_->key(), view.cursor_->value())));
  }
  WS_RETURN_IF_ERROR(FromLevelDb(view.cursor_->status()));
  WS_RETURN_IF_ERROR(FromLevelDb(copy->Write({}, &batch)));
  const std::lock_guard lock(database_mutex_);
  database_ = std::move(copy);
  return absl::OkStatus();
}

absl::Status Catalog::Add(const stored::Manifest& manifest) {
  const v1::VersionInfo& version = manifest.version();
  leveldb::WriteBatch batch;
  stored::VersionRecord record;
  *record.mutable_version() = version;
  for (const auto& [file_id, extents] : DataFilesOf(manifest)) {
    record.add_file_ids(file_id);
    batch.Put(FileKey(file_id, version.id()), std::string(AsText(AsBytes(extents))));
  }
  AddRecord(record, batch);
  AddTensors(manifest, batch);
  stored::Manifest metadata;
  *metadata.mutable_metadata() = manifest.metadata();
  batch.Put(VersionKey(version.id(), 'z'), metadata.SerializeAsString());
  return Write(batch);
}

absl::Status Catalog::Announce(const v1::VersionInfo& version) {
  leveldb::WriteBatch batch;
  WS_ASSIGN_OR_RETURN(const auto replaced, View().FindVersionById(version.id()));
  if (replaced) WS_RETURN_IF_ERROR(AddRemoval(*replaced, batch));
  stored::VersionRecord record;
  *record.mutable_version() = version;
  record.set_lacks_tensors(true);
  AddRecord(record, batch);
  return Write(batch);
}

absl::Status Catalog::Remove(const stored::VersionRecord& record) {
  leveldb::WriteBatch batch;
  WS_RETURN_IF_ERROR(AddRemoval(record, batch));
  return Write(batch);
}

absl::Status Catalog::AddRemoval(const stored::VersionRecord& record,
                                 leveldb::WriteBatch& batch) const {
  const v1::VersionInfo& version = record.version();
  batch.Delete(StepKey(version.name(), version.step()));
  for (const std::string& file_id : record.file_ids()) batch.Delete(FileKey(file_id, version.id()));
  const CatalogView view = View();
  leveldb::Iterator& cursor = *view.cursor_;
  const std::string last = VersionKey(version.id(), 'z');
  for (cursor.Seek(VersionKey(version.id(), 'i')); cursor.Valid() && cursor.key().compare(last) < 0;
       cursor.Next()) {
    batch.Delete(cursor.key());
  }
  WS_RETURN_IF_ERROR(FromLevelDb(cursor.status()));
  batch.Delete(last);
  for (const char* fence : {"c", "g"}) batch.Put(fence, {});
  return absl::OkStatus();
}

}  // namespace warmstore
