// Ops that make sparse and ragged leaves, or take them apart.

#include <algorithm>
#include <numeric>

#include "pipeline/site.h"
#include "pipeline/values/stacking.h"

namespace warmstore::pipeline {
namespace {

Compiled Sparse(Site& site) {
  Spec spec{site.Dense(1).dtype, std::nullopt, Kind::kSparse};
  site.Integers(0);
  const int64_t rank = site.Integers(2).FirstLength();
  if (rank != kUnknownLength && rank <= static_cast<int64_t>(kMaxRank))
    spec.shape = Shape(rank, kUnknownLength);
  if (site.Lengths(2)) spec.shape = site.Lengths(2);
  if (spec.shape && site.constant(2) && site.constant(2)->rank() == 1) {
    std::ranges::transform(ToInts(*site.constant(2)), spec.shape->begin(),
                           [](int64_t n) { return std::max(n, kUnknownLength); });
  }
  return Compiled::Of(spec, [](const Inputs& in) { return MakeSparse(in[0], in[1], in[2]); });
}

// Takes values, which may be ragged already, and the splits of a new first axis.
Compiled Ragged(Site& site) {
  const Spec& inner = site.spec(0).kind == Kind::kRagged ? site.spec(0) : site.Dense(0);
  static_cast<void>(inner.FirstLength());
  const int64_t num_splits = site.Integers(1).FirstLength();
  Spec spec{inner.dtype, inner.shape, Kind::kRagged, inner.ragged_rank + 1};
  if (spec.shape) {
    spec.shape->front() = kUnknownLength;
    spec.shape->insert(spec.shape->begin(), std::max(num_splits - 1, kUnknownLength));
  }
  return Compiled::Of(spec, [](const Inputs& in) { return MakeRagged(in.leaf(0), in[1]); });
}

Compiled Part(Site& site) {
  const Spec& whole = site.spec(0);
  const std::string name = site.Text("name");
  const int64_t rank = whole.shape ? std::ssize(*whole.shape) : kUnknownLength;
  const auto index_part = [](Shape shape, size_t part) {
    return Compiled::Of({DType::kInt64, std::move(shape)},
                        [part](const Inputs& in) { return in.leaf(0).splits()[part]; });
  };
  const auto values = [](const Inputs& in) { return in[0]; };
  if (whole.kind == Kind::kSparse) {
    if (name == "indices") return index_part({kUnknownLength, rank}, 0);
    if (name == "dense_shape") return index_part({rank}, 1);
    if (name == "values") return Compiled::Of({whole.dtype, Shape{kUnknownLength}}, values);
  } else if (whole.kind == Kind::kRagged) {
    Spec inner = whole.WithoutFirstAxis();
    if (name == "row_splits")
      return index_part(
          {whole.FirstLength() == kUnknownLength ? kUnknownLength : whole.FirstLength() + 1}, 0);
    while (name == "flat_values" && inner.kind == Kind::kRagged) inner = inner.WithoutFirstAxis();
    if (inner.shape) inner.shape->front() = kUnknownLength;
    if (name == "flat_values" || (name == "values" && inner.kind == Kind::kDense))
      return Compiled::Of(inner, values);
    if (name == "values") {
      return Compiled::Of(inner, [](const Inputs& in) {
        return Leaf(in[0], {in.leaf(0).splits().begin() + 1, in.leaf(0).splits().end()});
      });
    }
  }
  Refuse("{} has no {}", whole.Describe(), Quoted(name));
}

Array SparseToDense(const Leaf& sparse, const Array& padding) {
  const std::span<int64_t> lengths = sparse.dense_shape().As<int64_t>();
  Array dense = Filled({lengths.begin(), lengths.end()}, padding);
  const int64_t* index = sparse.indices().As<int64_t>().data();
  for (int64_t entry = 0; entry < sparse.values.size(); ++entry) {
    int64_t place = 0;
    for (const int64_t length : lengths) place = place * length + *index++;
    dense.CopyFrom(sparse.values, entry, place, 1);
  }
  dense.OwnText();
  return dense;
}

Array RaggedToDense(const Leaf& ragged, const Array& padding) {
  Shape shape = {LengthOf(ragged, Kind::kRagged)};
  for (const Array& level : ragged.splits()) {
    int64_t& longest = shape.emplace_back(0);
    for (int64_t i = 1; i < level.size(); ++i)
      longest = std::max(longest, level.As<int64_t>()[i] - level.As<int64_t>()[i - 1]);
  }
  shape.insert(shape.end(), ragged.values.shape().begin() + 1, ragged.values.shape().end());
  Array dense = Filled(shape, padding);
  if (dense.size() == 0) return dense;  // It may still have any number of rows.
  // Where each row of a level starts in the result, counted in rows of that level.
  std::vector<int64_t> places(shape[0]);
  std::iota(places.begin(), places.end(), 0);
  for (size_t level = 0; level < ragged.splits().size(); ++level) {
    const std::span<int64_t> ends = ragged.splits()[level].As<int64_t>();
    std::vector<int64_t> inner(ends.back());
    for (size_t row = 0; row < places.size(); ++row) {
      std::iota(inner.begin() + ends[row], inner.begin() + ends[row + 1],
                places[row] * shape[level + 1]);
    }
    places = std::move(inner);
  }
  const int64_t width = Product(ragged.values.shape(), 1);
  for (int64_t i = 0; i < std::ssize(places); ++i)
    dense.CopyFrom(ragged.values, i * width, places[i] * width, width);
  dense.OwnText();
  return dense;
}

Compiled ToDense(Site& site) {
  const Spec& spec = site.spec(0);
  if (spec.kind != Kind::kSparse && spec.kind != Kind::kRagged)
    Refuse("{} is neither sparse nor ragged", spec.Describe());
  const Array padding =
      site.arity() > 1 ? site.Scalar(1, spec.dtype, "its default") : ZeroOf(spec.dtype);
  const auto convert = spec.kind == Kind::kSparse ? SparseToDense : RaggedToDense;
  return Compiled::Of({spec.dtype, spec.shape},
                      [=](const Inputs& in) { return convert(in.leaf(0), padding); });
}

}  // namespace

std::vector<Op> SparseOps() {
  return {{"sparse", Sparse}, {"ragged", Ragged}, {"part", Part}, {"to_dense", ToDense}};
}

}  // namespace warmstore::pipeline
