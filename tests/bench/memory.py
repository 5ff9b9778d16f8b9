"""Peak resident memory on an 8 GiB table, against the bound that warmstore promises."""

import json

import numpy as np

import warmstore as ws
from support.server import PROGRAM

from .harness import mebibytes, row, run_for_peak

TABLE_BYTES = 8 * 2**30
MAX_ROWS = 10_000


def write_table(path, height, width):
    """As safetensors. Every cell holds its row's number, as an int32's bits."""
    entry = {"dtype": "F32", "shape": [height, width], "data_offsets": [0, TABLE_BYTES]}
    header = json.dumps({"w": entry}).encode()
    with path.open("wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        for rows in np.split(np.arange(height, dtype=np.int32), 512):
            file.write(np.repeat(rows, width))


def peak_of_command(bench, *arguments):
    settings = bench.server.client_settings()
    return run_for_peak(PROGRAM, *arguments, env=settings) + bench.server.peak_memory()


def restart(bench):
    bench.server.stop()
    bench.server.start()


def measure(bench, width):
    height = TABLE_BYTES // 4 // width
    label, file = f"{height:,} x {width:,}", bench.folder / "table.safetensors"
    write_table(file, height, width)
    peak = peak_of_command(bench, "import", file, "table")
    bench.report_bound(f"Import {label}: client plus server", peak, 256 * 2**20, mebibytes)
    file.unlink()

    restart(bench)
    rows = np.where(bench.rng.random(height) < 0.1, -1, bench.rng.permutation(height))
    result = bench.client.load_and_remap_matrix(
        "table", "w", rows, initializer=ws.init.zeros(), max_rows_in_memory=MAX_ROWS
    )
    assert np.array_equal(result.view(np.int32)[:, -1], rows.clip(0))
    del result
    bound = 128 * 2**20 + 32 * height
    bench.report_bound("Remap it, shuffled: server", bench.server.peak_memory(), bound, mebibytes)

    restart(bench)
    new_ids = np.where(rows < 0, height + np.arange(height), rows)
    bench.client.warm_start(
        "table", "table", new_ids, np.arange(height), max_rows_in_memory=MAX_ROWS
    )
    bench.report_bound(
        "Warm-start it, shuffled: server", bench.server.peak_memory(), bound, mebibytes
    )
    sample = np.flatnonzero(rows >= 0)[::1000]
    assert np.array_equal(bench.client.gather("table", "w", sample).view("i4")[:, 0], rows[sample])

    bench.client.delete("table@0")
    restart(bench)
    peak = peak_of_command(bench, "export", "table", file)
    bench.report_bound("Export it: client plus server", peak, 256 * 2**20, mebibytes)


@row
def narrow_memory(bench):
    measure(bench, 128)


@row
def wide_memory(bench):
    measure(bench, 4096)
