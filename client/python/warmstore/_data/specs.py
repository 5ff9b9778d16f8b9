"""What is known of elements beforehand."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import _dtypes
from .._proto import warmstore_dataset_pb2 as dataset_pb2
from .._proto.warmstore_tensor_pb2 import DTYPE_STRING
from . import nest

PartialShape = tuple[int | None, ...] | None


def dtype_number(dtype: Any) -> int:
    """Of a name such as "int64" or "string", or a dtype of NumPy, TensorFlow or PyTorch."""
    name = (
        dtype
        if isinstance(dtype, str)
        else getattr(dtype, "name", str(dtype).removeprefix("torch."))
    )
    if name in ("string", "str", "bytes"):
        return DTYPE_STRING
    return _dtypes.NUMBERS_BY_NAME.get(name) or _dtypes.number_of(np.dtype(dtype))


@dataclasses.dataclass(frozen=True, init=False)
class _ArraySpec:
    shape: PartialShape
    dtype: np.dtype[Any]

    def __init__(self, shape: Sequence[int | None] | None, dtype: Any = "float32") -> None:
        """None is an unknown length, or in place of the shape an unknown rank."""
        lengths = None if shape is None else tuple(None if n == -1 else n for n in shape)
        object.__setattr__(self, "shape", lengths)
        object.__setattr__(self, "dtype", _dtypes.NUMPY[dtype_number(dtype)])

    def is_compatible_with(self, other: object) -> bool:
        """Whether some value could have both specs."""
        if not isinstance(other, type(self)) or vars(self) | {"shape": None} != vars(other) | {
            "shape": None
        }:
            return False
        if self.shape is None or other.shape is None:
            return True
        pairs = zip(self.shape, other.shape, strict=False)
        return len(self.shape) == len(other.shape) and all(
            a is None or b is None or a == b for a, b in pairs
        )


class TensorSpec(_ArraySpec):
    """Of a dense tensor. Strings have the dtype `object`."""


class SparseTensorSpec(_ArraySpec):
    """Of a `SparseTensor`."""


@dataclasses.dataclass(frozen=True, init=False)
class RaggedTensorSpec(_ArraySpec):
    """Of a `RaggedTensor`. By default, all axes but the first are ragged."""

    ragged_rank: int

    def __init__(
        self,
        shape: Sequence[int | None] | None,
        dtype: Any = "float32",
        ragged_rank: int | None = None,
    ) -> None:
        super().__init__(shape, dtype)
        object.__setattr__(self, "ragged_rank", ragged_rank or len(shape or (0, 0)) - 1)


@dataclasses.dataclass(frozen=True)
class DatasetSpec:
    """Of an inner dataset."""

    element_spec: Any

    def __hash__(self) -> int:
        return hash(tuple(nest.flatten(self.element_spec)))

    def is_compatible_with(self, other: object) -> bool:
        return isinstance(other, DatasetSpec) and are_compatible(
            self.element_spec, other.element_spec
        )


def are_compatible(a: Any, b: Any) -> bool:
    """Whether two element specs are nested alike, with compatible leaves."""
    if nest.map_leaves(bool, a) != nest.map_leaves(bool, b):
        return False
    return all(
        x.is_compatible_with(y) for x, y in zip(nest.flatten(a), nest.flatten(b), strict=True)
    )


def with_any_rows(spec: Any) -> Any:
    """That of a rank's part of a batch."""
    return type(spec)(**vars(spec) | {"shape": spec.shape and (None, *spec.shape[1:])})


def specs_like(template: Any, leaves: Sequence[dataset_pb2.LeafSpec]) -> Any:
    pairs = zip(nest.flatten(template), leaves, strict=True)
    return nest.pack(template, [_spec_of(value, leaf) for value, leaf in pairs])


def _spec_of(value: Any, leaf: dataset_pb2.LeafSpec) -> Any:
    if leaf.kind == dataset_pb2.LEAF_DATASET:
        return DatasetSpec(specs_like(value._element, leaf.leaves))
    shape, dtype = None if leaf.has_unknown_rank else leaf.shape, _dtypes.NUMPY[leaf.dtype]
    if leaf.kind == dataset_pb2.LEAF_RAGGED:
        return RaggedTensorSpec(shape, dtype, leaf.ragged_rank)
    return (SparseTensorSpec if leaf.kind == dataset_pb2.LEAF_SPARSE else TensorSpec)(shape, dtype)


@dataclasses.dataclass(frozen=True)
class Description:
    """What `Dataset`'s members of the same names give."""

    element_spec: Any
    cardinality: int
    is_shuffled: bool
    plan: str

    @staticmethod
    def of(template: Any, message: dataset_pb2.DatasetDescription) -> "Description":
        return Description(
            specs_like(template, message.leaves),
            message.cardinality,
            message.is_shuffled,
            message.plan,
        )
