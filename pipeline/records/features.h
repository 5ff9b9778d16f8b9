// Turns records that hold named lists of values into tensors.
#pragma once

#include <string>
#include <vector>

#include "pipeline/site.h"
#include "tensor/buffer.h"

namespace warmstore::pipeline {

struct Feature {
  // As TensorFlow's FixedLenFeature, FixedLenSequenceFeature, VarLenFeature and RaggedFeature.
  enum class Form : uint8_t { kFixed, kSequence, kSparse, kRagged };

  std::string name;
  Form form;
  DType dtype;
  Shape shape;
  bool may_be_missing;
  std::optional<Array> default_value;  // Of a sequence, its padding.
};

// One feature's values in some records, end to end: int64, double, float or string views.
struct Column {
  static constexpr int64_t kMissing = -1;

  template <typename T>
  void Add(T value) {
    values.Append(std::as_bytes(std::span(&value, 1)));
  }

  Buffer values;
  DType dtype;
  std::vector<int64_t> counts;  // For each record.
};

// Appends the values of one record to each feature's column, and sets the last of
// its counts. Views may point into the record, or last until the thread's next call.
using RecordReader = void (*)(std::string_view record, std::span<const Feature> features,
                              std::span<Column> columns);

void ReadExample(std::string_view record, std::span<const Feature> features,
                 std::span<Column> columns);
void ReadJsonObject(std::string_view record, std::span<const Feature> features,
                    std::span<Column> columns);

class Features {
 public:
  // From a node's attributes. Its inputs after the first are the default values.
  explicit Features(const Site& site);

  std::span<const Feature> list() const { return features_; }

  // `batch` is the shape of the records: a scalar's or a vector's.
  Specs SpecsFor(const Shape& batch) const;
  void Parse(const Array& records, RecordReader read, Leaf* out) const;

 private:
  std::vector<Feature> features_;
};

}  // namespace warmstore::pipeline
