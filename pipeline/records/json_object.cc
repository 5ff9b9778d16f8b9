// One line of JSON Lines.

#include <simdjson.h>

#include <cmath>

#include "pipeline/records/features.h"

namespace warmstore::pipeline {
namespace {

template <typename T>
bool AddAs(simdjson::dom::element value, Column& column) {
  T parsed{};
  if (value.get(parsed) != simdjson::SUCCESS) return false;
  column.Add(parsed);
  return true;
}

// pandas writes a column of integers with a gap in it as 1.0, 2.0 and so on.
bool AddAsInteger(simdjson::dom::element value, Column& column) {
  constexpr double kFirstInexact = 0x1p53;
  if (AddAs<int64_t>(value, column)) return true;
  double real = 0;
  if (value.get(real) != simdjson::SUCCESS || real != std::trunc(real) ||
      std::abs(real) >= kFirstInexact)
    return false;
  column.Add(static_cast<int64_t>(real));
  return true;
}

// Nested lists are taken in order.
void AddValues(simdjson::dom::element value, const Feature& feature, Column& column) {
  if (simdjson::dom::array items; value.get(items) == simdjson::SUCCESS) {
    for (const simdjson::dom::element item : items) AddValues(item, feature, column);
    return;
  }
  const bool is_added = column.dtype == DType::kString    ? AddAs<std::string_view>(value, column)
                        : column.dtype == DType::kFloat64 ? AddAs<double>(value, column)
                        : column.dtype == DType::kBool    ? AddAs<bool>(value, column)
                        : column.dtype == DType::kUint64  ? AddAs<uint64_t>(value, column)
                                                          : AddAsInteger(value, column);
  if (!is_added)
    Refuse("feature {} holds {}, which is not {}", Quoted(feature.name),
           Quoted(simdjson::minify(value)), NameOf(feature.dtype));
  ++column.counts.back();
}

}  // namespace

void ReadJsonObject(std::string_view record, std::span<const Feature> features,
                    std::span<Column> columns) {
  thread_local simdjson::dom::parser parser;
  simdjson::dom::object object;
  if (const simdjson::error_code error = parser.parse(record.data(), record.size()).get(object)) {
    const bool has_nan = record.find("NaN") != std::string_view::npos ||
                         record.find("Infinity") != std::string_view::npos;
    Fail(DataLoss("it is not a JSON object{}: {}",
                  has_nan ? " (JSON has no NaN or Infinity; write null)" : "",
                  simdjson::error_message(error)));
  }
  for (size_t i = 0; i < features.size(); ++i) {
    simdjson::dom::element value;
    if (object[features[i].name].get(value) != simdjson::SUCCESS || value.is_null()) continue;
    const DType dtype = features[i].dtype;
    columns[i].dtype = IsFloat(dtype)                                ? DType::kFloat64
                       : IsInteger(dtype) && dtype != DType::kUint64 ? DType::kInt64
                                                                     : dtype;
    columns[i].counts.back() = 0;
    if (TraitsOf(dtype).kind == NumberKind::kComplex) Refuse("JSON has no complex numbers");
    AddValues(value, features[i], columns[i]);
  }
}

}  // namespace warmstore::pipeline
