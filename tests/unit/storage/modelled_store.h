// A store on a fake disk, beside a model in memory of what it must hold.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "storage/store.h"
#include "tests/unit/storage/fake_file_system.h"
#include "tests/unit/storage/model_array.h"

namespace warmstore {

using Version = std::map<std::string, ModelArray>;  // By tensor name.

// A table, some strings and `scalars` scalars, which all depend on `seed`.
Version SmallVersion(uint64_t seed, int scalars = 1);

// Saves through Saving, with cuts and message boundaries that depend on `seed`.
absl::Status SaveVersion(Store& store, const std::string& ref, const Version& version,
                         uint64_t seed, const std::string& id = "");
absl::StatusOr<Version> ReadVersion(VersionReader& reader);
absl::StatusOr<Version> ReadVersion(Store& store, const std::string& ref);

// Actions go on after a failure, as clients would, and keep the first error for
// TakeError. Refs have steps. For one thread at a time.
class ModelledStore {
 public:
  static inline const std::string kRoot = "/disk/store";

  // What a change leaves at each ref that it touches. Nothing means deleted.
  using Outcome = std::map<std::string, std::optional<Version>>;

  ModelledStore();

  FakeFileSystem& disk() { return disk_; }
  bool is_open() const { return store_ != nullptr; }
  Store& store() { return *store_; }
  absl::Status TakeError() { return std::exchange(error_, absl::OkStatus()); }

  void Close() { store_.reset(); }
  void Reopen();
  void Save(const std::string& ref, const Version& version, const std::string& id = "");
  void Delete(const std::string& ref);
  // Any other change. If `action` succeeds the outcome must hold from then on. If
  // it fails, each ref may be as it was or as the outcome has it.
  void Change(const Outcome& outcome, const std::function<absl::Status(Store&)>& action);

  // Every ref must be in a state that the model allows, byte for byte.
  absl::Status CheckVersions() { return Compare(false); }
  // Every file must belong to a listed version.
  absl::Status CheckNoOrphans();
  // Reopens and checks both. What start-up has shown must hold from then on.
  absl::Status ReopenAndCheck();

 private:
  absl::Status Compare(bool settle);

  FakeFileSystem disk_;
  std::unique_ptr<Store> store_;
  std::map<std::string, std::vector<std::optional<Version>>> allowed_;
  absl::Status error_;
  uint64_t saves_ = 0;
};

}  // namespace warmstore
