"""The trainer does not notice a lost server or connection."""

import itertools
import os
import signal
import threading

import numpy as np
import pytest

import warmstore as ws
from support.proxy import LossyProxy
from support.server import TOKEN, Server
from support.waiting import wait_until

D = ws.Dataset
COUNT = 600


def large(seed=None):
    """Far more than the client and the connection hold."""
    return D.range(COUNT).shuffle(50, seed).map(lambda x: ws.fill([1 << 14], x))


def numbers(rows, count=None):
    return [int(row[-1]) for row in itertools.islice(rows, count)]


def restart(server):
    server.stop(signal.SIGKILL)
    server.start()


def test_a_restart_is_invisible(own_server, own_client):
    iterator = own_client.iterate(large())
    whole = numbers(own_client.iterate(large(), iterator.state()))
    seen = []
    for count in (0, 150):
        seen += numbers(iterator, count)
        restart(own_server)
    state = iterator.state()
    assert seen + numbers(iterator) == whole
    assert numbers(own_client.iterate(large(), state)) == whole[150:]


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_the_trainer_waits_for_a_server_that_is_away(own_server, own_client, how):
    def come_back():
        own_server.process.wait()
        own_server.start()

    whole = numbers(own_client.iterate(large(1)))
    iterator = own_client.iterate(large(1))
    own_server.process.send_signal(how)
    (later := threading.Timer(0.3, come_back)).start()
    assert numbers(iterator) == whole
    later.join()


def test_a_server_that_stays_away_is_an_error_and_the_state_is_kept(own_server, own_client):
    whole, seen = numbers(own_client.iterate(large(1))), []
    with own_server.connect(timeout=1) as hasty:
        iterator = hasty.iterate(large(1))
        own_server.stop(signal.SIGKILL)
        with pytest.raises(ws.DeadlineExceededError, match="timeout of 1 seconds"):
            seen.extend(int(row[0]) for row in iterator)
    own_server.start()
    assert seen + numbers(own_client.iterate(large(1), iterator.state())) == whole


@pytest.mark.parametrize("split", ["element", "batch"])
def test_a_restart_is_invisible_to_a_group(own_server, own_client, launch, split):
    dataset = large().batch(2)
    ranks = launch(own_client, dataset, 2, split=split)
    whole = numbers(itertools.chain(*own_client.iterate(dataset, ranks[0].state())))
    seen = []
    for step, parts in enumerate(zip(*ranks, strict=True)):
        seen += numbers(itertools.chain(*parts))
        if step in (3, 70):
            restart(own_server)
    assert seen == whole


def test_after_a_restart_nobody_waits_for_a_rank_that_has_left(tmp_path, launch):
    with Server(tmp_path, "--iterator-memory", "8MiB") as server, server.connect(timeout=20) as own:
        whole = numbers(own.iterate(large(1)))
        stays, leaves = launch(own, large(1), 2, split="none")
        leaves.close()
        seen = numbers(stays, 5)
        restart(server)
        assert seen + numbers(stays) == whole


@pytest.mark.parametrize("lost", [b"WSITERAT", np.full(4, 300).tobytes()], ids=["first", "later"])
@pytest.mark.parametrize("world_size", [1, 2])
def test_a_dropped_connection_is_invisible(server, client, launch, lost, world_size):
    whole = numbers(client.iterate(large(1)))
    with LossyProxy(server, lost) as proxy, ws.connect(proxy.address, token=TOKEN) as distant:
        distant.list("none")  # A client only waits for a server that has answered before.
        ranks = launch(distant, large(1), world_size)
        assert numbers(itertools.chain.from_iterable(zip(*ranks, strict=True))) == whole
        assert proxy.lose is None


def test_files_that_change_while_the_server_is_away_are_an_error(own_server, own_client, tmp_path):
    (tmp_path / "lines").write_text("a\n")
    dataset = D.text_lines("lines").repeat().map(lambda line: (line, ws.fill([1 << 14], 0)))
    iterator, seen = own_client.iterate(dataset), set()
    own_server.stop(signal.SIGKILL)
    (tmp_path / "lines").write_text("b\n")
    own_server.start()
    with pytest.raises(ws.FailedPreconditionError, match='"lines" differs'):
        seen.update(line for line, _ in itertools.islice(iterator, 10_000))
    assert seen <= {b"a"}


def test_an_idle_iterator_is_dropped_and_comes_back_when_it_is_read(tmp_path):
    (path := tmp_path / "tokens").write_bytes(np.arange(COUNT).tobytes())
    dataset = D.token_file("tokens", 1, "int64").repeat().map(lambda x: ws.fill([1 << 14], x[0]))
    flags = "--data-root", tmp_path, "--iterator-idle", 0.2
    with Server(tmp_path / "store", *flags) as server, server.connect() as own:

        def is_open():
            return any(os.path.realpath(file) == str(path) for file in server.open_files())

        iterator = own.iterate(dataset)
        seen = numbers(iterator, 3)
        assert is_open()
        wait_until(lambda: not is_open())
        assert seen + numbers(iterator, COUNT - 3) == list(range(COUNT))
