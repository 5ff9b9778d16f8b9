"""What pipelines do that tf.data cannot be compared on."""

import collections
import itertools
import math
import os
import warnings

import numpy as np
import pytest

import warmstore as ws
from support.arrays import FIXED_WIDTH, assert_same, random_array
from support.elements import read_all, values_of
from support.pipelines import Pair, random_pipeline
from warmstore import Dataset

UNFUSED = ws.Options(fuse=False)


def assert_uniform(counts, cells):
    """By a chi-squared test, five standard deviations wide on both sides."""
    counts = np.array([*counts, *[0] * (cells - len(counts))])
    statistic = ((counts - counts.mean()) ** 2 / counts.mean()).sum()
    assert abs(statistic - (cells - 1)) < 5 * math.sqrt(2 * (cells - 1))


SHUFFLES = {
    "shuffle": lambda ds, **options: ds.shuffle(1000, **options),
    "global_shuffle": lambda ds, **options: ds.global_shuffle(**options),
}
each_shuffle = pytest.mark.parametrize("shuffle", SHUFFLES.values(), ids=SHUFFLES)


@each_shuffle
def test_every_order_is_as_likely(client, shuffle):
    (orders,) = client.iterate(
        shuffle(Dataset.range(5), seed=1).batch(5).repeat().batch(6000).take(1)
    )
    assert (np.sort(orders) == np.arange(5)).all()
    assert_uniform(collections.Counter(map(bytes, orders)).values(), 120)


@each_shuffle
def test_every_place_and_neighbour_is_as_likely(client, shuffle):
    size = 300
    ds = shuffle(Dataset.range(size), seed=2).batch(size).repeat(3000).batch(3000)
    (orders,) = client.iterate(ds)
    assert (np.sort(orders) == np.arange(size)).all()
    assert_uniform(np.bincount((orders * size + np.arange(size)).ravel()), size * size)
    assert_uniform(np.bincount(np.diff(orders).ravel() % size)[1:], size - 1)


@each_shuffle
def test_a_seed_fixes_the_order_of_each_epoch(client, shuffle):
    def epochs(**options):
        return values_of(client, shuffle(Dataset.range(50), **options).batch(50).repeat(2))

    first, second = epochs(seed=3)
    assert first != second
    assert epochs(seed=3) == [first, second] != epochs(seed=4)
    assert epochs() != epochs()
    first, second = epochs(reshuffle_each_iteration=False)
    assert first == second != sorted(first)


def test_a_buffer_bounds_how_early_an_element_comes(client):
    order = np.array(values_of(client, Dataset.range(2000).shuffle(10, seed=1)))
    assert (order - np.arange(2000)).max() == 9


def test_sampling_follows_the_weights(client):
    parts = [Dataset.from_tensors(number).repeat() for number in range(4)]
    mixed = Dataset.sample_from_datasets(parts, [6, 0, 3, 1], seed=5)
    (draws,) = client.iterate(mixed.batch(20_000).take(1))
    np.testing.assert_allclose(np.bincount(draws) / 20_000, [0.6, 0, 0.3, 0.1], atol=0.015)
    short = [Dataset.range(3), Dataset.range(9, 10).repeat()]
    drawn = values_of(client, Dataset.sample_from_datasets(short, None, 1, True))
    assert [x for x in drawn if x != 9] == [0, 1, 2]


def test_threads_and_fusion_change_nothing(client):
    def results(threads, options):
        def inner(x):
            return Dataset.range(x % 50).shuffle(9, seed=1).map(lambda y: x + y, threads)

        ds = Dataset.range(400).interleave(inner, 7, 3, threads).map(lambda x: x * 3, threads)
        ds = ds.filter(lambda x: x % 5 > 0).map(lambda x: ws.fill([x % 4], x), threads)
        return read_all(client, ds.padded_batch(100).with_options(options))

    expected = results(None, UNFUSED)
    assert len(expected) > 50
    for threads, options in itertools.product([None, 2, 16, ws.AUTOTUNE], [UNFUSED, ws.Options()]):
        assert results(threads, options) == expected


def test_fusion_changes_no_random_pipeline(client):
    for seed in range(150):
        ds = random_pipeline(seed)
        assert read_all(client, ds.with_options(UNFUSED)) == read_all(client, ds), seed


@pytest.mark.parametrize("threads", [None, 4])
def test_an_error_comes_in_its_turn(client, threads):
    ds = Dataset.range(1000).map(lambda x: x + 0 // (x - 700), threads)
    assert values_of(client, ds.take(700)) == list(range(700))
    iterator = client.iterate(ds)
    assert list(itertools.islice(iterator, 700)) == list(range(700))
    with pytest.raises(ws.InvalidArgumentError, match=r"\(map\).*divided by zero"):
        next(iterator)


@pytest.mark.timeout(60)
@pytest.mark.parametrize("options", [UNFUSED, ws.Options()])
def test_threads_do_not_wait_for_elements_that_never_come(client, options):
    few = Dataset.range(9).repeat().enumerate().filter(lambda i, _: i < 5)
    mapped = few.map(lambda i, _: i, 4)
    interleaved = Dataset.range(1).interleave(lambda _: few, 2, 1, 2).map(lambda i, _: i, 4)
    for ds in (mapped, interleaved):
        assert values_of(client, ds.take(5).with_options(options)) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [[1, 2, 3], [4, 5, 6], [7, 8, 0]]),
        ({"padding_value": -1}, [[1, 2, 3], [4, 5, 6], [7, 8, -1]]),
        ({"drop_remainder": True}, [[1, 2, 3], [4, 5, 6]]),
    ],
)
def test_pack(client, options, expected):
    sequences = Dataset.from_list([np.int16(s) for s in ([1], [], [2, 3, 4, 5, 6, 7], [8])])
    assert values_of(client, sequences.pack(3, **options)) == expected
    assert sequences.pack(3).element_spec == ws.TensorSpec([3], "int16")
    numbered = sequences.enumerate(1).map(lambda i, s: (s, ws.fill(ws.shape(s), i))).pack(4)
    assert [ids.tolist() for _, ids in client.iterate(numbered)] == [[1, 3, 3, 3], [3, 3, 3, 4]]


def test_weights_multiply(client):
    ds = Dataset.from_tensor_slices(([1.0, 2.0, 3.0], [[0], [1], [1]], [1, 10, 100])).batch(3)
    ((_, _, weights),) = client.iterate(ds.with_weights({0: 0.5, 1: 2}, lambda x, y: x))
    assert_same(weights, np.float32([0.5, 40, 600]))
    with pytest.raises(ws.InvalidArgumentError, match="class 1 has no weight"):
        read_all(client, ds.with_weights({0: 0.5}))
    with pytest.raises(ws.InvalidArgumentError, match=r"takes elements \(x, y\)"):
        Dataset.range(3).with_weights({0: 1})


def test_from_bundle(client, name, rng):
    tensors = {dtype.name: random_array(rng, (700, 9), dtype) for dtype in FIXED_WIDTH}
    tensors["text"] = random_array(rng, (700,), object)
    client.save(name, tensors | {"ids": np.arange(700), "short": np.arange(3)})
    (batch,) = client.iterate(Dataset.from_bundle(name, list(tensors)).batch(700))
    for key, tensor in tensors.items():
        assert_same(batch[key], tensor)
    shuffled = Dataset.from_bundle(name, ("ids", {"t": "text"})).global_shuffle(1).batch(700)
    ((ids, rest),) = client.iterate(shuffled)
    assert sorted(ids) == list(range(700)) != ids.tolist()
    assert_same(rest["t"], tensors["text"][ids])
    assert client.describe(Dataset.from_bundle(name, "ids")).cardinality == 700
    with pytest.raises(ws.NotFoundError, match="absent"):
        client.iterate(Dataset.from_bundle(name, "absent"))
    with pytest.raises(ws.InvalidArgumentError, match="700 rows, and another 3"):
        client.iterate(Dataset.from_bundle(name, ("ids", "short")))


def test_lookup_gives_the_rows_of_the_vocabularys_tables(client, name):
    vocabulary = ws.Vocabulary(["a", "b"], leading_rows=2, oov_buckets=1)
    client.save(name, {}, vocabularies={"v": vocabulary})
    stored, tokens = ws.StoredVocabulary(name, "v"), Dataset.from_tensors(["b", "?", "a"])
    assert values_of(client, tokens.map(lambda t: ws.lookup(t, stored))) == [[3, 4, 2]]
    assert values_of(client, tokens.map(lambda t: ws.lookup(t, stored, 0, 1))) == [[3, 1, 2]]
    with pytest.raises(ws.InvalidArgumentError, match="takes a ws.StoredVocabulary"):
        tokens.map(lambda t: ws.lookup(t, ["a", "b"]))


def test_a_vector_among_indices_keeps_its_place(client):
    grid = np.arange(12).reshape(3, 4)
    ds = Dataset.from_tensors((grid, [2, 0])).map(lambda x, rows: x[rows, 1])
    assert values_of(client, ds) == [grid[[2, 0], 1].tolist()]


def test_specs_compare_and_hash():
    spec = ws.TensorSpec([None, 3], "int32")
    others = [
        ws.TensorSpec([2, 4], "int32"),
        ws.TensorSpec([3], "int32"),
        ws.TensorSpec([None, 3], "uint32"),
        ws.SparseTensorSpec([None, 3], "int32"),
        ws.RaggedTensorSpec([None, 3], "int32"),
        ws.DatasetSpec({"a": spec}),
    ]
    assert len({spec, ws.TensorSpec((-1, 3), np.int32), *others, *others}) == 1 + len(others)
    assert not any(spec.is_compatible_with(x) or x.is_compatible_with(spec) for x in others)
    assert ws.are_compatible({"a": (spec,)}, {"a": (ws.TensorSpec(None, "int32"),)})
    assert ws.are_compatible(spec, ws.TensorSpec([2, None], "int32"))
    assert not ws.are_compatible({"a": spec}, {"b": spec})


def test_leaves_are_named_in_a_fixed_order():
    assert Dataset.from_tensors({"b": 1, "a": Pair(1, 2)}).leaf_names == [
        "a_tokens",
        "a_weight",
        "b",
    ]
    assert Dataset.from_tensors((1, (2, 3))).leaf_names == ["input_1", "input_2_1", "input_2_2"]


def test_the_plan_and_the_times_name_the_same_stages(client):
    ds = Dataset.range(100).map(lambda x: x + 1).filter(lambda x: x % 2 == 0).batch(8)
    assert ds.plan().splitlines() == [
        "stage 1 (range): int64 []",
        "stage 3 (map+filter): int64 []",
        "stage 4 (batch): int64 [?]",
    ]
    assert "+" not in ds.with_options(UNFUSED).plan()
    iterator = client.iterate(ds)
    assert len(list(iterator)) == 7
    assert iterator.get_next_as_optional() is None
    assert [(time.stage, time.elements, time.seconds > 0) for time in iterator.stats()] == [
        ("stage 1 (range)", 100, True),
        ("stage 3 (map+filter)", 50, True),
        ("stage 4 (batch)", 7, True),
    ]


def test_unshuffled_input_warns_on_request(client):
    ds = Dataset.range(4)
    shuffled = [
        ds.global_shuffle().batch(2),
        ds.flat_map(lambda x: Dataset.range(x).shuffle(2)).repeat(),
        ds.interleave(lambda x: ds.shuffle(2).map(lambda y: x + y)),
        ds.shuffle(2).window(2).flat_map(lambda window: window),
    ]
    with warnings.catch_warnings(action="error"):
        client.iterate(ds).close()
        for one in shuffled:
            assert one.is_shuffled()
            client.iterate(one, warn_unshuffled=True).close()
    for one in (ds.flat_map(Dataset.range), ds.shuffle(1)):
        with pytest.warns(UserWarning, match="not shuffled") as caught:
            client.iterate(one, warn_unshuffled=True).close()
        assert caught[0].filename == __file__


@pytest.mark.timeout(60)
@pytest.mark.filterwarnings("ignore:.*fork")
def test_use_after_a_fork_works_or_says_why_not(server, client):
    ds = Dataset.range(10**9)
    running = client.iterate(ds)
    assert next(running) == 0
    uses = [
        lambda: next(client.iterate(ds)) == 0,
        lambda: next(server.connect().iterate(ds)) == 0,
        lambda: next(itertools.islice(running, 10**6, None)) == 10**6 + 1,
    ]
    for use in uses:
        if (child := os.fork()) == 0:
            is_fine = False
            try:
                is_fine = use()
            except ws.FailedPreconditionError as error:
                is_fine = "fork" in str(error)
            finally:
                os._exit(0 if is_fine else 1)
        assert os.waitpid(child, 0)[1] == 0
    assert next(running) == 1
    running.close()


def test_the_cpp_builder(own_server):
    lines = own_server.run_example("iterate").splitlines()
    assert lines == ["[10, 20]", "[30, 32]", "[40, 42]", "[50, 52]", "[54]"]
