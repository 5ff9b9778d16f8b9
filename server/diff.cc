#include "server/diff.h"

#include <cmath>
#include <cstring>

#include "storage/tensor_reader.h"
#include "tensor/number_codec.h"
#include "tensor/string_column.h"

namespace warmstore {
namespace {

// Divisible by 4, so that it holds whole bytes of every dtype.
constexpr int64_t kWindowElements = 1 << 15;

using Proceed = absl::FunctionRef<absl::Status()>;

bool IsReal(DType dtype) {
  return IsNumeric(dtype) && TraitsOf(dtype).kind != NumberKind::kComplex;
}

absl::StatusOr<std::string> WhereStored(VersionReader& version,
                                        const stored::TensorRecord& record) {
  WS_ASSIGN_OR_RETURN(const auto slices, version.FindSlices(record, 0, INT64_MAX));
  std::string places;
  for (const stored::Slice& slice : slices) places += slice.SerializeAsString();
  for (const stored::Patch& patch : record.patches()) places += patch.SerializeAsString();
  return places;
}

absl::Status CompareStrings(TensorReader& before, TensorReader& after, v1::Difference& found) {
  const int64_t count = NumElements(before.shape());
  std::array<StringColumn, 2> sides;
  for (TensorReader* tensor : {&before, &after}) {
    WS_ASSIGN_OR_RETURN(const Buffer encoding, ReadWhole(*tensor));
    WS_ASSIGN_OR_RETURN(sides[tensor == &after], StringColumn::Decode(AsBytes(encoding), count));
  }
  int64_t changed = 0;
  for (int64_t i = 0; i < count; ++i) changed += sides[0][i] != sides[1][i] ? 1 : 0;
  found.set_num_changed(changed);
  return absl::OkStatus();
}

// A window of a tensor's elements.
struct Window {
  absl::Status Load(int64_t position, int64_t count) {
    bytes.Resize(count * TraitsOf(tensor.dtype()).bits / 8);
    return tensor.ReadElements(position, AsMutableBytes(bytes));
  }
  void Decode(int64_t count) {
    values.resize(count);
    DecodeNumbers(AsBytes(bytes), tensor.dtype(), values);
  }

  TensorReader& tensor;
  Buffer bytes;
  std::vector<double> values;
};

// Elements of one dtype are compared by their bits, and others by their values.
absl::Status CompareElements(Window before, Window after, Proceed proceed, v1::Difference& found) {
  const bool same_dtype = before.tensor.dtype() == after.tensor.dtype();
  const bool is_real = IsReal(before.tensor.dtype());
  const size_t width = (TraitsOf(before.tensor.dtype()).bits + 7) / 8;
  const int64_t total = NumElements(before.tensor.shape());
  int64_t changed = 0;
  double largest = 0;
  double squares = 0;
  for (int64_t position = 0; position < total; position += kWindowElements) {
    const int64_t count = std::min(kWindowElements, total - position);
    WS_RETURN_IF_ERROR(proceed());
    WS_RETURN_IF_ERROR(before.Load(position, count));
    WS_RETURN_IF_ERROR(after.Load(position, count));
    if (same_dtype && AsText(AsBytes(before.bytes)) == AsText(AsBytes(after.bytes))) continue;
    if (is_real) {
      before.Decode(count);
      after.Decode(count);
    }
    for (size_t i = 0; i < before.bytes.size() / width; ++i) {
      if (same_dtype ? std::memcmp(before.bytes.data() + i * width, after.bytes.data() + i * width,
                                   width) == 0
                     : before.values[i] == after.values[i]) {
        continue;
      }
      ++changed;
      const double difference = is_real ? std::abs(after.values[i] - before.values[i]) : 0;
      largest = std::isnan(difference) ? difference : std::max(largest, difference);
      squares += difference * difference;
    }
  }
  found.set_num_changed(changed);
  if (is_real && total > 0) {
    found.set_max_difference(largest);
    found.set_rms_difference(std::sqrt(squares / static_cast<double>(total)));
  }
  return absl::OkStatus();
}

absl::Status Compare(TensorReader before, TensorReader after, Proceed proceed,
                     v1::Difference& found) {
  if (before.dtype() != after.dtype() && !(IsReal(before.dtype()) && IsReal(after.dtype()))) {
    return absl::OkStatus();
  }
  if (!IsFixedWidth(before.dtype())) return CompareStrings(before, after, found);
  return CompareElements({before}, {after}, proceed, found);
}

}  // namespace

absl::StatusOr<v1::DiffResponse> Diff(VersionReader& old_version, VersionReader& new_version,
                                      Proceed proceed) {
  WS_ASSIGN_OR_RETURN(auto old_records, old_version.ListTensors());
  WS_ASSIGN_OR_RETURN(auto new_records, new_version.ListTensors());
  absl::flat_hash_map<std::string, const stored::TensorRecord*> unmatched;
  for (const stored::TensorRecord& record : new_records) {
    if (record.info().kind() == v1::KIND_ARRAY) unmatched[record.info().name()] = &record;
  }

  v1::DiffResponse response;
  for (const stored::TensorRecord& before : old_records) {
    if (before.info().kind() != v1::KIND_ARRAY) continue;
    v1::Difference found;
    *found.mutable_old_info() = before.info();
    const auto match = unmatched.extract(before.info().name());
    if (match) *found.mutable_new_info() = match.mapped()->info();
    if (match && ShapeOf(found.old_info()) == ShapeOf(found.new_info())) {
      WS_ASSIGN_OR_RETURN(const std::string old_places, WhereStored(old_version, before));
      WS_ASSIGN_OR_RETURN(const std::string new_places, WhereStored(new_version, *match.mapped()));
      if (old_places != new_places) {
        WS_RETURN_IF_ERROR(
            Compare({old_version, before}, {new_version, *match.mapped()}, proceed, found));
      }
      if (found.old_info().dtype() == found.new_info().dtype() && found.num_changed() == 0) {
        response.set_num_equal(response.num_equal() + 1);
        continue;
      }
    }
    *response.add_differences() = std::move(found);
  }
  for (const stored::TensorRecord& after : new_records) {
    if (after.info().kind() == v1::KIND_ARRAY && unmatched.contains(after.info().name())) {
      *response.add_differences()->mutable_new_info() = after.info();
    }
  }
  return response;
}

}  // namespace warmstore
