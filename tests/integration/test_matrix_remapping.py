import numpy as np
import pytest

import warmstore as ws
from support.arrays import FIXED_WIDTH, assert_same, random_array, sliced

NINE_BY_FOUR = np.arange(36, dtype=np.float32).reshape(9, 4)
THREE_BY_FOUR = NINE_BY_FOUR[:3]


@pytest.fixture(scope="module")
def ref(client):
    tensors = {
        "whole": NINE_BY_FOUR,
        "partitioned": sliced(NINE_BY_FOUR, [[3, 6], []]),
        "small": THREE_BY_FOUR,
        "bias": np.arange(3, dtype=np.float32),
        "cube": NINE_BY_FOUR.reshape(3, 3, 4),
        "counts": np.arange(3, dtype=np.int8),
        "scalar": np.float32(1),
        "words": np.array(["a", "b"]),
    }
    return client.save("matrices", tensors)


@pytest.mark.parametrize("max_rows", [-1, 1, 3, 4, 10])
@pytest.mark.parametrize("tensor", ["whole", "partitioned"])
class TestNineByFour:
    def test_reversed(self, client, ref, tensor, max_rows):
        result = client.load_and_remap_matrix(
            ref, tensor, np.arange(9)[::-1], max_rows_in_memory=max_rows
        )
        assert_same(result, NINE_BY_FOUR[::-1])

    def test_padded_with_new_rows(self, client, ref, tensor, max_rows):
        values = np.arange(100, 120, dtype=np.float32).reshape(5, 4)
        rows = [-1, -1, *range(9), -1, -1, -1]
        result = client.load_and_remap_matrix(
            ref, tensor, rows, initializing_values=values, max_rows_in_memory=max_rows
        )
        assert_same(result, np.concatenate([values[:2], NINE_BY_FOUR, values[2:]]))

    def test_wholly_new(self, client, ref, tensor, max_rows):
        result = client.load_and_remap_matrix(
            ref, tensor, [-1] * 7, initializing_values=[42] * 28, max_rows_in_memory=max_rows
        )
        assert_same(result, np.full((7, 4), 42, np.float32))


def test_missing_cells_take_the_values_in_row_major_order(client, ref):
    result = client.load_and_remap_matrix(ref, "small", [1, -1, 0], [0, 2, -7], range(100, 105))
    assert result.tolist() == [[4, 6, 100], [101, 102, 103], [0, 2, 104]]


def test_no_rows_give_an_empty_matrix(client, ref):
    assert client.load_and_remap_matrix(ref, "small", []).shape == (0, 4)


@pytest.mark.parametrize(("rows", "columns"), [([1, 0, 1], None), ([0], [3, 3])])
def test_an_old_id_repeats_only_when_allowed(client, ref, rows, columns):
    with pytest.raises(ws.UnimplementedError, match="allow_repeats"):
        client.load_and_remap_matrix(ref, "small", rows, columns)
    result = client.load_and_remap_matrix(ref, "small", rows, columns, allow_repeats=True)
    assert_same(result, THREE_BY_FOUR[rows][:, columns or slice(None)])


@pytest.mark.parametrize("count", [0, 1023, 1025])
def test_a_wrong_count_of_values_is_refused_before_any_reading(server, client, name, count):
    client.save(name, {"w": np.zeros((4096, 1024), np.float32)})
    before = server.bytes_read()
    with pytest.raises(ws.InvalidArgumentError, match=f"1024 missing cells.* has {count}"):
        client.load_and_remap_matrix(name, "w", [-1, *range(4096)], None, np.zeros(count))
    assert server.bytes_read() - before < 1 << 20


@pytest.mark.parametrize(
    ("tensor", "arguments", "message"),
    [
        ("small", {"num_rows": 2}, "num_rows is 2, but row_remapping has 1"),
        ("small", {"num_cols": 5}, "num_cols is 5, but .* has 4 columns"),
        ("small", {"num_cols": 4, "col_remapping": [0]}, "col_remapping has 1 columns"),
        ("small", {"row_remapping": [0, 3]}, r"row_remapping\[1\] is 3, but .* has 3 rows"),
        ("small", {"col_remapping": [4]}, r"col_remapping\[0\] is 4, but .* has 4 columns"),
        ("small", {"row_remapping": [0.5]}, "vector of integers"),
        ("small", {"row_remapping": np.array([2**63], np.uint64)}, "past every tensor's end"),
        ("small", {"initializing_values": [], "initializer": ws.init.zeros()}, "not both"),
        ("small", {"initializer": ws.init.normal(stddev=-1)}, "stddev -1"),
        ("cube", {"col_remapping": [0]}, "rank 2"),
        ("bias", {"col_remapping": [0]}, "rank 2"),
        ("scalar", {}, "scalar"),
        ("words", {}, "fixed-width"),
        ("counts", {"row_remapping": [-1], "initializing_values": [300]}, "int8 cannot"),
        ("counts", {"initializer": ws.init.normal()}, "floating-point"),
    ],
)
def test_bad_arguments_are_named(client, ref, tensor, arguments, message):
    with pytest.raises(ws.InvalidArgumentError, match=message):
        client.load_and_remap_matrix(ref, tensor, **{"row_remapping": [0]} | arguments)


def test_an_unknown_tensor_gets_near_names(client, ref):
    with pytest.raises(ws.NotFoundError, match='did you mean "partitioned"'):
        client.load_and_remap_matrix(ref, "partitoned", [0])


def test_any_rank_moves_along_axis_0(client, ref):
    assert client.load_and_remap_matrix(ref, "bias", [2, -1], None, [9]).tolist() == [2, 9]
    cube = client.load_and_remap_matrix(ref, "cube", [2, 0])
    assert_same(cube, NINE_BY_FOUR.reshape(3, 3, 4)[[2, 0]])


@pytest.mark.parametrize("dtype", FIXED_WIDTH, ids=str)
def test_every_fixed_width_dtype(client, name, rng, dtype):
    old, values = random_array(rng, (7, 5), dtype), random_array(rng, (5,), dtype)
    client.save(name, {"w": sliced(old, [[2], [1, 3]])})
    expected = old[[6, 0, 1]][:, [4, 0, 0]]
    expected[np.array([[0, 1, 0], [1, 1, 1], [0, 1, 0]], bool)] = values
    assert_same(client.load_and_remap_matrix(name, "w", [6, -1, 1], [4, -1, 0], values), expected)
    ones = client.load_and_remap_matrix(name, "w", [-1], initializer=ws.init.constant(1))
    assert_same(ones, np.ones((1, 5), dtype))


@pytest.mark.parametrize(
    ("initializer", "mean", "stddev", "bounds"),
    [
        (ws.init.normal(1, 2, seed=3), 1, 2, (-np.inf, np.inf)),
        (ws.init.truncated_normal(1, 2, seed=3), 1, 2 * 0.8796, (-3, 5)),
        (ws.init.uniform(-1, 3, seed=3), 1, 4 / 12**0.5, (-1, 3)),
    ],
)
def test_draws_follow_their_distribution(client, ref, initializer, mean, stddev, bounds):
    values = client.load_and_remap_matrix(ref, "small", [-1] * 50_000, initializer=initializer)
    assert values.mean() == pytest.approx(mean, abs=0.02)
    assert values.std() == pytest.approx(stddev, rel=0.01)
    assert bounds[0] <= values.min() < values.max() <= bounds[1]


def test_draws_do_not_depend_on_the_partitioning(client, ref):
    def draw(rows, offset=0, seed=5):
        initializer = ws.init.normal(seed=seed)
        return client.load_and_remap_matrix(
            ref, "whole", rows, [-1, 2], initializer=initializer, new_row_offset=offset
        )

    rows = [-1, 3, -1, -1, 0, -1]
    assert_same(np.concatenate([draw(rows[:2]), draw(rows[2:], 2)]), draw(rows))
    assert not np.array_equal(draw(rows), draw(rows, seed=6))


@pytest.mark.parametrize("max_rows", [-1, 1, 1000])
@pytest.mark.local_disk
def test_the_table_is_read_once_whatever_the_bound(server, client, name, rng, max_rows):
    old = random_array(rng, (40_000, 100))
    client.save(name, {"w": sliced(old, [[15_000], [30]])})
    rows = rng.permutation(len(old))
    before = server.bytes_read()
    result = client.load_and_remap_matrix(name, "w", rows, max_rows_in_memory=max_rows)
    assert 0.99 < (server.bytes_read() - before) / old.nbytes < 1.05
    assert_same(result, old[rows])

    before = server.bytes_read()
    client.load_and_remap_matrix(name, "w", rows[:10], max_rows_in_memory=max_rows)
    assert server.bytes_read() - before < old.nbytes / 20


@pytest.mark.parametrize("max_rows", [-1, 1000])
@pytest.mark.parametrize(("dtype", "width"), [("u1", 1), ("f4", 3), ("c16", 8)])
def test_narrow_tables_with_patches(client, name, rng, dtype, width, max_rows):
    """Without a bound, the server holds such a table whole."""
    old, ids = random_array(rng, (100_000, width), dtype), rng.choice(100_000, 99, replace=False)
    client.save(name, {"w": sliced(old, [[777], []])})
    old[ids] = random_array(rng, (99, width), dtype)
    client.save(name, {}, base=name, row_updates={"w": (ids, old[ids])})
    rows = rng.permutation(110_000) - 10_000
    expected = old[rows]
    expected[rows < 0] = values = random_array(rng, (10_000, width), dtype)
    assert_same(
        client.load_and_remap_matrix(name, "w", rows, None, values, None, max_rows), expected
    )
    expected[rows < 0] = 1
    ones = ws.init.constant(1)
    assert_same(client.load_and_remap_matrix(name, "w", rows, None, None, ones, max_rows), expected)
