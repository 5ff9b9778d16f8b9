"""The plug-ins for torch.distributed.checkpoint and Keras."""

import keras
import numpy as np
import pytest
import torch
import torch.distributed.checkpoint as dcp

import warmstore as ws
from support import fsdp_job
from support.gloo import start_job, wait_for

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is")


def test_a_job_saves_on_4_ranks_and_resumes_on_3(server, client, name, tmp_path):
    arguments = server.address, name, tmp_path / "expected.pt"
    wait_for(start_job(4, fsdp_job.train_and_save, *arguments))
    assert [version.step for version in client.list(name)] == [1, 2]
    assert client.info(name).tensors["model/0.weight"].num_slices == 4
    wait_for(start_job(3, fsdp_job.resume_and_check, *arguments))
    loaded = client.load(name, framework="torch")
    assert torch.equal(loaded["grid"], fsdp_job.GRID)
    assert loaded["optimizer"]["param_groups"][0]["betas"] == (0.9, 0.999)


def test_dcp_loads_what_the_client_saved_and_the_reverse(client, name):
    w = torch.arange(6.0).reshape(2, 3)
    state = {"layers": [w.T, {"b": w[0]}, 3], "pair": (w + 1, None), "empty": torch.zeros(0, 2)}
    client.save(name, state)
    dcp.save(state, storage_writer=(writer := ws.torch.StorageWriter(client, name)))
    assert repr(client.load(writer.ref, framework="torch")) == repr(state)
    for step in (0, 1):
        blank = {"layers": [torch.zeros(3, 2).double(), {"b": torch.zeros(3)}, 0], "pair": ()}
        dcp.load(blank, storage_reader=ws.torch.StorageReader(client, name, step))
        assert torch.equal(blank["layers"][0], w.T.double())
        assert (blank["layers"][2], blank["pair"][0].tolist()) == (3, (w + 1).tolist())


def test_what_would_need_pickle_is_refused(client, name):
    with pytest.raises(dcp.CheckpointException, match="'f' is a builtin_function"):
        dcp.save(
            {"w": torch.ones(1), "f": print}, storage_writer=ws.torch.StorageWriter(client, name)
        )
    assert client.latest(name) is None


def test_a_keras_embedding_starts_from_a_stored_one(client, name, tmp_path):
    client.save(name, {"emb": np.arange(6.0).reshape(3, 2)})
    initializer = ws.keras.Remapped(client, name, "emb", [2, -1, 0], None, ws.init.constant(9))
    layer = keras.layers.Embedding(3, 2, embeddings_initializer=initializer)
    keras.Sequential([keras.Input((1,), dtype="int32"), layer]).save(tmp_path / "m.keras")
    restored = keras.saving.load_model(tmp_path / "m.keras")
    assert restored.weights[0].numpy().tolist() == [[4, 5], [9, 9], [0, 1]]
    shard = initializer((3, 2), partition_shape=(2, 2), partition_offset=(1, 0))
    assert shard.numpy().tolist() == [[9, 9], [0, 1]]
    with pytest.raises(ws.InvalidArgumentError, match=r"\(4, 2\)"):
        initializer((4, 2))
