"""Each framework's tensors, seen as NumPy arrays.

No framework is imported until its tensors are met or asked for.
"""

import functools
import sys
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _dtypes
from ._dtypes import Array, Shape
from ._errors import DataLossError, InvalidArgumentError


class Framework:
    """NumPy, and the behaviour that the others start from."""

    # Whether `from_numpy` gives a new object on the same memory, which may be filled later.
    wraps_arrays = False

    def describe(self, tensor: Any) -> tuple[int, Shape]:
        """The dtype's number and the shape."""
        return _dtypes.number_of(np.dtype(tensor.dtype)), tuple(tensor.shape)

    def identity(self, tensor: Any) -> Hashable:
        """Equal for tensors that may be tied."""
        return id(tensor)

    def are_tied(self, a: Any, b: Any) -> bool:
        """For two of the same identity."""
        return a is b

    def memory(self, tensor: Any) -> Array | None:
        """What the extension can borrow the elements from, if they lie in order in this process."""
        is_plain = tensor.dtype in _dtypes.PLAIN_NUMBERS and isinstance(tensor, np.ndarray)
        return tensor if is_plain and tensor.flags.c_contiguous else None

    def to_numpy(self, tensor: Any) -> Array:
        """The elements in row-major order, copied if need be."""
        array = np.asarray(tensor)
        if not array.dtype.isnative:
            array = array.astype(array.dtype.newbyteorder("="))
        return np.asarray(array, order="C")

    def from_numpy(self, array: Array) -> Any:
        return array

    def check_assignable(self, tensor: Any) -> None:
        if isinstance(tensor, np.ndarray) and not tensor.flags.writeable:
            raise InvalidArgumentError("the array is read-only")
        if tensor.dtype.kind in "SUT":
            raise InvalidArgumentError("strings load as bytes, so the array's dtype must be object")

    def assign(self, tensor: Any, array: Array) -> Any:
        """Sets the tensor's elements and returns it, or returns a new one if it is immutable."""
        if isinstance(tensor, np.generic):
            return array[()]
        tensor[...] = array
        return tensor


class Torch(Framework):
    wraps_arrays = True

    def describe(self, tensor: Any) -> tuple[int, Shape]:
        if tensor.layout != sys.modules["torch"].strided or tensor.is_meta:
            raise InvalidArgumentError("sparse and meta tensors have no dense elements")
        if type(tensor).__name__ == "DTensor":
            raise InvalidArgumentError("a DTensor needs ws.torch.StorageWriter or StorageReader")
        return torch_dtype_number(tensor.dtype), tensor.shape

    def identity(self, tensor: Any) -> Hashable:
        return tensor.data_ptr() or id(tensor)

    def are_tied(self, a: Any, b: Any) -> bool:
        a, b = ((t.shape, t.stride(), t.dtype, t.device, t.is_conj(), t.is_neg()) for t in (a, b))
        return bool(a == b)

    def memory(self, tensor: Any) -> Any:
        in_order = tensor.is_contiguous() and not (tensor.is_conj() or tensor.is_neg())
        return tensor if in_order and tensor.is_cpu else None

    def to_numpy(self, tensor: Any) -> Array:
        return self._view(tensor.detach().resolve_conj().resolve_neg().contiguous().cpu())

    def from_numpy(self, array: Array) -> Any:
        import torch

        if array.dtype.isbuiltin == 1:
            return array if array.dtype.hasobject else torch.from_numpy(array)
        if array.dtype.name not in _TORCH_ONLY_BY_VIEW:
            raise InvalidArgumentError(f"PyTorch has no {array.dtype.name}")
        bits = torch.from_numpy(array.view(f"i{array.itemsize}"))
        return bits.view(getattr(torch, array.dtype.name))

    def check_assignable(self, tensor: Any) -> None:
        if not tensor.is_contiguous() and any(
            s == 0 and n > 1 for s, n in zip(tensor.stride(), tensor.shape, strict=True)
        ):
            raise InvalidArgumentError("the tensor is expanded, so its elements share memory")

    def assign(self, tensor: Any, array: Array) -> Any:
        tensor.detach().copy_(self.from_numpy(array))
        return tensor

    @staticmethod
    def _view(tensor: Any) -> Array:
        tensor = tensor.detach() if tensor.requires_grad else tensor
        dtype = _dtypes.NUMPY[torch_dtype_number(tensor.dtype)]
        if dtype.isbuiltin != 1:
            tensor = tensor.view(getattr(sys.modules["torch"], f"int{8 * dtype.itemsize}"))
        array: Array = tensor.numpy()
        return array if dtype.isbuiltin == 1 else array.view(dtype)


_TORCH_ONLY_BY_VIEW = {
    "bfloat16",
    "float8_e4m3fn",
    "float8_e4m3fnuz",
    "float8_e5m2",
    "float8_e5m2fnuz",
    "float8_e8m0fnu",
}


@functools.cache
def torch_dtype_number(dtype: Hashable) -> int:
    name = str(dtype).removeprefix("torch.")
    number = _dtypes.NUMBERS_BY_NAME.get(name)
    if number is None or name.startswith("q"):
        raise InvalidArgumentError(f"{dtype} cannot be stored")
    return number


class Jax(Framework):
    def describe(self, tensor: Any) -> tuple[int, Shape]:
        return super().describe(self._unwrapped(tensor))

    def memory(self, tensor: Any) -> None:
        return None

    def to_numpy(self, tensor: Any) -> Array:
        return super().to_numpy(self._unwrapped(tensor))

    def from_numpy(self, array: Array) -> Any:
        import jax

        if array.dtype.hasobject:
            return array
        # Without its 64-bit mode JAX would narrow the values, so they stay in NumPy.
        narrows = jax.dtypes.canonicalize_dtype(array.dtype) != array.dtype
        return array if narrows else jax.device_put(array)

    def check_assignable(self, tensor: Any) -> None:
        pass

    def assign(self, tensor: Any, array: Array) -> Any:
        jax = sys.modules["jax"]
        if self._unwrapped(tensor) is not tensor:
            array = jax.random.wrap_key_data(array, impl=jax.random.key_impl(tensor))
        return jax.device_put(array, tensor.sharding)

    @staticmethod
    def _unwrapped(tensor: Any) -> Any:
        jax = sys.modules["jax"]
        is_key = jax.dtypes.issubdtype(tensor.dtype, jax.dtypes.prng_key)
        return jax.random.key_data(tensor) if is_key else tensor


class TensorFlow(Framework):
    """Tensors and variables, Keras's too."""

    def describe(self, tensor: Any) -> tuple[int, Shape]:
        name = getattr(tensor.dtype, "name", tensor.dtype)
        if name not in _dtypes.NUMBERS_BY_NAME or name == "variant":
            raise InvalidArgumentError(f"dtype {name} cannot be stored")
        return _dtypes.NUMBERS_BY_NAME[name], tuple(tensor.shape)

    def memory(self, tensor: Any) -> None:
        return None

    def to_numpy(self, tensor: Any) -> Array:
        values = tensor.numpy()
        return np.array(values, object) if type(values) is bytes else super().to_numpy(values)

    def from_numpy(self, array: Array) -> Any:
        import tensorflow as tf

        return tf.constant(array, tf.string if array.dtype.hasobject else None)

    def check_assignable(self, tensor: Any) -> None:
        pass

    def assign(self, tensor: Any, array: Array) -> Any:
        if not hasattr(tensor, "assign"):
            return self.from_numpy(array)
        tensor.assign(array)
        return tensor


@dataclass(frozen=True)
class Deferred:
    """A tensor that is only read when its turn to be sent comes."""

    dtype: int
    shape: Shape
    read: Callable[[], Any]


class _OfDeferred(Framework):
    def describe(self, tensor: Deferred) -> tuple[int, Shape]:
        return tensor.dtype, tensor.shape

    def memory(self, tensor: Deferred) -> None:
        return None

    def to_numpy(self, tensor: Deferred) -> Array:
        array = as_numpy(tensor.read())
        if NUMPY.describe(array) != self.describe(tensor):
            raise DataLossError(f"a tensor of shape {tensor.shape} reads as another dtype or shape")
        return array


NUMPY = Framework()
_BY_NAME = {"numpy": NUMPY, "torch": Torch(), "jax": Jax(), "tensorflow": TensorFlow()}
_TENSOR_TYPES = (
    ("numpy", "ndarray", NUMPY),
    ("numpy", "generic", NUMPY),
    ("torch", "Tensor", _BY_NAME["torch"]),
    ("jax", "Array", _BY_NAME["jax"]),
    ("keras", "Variable", _BY_NAME["tensorflow"]),
    ("tensorflow", "Tensor", _BY_NAME["tensorflow"]),
    ("tensorflow", "Variable", _BY_NAME["tensorflow"]),
)
_by_type: dict[type, Framework | None] = {Deferred: _OfDeferred()}


def named(name: str) -> Framework:
    if name not in _BY_NAME:
        raise InvalidArgumentError(f"framework {name!r} is not one of {', '.join(_BY_NAME)}")
    return _BY_NAME[name]


def owner_of(value: object) -> Framework | None:
    """None if `value` is no tensor."""
    try:
        return _by_type[type(value)]
    except KeyError:
        return _by_type.setdefault(type(value), _find_owner(value))


def _find_owner(value: object) -> Framework | None:
    for module, name, framework in _TENSOR_TYPES:
        if isinstance(value, getattr(sys.modules.get(module), name, ())):
            return framework
    return None


class Ties:
    """Finds tensors that are tied. It holds each, so that no other takes over its identity."""

    def __init__(self) -> None:
        self._tensors: dict[Hashable, Any] = {}
        self._names: dict[Hashable, str] = {}

    def first_name_of(self, framework: Framework, tensor: Any, name: str) -> str | None:
        """The name of an earlier tensor that this one is tied to, if there is one."""
        key = framework.identity(tensor)
        while key in self._tensors:
            other = self._tensors[key]
            if owner_of(other) is framework and framework.are_tied(other, tensor):
                return self._names[key]
            key = key, getattr(tensor, "shape", None)  # Another view that starts at the same place.
        self._tensors[key], self._names[key] = tensor, name
        return None


def as_numpy(value: object) -> Array:
    return (owner_of(value) or NUMPY).to_numpy(value)


def as_ids(value: object, what: str) -> Array:
    """A vector of int64."""
    array = as_numpy(value)
    if array.ndim != 1 or (array.dtype.kind not in "iu" and array.size > 0):
        raise InvalidArgumentError(
            f"{what} must be a vector of integers, not {array.dtype} of shape {array.shape}"
        )
    if array.dtype == np.uint64 and array.size > 0 and array.max() >= 2**63:
        raise InvalidArgumentError(f"{what} holds {array.max()}, which is past every tensor's end")
    return array.astype(np.int64, copy=False)
