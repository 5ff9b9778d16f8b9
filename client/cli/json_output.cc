#include "client/cli/json_output.h"

#include <fmt/chrono.h>

#include "client/cli/terminal.h"
#include "proto/conversions.h"
#include "tensor/random_id.h"

namespace warmstore {

void PrintJson(const Json& json) { fmt::print("{}\n", ToText(json)); }

Json ToJson(const v1::Value& value) {
  switch (value.kind_case()) {
    case v1::Value::kBoolean:
      return value.boolean();
    case v1::Value::kInteger:
      return value.integer();
    case v1::Value::kBigInteger:
      return value.big_integer();
    case v1::Value::kReal:
      // JSON has no NaN or infinity.
      return std::isfinite(value.real()) ? Json(value.real()) : Json(fmt::to_string(value.real()));
    case v1::Value::kText:
      return value.text();
    case v1::Value::kData:
      return Hex(value.data());
    case v1::Value::kTensor:
      return value.tensor();
    case v1::Value::kList:
    case v1::Value::kTuple: {
      Json items = Json::array();
      for (const v1::Value& item : (value.has_list() ? value.list() : value.tuple()).items()) {
        items.push_back(ToJson(item));
      }
      return items;
    }
    case v1::Value::kDict: {
      const v1::Value::Mapping& dict = value.dict();
      Json object = Json::object();
      for (int i = 0; i < std::min(dict.keys_size(), dict.values_size()); ++i) {
        const Json key = ToJson(dict.keys(i));
        object[key.is_string() ? key.get<std::string>() : ToText(key)] = ToJson(dict.values(i));
      }
      return object;
    }
    case v1::Value::KIND_NOT_SET:
      break;
  }
  return nullptr;
}

Json ToJson(const v1::VersionInfo& version) {
  Json json = {{"ref", RefOf(version)},
               {"name", version.name()},
               {"step", version.step()},
               {"id", Hex(version.id())},
               {"committed", CommitTimeOf(version)},
               {"num_tensors", version.num_tensors()},
               {"byte_size", version.byte_size()}};
  if (!version.damage().empty()) json["damage"] = version.damage();
  return json;
}

Json ToJson(const v1::TensorInfo& tensor) {
  Json json = {{"name", tensor.name()},
               {"dtype", NameOf(DTypeOf(tensor))},
               {"shape", tensor.shape()},
               {"byte_size", tensor.byte_size()},
               {"num_slices", tensor.num_slices()}};
  if (!tensor.alias_of().empty()) json["alias_of"] = tensor.alias_of();
  return json;
}

std::string Summary(const v1::VersionInfo& version) {
  return fmt::format("{}: {} tensors, {}", RefOf(version), version.num_tensors(),
                     FormatBytes(version.byte_size()));
}

std::string CommitTimeOf(const v1::VersionInfo& version) {
  return fmt::format("{:%Y-%m-%dT%H:%M:%SZ}",
                     fmt::gmtime(version.commit_time_micros() / 1'000'000));
}

}  // namespace warmstore
