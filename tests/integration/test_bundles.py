import collections
import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import warmstore as ws
from support.arrays import (
    FIXED_WIDTH,
    assert_same,
    assert_same_tensors,
    random_array,
    random_cuts,
    sliced,
)

ONE = {"w": np.ones(2, np.float32)}


@pytest.mark.parametrize("dtype", [*FIXED_WIDTH, object], ids=str)
def test_every_dtype_and_rank_comes_back(client, name, rng, dtype):
    shapes = [(), (0,), (3, 0, 2), (5,), (4, 3), (2, 3, 1, 2, 2)]
    tensors = {str(shape): random_array(rng, shape, dtype) for shape in shapes}
    client.save(name, tensors)
    loaded = client.load(name)
    assert list(loaded) == list(tensors)
    assert_same_tensors(loaded, tensors)


@pytest.mark.parametrize("seed", range(40))
def test_any_part_reads_back_however_the_tensor_was_cut(client, name, seed):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(1, [300, 40, 6][: rng.integers(1, 4)]).tolist())
    array = random_array(rng, shape, [np.float32, np.uint8, np.complex128, object][seed % 4])
    client.save(name, {"w": sliced(array, random_cuts(rng, shape))})
    assert_same(client.load(name)["w"], array)
    for _ in range(5):
        index = tuple(slice(*sorted(rng.integers(0, length + 1, 2))) for length in shape)
        assert_same(client.read(name, "w", index), array[index])
        rows = rng.integers(0, shape[0], rng.integers(0, 20))
        assert_same(client.gather(name, "w", rows), array[rows])


@pytest.mark.parametrize(
    "index", [..., 1, -1, np.s_[::-2], np.s_[..., 1], np.s_[1, 2, 3], np.s_[5:99, ::3], np.s_[2:1]]
)
def test_read_indexes_as_numpy_does(client, name, index):
    array = np.arange(6 * 5 * 4).reshape(6, 5, 4)
    client.save(name, {"w": array})
    assert_same(client.read(name, "w", index), array[index])


def test_arrays_are_saved_by_value_whatever_their_layout(client, name):
    base = np.arange(24, dtype=np.int32).reshape(4, 6)
    tensors = {
        "transposed": base.T,
        "strided": base[::2, ::-1],
        "big-endian": base.astype(">i4"),
        "broadcast": np.broadcast_to(base[0], (3, 6)),
    }
    client.save(name, tensors)
    assert_same_tensors(client.load(name), {k: v.astype(np.int32) for k, v in tensors.items()})


def test_text_comes_back_as_utf8_bytes(client, name):
    client.save(
        name, {"u": np.array(["é", ""]), "s": np.array([b"ab"]), "o": np.array("x", object)}
    )
    loaded = {key: value.tolist() for key, value in client.load(name).items()}
    assert loaded == {"u": ["é".encode(), b""], "s": [b"ab"], "o": b"x"}


def test_the_saved_structure_comes_back(client, name):
    moments = collections.namedtuple("Moments", "mu nu")
    plain = {7: None, (1, "a"): [True, 2**80, -1.5, "é", b"\xff", (), {}], "7x": (0.9, 0.999)}
    client.save(name, {"layers": [{"w": np.arange(2)}], "opt": moments(np.arange(3), 1), **plain})
    loaded = client.load(name)
    assert loaded.pop("layers")[0]["w"].tolist() == [0, 1]
    assert (loaded["opt"].mu.tolist(), loaded.pop("opt").nu) == ([0, 1, 2], 1)
    assert repr(loaded) == repr(plain)
    assert list(client.info(name).tensors) == ["layers/0/w", "opt/mu"]
    assert list(client.load(name, names=["opt/mu"])) == ["opt/mu"]


def test_names_are_any_utf8(client, name):
    tensors = {key: np.array(len(key)) for key in ["", "a/../b", "naïve\n", "\0", "層" * 1000]}
    client.save(name, tensors)
    assert_same_tensors(client.load(name), tensors)


def test_tied_tensors_are_stored_once(client, name):
    table = np.arange(1000, dtype=np.float32)
    client.save(name, {"embedding": table, "head": table})
    info = client.info(name)
    assert (info.byte_size, info.tensors["head"].alias_of) == (table.nbytes, "embedding")
    loaded = client.load(name)
    assert loaded["head"] is loaded["embedding"]
    assert_same(client.gather(name, "head", [5]), table[[5]])


def test_into_fills_the_callers_tensors(client, name, rng):
    w, v = random_array(rng, (6, 4)), random_array(rng, (4, 6))
    client.save(name, {"w": w, "v": v, "step": 3, "opt": {0: {"m": w * 0}}, "other": 1})
    state = {"w": np.empty_like(w), "v": np.empty_like(w).T, "step": 0, "opt": {}}
    targets = dict(state)
    assert client.load(name, into=state) is state
    assert_same(targets["w"], w)
    assert_same(targets["v"], v)
    assert (state["step"], list(state["opt"]), "other" in state) == (3, [0], False)

    part = np.empty((2, 3), np.float32)
    client.load(name, into={"w": ws.Sliced(w.shape, [((4, 1), part)])})
    assert_same(part, w[4:, 1:])


@pytest.mark.parametrize(
    ("target", "error", "message"),
    [
        ({"b": np.zeros(3, np.float32)}, ws.InvalidArgumentError, r"shape \(2,\).* \(3,\)"),
        ({"b": np.zeros(2, np.int32)}, ws.InvalidArgumentError, "float32.*int32"),
        ({"b": np.broadcast_to(np.float32(0), 2)}, ws.InvalidArgumentError, "read-only"),
        ({"c": np.zeros(2, np.float32)}, ws.NotFoundError, '"c"'),
        ({"step": 0}, ws.NotFoundError, "'step'"),
    ],
)
def test_into_changes_nothing_unless_all_fits(client, name, target, error, message):
    client.save(name, {"a": np.ones(2, np.float32), "b": np.ones(2, np.float32)})
    first = np.zeros(2, np.float32)
    with pytest.raises(error, match=message):
        client.load(name, into={"a": first} | target)
    assert not first.any()


def test_steps_and_refs(client, name):
    assert client.latest(name) is None
    refs = [client.save(name, ONE, step) for step in (None, 10, 2, None)]
    assert refs == [f"{name}@{step}" for step in (0, 10, 2, 11)]
    assert [version.step for version in client.list(name)] == [0, 2, 10, 11]
    with pytest.raises(ws.AlreadyExistsError, match=f"{name}@2"):
        client.save(name, ONE, step=2)
    with pytest.raises(ws.InvalidArgumentError, match="needs a step"):
        client.delete(name)
    client.delete(f"{name}@11")
    assert client.latest(name) == f"{name}@10"
    with pytest.raises(ws.NotFoundError, match=f"the latest is {name}@10"):
        client.load(f"{name}@11")


def test_vocabularies_and_metadata_are_kept(client, name):
    words = ws.Vocabulary(["a", b"\xff", ""], leading_rows=2, oov_buckets=1)
    metadata = {"loss": np.float32(0.5), "worst": math.inf, "tags": ["a", {"b": None}]}
    client.save(name, ONE, vocabularies={"tokens": words, "ids": [3, -1]}, metadata=metadata)
    info = client.info(name)
    assert info.metadata == metadata
    assert info.vocabularies["tokens"] == ws.VocabularyInfo(3, 2, 1, [])
    assert client.vocabulary(name) == [b"a", b"\xff", b""]
    assert client.vocabulary(name, "ids").tolist() == [3, -1]
    assert list(client.load(name)) == ["w"]


def test_more_tensors_than_a_message_holds(client, name):
    tensors = {f"{'layer/' * 30}{i}": np.array([i]) for i in range(30_000)}
    client.save(name, tensors)
    assert [int(value[0]) for value in client.load(name).values()] == list(range(30_000))


def test_concurrent_saves_each_get_their_own_step(client, name):
    with ThreadPoolExecutor(8) as pool:
        refs = list(pool.map(lambda i: client.save(name, {"i": np.array(i)}), range(32)))
    assert [int(client.load(ref)["i"]) for ref in refs] == list(range(32))


def test_deleting_gives_the_space_back(own_server, own_client):
    own_client.delete(own_client.save("run", ONE))
    own_server.assert_collected()
