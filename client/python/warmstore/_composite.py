"""Tensors that are made of several arrays. Within a traced function, the parts may be symbolic."""

import itertools
from typing import Any, NamedTuple

import numpy as np

from ._dtypes import Array


class SparseTensor(NamedTuple):
    """`values[i]` stands at `indices[i]` of a tensor of `dense_shape`."""

    indices: Any
    values: Any
    dense_shape: Any

    def to_dense(self, default_value: object = None) -> Array:
        values = np.asarray(self.values)
        if default_value is None:
            default_value = b"" if values.dtype.kind in "OSU" else 0
        dense = np.full(self.dense_shape, default_value, values.dtype)
        dense[tuple(np.reshape(self.indices, (len(values), dense.ndim)).T.astype(np.int64))] = (
            values
        )
        return dense


class RaggedTensor(NamedTuple):
    """Row `i` is `values[row_splits[i]:row_splits[i + 1]]`. The values may be ragged too."""

    values: Any
    row_splits: Any

    @property
    def flat_values(self) -> Any:
        return getattr(self.values, "flat_values", self.values)

    @property
    def nested_row_splits(self) -> tuple[Any, ...]:
        return (self.row_splits, *getattr(self.values, "nested_row_splits", ()))

    def to_list(self) -> list[Any]:
        is_nested = isinstance(self.values, RaggedTensor)
        values = self.values.to_list() if is_nested else np.asarray(self.values).tolist()
        return [values[begin:end] for begin, end in itertools.pairwise(self.row_splits)]


def as_composite(value: Any) -> SparseTensor | RaggedTensor | None:
    """Takes TensorFlow's too."""
    for kind in (SparseTensor, RaggedTensor):
        if type(value).__name__ == kind.__name__:
            return kind(*(getattr(value, field) for field in kind._fields))
    return None
