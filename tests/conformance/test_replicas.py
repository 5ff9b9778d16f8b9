"""Several replicas in front of one real bucket."""

import contextlib
import itertools
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import warmstore as ws
from support.arrays import assert_same, assert_same_tensors, random_array
from support.replica import connect
from support.server import ROOT, TOKEN
from support.waiting import in_parallel, wait_until

TABLE = np.arange(24, dtype=np.float32).reshape(6, 4)
SHORT_GRACE = "--objects-grace=4"


def state_at(step):
    return {"w": random_array(np.random.default_rng(step), (step % 7 * 9000 + 1, 64))}


@pytest.mark.timeout(3600)
def test_the_integration_tests_pass_against_two_replicas(objects, tmp_path):
    subprocess.run(
        [sys.executable, "-m", "pytest", ROOT / "tests/integration", f"--basetemp={tmp_path}/t"],
        env=os.environ | {"WARMSTORE_TEST_OBJECT_STORE": objects.url},
        check=True,
    )


def test_four_ranks_on_two_replicas_outlive_both(replica, rng):
    replicas = replica(), replica()
    table, dense = random_array(rng, (40_000, 256)), random_array(rng, (300, 300))
    tokens = [f"token{n}" for n in range(len(table))]

    def save(rank):
        client, start = replicas[rank % 2].connect(), 10_000 * rank
        with client.writer("run", 5, rank, 4, "launch", vocabularies={"tokens": tokens}) as writer:
            writer.put("table", table[start : start + 10_000], (start, 0), table.shape)
            writer.put_state({"dense": dense, "step": 5})
        return writer.ref

    assert in_parallel(save, 4) == ["run@5"] * 4
    for old in replicas:
        old.kill_and_wipe()
    client = replica().connect()
    loaded = client.load("run")
    assert loaded.pop("step") == 5
    assert_same_tensors(loaded, {"table": table, "dense": dense})
    rows, _ = client.generate_vocab_remapping(["token7", "new"], ws.StoredVocabulary("run"))
    assert (rows.tolist(), client.verify()) == ([7, -1], [])


def test_of_replicas_that_race_for_a_step_exactly_one_wins(replica):
    clients = [replica().connect() for _ in range(3)]
    for step in range(30):
        results = in_parallel(lambda n, s=step: clients[n].save("run", {"by": np.array(n)}, s), 3)
        (winner,) = (n for n, result in enumerate(results) if result == f"run@{step}")
        assert sum(isinstance(result, ws.AlreadyExistsError) for result in results) == 2
        assert [client.load("run")["by"] for client in clients] == [winner] * 3


def test_a_rank_whose_replica_dies_fails_the_others_and_the_step_is_saved_again(replica):
    doomed, other = replica(), replica()
    client = connect(doomed, other)
    ranks = [client.writer("run", 2, rank, 2, "launch") for rank in (0, 1)]  # One on each.
    doomed.kill_and_wipe()
    results = in_parallel(lambda rank: ranks[rank].commit(), 2)
    assert [type(result) for result in results] == [ws.AbortedError] * 2

    def again(rank):
        with client.writer("run", 2, rank, 2, "launch") as writer:
            writer.put("w", TABLE[3 * rank : 3 * rank + 3], (3 * rank, 0), TABLE.shape)
        return writer.ref

    assert in_parallel(again, 2) == ["run@2"] * 2
    assert_same(client.load("run")["w"], TABLE)


def test_a_rank_that_has_finished_outlives_its_replica(replica, objects, prefix):
    only = replica()
    client = only.connect()
    first = client.writer("run", 1, 0, 2, "launch")
    first.put("w", TABLE[:3], (0, 0), TABLE.shape)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(first.commit)
        wait_until(lambda: any("part.0" in o.key for o in objects.under(f"{prefix}/rounds/")))
        only.kill_and_wipe()
        only.start()
        with replica().connect().writer("run", 1, 1, 2, "launch") as last:
            last.put("w", TABLE[3:], (3, 0), TABLE.shape)
        assert waiting.result() == last.ref == "run@1"
    assert_same(client.load("run")["w"], TABLE)


def test_kills_and_an_outage_lose_nothing_acknowledged(replica, objects, rng):
    replicas = replica(SHORT_GRACE), replica(SHORT_GRACE)
    client, acknowledged, stop = connect(*replicas), [], threading.Event()
    steps = itertools.count()
    client.list()

    def keep_saving(_):
        while not stop.is_set():
            step = next(steps)
            acknowledged.append(client.save("run", state_at(step), step))

    def let_some_pass():
        count = len(acknowledged)
        wait_until(lambda: len(acknowledged) > count + 1 or any(s.done() for s in savers), 60)
        time.sleep(rng.random() / 20)

    with ThreadPoolExecutor(2) as pool:
        savers = [pool.submit(keep_saving, n) for n in range(2)]
        try:
            for victim in rng.choice(replicas, 12):
                let_some_pass()
                victim.kill_and_wipe()
                victim.start()
            let_some_pass()
            objects.process.send_signal(signal.SIGSTOP)
            time.sleep(6)
            objects.process.send_signal(signal.SIGCONT)
            let_some_pass()
        finally:
            stop.set()
        for saver in savers:
            saver.result()

    fresh = replica().connect()
    assert sorted(version.ref for version in fresh.list()) == sorted(acknowledged)
    for version in fresh.list():
        assert_same_tensors(fresh.load(version.ref), state_at(version.step))
    replicas[0].assert_collected(most_files=2 * len(acknowledged))


def test_a_group_goes_on_when_replicas_and_the_bucket_go_away(replica, objects, prefix):
    for part in range(4):
        lines = "".join(f"{n} {'x' * 2000}\n" for n in range(part, 48_000, 4))
        objects.put(f"files/{prefix}/part-{part}.txt", lines.encode())
    flags = f"--data-root=s3://tests/files/{prefix}", "--iterator-memory=16MiB"
    replicas = [replica(*flags), replica(*flags)]
    dataset = ws.Dataset.text_lines("part-*.txt").shuffle(100, seed=1).batch(200)
    mishaps = threading.Barrier(3)

    def train(rank):
        seen, client = [], connect(*replicas[:: 1 - 2 * rank], timeout=120)
        with client.iterate(dataset, group="g", rank=rank, world_size=2, split="batch") as batches:
            for step, batch in enumerate(batches):
                seen.append([int(line.split()[0]) for line in batch])
                assert batches.all_reduce(step, "sum") == 2 * step
                if step % 40 == 39:
                    mishaps.wait(60)
                time.sleep(0.03)
        return seen

    with ThreadPoolExecutor(2) as pool:
        ranks = [pool.submit(train, rank) for rank in range(2)]
        for victim in replicas:
            mishaps.wait(60)
            victim.kill_and_wipe()
            mishaps.wait(60)
            victim.start()
        mishaps.wait(60)
        objects.process.send_signal(signal.SIGSTOP)
        time.sleep(3)
        objects.process.send_signal(signal.SIGCONT)
        mishaps.wait(60)
        batches = [a + b for a, b in zip(*(rank.result() for rank in ranks), strict=True)]
    alone = connect(*replicas).iterate(dataset)
    assert batches == [[int(line.split()[0]) for line in batch] for batch in alone]
    assert sorted(itertools.chain(*batches)) == list(range(48_000))


def test_ranks_of_a_group_on_different_replicas_do_not_wait_for_each_other(replica):
    dataset = ws.Dataset.range(4_000_000).batch(10_000)
    clients = [replica("--iterator-memory=4MiB").connect(timeout=20) for _ in range(2)]
    ranks = [c.iterate(dataset, group="g", rank=r, world_size=2) for r, c in enumerate(clients)]
    batches = [batch for step in zip(*ranks, strict=True) for batch in step]
    assert_same(np.concatenate(batches), np.arange(4_000_000))


def test_what_one_replica_reads_or_builds_on_outlives_a_delete_on_another(replica, rng):
    user, deleter = replica(SHORT_GRACE), replica(SHORT_GRACE)
    client, table = user.connect(), random_array(rng, (200_000, 64))
    for name in ("read", "base"):
        client.save(name, {"w": table})
    batches = client.iterate(ws.Dataset.from_bundle("read", "w").batch(1000))
    first = next(batches)
    writer = client.writer("derived", 0, 0, 1, "launch", base="base")
    writer.put("late", table)
    unused = client.save("unused", {"w": TABLE})
    files = len(user.stored_files())
    for ref in ("read@0", "base@0", unused):
        deleter.connect().delete(ref)
    user.assert_collected(most_files=files - 4)  # Three manifests and one data file.
    time.sleep(6)

    assert_same(np.concatenate([first, *batches]), table)
    writer.commit()
    assert_same_tensors(deleter.connect().load("derived"), {"w": table, "late": table})
    user.assert_collected(most_files=3)


def test_a_replica_that_has_slept_cannot_commit_what_has_been_collected(replica):
    sleeper, other = replica("--objects-grace=1"), replica("--objects-grace=1")
    base = other.connect().save("run", {"w": TABLE})
    writer = sleeper.connect().writer("run", 1, 0, 1, "launch", base=base)
    sleeper.process.send_signal(signal.SIGSTOP)
    other.connect().delete(base)
    other.assert_collected()
    sleeper.process.send_signal(signal.SIGCONT)
    with pytest.raises(ws.AbortedError, match="was collected"):
        writer.commit()
    assert other.connect().list() == []


def test_saves_deletes_and_collection_on_several_replicas_harm_no_version(replica):
    replicas = [replica(SHORT_GRACE) for _ in range(3)]
    end = time.monotonic() + 12

    def evolve(number):
        rng, client, name = np.random.default_rng(number), connect(*replicas), f"run{number}"
        state = {key: random_array(rng, (300, 64)) for key in "abcd"}
        client.set_retention(name, keep_last=1)
        client.save(name, state)
        while time.monotonic() < end:
            new, patched = rng.choice(list(state), 2, replace=False).tolist()
            state[new], state[patched][5] = random_array(rng, (300, 64)), rng.random(64)
            update = {patched: ([5], state[patched][5:6])}
            client.save(name, {new: state[new]}, base=name, row_updates=update)
            if rng.random() < 0.2:
                client.gc()
            assert_same_tensors(dict(sorted(client.load(name).items())), state)
        return "done"

    assert in_parallel(evolve, 3) == ["done"] * 3
    replicas[0].assert_collected(most_files=3 * 12)
    assert replica().connect().verify() == []


def test_ranks_may_rewind_at_once_on_different_replicas(replica):
    clients = [replica().connect() for _ in range(2)]
    for step in range(8):
        clients[0].save("run", {"w": np.array(step)})
    results = in_parallel(lambda n: clients[n % 2].rewind("run@2"), 4)
    assert all(isinstance(result, list) for result in results), results
    versions = clients[1].list()
    assert [v.step for v in versions if v.name == "run"] == [0, 1, 2]
    assert sorted(int(clients[0].load(v.ref)["w"]) for v in versions) == list(range(8))


def test_a_large_load_is_spread_over_the_replicas_and_fails_over(replica):
    replicas = replica(), replica()
    state = {"table": np.arange(130 << 20, dtype=np.int32).reshape(-1, 130), "step": np.array(3)}
    client = connect(*replicas)
    client.save("run", state)
    before = [server.bytes_read() for server in replicas]
    assert_same_tensors(client.load("run"), state)
    assert all(s.bytes_read() - b > 200 << 20 for s, b in zip(replicas, before, strict=True))
    replicas[0].kill_and_wipe()
    assert_same_tensors(client.load("run"), state)


def test_the_part_of_a_rank_that_has_died_completes_no_later_save(replica, objects, prefix):
    server = replica()
    script = f"""
import numpy as np, warmstore as ws
with ws.connect("{server.address}", token="{TOKEN}").writer("run", 1, 0, 2, "launch") as writer:
    writer.put("w", np.array([1]), [0], [2])
"""

    def is_posted(name):
        return lambda: any(name in posted.key for posted in objects.under(f"{prefix}/rounds/"))

    with subprocess.Popen([sys.executable, "-c", script]) as dying:
        wait_until(is_posted("part.0"))
        dying.kill()
    wait_until(is_posted("left.0"))
    client = replica().connect()

    def again(rank):
        time.sleep(1 - rank)
        with client.writer("run", 1, rank, 2, "launch") as writer:
            writer.put("w", np.array([2]), [rank], [2])

    assert in_parallel(again, 2) == [None, None]
    assert client.load("run")["w"].tolist() == [2, 2]


@contextlib.contextmanager
def held_up(proxy, call, entries_first):
    """Runs `call`, whose replica's next log entry after `entries_first` waits for the block."""
    entries, is_waiting, may_go = itertools.count(), threading.Event(), threading.Event()

    def hold(request, forward):
        if request.command == "PUT" and "/log/" in request.path and next(entries) == entries_first:
            is_waiting.set()
            may_go.wait(60)
        return forward()

    proxy.handle = hold
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(call)
        assert is_waiting.wait(30)
        try:
            yield running
        finally:
            may_go.set()


def test_a_slow_rewind_brings_back_no_deleted_version(replica, proxy):
    slow, other = replica(via=proxy.url).connect(), replica().connect()
    for _ in range(3):
        other.save("run", {"w": TABLE})
    with held_up(proxy, lambda: slow.rewind("run@0"), 1) as rewind:
        assert other.restore("run~1") == ["run@2"]
        other.delete("run@1")
    assert isinstance(rewind.exception(), ws.AbortedError)
    assert [version.ref for version in slow.list()] == ["run@0", "run@2"]


def test_slow_retention_spares_the_step_that_a_rewind_has_kept(replica, proxy):
    slow, other = replica(via=proxy.url).connect(), replica().connect()
    other.set_retention("run", keep_last=2)
    for _ in range(2):
        other.save("run", {"w": TABLE})
    with held_up(proxy, lambda: slow.save("run", {"w": TABLE}), 1):
        other.rewind("run@0")
    assert other.latest("run") == "run@0"


def test_a_slow_committer_does_not_repeat_a_commit_that_has_been_deleted(replica, proxy):
    slow, taker = replica(via=proxy.url).connect(), replica()
    other = taker.connect()
    first, last = other.writer("run", 5, 0, 2, "launch"), slow.writer("run", 5, 1, 2, "launch")
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(first.commit)
        wait_until(lambda: any("part.0" in o.key for o in taker.stored_files(["rounds"])))
        taker.process.send_signal(signal.SIGSTOP)  # So that the slow one begins the commit.
        with held_up(proxy, last.commit, 0) as late:
            taker.process.send_signal(signal.SIGCONT)
            other.delete(waiting.result())
    assert (late.result(), slow.list()) == ("run@5", [])
