"""Keeps the tables and the chart of docs/ up to date. The tables are the only record."""

import os
import platform
import re
from importlib.metadata import version
from pathlib import Path

from support.server import ROOT

from . import chart
from .harness import Figure

PAGES = ROOT / "docs" / "performance.md", ROOT / "docs" / "sweep.md"
HEAD = "| Row | Workload | warmstore | Beside | Its figure | Ratio | Goal |\n" + "|---" * 7 + "|\n"
# Its comment lists the rows that a table holds.
TABLE = re.compile(r"(<!-- rows: ([\w ]+) -->\n)(.*?)(<!-- end -->)", re.DOTALL)
MACHINE = re.compile(r"(<!-- machine -->\n).*?(<!-- end -->)", re.DOTALL)
PEERS = {
    "TensorFlow": "tensorflow-cpu",
    "PyTorch": "torch",
    "safetensors": "safetensors",
    "TensorStore": "tensorstore",
    "Orbax": "orbax-checkpoint",
    "Grain": "grain",
    "Arrow": "pyarrow",
    "Transformers": "transformers",
}


def put(command, figures):
    """Replaces the figures of the row that `command` names."""

    def update(table):
        names, rows = table[2].split(), parse(table[3])
        rows[command.split()[0]] = command, figures
        lines = "".join(render(*rows[name]) for name in names if name in rows)
        return table[1] + HEAD + lines + table[4]

    for page in PAGES:
        text = TABLE.sub(update, page.read_text())
        page.write_text(MACHINE.sub(lambda old: old[1] + describe_machine() + old[2], text))
    rows = (parse(table[3]).values() for table in TABLE.finditer(PAGES[0].read_text()))
    chart.draw([f for row in rows for _, some in row for f in some], PAGES[0].with_suffix(".svg"))


def render(command, figures):
    lines, above = [], None
    for figure in figures:
        ours = ("", "") if figure[:2] == above else figure[:2]
        lines.append(f"| {' | '.join(['' if above else f'`{command}`', *ours, *figure[2:]])} |\n")
        above = figure[:2]
    return "".join(lines).replace("|  ", "| ")


def parse(table):
    """The command and the figures of each row, by its name."""
    rows = {}
    for line in table.splitlines()[2:]:
        command, *cells = (cell.strip(" `") for cell in line.split("|")[1:-1])
        if command:
            rows[command.split()[0]] = command, (figures := [])
        figures.append(Figure(*(cells[:2] if cells[0] else figures[-1][:2]), *cells[2:]))
    return rows


def describe_machine():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    kernel = ".".join(platform.release().split(".")[:2])
    peers = ", ".join(f"{name} {version(package)}" for name, package in PEERS.items())
    return (
        f"The machine has {os.cpu_count()} cores of {model[1] if model else platform.machine()}, "
        f"{memory:.0f} GiB and Linux {kernel}.\nThe peers are {peers}.\n"
    )
