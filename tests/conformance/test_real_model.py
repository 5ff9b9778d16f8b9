"""BERT's word embeddings move from the uncased vocabulary to the cased one."""

import json

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file

import warmstore as ws
from support.arrays import assert_same

TENSOR = "bert.embeddings.word_embeddings.weight"


@pytest.fixture(scope="module")
def uncased(hub):
    return hub("google-bert/bert-base-uncased")


@pytest.fixture(scope="module")
def cased_vocab(hub):
    return hub("google-bert/bert-base-cased", weights=False) / "vocab.txt"


@pytest.fixture(scope="module")
def ref(client, uncased):
    return client.import_checkpoint(uncased / "model.safetensors", "bert")


@pytest.fixture(scope="module")
def expected(uncased, cased_vocab):
    old_tokens, new_tokens = (
        path.read_bytes().splitlines() for path in (uncased / "vocab.txt", cased_vocab)
    )
    with safe_open(uncased / "model.safetensors", "np") as file:
        rows = dict(zip(old_tokens, file.get_tensor(TENSOR), strict=True))
    return np.stack([rows.get(token, np.zeros(768, np.float32)) for token in new_tokens])


def test_from_python(client, ref, uncased, cased_vocab, expected):
    remapping, kept = client.generate_vocab_remapping(cased_vocab, uncased / "vocab.txt")
    assert kept == 18_591
    result = client.load_and_remap_matrix(ref, TENSOR, remapping, initializer=ws.init.zeros())
    assert_same(result, expected)


def test_from_the_command_line(server, ref, uncased, cased_vocab, expected, tmp_path):
    out = tmp_path / "cased.safetensors"
    vocabularies = ["--new", cased_vocab, "--old", uncased / "vocab.txt"]
    result = server.run("remap-matrix", ref, TENSOR, *vocabularies, "--out", out, "--json")
    assert json.loads(result.stdout)["kept"] == 18_591
    assert_same(load_file(out)[TENSOR], expected)


def test_from_cpp(own_server, uncased, cased_vocab):
    output = own_server.run_example(
        "remap", uncased / "model.safetensors", TENSOR, uncased / "vocab.txt", cased_vocab
    )
    assert "shape [28996, 768], with 18591 rows kept" in output
