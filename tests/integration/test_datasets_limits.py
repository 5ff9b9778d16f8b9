"""Mistakes, limits, and consumers that misbehave."""

import contextlib
import functools
import itertools
import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import warmstore as ws
from support.elements import read_all, values_of
from support.server import TOKEN, Server
from support.waiting import wait_until
from warmstore import Dataset

MIB = 1 << 20
NUMBERS = Dataset.range(6)
VECTORS = NUMBERS.batch(3, drop_remainder=True)
# Each element is a fresh 256 KiB.
ENDLESS = NUMBERS.repeat().map(lambda x: ws.fill([1 << 15], x))


@pytest.mark.parametrize(
    ("ds", "message"),
    [
        (NUMBERS.map(lambda x: x + ws.cast(x, "int32")), r"2 \(map\).*add.*differ in dtype"),
        (NUMBERS.map(lambda x: x * 0.5), r"2 \(map\).*int64 cannot hold 0.5"),
        (NUMBERS.map(lambda x: x[0]), r"2 \(map\).*no axis 0"),
        (NUMBERS.map(ws.split), r"2 \(map\).*takes string"),
        (NUMBERS.map(lambda x: ws.where(x, 1, 0)), r"2 \(map\).*takes bool"),
        (NUMBERS.filter(lambda x: x), r"2 \(filter\).*bool scalar"),
        (NUMBERS.unbatch(), r"2 \(unbatch\).*no first axis"),
        (NUMBERS.batch(0), r"2 \(batch\).*batch_size is 0"),
        (NUMBERS.pack(4), r"2 \(pack\).*vectors"),
        (NUMBERS.flat_map(lambda x: Dataset.range(x).unbatch()), r"\(flat_map\).*\(unbatch\)"),
        (NUMBERS.filter(lambda x: x > 1).global_shuffle(), r"3 \(global_shuffle\).*any order"),
        (NUMBERS.concatenate(Dataset.from_tensors(1)), r"3 \(concatenate\).*int64.*int32"),
        (NUMBERS.window(2), "flat_map them first"),
        (VECTORS.map(lambda v: v + [1, 2]), r"3 \(map\).*do not broadcast"),  # noqa: RUF005
        (VECTORS.map(lambda v: v[3]), r"3 \(map\).*index 3"),
        (VECTORS.map(lambda v: ws.reshape(v, [2, -1])), r"3 \(map\).*3 elements"),
        (VECTORS.map(lambda v: ws.reshape(v, v / 2)), r"3 \(map\).*takes integers"),
        (VECTORS.map(lambda v: ws.stack([v, v[1:]])), r"3 \(map\).*differ in shape"),
        (VECTORS.map(lambda v: ws.concat([v, [v]])), r"3 \(map\).*cannot be joined"),
        (VECTORS.map(lambda v: ws.fill([3], v)), r"3 \(map\).*with a scalar"),
        (VECTORS.map(lambda v: ws.SparseTensor([[0.5]], v[:1], [2])), r"3 \(map\).*takes integers"),
        (VECTORS.padded_batch(2, [2]), r"3 \(padded_batch\).*cannot be padded to"),
        (VECTORS.padded_batch(2, None, "a"), r"3 \(padded_batch\).*string"),
        (VECTORS.bucket_by_sequence_length(lambda v: v, [1], [1, 1]), r"3 \(bucket.*scalar"),
    ],
)
def test_a_mistake_is_reported_when_the_iterator_is_made(client, ds, message):
    with pytest.raises(ws.InvalidArgumentError, match=message):
        client.iterate(ds)


@pytest.mark.parametrize(
    ("function", "remedy"),
    [
        (lambda x: x if x > 0 else -x, "ws.where"),
        (lambda x: 0 < x < 5, "&"),
        (lambda x: max(x, 3), "ws.where"),
        (lambda x: np.sqrt(x), "ws.sqrt"),
        (lambda x: np.sum(x), "ws.reduce_sum"),
        (lambda x: np.array([x, x]), "NumPy call"),
        (lambda x: math.sqrt(x), "ws.cast"),
        (lambda x: len(x), "ws.length"),
        (lambda x: list(x), "ws."),
        (lambda x: [5, 6][x], "ws.cast"),
        (lambda x: {1: 2}[x], "ws.gather"),
        (lambda x: x.astype("float32"), "ws.cast"),
        (lambda x: f"part-{x}", "with +"),
        (lambda x: list(Dataset.range(x)), "flat_map"),
    ],
)
def test_an_untraceable_function_says_what_to_write(function, remedy):
    with pytest.raises(ws.UntraceableError) as caught:
        NUMBERS.map(function)
    assert remedy in str(caught.value)


def test_a_value_cannot_leave_its_function(client):
    leaked = []
    NUMBERS.map(lambda x: leaked.append(x) or x)
    with pytest.raises(ws.InvalidArgumentError, match="used outside it"):
        client.iterate(NUMBERS.map(lambda x: x + leaked[0]))


def test_values_cannot_fill_a_shape_without_room(client):
    record = b"\n\x0c\n\n\n\x01i\x12\x05\x1a\x03\n\x01\x07"  # {"i": [7]}
    features = {"i": ws.FixedLenSequenceFeature([0], "int64", True)}
    ds = Dataset.from_tensors([record] * 9).map(lambda r: ws.parse_example(r, features))
    with pytest.raises(ws.InvalidArgumentError, match="it has 1 values"):
        read_all(client, ds)


@pytest.fixture(scope="module")
def small_server(tmp_path_factory):
    store = tmp_path_factory.mktemp("store")
    with Server(store, "--iterator-memory", 16 * MIB) as server:
        yield server
        assert server.stop() == 0


def applied(count, step, start=NUMBERS):
    return functools.reduce(lambda value, _: step(value), range(count), start)


def deep_functions(depth, outer=0):
    if depth == 0:
        return Dataset.range(outer)
    return Dataset.range(outer, 3).flat_map(lambda x: deep_functions(depth - 1, x))


def capturing(ds):
    """Holds `ds` without ever reading it."""
    return NUMBERS.map(lambda x: (x, ds)).map(lambda x, _: x)


ONE_KEY_EACH = Dataset.range(10**12)
GROWING = ws.Reducer(lambda _: np.int64([]), lambda s, v: ws.concat([s, v]), lambda s: s)
TOO_MUCH = {
    "cache": (lambda: ENDLESS.cache(), r"\(cache\).*--iterator-memory"),
    "shuffle": (lambda: ENDLESS.shuffle(10**12), r"\(shuffle\).*--iterator-memory"),
    "small elements": (lambda: ONE_KEY_EACH.shuffle(10**12), "--iterator-memory"),
    "batch": (lambda: ENDLESS.batch(10**12), "--iterator-memory"),
    "window": (lambda: ENDLESS.window(10**9).flat_map(lambda w: w), "--iterator-memory"),
    "groups": (
        lambda: ONE_KEY_EACH.group_by_window(lambda x: x, lambda _, w: w, 2),
        "--iterator-memory",
    ),
    "a state": (lambda: ENDLESS.group_by_reducer(lambda v: v[0], GROWING), "--iterator-memory"),
    "constants": (lambda: Dataset.from_tensors(np.zeros(17 * MIB, "u1")), "from_bundle"),
    "padding": (lambda: VECTORS.padded_batch(2, [10**11]), "limit of 1 GiB"),
    "a boundary": (
        lambda: VECTORS.bucket_by_sequence_length(ws.length, [10**11], [1, 1], [None], None, True),
        "limit of 1 GiB",
    ),
    "fill": (lambda: NUMBERS.map(lambda x: ws.fill([2**40, 2**40], x)), "limit|too large|too many"),
    "pack": (lambda: VECTORS.pack(10**12), "limit of 1 GiB"),
    "iterators": (lambda: applied(60, lambda ds: ds.concatenate(ds)), "--iterator-memory"),
    "stages": (lambda: applied(5000, lambda ds: ds.skip(0)), "limit of 256"),
    "captures": (lambda: applied(300, capturing), "limit of 256"),
    "functions": (lambda: deep_functions(20), "limit of 16"),
    "leaves": (lambda: Dataset.zip((NUMBERS,) * 3000), "limit of 2048"),
    "inner leaves": (
        lambda: applied(60, lambda ds: Dataset.from_tensors((ds, ds))),
        "limit of 2048",
    ),
    "rank": (lambda: applied(40, lambda ds: ds.batch(1)), "limit of 32"),
    "an element": (lambda: Dataset.from_tensors(applied(99, lambda x: (x,), 1)), "limit of 32"),
    "a cycle": (lambda: NUMBERS.interleave(Dataset.range, 10**9), "at most 1024"),
}


@pytest.mark.timeout(60)
@pytest.mark.parametrize("case", TOO_MUCH)
def test_what_passes_a_limit_is_refused(small_server, case):
    build, message = TOO_MUCH[case]
    with small_server.connect() as client:
        with pytest.raises((ws.ResourceExhaustedError, ws.InvalidArgumentError), match=message):
            sum(1 for _ in client.iterate(build()))
        assert values_of(client, NUMBERS) == list(range(6))
    assert small_server.peak_memory() < 200 * MIB


def test_the_deepest_pipeline_runs(client):
    assert values_of(client, applied(255, lambda ds: ds.shuffle(1))) == list(range(6))


def test_an_endless_input_runs_in_bounded_memory(small_server):
    ds = NUMBERS.repeat().interleave(lambda _: ENDLESS.take(3).cache().repeat(2), 3, 1, 3)
    ds = ds.map(lambda v: v + 1, 3).shuffle(5).window(2).flat_map(lambda window: window)
    ds = ds.bucket_by_sequence_length(ws.length, [9], [2, 2]).unbatch()
    with small_server.connect() as client, client.iterate(ds) as iterator:
        assert sum(v.nbytes for v in itertools.islice(iterator, 2400)) == 600 * MIB
    assert small_server.peak_memory() < 200 * MIB


def test_a_row_does_not_keep_its_batch_alive(small_server):
    firsts = ENDLESS.take(2000).flat_map(lambda v: Dataset.from_tensor_slices(v).take(1))
    with small_server.connect() as client:
        assert len(read_all(client, firsts.cache())) == 2000
    assert small_server.peak_memory() < 200 * MIB


def held_by(server, path):
    """How often it has the file open, and how many threads it has."""
    process = Path(f"/proc/{server.process.pid}")
    files = []
    for link in (process / "fd").iterdir():
        with contextlib.suppress(FileNotFoundError):  # It has just been closed.
            files.append(link.readlink())
    return sum(file == path for file in files), len(list(process.glob("task/*")))


VANISHING = """
import os, sys, warmstore as ws
client = ws.connect(sys.argv[1], token=sys.argv[2])
lines = ws.Dataset.text_lines("lines").repeat()
large = lines.map(lambda line: ws.fill([10_000], line))
never = lines.filter(lambda line: line == "never")
iterators = [client.iterate(ds) for ds in [large] * 11 + [never]]
next(iterators[0])
print(flush=True)
sys.stdin.read()
os._exit(0)
"""


@pytest.mark.timeout(120)
def test_stalled_and_vanished_consumers_hold_up_nobody_and_leak_nothing(
    own_server, own_client, tmp_path
):
    (tmp_path / "lines").write_text("line\n" * 50_000)
    assert values_of(own_client, NUMBERS) == list(range(6))
    _, threads = held_by(own_server, tmp_path / "lines")
    command = [sys.executable, "-c", VANISHING, own_server.address, TOKEN]
    for _ in range(3):
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as consumer:
            assert consumer.stdout.readline() == b"\n"
            wait_until(lambda: held_by(own_server, tmp_path / "lines")[0] == 12)
            assert values_of(own_client, NUMBERS) == list(range(6))
        wait_until(lambda: held_by(own_server, tmp_path / "lines")[0] == 0)
        # gRPC keeps a few idle threads, but each iterator had two.
        wait_until(lambda: held_by(own_server, tmp_path / "lines")[1] <= threads + 4)
    assert own_server.peak_memory() < 300 * MIB


def test_dropping_an_iterator_frees_it(own_server, own_client, tmp_path):
    (tmp_path / "lines").write_text("line\n" * 10**6)
    ds = Dataset.text_lines("lines").map(lambda line: ws.fill([10_000], line)).shuffle(50)
    for _ in range(20):
        assert next(own_client.iterate(ds))[0] == b"line"
        wait_until(lambda: held_by(own_server, tmp_path / "lines")[0] == 0)
    assert own_server.peak_memory() < 150 * MIB
