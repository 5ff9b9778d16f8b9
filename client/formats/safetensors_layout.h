// The facts of safetensors that its reader and its writer share.
#pragma once

#include <cstdint>
#include <string_view>
#include <utility>

#include "tensor/dtype.h"

namespace warmstore {

// What Hugging Face's loaders look for in a folder.
inline constexpr std::string_view kUsualSafetensorsFile = "model.safetensors";
inline constexpr std::string_view kUsualSafetensorsIndex = "model.safetensors.index.json";

inline constexpr uint64_t kMaxSafetensorsHeaderBytes = 100'000'000;
inline constexpr std::string_view kSafetensorsMetadataKey = "__metadata__";

inline constexpr std::pair<std::string_view, DType> kSafetensorsDTypes[] = {
    {"BOOL", DType::kBool},
    {"F4", DType::kPackedFloat4E2m1},
    {"F6_E2M3", DType::kPackedFloat6E2m3},
    {"F6_E3M2", DType::kPackedFloat6E3m2},
    {"U8", DType::kUint8},
    {"I8", DType::kInt8},
    {"F8_E5M2", DType::kFloat8E5m2},
    {"F8_E4M3", DType::kFloat8E4m3fn},
    {"F8_E8M0", DType::kFloat8E8m0fnu},
    {"F8_E4M3FNUZ", DType::kFloat8E4m3fnuz},
    {"F8_E5M2FNUZ", DType::kFloat8E5m2fnuz},
    {"I16", DType::kInt16},
    {"U16", DType::kUint16},
    {"F16", DType::kFloat16},
    {"BF16", DType::kBfloat16},
    {"I32", DType::kInt32},
    {"U32", DType::kUint32},
    {"F32", DType::kFloat32},
    {"C64", DType::kComplex64},
    {"F64", DType::kFloat64},
    {"I64", DType::kInt64},
    {"U64", DType::kUint64},
};

}  // namespace warmstore
