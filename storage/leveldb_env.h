#pragma once

#include <memory>

#include "leveldb/env.h"
#include "storage/file_system.h"

namespace warmstore {

// Routes LevelDB's file access through `file_system`, which must outlive it.
std::unique_ptr<leveldb::Env> MakeLevelDbEnv(FileSystem& file_system);

// Corruption becomes DATA_LOSS.
absl::Status FromLevelDb(const leveldb::Status& status);

}  // namespace warmstore
