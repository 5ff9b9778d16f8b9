"""Real TensorFlow checkpoints are warm-started, exported and trained on."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import warmstore as ws
from support.arrays import assert_same, assert_same_tensors
from support.server import run_program
from support.tf_files import read_checkpoint, write_checkpoint


def test_every_public_checkpoint_exports_and_imports_bit_exact(client, name, shared_data, tmp_path):
    for number, index in enumerate(shared_data.glob("tf/**/*.index")):
        first = client.import_checkpoint(index.with_suffix(""), name)
        client.export_checkpoint(first, out := tmp_path / str(number), "tf")
        assert_same_tensors(read_checkpoint(out), read_checkpoint(index.with_suffix("")))
        assert client.diff(first, client.import_checkpoint(out, name)) == []
    assert len(client.list(name)) >= 18


def test_convert_joins_partitions(tmp_path, rng):
    tensors = {"emb": rng.random((4, 3)), "dense": rng.random((3, 5))}
    write_checkpoint(tmp_path / "in", tensors, {"emb": [[2], []], "dense": [[], [1]]})
    assert run_program("convert", tmp_path / "in", tmp_path / "out").returncode == 0
    assert_same_tensors(read_checkpoint(tmp_path / "out"), tensors)


@pytest.mark.parametrize(
    ("feature", "file", "old_size", "new_size", "shared"),
    [("company_xf", "1_vocabulary", 53, 150, 52), ("payment_type_xf", "vocabulary", 6, 10, 6)],
)
def test_the_taxi_pair(client, name, shared_data, feature, file, old_size, new_size, shared):
    small, large = (shared_data / "tf" / f"taxi_export_{size}_vocab" for size in ("small", "large"))
    paths = [f / "assets" / f"vocab_compute_and_apply_vocabulary_{file}" for f in (small, large)]
    source = client.import_checkpoint(small, name)
    old_vocab, new_vocab = (ws.Vocabulary(path, oov_buckets=10) for path in paths)
    with pytest.raises(ws.InvalidArgumentError, match="company_xf.*payment_type_xf"):
        client.warm_start(source, name, new_vocab, old_vocab, old_rows=1010)

    tensors = [f"*{feature}/weights"]
    report = client.warm_start(source, name, new_vocab, old_vocab, tensors, "zeros", rows=1010)
    (entry,) = report.tensors
    assert (entry.kept, entry.new) == (shared + 10, new_size - shared)
    old, expected = client.read(source, entry.name), np.zeros((1010, 1), np.float32)
    old_tokens, new_tokens = (path.read_text().splitlines() for path in paths)
    for row, token in enumerate(new_tokens):
        expected[row] = old[old_tokens.index(token)] if token in old_tokens else 0
    expected[new_size : new_size + 10] = old[old_size : old_size + 10]
    assert_same(client.read(report.ref, entry.name), expected)
    assert len(client.diff(source, report.ref)) == 1


def test_tiny_bert(shared_data, tmp_path):
    source = shared_data / "tf" / "tiny_bert_tf1"
    tokens = (source / "vocab.txt").read_text().splitlines()
    (tmp_path / "new.txt").write_text("\n".join([*tokens[::-1], "fresh"]))
    result = run_program("convert", source, tmp_path / "out", "--new-vocab", tmp_path / "new.txt")
    assert result.returncode == 0, result.stderr
    old, new = read_checkpoint(source / "bert_model.ckpt"), read_checkpoint(tmp_path / "out")
    for tensor in ("bert/embeddings/word_embeddings", "cls/predictions/output_bias"):
        for name in (tensor, f"{tensor}/adam_m", f"{tensor}/adam_v"):
            assert_same(new.pop(name)[-2::-1], old.pop(name))
    assert_same_tensors(new, old)
    assert f'"vocab_size": {len(tokens) + 1}' in (tmp_path / "out" / "bert_config.json").read_text()
    assert (tmp_path / "out" / "vocab.txt").read_text().endswith("fresh\n")


class Recommender:
    """A table for each feature, behind Keras's own lookup with its mask and OOV rows."""

    def __init__(self, optimizer, vocabularies):
        self.lookups = [
            keras.layers.IntegerLookup(vocabulary=ids, mask_token=0)
            for ids in vocabularies.values()
        ]
        inputs = [keras.Input((), dtype="int64") for _ in vocabularies]
        tables = [
            keras.layers.Embedding(len(ids) + 2, 4, name=feature)
            for feature, ids in vocabularies.items()
        ]
        joined = keras.layers.Concatenate()([t(i) for t, i in zip(tables, inputs, strict=True)])
        self.model = keras.Model(inputs, keras.layers.Dense(1)(joined))
        self.model.compile(getattr(keras.optimizers, optimizer)(0.01), "mse")
        self.model.optimizer.build(self.model.trainable_variables)
        self.tables = [table.embeddings for table in tables]
        self.checkpoint = tf.train.Checkpoint(model=self.model, optimizer=self.model.optimizer)

    def train(self, ids):
        rows = [lookup(ids) for lookup in self.lookups]
        return self.model.train_on_batch(rows, np.sin(ids))


@pytest.mark.parametrize("features", [["user"], ["user", "item"]])
@pytest.mark.parametrize("optimizer", ["Adam", "Adagrad"])
def test_keras_trains_on_with_no_nan_or_jump(client, name, rng, tmp_path, optimizer, features):
    keras.utils.set_random_seed(0)
    old = {feature: rng.permutation(np.arange(1, 31)) for feature in features}
    new = {f: rng.permutation(np.arange(1, 36 + 5 * i)) for i, f in enumerate(features)}
    known = np.arange(1, 31)
    before = Recommender(optimizer, old)
    for _ in range(30):
        before.train(known)
    before.checkpoint.write(str(tmp_path / "old"))

    client.import_checkpoint(tmp_path / "old", name)
    remaps = {
        feature: ws.Remap(
            new[feature],
            ws.Vocabulary(old[feature], leading_rows=2),
            [f"{feature}/*"] if len(features) > 1 else None,
        )
        for feature in features
    }
    client.export_checkpoint(
        client.warm_start(name, name, vocabularies=remaps).ref, tmp_path / "new", "tf"
    )
    after = Recommender(optimizer, new)
    after.checkpoint.read(str(tmp_path / "new")).assert_consumed()

    # On known ids, training goes on exactly as if nothing had changed.
    for recommender in (before, after):
        recommender.model.reset_metrics()
    for _ in range(3):
        assert after.train(known) == pytest.approx(before.train(known), rel=1e-5)

    start = after.tables[0].numpy()
    after.train(np.arange(1, 36))
    steps = np.abs(after.tables[0].numpy() - start)[2:].max(1)
    assert np.isfinite(steps).all()
    assert 0 < steps[new["user"] > 30].max() < 3 * steps[new["user"] <= 30].max()
