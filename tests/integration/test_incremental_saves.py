import subprocess
import sys

import numpy as np
import pytest

import warmstore as ws
from support.arrays import assert_same, assert_same_tensors, random_array, random_cuts, sliced

TABLE = np.arange(24, dtype=np.float32).reshape(6, 4)
ROW = np.ones((1, 4), np.float32)


@pytest.mark.parametrize("seed", range(4))
def test_random_histories_agree_with_a_model(own_server, own_client, seed):
    rng, client, model = np.random.default_rng(seed), own_client, {}

    def whole():
        shape = rng.integers(1, [400, 30, 3][: rng.integers(1, 4)])
        return random_array(rng, shape, rng.choice(["f4", "u1", "c16"]))

    for step in range(120):
        base = str(rng.choice(list(model)[-3:])) if model else None
        tensors = dict(model.get(base, {}))
        given = {name: whole() for name in "abc" if not base or rng.random() < 0.05}
        updates = {}
        for name in sorted(tensors.keys() - given.keys())[: rng.integers(3)]:
            ids = rng.permutation(len(tensors[name]))[: rng.integers(0, 12)]
            array = tensors[name] = tensors[name].copy()
            array[ids] = random_array(rng, (len(ids), *array.shape[1:]), array.dtype)
            updates[name] = ids, array[ids]
        cut = {name: sliced(array, random_cuts(rng, array.shape)) for name, array in given.items()}
        model[client.save("run", cut, step, base=base, row_updates=updates)] = tensors | given

        if len(model) > 1 and rng.random() < 0.7:
            client.delete(doomed := str(rng.choice(list(model))))
            del model[doomed]
        if step % 40 == 39:
            client.gc()
            own_server.stop(9)
            own_server.start()
        ref = str(rng.choice(list(model)))
        assert_same_tensors(client.load(ref), model[ref])
        array = model[ref]["a"]
        rows = rng.integers(0, len(array), 20)
        box = tuple(slice(*sorted(rng.integers(0, length + 1, 2))) for length in array.shape)
        assert_same(client.gather(ref, "a", rows), array[rows])
        assert_same(client.read(ref, "a", box), array[box])
    assert client.verify() == []


@pytest.mark.parametrize("changed", [2, 200])
def test_a_long_chain_stays_cheap_to_write_and_to_read(own_server, own_client, rng, changed):
    table = random_array(rng, (20_000, 64))
    own_client.save("run", {"w": table})
    own_client.set_retention("run", keep_last=1)
    written = own_server.bytes_written()
    for _ in range(200):
        ids = rng.choice(len(table), changed, replace=False)
        table[ids] = random_array(rng, (changed, 64))
        own_client.save("run", {}, base="run", row_updates={"w": (ids, table[ids])})
    assert (own_server.bytes_written() - written) / 200 < 0.05 * table.nbytes
    own_server.assert_collected(most_files=69)

    read = own_server.bytes_read()
    assert_same(own_client.load("run")["w"], table)
    assert own_server.bytes_read() - read < 1.6 * table.nbytes
    remapped = own_client.load_and_remap_matrix("run", "w", ids, [5, 3], max_rows_in_memory=7)
    assert_same(remapped, table[ids][:, [5, 3]])


def test_the_structure_and_all_else_but_the_metadata_is_inherited(client, name):
    state = {"model": {"body": TABLE, "head": TABLE + 1}, "step": 1, "old": TABLE + 2}
    extras = {"vocabularies": {"tokens": ["a"]}, "files": {"f": b"x"}, "metadata": {"loss": 1}}
    client.save(name, state, **extras)
    client.save(name, {"model": {"head": ROW}, "step": 2, "old": None}, base=name)
    client.save(name, {"model/body": -TABLE, "extra": ROW}, base=name)
    loaded, info = client.load(name), client.info(name)
    assert_same_tensors(loaded.pop("model"), {"body": -TABLE, "head": ROW})
    assert (list(loaded), loaded["step"], loaded["old"]) == (["step", "old", "extra"], 2, None)
    assert (list(info.vocabularies), info.files, info.metadata) == (["tokens"], ["f"], {})


def test_tied_tensors_change_together(client, name):
    client.save(name, {"emb": TABLE, "head": TABLE})
    client.save(name, {}, base=name, row_updates={"head": ([2], ROW)})
    assert_same(client.gather(name, "emb", [2]), ROW)
    client.save(name, {"head": -TABLE}, base=name)
    assert_same_tensors(client.load(name), {"emb": -TABLE, "head": -TABLE})
    client.save(name, {"emb": TABLE + 1, "head": ROW}, base=name)
    assert_same_tensors(client.load(name), {"emb": TABLE + 1, "head": ROW})


@pytest.mark.parametrize(
    ("updates", "error", "message"),
    [
        ({"w": ([6], ROW)}, ws.InvalidArgumentError, '"w": row 6 is updated, but it has 6 rows'),
        ({"w": ([-1], ROW)}, ws.InvalidArgumentError, "row -1"),
        ({"w": ([3, 3], TABLE[:2])}, ws.InvalidArgumentError, "3 follows 3"),
        ({"w": ([0, 1], ROW)}, ws.InvalidArgumentError, "2 ids need as many rows"),
        ({"w": ([0], ROW[:, :3])}, ws.InvalidArgumentError, r"float32 \[1, 3\]"),
        ({"w": ([0], ROW.astype(float))}, ws.InvalidArgumentError, "float64"),
        ({"v": ([0], ROW)}, ws.NotFoundError, '"v"'),
    ],
)
def test_bad_row_updates_save_nothing(client, name, updates, error, message):
    base = client.save(name, {"w": TABLE})
    with pytest.raises(error, match=message):
        client.save(name, {}, base=base, row_updates=updates)
    with pytest.raises(ws.InvalidArgumentError, match="needs a base"):
        client.save(name, {}, row_updates={"w": ([0], ROW)})
    assert client.latest(name) == base


@pytest.mark.parametrize("indexes", [[], [("w", 0)]])
def test_a_vocabulary_cannot_change_under_its_table(client, name, indexes):
    old = ws.Vocabulary(list("abcdef"), indexes=indexes)
    client.save(name, {"w": TABLE, "dense": ROW}, vocabularies={"tokens": old})
    client.save(name, {"dense": ROW}, base=name, vocabularies={"tokens": list("abcdef")})
    changed = {"base": name, "vocabularies": {"tokens": list("fedcba")}}
    for updates in (None, {"w": ([0], ROW)}):
        with pytest.raises(ws.FailedPreconditionError, match='"tokens" changes, but "w"'):
            client.save(name, {}, row_updates=updates, **changed)
    client.save(name, {"w": TABLE[::-1]}, **changed)
    assert client.info(name).vocabularies["tokens"].indexes == indexes


def test_a_stored_vocabulary_is_saved_again_with_its_layout(client, name):
    vocabulary = ws.Vocabulary([7, 8], leading_rows=4, indexes=[("w", 0)])
    first = client.save(name, {"w": TABLE}, vocabularies={"ids": vocabulary})
    client.save(name, {"w": -TABLE}, vocabularies={"ids": ws.StoredVocabulary(first)})
    assert client.info(name).vocabularies == client.info(first).vocabularies


class TestSaveAsync:
    def test_saves_the_state_as_it_was_at_the_call_and_in_order(self, client, name):
        state = {"w": np.zeros((3000, 1000), np.float32), "step": 0}
        state["view"] = state["w"][::2, 0]
        futures = []
        for step in range(4):
            futures.append(client.save_async(name, state, metadata={"step": step}))
            state["w"] += 1
            state["step"] += 1
        for step, future in enumerate(futures):
            loaded = client.load(future.result())
            assert (future.result(), loaded["step"]) == (f"{name}@{step}", step)
            assert (loaded["w"] == step).all()
            assert (loaded["view"] == step).all()

    def test_a_failure_is_raised_once_by_whatever_comes_first(self, server, name):
        client = server.connect()
        client.save(name, {}, step=0)
        with pytest.raises(ws.AlreadyExistsError):
            client.save_async(name, {}, step=0).result()
        for later in (client.save, client.save_async, lambda *_: client.close()):
            client.save_async(name, {}, step=0)
            with pytest.raises(ws.AlreadyExistsError, match="earlier save_async"):
                later(name, {})

    @pytest.mark.parametrize(("step", "status"), [(1, 0), (0, 1)])
    def test_the_interpreter_waits_and_tells_of_a_failure(self, tmp_path, step, status):
        script = f"""
import numpy as np, warmstore as ws
client = ws.open("store")
client.save("run", {{}})
client.save_async("run", {{"w": np.ones(1 << 24)}}, step={step})
"""
        command = [sys.executable, "-c", script]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
        assert (result.returncode, b"run@0 already exists" in result.stderr) == (status, status)
        with ws.open(tmp_path / "store") as client:
            assert client.latest("run") == f"run@{step}"
