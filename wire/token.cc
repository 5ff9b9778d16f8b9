#include "wire/token.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <sstream>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/strip.h"
#include "tensor/errors.h"
#include "tensor/random_id.h"

namespace warmstore {
namespace {

absl::StatusOr<std::string> ReadTokenFile(const std::filesystem::path& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) {
    return Unauthenticated("no token: set WARMSTORE_TOKEN to the server's, or copy it to {}",
                           Quoted(path.native()));
  }
  if ((status.st_mode & (S_IRWXG | S_IRWXO)) != 0) {
    return FailedPrecondition("other users can open {}; run chmod 600 on it",
                              Quoted(path.native()));
  }
  WS_ASSIGN_OR_RETURN(const std::string text, ReadSmallFile(path));
  std::string token(absl::StripAsciiWhitespace(absl::StripPrefix(text, "\xEF\xBB\xBF")));
  WS_RETURN_IF_ERROR(Annotate(CheckToken(token), Quoted(path.native())));
  return token;
}

// Links a complete file into place, so that racing servers agree on one token.
absl::Status CreateTokenFile(const std::filesystem::path& path) {
  std::error_code ignored;  // mkostemp reports it.
  std::filesystem::create_directories(path.parent_path(), ignored);
  std::string draft = path.native() + ".XXXXXX";
  const int file = mkostemp(draft.data(), O_CLOEXEC);
  if (file < 0) return SystemError("create", path.native());
  const absl::Cleanup remove_draft = [&] {
    close(file);
    unlink(draft.c_str());
  };
  const std::string line = RandomToken() + "\n";
  if (write(file, line.data(), line.size()) != std::ssize(line) || fsync(file) != 0 ||
      (link(draft.c_str(), path.c_str()) != 0 && errno != EEXIST)) {
    return SystemError("write", path.native());
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> TokenIn(const char* variable) {
  std::string token(absl::StripAsciiWhitespace(EnvironmentVariable(variable)));
  if (!token.empty()) WS_RETURN_IF_ERROR(Annotate(CheckToken(token), variable));
  return token;
}

absl::StatusOr<std::string> ReadOrCreateTokenFile(const std::filesystem::path& path) {
  absl::StatusOr<std::string> token = ReadTokenFile(path);
  if (!absl::IsUnauthenticated(token.status())) return token;
  WS_RETURN_IF_ERROR(Annotate(CreateTokenFile(path), "WARMSTORE_TOKEN is not set"));
  return ReadTokenFile(path);
}

}  // namespace

std::string EnvironmentVariable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

absl::StatusOr<std::string> ReadSmallFile(const std::string& path) {
  std::ifstream file(path);
  std::ostringstream text;
  if (!file) return SystemError("read", path);
  text << file.rdbuf();
  return text.str();
}

std::filesystem::path TokenFolder() {
  std::filesystem::path folder = EnvironmentVariable("XDG_CONFIG_HOME");
  if (folder.empty()) folder = std::filesystem::path(EnvironmentVariable("HOME")) / ".config";
  return folder / "warmstore";
}

absl::StatusOr<std::string> FindToken() {
  WS_ASSIGN_OR_RETURN(const std::string token, TokenIn("WARMSTORE_TOKEN"));
  return token.empty() ? ReadTokenFile(TokenFolder() / "token") : token;
}

absl::StatusOr<ServerTokens> FindOrCreateTokens() {
  ServerTokens tokens;
  WS_ASSIGN_OR_RETURN(tokens.full, TokenIn("WARMSTORE_TOKEN"));
  WS_ASSIGN_OR_RETURN(tokens.read_only, TokenIn("WARMSTORE_READ_TOKEN"));
  if (tokens.full.empty()) {
    WS_ASSIGN_OR_RETURN(tokens.full, ReadOrCreateTokenFile(TokenFolder() / "token"));
    if (tokens.read_only.empty()) {
      WS_ASSIGN_OR_RETURN(tokens.read_only, ReadOrCreateTokenFile(TokenFolder() / "read-token"));
    }
  }
  if (tokens.read_only == tokens.full)
    return InvalidArgument("the read-only token is the same as the full one");
  return tokens;
}

absl::Status CheckToken(std::string_view token) {
  if (!token.empty() && std::ranges::all_of(token, absl::ascii_isgraph)) return absl::OkStatus();
  return InvalidArgument("a token must be printable ASCII without spaces, and not empty");
}

std::string RandomToken() { return Hex(RandomId()) + Hex(RandomId()); }

}  // namespace warmstore
