"""1,000 seeded cases of each op agree bit for bit with tf.raw_ops."""

import numpy as np
import pytest
import tensorflow as tf

from support.arrays import assert_same, random_array, random_cuts
from support.tf_files import write_checkpoint

SEEDS = range(10)
CASES_PER_SEED = 100
LETTERS = [*"abAB \t#é層😀", "\u2028"]


def random_tokens(rng, count):
    words = ("".join(rng.choice(LETTERS, rng.integers(1, 4))) for _ in range(count))
    return list(dict.fromkeys(words))


def write_lines(rng, path, tokens):
    ending = ["\n", "\r\n"][rng.integers(2)]
    path.write_bytes((ending.join(tokens) + ending * rng.integers(2)).encode())
    return str(path)


@pytest.mark.parametrize("seed", SEEDS)
def test_generate_vocab_remapping(client, tmp_path, seed):
    rng = np.random.default_rng(seed)
    for _ in range(CASES_PER_SEED):
        old = random_tokens(rng, rng.integers(1, 200))
        new = rng.choice(old + random_tokens(rng, 30), rng.integers(1, 200)).tolist()
        new_file = write_lines(rng, tmp_path / "new", new)
        old_file = write_lines(rng, tmp_path / "old", old)
        offset = int(rng.integers(len(new)))
        window = {
            "new_vocab_offset": offset,
            "num_new_vocab": int(rng.integers(len(new) - offset + 1)),
            "old_vocab_size": int(rng.choice([-1, rng.integers(1, len(old) + 1)])),
        }
        expected = tf.raw_ops.GenerateVocabRemapping(
            new_vocab_file=new_file, old_vocab_file=old_file, **window
        )
        remapping, present = client.generate_vocab_remapping(new_file, old_file, **window)
        assert_same(remapping, expected.remapping)
        assert present == expected.num_present


def random_remapping(rng, old_size):
    kept = rng.permutation(old_size)[: rng.integers(old_size + 1)]
    return rng.permutation(np.append(kept, [-1] * rng.integers(len(kept) == 0, 6))).astype(np.int64)


@pytest.mark.parametrize("seed", SEEDS)
def test_load_and_remap_matrix(client, name, tmp_path, seed):
    rng = np.random.default_rng(seed)
    tensors, cuts = {}, {}
    for case in range(CASES_PER_SEED):
        shape = rng.integers(1, [400, 40])
        tensors[f"w{case}"] = random_array(rng, shape)
        rows, columns = (
            [*places, length // 2]
            for places, length in zip(random_cuts(rng, shape), shape, strict=True)
        )
        if case % 4:  # Whole, then in rows, in columns and in a grid.
            cuts[f"w{case}"] = [rows * (case % 2), columns * (case % 4 // 2)]
    prefix = write_checkpoint(tmp_path / "model", tensors, cuts)
    client.import_checkpoint(prefix, name)
    assert max(info.num_slices for info in client.info(name).tensors.values()) >= 9

    for tensor, old in tensors.items():
        rows = random_remapping(rng, old.shape[0])
        columns = random_remapping(rng, old.shape[1]) if rng.integers(2) else np.zeros(0, np.int64)
        width = len(columns) or old.shape[1]
        kept = np.sum(rows >= 0) * (np.sum(columns >= 0) if len(columns) else width)
        arguments = {
            "old_tensor_name": tensor,
            "row_remapping": rows,
            "col_remapping": columns,
            "initializing_values": random_array(rng, [len(rows) * width - kept]),
            "num_rows": len(rows),
            "num_cols": width,
            "max_rows_in_memory": int(rng.choice([-1, 1, 7, 100])),
        }
        expected = tf.raw_ops.LoadAndRemapMatrix(ckpt_path=str(prefix), **arguments)
        assert_same(client.load_and_remap_matrix(name, **arguments), expected)
