"""Seeded random pipelines, which can be built with warmstore or with tf.data.

A pipeline is a walk between forms of element. Each step draws its numbers before it
defines a function, as TensorFlow may trace one more than once.
"""

import collections
import random

import numpy as np

import warmstore as ws

SCALAR = "an int64"
VECTOR = "an int64 vector of any length"
MATRIX = "an int64 matrix of any size"
RAGGED = "a ragged int64 matrix"
SPARSE = "a sparse int64 vector"
NESTED = "{'id': SCALAR, 'more': Pair(VECTOR, a float32)}"
FORMS = SCALAR, VECTOR, MATRIX, RAGGED, SPARSE, NESTED

Pair = collections.namedtuple("Pair", "tokens weight")

_steps = collections.defaultdict(list)
_random_steps = []


def random_pipeline(seed, library=ws, shuffles=True):
    """A finite dataset. `library` has warmstore's names. Only `shuffles` depart from tf.data."""
    draw = random.Random(seed)
    form, dataset = SCALAR, _source(library, draw)
    if shuffles and draw.random() < 0.2:
        dataset = dataset.global_shuffle(draw.randrange(99), draw.random() < 0.7)
    for _ in range(draw.randint(2, 7)):
        step, result = draw.choice(_steps[form] + (_random_steps if shuffles else []))
        form, dataset = result or form, step(library, draw, dataset)
    return dataset


def group_by_reducer(lib, ds, key_func, reducer):
    """tf.data has no method for it."""
    if lib is ws:
        return ds.group_by_reducer(key_func, reducer)
    return ds.apply(lib.group_by_reducer(key_func, reducer))


def _source(lib, draw):
    count = draw.choice([0, 1, *range(12, 50)])
    if draw.random() < 0.5:
        start, step = draw.randint(-20, 20), draw.choice([1, 1, 3, -2])
        return lib.Dataset.range(start, start + count * step, step)
    values = np.array([draw.randint(-50, 200) for _ in range(count)], np.int64)
    if 0 < count < 16:
        return lib.Dataset.from_list(list(values))
    return lib.Dataset.from_tensor_slices(values)


def _step(form=None, result=None):
    """Without `form` it takes any, and without `result` it keeps it."""

    def register(step):
        for taken in [form] if form else FORMS:
            _steps[taken] += [(step, result)] * (2 if form else 1)
        return step

    return register


def _threads(draw):
    return draw.choice([None, None, 1, 3, -1])


def _coin(draw):
    return draw.random() < 0.3


@_step()
def _cut(lib, draw, ds):
    return draw.choice([ds.take(draw.randint(5, 60)), ds.skip(draw.randint(0, 5)), ds.take(-1)])


@_step()
def _shard(lib, draw, ds):
    count = draw.randint(1, 3)
    return ds.shard(count, draw.randrange(count))


@_step()
def _repeat(lib, draw, ds):
    ds = draw.choice([ds, ds.cache(), ds.prefetch(2)])
    return ds.repeat().take(draw.randint(20, 70)) if _coin(draw) else ds.repeat(draw.randint(1, 2))


@_step()
def _concatenate(lib, draw, ds):
    return ds.skip(draw.randint(0, 9)).concatenate(ds.take(draw.randint(0, 9)))


@_step()
def _filter_by_position(lib, draw, ds):
    period = draw.randint(2, 5)
    kept = ds.enumerate(draw.randint(0, 3)).filter(lambda i, _: lib.not_equal(i % period, 0))
    return kept.map(lambda _, element: element)


@_step(SCALAR)
def _arithmetic(lib, draw, ds):
    a, b = draw.randint(-5, 9), draw.randint(2, 11)
    function = draw.choice(
        [
            lambda x: (x * a + b) % 1000,
            lambda x: (x - a) // b,
            lambda x: lib.where((x > a) & ~(x % b < 1), x, -x),
            lambda x: lib.maximum(abs(x) - b, x % -b),
            lambda x: lib.cast(lib.cast(x, "float32") * 0.75, "int64"),
        ]
    )
    return ds.map(function, num_parallel_calls=_threads(draw))


@_step(SCALAR)
def _filter(lib, draw, ds):
    period = draw.randint(2, 7)
    return ds.filter(lambda x: (x % period > 0) | (x > 100))


@_step(SCALAR)
def _zip(lib, draw, ds):
    other = lib.Dataset.range(draw.randint(10, 80))
    return lib.Dataset.zip((ds, {"other": other})).map(lambda x, rest: x - rest["other"])


@_step(SCALAR)
def _expand(lib, draw, ds):
    most = draw.randint(2, 4)

    def inner(x):
        return lib.Dataset.range(x % most).map(lambda y: x + y)

    if _coin(draw):
        return ds.flat_map(inner)
    cycle, block, threads = draw.randint(1, 4), draw.randint(1, 3), _threads(draw)
    return ds.interleave(inner, cycle, block, threads and min(threads, cycle))


@_step(SCALAR)
def _reduce_groups(lib, draw, ds):
    keys = draw.randint(3, 20)
    reducer = lib.Reducer(lambda key: key, lambda total, x: (total * 3 + x) % 997, lambda t: t - 1)
    return group_by_reducer(lib, ds, lambda x: x % keys, reducer)


@_step(SCALAR, VECTOR)
def _batch(lib, draw, ds):
    return ds.batch(draw.randint(1, 5), drop_remainder=_coin(draw))


@_step(SCALAR, VECTOR)
def _fill(lib, draw, ds):
    most = draw.randint(2, 9)
    return ds.map(lambda x: lib.fill([x % most], x), num_parallel_calls=_threads(draw))


@_step(SCALAR, VECTOR)
def _window(lib, draw, ds):
    size = draw.randint(1, 5)
    windows = ds.window(size, draw.randint(1, 4), draw.randint(1, 3), _coin(draw))
    return windows.flat_map(lambda window: window.batch(size))


@_step(SCALAR, VECTOR)
def _group_by_window(lib, draw, ds):
    keys, size = draw.randint(1, 5), draw.randint(1, 4)
    sizes = {"window_size_func": lambda key: key + size} if _coin(draw) else {"window_size": size}
    return ds.group_by_window(lambda x: x % keys, lambda key, window: window.batch(3), **sizes)


@_step(SCALAR, NESTED)
def _nest(lib, draw, ds):
    most = draw.randint(2, 9)
    return ds.map(
        lambda x: {"more": Pair(lib.fill([x % most], x), lib.cast(x, "float32") / 4), "id": x}
    )


@_step(SCALAR, SPARSE)
def _scatter(lib, draw, ds):
    most = draw.randint(2, 6)
    return ds.map(
        lambda x: lib.SparseTensor(lib.reshape(x % most, [1, 1]), [x], [x % most + x % 2 + 1])
    )


@_step(VECTOR)
def _rearrange(lib, draw, ds):
    n = draw.randint(1, 3)
    function = draw.choice(
        [
            lambda v: v[n:],
            lambda v: v[::-1],
            lambda v: v[:-n] * n,
            lambda v: lib.concat([v, v[::2] + n], 0),
            lambda v: lib.where(v > n, v, lib.reduce_sum(v)),
        ]
    )
    return ds.map(function, num_parallel_calls=_threads(draw))


@_step(VECTOR, SCALAR)
def _take_apart(lib, draw, ds):
    return draw.choice(
        [
            lambda: ds.unbatch(),
            lambda: ds.map(lambda v: lib.reduce_sum(v) + lib.cast(lib.length(v), "int64")),
            lambda: ds.filter(lambda v: lib.length(v) > 0).map(lambda v: v[-1]),
            lambda: ds.flat_map(lib.Dataset.from_tensor_slices),
        ]
    )()


@_step(VECTOR, MATRIX)
def _pad(lib, draw, ds):
    return ds.padded_batch(draw.randint(1, 4), None, np.int64(draw.randint(-2, 2)), _coin(draw))


@_step(VECTOR, MATRIX)
def _bucket(lib, draw, ds):
    boundaries = [*sorted(draw.sample(range(1, 6), draw.randint(1, 3))), 7]
    return ds.map(lambda v: v[:6]).bucket_by_sequence_length(
        lib.length,
        boundaries,
        [draw.randint(1, 4) for _ in range(len(boundaries) + 1)],
        pad_to_bucket_boundary=_coin(draw),
        drop_remainder=_coin(draw),
    )


@_step(VECTOR, RAGGED)
def _batch_raggedly(lib, draw, ds):
    of_any_length = ds.map(lambda v: v[: lib.reduce_sum(v) % 7])
    return of_any_length.ragged_batch(draw.randint(1, 4), drop_remainder=_coin(draw))


@_step(MATRIX, VECTOR)
def _rows(lib, draw, ds):
    axis = draw.randrange(2)
    return draw.choice(
        [
            lambda: ds.unbatch(),
            lambda: ds.map(lambda m: lib.reshape(m, [-1])),
            lambda: ds.map(lambda m: lib.reduce_sum(m, axis)),
        ]
    )()


@_step(RAGGED, VECTOR)
def _ragged_parts(lib, draw, ds):
    return ds.map(draw.choice([lambda r: r.flat_values, lambda r: r.row_splits]))


@_step(SPARSE)
def _batch_sparsely(lib, draw, ds):
    return ds.batch(draw.randint(1, 4), drop_remainder=_coin(draw)).unbatch()


@_step(SPARSE, MATRIX)
def _densify(lib, draw, ds):
    return ds.batch(draw.randint(1, 4)).map(lib.to_dense)


@_step(NESTED)
def _pad_nested(lib, draw, ds):
    if _coin(draw):
        return ds.padded_batch(draw.randint(1, 4)).unbatch()
    sizes = [draw.randint(1, 4) for _ in range(3)]
    return ds.bucket_by_sequence_length(
        lambda e: lib.length(e["more"].tokens), [2, 5], sizes
    ).unbatch()


@_step(NESTED, VECTOR)
def _unnest(lib, draw, ds):
    return ds.map(lambda e: e["more"].tokens + e["id"])


def _shuffle(lib, draw, ds):
    return ds.shuffle(draw.choice([2, 5, 16, 1000]), draw.randrange(99), draw.random() < 0.7)


def _mix(lib, draw, ds):
    parts = [ds, ds.skip(draw.randint(0, 20))]
    return lib.Dataset.sample_from_datasets(parts, [0.7, 0.3], draw.randrange(99), _coin(draw))


_random_steps += [(_shuffle, None), (_shuffle, None), (_mix, None)]
