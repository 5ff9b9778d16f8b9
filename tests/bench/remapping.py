"""The two ops."""

import numpy as np
import safetensors.numpy

import warmstore as ws

from .harness import Peer, equal_to, row


def write_vocabularies(bench, size):
    """Returns the new file, the old one and the remapping."""
    # Words of 6 to 15 letters, made distinct by their numbers.
    total = size + size // 10
    letters = bench.rng.integers(ord("a"), ord("z") + 1, (total, 16), np.uint8)
    letters[:, :6] = ord("a") + bench.rng.permutation(total)[:, None] // 26 ** np.arange(6) % 26
    lengths = bench.rng.integers(6, 16, total)
    letters[np.arange(total), lengths] = ord("\n")
    used = np.arange(16) <= lengths[:, None]
    new_ids = bench.rng.permutation(np.arange(size // 10, total))
    old, new = str(bench.folder / "old.txt"), str(bench.folder / "new.txt")
    letters[:size][used[:size]].tofile(old)
    letters[new_ids][used[new_ids]].tofile(new)
    return new, old, np.where(new_ids < size, new_ids, -1)


def compare_vocabularies(bench, size, goal=10):
    import tensorflow as tf

    new, old, expected = write_vocabularies(bench, size)

    def tensorflow():
        return tf.raw_ops.GenerateVocabRemapping(
            new_vocab_file=new, old_vocab_file=old, new_vocab_offset=0, num_new_vocab=size
        ).remapping

    bench.compare(
        f"Match two files of {size:,} tokens, 90% shared",
        lambda: bench.client.generate_vocab_remapping(new, old)[0],
        [Peer("TensorFlow op", tensorflow, goal)],
        equal_to(expected),
    )


@row
def vocabularies(bench):
    compare_vocabularies(bench, 1_000_000)
    compare_vocabularies(bench, 10_000_000)


class Table:
    """One table, stored for each contender, and a remapping of it."""

    def __init__(self, bench, height, width, dtype=np.float32, slices=1):
        from support.tf_files import write_checkpoint

        self.bench, self.old = bench, bench.floats(height, width).astype(dtype, copy=False)
        self.label = f"{height:,} x {width:,} {self.old.dtype}"
        cuts = [height * i // slices for i in range(slices)]
        parts = [
            ((cut, 0), part) for cut, part in zip(cuts, np.split(self.old, cuts[1:]), strict=True)
        ]
        self.ref = bench.client.save("table", {"w": ws.Sliced(self.old.shape, parts)})
        cuts = {"w": [cuts[1:], []]} if slices > 1 else None
        self.prefix = write_checkpoint(bench.folder / "table", {"w": self.old}, cuts)
        self.file = bench.folder / "table.safetensors"
        safetensors.numpy.save_file({"w": self.old}, self.file)
        self.columns = np.zeros(0, np.int64)
        self.choose(np.where(bench.rng.random(height) < 0.1, -1, bench.rng.permutation(height)))

    def choose(self, rows):
        self.rows = rows
        self.values = self.bench.floats(np.sum(rows < 0), self.old.shape[1]).astype(self.old.dtype)

    def remapped(self, old):
        result = old.take(self.rows, axis=0)
        if len(self.columns):
            result = result.take(self.columns, axis=1)
        result[self.rows < 0] = self.values
        return result

    def compare(self, workload, peers, max_rows=-1, **options):
        def ours():
            return self.bench.client.load_and_remap_matrix(
                self.ref, "w", self.rows, self.columns, self.values, max_rows_in_memory=max_rows
            )

        self.bench.compare(workload, ours, peers, equal_to(self.remapped(self.old)), **options)

    def tensorflow(self, goal, max_rows=-1):
        import tensorflow as tf

        def run():
            return tf.raw_ops.LoadAndRemapMatrix(
                ckpt_path=str(self.prefix),
                old_tensor_name="w",
                row_remapping=self.rows,
                col_remapping=self.columns,
                initializing_values=self.values.ravel(),
                num_rows=len(self.rows),
                num_cols=self.old.shape[1],
                max_rows_in_memory=max_rows,
            )

        return Peer("TensorFlow op", run, goal)

    def safetensors(self, goal):
        def run():
            return self.remapped(safetensors.numpy.load_file(self.file)["w"])

        return Peer("safetensors + NumPy", run, goal)

    def tensorstore(self, goal):
        import tensorstore as ts

        spec = {"driver": "zarr3", "kvstore": f"file://{self.bench.folder}/table.zarr"}
        created = ts.open(spec, create=True, dtype=self.old.dtype, shape=self.old.shape).result()
        created.write(self.old).result()
        return Peer("TensorStore", lambda: created.oindex[self.rows].read().result(), goal)

    def compare_shuffled(self, tensorflow_goal, safetensors_goal, bounded_goal=10):
        workload = f"Remap {self.label}, shuffled, 10% missing"
        self.compare(
            workload, [self.tensorflow(tensorflow_goal), self.safetensors(safetensors_goal)]
        )
        bound = len(self.old) // 16
        peers = [self.tensorflow(bounded_goal, bound)]
        self.compare(f"Remap {self.label}, a sixteenth of the rows in memory", peers, bound)


@row
def narrow(bench):
    table = Table(bench, 2_000_000, 128)
    table.compare_shuffled(6, 2)
    table.choose(bench.rng.choice(len(table.old), 1000, replace=False))
    table.compare(
        f"1,000 random rows of {table.label}", [table.tensorflow(10), table.tensorstore(10)]
    )


@row
def wide(bench):
    Table(bench, 65_536, 4096).compare_shuffled(2, None)


@row
def narrow_same_host(bench):
    bench.serve_on_unix_socket()
    table = Table(bench, 2_000_000, 128)
    table.compare(
        f"Remap {table.label} on the same host", [table.tensorflow(None), table.safetensors(None)]
    )
