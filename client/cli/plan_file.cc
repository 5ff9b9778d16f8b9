#include <filesystem>

#include "client/cli/warm_start_options.h"
#include "client/formats/input_file.h"
#include "client/formats/lines.h"
#include "tensor/errors.h"
#include "wire/json.h"

namespace warmstore {
namespace {

// Takes known keys out of an object, so that only misspelt ones are left.
class Fields {
 public:
  explicit Fields(Json object) : object_(std::move(object)) {
    if (!object_.is_object()) status_ = InvalidArgument("it must be a JSON object");
  }

  template <typename T>
  void Take(const char* key, T& target) {
    if (!status_.ok() || !object_.contains(key)) return;
    if (!Convert(object_[key], target)) {
      status_ = InvalidArgument("\"{}\" must be {}, not {}", key, Wanted(target),
                                Escaped(ToText(object_[key]).substr(0, 100)));
    }
    object_.erase(key);
  }

  absl::Status Finish() const {
    if (!status_.ok() || object_.empty()) return status_;
    return InvalidArgument("the key {} is unknown", Quoted(object_.begin().key()));
  }

 private:
  static const char* Wanted(const Json&) { return "an object"; }
  static const char* Wanted(const std::string&) { return "a string"; }
  static const char* Wanted(const std::vector<std::string>&) {
    return "a list of one or more strings";
  }
  static const char* Wanted(int64_t) { return "an integer"; }
  static const char* Wanted(double) { return "a number"; }
  template <typename T>
  static const char* Wanted(const std::optional<T>&) {
    return Wanted(T());
  }

  template <typename T>
  static bool Assign(bool fits, const Json& value, T& target) {
    if (fits) value.get_to(target);
    return fits;
  }
  static bool Convert(const Json& value, Json& target) {
    return Assign(value.is_object(), value, target);
  }
  static bool Convert(const Json& value, std::string& target) {
    return Assign(value.is_string(), value, target);
  }
  static bool Convert(const Json& value, int64_t& target) {
    return Assign(value.is_number_integer(), value, target);
  }
  static bool Convert(const Json& value, double& target) {
    return Assign(value.is_number(), value, target);
  }
  template <typename T>
  static bool Convert(const Json& value, std::optional<T>& target) {
    return Convert(value, target.emplace());
  }
  static bool Convert(const Json& value, std::vector<std::string>& target) {
    return value.is_array() && !value.empty() && std::ranges::all_of(value, [&](const Json& item) {
             return Convert(item, target.emplace_back());
           });
  }

  Json object_;
  absl::Status status_;
};

absl::Status ReadRemap(const Json& json, const std::filesystem::path& folder, RemapOptions& remap) {
  Fields fields(json);
  fields.Take("new_vocab", remap.new_vocab.path);
  fields.Take("new_vocab_format", remap.new_vocab.format);
  fields.Take("old_vocab", remap.old_vocab.path);
  fields.Take("old_vocab_format", remap.old_vocab.format);
  fields.Take("tensors", remap.tensors);
  fields.Take("exclude", remap.exclude);
  fields.Take("init", remap.init);
  fields.Take("leading_rows", remap.leading_rows);
  fields.Take("oov_buckets", remap.oov_buckets);
  fields.Take("new_leading_rows", remap.new_leading_rows);
  fields.Take("new_oov_buckets", remap.new_oov_buckets);
  fields.Take("old_rows", remap.old_rows);
  fields.Take("rows", remap.rows);
  fields.Take("pad_to_multiple", remap.pad_to_multiple);
  fields.Take("special", remap.special);
  fields.Take("min_kept", remap.min_kept);
  fields.Take("on_duplicate", remap.on_duplicate);
  WS_RETURN_IF_ERROR(fields.Finish());
  if (remap.new_vocab.path.empty()) return InvalidArgument("\"new_vocab\" is missing");
  for (std::string* path : {&remap.new_vocab.path, &remap.old_vocab.path}) {
    if (!path->empty()) *path = folder / *path;
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<RemapOptions>> ParsePlan(std::string_view text,
                                                    const std::filesystem::path& folder) {
  WS_RETURN_IF_ERROR(CheckIsText(text));
  WS_ASSIGN_OR_RETURN(Json plan, ParseJsonObject(text, /*allow_repeated_keys=*/false));
  Fields fields(std::move(plan));
  Json vocabularies = Json::object();
  fields.Take("vocabularies", vocabularies);
  WS_RETURN_IF_ERROR(fields.Finish());
  if (vocabularies.empty()) return InvalidArgument("it lists no \"vocabularies\"");
  std::vector<RemapOptions> remaps;
  for (const auto& [name, json] : vocabularies.items()) {
    remaps.push_back({.name = name});
    WS_RETURN_IF_ERROR(Annotate(ReadRemap(json, folder, remaps.back()), Quoted(name)));
  }
  return remaps;
}

}  // namespace

absl::StatusOr<std::vector<RemapOptions>> ReadPlanFile(const std::string& path) {
  WS_ASSIGN_OR_RETURN(const Buffer contents, ReadWholeFile(path));
  return Annotate(ParsePlan(AsText(AsBytes(contents)), std::filesystem::path(path).parent_path()),
                  Quoted(path));
}

}  // namespace warmstore
