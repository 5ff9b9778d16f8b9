"""Runs the rows named on the command line, or all of them."""

import argparse
import importlib
import os
import tempfile
from pathlib import Path

from .harness import ROWS, Bench

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
for module in (
    "remapping",
    "converting",
    "saving",
    "transfers",
    "resharding",
    "memory",
    "datasets",
    "objects",
):
    importlib.import_module(f"bench.{module}")

parser = argparse.ArgumentParser(prog="./run bench", description=__doc__)
parser.add_argument("rows", nargs="*", help=f"any of {', '.join(ROWS)}")
parser.add_argument("--repeats", type=int, default=5)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--folder", help="where to put the files, which take up to 30 GiB")
options = parser.parse_args()
if unknown := set(options.rows) - set(ROWS):
    parser.error(f"there is no row {', '.join(unknown)}")

print("| Workload | warmstore | Peer | Peer's figure | Ratio | Goal |\n|---|---|---|---|---|---|")
for name in options.rows or ROWS:
    with (
        tempfile.TemporaryDirectory(dir=options.folder) as folder,
        Bench(Path(folder), options.repeats, options.seed) as bench,
    ):
        ROWS[name](bench)
