#pragma once

#include "storage/upload.h"
#include "storage/version_reader.h"

namespace warmstore {

// Keeps a chain of row updates cheap to read, before `tensor` of `base` gets another.
// Writes it anew once its patches come to two fifths of it, and else merges the
// newest once there are many.
absl::Status FoldPatches(VersionReader& base, Upload& upload, stored::Tensor& tensor);

}  // namespace warmstore
