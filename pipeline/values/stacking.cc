#include "pipeline/values/stacking.h"

#include <algorithm>
#include <numeric>

namespace warmstore::pipeline {
namespace {

Shape WithFirst(int64_t length, Shape shape) {
  shape.insert(shape.begin(), length);
  return shape;
}

Shape WithoutFirst(const Shape& shape) { return {shape.begin() + 1, shape.end()}; }

Array StackDense(std::span<const Element> elements, size_t index) {
  const Array& first = elements[0][index].values;
  Array batch(first.dtype(), WithFirst(std::ssize(elements), first.shape()));
  for (int64_t i = 0; i < std::ssize(elements); ++i) {
    const Array& row = elements[i][index].values;
    if (row.shape() != first.shape()) {
      Refuse(
          "leaf {} has shape {} in one element and {} in another; use padded_batch or ragged_batch",
          index, ToString(first.shape()), ToString(row.shape()));
    }
    batch.CopyFrom(row, 0, i * row.size(), row.size());
  }
  batch.OwnText();
  return batch;
}

Leaf StackSparse(std::span<const Element> elements, size_t index) {
  const int64_t rank = elements[0][index].dense_shape().size();
  std::vector<int64_t> shape(rank + 1);
  shape[0] = std::ssize(elements);
  std::vector<int64_t> indices;
  std::vector<Array> values;
  for (int64_t row = 0; row < shape[0]; ++row) {
    const Leaf& leaf = elements[row][index];
    if (leaf.dense_shape().size() != rank)
      Refuse("leaf {} differs in rank between elements", index);
    for (int64_t axis = 0; axis < rank; ++axis) {
      shape[axis + 1] = std::max(shape[axis + 1], leaf.dense_shape().As<int64_t>()[axis]);
    }
    for (int64_t i = 0; i < leaf.values.size(); ++i) {
      const auto place = leaf.indices().As<int64_t>().subspan(i * rank, rank);
      indices.push_back(row);
      indices.insert(indices.end(), place.begin(), place.end());
    }
    values.push_back(leaf.values);
  }
  const Array joined = Concatenate(values, 0);
  return {joined, {Array::Int64s(indices).View({joined.size(), rank + 1}), Array::Int64s(shape)}};
}

// Takes dense leaves too, as ragged ones without splits.
Leaf StackRagged(std::span<const Leaf> rows) {
  std::vector<std::vector<int64_t>> splits(rows[0].splits().size() + 1, {0});
  std::vector<Array> values;
  for (const Leaf& row : rows) {
    splits[0].push_back(splits[0].back() +
                        LengthOf(row, row.splits().empty() ? Kind::kDense : Kind::kRagged));
    for (size_t level = 1; level < splits.size(); ++level) {
      const int64_t shift = splits[level].back();
      for (const int64_t end : row.splits()[level - 1].As<int64_t>().subspan(1))
        splits[level].push_back(shift + end);
    }
    values.push_back(row.values);
  }
  std::vector<Array> arrays;
  for (const std::vector<int64_t>& level : splits) arrays.push_back(Array::Int64s(level));
  return {Concatenate(values, 0), std::move(arrays)};
}

Leaf AsRagged(const Array& dense, int ragged_rank) {
  const Shape& shape = dense.shape();
  std::vector<Array> splits;
  for (int axis = 1; axis <= ragged_rank; ++axis) {
    const Array& level = splits.emplace_back(DType::kInt64, Shape{Product(shape, 0, axis) + 1});
    for (int64_t i = 0; i < level.size(); ++i) level.As<int64_t>()[i] = i * shape[axis];
  }
  const Shape inner(shape.begin() + ragged_rank + 1, shape.end());
  return {dense.View(WithFirst(Product(shape, 0, ragged_rank + 1), inner)), std::move(splits)};
}

// Copies `source` into the corner of the part of `target` that starts at element `to`.
void CopyIntoCorner(const Array& source, int axis, int64_t from, const Array& target, int64_t to) {
  if (axis >= source.rank() - 1) {
    target.CopyFrom(source, from, to, Product(source.shape(), axis));
    return;
  }
  for (int64_t i = 0; i < source.shape()[axis]; ++i) {
    CopyIntoCorner(source, axis + 1, from + i * Product(source.shape(), axis + 1), target,
                   to + i * Product(target.shape(), axis + 2));
  }
}

Leaf SortedByRow(const Leaf& sparse) {
  const int64_t rank = sparse.dense_shape().size();
  const auto row_of = [&](int64_t entry) { return sparse.indices().As<int64_t>()[entry * rank]; };
  std::vector<int64_t> order(sparse.values.size());
  std::iota(order.begin(), order.end(), 0);
  if (std::ranges::is_sorted(order, {}, row_of)) return sparse;
  std::ranges::stable_sort(order, {}, row_of);
  Array values(sparse.values.dtype(), sparse.values.shape());
  const Array indices(DType::kInt64, sparse.indices().shape());
  for (int64_t i = 0; i < std::ssize(order); ++i) {
    values.CopyFrom(sparse.values, order[i], i, 1);
    indices.CopyFrom(sparse.indices(), order[i] * rank, i * rank, rank);
  }
  values.OwnText();
  return {values, {indices, sparse.dense_shape()}};
}

// The places of the first value in rows `begin` and `end`.
std::pair<int64_t, int64_t> EntriesOf(const Leaf& sorted, int64_t begin, int64_t end) {
  const auto row_of = [&](int64_t entry) {
    return sorted.indices().As<int64_t>()[entry * sorted.dense_shape().size()];
  };
  const auto first_from = [&](int64_t row) {
    int64_t low = 0;
    for (int64_t high = sorted.values.size(); low < high;) {
      const int64_t middle = (low + high) / 2;
      row_of(middle) < row ? low = middle + 1 : high = middle;
    }
    return low;
  };
  return {first_from(begin), first_from(end)};
}

Leaf SparseRow(const Leaf& sorted, int64_t row) {
  const int64_t rank = sorted.dense_shape().size();
  if (rank < 2) Refuse("the rows of a sparse vector would be sparse scalars");
  const auto [first, last] = EntriesOf(sorted, row, row + 1);
  const Array indices(DType::kInt64, {last - first, rank - 1});
  for (int64_t i = first; i < last; ++i)
    indices.CopyFrom(sorted.indices(), i * rank + 1, (i - first) * (rank - 1), rank - 1);
  return {sorted.values.Part({last - first}, first),
          {indices, sorted.dense_shape().View({rank - 1}, 1)}};
}

Leaf SparseRange(const Leaf& sorted, int64_t begin, int64_t end) {
  const int64_t rank = sorted.dense_shape().size();
  const auto [first, last] = EntriesOf(sorted, begin, end);
  const Array indices(DType::kInt64, {last - first, rank});
  indices.CopyFrom(sorted.indices(), first * rank, 0, indices.size());
  for (int64_t i = 0; i < indices.size(); i += rank) indices.As<int64_t>()[i] -= begin;
  const Array shape = Array::Int64s(sorted.dense_shape().As<int64_t>());
  shape.As<int64_t>()[0] = end - begin;
  return {sorted.values.View({last - first}, first), {indices, shape}};
}

// Takes a dense leaf too. A row has no axis of its own.
Leaf RaggedRange(const Leaf& ragged, int64_t begin, int64_t end, bool is_row) {
  bool drops_axis = is_row;
  std::vector<Array> splits;
  for (const Array& level : ragged.splits()) {
    const std::span<int64_t> ends = level.As<int64_t>();
    if (!std::exchange(drops_axis, false)) {
      const Array& own = splits.emplace_back(Array::Int64s(ends.subspan(begin, end - begin + 1)));
      for (int64_t& split : own.As<int64_t>()) split -= ends[begin];
    }
    begin = ends[begin];
    end = ends[end];
  }
  const Shape& shape = ragged.values.shape();
  Shape own = WithoutFirst(shape);
  if (!drops_axis) own.insert(own.begin(), end - begin);
  const int64_t first = begin * Product(shape, 1);
  Array values = is_row ? ragged.values.Part(std::move(own), first)
                        : ragged.values.View(std::move(own), first);
  return splits.empty() ? Leaf(std::move(values)) : Leaf(std::move(values), std::move(splits));
}

}  // namespace

Array Concatenate(std::span<const Array> arrays, int axis) {
  Shape shape = arrays[0].shape();
  axis = CheckAxis(axis, shape.size());
  int64_t length = 0;
  for (const Array& array : arrays) {
    if (array.rank() == arrays[0].rank()) length += shape[axis] = array.shape()[axis];
    if (array.shape() != shape) {
      Refuse("shapes {} and {} cannot be joined on axis {}", ToString(arrays[0].shape()),
             ToString(array.shape()), axis);
    }
  }
  shape[axis] = length;
  Array joined(arrays[0].dtype(), shape);
  int64_t done = 0;
  for (int64_t outer = 0; done < joined.size(); ++outer) {
    for (const Array& array : arrays) {
      const int64_t count = Product(array.shape(), axis);
      joined.CopyFrom(array, outer * count, std::exchange(done, done + count), count);
    }
  }
  joined.OwnText();
  return joined;
}

Leaf Stack(std::span<const Element> elements, size_t index, Kind kind) {
  if (kind == Kind::kDense) return StackDense(elements, index);
  if (kind == Kind::kSparse) return StackSparse(elements, index);
  std::vector<Leaf> rows;
  for (const Element& element : elements) rows.push_back(element[index]);
  return StackRagged(rows);
}

Leaf StackAsRagged(std::span<const Element> elements, size_t index, int ragged_rank) {
  std::vector<Leaf> rows;
  for (const Element& element : elements)
    rows.push_back(AsRagged(element[index].values, ragged_rank - 1));
  return StackRagged(rows);
}

Array StackPadded(std::span<const Element> elements, size_t index, const PartialShape& shape,
                  const Array& padding) {
  const Shape wanted = shape.value_or(Shape(elements[0][index].values.rank(), kUnknownLength));
  Shape padded = wanted;
  for (const Element& element : elements) {
    const Shape& own = element[index].values.shape();
    bool fits = own.size() == wanted.size();
    for (size_t axis = 0; fits && axis < own.size(); ++axis) {
      fits = wanted[axis] == kUnknownLength || own[axis] <= wanted[axis];
      padded[axis] = std::max(padded[axis], own[axis]);
    }
    if (!fits)
      Refuse("leaf {} has shape {}, and cannot be padded to {}", index, ToString(own),
             ToString(wanted));
  }
  Array batch = Filled(WithFirst(std::ssize(elements), padded), padding);
  for (int64_t i = 0; i < std::ssize(elements); ++i) {
    const Array& row = elements[i][index].values;
    if (row.size() > 0) CopyIntoCorner(row, 0, 0, batch, i * Product(padded, 0));
  }
  batch.OwnText();
  return batch;
}

Rows::Rows(Element element, const Specs& specs) : element_(std::move(element)) {
  for (size_t i = 0; i < specs.size(); ++i) {
    const int64_t length = LengthOf(element_[i], kinds_.emplace_back(specs[i].kind));
    if (i > 0 && length != size_)
      Refuse("leaf 0 has {} rows, but leaf {} has {}", size_, i, length);
    size_ = length;
    if (kinds_[i] == Kind::kSparse) element_[i] = SortedByRow(element_[i]);
  }
}

Element Rows::operator[](int64_t row) const {
  Element result;
  for (size_t i = 0; i < kinds_.size(); ++i) {
    result.push_back(kinds_[i] == Kind::kSparse ? SparseRow(element_[i], row)
                                                : RaggedRange(element_[i], row, row + 1, true));
  }
  return result;
}

Element Rows::Range(int64_t begin, int64_t end) const {
  Element result;
  for (size_t i = 0; i < kinds_.size(); ++i) {
    result.push_back(kinds_[i] == Kind::kSparse ? SparseRange(element_[i], begin, end)
                                                : RaggedRange(element_[i], begin, end, false));
  }
  return result;
}

Element Rows::Take(std::span<const int64_t> rows) const {
  if (rows.empty()) return Range(0, 0);
  std::vector<Element> chosen;
  for (const int64_t row : rows) chosen.push_back((*this)[row]);
  Element result;
  for (size_t i = 0; i < kinds_.size(); ++i) result.push_back(Stack(chosen, i, kinds_[i]));
  return result;
}

}  // namespace warmstore::pipeline
