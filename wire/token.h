// The shared secret that a client shows to a server.
#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace warmstore {

// WARMSTORE_TOKEN, or else the contents of the file `warmstore/token` in the
// user's config folder. Returns UNAUTHENTICATED if there is neither.
absl::StatusOr<std::string> FindToken();

// The same, but writes a random token to that file if there is neither.
absl::StatusOr<std::string> FindOrCreateToken();

// Returns INVALID_ARGUMENT unless the token can travel in a header.
absl::Status CheckToken(std::string_view token);

std::string RandomToken();

}  // namespace warmstore
