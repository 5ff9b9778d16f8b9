#include "tensor/random_id.h"

#include <unistd.h>

#include <cstdlib>

#include "absl/strings/escaping.h"

namespace warmstore {

std::string RandomId() {
  std::string id(kIdBytes, '\0');
  if (getentropy(id.data(), id.size()) != 0) std::abort();
  return id;
}

std::string Hex(std::string_view bytes) {
  return absl::BytesToHexString({bytes.data(), bytes.size()});
}

}  // namespace warmstore
