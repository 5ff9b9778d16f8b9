// Sources that read no files.

#include <algorithm>

#include "pipeline/site.h"
#include "pipeline/values/stacking.h"

namespace warmstore::pipeline {
namespace {

int64_t RangeSize(int64_t start, int64_t stop, int64_t step) {
  if (step == 0) Refuse("a step cannot be zero");
  const __int128_t distance = step > 0 ? __int128_t{stop} - start : __int128_t{start} - stop;
  const __int128_t size =
      distance <= 0 ? 0 : (distance - 1) / (step > 0 ? step : -__int128_t{step}) + 1;
  return static_cast<int64_t>(std::min<__int128_t>(size, INT64_MAX));
}

Compiled Range(Site& site) {
  const DType dtype = site.DTypeOf("dtype");
  if (!IsReal(dtype)) Refuse("it counts in real numbers, not {}", NameOf(dtype));
  const std::array bounds = {site.Count(0), site.Count(1), site.Count(2)};
  DatasetType type{{{dtype, Shape()}}};
  if (bounds[0] && bounds[1] && bounds[2])
    type.cardinality = RangeSize(*bounds[0], *bounds[1], *bounds[2]);
  if (bounds[1] == INT64_MAX) type.cardinality = kInfinite;  // As for enumerate.
  return site.MakeTable(type, [dtype](const Dataset& self, Context) -> Table {
    const int64_t start = ToInt(self.inputs[0].values);
    const int64_t step = ToInt(self.inputs[2].values);
    return {RangeSize(start, ToInt(self.inputs[1].values), step),
            [=](int64_t i) { return Element{Cast(Array::Int64(start + i * step), dtype)}; }};
  });
}

// Its inputs are the leaves of `count` elements, one element after another.
Compiled FromList(Site& site) {
  const int64_t count = site.Int("count", 1);
  if (count < 1 || site.arity() % count != 0)
    Refuse("it needs at least one element, and as many leaves in each");
  const size_t width = site.arity() / count;
  DatasetType type{.cardinality = count};
  for (size_t input = 0; input < site.arity(); ++input) {
    if (input < width) type.leaves.push_back(site.spec(input));
    type.leaves[input % width] = Relax(type.leaves[input % width], site.spec(input));
  }
  return site.MakeTable(type, [=](const Dataset& self, Context) -> Table {
    return {count, [width, leaves = self.inputs.data()](int64_t i) {
              return Element(leaves + i * width, leaves + (i + 1) * width);
            }};
  });
}

struct Unbatching {
  bool Next(Element& out) {
    while (next == rows.size()) {
      if (!input.Next(out)) return false;
      rows = Rows(std::move(out), specs);
      next = 0;
    }
    out = rows[next++];
    return true;
  }

  void Keep(Archive& archive) {
    archive.Input(input);
    int64_t left = rows.size() - next;
    archive.Number(left);
    if (left == 0) return;
    Element batch = rows.whole();
    archive.One(batch, specs);
    rows = Rows(std::move(batch), specs);
    next = rows.size() - left;
    archive.Expect(next >= 0);
  }

  Iterator input;
  const Specs& specs;
  Rows rows;
  int64_t next = 0;
};

// The cardinality is that of one element's rows.
DatasetType RowsOf(const Specs& specs) {
  if (specs.empty()) Refuse("it needs at least one tensor");
  DatasetType type{.batch_sizes = std::vector<int64_t>()};
  for (const Spec& spec : specs) {
    type.leaves.push_back(spec.WithoutFirstAxis());
    if (spec.FirstLength() == kUnknownLength) continue;
    if (type.cardinality != kUnknownCount && type.cardinality != spec.FirstLength()) {
      Refuse("one tensor has {} rows, and another {}", type.cardinality, spec.FirstLength());
    }
    type.cardinality = spec.FirstLength();
  }
  return type;
}

Compiled FromTensorSlices(Site& site) {
  Specs specs;
  for (size_t input = 0; input < site.arity(); ++input) specs.push_back(site.spec(input));
  return site.MakeTable(RowsOf(specs), [](const Dataset& self, Context) -> Table {
    const Rows rows(self.inputs, self.stage.operands);
    return {rows.size(), [rows](int64_t row) { return rows[row]; }};
  });
}

Compiled Unbatch(Site& site) {
  const DatasetType& input = site.Input(0);
  DatasetType type = RowsOf(input.leaves);
  if (type.cardinality > 0 && input.cardinality < 0) {
    type.cardinality = input.cardinality;
  } else if (input.cardinality == 0) {
    type.cardinality = 0;
  } else if (type.cardinality < 0 || input.cardinality < 0 ||
             __builtin_mul_overflow(type.cardinality, input.cardinality, &type.cardinality)) {
    type.cardinality = kUnknownCount;
  }
  return site.MakeDataset(type,
                          [specs = input.leaves](const Dataset& self, Context context) -> Iterator {
                            return Unbatching{self.OpenInput(0, context), specs};
                          });
}

// Reads a window of rows at a time while they are asked for in order, and else one.
struct StoredRows {
  Element operator()(int64_t row) {
    if (row < first || row >= first + window.size()) {
      const int64_t count =
          row == first + window.size() ? std::min(window_rows, tensors[0].shape[0] - row) : 1;
      Element batch;
      for (const StoredTensor& tensor : tensors) batch.emplace_back(tensor.read_rows(row, count));
      window = Rows(std::move(batch), specs);
      first = row;
    }
    return window[row - first];
  }

  const std::vector<StoredTensor>& tensors;
  const Specs& specs;
  int64_t window_rows;
  Rows window;
  int64_t first = 0;
};

Compiled FromBundle(Site& site) {
  constexpr int64_t kWindowElements = 1 << 15;
  std::vector<StoredTensor> tensors;
  Specs specs;
  int64_t row_elements = 1;
  for (const std::string& name : site.attribute("names").texts) {
    const StoredTensor& tensor = tensors.emplace_back(
        site.environment("a bundle's tensors").OpenTensor(site.Text("ref"), name));
    site.AddSource(fmt::format("{} of {}", Quoted(name), Quoted(site.Text("ref"))), tensor.stamp);
    specs.push_back({ZeroOf(tensor.dtype).dtype(), tensor.shape});
    row_elements += Product(tensor.shape, 1);
  }
  const int64_t window_rows = kWindowElements / row_elements + 1;
  return site.MakeTable(RowsOf(specs), [=](const Dataset&, Context) -> Table {
    return {tensors[0].shape[0], StoredRows{tensors, specs, window_rows}};
  });
}

}  // namespace

std::vector<Op> SourceOps() {
  return {{"range", Range},
          {"from_list", FromList},
          {"from_tensor_slices", FromTensorSlices},
          {"unbatch", Unbatch},
          {"from_bundle", FromBundle}};
}

}  // namespace warmstore::pipeline
