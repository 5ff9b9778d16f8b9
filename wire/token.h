// The shared secret that a client shows to a server.
#pragma once

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"

namespace warmstore {

// `warmstore` in the user's config folder.
std::filesystem::path TokenFolder();

// WARMSTORE_TOKEN, or else the contents of the file `token` there.
// Returns UNAUTHENTICATED if there is neither.
absl::StatusOr<std::string> FindToken();

struct ServerTokens {
  std::string full;
  std::string read_only;  // Empty if there is none.
};

// The full token is FindToken's, and the other WARMSTORE_READ_TOKEN or else the file
// `read-token` beside it. Unless WARMSTORE_TOKEN is set, writes each file that is missing.
absl::StatusOr<ServerTokens> FindOrCreateTokens();

// Returns INVALID_ARGUMENT unless the token can travel in a header.
absl::Status CheckToken(std::string_view token);

std::string RandomToken();

// Empty if it is not set.
std::string EnvironmentVariable(const char* name);
// For a token or a PEM file.
absl::StatusOr<std::string> ReadSmallFile(const std::string& path);

}  // namespace warmstore
