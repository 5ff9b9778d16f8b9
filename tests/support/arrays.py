"""Making and comparing arrays."""

import itertools

import ml_dtypes
import numpy as np

import warmstore as ws

FIXED_WIDTH = [
    *map(np.dtype, "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16".split()),  # noqa: SIM905
    *map(np.dtype, [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2]),
]


def random_array(rng, shape, dtype=np.float32):
    """Any bit patterns, NaNs included. `object` gives byte strings."""
    dtype, count = np.dtype(dtype), int(np.prod(shape))
    if dtype.hasobject:
        strings = np.empty(count, object)
        strings[:] = [rng.bytes(size) for size in rng.integers(0, 9, count)]
        return strings.reshape(shape)
    if dtype == np.bool_:
        return np.asarray(rng.random(shape) < 0.5)
    return np.frombuffer(rng.bytes(count * dtype.itemsize), dtype).reshape(shape).copy()


def assert_same(actual, expected):
    """Bit for bit."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype.hasobject:
        assert actual.tolist() == expected.tolist()
    elif actual.tobytes() != expected.tobytes():
        np.testing.assert_array_equal(actual, expected)
        raise AssertionError("the values are equal, but their bits are not")


def assert_same_tensors(actual, expected):
    assert sorted(actual) == sorted(expected)
    for name in expected:
        assert_same(actual[name], expected[name])


def grid(shape, cuts):
    """The indices of the cells that `cuts`, a list of places for each axis, makes."""
    edges = [sorted({0, *places, length}) for places, length in zip(cuts, shape, strict=True)]
    spans = [[slice(*pair) for pair in itertools.pairwise(axis)] or [slice(0, 0)] for axis in edges]
    return list(itertools.product(*spans))


def random_cuts(rng, shape):
    return [rng.integers(0, length + 1, rng.integers(0, 3)).tolist() for length in shape]


def sliced(array, cuts):
    parts = [([s.start for s in cell], array[(*cell, ...)]) for cell in grid(array.shape, cuts)]
    return ws.Sliced(array.shape, parts)


def flip_bit(path, position):
    contents = bytearray(path.read_bytes())
    contents[position] ^= 0x10
    path.write_bytes(contents)
