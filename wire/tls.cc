#include "wire/tls.h"

#include "tensor/errors.h"
#include "wire/token.h"

namespace warmstore {
namespace {

absl::StatusOr<std::string> ReadPem(const std::string& path, std::string_view label) {
  if (path.empty()) return "";
  WS_ASSIGN_OR_RETURN(std::string text, ReadSmallFile(path));
  if (text.find(fmt::format("{}-----", label)) != std::string::npos) return text;
  return InvalidArgument("{} holds no PEM {}", Quoted(path), label);
}

}  // namespace

absl::StatusOr<Tls> Tls::Read() const {
  if (cert.empty() != key.empty())
    return InvalidArgument("a TLS certificate and its key are only of use together");
  Tls contents;
  WS_ASSIGN_OR_RETURN(contents.ca, ReadPem(ca, "CERTIFICATE"));
  WS_ASSIGN_OR_RETURN(contents.cert, ReadPem(cert, "CERTIFICATE"));
  WS_ASSIGN_OR_RETURN(contents.key, ReadPem(key, "PRIVATE KEY"));
  return contents;
}

}  // namespace warmstore
