#include "storage/leveldb_env.h"

#include "tensor/errors.h"

namespace warmstore {
namespace {

leveldb::Status ToLevelDb(const absl::Status& status) {
  if (status.ok()) return leveldb::Status::OK();
  if (absl::IsNotFound(status)) return leveldb::Status::NotFound(MessageOf(status));
  return leveldb::Status::IOError(MessageOf(status));
}

leveldb::Status ReadSlice(const File& file, uint64_t offset, std::span<char> scratch,
                          leveldb::Slice* result) {
  const absl::StatusOr<size_t> size = file.ReadAt(offset, AsMutableBytes(scratch));
  *result = {scratch.data(), size.value_or(0)};
  return ToLevelDb(size.status());
}

class SequentialFile final : public leveldb::SequentialFile {
 public:
  explicit SequentialFile(std::unique_ptr<File> file) : file_(std::move(file)) {}

  leveldb::Status Read(size_t size, leveldb::Slice* result, char* scratch) override {
    leveldb::Status status = ReadSlice(*file_, offset_, {scratch, size}, result);
    offset_ += result->size();
    return status;
  }
  leveldb::Status Skip(uint64_t size) override {
    offset_ += size;
    return leveldb::Status::OK();
  }

 private:
  std::unique_ptr<File> file_;
  uint64_t offset_ = 0;
};

class RandomAccessFile final : public leveldb::RandomAccessFile {
 public:
  explicit RandomAccessFile(std::unique_ptr<File> file) : file_(std::move(file)) {}

  leveldb::Status Read(uint64_t offset, size_t size, leveldb::Slice* result,
                       char* scratch) const override {
    return ReadSlice(*file_, offset, {scratch, size}, result);
  }

 private:
  std::unique_ptr<File> file_;
};

class WritableFile final : public leveldb::WritableFile {
 public:
  explicit WritableFile(std::unique_ptr<File> file) : file_(std::move(file)) {}

  leveldb::Status Append(const leveldb::Slice& data) override {
    pending_.append(data.data(), data.size());
    return leveldb::Status::OK();
  }
  // LevelDB flushes after each block, so what is pending stays small.
  leveldb::Status Flush() override {
    const absl::Status status = file_->Append(AsBytes(pending_));
    pending_.clear();
    return ToLevelDb(status);
  }
  leveldb::Status Close() override { return Flush(); }
  leveldb::Status Sync() override {
    const leveldb::Status status = Flush();
    return status.ok() ? ToLevelDb(file_->Sync()) : status;
  }

 private:
  std::unique_ptr<File> file_;
  std::string pending_;
};

class SilentLogger final : public leveldb::Logger {
 public:
  void Logv(const char* /*format*/, std::va_list /*arguments*/) override {}
};

template <typename Adapter, typename Base>
leveldb::Status Adapt(absl::StatusOr<std::unique_ptr<File>> file, Base** result) {
  *result = file.ok() ? new Adapter(std::move(*file)) : nullptr;
  return ToLevelDb(file.status());
}

// Only threads and clocks are left to the default environment.
class Env final : public leveldb::EnvWrapper {
 public:
  explicit Env(FileSystem& files) : EnvWrapper(Default()), files_(files) {}

  leveldb::Status NewSequentialFile(const std::string& path,
                                    leveldb::SequentialFile** result) override {
    return Adapt<SequentialFile>(files_.Open(path), result);
  }
  leveldb::Status NewRandomAccessFile(const std::string& path,
                                      leveldb::RandomAccessFile** result) override {
    return Adapt<RandomAccessFile>(files_.Open(path), result);
  }
  leveldb::Status NewWritableFile(const std::string& path,
                                  leveldb::WritableFile** result) override {
    return Adapt<WritableFile>(files_.Create(path), result);
  }
  leveldb::Status NewAppendableFile(const std::string& path,
                                    leveldb::WritableFile** /*result*/) override {
    return leveldb::Status::NotSupported(path);
  }
  bool FileExists(const std::string& path) override { return files_.Open(path).ok(); }
  leveldb::Status GetChildren(const std::string& folder, std::vector<std::string>* names) override {
    const absl::StatusOr<std::vector<std::string>> listed = files_.List(folder);
    *names = listed.value_or(std::vector<std::string>());
    return ToLevelDb(listed.status());
  }
  leveldb::Status GetFileSize(const std::string& path, uint64_t* size) override {
    const absl::StatusOr<std::unique_ptr<File>> file = files_.Open(path);
    const absl::StatusOr<uint64_t> found = file.ok() ? (*file)->Size() : file.status();
    *size = found.value_or(0);
    return ToLevelDb(found.status());
  }
  leveldb::Status RemoveFile(const std::string& path) override {
    return ToLevelDb(files_.Remove(path));
  }
  leveldb::Status RenameFile(const std::string& from, const std::string& to) override {
    return ToLevelDb(files_.Rename(from, to));
  }
  leveldb::Status CreateDir(const std::string& path) override {
    return ToLevelDb(files_.CreateFolder(path));
  }
  leveldb::Status RemoveDir(const std::string& path) override {
    return leveldb::Status::NotSupported(path);
  }
  // The store's own lock covers the catalog.
  leveldb::Status LockFile(const std::string& /*path*/, leveldb::FileLock** lock) override {
    *lock = nullptr;
    return leveldb::Status::OK();
  }
  leveldb::Status UnlockFile(leveldb::FileLock* /*lock*/) override { return leveldb::Status::OK(); }
  leveldb::Status NewLogger(const std::string& /*path*/, leveldb::Logger** result) override {
    *result = new SilentLogger;
    return leveldb::Status::OK();
  }

 private:
  FileSystem& files_;
};

}  // namespace

std::unique_ptr<leveldb::Env> MakeLevelDbEnv(FileSystem& file_system) {
  return std::make_unique<Env>(file_system);
}

absl::Status FromLevelDb(const leveldb::Status& status) {
  if (status.ok()) return absl::OkStatus();
  if (status.IsCorruption()) return DataLoss("the catalog is damaged: {}", status.ToString());
  return Internal("the catalog failed: {}", status.ToString());
}

}  // namespace warmstore
