"""Remapping, on tables of other shapes."""

import ml_dtypes
import numpy as np
import safetensors.numpy

import warmstore as ws

from ..harness import Peer, equal_to, row
from ..remapping import Table, compare_vocabularies
from ..saving import sync


def table_of(bench, widths, dtype=np.float32, **options):
    width = bench.draw(*widths)
    return Table(bench, bench.draw(2**24, 2**26) // (width + 8), width, dtype, **options)


@row
def sweep_remaps(bench):
    for size in (bench.draw(100, 2000), bench.draw(20_000, 300_000)):
        compare_vocabularies(bench, size, 1)

    tiny = Table(bench, bench.draw(20, 500), bench.draw(4, 64))
    tiny.compare(f"Remap {tiny.label}", [tiny.tensorflow(1)])
    for widths in ((1, 8), (9, 300), (2000, 50_000)):
        table = table_of(bench, widths)
        table.compare(f"Remap {table.label}", [table.tensorflow(1), table.safetensors(1)])
    table.columns = bench.rng.permutation(table.old.shape[1])
    table.compare("The same, and its columns", [table.tensorflow(1), table.safetensors(1)])

    table = table_of(bench, (100, 2000), ml_dtypes.bfloat16)
    table.compare(f"Remap {table.label}", [table.safetensors(1)])
    table = table_of(bench, (16, 512), slices=1000)
    table.compare(f"Remap {table.label} in 1,000 slices", [table.tensorflow(1)])

    table = table_of(bench, (64, 1024))
    peers = [table.tensorflow(1), table.safetensors(1)]
    table.compare(f"Remap {table.label}, cold cache", peers, between=bench.empty_cache)
    table.choose(bench.rng.choice(len(table.old), bench.draw(100, 1000), replace=False))
    peers = [table.tensorflow(1), table.tensorstore(1)]
    table.compare(f"{len(table.rows)} rows of it, cold cache", peers, between=bench.empty_cache)


@row
def sweep_warm_starts(bench):
    for axis in (0, 1):
        compare_warm_start(bench, axis)


def compare_warm_start(bench, axis):
    size = bench.draw(30_000, 300_000)
    shape = [bench.draw(2**24, 2**26) // size]
    shape.insert(axis, size)
    old, ids = bench.floats(*shape), bench.rng.permutation(size + size // 10)[:size]
    source = bench.client.save("old", {"w": old}, vocabularies={"ids": np.arange(size)})
    safetensors.numpy.save_file({"w": old}, old_file := bench.folder / "old.safetensors")
    new_file = bench.folder / "new.safetensors"

    def remapped(table):
        new = table.take(ids, axis, mode="clip")
        new.swapaxes(0, axis)[ids >= size] = 0
        return new

    def by_hand():
        new = remapped(safetensors.numpy.load_file(old_file)["w"])
        safetensors.numpy.save_file({"w": new}, new_file)
        sync(new_file)

    def ours():
        tensors = [("w", axis)]
        return bench.client.warm_start(source, "new", ids, tensors=tensors, init=ws.init.zeros())

    def check(report, is_right=equal_to(remapped(old))):  # noqa: B008
        new = bench.client.load("new") if report else safetensors.numpy.load_file(new_file)
        is_right(new["w"])

    workload = f"Warm-start axis {axis} of {shape[0]:,} x {shape[1]:,} on integer ids, durably"
    bench.compare(
        workload,
        ours,
        [Peer("safetensors + NumPy", by_hand, 1)],
        check,
        lambda: bench.forget("new", new_file),
    )
