"""Between NumPy's dtypes and the protocol's numbers for them."""

import math
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from . import _native
from ._errors import InvalidArgumentError, UnimplementedError
from ._proto.warmstore_tensor_pb2 import DTYPE_STRING

Array = NDArray[Any]
Shape = tuple[int, ...]

_PAGE_BYTES = 2 << 20

NAMES = {number: name for number, name, _ in _native.describe_dtypes()}
BITS = {number: bits for number, _, bits in _native.describe_dtypes()}
_WHOLE_BYTES = {number: bits // 8 for number, bits in BITS.items() if bits % 8 == 0}
NUMBERS_BY_NAME = {name: number for number, name in NAMES.items()}


def _numpy_dtype(number: int) -> np.dtype[Any]:
    if BITS[number] == 0:
        return np.dtype(object)
    if BITS[number] % 8 != 0:
        return np.dtype(np.uint8)
    name = NAMES[number].removeprefix("q")  # Quantised types are plain integers.
    return np.dtype(getattr(ml_dtypes, name, name))


NUMPY = {number: _numpy_dtype(number) for number in NAMES}
# The numbers of the dtypes whose arrays are sent and filled as they lie in memory.
PLAIN_NUMBERS = {dtype: number for number, dtype in NUMPY.items() if dtype.name == NAMES[number]}


def number_of(dtype: np.dtype[Any]) -> int:
    if dtype.kind in "OSUT":
        return DTYPE_STRING
    number = PLAIN_NUMBERS.get(dtype.newbyteorder("="))
    if number is None:
        raise InvalidArgumentError(f"dtype {dtype} cannot be stored")
    return number


def allocate(dtype: int, shape: Shape) -> Array | None:
    """Room for a result, or None for strings, whose size is not known beforehand.

    Bit-packed elements come as bytes, with the last axis shortened to fit.
    """
    bits = BITS.get(dtype)
    if bits is None:
        raise UnimplementedError(f"dtype {dtype} is newer than this client; upgrade warmstore")
    if bits % 8 != 0:
        if not shape or shape[-1] * bits % 8 != 0:
            shape = (math.prod(shape),)
        shape = (*shape[:-1], (shape[-1] * bits + 7) // 8)
    size = math.prod(shape) * NUMPY[dtype].itemsize
    # NumPy starts an array in the middle of a huge page and of a cache line, which slows its first
    # touch and scattered writes. Whole huge pages are used where they waste under a sixteenth.
    if bits and size > 16 * (-size % _PAGE_BYTES):
        return _native.allocate(size).view(NUMPY[dtype]).reshape(shape)
    return np.empty(shape, NUMPY[dtype]) if bits else None


class Allocator:
    """Once there are many small arrays, cuts them from huge pages, to spare a fault for each."""

    def __init__(self) -> None:
        self._until_pooling = 512
        self._page, self._used = np.empty(0, np.uint8), 0

    def allocate(self, dtype: int, shape: Shape) -> Array | None:
        size = math.prod(shape) * _WHOLE_BYTES.get(dtype, 0)
        self._until_pooling -= 1
        if self._until_pooling > 0 or not 0 < size <= _PAGE_BYTES // 16:
            return allocate(dtype, shape)
        if self._used + size > self._page.size:
            self._page, self._used = _native.allocate(_PAGE_BYTES), 0
        start = self._used
        self._used += (size + 63) & -64
        return np.ndarray(shape, NUMPY[dtype], self._page, start)


def decode_strings(encoding: Array, shape: Shape) -> Array:
    strings = np.empty(math.prod(shape), object)
    strings[:] = _native.decode_strings(encoding, strings.size)
    return strings.reshape(shape)
