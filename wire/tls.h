#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace warmstore {

// One end's TLS settings: paths of PEM files, or what they hold. Each may be empty.
struct Tls {
  // Reads the files. Returns INVALID_ARGUMENT for one that is not PEM, or for half a pair.
  absl::StatusOr<Tls> Read() const;

  std::string ca;  // Whom to trust for the other end's certificate.
  std::string cert;
  std::string key;
};

}  // namespace warmstore
