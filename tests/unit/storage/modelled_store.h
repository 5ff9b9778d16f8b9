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
#include "tests/unit/storage/model_version.h"

namespace warmstore {

// Actions go on after a failure, as clients would, and keep the first error for
// TakeError. Refs have steps. For one thread at a time.
class ModelledStore {
 public:
  static inline const std::string kRoot = "/disk/store";
  // The state of a version whose manifest or data gives DATA_LOSS.
  static inline const Version kDamaged = {{"(damaged)", {DType::kInt64}}};

  // What a change leaves at each ref that it touches. Nothing means deleted.
  using Outcome = std::map<std::string, std::optional<Version>>;

  ModelledStore();

  FakeFileSystem& disk() { return disk_; }
  bool is_open() const { return store_ != nullptr; }
  Store& store() { return *store_; }
  absl::Status TakeError() { return std::exchange(error_, absl::OkStatus()); }

  void Close() { store_.reset(); }
  void Reopen();
  // These return whether the change was acknowledged.
  bool Save(const std::string& ref, const Version& version, const std::string& id = "");
  bool Delete(const std::string& ref);
  // Any other change. If `action` succeeds the outcome must hold from then on. If
  // it fails, each ref may be as it was or as the outcome has it.
  bool Change(const Outcome& outcome, const std::function<absl::Status(Store&)>& action);

  // Each ref may also be as the outcome has it.
  void Allow(const Outcome& outcome);
  // Flips a bit of one of the version's files, which makes its state kDamaged. Returns the path.
  enum class Part : uint8_t { kManifest, kData };
  std::string Damage(const std::string& ref, Part part);
  // Adds to what ReopenAndCheck checks.
  void Promise(std::function<absl::Status()> check) { promises_.push_back(std::move(check)); }
  bool Lists(const std::string& ref) { return !absl::IsNotFound(store_->Read(ref).status()); }

  // Every ref must be in a state that the model allows, byte for byte.
  absl::Status CheckVersions() { return Compare(false); }
  // Every file must belong to a listed version, or have been set aside by a repair.
  absl::Status CheckNoOrphans();
  // Reopens and checks both. What start-up has shown must hold from then on.
  absl::Status ReopenAndCheck();

 private:
  using States = std::vector<std::optional<Version>>;

  absl::Status Compare(bool settle);

  FakeFileSystem disk_;
  std::unique_ptr<Store> store_;
  std::map<std::string, States> allowed_;
  std::vector<std::function<absl::Status()>> promises_;
  absl::Status error_;
  uint64_t saves_ = 0;
};

}  // namespace warmstore
