"""`warmstore copy`."""

import json

import grpc
import numpy as np
import pytest

import warmstore as ws
from support.arrays import assert_same, random_array
from support.stubs import AUTHORIZATION, channel_to


def test_a_copy_holds_all_that_the_version_does(server, client, name, own_server, tmp_path, rng):
    (tmp_path / "tokenizer").mkdir()
    (tmp_path / "tokenizer/vocab.json").write_text('{"a": 0, "Ġb": 1, "<|endoftext|>": 2}')
    table, large = random_array(rng, (3, 4)), random_array(rng, (2_000_000,))
    state = {"model": {"in": table, "out": table, "large": large}, "step": 7, "none": large[:0]}
    state["names"] = np.array([b"x", b"", b"yz"], object)
    dataset = ws.Dataset.range(9).shuffle(9)
    batches = client.iterate(dataset)
    next(batches)
    vocabularies = {"tokens": ws.read_vocabulary(tmp_path / "tokenizer"), "ids": np.arange(3)}
    client.save(name, state, 4, vocabularies=vocabularies)
    update = {"model/large": ([5], large[:1])}
    extras = {"iterators": {"data": batches}, "metadata": {"loss": 0.5}}
    ref = client.save(name, {}, base=name, row_updates=update, **extras)

    assert server.run("copy", name, "--to-server", own_server.address).stdout.startswith(
        f"copied {ref}"
    )
    shown = [json.loads(s.run("show", ref, "--json").stdout) for s in (server, own_server)]
    for version in shown:
        del version["committed"]
    assert shown[0] == shown[1]
    with own_server.connect() as other:
        loaded = other.load(ref)
        large[5] = large[0]
        assert_same(loaded["model"]["large"], large)
        assert_same(loaded["names"], state["names"])
        assert (loaded["step"], loaded["model"]["in"] is loaded["model"]["out"]) == (7, True)
        assert list(other.iterate(dataset, resume=(ref, "data"))) == list(batches)
        stored = ws.StoredVocabulary(ref, "tokens")
        assert other.generate_vocab_remapping(["Ġb"], stored)[0].tolist() == [1]


def test_copying_again_only_adds_what_is_new(own_server, own_client, tmp_path):
    def copy(*arguments):
        return own_server.run("copy", *arguments, "--to-store", tmp_path / "other")

    for step in range(3):
        own_client.save("run", {"w": np.array(step)})
    own_client.rewind("run@1")
    assert "left run~1@2" in copy("--all").stderr
    own_client.save("run", {"w": np.array(9)})
    assert copy("--all").returncode == copy("run~1", "--name", "old").returncode == 0
    assert copy("run", "--all", "--name", "twin").returncode == 0
    assert "run@2 already exists" in copy("run~1", "--name", "run").stderr
    assert "no bundle" in copy("absent", "--all").stderr
    with ws.open(tmp_path / "other") as other:
        found = {version.ref: int(other.load(version.ref)["w"]) for version in other.list()}
    steps = {"0": 0, "1": 1, "2": 9}
    assert found == {"old@2": 2} | {f"{n}@{s}": steps[s] for n in ("run", "twin") for s in steps}


def test_a_copied_vocabulary_must_be_sound(server, name, pb):
    info = {"name": "ids", "kind": pb.KIND_VOCABULARY, "dtype": pb.DTYPE_INT64, "shape": [1]}
    request = pb.SaveRequest(name=name, is_copy=True, commit=True, frame={"payload": bytes(8)})
    request.tensors.add(info=info | {"layout": {"roles": {"eos": 5}}})
    with channel_to(server) as channel, pytest.raises(grpc.RpcError, match="do not fit together"):
        pb.BundleServiceStub(channel).Save(iter([request]), metadata=AUTHORIZATION)
