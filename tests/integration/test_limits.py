"""The memory budget, and the limits on calls."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import warmstore as ws
from support.server import Server
from support.waiting import wait_until

LIMIT = 128 * 2**20


@pytest.fixture
def small_server(tmp_path):
    with Server(tmp_path / "store", "--memory-limit=128MiB") as running:
        yield running
        assert running.peak_memory() < LIMIT


def remap(server, count, **options):
    ids = np.arange(count)
    with server.connect(**options) as client:
        rows, _ = client.generate_vocab_remapping(ids[::-1], ids)
    return np.array_equal(rows, ids[::-1])


def shuffled(mebibytes):
    return ws.Dataset.range(10**6).map(lambda n: ws.fill([2**13], n)).shuffle(16 * mebibytes)


def test_what_can_never_fit_is_refused_with_the_numbers(small_server):
    with pytest.raises(ws.ResourceExhaustedError, match=r"at least \d+ MiB of the 64 MiB.*limit"):
        remap(small_server, 10**7)
    with pytest.raises(ws.ResourceExhaustedError, match="shuffle.*memory"):
        next(small_server.connect().iterate(shuffled(200)))
    assert remap(small_server, 1000)


def test_work_that_only_fits_in_turn_all_succeeds(small_server):
    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(lambda _: remap(small_server, 10**6), range(8)))


def test_work_waits_for_an_iterators_memory_and_small_calls_do_not(small_server):
    client = small_server.connect()
    holder = client.iterate(shuffled(40))
    next(holder)
    with pytest.raises(ws.DeadlineExceededError):
        remap(small_server, 10**6, timeout=1)
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(remap, small_server, 10**6)
        assert client.list() == []
        assert not waiting.done()
        holder.close()
        assert waiting.result()


def is_admitted(start):
    try:
        start()
    except ws.ResourceExhaustedError:
        return False
    return True


def test_the_limits_on_calls_and_iterators(tmp_path):
    with Server(tmp_path / "store", "--max-calls=1", "--max-iterators=2") as server:
        client, dataset = server.connect(), ws.Dataset.range(5)
        iterators = [client.iterate(dataset) for _ in range(2)]
        with pytest.raises(ws.ResourceExhaustedError, match="2 iterators.*--max-iterators"):
            client.iterate(dataset)
        writer = client.writer("run", 0, 0, 1, "launch")
        with pytest.raises(ws.ResourceExhaustedError, match="1 calls.*--max-calls"):
            client.list()
        writer.commit()
        iterators.pop().close()
        wait_until(lambda: is_admitted(client.list))
        wait_until(lambda: is_admitted(lambda: client.iterate(dataset)))


def test_closing_an_iterator_stops_its_work(own_server, own_client):
    def is_at_rest():
        before = own_server.cpu_seconds()
        time.sleep(0.3)
        return own_server.cpu_seconds() == before

    with own_client.iterate(ws.Dataset.range(10**18).filter(lambda n: n < 0)):
        wait_until(lambda: not is_at_rest())
    wait_until(is_at_rest)


def test_exchanges_that_are_over_make_way(tmp_path):
    value, dataset = np.ones(250_000, np.float32), ws.Dataset.range(1)
    with Server(tmp_path, "--memory-limit=128MiB") as server, ThreadPoolExecutor(2) as pool:
        client = server.connect()
        for group in map(str, range(150)):
            ranks = [client.iterate(dataset, group=group, rank=r, world_size=2) for r in (0, 1)]
            assert [s[0] for s in pool.map(lambda r: r.all_reduce(value, "sum"), ranks)] == [2, 2]
        assert server.peak_memory() < 128 << 20
