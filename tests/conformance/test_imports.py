"""Checkpoints import equal to what their own libraries read."""

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
import tensorflow as tf
import transformers

import warmstore as ws
from support.arrays import FIXED_WIDTH, assert_same, assert_same_tensors, flip_bit, random_array
from support.tf_files import read_checkpoint, write_checkpoint


def test_every_public_tensorflow_checkpoint(client, name, shared_data):
    prefixes = [index.with_suffix("") for index in shared_data.glob("tf/**/*.index")]
    assert len(prefixes) >= 9
    for prefix in prefixes:
        ref = client.import_checkpoint(prefix, name)
        assert_same_tensors(client.load(ref), read_checkpoint(prefix))


@pytest.mark.parametrize(
    ("folder", "prefix"),
    [
        ("taxi_estimator", "model.ckpt-1000"),
        ("keras_two_shards", "ckpt"),
        ("half_plus_two_tf2", "variables/variables"),
        ("tiny_bert_tf1", "bert_model.ckpt"),
    ],
)
def test_a_folder_stands_for_its_latest_checkpoint(client, name, shared_data, folder, prefix):
    client.import_checkpoint(shared_data / "tf" / folder, name)
    assert_same_tensors(client.load(name), read_checkpoint(shared_data / "tf" / folder / prefix))


def test_every_public_safetensors_file(client, name, shared_data):
    files = list(shared_data.glob("safetensors/*.safetensors"))
    assert len(files) >= 6
    for file in files:
        ref = client.import_checkpoint(file, name)
        assert_same_tensors(client.load(ref), safetensors.numpy.load_file(file))


def test_every_dtype_that_tensorflow_writes(client, name, rng, tmp_path):
    dtypes = [*FIXED_WIDTH, np.dtype(object), np.dtype(ml_dtypes.int4)]
    tensors = {
        f"{dtype}{shape}": random_array(rng, shape, dtype)
        for dtype in dtypes
        for shape in [(), (0, 2), (6, 4)]
    }
    cuts = {f"{dtype}(6, 4)": [[1, 4], [3]] for dtype in ("float16", "int64", "object")}
    client.import_checkpoint(write_checkpoint(tmp_path / "model", tensors, cuts), name)
    assert_same_tensors(client.load(name), tensors)


def test_shards_cut_on_any_axis(client, name, rng, tmp_path):
    table = random_array(rng, (30, 500))
    policy = tf.train.experimental.MaxShardSizePolicy(max_shard_size=7000)
    options = tf.train.CheckpointOptions(experimental_sharding_callback=policy)
    tf.train.Checkpoint(table=tf.Variable(table)).save(tmp_path / "model", options)
    assert len(list(tmp_path.glob("*.data-*"))) > 5
    client.import_checkpoint(tmp_path, name)
    assert_same(client.read(name, "table/.ATTRIBUTES/VARIABLE_VALUE"), table)


def test_variants_are_carried(client, name, tmp_path):
    tf.train.Checkpoint(iterator=iter(tf.data.Dataset.range(5))).save(tmp_path / "model")
    info = client.info(client.import_checkpoint(tmp_path, name))
    assert "variant" in {tensor.dtype for tensor in info.tensors.values()}


def test_sharded_safetensors(client, name, tmp_path):
    config = transformers.BertConfig(vocab_size=100, hidden_size=12, intermediate_size=32)
    model = transformers.BertModel(config)
    model.save_pretrained(tmp_path, max_shard_size="10KB")
    assert len(list(tmp_path.glob("*.safetensors"))) > 2
    client.import_checkpoint(tmp_path, name)
    assert_same_tensors(client.load(name), {k: v.numpy() for k, v in model.state_dict().items()})


@pytest.mark.parametrize("suffix", [".index", ".data-00000-of-00001"])
@pytest.mark.parametrize("damage", ["flip", "cut"])
def test_a_damaged_checkpoint_imports_nothing(
    own_server, own_client, rng, tmp_path, suffix, damage
):
    tensors = {f"w{i}": random_array(rng, (1000, 300)) for i in range(4)}
    file = write_checkpoint(tmp_path / "model", tensors).with_suffix(suffix)
    if damage == "flip":
        flip_bit(file, 20 if suffix == ".index" else file.stat().st_size - 9)
    else:
        file.write_bytes(file.read_bytes()[:-9])
    with pytest.raises(ws.DataLossError, match=file.name):
        own_client.import_checkpoint(tmp_path / "model", "bad")
    assert own_client.list() == []
    assert (own_server.stop(), own_server.stored_files()) == (0, [])
