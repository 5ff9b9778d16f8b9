"""Several ranks save one version."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import warmstore as ws
from support.arrays import assert_same, grid, random_array, random_cuts
from support.proxy import LossyProxy
from support.server import TOKEN
from support.waiting import in_parallel, wait_until

TABLE = np.arange(24, dtype=np.float32).reshape(6, 4)
LARGE = np.zeros(1 << 20, np.float32)


def together(client, name, jobs, attempt="launch", **options):
    """Runs each job as one rank, and gives each rank's ref or exception."""

    def run(rank):
        with client.writer(name, 1, rank, len(jobs), attempt, **options) as writer:
            jobs[rank](writer)
        return writer.ref

    return in_parallel(run, len(jobs))


def rows(start, stop, table=TABLE):
    return lambda writer: writer.put("w", table[start:stop], (start, 0), table.shape)


@pytest.mark.parametrize("seed", range(10))
def test_any_cut_on_any_ranks_loads_in_any_other(client, name, seed):
    rng = np.random.default_rng(seed)
    array = random_array(rng, rng.integers(1, 30, 3), [np.float32, object][seed % 2])
    cells, world_size = grid(array.shape, random_cuts(rng, array.shape)), rng.integers(1, 6)

    def job(rank):
        parts = [([s.start for s in cell], array[cell]) for cell in cells[rank::world_size]]
        return lambda writer: [writer.put("w", part, at, array.shape) for at, part in parts]

    assert set(together(client, name, [job(rank) for rank in range(world_size)])) == {f"{name}@1"}
    for cell in grid(array.shape, random_cuts(rng, array.shape)):
        part = np.empty_like(array[cell])
        client.load(name, into={"w": ws.Sliced(array.shape, [([s.start for s in cell], part)])})
        assert_same(part, array[cell])


def test_nothing_shows_until_the_last_rank_has_finished(client, name):
    first, last = (client.writer(name, 1, rank, 2, "launch") for rank in (0, 1))
    buffer = TABLE[:3].copy()
    first.put("w", buffer, (0, 0), TABLE.shape)
    buffer[:] = TABLE[3:]  # A put has no more use for its tensor.
    last.put("w", buffer, (3, 0), TABLE.shape)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(first.commit)
        with pytest.raises(TimeoutError):
            waiting.result(0.2)
        assert client.latest(name) is None
        assert last.commit() == waiting.result()
    assert_same(client.load(name)["w"], TABLE)


def test_what_ranks_share_is_stored_once_and_their_states_merge(own_server, own_client):
    def job(rank):
        state = {"model": {"dense": LARGE, f"stage{rank}": TABLE + rank}, "step": 7}
        return lambda writer: writer.put_state(state)

    together(own_client, "run", [job(0), job(1), job(2)], vocabularies={"tokens": ["a"]})
    assert own_server.stored_bytes() < 1.01 * LARGE.nbytes
    loaded = own_client.load("run")
    assert (list(loaded["model"]), loaded["step"]) == (["dense", "stage0", "stage1", "stage2"], 7)
    assert own_client.vocabulary("run") == [b"a"]


def test_ranks_update_their_own_rows_of_a_base(client, name):
    base = client.save(name, {"w": TABLE})
    jobs = [lambda w, row=row: w.put_rows("w", [row], -TABLE[[row]]) for row in (5, 1)]
    together(client, name, jobs, base=base)
    assert_same(client.load(name)["w"], TABLE * np.float32([1, -1, 1, 1, 1, -1])[:, None])


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (rows(4, 6), '"w".*cover'),
        (rows(2, 6), '"w".*overlap'),
        (rows(0, 3, TABLE + 1), r'"w": ranks 0 and 1 overlap at \[0:3, 0:4\]'),
        (rows(3, 6, TABLE.astype(int)), '"w" is float32 .* on rank 0, but int64 .* on rank 1'),
        (rows(3, 7, np.zeros((7, 4), "f4")), r"\[6, 4\] on rank 0, but float32 \[7, 4\]"),
        (lambda writer: writer.put("step", 2), 'disagree about the value of "step"'),
    ],
)
def test_parts_that_make_no_whole_are_refused_on_every_rank(
    own_server, own_client, second, message
):
    def first(writer):
        rows(0, 3)(writer)
        writer.put("step", 1)

    for error in together(own_client, "run", [first, second]):
        with pytest.raises(ws.InvalidArgumentError, match=message):
            raise error
    own_server.assert_collected()


def test_a_rank_that_raises_fails_the_others_and_the_step_can_be_saved_again(
    own_server, own_client
):
    def fail(writer):
        writer.put("large", LARGE)
        raise RuntimeError("out of tea")

    aborted, own = together(own_client, "run", [rows(0, 3), fail])
    assert (type(aborted), type(own)) == (ws.AbortedError, RuntimeError)
    assert "rank 1: it raised RuntimeError('out of tea')" in str(aborted)
    own_server.assert_collected()
    assert together(own_client, "run", [rows(0, 3), rows(3, 6)]) == ["run@1"] * 2


def test_a_second_try_never_meets_a_first(client, name):
    client.writer(name, 1, 0, 2, "launch").abort()
    second_try = client.writer(name, 1, 0, 2, "launch")
    with pytest.raises(ws.AbortedError, match="rank 0"):
        client.writer(name, 1, 1, 2, "launch")
    second_try.abort()


def test_a_rank_that_dies_fails_the_others(own_server, own_client):
    script = f"""
import numpy as np, os, warmstore as ws
writer = ws.connect("{own_server.address}", token="{TOKEN}").writer("run", 1, 1, 2, "launch")
writer.put("large", np.zeros(1 << 20))
os.kill(os.getpid(), 9)
"""
    survivor = own_client.writer("run", 1, 0, 2, "launch")
    survivor.put("mine", LARGE)
    subprocess.run([sys.executable, "-c", script], check=False)
    wait_until(lambda: own_server.stored_files() == [])
    with pytest.raises(ws.AbortedError, match="rank 1 went away"):
        survivor.commit()


def test_a_rank_that_never_joins_fails_the_others_at_the_deadline(own_server, own_client):
    writer = own_client.writer("run", 1, 0, 2, "launch", timeout=0.2)
    writer.put("mine", LARGE)
    with pytest.raises(ws.DeadlineExceededError, match=r"rank 1 \(never joined\)"):
        writer.commit()
    own_server.assert_collected()
    assert together(own_client, "run", [rows(0, 3), rows(3, 6)]) == ["run@1"] * 2


def test_a_rank_of_an_earlier_launch_contributes_nothing(client, name):
    stale = client.writer(name, 1, 1, 2, "launch-1", timeout=0.2)
    rows(3, 6, -TABLE)(stale)
    together(client, name, [rows(0, 3), rows(3, 6)], "launch-2")
    with pytest.raises(ws.DeadlineExceededError):
        stale.commit()
    assert_same(client.load(name)["w"], TABLE)
    with pytest.raises(ws.AlreadyExistsError):
        client.writer(name, 1, 0, 2, "launch-2")


@pytest.mark.parametrize(
    ("rank", "world_size", "message"),
    [(0, 2, "two processes are rank 0"), (1, 3, "world_size 3"), (2, 2, "no rank 2")],
)
def test_ranks_that_do_not_fit_are_refused(client, name, rank, world_size, message):
    first = client.writer(name, 1, 0, 2, "launch")
    with pytest.raises(ws.InvalidArgumentError, match=message):
        client.writer(name, 1, rank, world_size, "launch")
    first.abort()


@pytest.mark.local_disk
def test_a_restart_of_the_server_is_a_clear_failure(own_server, own_client):
    writer = own_client.writer("run", 1, 0, 2, "launch")
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(writer.commit)
        own_server.stop(9)
        own_server.start()
        assert isinstance(waiting.exception(), ws.AbortedError | ws.UnavailableError)
    assert together(own_client, "run", [rows(0, 3), rows(3, 6)]) == ["run@1"] * 2


@pytest.mark.parametrize("call", ["save", "writer", "warm_start"])
def test_a_lost_reply_is_harmless(server, client, name, call):
    source = client.save(f"source-{name}"[:-1], {"w": TABLE}, vocabularies={"tokens": range(6)})
    with (
        LossyProxy(server, name.encode()) as proxy,
        ws.connect(proxy.address, token=TOKEN) as lossy,
    ):
        lossy.info(source)
        if call == "save":
            lossy.save(name, {"w": TABLE})
        elif call == "writer":
            assert together(lossy, name, [rows(0, 3), rows(3, 6)]) == [f"{name}@1"] * 2
        else:
            lossy.warm_start(source, name, range(6))
        assert proxy.lose is None
    assert len(client.list(name)) == 1
    assert_same(client.load(name)["w"], TABLE)


def test_ranks_in_cpp_commit_their_slices_and_positions_together(own_server):
    printed = in_parallel(lambda rank: own_server.run_example("ranks", rank), 2)
    assert printed == ["ranks@1 goes on with [6, 7, 8]\n", "ranks@1 goes on with [9, 10, 11]\n"]
    with own_server.connect() as client:
        assert client.read("ranks", "seen").tolist() == [[0, 1, 2], [3, 4, 5]]
