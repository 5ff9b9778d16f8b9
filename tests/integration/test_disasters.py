"""The real server, killed, out of disk space, and on a damaged disk."""

import contextlib
import itertools
import shutil
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import warmstore as ws
from support.arrays import assert_same, assert_same_tensors, flip_bit, random_array
from support.server import Server


def state_at(step):
    return {"w": random_array(np.random.default_rng(step), (step % 50 * 20 + 1, 100))}


def save_in_two_ranks(client, step):
    table = state_at(step)["w"]
    first, second = (client.writer("ranks", step, rank, 2, "launch", timeout=1) for rank in (0, 1))
    first.put("w", table[:, :40], (0, 0), table.shape)
    second.put("w", table[:, 40:], (0, 40), table.shape)
    with ThreadPoolExecutor(2) as pool:
        return min(pool.map(ws.Writer.commit, [first, second]))


def test_200_kills_under_concurrent_saves_lose_nothing_acknowledged(own_server, rng):
    steps, acknowledged, stop = itertools.count(), [], threading.Event()

    def keep_saving(save):
        while not stop.is_set():
            # A new client does not wait for the server to come back.
            with contextlib.suppress(
                ws.UnavailableError, ws.AbortedError, ws.DeadlineExceededError
            ):
                client = own_server.connect(timeout=0.5)
                while not stop.is_set():
                    acknowledged.append(save(client, next(steps)))
            time.sleep(0.002)

    def save(client, step):
        return client.save("run", state_at(step), step)

    with ThreadPoolExecutor(3) as pool:
        savers = [pool.submit(keep_saving, way) for way in (save, save, save_in_two_ranks)]
        try:
            for _ in range(200):
                count, deadline = len(acknowledged), time.monotonic() + 1
                while len(acknowledged) == count and time.monotonic() < deadline:
                    time.sleep(0.001)
                time.sleep(rng.random() / 100)
                own_server.stop(signal.SIGKILL)
                own_server.start()
        finally:
            stop.set()
        for saver in savers:
            saver.result()

    with own_server.connect() as client:
        versions = client.list()
        assert len(acknowledged) >= 200
        assert set(acknowledged) <= {version.ref for version in versions}
        for version in versions:
            assert_same_tensors(client.load(version.ref), state_at(version.step))
        for version in versions:
            client.delete(version.ref)
        client.gc()
    own_server.assert_collected()


@pytest.fixture
def small_disk(tmp_path):
    mount = ["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", tmp_path]
    if subprocess.run(mount, check=False, capture_output=True).returncode != 0:
        pytest.skip("mounting a small file system needs root")
    yield tmp_path
    subprocess.run(["umount", tmp_path], check=True)


def test_a_full_disk_fails_saves_and_nothing_else(small_disk):
    table = np.arange(1 << 18)
    with Server(small_disk / "store") as server, server.connect() as client:
        refs = [client.save("run", {"w": table}) for _ in range(3)]
        with pytest.raises(ws.ResourceExhaustedError, match="No space left"):
            client.save("run", {"w": table})
        with contextlib.suppress(OSError):
            (small_disk / "ballast").write_bytes(bytes(8 << 20))
        with pytest.raises(ws.ResourceExhaustedError, match="No space left"):
            client.save("run", {"w": table[:1]})
        assert [version.ref for version in client.list()] == refs

        server.stop()
        with contextlib.suppress(OSError):
            (small_disk / "more ballast").write_bytes(bytes(8 << 20))
        server.start()
        assert_same(client.load("run")["w"], table)
        client.delete(refs[0])
        assert_same(client.load(client.save("run", {"w": table[:1000]}))["w"], table[:1000])
        assert client.verify() == []


@pytest.mark.local_disk
def test_a_flipped_byte_anywhere_gives_right_data_or_an_error(
    own_server, own_client, rng, tmp_path
):
    table = random_array(rng, (300, 20))
    expected = {own_client.save("run", {"w": table}): table.copy()}
    table[[3, 9]] = 0
    updates = {"w": ([3, 9], table[[3, 9]])}
    expected[own_client.save("run", {}, base="run", row_updates=updates)] = table
    own_client.pin("run@0")
    own_server.stop()

    files = [path for path in own_server.store.rglob("*") if path.is_file() and path.stat().st_size]
    outcomes = set()
    for file, _ in itertools.product(files, range(8)):
        store = shutil.copytree(own_server.store, tmp_path / "copy")
        flip_bit(store / file.relative_to(own_server.store), rng.integers(file.stat().st_size))
        try:
            with ws.open(store) as client:
                assert [version.ref for version in client.list()] == list(expected)
                for ref, array in expected.items():
                    assert_same(client.load(ref)["w"], array)
            outcomes.add("right")
        except (ws.DataLossError, ws.FailedPreconditionError):
            outcomes.add("error")
        shutil.rmtree(store)
    assert outcomes == {"right", "error"}
