#include "client/cli/config_file.h"

#include <toml++/toml.h>

#include <sstream>

#include "tensor/errors.h"

namespace warmstore {
namespace {

absl::Status AddSettings(const toml::table& table, const std::vector<std::string>& path,
                         std::vector<Setting>& settings) {
  for (const auto& [key, node] : table) {
    const std::string name(key.str());
    if (node.is_table()) {
      std::vector<std::string> inner = path;
      inner.push_back(name);
      WS_RETURN_IF_ERROR(AddSettings(*node.as_table(), inner, settings));
      continue;
    }
    std::ostringstream text;
    if (node.is_number() || node.is_boolean()) text << toml::node_view(node);
    std::string value = node.value_or(text.str());
    if (value.empty())
      return InvalidArgument("{} needs a number, true, false or some text", Quoted(name));
    settings.push_back({path, name, std::move(value)});
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<Setting>> ReadSettings(std::istream& input) {
  std::vector<Setting> settings;
  try {
    WS_RETURN_IF_ERROR(AddSettings(toml::parse(input), {}, settings));
  } catch (const toml::parse_error& error) {
    return InvalidArgument("line {}: {}", error.source().begin.line, Escaped(error.description()));
  }
  return settings;
}

}  // namespace warmstore
