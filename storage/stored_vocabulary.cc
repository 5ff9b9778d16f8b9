#include "storage/stored_vocabulary.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "storage/tensor_reader.h"

namespace warmstore {
namespace {

absl::StatusOr<Buffer> ReadContents(VersionReader& version, const std::string& name,
                                    v1::TensorKind kind) {
  WS_ASSIGN_OR_RETURN(TensorReader tensor, TensorReader::Open(version, name, kind));
  return ReadWhole(tensor);
}

absl::StatusOr<StringColumn> ReadStrings(VersionReader& version, const v1::TensorInfo& vocabulary,
                                         v1::TensorKind kind) {
  WS_ASSIGN_OR_RETURN(const Buffer encoding, ReadContents(version, vocabulary.name(), kind));
  return StringColumn::Decode(AsBytes(encoding), vocabulary.shape(0));
}

v1::TensorInfo VectorInfo(const std::string& name, v1::TensorKind kind, DType dtype, size_t size) {
  v1::TensorInfo info = MakeTensorInfo(name, dtype, {static_cast<int64_t>(size)});
  info.set_kind(kind);
  return info;
}

absl::Status Write(const v1::TensorInfo& info, std::initializer_list<Bytes> parts, Upload& upload,
                   ManifestBuilder& manifest) {
  WS_ASSIGN_OR_RETURN(stored::Tensor tensor, upload.Put(info, parts));
  return manifest.Add(std::move(tensor));
}

}  // namespace

absl::StatusOr<v1::TensorInfo> FindVocabulary(VersionReader& version, const std::string& name) {
  if (!name.empty()) {
    WS_ASSIGN_OR_RETURN(const auto record, version.FindTensor(name, v1::KIND_VOCABULARY));
    return record.info();
  }
  WS_ASSIGN_OR_RETURN(auto tensors, version.ListTensors());
  std::erase_if(tensors,
                [](const auto& tensor) { return tensor.info().kind() != v1::KIND_VOCABULARY; });
  if (tensors.size() == 1) return tensors.front().info();
  if (tensors.empty()) return NotFound("{} was saved without a vocabulary", version.ref());
  std::vector<std::string> names;
  for (const stored::TensorRecord& tensor : tensors) names.push_back(Quoted(tensor.info().name()));
  return InvalidArgument("{} has several vocabularies; name one of {}", version.ref(),
                         fmt::join(names, ", "));
}

absl::StatusOr<Vocabulary> ReadVocabulary(VersionReader& version, const v1::TensorInfo& info) {
  Vocabulary vocabulary;
  for (const std::string& file : info.layout().files()) {
    WS_ASSIGN_OR_RETURN(vocabulary.files[file], ReadBlob(version, file, v1::KIND_FILE));
  }
  if (info.dtype() == v1::DTYPE_INT64) {
    WS_ASSIGN_OR_RETURN(vocabulary.id_bytes, ReadContents(version, info.name(), info.kind()));
    return vocabulary;
  }
  WS_ASSIGN_OR_RETURN(vocabulary.text, ReadStrings(version, info, info.kind()));

  absl::StatusOr<Buffer> flags = ReadContents(version, info.name(), v1::KIND_TOKEN_FLAGS);
  if (absl::IsNotFound(flags.status())) return vocabulary;
  TokenDetails& details = vocabulary.details.emplace();
  WS_ASSIGN_OR_RETURN(details.flags, std::move(flags));
  WS_ASSIGN_OR_RETURN(details.meanings, ReadStrings(version, info, v1::KIND_TOKEN_MEANINGS));
  details.roles.insert(info.layout().roles().begin(), info.layout().roles().end());
  return vocabulary;
}

absl::Status WriteVocabulary(const v1::VocabularyDeclaration& declaration,
                             const Vocabulary& vocabulary, Upload& upload,
                             ManifestBuilder& manifest) {
  const std::string& name = declaration.name();
  if (name.empty()) return InvalidArgument("a vocabulary needs a name");
  const DType dtype = vocabulary.ids().empty() ? DType::kString : DType::kInt64;
  v1::TensorInfo info = VectorInfo(name, v1::KIND_VOCABULARY, dtype, vocabulary.size());
  v1::VocabularyLayout& layout = *info.mutable_layout() = declaration.layout();
  layout.clear_files();
  layout.clear_roles();
  for (const auto& [file, contents] : vocabulary.files) {
    layout.add_files(file);
    WS_RETURN_IF_ERROR(WriteBlob(file, v1::KIND_FILE, contents, upload, manifest));
  }
  if (const auto& details = vocabulary.details) {
    layout.mutable_roles()->insert(details->roles.begin(), details->roles.end());
    WS_RETURN_IF_ERROR(
        Write(VectorInfo(name, v1::KIND_TOKEN_MEANINGS, DType::kString, vocabulary.size()),
              {AsBytes(details->meanings.ends()), details->meanings.bytes()}, upload, manifest));
    WS_RETURN_IF_ERROR(
        WriteBlob(name, v1::KIND_TOKEN_FLAGS, AsText(AsBytes(details->flags)), upload, manifest));
  }
  return Write(
      info, {AsBytes(vocabulary.text.ends()), vocabulary.text.bytes(), AsBytes(vocabulary.ids())},
      upload, manifest);
}

absl::Status CheckVocabularyParts(std::span<const stored::Tensor> tensors) {
  std::map<std::pair<v1::TensorKind, std::string>, const v1::TensorInfo*> parts;
  for (const stored::Tensor& tensor : tensors) {
    if (tensor.info().kind() != v1::KIND_ARRAY)
      parts[{tensor.info().kind(), tensor.info().name()}] = &tensor.info();
  }
  for (const auto& [key, info] : parts) {
    if (info->kind() != v1::KIND_VOCABULARY) continue;
    const auto has = [&, &whole = *info](v1::TensorKind kind, DType dtype) {
      const auto part = parts.find({kind, whole.name()});
      return part != parts.end() && DTypeOf(*part->second) == dtype &&
             ShapeOf(*part->second) == ShapeOf(whole);
    };
    bool is_sound =
        !info->name().empty() && (!parts.contains({v1::KIND_TOKEN_FLAGS, info->name()}) ||
                                  (has(v1::KIND_TOKEN_FLAGS, DType::kUint8) &&
                                   has(v1::KIND_TOKEN_MEANINGS, DType::kString)));
    for (const auto& [role, id] : info->layout().roles())
      is_sound &= id >= 0 && id < info->shape(0);
    for (const std::string& file : info->layout().files())
      is_sound &= parts.contains({v1::KIND_FILE, file});
    if (!is_sound)
      return InvalidArgument("the parts of the vocabulary {} do not fit together",
                             Quoted(info->name()));
  }
  return absl::OkStatus();
}

bool IsPartOf(const v1::TensorInfo& tensor, const v1::TensorInfo& vocabulary) {
  if (tensor.kind() == v1::KIND_FILE) {
    return std::ranges::count(vocabulary.layout().files(), tensor.name()) > 0;
  }
  return tensor.kind() != v1::KIND_ARRAY && tensor.kind() != v1::KIND_STRUCTURE &&
         tensor.name() == vocabulary.name();
}

absl::StatusOr<std::string> ReadBlob(VersionReader& version, const std::string& name,
                                     v1::TensorKind kind) {
  WS_ASSIGN_OR_RETURN(const Buffer contents, ReadContents(version, name, kind));
  return std::string(AsText(AsBytes(contents)));
}

absl::StatusOr<v1::Value> ReadStructure(VersionReader& version) {
  WS_ASSIGN_OR_RETURN(const std::string encoding, ReadBlob(version, "", v1::KIND_STRUCTURE));
  v1::Value structure;
  if (structure.ParseFromString(encoding)) return structure;
  return DataLoss("the saved structure of {} is malformed", version.ref());
}

absl::Status WriteBlob(const std::string& name, v1::TensorKind kind, std::string_view contents,
                       Upload& upload, ManifestBuilder& manifest) {
  return Write(VectorInfo(name, kind, DType::kUint8, contents.size()), {AsBytes(contents)}, upload,
               manifest);
}

}  // namespace warmstore
