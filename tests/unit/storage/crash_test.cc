// The crash sweep: every scenario meets every mishap at every one of its I/O calls.
#include <fnmatch.h>

#include "storage/repair.h"
#include "storage/retention.h"
#include "storage/rewind.h"
#include "tensor/random_id.h"
#include "tests/unit/storage/modelled_store.h"
#include "tests/unit/testing.h"

namespace warmstore {
namespace {

struct Scenario {
  const char* name;
  void (*prepare)(ModelledStore&);  // Runs on a sound disk.
  void (*act)(ModelledStore&);      // Is swept.
};

void Nothing(ModelledStore&) {}
void Reopen(ModelledStore& s) { s.Reopen(); }

// One version is in the catalog's tables, and one only in its log.
void TwoVersions(ModelledStore& s) {
  s.Reopen();
  s.Save("a@0", SmallVersion(1));
  s.Reopen();
  s.Save("a@1", SmallVersion(2));
}

const std::string kId(kIdBytes, 'i');

void SaveOnThreeRanks(ModelledStore& s) {
  s.Change({{"a@2", SmallVersion(3)}}, [](Store& store) {
    return SaveByRanks(store, DealToRanks("a@2", SmallVersion(3), 3, 1));
  });
}

// The first update is large enough that the second writes the table anew.
void UpdateRowsTwice(ModelledStore& s) {
  Dice dice(0);
  Version version = SmallVersion(2);
  for (const int step : {2, 3}) {
    Increment increment;
    increment.UpdateRows(version, "table", {0, step}, dice);
    version = increment.AppliedTo(version);
    const std::string ref = fmt::format("a@{}", step);
    const std::string base = fmt::format("a@{}", step - 1);
    const auto save = [&](Store& store) { return SaveIncrement(store, ref, base, increment); };
    if (!s.Change({{ref, version}}, save)) return;
    s.Delete(base);
  }
}

void RewindAndRestore(ModelledStore& s) {
  s.Promise([&s] {
    return s.Lists("a@1") || s.Lists("a~1@1") ? GoOn() : Internal("a@1 is in neither bundle");
  });
  if (!s.Change({{"a@1", std::nullopt}, {"a~1@1", SmallVersion(2)}},
                [](Store& store) { return Rewind(store, "a@0").status(); })) {
    return;
  }
  s.Change({{"a@1", SmallVersion(2)}, {"a~1@1", std::nullopt}},
           [](Store& store) { return Restore(store, "a~1").status(); });
}

void PinOneAndKeepTheLast(ModelledStore& s) {
  v1::RetainRequest request;
  const auto retain = [&](Store& store) { return Retain(store, request).status(); };
  request.set_ref("a@0");
  request.set_pinned(true);
  if (!s.Change({}, retain)) return;
  s.Promise([&s] {
    return absl::IsFailedPrecondition(DeleteUnlessPinned(s.store(), "a@0", ""))
               ? GoOn()
               : Internal("a@0 has lost its pin");
  });
  request.set_ref("a");
  request.mutable_retention()->set_keep_last(1);
  if (!s.Change({}, retain)) return;
  // A commit does not say whether its retention went well, but a later call does.
  s.Allow({{"a@1", std::nullopt}});
  if (!s.Save("a@2", SmallVersion(3))) return;
  s.Change({{"a@1", std::nullopt}}, [](Store& store) { return ApplyRetention(store, "a"); });
}

void TwoVersionsThatShareAFile(ModelledStore& s) {
  s.Reopen();
  s.Save("a@0", SmallVersion(1));
  const Increment increment = {{{"table", SmallVersion(2).at("table")}}};
  s.Change({{"a@1", increment.AppliedTo(SmallVersion(1))}},
           [&](Store& store) { return SaveIncrement(store, "a@1", "a@0", increment); });
}

void DeleteAndCompact(ModelledStore& s) {
  s.Delete("a@0");
  s.Change({}, [](Store& store) {
    WS_ASSIGN_OR_RETURN(const uint64_t freed, store.Collect([] { return GoOn(); }));
    return freed > 0 ? GoOn() : Internal("nothing was compacted");
  });
}

absl::Status RepairAll(Store& store) {
  return Repair(store, [] { return GoOn(); }).status();
}

void DamageData(ModelledStore& s) {
  TwoVersions(s);
  s.Damage("a@1", ModelledStore::Part::kData);
  s.Promise([&s] {
    return s.Lists("a@1") || s.Lists("a~damaged1@1") ? GoOn() : Internal("a@1 was deleted");
  });
}

void DamageAManifest(ModelledStore& s) {
  TwoVersions(s);
  s.Damage("a@1", ModelledStore::Part::kManifest);
}

void DamageAManifestAndLoseTheCatalog(ModelledStore& s) {
  s.Reopen();
  s.Save("a@1", SmallVersion(2));
  const std::string data = s.disk().Snapshot(s.kRoot + "/data").begin()->second;
  s.Save("a@0", SmallVersion(1));
  s.Damage("a@1", ModelledStore::Part::kManifest);
  s.Close();
  s.disk().Restore(s.kRoot + "/catalog", {});
  s.Reopen();
  s.Promise([&s, data] {
    for (const auto& [path, bytes] : s.disk().Snapshot(s.kRoot + "/damaged")) {
      if (bytes == data) return GoOn();
    }
    return s.Lists("a@1") ? GoOn() : Internal("the data of a@1 was not kept");
  });
}

const Scenario kScenarios[] = {
    {"FirstOpen", Nothing, Reopen},
    {"FirstOpenAfterOneThatDiedHalfWay",
     [](ModelledStore& s) {
       for (int calls = 0; !s.disk().Open(s.kRoot + "/FORMAT").ok(); ++calls) {
         s.disk().FailAfter(calls, Fault::kStop);
         s.Reopen();
         s.disk().Heal();
       }
       s.TakeError().IgnoreError();
     },
     Reopen},
    {"Save", TwoVersions,
     [](ModelledStore& s) {
       s.Save("a@2", SmallVersion(3));
       s.Save("b@0", SmallVersion(4));
     }},
    {"RetriedSave", TwoVersions,
     [](ModelledStore& s) {
       s.Save("a@2", SmallVersion(3), kId);
       s.Save("a@2", SmallVersion(3), kId);
     }},
    {"Delete", TwoVersions,
     [](ModelledStore& s) {
       s.Delete("a@0");
       s.Delete("a@1");
     }},
    {"CollectionAfterTheLastReader", TwoVersions,
     [](ModelledStore& s) {
       const absl::StatusOr<VersionReader> reader = s.store().Read("a@0");
       s.Delete("a@0");
     }},
    {"StepSavedAgainAcrossARestart", TwoVersions,
     [](ModelledStore& s) {
       s.Delete("a@0");
       s.Reopen();
       s.Save("a@0", SmallVersion(3));
     }},
    {"RetryThatArrivesAfterADelete",
     [](ModelledStore& s) {
       s.Reopen();
       s.Save("a@0", SmallVersion(1), kId);
       s.Reopen();
     },
     [](ModelledStore& s) {
       s.Delete("a@0");
       s.Save("a@0", SmallVersion(1), kId);
     }},
    {"RecoveryAfterACrash",
     [](ModelledStore& s) {
       TwoVersions(s);
       s.Delete("a@0");
       s.disk().FailAfter(6, Fault::kStop);  // Leaves a data file and a draft of its manifest.
       s.Save("a@2", SmallVersion(3));
       s.Close();
       s.disk().Heal();
       s.disk().CutPower(Loss::kDropContents);
       s.TakeError().IgnoreError();
     },
     Reopen},
    {"CatalogRebuild",
     [](ModelledStore& s) {
       TwoVersions(s);
       s.Close();
       s.disk().FlipBits(s.kRoot + "/catalog/CURRENT", 0, 1);
     },
     Reopen},
    {"CommitOfThreeRanks", TwoVersions, SaveOnThreeRanks},
    {"IncrementalSavesThatFold", TwoVersions, UpdateRowsTwice},
    {"RewindAndRestore", TwoVersions, RewindAndRestore},
    {"Retention", TwoVersions, PinOneAndKeepTheLast},
    {"Compaction", TwoVersionsThatShareAFile, DeleteAndCompact},
    {"RepairOfData", DamageData,
     [](ModelledStore& s) {
       s.Change({{"a@1", std::nullopt}, {"a~damaged1@1", s.kDamaged}}, RepairAll);
     }},
    {"RepairOfAManifestFromTheCatalog", DamageAManifest,
     [](ModelledStore& s) { s.Change({{"a@1", SmallVersion(2)}}, RepairAll); }},
    {"RepairOfAManifestWithoutTheCatalog", DamageAManifestAndLoseTheCatalog,
     [](ModelledStore& s) { s.Change({{"a@1", std::nullopt}}, RepairAll); }},
};

struct Mishap {
  const char* name;
  Fault fault;
  std::optional<Loss> power_cut;  // Before the next start.
};

const Mishap kMishaps[] = {
    {"a kill", Fault::kStop},
    {"a power cut that drops all", Fault::kStop, Loss::kDropAll},
    {"a power cut that keeps only names", Fault::kStop, Loss::kDropContents},
    {"a power cut that tears", Fault::kStop, Loss::kRandom},
    {"another power cut that tears", Fault::kStop, Loss::kRandom},
    {"EIO", Fault::kIoError},
    {"EIO and then a power cut", Fault::kIoError, Loss::kRandom},
    {"ENOSPC", Fault::kDiskFull},
};

// What start-up shows must last, and so must what is saved next.
absl::Status CheckAftermath(ModelledStore& s, const Mishap& mishap, uint64_t seed) {
  if (s.is_open()) {
    const absl::Status status = s.CheckVersions();
    // A failed read of a manifest at start-up marks its version until the next one.
    const bool is_marked = absl::IsDataLoss(status) && mishap.fault == Fault::kIoError &&
                           MessageOf(status).find("/manifests/") != std::string::npos;
    if (!is_marked) WS_RETURN_IF_ERROR(Annotate(status, "before a restart"));
  }
  s.Close();
  if (mishap.power_cut) s.disk().CutPower(*mishap.power_cut, seed);
  WS_RETURN_IF_ERROR(Annotate(s.ReopenAndCheck(), "after a restart"));
  // A save syncs folders, which would hide what start-up has left unsynced.
  if (mishap.fault != Fault::kStop || mishap.power_cut) s.Save("next@0", SmallVersion(0));
  WS_RETURN_IF_ERROR(Annotate(s.TakeError(), "in the next save"));
  s.Close();
  s.disk().CutPower(mishap.power_cut ? Loss::kRandom : Loss::kDropAll, ~seed);
  return Annotate(s.ReopenAndCheck(), "after a later power cut");
}

// Returns the first broken promise.
absl::Status Sweep(const Scenario& scenario, const std::string& ignored_syncs = "") {
  uint64_t seed = 0;
  for (const Mishap& mishap : kMishaps) {
    // The last round is the one in which the scenario ends before the fault.
    std::string struck = "nothing yet";
    for (int calls = 0; !struck.empty(); ++calls) {
      ModelledStore s;
      s.disk().IgnoreSyncs(ignored_syncs);
      scenario.prepare(s);
      WS_RETURN_IF_ERROR(Annotate(s.TakeError(), "while preparing"));
      s.disk().FailAfter(calls, mishap.fault);
      scenario.act(s);
      if (mishap.fault == Fault::kStop) s.Close();
      struck = s.disk().Heal();
      if (struck.empty()) WS_RETURN_IF_ERROR(Annotate(s.TakeError(), "without a fault"));
      WS_RETURN_IF_ERROR(Annotate(
          CheckAftermath(s, mishap, ++seed),
          fmt::format("{} with {} at call {} ({})", scenario.name, mishap.name, calls, struck)));
    }
  }
  return absl::OkStatus();
}

class CrashSweep : public testing::TestWithParam<size_t> {};

TEST_P(CrashSweep, KeepsWhatWasAcknowledgedAndLeavesNoOrphan) {
  EXPECT_OK(Sweep(kScenarios[GetParam()]));
}

INSTANTIATE_TEST_SUITE_P(, CrashSweep, testing::Range<size_t>(0, std::size(kScenarios)),
                         [](const auto& info) { return kScenarios[info.param].name; });

// Each of the store's syncs, as FakeFileSystem describes it, and a scenario that needs it.
const std::pair<const char*, std::string_view> kSyncs[] = {
    {"/ after *", "FirstOpen"},
    {"/disk after *", "FirstOpen"},
    {"*/FORMAT.new after *", "FirstOpen"},
    {"*/store after * */FORMAT", "FirstOpen"},
    {"*/store after CreateFolder */scratch", "FirstOpen"},
    {"*/manifests after * */scratch*", "Delete"},  // At start-up.
    {"*/data/* after Append *", "Save"},
    {"*/data after *", "Save"},
    {"*/scratch/* after Append *", "Save"},
    {"*/manifests after Publish *", "Save"},
    {"*/manifests after Remove */manifests/*", "Delete"},
    {"*/policies after *", "Retention"},
    {"*/manifests after Rename *", "RepairOfAManifestFromTheCatalog"},
    {"*/store after CreateFolder */damaged", "RepairOfAManifestWithoutTheCatalog"},
    {"*/damaged after Rename *", "RepairOfAManifestWithoutTheCatalog"},
};
constexpr const char* kLevelDbSyncs = "*/catalog/* after *";

const Scenario& ScenarioNamed(std::string_view name) {
  return *std::ranges::find(kScenarios, name, &Scenario::name);
}

TEST(Syncs, TheSweepFailsWithoutAnyOneOfThem) {
  for (const auto& [pattern, scenario] : kSyncs) {
    EXPECT_THAT(MessageOf(Sweep(ScenarioNamed(scenario), pattern)),
                testing::ContainsRegex("after a (restart|later power cut): "))
        << pattern;
  }
}

TEST(Syncs, AreAllListed) {
  for (const Scenario& scenario : kScenarios) {
    ModelledStore s;
    scenario.prepare(s);
    scenario.act(s);
    for (const std::string& sync : s.disk().SyncsSeen()) {
      int matches = fnmatch(kLevelDbSyncs, sync.c_str(), 0) == 0;
      for (const auto& listed : kSyncs) matches += fnmatch(listed.first, sync.c_str(), 0) == 0;
      EXPECT_EQ(matches, 1) << sync;
    }
  }
}

TEST(Syncs, NothingRestsOnThoseOfLevelDb) {
  EXPECT_OK(Sweep(ScenarioNamed("StepSavedAgainAcrossARestart"), kLevelDbSyncs));
}

}  // namespace
}  // namespace warmstore
