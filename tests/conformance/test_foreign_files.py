"""Files that are imported through their own Python libraries."""

import json
import pickle
from pathlib import Path

import keras
import numpy as np
import pytest
import torch
import torch.distributed.checkpoint as dcp

import warmstore as ws
from support.arrays import assert_same

STATE = {"w": torch.arange(6.0).reshape(2, 3).T, "half": torch.ones(2, dtype=torch.bfloat16)}


def assert_holds_state(client, ref):
    loaded = client.load(ref, framework="torch")
    assert all(torch.equal(loaded[key], value) for key, value in STATE.items())
    return loaded


def test_a_pytorch_file(client, name, tmp_path):
    state = STATE | {"opt": {0: {"lr": 0.1}}}
    torch.save(state, tmp_path / "model.pt")
    loaded = assert_holds_state(client, client.import_checkpoint(tmp_path / "model.pt", name))
    assert loaded["opt"] == state["opt"]


def test_pytorch_shards(client, name, tmp_path):
    for key, value in STATE.items():
        torch.save({key: value}, tmp_path / f"{key}.bin")
    index = {"weight_map": {key: f"{key}.bin" for key in STATE}}
    (tmp_path / "pytorch_model.bin.index.json").write_text(json.dumps(index))
    assert_holds_state(client, client.import_checkpoint(tmp_path, name))


@pytest.mark.filterwarnings("ignore:torch.distributed is")
def test_a_distributed_checkpoint(client, name, tmp_path):
    dcp.save(STATE | {"opt": {"lr": 0.1}}, checkpoint_id=tmp_path)
    assert assert_holds_state(client, client.import_checkpoint(tmp_path, name))["opt.lr"] == 0.1


class Intruder:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("file", ["model.pt", ".metadata"])
def test_pickled_code_never_runs(client, name, tmp_path, file):
    intruder = Intruder(tmp_path / "ran")
    if file == "model.pt":
        torch.save({"w": intruder}, tmp_path / file)
    else:
        (tmp_path / file).write_bytes(pickle.dumps(intruder))
    with pytest.raises(ws.InvalidArgumentError, match="would run its code"):
        client.import_checkpoint(tmp_path, name)
    assert not intruder.path.exists()


def test_a_cut_off_pytorch_file_is_named(client, name, tmp_path):
    torch.save(STATE, file := tmp_path / "model.pt")
    file.write_bytes(file.read_bytes()[:-30])
    with pytest.raises(ws.DataLossError, match="model.pt"):
        client.import_checkpoint(file, name)


def test_keras_weights_import_and_warm_start(client, name, tmp_path):
    layers = [keras.layers.Embedding(9, 4), keras.layers.Dense(2, dtype="bfloat16")]
    model = keras.Sequential([keras.Input((1,), dtype="int32"), *layers])
    model.compile("adam", "mse")
    model.train_on_batch(np.arange(9)[:, None], np.ones((9, 1, 2)))
    model.save_weights(tmp_path / "model.weights.h5")
    loaded = client.load(client.import_checkpoint(tmp_path / "model.weights.h5", name))
    assert_same(loaded["layers/embedding/vars/0"], layers[0].embeddings.numpy())
    assert_same(loaded["layers/dense/vars/0"], layers[1].kernel.numpy())

    moved = client.load(client.warm_start(name, name, range(10), range(9)).ref)
    assert not moved["optimizer/vars/2"][9].any()
    assert (moved["optimizer/vars/3"][9] > 0).all()
