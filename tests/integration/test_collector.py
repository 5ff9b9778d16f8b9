"""Batches of outputs read back as one value."""

import itertools
import os
import signal

import numpy as np
import pytest

import warmstore as ws
from support.elements import plain

CUTS = [(0, 3), (3, 3), (3, 4), (4, 9)]
DENSE = np.arange(27, dtype=np.float32).reshape(9, 3) * (np.arange(27).reshape(9, 3) % 4 == 1)
TEXT = np.array([b"x" * (n % 3) + b"\0" * (n % 2) for n in range(9)], object)
LISTS = [[[n] * (k % 3) for k in range(n % 4)] for n in range(9)]


def sparse(dense):
    return ws.SparseTensor(np.argwhere(dense), dense[dense != 0], np.array(dense.shape))


def ragged(rows, depth):
    if depth == 0:
        return np.array(rows, np.int32)
    splits = np.cumsum([0, *map(len, rows)])
    return ws.RaggedTensor(ragged([*itertools.chain(*rows)], depth - 1), splits)


KINDS = {
    "dense": lambda rows: {"y": DENSE[rows]},
    "text": lambda rows: {"y": TEXT[rows]},
    "sparse": lambda rows: {"y": sparse(DENSE[rows])},
    "no values": lambda rows: {"y": sparse(0 * DENSE[rows]), "z": DENSE[rows, :0]},
    "ragged": lambda rows: {"y": ragged(LISTS[rows], 2)},
    "nested": lambda rows: (
        DENSE[rows, 0] > 0,
        {"sparse": sparse(DENSE[rows]), "more": (ragged(LISTS[rows], 2), TEXT[rows])},
    ),
}


@pytest.mark.parametrize("num_rows", [None, 9])
@pytest.mark.parametrize("kind", KINDS)
def test_appended_batches_are_concatenated(client, name, kind, num_rows):
    with client.collector(name, num_rows=num_rows) as collector:
        for cut in CUTS:
            collector.append(KINDS[kind](slice(*cut)))
        assert client.latest(name) is None
    assert plain(client.load(collector.ref)) == plain(KINDS[kind](slice(9)))


@pytest.mark.parametrize("kind", KINDS)
def test_batches_may_be_written_at_their_offsets_in_any_order(client, name, kind):
    with client.collector(name, 4, metadata={"split": "test"}) as collector:
        for begin, end in reversed(CUTS):
            collector.write(begin, KINDS[kind](slice(begin, end)))
    assert plain(client.load(f"{name}@4")) == plain(KINDS[kind](slice(9)))
    assert client.info(name).metadata == {"split": "test"}


@pytest.mark.parametrize("kind", KINDS)
def test_no_rows_at_all_keep_their_types(client, name, kind):
    with client.collector(name) as collector:
        collector.append(KINDS[kind](slice(0)))
    assert plain(client.load(name)) == plain(KINDS[kind](slice(0)))


def test_a_batch_is_copied_and_a_bare_one_is_named_outputs(client, name):
    batch = np.zeros(1 << 16, np.int64)
    with client.collector(name) as collector:
        for number in range(20):
            batch[:] = number
            collector.append(batch)
        collector.append([20, 20])
    assert np.array_equal(client.load(name)["outputs"], np.arange(21).repeat(1 << 16)[:-65534])


def collect(client, name, writes, **options):
    with client.collector(name, **options) as collector:
        for offset, batch in writes:
            collector.write(offset, batch)


@pytest.mark.parametrize("kind", ["dense", "text", "sparse", "ragged"])
@pytest.mark.parametrize(
    "places",
    [[(1, 2)], [(0, 2), (3, 2)], [(0, 3), (2, 2)], [(2, 2), (0, 3)], [(0, 2), (0, 2)], [(-1, 2)]],
    ids=str,
)
def test_gaps_and_overlaps_save_nothing(client, name, kind, places):
    writes = [(at, KINDS[kind](slice(n, n + rows))) for n, (at, rows) in enumerate(places)]
    with pytest.raises(ws.InvalidArgumentError):
        collect(client, name, writes)
    assert client.latest(name) is None


@pytest.mark.parametrize(
    ("batches", "message"),
    [
        ([], "nothing is written at row 0"),
        ([DENSE[:3]], "nothing is written at row 3"),
        ([DENSE[:3], DENSE[:2]], "rows 3 to 5 lie outside the 4 rows"),
        ([DENSE[:3], DENSE[:1, :2]], r"rows of float32 \(3,\)"),
        ([DENSE[:3], np.ones((1, 3))], "rows of float32"),
        ([DENSE[:3], sparse(DENSE[:1])], "rows of float32"),
        ([sparse(DENSE[:3]), sparse(DENSE[:1, :2])], r"sparse rows of shape \[3\]"),
        ([ragged(LISTS[:3], 2), DENSE[:1]], "is ragged in the first batch"),
        ([{"a": DENSE[:3]}, {"b": DENSE[:1]}], r"needs \['a'\]"),
        ([(DENSE[:3], DENSE[:2])], "as many rows each"),
        ([np.float32(1)], "one is a scalar"),
        ([ws.RaggedTensor(np.ones(3), [0, 1, 2])], "must ascend from 0 to 3"),
        ([ws.SparseTensor([[2, 0]], [1], [2, 2])], r"an index within \[2, 2\]"),
    ],
)
def test_batches_that_do_not_fit_are_refused(client, name, batches, message):
    with pytest.raises(ws.InvalidArgumentError, match=message):
        collect(client, name, zip([0, 3], batches, strict=False), num_rows=4)
    assert client.latest(name) is None


def test_an_exception_or_an_abort_saves_nothing(client, name):
    with pytest.raises(ZeroDivisionError):
        collect(client, name, ((n, np.ones(1 // (1 - n))) for n in range(2)))
    with client.collector(name) as collector:
        collector.append(DENSE)
        collector.abort()
    with pytest.raises(ws.FailedPreconditionError, match="already committed or aborted"):
        collector.append(DENSE)
    assert collector.ref is client.latest(name) is None


@pytest.mark.parametrize("count", [0, 200])
@pytest.mark.parametrize(
    ("how", "error"), [(signal.SIGKILL, ws.Error), (signal.SIGSTOP, ws.DeadlineExceededError)]
)
def test_a_failure_or_stall_in_the_background_surfaces(own_server, own_client, how, error, count):
    def writes():
        yield 0, np.ones(1 << 17)
        own_server.process.send_signal(how)
        if how == signal.SIGKILL:
            own_server.process.wait()
            own_server.start()
        else:
            os.waitpid(own_server.process.pid, os.WUNTRACED)
        for number in range(1, count):
            yield number << 17, np.ones(1 << 17)
        assert count == 0, "no write raised"

    with pytest.raises(error):
        collect(own_client, "outputs", writes(), timeout=0.5 if how == signal.SIGSTOP else None)
    own_server.stop(signal.SIGKILL)
    own_server.start()
    assert own_client.latest("outputs") is None
