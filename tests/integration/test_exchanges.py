"""all_reduce and all_gather among the ranks of a group."""

import signal
import threading

import numpy as np
import pytest

import warmstore as ws
from support.elements import plain
from support.proxy import LossyProxy
from support.server import TOKEN
from support.waiting import in_parallel, wait_until

DATASET = ws.Dataset.range(4)


def together(ranks, call):
    """What `call(rank number, iterator)` returns or raises on each."""
    return in_parallel(lambda number: call(number, ranks[number]), len(ranks))


@pytest.mark.parametrize("world_size", [1, 3])
def test_nested_values_are_reduced_and_gathered(client, launch, world_size):
    ranks = launch(client, DATASET, world_size)
    losses = np.array([[0.5, -1], [2, 4], [-8, 0.75]], np.float32)[:world_size]
    counts = np.array([3, 1, 8])[:world_size]
    for op in ("sum", "mean", "min", "max"):
        results = together(
            ranks, lambda r, it, op=op: it.all_reduce({"n": counts[r], "m": (losses[r], None)}, op)
        )
        expected = {"n": getattr(np, op)(counts), "m": (getattr(np, op)(losses, 0), None)}
        assert list(map(plain, results)) == [plain(expected)] * world_size
    names = np.array([b"", b"b", b"cc"], object)[:world_size]
    results = together(ranks, lambda r, it: it.all_gather((losses[r], names[r], r > 0)))
    expected = losses, names, np.arange(world_size) > 0
    assert list(map(plain, results)) == [plain(expected)] * world_size


def test_many_rounds_stay_apart_even_after_the_iterators_end(client, launch):
    def run(r, iterator):
        list(iterator)
        return [iterator.all_reduce(n * r) for n in range(50)]

    assert together(launch(client, DATASET, 4), run) == [list(range(0, 300, 6))] * 4


@pytest.mark.parametrize(
    ("odd", "message"),
    [
        (lambda it: it.all_reduce({"a": np.ones(3)}), r"float64 \[3\]"),
        (lambda it: it.all_reduce({"a": np.ones(2, np.float32)}), "float32"),
        (lambda it: it.all_reduce({"b": np.ones(2)}), '"b"'),
        (lambda it: it.all_reduce({"a": np.ones(2)}, "max"), '"max"'),
        (lambda it: it.all_gather({"a": np.ones(2)}), '"gather"'),
    ],
)
def test_a_mismatch_fails_on_every_rank_and_the_next_round_works(client, launch, odd, message):
    ranks = launch(client, DATASET, 3)
    for error in together(
        ranks, lambda r, it: odd(it) if r == 1 else it.all_reduce({"a": [1.0, 1]})
    ):
        with pytest.raises(ws.InvalidArgumentError, match=message):
            raise error
    assert together(ranks, lambda r, it: it.all_reduce(r)) == [3] * 3


@pytest.mark.parametrize(
    "bad", [object(), np.zeros(3 << 20, np.uint8), np.zeros(3 << 19, np.uint8)]
)
def test_a_value_that_one_rank_cannot_send_fails_on_all(client, launch, bad):
    ranks = launch(client, DATASET, 2)
    for error in together(ranks, lambda r, it: it.all_reduce(bad if r else 1)):
        assert isinstance(error, ws.InvalidArgumentError | ws.ResourceExhaustedError)
    assert together(ranks, lambda r, it: it.all_reduce(r)) == [1] * 2


def test_what_cannot_be_reduced_is_refused(client):
    iterator = client.iterate(DATASET)
    with pytest.raises(ws.InvalidArgumentError, match="the op is 'product'"):
        iterator.all_reduce(1, "product")
    with pytest.raises(ws.InvalidArgumentError, match="only real numbers"):
        iterator.all_reduce(b"text")


def test_a_missing_rank_is_named_on_every_rank(server, launch):
    with server.connect(timeout=2) as hasty:
        ranks = launch(hasty, DATASET, 3)
        errors = together(ranks[:1], lambda r, it: it.all_reduce(1))
        errors += together(ranks[1:], lambda r, it: it.all_reduce(1))
    for error in errors:
        with pytest.raises(ws.DeadlineExceededError, match="rank 1 of group .* has not taken part"):
            raise error


class _KillingProxy(LossyProxy):
    """As it loses the reply, it has `meanwhile` called."""

    def __setattr__(self, name, value):
        if name == "lose" and value is None:
            self.meanwhile()
        super().__setattr__(name, value)


def test_a_restart_between_two_ranks_answers_is_invisible(own_server):
    answered = threading.Event()

    def restart():
        answered.wait()
        own_server.stop(signal.SIGKILL)
        own_server.start()

    def run(r, iterator):
        first = iterator.all_reduce(1.25 * (r + 1))
        answered.set()
        if r == 0:
            wait_until(lambda: proxy.lose is None)
        return first, iterator.all_reduce(r)

    with (
        _KillingProxy(own_server, np.float64(3.75).tobytes()) as proxy,
        own_server.connect(timeout=20) as near,
        ws.connect(proxy.address, token=TOKEN, timeout=20) as distant,
    ):
        proxy.meanwhile = restart
        options = {"dataset": DATASET, "group": "launch", "world_size": 2}
        ranks = near.iterate(rank=0, **options), distant.iterate(rank=1, **options)
        assert list(map(list, ranks)) == [[0, 2], [1, 3]]
        assert together(ranks, run) == [(3.75, 1)] * 2
