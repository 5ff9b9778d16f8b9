// Vocabularies and attached files, which a version holds as tensors of their own kinds.
#pragma once

#include <string>
#include <string_view>

#include "storage/manifest_builder.h"
#include "storage/upload.h"
#include "storage/version_reader.h"
#include "tensor/vocabulary.h"

namespace warmstore {

// An empty name stands for the version's only vocabulary.
absl::StatusOr<v1::TensorInfo> FindVocabulary(VersionReader& version, const std::string& name);

// With its details and files.
absl::StatusOr<Vocabulary> ReadVocabulary(VersionReader& version, const v1::TensorInfo& info);
absl::Status WriteVocabulary(const v1::VocabularyDeclaration& declaration,
                             const Vocabulary& vocabulary, Upload& upload,
                             ManifestBuilder& manifest);

// Whether `tensor` holds a part of `vocabulary`: its tokens, details or files.
bool IsPartOf(const v1::TensorInfo& tensor, const v1::TensorInfo& vocabulary);

// For an attached file or the structure.
absl::StatusOr<std::string> ReadBlob(VersionReader& version, const std::string& name,
                                     v1::TensorKind kind);
absl::StatusOr<v1::Value> ReadStructure(VersionReader& version);
absl::Status WriteBlob(const std::string& name, v1::TensorKind kind, std::string_view contents,
                       Upload& upload, ManifestBuilder& manifest);

// That vocabularies which come as tensors are as WriteVocabulary would have made them.
absl::Status CheckVocabularyParts(std::span<const stored::Tensor> tensors);

}  // namespace warmstore
