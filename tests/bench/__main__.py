"""Times warmstore beside its peers. Without names it runs every row, and writes the pages."""

import argparse
import importlib
import os
import secrets
import tempfile
from pathlib import Path

from . import pages
from .harness import ROWS, Bench

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ["JAX_NUM_CPU_DEVICES"] = "4"
# Otherwise a peer that runs as a process would compile all its modules at every turn.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
for module in (
    "remapping",
    "converting",
    "saving",
    "transfers",
    "resharding",
    "memory",
    "datasets",
    "objects",
    "sweep.remaps",
    "sweep.checkpoints",
    "sweep.growth",
    "sweep.operators",
    "sweep.interfaces",
):
    importlib.import_module(f"bench.{module}")

parser = argparse.ArgumentParser(prog="./run bench", description=__doc__)
parser.add_argument("rows", nargs="*", help=f"any of {', '.join(ROWS)}")
parser.add_argument("--write", action="store_true", help="put the named rows' figures in docs/")
parser.add_argument("--repeats", type=int, default=5)
parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="fresh by default")
parser.add_argument("--folder", help="where to put the files, which take up to 30 GiB")
options = parser.parse_args()
if unknown := set(options.rows) - set(ROWS):
    parser.error(f"there is no row {', '.join(unknown)}")

print(f"The seed is {options.seed}.")
for name in options.rows or ROWS:
    with (
        tempfile.TemporaryDirectory(dir=options.folder) as folder,
        Bench(Path(folder), options.repeats, options.seed) as bench,
    ):
        ROWS[name](bench)
    if options.write or not options.rows:
        is_seeded = ".sweep." in ROWS[name].__module__
        pages.put(f"{name} --seed {options.seed}" if is_seeded else name, bench.figures)
