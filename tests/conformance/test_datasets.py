"""Each source and transform, against tf.data."""

import collections
import itertools

import numpy as np
import pytest

import warmstore as ws
from support.arrays import FIXED_WIDTH, random_array
from support.elements import plain, read_all
from support.pipelines import Pair, group_by_reducer, random_pipeline

tf = pytest.importorskip("tensorflow")

from support.tf_data import TF, assert_conforms, elements_of, spec_of  # noqa: E402

SPARSE = tf.SparseTensor([[0, 0], [0, 3], [2, 1], [4, 2]], [1.5, 2, 3, 4], [5, 4])
RAGGED = tf.ragged.constant([[1, 2], [], [3], [4, 5, 6], [7, 8, 9]])
DEEP = tf.ragged.constant([[["a"], []], [], [["bc", "d"], ["é"]]])
WIDE = tf.ragged.constant([[[1, 2]], [], [[3, 4], [5, 6]]], ragged_rank=1)
GRID = np.arange(24).reshape(6, 4)


def numbers(lib, *bounds):
    return lib.Dataset.range(*bounds or [10])


def rows(lib, tensors):
    return lib.Dataset.from_tensor_slices(tensors)


def one(lib, tensors):
    return lib.Dataset.from_tensors(tensors)


def vectors(lib):
    return numbers(lib, 20).map(lambda x: lib.fill([x * 5 % 9], x))


def matrices(lib):
    return numbers(lib, 7).map(lambda x: lib.fill([x % 3, x % 4], x))


def sparse_vectors(lib):
    return numbers(lib, 1, 12).map(lambda x: lib.SparseTensor([[x // 2]], [x], [x]))


def labelled(lib):
    return vectors(lib).map(
        lambda v: (v, {"n": lib.length(v), "text": lib.fill([lib.length(v) % 3], "a")})
    )


def bucket(ds, length, boundaries=(3, 6), sizes=(4, 3, 2), **options):
    return ds.bucket_by_sequence_length(length, list(boundaries), list(sizes), **options)


def growing(lib, grow, start):
    reducer = lib.Reducer(lambda key: start, grow, lambda state: state)
    return group_by_reducer(lib, numbers(lib, 7), lambda x: 1 - x % 3, reducer)


PIPELINES = {
    "range of nothing": lambda t: numbers(t, 0),
    "range downward": lambda t: numbers(t, 7, -8, -3),
    "range the wrong way": lambda t: numbers(t, 2, 9, -1),
    "range of int32": lambda t: t.Dataset.range(3, output_type=tf.int32),
    "range of floats": lambda t: t.Dataset.range(3, output_type=tf.float32),
    "Python's numbers": lambda t: one(t, (1, 2.5, True, 2**40, [1, 2], [[1, 2.5]], [])),
    "strings": lambda t: rows(t, (["", "naïve", "日本語"], [b"\0", b"\xff", b"a\0"])),
    "NumPy's strings": lambda t: rows(t, (np.array(["é", "ab"]), np.array([[b"a"], [b"bc"]]))),
    "nesting": lambda t: one(t, {"b": (1,), "a": Pair({}, ((), 2.0)), "c": None}),
    "an ordered dict": lambda t: rows(t, collections.OrderedDict(z=[1, 2], a=[3, 4])).batch(2),
    "an empty element": lambda t: numbers(t, 3).map(lambda x: (x, (), {})).batch(2),
    "a list as a result": lambda t: numbers(t, 3).map(lambda x: [x, [x, x]]),
    "a named tuple stays whole": lambda t: rows(t, Pair([1], [2])).map(lambda p: p.weight),
    "no rows": lambda t: rows(t, np.zeros((0, 3))),
    "empty rows": lambda t: rows(t, np.zeros((3, 0))).batch(2),
    "from_list": lambda t: t.Dataset.from_list([(1, "a"), (2, "b")]),
    "from_list of other lengths": lambda t: t.Dataset.from_list([[[1]], [[2, 3]]]),
    "from_list of other ranks": lambda t: t.Dataset.from_list([{"a": 1}, {"a": [2, 3]}]),
    "a list of datasets": lambda t: rows(t, [numbers(t, 2), numbers(t, 3)]).flat_map(lambda d: d),
    "a dataset in a dataset": lambda t: one(t, numbers(t, 3)).flat_map(lambda d: d.batch(2)),
    "parallel map": lambda t: (
        numbers(t, 3000).map(lambda x: x * x, num_parallel_calls=4).batch(999)
    ),
    "filter": lambda t: numbers(t).enumerate(5).filter(lambda i, x: (i + x) % 3 > 0),
    "captures": lambda t: numbers(t, 4).flat_map(
        lambda x: numbers(t, x).flat_map(lambda y: numbers(t, y, x).map(lambda z: (x, y, z)))
    ),
    "counts from elements": lambda t: numbers(t, 1, 4).flat_map(
        lambda x: numbers(t).skip(x).take(x + 2).batch(x).repeat(x)
    ),
    "batch": lambda t: rows(t, GRID).batch(4),
    "batch without the remainder": lambda t: rows(t, GRID).batch(4, np.True_).batch(1, True),
    "unbatch": lambda t: rows(t, (GRID, {"a": GRID * 0.5})).unbatch(),
    "unbatch of any length": lambda t: vectors(t).unbatch(),
    "padded_batch": lambda t: matrices(t).padded_batch(3),
    "padded to a shape": lambda t: matrices(t).padded_batch(3, [None, 5], np.int64(-1), True),
    "padded to a length": lambda t: vectors(t).padded_batch(3, 9),
    "padded leaf by leaf": lambda t: labelled(t).padded_batch(
        6, ([-1], {"n": [], "text": [3]}), (np.int64(7), {"n": 0, "text": "<pad>"})
    ),
    "padded with one value": lambda t: (
        vectors(t).map(lambda v: (v, v[1:])).padded_batch(3, None, np.int64(5))
    ),
    "ragged_batch": lambda t: labelled(t).ragged_batch(6),
    "ragged_batch of matrices": lambda t: matrices(t).ragged_batch(3, True),
    "ragged_batch of known columns": lambda t: (
        numbers(t, 5).map(lambda x: t.fill([x, 2], x)).ragged_batch(2)
    ),
    "ragged_batch of known rows": lambda t: (
        numbers(t, 5).map(lambda x: t.fill([2, x], x)).ragged_batch(2)
    ),
    "cache": lambda t: numbers(t).cache().repeat(3),
    "cache that is cut short": lambda t: numbers(t).cache().take(4).repeat(2),
    "concatenate": lambda t: rows(t, GRID).concatenate(rows(t, GRID[:2, :3])),
    "zip": lambda t: t.Dataset.zip({"a": numbers(t), "b": (rows(t, GRID), numbers(t, 9).repeat())}),
    "zip of arguments": lambda t: t.Dataset.zip(numbers(t, 3), numbers(t, 5, 9)),
    "zip of one": lambda t: t.Dataset.zip((numbers(t, 3),)),
    "prefetch and apply": lambda t: numbers(t).prefetch(-1).apply(lambda ds: ds.skip(8)),
    "no repeats": lambda t: numbers(t).repeat(0),
    "nothing for ever": lambda t: numbers(t, 0).repeat(),
    "nothing left, for ever": lambda t: (
        numbers(t).filter(lambda x: x < 0).repeat().take(3).batch(1).filter(lambda x: True)
    ),
    "skip all": lambda t: numbers(t).skip(-1),
    "skip and take too many": lambda t: numbers(t).take(20).concatenate(numbers(t).skip(20)),
    "shard": lambda t: numbers(t).shard(4, 3).concatenate(numbers(t, 2).shard(5, 4)),
    "windows of nested elements": lambda t: (
        rows(t, {"a": GRID, "b": GRID[:, 0]})
        .window(4, 1)
        .flat_map(lambda w: t.Dataset.zip(w).batch(4))
    ),
    "group_by_window": lambda t: numbers(t, 20).group_by_window(
        lambda x: 2 - x % 5, lambda key, w: w.batch(3).map(lambda b: (key, b)), 3
    ),
    "a window size for each key": lambda t: numbers(t, 20).group_by_window(
        lambda x: x % 3, lambda _, w: w.batch(9), window_size_func=lambda key: key * 2 + 1
    ),
    "groups of an endless input": lambda t: (
        numbers(t).repeat().group_by_window(lambda x: x % 3, lambda _, w: w.batch(4), 4).take(9)
    ),
    "a mean by group": lambda t: group_by_reducer(
        t,
        numbers(t),
        lambda x: x % 3,
        t.Reducer(
            lambda _: (0.0, 0.0),
            lambda s, x: (s[0] + t.cast(x, "float32"), s[1] + 1),
            lambda total, n: total / n,
        ),
    ),
    "a state that grows": lambda t: growing(t, lambda s, x: t.concat([s, [x]], 0), np.int64([])),
    "a state that grows in rank": lambda t: growing(
        t, lambda s, x: t.expand_dims(s + x, 0), np.int64(0)
    ),
    "buckets": lambda t: bucket(vectors(t), t.length),
    "buckets without remainders": lambda t: bucket(vectors(t), t.length, drop_remainder=True),
    "a boundary of 0": lambda t: bucket(vectors(t), t.length, (0, 4)),
    "padded to boundaries": lambda t: bucket(
        vectors(t), t.length, (3, 9), pad_to_bucket_boundary=True
    ),
    "buckets of tuples": lambda t: bucket(
        labelled(t),
        lambda v, rest: rest["n"],
        padded_shapes=([10], {"n": [], "text": [None]}),
        padding_values=(np.int64(-1), {"n": 0, "text": "?"}),
    ),
    "buckets of sparse elements": lambda t: bucket(
        sparse_vectors(t), lambda s: t.cast(s.dense_shape[0], "int32"), no_padding=True
    ),
    "sparse rows": lambda t: rows(t, SPARSE),
    "sparse batches": lambda t: rows(t, SPARSE).batch(2),
    "sparse batches of batches": lambda t: sparse_vectors(t).batch(2, True).batch(4),
    "sparse round trip": lambda t: one(t, SPARSE).repeat(3).batch(2).unbatch().unbatch(),
    "sparse concatenation": lambda t: one(t, SPARSE).concatenate(rows(t, SPARSE).batch(3)),
    "sparse windows": lambda t: rows(t, SPARSE).window(2).flat_map(lambda w: w.batch(2)),
    "ragged rows": lambda t: rows(t, (RAGGED[:3], DEEP, WIDE)),
    "ragged rows batch raggedly": lambda t: rows(t, RAGGED).filter(lambda _: True).batch(2),
    "deep and wide rows batch raggedly": lambda t: rows(t, (DEEP, WIDE)).batch(2),
    "a function's ragged rows are dense": lambda t: (
        rows(t, RAGGED).skip(3).map(lambda r: r + 0).batch(2)
    ),
    "ragged round trip": lambda t: one(t, DEEP).repeat(3).batch(2).unbatch().unbatch().batch(4),
    "ragged batches again": lambda t: vectors(t).ragged_batch(3).unbatch().batch(4),
    "ragged concatenation": lambda t: one(t, RAGGED).concatenate(one(t, RAGGED[1:3])),
}


@pytest.mark.parametrize("case", PIPELINES)
def test_pipelines_equal_tf_datas(client, case):
    assert_conforms(client, PIPELINES[case])


@pytest.mark.parametrize("dtype", [d for d in FIXED_WIDTH if "float8" not in d.name] + [object])
def test_every_dtype_keeps_its_bits(client, rng, dtype):
    array = random_array(rng, (5, 3), dtype)
    assert assert_conforms(client, lambda t: rows(t, array).batch(2).unbatch().batch(4)) == 2
    assert assert_conforms(client, lambda t: rows(t, array[0])) == 3


@pytest.mark.parametrize("threads", [None, ws.AUTOTUNE])
def test_interleaving(client, threads):
    for cycle, block in itertools.product([1, 2, 5, 20], [1, 3]):
        assert_conforms(
            client,
            lambda t, c=cycle, b=block: numbers(t).interleave(
                lambda x: numbers(t, x * 10, x * 10 + x * 3 % 7), c, b, threads
            ),
        )


@pytest.mark.parametrize("drops", [False, True])
def test_windows(client, drops):
    for settings in itertools.product([1, 3, 12], [None, 1, 5], [1, 2]):
        ours, theirs = (numbers(t).window(*settings, drops) for t in (ws, TF))
        assert ours.element_spec == spec_of(theirs)
        count = assert_conforms(
            client,
            lambda t, s=settings: numbers(t).window(*s, drops).flat_map(lambda w: w.batch(12)),
        )
        assert ours.cardinality() == count


def test_cardinalities_of_endless_and_unknown_inputs():
    def cardinalities(t):
        inputs = [numbers(t), numbers(t).repeat(), numbers(t).filter(lambda x: x > 2)]
        results = [a.concatenate(b) for a in inputs for b in inputs]
        results += [t.Dataset.zip(a, b) for a in inputs for b in inputs]
        for ds in inputs:
            results += [ds.batch(3), ds.take(4), ds.take(-1), ds.skip(4), ds.repeat(), ds.repeat(2)]
            results += [ds.shard(3, 1), ds.enumerate(), ds.window(3), ds.shuffle(2), ds.cache()]
            results += [bucket(ds, lambda x: t.cast(x, "int32"))]
        return [int(ds.cardinality()) for ds in results]

    assert cardinalities(ws) == cardinalities(TF)


@pytest.mark.parametrize(
    "build",
    [
        lambda t: vectors(t).shuffle(7, seed=1),
        lambda t: numbers(t, 50).shuffle(100).repeat(2),
        lambda t: numbers(t, 50).shuffle(numbers(t, 50).cardinality(), 3, False),
        lambda t: numbers(t, 6).flat_map(lambda x: numbers(t, x).shuffle(3)),
        lambda t: t.Dataset.sample_from_datasets([numbers(t), numbers(t, 20, 50)], [0.8, 0.2], 1),
        lambda t: t.Dataset.sample_from_datasets([numbers(t), numbers(t, 20, 50)], [0.0, 1.0]),
    ],
)
def test_shuffles_are_equal_as_multisets(client, build):
    expected = sorted(map(plain, elements_of(build(TF))))
    assert sorted(read_all(client, build(ws))) == expected
    assert build(ws).element_spec == spec_of(build(TF))


@pytest.mark.parametrize(
    "build",
    [
        lambda t: numbers(t, 0, 5, 0),
        lambda t: t.Dataset.from_list([]),
        lambda t: t.Dataset.from_list((1, 2)),
        lambda t: t.Dataset.from_list([1, "a"]),
        lambda t: rows(t, ([1, 2], [3])),
        lambda t: rows(t, 1),
        lambda t: numbers(t).batch(0),
        lambda t: numbers(t).unbatch(),
        lambda t: numbers(t).shuffle(0),
        lambda t: numbers(t).shard(2, 2),
        lambda t: numbers(t).window(0).flat_map(lambda w: w),
        lambda t: numbers(t).filter(lambda x: x),
        lambda t: numbers(t).flat_map(lambda x: x),
        lambda t: numbers(t).concatenate(rows(t, [1.5])),
        lambda t: numbers(t).concatenate(numbers(t).enumerate()),
        lambda t: numbers(t).group_by_window(lambda x: x, lambda _, w: w, window_size=0),
        lambda t: numbers(t).group_by_window(lambda x: t.stack([x, x]), lambda _, w: w, 2),
        lambda t: vectors(t).batch(2),
        lambda t: vectors(t).padded_batch(2, [3]),
        lambda t: vectors(t).padded_batch(2, [3, 3]),
        lambda t: sparse_vectors(t).padded_batch(2),
        lambda t: bucket(sparse_vectors(t), t.length),
        lambda t: bucket(vectors(t), t.length, sizes=(1, 2)),
        lambda t: bucket(vectors(t), t.length, (3, 8), pad_to_bucket_boundary=True),
    ],
)
def test_both_refuse(client, build):
    # Some of tf.data's refusals stumble while they word their messages.
    with pytest.raises((AttributeError, TypeError, ValueError, tf.errors.OpError)):
        elements_of(build(TF))
    with pytest.raises(ws.InvalidArgumentError):
        read_all(client, build(ws))


@pytest.mark.parametrize("seed", range(500))
def test_random_pipelines(client, seed):
    assert_conforms(client, lambda t: random_pipeline(seed, t, shuffles=False))


@pytest.mark.parametrize(
    "case",
    ["strings", "nesting", "padded leaf by leaf", "sparse batches", "ragged round trip", "filter"],
)
def test_the_adapter_gives_tf_datas_dataset(client, case):
    adapted, theirs = ws.tensorflow.dataset(client, PIPELINES[case](ws)), PIPELINES[case](TF)
    assert adapted.element_spec == theirs.element_spec
    assert adapted.cardinality() == theirs.cardinality()
    assert list(map(plain, elements_of(adapted))) == list(map(plain, elements_of(theirs)))


def test_the_adapter_keeps_every_dtype(client, rng):
    arrays = {d.name: random_array(rng, (2,), d) for d in FIXED_WIDTH if d.kind in "biu"}
    arrays |= {d.name: np.array([1.5, 2]).astype(d) for d in FIXED_WIDTH if d.kind not in "biu"}
    arrays = {name: array for name, array in arrays.items() if "float8" not in name}
    ds = rows(ws, arrays)
    assert list(map(plain, elements_of(ws.tensorflow.dataset(client, ds)))) == read_all(client, ds)


def test_each_pass_over_the_adapter_is_the_next_epoch(client):
    ds = numbers(ws, 30).shuffle(30, seed=1)
    adapted = ws.tensorflow.dataset(client, ds)
    passes = [list(map(plain, elements_of(adapted))) for _ in range(2)]
    assert passes == [read_all(client, ds, epoch=epoch) for epoch in range(2)]
    assert passes[0] != passes[1]
    assert ws.tensorflow.dataset(client, ds.repeat()).cardinality() == ws.INFINITE_CARDINALITY
