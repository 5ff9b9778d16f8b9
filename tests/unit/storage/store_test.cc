// The store against its model: random histories and damaged files.
#include <set>

#include "storage/tensor_reader.h"
#include "storage/verify.h"
#include "tests/unit/storage/modelled_store.h"
#include "tests/unit/testing.h"

namespace warmstore {
namespace {

using enum absl::StatusCode;

constexpr size_t kBlock = 16 << 10;
const std::string kCatalog = ModelledStore::kRoot + "/catalog";
const std::string kData = ModelledStore::kRoot + "/data";
const std::string kManifests = ModelledStore::kRoot + "/manifests";

ModelArray AnyArray(Dice& dice) {
  DType dtype = AllDTypes()[dice.Below(AllDTypes().size())].dtype;
  if (dice.OneIn(6)) dtype = DType::kString;
  Shape shape = dice.AnyShape(4, 5);
  if (dice.OneIn(8)) shape = {1 + dice.Below(400), 1 + dice.Below(60)};  // Several blocks.
  if (IsPacked(dtype)) shape.push_back(4 * (1 + dice.Below(2)));
  return ModelArray::Random(dtype, shape, dice);
}

std::vector<int64_t> AnyRows(int64_t height, Dice& dice) {
  std::vector<int64_t> rows(dice.Below(2 * height));
  for (int64_t& row : rows) row = dice.Below(height);
  return rows;
}

// One reader serves several selections, so that what it caches is tested too.
void CheckSelections(VersionReader& reader, const Version& version, Dice& dice) {
  for (const auto& [name, array] : version) {
    SCOPED_TRACE(fmt::format("{} {}", NameOf(array.dtype), ToString(array.shape)));
    absl::StatusOr<TensorReader> tensor = TensorReader::Open(reader, name);
    ASSERT_OK(tensor);
    tensor->LimitReadsToRows(dice.Below(4));
    const bool has_rows =
        array.shape.size() > (IsPacked(array.dtype) ? 1 : 0) && array.shape[0] > 0;
    for (int i = 0; i < 3; ++i) {
      StringSink sink;
      if (has_rows && dice.OneIn(2)) {
        const std::vector<int64_t> rows = AnyRows(array.shape[0], dice);
        ASSERT_OK(tensor->Gather(rows, sink));
        ASSERT_TRUE(sink.text() == array.Gather(rows)) << testing::PrintToString(rows);
      } else {
        const Box box = dice.BoxWithin(array.shape, array.grain());
        ASSERT_OK(tensor->Read(box, sink));
        ASSERT_TRUE(sink.text() == array.Select(box)) << ToString(box);
      }
    }
  }
}

// Replaces some tensors, and updates some rows of those tables that can take it.
Increment AnyIncrement(const Version& base, Dice& dice) {
  Increment increment;
  for (const auto& [name, array] : base) {
    if (dice.OneIn(4)) {
      increment.given[name] = AnyArray(dice);
    } else if (!array.shape.empty() && IsFixedWidth(array.dtype) && !IsPacked(array.dtype)) {
      const int64_t odds = 1 + dice.Below(20);
      std::vector<int64_t> ids;
      for (int64_t row = 0; row < array.shape[0]; ++row) {
        if (dice.OneIn(odds)) ids.push_back(row);
      }
      increment.UpdateRows(base, name, ids, dice);
    }
  }
  if (dice.OneIn(4)) increment.given.emplace(fmt::format("new{}", base.size()), AnyArray(dice));
  return increment;
}

// Saves whole, on several ranks or on a random base, and returns what `ref` then holds.
Version SaveInAnyWay(ModelledStore& s, const std::string& ref,
                     const std::map<std::string, Version>& live, Dice& dice) {
  Version version;
  if (!live.empty() && !dice.OneIn(3)) {
    const auto base = std::next(live.begin(), dice.Below(live.size()));
    const Increment increment = AnyIncrement(base->second, dice);
    version = increment.AppliedTo(base->second);
    s.Change({{ref, version}}, [&](Store& store) {
      return SaveIncrement(store, ref, base->first, increment, dice.Bits());
    });
    return version;
  }
  for (int64_t i = dice.Below(4); i > 0; --i) version[std::string(i, 't')] = AnyArray(dice);
  if (const int ranks = static_cast<int>(dice.Below(4)); ranks > 0 && dice.OneIn(2)) {
    s.Change({{ref, version}}, [&](Store& store) {
      return SaveByRanks(store, DealToRanks(ref, version, ranks, dice.Bits()));
    });
  } else {
    s.Save(ref, version);
  }
  return version;
}

TEST(Store, AgreesWithTheModelThroughRandomHistories) {
  for (int seed = 0; seed < 25; ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Dice dice(seed);
    ModelledStore s;
    std::map<std::string, Version> live;
    s.Reopen();
    for (int turn = 0; turn < 60; ++turn) {
      const char* const name = dice.OneIn(2) ? "a" : "a.b";
      const std::string ref = fmt::format("{}@{}", name, 255 * dice.Below(3));
      if (dice.OneIn(8)) {
        s.Close();
        if (dice.OneIn(2)) s.disk().CutPower(Loss::kRandom, dice.Bits());
        ASSERT_OK(s.ReopenAndCheck());
      } else if (!live.contains(ref)) {
        EXPECT_THAT(s.store().Read(ref), FailsWith(kNotFound, ""));
        live.emplace(ref, SaveInAnyWay(s, ref, live, dice));
      } else {
        EXPECT_THAT(SaveVersion(s.store(), ref, {}, 0), FailsWith(kAlreadyExists, ref));
        absl::StatusOr<VersionReader> reader = s.store().Read(ref);
        ASSERT_OK(reader);
        const bool deletes = dice.OneIn(2);
        if (deletes) s.Delete(ref);  // From under the reader.
        if (dice.OneIn(2)) {
          ASSERT_OK(s.store().Collect([] { return GoOn(); }));
        }
        ASSERT_NO_FATAL_FAILURE(CheckSelections(*reader, live[ref], dice));
        if (deletes) live.erase(ref);
      }
      ASSERT_OK(s.TakeError());
      ASSERT_OK(s.CheckNoOrphans());
    }
    ASSERT_OK(s.CheckVersions());
  }
}

TEST(Store, MergesALongChainOfSmallPatches) {
  Dice dice(0);
  Version version = {{"table", ModelArray::Random(DType::kFloat32, {3000, 4}, dice)}};
  ModelledStore s;
  s.Reopen();
  s.Save("a@0", version);
  for (int step = 1; step <= 130; ++step) {
    Increment increment;
    increment.UpdateRows(version, "table", {dice.Below(20), 20 + dice.Below(2980)}, dice);
    version = increment.AppliedTo(version);
    ASSERT_OK(SaveIncrement(s.store(), "a", "a", increment));
    ASSERT_OK(s.store().Delete(fmt::format("a@{}", step - 1)));
    if (step % 10 != 0) continue;
    ASSERT_OK(s.store().Collect([] { return GoOn(); }));
    VersionReader reader = s.store().Read("a").value();
    ASSERT_LE(reader.FindTensor("table", v1::KIND_ARRAY)->patches_size(), 60);
    ASSERT_TRUE(ReadVersion(reader).value() == version);
  }
  EXPECT_OK(s.CheckNoOrphans());
}

TEST(Store, OpensOnARealDiskUnderFoldersThatDoNotExistYet) {
  const TemporaryFolder folder;
  const std::string root = folder.path() / "a/b/store/";
  {
    const auto store = Store::Open(root);
    ASSERT_OK(store);
    ASSERT_OK(SaveVersion(**store, "a@0", SmallVersion(1), 0));
  }
  const auto store = Store::Open(root);
  ASSERT_OK(store);
  EXPECT_TRUE(ReadVersion(**store, "a").value_or(Version()) == SmallVersion(1));
}

TEST(Store, ReadsNoMoreRowsAtOnceThanAllowedAndNoBlockTwice) {
  for (int seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    Dice dice(seed);
    const int64_t width = 1 + dice.Below(seed % 2 == 0 ? 30 : 3000);
    const int64_t height = 40'000 / width;
    const ModelArray table = ModelArray::Random(DType::kComplex128, {height, width}, dice);
    ModelledStore s;
    s.Reopen();
    ASSERT_OK(SaveVersion(s.store(), "a@0", {{"table", table}}, seed));
    const size_t file_size = s.disk().Snapshot(kData).begin()->second.size();
    for (const int64_t limit : {int64_t{1}, 1 + dice.Below(height / 4)}) {
      absl::StatusOr<VersionReader> reader = s.store().Read("a");
      ASSERT_OK(reader);
      absl::StatusOr<TensorReader> tensor = TensorReader::Open(*reader, "table");
      ASSERT_OK(tensor);
      tensor->LimitReadsToRows(limit);
      std::vector<int64_t> rows = AnyRows(height, dice);
      // A repeated row that straddles two windows has its blocks read again.
      const bool has_repeats = seed % 3 == 0;
      std::set<int64_t> seen;
      if (!has_repeats) std::erase_if(rows, [&](int64_t row) { return !seen.insert(row).second; });
      StringSink sink;
      s.disk().TakeReadSizes(kData);
      ASSERT_OK(tensor->Gather(rows, sink));
      EXPECT_TRUE(sink.text() == table.Gather(rows));
      size_t total = 0;
      for (const size_t size : s.disk().TakeReadSizes(kData)) {
        ASSERT_LE(size, (limit * width * 16 + kBlock - 1) / kBlock * kBlock);
        total += size;
      }
      if (has_repeats) continue;
      EXPECT_LE(total, file_size + 16);  // The header's first 16 bytes are read twice.
    }
  }
}

// Leaves a catalog with a table of several blocks, and a log that holds a delete and a save.
void MakeHistory(ModelledStore& s) {
  s.Reopen();
  s.Save("a@0", SmallVersion(1, 25));
  s.Save("a@1", SmallVersion(2, 25));
  s.Save("b@0", SmallVersion(3));
  s.Reopen();
  s.Delete("b@0");
  s.Save("b@1", SmallVersion(4));
}

// Calls `check(s, flip)` on a new store for some bytes of each file under `folder`.
// `flip()` changes the byte, and a second call changes it back.
template <typename Check>
void ForSampledBytes(const std::string& folder, int samples, const Check& check) {
  Dice dice(0);
  for (int sample = 0; sample < samples && !testing::Test::HasFailure(); ++sample) {
    ModelledStore s;
    MakeHistory(s);
    ASSERT_OK(s.TakeError());
    const FakeFileSystem::Contents files = s.disk().Snapshot(folder);
    const auto file = std::next(files.begin(), sample % std::ssize(files));
    const size_t size = file->second.size();
    // Headers and footers get more than their share.
    size_t offset = dice.Below(dice.OneIn(3) ? std::min<size_t>(size, 48) : size);
    if (dice.OneIn(2)) offset = size - 1 - offset;
    const auto mask = static_cast<uint8_t>(dice.OneIn(2) ? 1 << dice.Below(8) : 0xff);
    SCOPED_TRACE(fmt::format("byte {} of {} ^ {}", offset, file->first, mask));
    check(s, [&] { s.disk().FlipBits(file->first, offset, mask); });
  }
}

void ExpectRightDataOrDataLoss(ModelledStore& s) {
  const absl::Status status = s.CheckVersions();
  EXPECT_TRUE(status.ok() || absl::IsDataLoss(status)) << status;
}

absl::StatusOr<v1::VerifyResponse> VerifyAll(Store& store) {
  return Verify(store, "", [] { return absl::OkStatus(); });
}

TEST(FlippedByte, InTheCatalogIsHealedByARestart) {
  ForSampledBytes(kCatalog, 200, [](ModelledStore& s, const auto& flip) {
    flip();
    ExpectRightDataOrDataLoss(s);
    EXPECT_OK(s.ReopenAndCheck());
  });
}

TEST(FlippedByte, InDataOrAManifestIsFoundAndCostsNothingElse) {
  for (const std::string& folder : {kData, kManifests}) {
    bool loses_catalog = false;
    ForSampledBytes(folder, 50, [&](ModelledStore& s, const auto& flip) {
      flip();
      ExpectRightDataOrDataLoss(s);
      s.Close();
      loses_catalog = !loses_catalog;
      if (loses_catalog) s.disk().Restore(kCatalog, {});
      s.Reopen();
      ASSERT_OK(s.TakeError());
      ExpectRightDataOrDataLoss(s);
      const absl::StatusOr<v1::VerifyResponse> findings = VerifyAll(s.store());
      ASSERT_OK(findings);
      EXPECT_EQ(findings->num_versions(), 3);
      EXPECT_GE(findings->damage_size(), 1);
      flip();
      EXPECT_OK(s.ReopenAndCheck());
    });
  }
}

TEST(FlippedByte, InTheFormatFileIsHarmlessOrRefusedByName) {
  ForSampledBytes(ModelledStore::kRoot + "/FORMAT", 20, [](ModelledStore& s, const auto& flip) {
    flip();
    const absl::Status status = s.ReopenAndCheck();
    EXPECT_TRUE(status.ok() || MessageOf(status).find("format") != std::string::npos) << status;
    flip();
    EXPECT_OK(s.ReopenAndCheck());
  });
}

TEST(FlippedByte, FailsOnlyReadsOfItsBlockAndNamesTheTensor) {
  Dice dice(0);
  const ModelArray table = ModelArray::Random(DType::kComplex128, {8, kBlock / 16}, dice);
  ModelledStore s;
  s.Reopen();
  s.Save("a@0", {{"table", table}});
  const auto [path, bytes] = *s.disk().Snapshot(kData).begin();
  s.disk().FlipBits(path, bytes.find(table.encoding.substr(0, 16)), 1);
  absl::StatusOr<VersionReader> reader = s.store().Read("a");
  ASSERT_OK(reader);
  absl::StatusOr<TensorReader> tensor = TensorReader::Open(*reader, "table");
  ASSERT_OK(tensor);
  StringSink sink;
  EXPECT_THAT(tensor->Gather({{0}}, sink), FailsWith(kDataLoss, "\"table\" in a@0"));
  const Box far_corner = {{7, kBlock / 16 - 1}, {1, 1}};
  StringSink corner;
  EXPECT_OK(tensor->Read(far_corner, corner));
  EXPECT_EQ(corner.text(), table.Select(far_corner));
}

TEST(Catalog, IsRebuiltFromAnyEarlierStateOrWithAnyFileMissing) {
  ModelledStore s;
  std::vector<FakeFileSystem::Contents> states = {{}};
  const auto remember = [&] { states.push_back(s.disk().Snapshot(kCatalog)); };
  const std::string id(16, 'i');
  for (int round = 0; round < 3; ++round) {
    s.Reopen();
    if (round > 0) s.Delete("same-id@0");
    s.Save("same-id@0", SmallVersion(round), id);
    remember();
    s.Save(fmt::format("a@{}", round), SmallVersion(10 + round));
    remember();
    if (round == 1) s.Delete("a@0");
    remember();
  }
  ASSERT_OK(s.TakeError());
  for (const auto& [path, bytes] : s.disk().Snapshot(kCatalog)) {
    remember();
    states.back().erase(path);
  }
  for (size_t i = 0; i < states.size(); ++i) {
    s.Close();
    s.disk().Restore(kCatalog, states[i]);
    ASSERT_OK(s.ReopenAndCheck()) << "state " << i;
  }
}

TEST(Catalog, IsRebuiltWhenChangesAreMissingFromTheMiddleOfItsHistory) {
  ModelledStore s;
  s.Reopen();
  s.Save("a@0", SmallVersion(1));
  s.Reopen();
  FakeFileSystem::Contents gapped = s.disk().Snapshot(kCatalog);
  const FakeFileSystem::Contents data = s.disk().Snapshot(kData);
  s.Delete("a@0");
  s.Reopen();
  s.Save("a@0", SmallVersion(2));
  s.Close();
  ASSERT_OK(s.TakeError());
  // As after a power cut that keeps the newest log's name, and no other change of a name.
  for (const auto& file : s.disk().Snapshot(kCatalog)) {
    if (file.first.ends_with(".log")) gapped.insert(file);
  }
  s.disk().Restore(kCatalog, gapped);
  FakeFileSystem::Contents all_data = s.disk().Snapshot(kData);
  all_data.insert(data.begin(), data.end());
  s.disk().Restore(kData, all_data);
  EXPECT_OK(s.ReopenAndCheck());
}

}  // namespace
}  // namespace warmstore
